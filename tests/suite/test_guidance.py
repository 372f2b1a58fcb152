"""What the model is told so that a turn ends well: the time, that it repeats itself, and that it is out of steps."""

import re
from datetime import datetime

import pytest

from harness.agent import LOOKUP, Agent
from harness.config import FORMATS
from harness.conversation import compacting_turn, fork, notes, told
from harness.replies import Reply, bash, text, tool

SENT = re.compile(r"Sent on \w+, \d{4}-\d\d-\d\d at \d\d:\d\d UTC\.")


def sent_on(message):
    return datetime.fromisoformat(message["created_at"]).strftime("Sent on %A, %Y-%m-%d at %H:%M UTC.")


@pytest.mark.parametrize("model_id", FORMATS)
def test_each_message_is_followed_by_its_time_and_the_system_prompt_has_none(api, model, model_id):
    session = api.create_session(model_id)
    first, second = (api.run_turn(session, content).events[0] for content in ("First question", "Second question"))
    request = model.requests[-1]
    order = re.findall(rf"\w+ question|{SENT.pattern}", request.dump)
    assert order == ["First question", sent_on(first), "Second question", sent_on(second)]
    assert first["created_at"][:4] not in request.system
    assert "Sent on" not in str(api.events(session))


def test_a_fork_keeps_the_times_of_its_messages(api, model):
    session = api.create_session()
    first = api.run_turn(session).events[0]
    second = api.run_turn(fork(api, session)).events[0]
    assert SENT.findall(model.requests[-1].dump) == [sent_on(first), sent_on(second)]


def test_the_latest_message_keeps_its_time_through_a_compaction(api, model):
    session = api.create_session()
    api.run_turn(session)
    turn = compacting_turn(api, model, session)
    assert "context.compacted" in turn.types
    assert SENT.findall(model.requests[-1].dump)[-1] == sent_on(turn.events[0])


def missing(name="absent"):
    return Reply(tool("read_file", {"path": name}))


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_model_that_repeats_a_failing_call_is_told_and_then_stopped(api, model, model_id):
    session, usual = api.create_session(model_id), model.fallback
    model.fallback = lambda _: missing()
    end = api.run_turn(session).end
    assert (end["type"], end["error"]["type"], len(model.requests)) == ("turn.failed", "repeated_call", 8)
    counts = [len(notes(request)) for request in model.requests]
    assert counts[0] == counts[2] < counts[3]

    model.fallback = usual
    model.then(missing())
    api.assert_usable(session)


def test_repeats_are_counted_across_hand_offs(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    model.fallback = lambda _: Reply(tool("unknown_tool"))
    end = api.run_turn(api.create_session()).end
    assert (end["error"]["type"], len(model.requests)) == ("repeated_call", 8)


PROGRESS = {
    "the call succeeds": lambda: [Reply(bash("true")) for _ in range(9)],
    "the arguments differ": lambda: [missing(f"absent-{number}") for number in range(9)],
    "other work comes between": lambda: [Reply(bash("true")) if number % 3 == 2 else missing() for number in range(14)],
}


@pytest.mark.parametrize("case", PROGRESS)
def test_a_model_is_left_alone_when(api, model, case):
    model.then(*PROGRESS[case]())
    assert api.run_turn(api.create_session()).answer == "Done."
    assert notes(model.requests[-1]) == notes(model.requests[0])


def test_a_sub_agent_that_repeats_itself_costs_only_its_own_call(api, model):
    child = model.branch()
    child.fallback = lambda _: Reply(tool("unknown_tool"))
    result = Agent(api, model).results(tool("task", {"prompt": child.marker}))[-1]
    assert (result["is_error"], len(child.requests)) == (True, 8)


def answers_when_told(request):
    return Reply(text("What I have so far.") if "last step" in told(request) else bash("true"))


@pytest.mark.parametrize("model_id", FORMATS)
def test_the_model_is_told_which_step_is_its_last(api, model, model_id):
    model.fallback = answers_when_told
    turn = api.run_turn(api.create_session(model_id), max_steps=3)
    assert (turn.answer, len(model.requests)) == ("What I have so far.", 3)


def test_the_last_step_is_announced_once_after_a_wait_and_a_retry(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call, max_steps=2)
    model.fail(500)
    agent.answer(call, "Found")
    assert agent.finish().answer == "Done."
    assert [told(request).count("last step") for request in model.requests] == [0, 1, 1]


def test_a_sub_agent_is_stopped_in_time_for_its_parent_to_answer(api, model):
    child = model.branch()
    child.fallback = lambda _: Reply(bash("true"))
    model.reply(tool("task", {"prompt": child.marker}))
    model.fallback = answers_when_told
    turn = api.run_turn(api.create_session(), max_steps=5)
    assert (turn.answer, len(model.requests), len(child.requests)) == ("What I have so far.", 2, 3)
