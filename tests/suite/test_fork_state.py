"""What a fork says of its origin, its usage, its open calls and its workspace."""

import pytest

from harness import jobs
from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.config import FORMATS
from harness.conversation import fork, told
from harness.replies import Usage, bash, text, tool
from harness.sse import TERMINAL


def usages(api, session):
    return [event["usage"] for event in api.events(session) if event["type"] in TERMINAL]


def input_tokens(api, session):
    return sum(usage["input_tokens"] for usage in usages(api, session) if usage)


def test_a_fork_names_the_session_that_it_came_from(api):
    source = api.create_session()
    api.run_turn(source)
    made = ok(api.post(f"/v1/sessions/{source}/fork", json={}), 201)
    assert made["forked_from"] == source
    second = jobs.to_v1(jobs.fork(api, jobs.from_v1(made["id"])))
    origins = {session["id"]: session["forked_from"] for session in api.items("/v1/sessions")}
    assert origins == {source: None, made["id"]: source, second: made["id"]}

    ok(api.delete(f"/v1/sessions/{source}"), 204)
    api.run_turn(made["id"])
    assert api.session(made["id"])["forked_from"] == source


def test_usage_over_a_session_and_its_fork_counts_each_token_once(api, model):
    source = api.create_session()
    model.reply(text("Done."), usage=Usage(100, 10, 5))
    api.run_turn(source)
    model.reply(tool("unknown_tool"), usage=Usage(200, 20))
    model.fail(401)
    api.run_turn(source)
    model.reply(tool("unknown_tool"), usage=Usage(400, 40))
    gate = model.hold()
    api.send_message(source)
    gate.wait_reached()
    api.cancel(source)
    api.finish(source)

    copy = fork(api, source)
    counts = ("input_tokens", "cached_input_tokens", "output_tokens")
    assert [[usage[count] for count in counts] for usage in usages(api, copy)] == [[0, 0, 0]] * 3
    model.reply(text("Done."), usage=Usage(800, 80))
    api.run_turn(copy)
    assert (input_tokens(api, source), input_tokens(api, copy)) == (700, 800)


def test_a_turn_that_a_fork_closes_has_no_usage(api, model):
    source = api.create_session()
    model.reply(tool("unknown_tool"), usage=Usage(100, 10))
    events = api.run_turn(source).events
    assert [input_tokens(api, fork(api, source, up_to_event_id=cut["id"])) for cut in events] == [0] * len(events)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_fork_of_a_waiting_turn_closes_its_calls_as_not_run(api, model, model_id):
    agent = Agent(api, model, model_id, tools=[LOOKUP], require_approval=["bash"])
    asked, guarded, free = tool("lookup"), bash("true"), tool("write_file", {"path": "f", "content": "x"})
    assert agent.turn(asked, guarded, free).end["type"] == "turn.waiting"
    copy = fork(api, agent.id)

    turn = api.finish(copy)
    assert turn.end["type"] == "turn.cancelled"
    closed = [(r["call_id"], r["is_error"], "not run" in r["content"]) for r in turn.of("agent.tool_result")]
    assert closed == [(call.id, True, True) for call in (asked, guarded, free)]
    api.assert_usable(copy)
    assert ["not run" in result.content for result in model.requests[-1].tool_results] == [True] * 3

    agent.answer(asked, "Ada")
    agent.decide(guarded, True)
    assert agent.finish().answer == "Done."


def test_a_fork_of_a_turn_that_waits_in_a_sub_agent_closes_the_task(api, model):
    agent, child, guarded = Agent(api, model, require_approval=["bash"]), model.branch(), bash("true")
    delegated = tool("task", {"prompt": f"Count. {child.marker}"})
    child.reply(guarded)
    assert agent.turn(delegated).end["type"] == "turn.waiting"
    copy = fork(api, agent.id)
    results = {result["call_id"]: result for result in api.finish(copy).of("agent.tool_result")}
    assert {call: result["is_error"] for call, result in results.items()} == {delegated.id: True}
    assert [event for event in api.events(copy) if "parent_call_id" in event] == []
    api.assert_usable(copy)


def hears_of_newer_files(api, model, session):
    api.assert_usable(session)
    return "newer" in told(model.requests[-1])


@pytest.mark.parametrize("first_command", ["echo early > note", None], ids=["changed", "made"])
def test_a_fork_is_told_when_its_files_are_newer_than_its_history(api, model, first_command):
    agent = Agent(api, model)
    first = agent.turn(bash(first_command)) if first_command else api.run_turn(agent.id)
    agent.shell("echo later > note")
    assert hears_of_newer_files(api, model, fork(api, agent.id, up_to_event_id=first.end["id"]))
    assert not hears_of_newer_files(api, model, agent.id)


def test_a_fork_whose_files_match_its_history_is_told_nothing(api, model):
    agent = Agent(api, model)
    last_change = agent.turn(bash("echo early > note")).end["id"]
    assert not hears_of_newer_files(api, model, fork(api, agent.id))
    api.run_turn(agent.id)
    assert not hears_of_newer_files(api, model, fork(api, agent.id, up_to_event_id=last_change))


def test_a_fork_with_no_files_is_told_nothing(api, model):
    source = api.create_session()
    first = api.run_turn(source)
    api.run_turn(source)
    assert not hears_of_newer_files(api, model, fork(api, source, up_to_event_id=first.end["id"]))
