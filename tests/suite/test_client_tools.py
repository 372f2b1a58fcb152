"""Turns that wait for the client: its own tools, and approvals."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.agent import LOOKUP, Agent, delivered
from harness.client import refused
from harness.config import CHAT, FORMATS, ROOMY, SMALL
from harness.replies import bash, tool


@pytest.fixture
def agent(api, model):
    return Agent(api, model, tools=[LOOKUP], require_approval=["bash"])


def post(agent, route, **body):
    return agent.api.post(f"/v1/sessions/{agent.id}/{route}", json=body)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_turn_waits_for_the_clients_result(api, model, model_id):
    agent, call = Agent(api, model, model_id, tools=[LOOKUP]), tool("lookup", {"customer": "c1"})
    waiting = agent.turn(call)
    assert waiting.types[2:] == ["agent.tool_call", "turn.waiting"]
    assert waiting.end["calls"] == [{"call_id": call.id, "needs": "result"}]
    (offered,) = (entry for entry in model.requests[0].tools if entry["name"] == "lookup")
    assert LOOKUP["input_schema"] in offered.values()
    session = api.session(agent.id)
    assert (session["status"], session["tools"]) == ("RUNNING", [LOOKUP | {"sub_agents": False}])
    refused(api.try_send(agent.id), 409, "session_running")
    refused(api.delete(f"/v1/sessions/{agent.id}"), 409, "session_running")

    assert agent.answer(call, "艾達 🙂") == {"call_id": call.id, "resumed": True}
    turn = agent.finish()
    assert turn.types == [*waiting.types, "agent.tool_result", "agent.message", "turn.completed"]
    assert model.requests[1].tool_results[0].content == "艾達 🙂"


def test_results_may_be_errors_empty_or_as_long_as_allowed(api, model):
    agent = Agent(api, model, ROOMY, tools=[LOOKUP])
    calls = [tool("lookup") for _ in range(3)]
    agent.turn(*calls)
    refused(post(agent, "tool_results", call_id=calls[2].id, content="x" * 100_001), 422, "validation_error")
    agent.answer(calls[0], "No such customer.", is_error=True)
    agent.answer(calls[1], "")
    agent.answer(calls[2], "head" + "🙂" * 99_992 + "tail")

    turn = agent.finish()
    assert [result["is_error"] for result in turn.results] == [True, False, False]
    assert turn.answer == "Done."
    assert model.requests[1].tool_results[2].content.startswith("head🙂")


def test_a_result_larger_than_the_window_does_not_fail_the_turn(api, model):
    agent, call = Agent(api, model, SMALL[0], tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    agent.answer(call, "row " * 25_000)
    assert agent.finish().answer == "Done."


def test_only_the_answer_that_completes_the_set_resumes(agent, model):
    free, asked, guarded = tool("write_file", {"path": "f", "content": "x"}), tool("lookup"), bash("cat f")
    assert agent.turn(free, asked, guarded).end["calls"] == [
        {"call_id": asked.id, "needs": "result"},
        {"call_id": guarded.id, "needs": "approval"},
    ]
    assert not agent.decide(guarded, True)["resumed"]
    assert agent.finish().end["type"] == "turn.waiting"
    assert agent.answer(asked, "Ada")["resumed"]

    assert agent.finish().answer == "Done."
    results = model.requests[1].tool_results
    assert [result.call_id for result in results] == [free.id, asked.id, guarded.id]
    assert [result.content for result in results[1:]] == ["Ada", "x"]


def test_answers_that_arrive_together_resume_the_turn_once(agent, model):
    calls = [tool("lookup") for _ in range(8)]
    agent.turn(*calls)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda call: agent.answer(call, call.id), calls * 2))
    results = agent.finish().results
    assert [result["content"] for result in results] == [call.id for call in calls]
    assert len(model.requests) == 2


def test_a_repeated_answer_is_harmless_and_a_different_one_is_refused(agent, model):
    asked, guarded = tool("lookup"), bash("true")
    agent.turn(asked, guarded)
    for _ in ("while the turn is open", "after it has ended"):
        agent.answer(asked, "Ada")
        refused(post(agent, "tool_results", call_id=asked.id, content="Bob"), 409, "answer_conflict")
        agent.decide(guarded, False)
        refused(post(agent, "approvals", call_id=guarded.id, approve=True), 409, "answer_conflict")
        assert len(agent.finish().of("agent.tool_result")) == 2
    assert len(model.requests) == 2


def test_an_answer_must_be_of_the_kind_that_its_call_needs(agent):
    asked, guarded = tool("lookup"), bash("true")
    agent.turn(asked, guarded)
    refused(post(agent, "tool_results", call_id="call_unknown", content="x"), 404, "call_not_found")
    assert post(agent, "tool_results", call_id=guarded.id, content="forged").is_client_error
    assert post(agent, "approvals", call_id=asked.id, approve=True).is_client_error
    agent.answer(asked, "Ada")
    assert agent.decide(guarded, True)["resumed"]


def test_an_old_answer_does_not_answer_a_later_call_of_the_same_id(agent):
    first = bash("echo harmless")
    agent.turn(first)
    agent.decide(first, True)
    agent.finish()
    turn = agent.turn(tool("bash", {"command": "touch outputs/ran"}, id=first.id))
    assert turn.end["type"] == "turn.waiting"
    post(agent, "approvals", call_id=first.id, approve=True)
    assert agent.finish().end["type"] == "turn.waiting"


def test_a_denied_command_never_runs_and_an_approved_one_runs_once(agent, api, model):
    denied, approved = bash("echo denied >> outputs/log"), bash("echo approved >> outputs/log")
    assert agent.turn(denied, approved).of("agent.tool_result") == []
    agent.decide(denied, False, reason="Not on a Friday.")
    agent.decide(approved, True)
    agent.decide(approved, True)

    turn = agent.finish()
    assert delivered(api, turn) == {"log": b"approved\n"}
    assert [result["is_error"] for result in turn.of("agent.tool_result")] == [True, False]
    assert "Not on a Friday." in model.requests[1].tool_results[0].content


def test_the_workspace_is_kept_while_a_turn_waits_again_and_again(agent, api, model):
    calls = [bash(f"echo {step} >> outputs/log") for step in range(3)]
    for call in calls:
        model.reply(call)
    api.send_message(agent.id)
    for call in calls:
        assert agent.finish().end["calls"] == [{"call_id": call.id, "needs": "approval"}]
        agent.decide(call, True)
    turn = agent.finish()
    assert (turn.types.count("turn.started"), delivered(api, turn)) == (1, {"log": b"0\n1\n2\n"})


def test_broken_arguments_are_not_put_to_the_client(agent):
    results = agent.results(tool("lookup", '{"customer": "c'), tool("bash", '{"command": "tr'))
    assert [result["is_error"] for result in results] == [True, True]


def test_a_waiting_turn_holds_no_slot_and_resumes_at_the_cap(new_project, model):
    api = new_project(max_running_turns=1)
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    gate, busy = model.hold(), api.create_session()
    api.send_message(busy)
    gate.wait_reached()

    agent.answer(call, "Ada")
    assert agent.finish().answer == "Done."
    refused(api.try_send(agent.id), 429, "too_many_running_turns")
    gate.release()
    api.finish(busy)
    api.assert_usable(agent.id)


@pytest.mark.parametrize("model_id", FORMATS)
def test_cancel_ends_a_waiting_turn_at_once(api, model, model_id):
    agent, call = Agent(api, model, model_id, require_approval=["bash"]), bash("touch outputs/ran")
    agent.turn(call)
    assert api.cancel(agent.id)["status"] == "CANCELLED"
    end = api.events(agent.id)[-1]
    assert (end["type"], end["usage"]["input_tokens"]) == ("turn.cancelled", model.requests[0].prompt_tokens)

    refused(post(agent, "approvals", call_id=call.id, approve=True), 404, "call_not_found")
    turn = api.run_turn(agent.id)
    assert (turn.answer, turn.of("agent.file")) == ("Done.", [])


def test_a_wait_survives_a_kill_and_needs_no_worker(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 1, "sweep_seconds": 1}))
    agent, call = Agent(new_project(own), model, tools=[LOOKUP]), tool("lookup")
    waiting = agent.turn(call)
    own.kill_worker()
    # Several leases pass during this other turn. A worker that held the waiting one would be found lost.
    agent.api.run_turn(agent.api.create_session("scripted"), "/bash sleep 2")
    assert agent.api.events(agent.id) == waiting.events

    agent.answer(call, "Ada")
    assert agent.finish().types == [*waiting.types, "agent.tool_result", "agent.message", "turn.completed"]
    assert len(model.requests) == 2


def test_a_wait_that_nobody_answers_fails(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"wait_seconds": 1, "sweep_seconds": 1})))
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    assert api.settled(agent.id)["status"] == "FAILED"
    assert api.events(agent.id)[-1]["error"]["type"] == "wait_expired"
    refused(post(agent, "tool_results", call_id=call.id, content="Late"), 404, "call_not_found")
    api.assert_usable(agent.id)


BAD_SETUPS = {
    "a built-in name": {"tools": [LOOKUP | {"name": "bash"}]},
    "an MCP name": {"tools": [LOOKUP | {"name": "mcp__a__b"}]},
    "a name that providers refuse": {"tools": [LOOKUP | {"name": "look up"}]},
    "one name twice": {"tools": [LOOKUP, LOOKUP]},
    "a schema of no object": {"tools": [LOOKUP | {"input_schema": {"type": "string"}}]},
    "65 tools": {"tools": [LOOKUP | {"name": f"t{number}"} for number in range(65)]},
    "approval of a misspelled tool": {"require_approval": ["Bash"]},
}


@pytest.mark.parametrize("fault", BAD_SETUPS)
def test_a_bad_setup_is_refused(api, fault):
    (field,) = BAD_SETUPS[fault]
    error = refused(api.post("/v1/sessions", json={"model_id": CHAT} | BAD_SETUPS[fault]), 422, "validation_error")
    assert error["details"]["fields"][0]["path"].startswith(field)
