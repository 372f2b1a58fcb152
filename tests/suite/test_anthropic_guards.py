"""Managed Agents: keys, scopes, tokens, budgets and projects hold, and what cannot be honoured is refused by name."""

from functools import partial

import pytest

from harness.client import ok
from harness.config import CHAT
from harness.managed_agents import (
    ALLOW,
    CUSTOM,
    GUARDED_BASH,
    INTERRUPT,
    TOOLSET,
    Claude,
    answers,
    awaited,
    confirmation,
    message,
    refusal,
    result,
)
from harness.pending import chat_token
from harness.replies import Gate, Reply, Usage, bash, text, tool
from harness.waiting import until

SCOPES = [f"{kind}:{access}" for kind in ("sessions", "agents", "files") for access in ("read", "write")]
URL = {"type": "url", "url": "https://example.test/a"}


@pytest.fixture
def claude(api):
    with Claude(api) as client:
        yield client


@pytest.fixture
def acting(cleanup):
    """The SDK with the key or token of another client."""
    return lambda client: cleanup.enter_context(Claude(client))


@pytest.fixture
def owned(claude):
    """The ids of an agent, an environment, a session and a file."""
    agent = claude.agent().id
    return agent, claude.environment, claude.session(agent).id, claude.files.upload(file=("a.txt", b"A")).id


def requests_by_id(claude, agent, environment, session, file):
    """Each request that names one of these, by the scope that it needs."""
    return {
        "agents:read": [
            partial(claude.agents.retrieve, agent),
            partial(claude.agents.versions.list, agent),
            partial(claude.environments.retrieve, environment),
            partial(claude.session, agent, environment_id=environment),
        ],
        "agents:write": [
            partial(claude.agents.update, agent, version=1, name="Changed"),
            partial(claude.agents.archive, agent),
            partial(claude.environments.update, environment, name="Changed"),
            partial(claude.environments.delete, environment),
        ],
        "sessions:read": [
            partial(claude.sessions.retrieve, session),
            partial(claude.sessions.resources.list, session),
            partial(claude.events.list, session),
            partial(claude.events.stream, session),
        ],
        "sessions:write": [
            partial(claude.send, session, message()),
            partial(claude.send, session, INTERRUPT),
            partial(claude.sessions.update, session, title="Changed"),
            partial(claude.sessions.archive, session),
            partial(claude.sessions.delete, session),
        ],
        "files:read": [
            partial(claude.files.retrieve_metadata, file),
            partial(claude.files.download, file),
            partial(claude.sessions.resources.add, session, type="file", file_id=file),
        ],
        "files:write": [partial(claude.files.delete, file)],
    }


def test_another_projects_ids_are_unknown(env, new_project, acting, owned):
    stranger = acting(new_project(env))
    agent, environment, _, file = owned
    for listed in stranger.agents, stranger.environments, stranger.sessions, stranger.files:
        assert list(listed.list()) == []
    own = stranger.agent().id
    session = stranger.session(own).id
    mixed = [
        partial(stranger.session, agent),
        partial(stranger.session, own, environment_id=environment),
        partial(stranger.session, own, resources=[{"type": "file", "file_id": file}]),
        partial(stranger.sessions.resources.add, session, type="file", file_id=file),
        partial(
            stranger.send, session, message("Read", {"type": "image", "source": {"type": "file", "file_id": file}})
        ),
        partial(stranger.files.list, scope_id=owned[2]),
    ]
    for request in sum(requests_by_id(stranger, *owned).values(), mixed):
        with refusal(404):
            request()


def test_each_request_needs_its_scope(api, acting, owned):
    for scope in SCOPES:
        lacking = acting(api.with_scopes(*set(SCOPES) - {scope}))
        for request in requests_by_id(lacking, *owned)[scope]:
            with refusal(403, scope):
                request()
    with refusal(403, "mcp_servers:"):
        servers, toolset = [URL | {"name": "crm"}], {"type": "mcp_toolset", "mcp_server_name": "crm"}
        acting(api.with_scopes(*SCOPES)).agent(mcp_servers=servers, tools=[toolset])


def test_a_key_is_taken_in_either_header_and_errors_have_anthropics_shape(api, claude, acting):
    headers = {"x-api-key": api.key, "anthropic-version": "2023-06-01"}
    assert ok(api.using(None).get("/anthropic/v1/agents?beta=true", headers=headers))["data"] == []
    with refusal(401):
        acting(api.using("wrong")).agents.list()
    with refusal(404):
        claude.client.beta.vaults.list()
    with refusal(413):
        claude.send(claude.start(), message("x" * (4 << 20)))


def test_a_token_does_in_its_own_session_what_it_was_given(api, claude, acting, model, owned):
    session = claude.start(tools=[CUSTOM, CUSTOM | {"name": "refund"}, GUARDED_BASH], system="A secret.")
    page = acting(api.using(chat_token(api, session, tools=["lookup"])))
    model.reply(tool("lookup"), tool("refund"), bash("true"))
    page.exchange(session, message())
    calls = page.history(session, types=["agent.custom_tool_use", "agent.tool_use"])
    call = {event["name"]: event["id"] for event in calls}
    assert "A secret." not in page.sessions.retrieve(session).to_json()
    for event in result(call["refund"], "Refunded."), confirmation(call["bash"]):
        with refusal(403):
            page.send(session, event)
    assert set(awaited(page.exchange(session, result(call["lookup"], "Ada")))) == {call["refund"], call["bash"]}

    reader = acting(api.using(chat_token(api, session, access="read")))
    for request in (
        partial(reader.send, session, message()),
        partial(reader.send, session, INTERRUPT),
        partial(page.sessions.archive, session),
        partial(page.sessions.update, session, title="Mine"),
        partial(page.session, owned[0], environment_id=owned[1]),
        page.sessions.list,
        page.agents.list,
        page.environments.list,
    ):
        with refusal(403):
            request()
    for request in page.sessions.retrieve, page.events.list, page.events.stream:
        with refusal(404):
            request(owned[2])


def test_a_projects_budget_ends_a_turn_and_refuses_the_next(env, new_project, acting, model):
    claude = acting(new_project(env, monthly_token_limit=150))
    session = claude.start()
    model.then(*[lambda _: Reply(tool("unknown"), usage=Usage(90, 10))] * 2)
    events = claude.exchange(session, message())
    assert (answers(events), events[-1]["stop_reason"]) == ([], {"type": "budget_reached"})
    with refusal(429):
        claude.send(session, message())


def test_what_cannot_be_honoured_is_refused_by_name_and_leaves_nothing(api, claude, model):
    def with_crm(**toolset):
        tools = [{"type": "mcp_toolset", "mcp_server_name": "crm"} | toolset]
        claude.agent(mcp_servers=[URL | {"name": "crm"}], tools=tools)

    agent = claude.agent(CHAT, extra_body={"a_future_field": 1}).id
    session = claude.session(agent, vault_ids=[], async_tools={"type": "disabled"}).id
    new_session, send = partial(claude.session, agent), partial(claude.send, session)
    new_environment = partial(claude.environments.create, name="refused")
    fetch_only_from = {"name": "web_fetch", "allowed_domains": ["example.test"]}
    for name, request in {
        "multiagent": partial(claude.agent, multiagent={"type": "coordinator", "agents": [agent]}),
        "execution_identity": partial(
            claude.agent, execution_identity={"type": "aws_role", "role_arn": "arn:aws:iam::1:role/a"}
        ),
        "web_search": partial(claude.agent, tools=[TOOLSET | {"configs": [{"name": "web_search", "enabled": True}]}]),
        "allowed_domains": partial(claude.agent, tools=[TOOLSET | {"configs": [fetch_only_from]}]),
        "nowhere": partial(claude.agent, tools=[{"type": "mcp_toolset", "mcp_server_name": "nowhere"}]),
        "crm": partial(claude.agent, mcp_servers=[URL | {"name": "crm"}]),
        "mcp_toolset.enabled": partial(with_crm, default_config={"enabled": False}),
        "mcp_toolset.configs": partial(with_crm, configs=[{"name": "find"} | ALLOW]),
        "skills": partial(claude.agent, skills=[{"type": "anthropic", "skill_id": "xlsx"}]),
        "inference_geo": partial(claude.agent, {"id": CHAT, "inference_geo": "us"}),
        "config": partial(new_environment, config={"type": "self_hosted"}),
        "apt": partial(new_environment, config={"type": "cloud", "packages": {"apt": ["ffmpeg"]}}),
        "vault_ids": partial(new_session, vault_ids=["vlt_1"]),
        "budget": partial(new_session, budget={"type": "limit", "max_list_cost": {"amount": "1", "currency": "USD"}}),
        "async_tools": partial(new_session, async_tools={"type": "enabled"}),
        "github_repository": partial(new_session, resources=[URL | {"type": "github_repository"}]),
        "user.define_outcome": partial(new_session, initial_events=[{"type": "user.define_outcome"}]),
        "agent": partial(claude.sessions.update, session, agent={"tools": []}),
        "created_at": partial(claude.sessions.list, created_at_gte="2026-01-01T00:00:00Z"),
        "user.tool_result": partial(send, message(), {"type": "user.tool_result", "tool_use_id": "a"}),
        "system.message": partial(send, message() | {"type": "system.message"}),
        "url": partial(send, message("Look", {"type": "image", "source": URL})),
    }.items():
        with refusal(400, name):
            request()
    assert [len(list(kind.list())) for kind in (claude.agents, claude.environments, claude.sessions)] == [1, 1, 1]
    assert claude.history(session) == model.requests == api.items("/v1/mcp_servers") == []


def test_a_batch_that_fails_part_way_says_so_and_an_archive_takes_it_back(api, claude, model):
    session, gate = claude.start(), Gate()
    model.reply(gate, text("Done."))
    claude.send(session, message("First"))
    gate.wait_reached()

    with refusal(400, "events[20]"):
        claude.send(session, *[message(f"Then {number}") for number in range(21)])
    assert len(api.items(f"/v1/sessions/{session}/pending_messages")) == 20

    claude.sessions.archive(session)
    until(lambda: ok(api.get(f"/v1/sessions/{session}"))["status"] != "running", "the turn's end")
    gate.release()
    assert len(model.requests) == 1


def test_a_resource_whose_file_is_deleted_fails_one_message_only(claude):
    file = claude.files.upload(file=("a.txt", b"A")).id
    session = claude.session(claude.agent().id, resources=[{"type": "file", "file_id": file}]).id
    claude.files.delete(file)

    with refusal(400, file):
        claude.send(session, message())
    assert answers(claude.exchange(session, message()))
