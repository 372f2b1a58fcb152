"""Replies that hold no answer, and sub-agents that do not finish theirs."""

import pytest

from harness.agent import Agent, warnings
from harness.config import FORMATS
from harness.conversation import AT_ONCE, notes
from harness.replies import HttpError, Reply, bash, text, thinking, tool

BLANK = {"only thinking": Reply(thinking("So it is 42.")), "nothing": Reply(), "white space": Reply(text(" \n"))}


@pytest.fixture
def child(model):
    return model.branch()


def task(script):
    return tool("task", {"prompt": f"Do your part. {script.marker}"})


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("case", BLANK)
def test_a_blank_reply_after_a_tool_result_is_asked_for_again(api, model, model_id, case):
    session = api.create_session(model_id)
    model.then(Reply(bash("echo 42")), BLANK[case], Reply(text("It is 42.")))
    turn = api.run_turn(session)
    assert len(model.requests) == 3
    assert (turn.answer, warnings(turn)) == ("It is 42.", [])
    assert len(notes(model.requests[2])) > len(notes(model.requests[1]))
    api.assert_usable(session)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("case", BLANK)
def test_two_blank_replies_complete_the_turn_with_a_warning(api, model, model_id, case):
    session = api.create_session(model_id)
    model.then(BLANK[case], BLANK[case])
    turn = api.run_turn(session)
    assert (turn.end["type"], warnings(turn), len(model.requests)) == ("turn.completed", ["no_answer"], 2)

    model.then(BLANK[case])
    following = api.run_turn(session)
    assert (following.answer, warnings(following)) == ("Done.", [])


def test_a_blank_reply_is_asked_for_only_once_more_across_hand_offs(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    model.fallback = lambda _: BLANK["only thinking"]
    turn = api.run_turn(api.create_session())
    assert (turn.end["type"], warnings(turn), len(model.requests)) == ("turn.completed", ["no_answer"], 2)


@pytest.mark.parametrize(("stop", "reason"), [("length", "max_output_tokens"), ("refusal", "refusal")])
def test_a_blank_reply_with_a_reason_of_its_own_is_not_asked_for_again(api, model, stop, reason):
    model.reply(thinking("Hm."), stop=stop)
    turn = api.run_turn(api.create_session())
    assert (turn.end["stop_reason"], len(model.requests)) == (reason, 1)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("stop", ["length", "refusal"])
def test_a_child_that_is_cut_off_or_refuses_gives_an_error_with_its_words(api, model, child, model_id, stop):
    child.reply(text("The total is fo"), stop=stop)
    result = Agent(api, model, model_id).result(task(child))
    assert result["is_error"]
    for content in (result["content"], model.requests[1].tool_results[0].content):
        assert "The total is fo" in content
        assert content.replace("The total is fo", "").strip(), "nothing says what happened"


def test_a_child_that_gives_no_answer_gives_an_error(api, model, child):
    child.fallback = lambda _: BLANK["only thinking"]
    result = Agent(api, model).result(task(child))
    assert result["is_error"]
    assert result["content"].strip()
    assert len(child.requests) == 2


def test_a_childs_blank_reply_is_asked_for_again(api, model, child):
    child.then(BLANK["only thinking"], Reply(text("Twelve.")))
    result = Agent(api, model).result(task(child))
    assert (result["content"], result["is_error"]) == ("Twelve.", False)


@pytest.mark.parametrize("status", [400, 503])
@pytest.mark.parametrize("failing", [0, 1], ids=["first", "second"])
def test_a_child_whose_request_fails_costs_only_its_own_call(api, model, status, failing):
    agent, children = Agent(api, model), [model.branch(), model.branch()]
    children[failing].fallback = lambda _: HttpError(status, "The provider said no.", headers=AT_ONCE)
    children[1 - failing].reply(text("The sibling's report."))
    calls = [task(script) for script in children]
    turn = agent.turn(*calls)

    assert turn.answer == "Done."
    errors = {result["call_id"]: result["is_error"] for result in turn.of("agent.tool_result")}
    assert errors == {calls[failing].id: True, calls[1 - failing].id: False}
    assert model.requests[1].tool_results[1 - failing].content == "The sibling's report."
    assert status != 400 or "The provider said no." in model.requests[1].tool_results[failing].content
    api.assert_usable(agent.id)


def test_a_child_whose_request_fails_passes_on_what_it_had_written(api, model, child):
    child.reply(text("North has 30 so far."), bash("true"))
    child.fail(400)
    result = Agent(api, model).results(task(child))[-1]
    assert result["is_error"]
    assert "North has 30 so far." in result["content"]


def test_a_grandchilds_failure_stops_at_its_parent(api, model, child):
    grandchild = model.branch()
    grandchild.fail(400)
    child.then(Reply(task(grandchild)), Reply(text("I did it myself.")))
    inner, outer = Agent(api, model).results(task(child))
    assert (inner["is_error"], outer["is_error"], outer["content"]) == (True, False, "I did it myself.")
