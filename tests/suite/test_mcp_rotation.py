"""Changing an MCP server's headers, and what each call tells the server about who is asking."""

import secrets

import pytest

from harness.agent import LOOKUP, Agent
from harness.at_rest import table_bytes
from harness.client import ok, refused
from harness.command import Command
from harness.mcp_mock import STATELESS_REVISION, McpMock, register
from harness.replies import tool
from harness.shapes import assert_invalid

OLD, NEW = (f"Bearer {secrets.token_hex(12)}" for _ in range(2))
TOOLS = {"search": lambda _: "Found."}


def search():
    return tool("mcp__docs__search")


def calls(server):
    return [request for request in server.requests if b'"tools/call"' in request.body]


@pytest.fixture
def server(cleanup):
    return cleanup.enter_context(McpMock(dict(TOOLS)))


@pytest.fixture
def registered(api, server):
    return register(api, "docs", server.url, headers={"Authorization": OLD, "X-Dropped": "with the rotation"})


def test_new_headers_replace_all_from_the_next_wait_and_stay_secret(api, env, model, server, registered):
    agent, lookup = Agent(api, model, mcp_servers=[registered], tools=[LOOKUP]), tool("lookup")
    model.reply(search())
    agent.turn(lookup)
    path = f"/v1/mcp_servers/{registered}"
    rotated = ok(api.patch(path, json={"headers": {"Authorization": NEW}}))
    assert (rotated, rotated["url"]) == (ok(api.get(path)), server.url)

    server.tools["search"] = lambda _: f"You sent {NEW}."
    model.reply(search())
    agent.answer(lookup, "Ada")
    assert agent.finish().answer == "Done."
    agent.result(search())
    sent = [(request.headers["authorization"], "x-dropped" in request.headers) for request in calls(server)]
    assert sent == [(OLD, True), (NEW, False), (NEW, False)]

    ok(api.patch(path, json={"headers": {}}))
    server.tools |= TOOLS
    agent.result(search())
    assert "authorization" not in calls(server)[-1].headers
    assert NEW not in str([rotated, api.events(agent.id), model.requests[-1].dump, env.logs()])
    assert NEW.encode() not in table_bytes(env)


def test_a_url_changes_only_with_the_headers_so_the_old_ones_never_follow_it(api, model, server, registered, cleanup):
    agent, moved = Agent(api, model, mcp_servers=[registered]), cleanup.enter_context(McpMock(TOOLS))
    agent.result(search())
    path, headers = f"/v1/mcp_servers/{registered}", {"Authorization": NEW}
    before = ok(api.get(path))
    for body, field in (
        ({"url": moved.url}, "headers"),
        ({"url": moved.url, "headers": None}, "headers"),
        ({"url": "not a URL", "headers": headers}, "url"),
        ({"headers": {"Bad Name": "x"}}, "headers"),
        ({"name": "other", "headers": headers}, "name"),
    ):
        assert_invalid(api.patch(path, json=body), field)
    assert ok(api.get(path)) == before

    assert ok(api.patch(path, json={"url": moved.url, "headers": headers}))["url"] == moved.url
    assert agent.result(search())["content"] == "Found."
    assert {request.headers["authorization"] for request in moved.requests} == {NEW}
    assert {request.headers["authorization"] for request in server.requests} == {OLD}
    ok(api.delete(path), 204)
    refused(api.patch(path, json={"headers": headers}), 404, "mcp_server_not_found")


def test_the_command_line_rotates_them(api, model, registered, tmp_path, cleanup):
    myelin = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)
    moved = cleanup.enter_context(McpMock(TOOLS))
    myelin.run("mcp-servers", "update", registered, "--header", f"Authorization: {NEW}", "--url", moved.url)
    Agent(api, model, mcp_servers=[registered]).result(search())
    assert [request.headers["authorization"] for request in calls(moved)] == [NEW]


@pytest.mark.parametrize("revision", ["2025-06-18", STATELESS_REVISION])
def test_each_call_names_its_session_and_user_whatever_the_model_says(api, model, cleanup, revision):
    server = cleanup.enter_context(McpMock(TOOLS, revision))
    servers = [register(api, "docs", server.url)]
    named, nameless = Agent(api, model, mcp_servers=servers, user="艾達"), Agent(api, model, mcp_servers=servers)
    child = model.branch()
    child.reply(search())
    named.results(tool("task", {"prompt": child.marker}))
    forked = named.fork()
    for agent in (forked, nameless):
        agent.result(tool("mcp__docs__search", {"_meta": {"myelin/user": "bob"}}))
    metas = [request.json()["params"]["_meta"] for request in calls(server)]
    assert [{name: value for name, value in meta.items() if name.startswith("myelin/")} for meta in metas] == [
        {"myelin/session_id": named.id, "myelin/user": "艾達"},
        {"myelin/session_id": forked.id, "myelin/user": "艾達"},
        {"myelin/session_id": nameless.id},
    ]
