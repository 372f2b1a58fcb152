"""Which version of its agent a session's turn uses, and what a change between turns does to the history."""

import json
from itertools import pairwise

import pytest

from harness import jobs
from harness.agent import LOOKUP, SKILL, warnings
from harness.client import ok, refused
from harness.config import CHAT, FORMATS, MESSAGES, NO_TOOLS, PROVIDERS, SMALL
from harness.conversation import fork
from harness.internet.sites import page
from harness.internet.wiring import add_credential, reaching
from harness.mcp_mock import McpMock, register
from harness.pending import all_turns, begin_held, chat_token, leave
from harness.replies import Gate, Usage, bash, text, thinking, tool
from harness.shapes import assert_invalid
from harness.sse import whole
from harness.versions import create_agent, revise, session_on, version_of

WORDINGS = ("First wording.", "Second wording.", "Own wording.")
FIRST, SECOND, OWN = WORDINGS


def asked(request):
    """The model, and the instruction that it was given."""
    return (request.model_id, *(wording for wording in WORDINGS if wording in request.system))


def next_turn(api, model, session):
    """The version that the session's next turn reports, and what it asked."""
    turn = api.run_turn(session)
    assert turn.answer == "Done."
    return (version_of(turn), *asked(model.requests[-1]))


def shown(api, session):
    found = api.session(session)
    return tuple(found[name] for name in ("agent_id", "agent_version", "model_id", "instruction"))


@pytest.fixture
def agent(api):
    return create_agent(api, instruction=FIRST)


def test_a_session_follows_its_agent_unless_it_is_pinned_or_overrides(api, model, agent):
    following, pinned = session_on(api, agent), session_on(api, agent, agent_version=1)
    overriding, reset = session_on(api, agent, instruction=OWN), session_on(api, agent, instruction=None)
    same = session_on(api, agent, model_id=CHAT)
    model.reply(text("Done."), usage=Usage(100, 1))
    assert next_turn(api, model, following) == (1, CHAT, FIRST)

    revise(api, agent, model_id=MESSAGES, instruction=SECOND)
    assert shown(api, following) == (agent, None, CHAT, FIRST)
    model.reply(text("Done."), usage=Usage(200, 1))
    assert next_turn(api, model, following) == (2, MESSAGES, SECOND)
    assert shown(api, following) == (agent, None, MESSAGES, SECOND)
    assert api.session(following) in api.items("/v1/sessions")
    assert {row["model_id"]: row["input_tokens"] for row in api.usage_rows()} == {CHAT: 100, MESSAGES: 200}

    assert next_turn(api, model, pinned) == (1, CHAT, FIRST)
    assert shown(api, pinned) == (agent, 1, CHAT, FIRST)
    assert next_turn(api, model, overriding) == (2, MESSAGES, OWN)
    assert next_turn(api, model, reset) == (2, MESSAGES)
    assert next_turn(api, model, same) == (2, CHAT, SECOND)
    assert next_turn(api, model, api.create_session()) == (None, CHAT)

    revise(api, agent, restore_version=1)
    assert next_turn(api, model, following) == (3, CHAT, FIRST)


def test_naming_an_agent_is_checked(api, agent):
    assert_invalid(api.post("/v1/sessions", json={"model_id": CHAT, "agent_version": 1}), "agent_version")
    assert_invalid(api.post("/v1/sessions", json={}), "model_id")
    assert_invalid(api.post("/v1/sessions", json={"agent_id": agent, "surprise": 1}), "surprise")
    assert_invalid(api.post("/v1/sessions", json={"agent_id": create_agent(api, memory=True)}), "user")
    writer = api.with_scopes("sessions:write", "agents:write")
    error = refused(writer.post("/v1/sessions", json={"agent_id": agent}), 403, "insufficient_scope")
    assert error["details"] == {"required_scope": "agents:read"}


def test_every_way_to_begin_a_turn_takes_the_newest_version_at_once(api, model, agent):
    session = session_on(api, agent)
    browser = api.using(chat_token(api, session))

    def live():
        with api.send_live(session) as stream:
            return whole(stream)

    ways = [
        live,
        live,
        lambda: browser.run_turn(session),
        lambda: jobs.answer(api, "agent_chat", message="Hello", session_id=jobs.from_v1(session)),
        lambda: api.run_turn(session, replaces=api.finish(session).id),
    ]
    for version, begin in enumerate(ways, 2):
        revise(api, agent, instruction=f"Wording {version}.")
        begin()
        assert version_of(api.finish(session)) == version
        assert f"Wording {version}." in model.requests[-1].system
    assert "Wording" not in str([browser.session(session), browser.events(session)])


@pytest.mark.parametrize("if_running", ["queue", "interrupt"])
def test_a_pending_message_takes_the_version_of_when_it_begins(api, model, agent, if_running):
    session = session_on(api, agent)
    gate = begin_held(api, model, session)
    if if_running == "queue":
        leave(api, session, "queue", "Next")
    revise(api, agent, model_id=MESSAGES, instruction=SECOND)
    if if_running == "queue":
        gate.release()
    else:
        leave(api, session, "interrupt", "Next")
    assert [version_of(turn) for turn in all_turns(api, session)] == [1, 2]
    assert [asked(request) for request in model.requests] == [(CHAT, FIRST), (MESSAGES, SECOND)]
    assert {row["model_id"]: row["turns"] for row in api.usage_rows()} == {CHAT: 1, MESSAGES: 1}


def test_a_turn_keeps_its_version_through_a_wait_hand_offs_a_sub_agent_and_a_kill(deploy, config, new_project, model):
    own = deploy(config.but(limits={"handoff_after_seconds": 0, "lease_seconds": 2}))
    api = new_project(own)
    agent = create_agent(api, instruction=FIRST, tools=[LOOKUP])
    session, lookup, child, gate = session_on(api, agent), tool("lookup"), model.branch(), Gate()
    model.reply(gate, tool("unknown_tool"))
    model.reply(lookup)
    api.send_message(session)
    gate.wait_reached()
    revise(api, agent, model_id=MESSAGES, instruction=SECOND, tools=[], builtin_tools=[])
    gate.release()
    assert api.finish(session).end["type"] == "turn.waiting"

    model.reply(tool("task", {"prompt": child.marker}))
    killed = model.hold()
    ok(api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": lookup.id, "content": "Ada"}), 201)
    killed.wait_reached()
    own.kill_worker()
    turn = api.finish(session)
    assert (turn.answer, version_of(turn)) == ("Done.", 1)
    assert [asked(request) for request in model.requests] == [(CHAT, FIRST)] * 5
    assert all(request.tools == model.requests[0].tools for request in model.requests)
    assert [request.model_id for request in child.requests] == [CHAT]
    assert [row["model_id"] for row in api.usage_rows()] == [CHAT]
    assert next_turn(api, model, session) == (2, MESSAGES, SECOND)


def test_a_fork_keeps_the_agent_the_pin_and_the_overrides(api, model, agent):
    sources = session_on(api, agent), session_on(api, agent, agent_version=1), session_on(api, agent, instruction=OWN)
    for source in sources:
        api.run_turn(source)
    forks = [*(fork(api, source) for source in sources), fork(api, sources[0], model_id=SMALL[0])]
    revise(api, agent, model_id=MESSAGES, instruction=SECOND)
    assert [next_turn(api, model, each) for each in forks] == [
        (2, MESSAGES, SECOND),
        (1, CHAT, FIRST),
        (2, MESSAGES, OWN),
        (2, SMALL[0], SECOND),
    ]


def test_sessions_outlive_their_agent_on_its_last_version(api, model, agent):
    following, pinned = session_on(api, agent), session_on(api, agent, agent_version=1)
    revise(api, agent, instruction=SECOND)
    ok(api.delete(f"/v1/agents/{agent}"), 204)
    assert next_turn(api, model, following) == (2, CHAT, SECOND)
    assert next_turn(api, model, pinned) == (1, CHAT, FIRST)
    assert next_turn(api, model, fork(api, following)) == (2, CHAT, SECOND)


def test_a_version_that_does_not_fit_a_session_leaves_it_usable(api, model):
    agent = create_agent(api, tools=[LOOKUP])
    nameless = session_on(api, agent, require_approval=["lookup"])
    shell_less = session_on(api, agent, builtin_tools=[], user="ann")
    revise(api, agent, memory=True, tools=[], skills=[api.upload_skill(SKILL)["id"]])
    turn = api.run_turn(nameless)
    assert (turn.answer, warnings(turn)) == ("Done.", ["tool_left_out"])
    assert "memory" not in model.requests[0].tool_names
    api.assert_usable(shell_less)
    assert model.requests[1].tool_names == ["memory"]
    assert "/workspace/skills" not in model.requests[1].system


def test_a_repeated_create_gives_its_first_reply_whatever_became_of_the_agent(api, agent):
    request = {"json": {"agent_id": agent}, "headers": {"Idempotency-Key": "once"}}
    first = ok(api.post("/v1/sessions", **request), 201)
    revise(api, agent, instruction=SECOND, memory=True)
    assert ok(api.post("/v1/sessions", **request), 201) == first
    ok(api.delete(f"/v1/agents/{agent}"), 204)
    assert ok(api.post("/v1/sessions", **request), 201) == first


@pytest.mark.parametrize("keep_processes", [False, True])
def test_a_sandbox_that_is_already_open_takes_the_new_variables_hosts_and_credentials(
    online, model, hosts, keep_processes
):
    host, dropped = hosts.add("api", page("Reached")), hosts.add("dropped", page("Reached"))
    credential = add_credential(online, host, "Bearer of-the-first-version")
    first = reaching(
        host, dropped, credentials=[credential], env={"A": "one", "B": "one"}, keep_processes=keep_processes
    )
    agent = create_agent(online, sandbox=first)
    session = session_on(online, agent)
    command = f"echo $A-$B; curl -s https://{host} https://{dropped} > /dev/null; true"
    model.reply(bash(command))
    assert online.run_turn(session).results[0]["content"].startswith("one-one\n")
    revise(online, agent, sandbox=reaching(host, env={"A": "two"}, keep_processes=keep_processes))
    model.reply(bash(command))
    assert online.run_turn(session).results[0]["content"].startswith("two-\n")
    sent = [(request.host, "Authorization" in request.headers) for request in hosts.requests]
    assert sent == [(host, True), (dropped, False), (host, False)]


def test_a_new_approval_rule_and_output_schema_bind_the_next_turn(api, model, agent):
    session, command = session_on(api, agent), bash("true")
    api.run_turn(session)
    revise(api, agent, require_approval=["bash"], output_schema={"type": "object"})
    model.reply(command)
    model.reply(text(json.dumps({"ran": False})))
    assert api.run_turn(session).end["type"] == "turn.waiting"
    ok(api.post(f"/v1/sessions/{session}/approvals", json={"call_id": command.id, "approve": False}), 201)
    assert api.finish(session).end["output"] == {"ran": False}


@pytest.mark.parametrize("model_id", [*FORMATS, *(PROVIDERS[name] for name in ("anthropic", "gemini", "mistral"))])
def test_a_change_of_tools_or_wording_leaves_a_history_that_the_provider_takes(api, model, cleanup, model_id):
    server = cleanup.enter_context(McpMock({"search": lambda _: "In the docs."}))
    agent = create_agent(api, model_id=model_id, tools=[LOOKUP], mcp_servers=[register(api, "docs", server.url)])
    session = session_on(api, agent)
    model.reply(thinking("Ask both."), tool("lookup"), tool("mcp__docs__search"))
    model.reply(thinking("Enough."), text("Found."))
    (call,) = api.run_turn(session).end["calls"]
    ok(api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": call["call_id"], "content": "Ada"}), 201)
    assert api.finish(session).answer == "Found."

    for change, offered in (
        ({"instruction": SECOND}, {"lookup", "bash"}),
        ({"tools": [], "mcp_servers": []}, {"bash"}),
        ({"builtin_tools": [], "thinking_enabled": False}, set()),
        ({"restore_version": 1}, {"lookup", "bash"}),
    ):
        revise(api, agent, **change)
        model.reply(thinking("Once more."), text("Still here."))
        turn = api.run_turn(session)
        assert (turn.answer, warnings(turn), turn.of("turn.retrying")) == ("Still here.", [], []), change
        request = model.requests[-1]
        assert {"lookup", "bash"} & set(request.tool_names) == offered
        assert all(words in request.dump for words in ("Ada", "In the docs.", "Found."))
    # Claude binds its thinking to the prompt and the tools, so a change may cost one refused request.
    assert len(model.stale) <= 4


def test_a_change_of_model_leaves_a_history_that_each_provider_takes(api, model):
    # Each wire format follows each other one, and then every provider has its turn.
    route = [*(FORMATS[index] for index in (0, 1, 2, 0, 2, 1, 0)), *PROVIDERS.values(), NO_TOOLS, CHAT]
    assert len(set(pairwise(route[:7]))) == 6
    agent = create_agent(api)
    session = session_on(api, agent)
    for number, model_id in enumerate(route):
        revise(api, agent, model_id=model_id)
        if model_id != NO_TOOLS:
            model.reply(thinking(f"Thought {number}."), tool("unknown_tool"))
        model.reply(thinking("Enough."), text(f"Answer {number}."))
        turn = api.run_turn(session)
        assert (turn.answer, turn.of("turn.retrying")) == (f"Answer {number}.", []), model_id
        assert {step["model_id"] for step in turn.of("agent.step")} == {model.requests[-1].model_id} == {model_id}
        assert all(f"Answer {earlier}." in model.requests[-1].dump for earlier in range(number))
    assert model.stale == []


def test_a_change_to_a_model_with_a_smaller_window_is_summarised_to_fit(api, model, agent):
    session = session_on(api, agent)
    for _ in range(3):
        api.run_turn(session, "lorem ipsum " * 1_000)
    revise(api, agent, model_id=SMALL[1])
    turn = api.run_turn(session)
    assert turn.answer == "Done." and turn.of("context.compacted")
    assert {request.model_id for request in model.compactions} == {SMALL[1]}
