"""MCP servers as a session's source of tools."""

import base64
import re

import pytest

from harness.agent import Agent, warnings
from harness.at_rest import table_bytes
from harness.client import ok, refused
from harness.mcp_mock import REVISIONS, McpMock, RpcError, hang_up, register
from harness.mcp_sdk import sdk_server
from harness.receiver import Reply
from harness.replies import Gate, tool

SECRET = "Bearer only-the-mcp-server-may-see-this"


@pytest.fixture
def mcp(cleanup):
    """Starts a mock with the tool `search`, or with the tools given."""
    search = {"search": lambda arguments: f"found {arguments.get('query')}"}
    return lambda tools=search, **options: cleanup.enter_context(McpMock(tools, **options))


@pytest.fixture
def agent_of(api, model):
    """A session whose one MCP server is named `docs`."""
    return lambda server, **fields: Agent(api, model, mcp_servers=[register(api, "docs", server.url)], **fields)


def test_a_server_is_registered_read_and_deleted(api, new_project, mcp):
    url = mcp().url
    body = {"name": "docs", "url": url, "headers": {"Authorization": SECRET}}
    made = ok(api.post("/v1/mcp_servers", json=body), 201)
    assert set(made) == {"id", "name", "url", "header_names", "created_at"}
    assert (made["name"], made["url"], [name.lower() for name in made["header_names"]]) == (
        "docs",
        url,
        ["authorization"],
    )
    path = f"/v1/mcp_servers/{made['id']}"
    assert (ok(api.get(path)), api.items("/v1/mcp_servers")) == (made, [made])
    refused(new_project().get(path), 404, "mcp_server_not_found")

    ok(api.delete(path), 204)
    session = api.post("/v1/sessions", json={"model_id": "scripted", "mcp_servers": [made["id"]]})
    assert refused(session, 404, "mcp_server_not_found")["details"] == {"missing_ids": [made["id"]]}


@pytest.mark.parametrize("headers", [{"bad name": "x"}, {"X-Key": "one\r\nX-Other: two"}])
def test_headers_that_http_cannot_carry_are_refused(api, mcp, headers):
    response = api.post("/v1/mcp_servers", json={"name": "docs", "url": mcp().url, "headers": headers})
    assert refused(response, 422, "validation_error")["details"]["fields"][0]["path"].startswith("headers")


@pytest.mark.parametrize("sse", [False, True], ids=["json", "sse"])
@pytest.mark.parametrize("revision", REVISIONS)
def test_tools_work_in_every_protocol_revision(mcp, agent_of, model, revision, sse):
    server = mcp(revision=revision, sse=sse)
    result = agent_of(server).result(tool("mcp__docs__search", {"query": "貓"}))
    assert (result["content"], result["is_error"]) == ("found 貓", False)
    assert server.calls == [("search", {"query": "貓"})]
    (offered,) = (entry for entry in model.requests[0].tools if entry["name"] == "mcp__docs__search")
    assert server.description("search") in offered["description"]
    assert offered["parameters"]["properties"] == {"query": {"type": "string"}}


def test_a_server_on_the_official_sdk_works(api, model):
    with sdk_server() as url:
        agent = Agent(api, model, mcp_servers=[register(api, "warehouse", url)])
        stock, reorder = agent.results(
            tool("mcp__warehouse__stock", {"item": "茶", "boxes": 2}), tool("mcp__warehouse__reorder", {"item": "ink"})
        )
    assert (stock["content"], stock["is_error"]) == ("24 × 茶", False)
    assert reorder["is_error"]
    assert "ink is discontinued" in reorder["content"]


def test_headers_reach_the_server_and_nobody_else(api, env, model, mcp):
    server = mcp()
    headers = {"Authorization": SECRET, "X-Tenant": "acme"}
    agent = Agent(api, model, mcp_servers=[register(api, "docs", server.url, headers=headers)])
    assert not agent.result(tool("mcp__docs__search"))["is_error"]
    assert {(seen.headers["authorization"], seen.headers["x-tenant"]) for seen in server.requests} == {(SECRET, "acme")}
    assert SECRET not in f"{api.items('/v1/mcp_servers')}{api.events(agent.id)}{model.requests[1].dump}{env.logs()}"


def test_header_values_are_encrypted_at_rest(deploy, config, new_project, model, mcp):
    own, server = deploy(config), mcp()
    api = new_project(own)
    agent = Agent(api, model, mcp_servers=[register(api, "docs", server.url, headers={"Authorization": SECRET})])
    own.kill_worker()

    stored = table_bytes(own)
    assert server.url.encode() in stored
    for form in (SECRET.encode(), *(base64.b64encode(SECRET[shift:].encode())[:32] for shift in range(3))):
        assert form not in stored
    agent.result(tool("mcp__docs__search"))
    assert server.requests[-1].headers["authorization"] == SECRET


def test_every_kind_of_result_reaches_the_model_as_text(mcp, agent_of):
    def refuse(_):
        raise RpcError(-32602, "query is required")

    parts = [{"type": "text", "text": "first"}, {"type": "resource", "resource": {"uri": "doc:1", "text": "second"}}]
    tools = {
        "parts": lambda _: {"content": parts},
        "structured": lambda _: {"content": [], "structuredContent": {"total": 42}},
        "silent": lambda _: {"content": []},
        "failing": lambda _: {"content": [{"type": "text", "text": "no such page"}], "isError": True},
        "refusing": refuse,
        "long": lambda _: "head" + "x" * 200_000 + "tail",
        "huge": lambda _: "x" * (5 << 20),
    }
    results = dict(zip(tools, agent_of(mcp(tools)).results(*(tool(f"mcp__docs__{n}") for n in tools)), strict=True))

    assert [name for name, result in results.items() if result["is_error"]] == ["failing", "refusing", "huge"]
    expected = {
        "parts": "first.*second",
        "structured": "total.*42",
        "failing": "no such page",
        "refusing": "query is required",
        "long": "head.*tail",
    }
    for name, pattern in expected.items():
        assert re.search(pattern, results[name]["content"], re.DOTALL), name
    assert len(results["long"]["content"]) < 31_000


@pytest.mark.parametrize("trouble", ["down", "deleted", "unauthorized", "a web page"])
def test_a_server_in_trouble_costs_its_tools_and_a_warning(api, model, mcp, trouble):
    good, bad = mcp(), mcp()
    ids = [register(api, "bad", bad.url), register(api, "good", good.url)]
    agent = Agent(api, model, mcp_servers=ids)
    match trouble:
        case "down":
            bad.close()
        case "deleted":
            ok(api.delete(f"/v1/mcp_servers/{ids[0]}"), 204)
        case "unauthorized":
            bad.answer = lambda _: Reply(401)
        case _:
            bad.answer = lambda _: Reply(200, {"Content-Type": "text/html"}, b"<h1>Welcome</h1>")

    turn = agent.turn(tool("mcp__good__search", {"query": "it"}))
    assert (warnings(turn), turn.answer) == (["mcp_unavailable"], "Done.")
    assert re.search(f"bad|{ids[0]}", turn.of("turn.warning")[0]["message"])
    assert turn.of("agent.tool_result")[0]["content"] == "found it"
    assert [name for name in model.requests[0].tool_names if name.startswith("mcp__")] == ["mcp__good__search"]


@pytest.mark.parametrize("stage", ["connecting", "calling"])
def test_cancel_does_not_wait_for_a_silent_server(api, mcp, agent_of, cleanup, stage):
    gate = Gate()
    cleanup.callback(gate.release)

    def stall(_):
        gate.reached.set()
        gate.released.wait()
        return hang_up({})

    server = mcp({"search": stall})
    if stage == "connecting":
        server.answer = stall
    agent = agent_of(server)
    agent.start(tool("mcp__docs__search"))
    gate.wait_reached()
    api.cancel(agent.id)
    turn = agent.finish()
    assert (turn.end["type"], warnings(turn)) == ("turn.cancelled", [])


def test_an_mcp_tool_can_need_approval(mcp, agent_of):
    server, call = mcp(), tool("mcp__docs__search", {"query": "it"})
    agent = agent_of(server, require_approval=["mcp__docs__search"])
    assert agent.turn(call).end["calls"] == [{"call_id": call.id, "needs": "approval"}]
    assert server.calls == []
    agent.decide(call, True)
    assert agent.finish().of("agent.tool_result")[0]["content"] == "found it"


def test_an_approval_rule_must_name_one_of_the_sessions_servers(api, mcp):
    url = mcp().url
    register(api, "other", url)
    body = {"model_id": "scripted", "mcp_servers": [register(api, "docs", url)]}
    for rule in ("mcp__doc__search", "mcp__other"):
        error = refused(api.post("/v1/sessions", json=body | {"require_approval": [rule]}), 422, "validation_error")
        assert error["details"]["fields"][0]["path"] == "require_approval"
        assert rule in error["message"]


@pytest.mark.parametrize(("rule", "held"), [("mcp__docs__pay", 1), ("mcp__docs__misspelt", 2), ("mcp__docs", 2)])
def test_an_approval_rule_that_names_no_tool_covers_all_of_its_server(mcp, agent_of, rule, held):
    server = mcp({"pay": lambda _: "paid", "ping": lambda _: "pong"})
    calls = [tool("mcp__docs__pay"), tool("mcp__docs__ping")]
    end = agent_of(server, require_approval=[rule]).turn(*calls).end
    assert end["calls"] == [{"call_id": call.id, "needs": "approval"} for call in calls[:held]]
    assert ("pay", {}) not in server.calls


def test_tool_names_are_valid_unique_stable_and_reach_their_server(deploy, config, new_project, model, mcp):
    awkward = ["search", "a.b", "a_b", "bash", "x" * 128, "x" * 127 + "y", "搜尋", "查詢"]
    servers = [mcp(dict.fromkeys(names, lambda _: "ok")) for names in (awkward, ["search"], ["search"])]
    own = deploy(config)
    api = new_project(own)
    ids = [register(api, name, server.url) for name, server in zip(["docs", "docs", "知識 庫"], servers, strict=True)]
    agent = Agent(api, model, mcp_servers=ids)

    def offered():
        api.assert_usable(agent.id)
        return {entry["description"]: entry["name"] for entry in model.requests[-1].tools}

    names = offered()
    agent.results(*(tool(names[server.description(name)]) for server in servers for name in server.tools))
    assert [[name for name, _ in server.calls] for server in servers] == [awkward, ["search"], ["search"]]

    own.kill_worker()
    servers[0].tools = dict(reversed(servers[0].tools.items()))
    assert offered() == names
    servers[0].close()
    assert offered().items() < names.items()


def test_an_expired_session_is_initialised_again(api, model, mcp, agent_of):
    server, gate = mcp(), Gate()
    agent = agent_of(server)
    model.reply(gate, tool("mcp__docs__search", {"query": "it"}))
    api.send_message(agent.id)
    gate.wait_reached()
    server.expire_sessions()
    gate.release()

    assert agent.finish().of("agent.tool_result")[0]["content"] == "found it"
    assert (server.initializations, len(server.calls)) == (2, 1)
    api.assert_usable(agent.id)


@pytest.mark.parametrize("revision", [REVISIONS[1], REVISIONS[-1]])
def test_a_call_whose_answer_is_lost_is_not_repeated(api, mcp, agent_of, revision):
    server = mcp({"pay": hang_up, "ping": lambda _: "pong"}, revision=revision)
    agent = agent_of(server)
    lost, following = agent.results(tool("mcp__docs__pay"), tool("mcp__docs__ping"))
    assert (lost["is_error"], following["content"]) == (True, "pong")
    assert server.calls == [("pay", {}), ("ping", {})]
    api.assert_usable(agent.id)
