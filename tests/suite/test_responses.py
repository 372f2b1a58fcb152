"""What is particular to OpenAI's Responses API."""

import pytest

from harness.agent import Agent
from harness.config import RESPONSES
from harness.replies import Cut, Gate, HttpError, Reply, bash, redacted, sse, text, thinking, tool
from harness.responses import reasoning_id, responses_event

UNVERIFIED = HttpError(400, "Your organization must be verified to generate reasoning summaries.", "unsupported_value")


def failed(code, message):
    return responses_event(
        "response.failed", response={"status": "failed", "error": {"code": code, "message": message}}
    )


def error(code, message):
    return responses_event("error", code=code, message=message, param=None)


def nested_error(code, message):
    return responses_event("error", error={"type": "invalid_request_error", "code": code, "message": message})


ENDINGS = [failed, error, nested_error]


def kinds(request):
    return [item.get("role") or item["type"] for item in request.messages]


def test_nothing_is_left_with_the_provider(api, model):
    first, second = api.create_session(RESPONSES), api.create_session(RESPONSES)
    for session in (first, first, second):
        api.run_turn(session)
    for request in model.requests:
        assert (request.body["store"], request.body["include"]) == (False, ["reasoning.encrypted_content"])
        assert request.body["instructions"]
        assert {entry["strict"] for entry in request.tools} == {False}
    keys = [request.body["prompt_cache_key"] for request in model.requests]
    assert keys[0] == keys[1] != keys[2]


def test_reasoning_comes_back_whole_and_in_order_across_calls_and_workers(deploy, new_project, config, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    first, hidden, last = thinking(" 先想一想\n"), redacted(), thinking("Then.")
    model.reply(first, text("Looking."), hidden, tool("unknown_tool"), tool("unknown_tool"))
    model.reply(last, text("Found."))
    session = api.create_session(RESPONSES)
    assert [event["content"] for event in api.run_turn(session).of("agent.thinking")] == [first.content, last.content]
    api.assert_usable(session)

    def item(seal, *summary):
        parts = [{"type": "summary_text", "text": content} for content in summary]
        return {"type": "reasoning", "id": reasoning_id(seal), "summary": parts, "encrypted_content": seal}

    _, second, third = model.requests
    step = ["user", "reasoning", "assistant", "reasoning", *["function_call"] * 2, *["function_call_output"] * 2]
    assert (kinds(second), kinds(third)) == (step, [*step, "reasoning", "assistant", "user"])
    assert [entry for entry in third.messages if entry.get("type") == "reasoning"] == [
        item(first.signature, first.content),
        item(hidden.data),
        item(last.signature, last.content),
    ]


def test_each_message_keeps_its_phase(api, model):
    model.reply(text("Looking."), tool("unknown_tool"))
    session = api.create_session(RESPONSES)
    api.run_turn(session)
    api.assert_usable(session)
    said = [item for item in model.requests[-1].messages if item.get("role") == "assistant"]
    assert [item["phase"] for item in said] == ["commentary", "final_answer"]


@pytest.mark.parametrize("signed", [True, False], ids=["finished", "unfinished"])
def test_reasoning_that_a_cancel_leaves_alone_is_not_sent_back(api, model, signed):
    gate, session = model.hold(thinking("Hm.", signed=signed)), api.create_session(RESPONSES)
    api.send_message(session)
    with api.follow(session) as stream:
        stream.until("agent.thinking.delta")
        gate.wait_reached()
        api.cancel(session)
        stream.drain()
    api.assert_usable(session)
    assert "reasoning" not in kinds(model.requests[-1])


def test_reasoning_that_uses_up_the_output_is_not_sent_back(api, model):
    model.reply(thinking("On and on."), stop="length")
    session = api.create_session(RESPONSES)
    assert api.run_turn(session).end["stop_reason"] == "max_output_tokens"
    api.assert_usable(session)
    assert "reasoning" not in kinds(model.requests[-1])


def test_a_call_that_an_incomplete_response_cuts_short_does_not_run(api, model):
    agent = Agent(api, model, RESPONSES)
    model.reply(thinking("Hm."), tool("bash", '{"command": "touch ran'), stop="length")
    api.run_turn(agent.id)
    assert agent.shell("test -e ran || echo absent") == "absent"


def test_a_response_that_is_incomplete_for_an_unknown_reason_is_no_success(api, model):
    model.reply(text("Half an"), stop="a_reason_of_the_future")
    turn = api.run_turn(api.create_session(RESPONSES))
    assert (turn.answer, len(turn.of("turn.retrying"))) == ("Done.", 1)


def test_the_last_event_ends_the_reply_though_the_connection_stays_open(api, model):
    gate = Gate()
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    whole = item | {"content": [{"type": "output_text", "text": "Hi.", "annotations": []}]}
    model.reply(
        responses_event("response.an_event_of_the_future"),
        responses_event("response.output_item.added", output_index=0, item=item),
        responses_event("response.output_text.delta", output_index=0, content_index=0, delta="Hi."),
        responses_event("response.output_item.done", output_index=0, item=whole),
        responses_event("response.completed", response={"status": "completed", "output": [whole], "usage": None}),
        gate,
    )
    assert api.run_turn(api.create_session(RESPONSES)).answer == "Hi."
    assert len(model.requests) == 1


def test_done_does_not_stand_for_the_last_event(api, model):
    model.reply(text("Half an"), sse("[DONE]"), Cut.EOF)
    assert api.run_turn(api.create_session(RESPONSES)).answer == "Done."


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("code", ["server_error", "rate_limit_exceeded"])
def test_a_passing_failure_in_the_stream_is_retried(api, model, ending, code):
    model.reply(thinking("Hm."), text("Half an"), ending(code, "Try again."), Cut.EOF)
    turn = api.run_turn(api.create_session(RESPONSES))
    assert [event["content"] for event in turn.of("agent.message")] == ["Done."]
    assert [request.body for request in model.requests] == [model.requests[0].body] * 2


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("code", ["invalid_prompt", "bio_policy", "invalid_image", "image_content_policy_violation"])
def test_a_lasting_failure_in_the_stream_ends_the_turn_in_the_providers_words(api, model, ending, code):
    model.reply(ending(code, "We will not answer that."))
    session = api.create_session(RESPONSES)
    end = api.run_turn(session).end
    assert (end["type"], len(model.requests)) == ("turn.failed", 1)
    assert end["error"]["type"] == "model_rejected"
    assert "We will not answer that." in end["error"]["message"]
    api.assert_usable(session)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_overflow_in_the_stream_is_answered_by_compacting(api, model, ending):
    session = api.create_session(RESPONSES)
    api.run_turn(session)
    model.reply(ending("context_length_exceeded", "Your input exceeds the context window of this model."))
    turn = api.run_turn(session)
    assert (turn.answer, len(turn.of("context.compacted"))) == ("Done.", 1)


def test_a_summary_that_the_organisation_may_not_have_is_done_without(deploy, new_project, config, model):
    # A deployment of its own, because a worker may remember the refusal.
    api = new_project(deploy(config))
    thought = thinking("Hm.")
    replies = iter([Reply(thought, bash("true")), Reply(text("Done."))])
    model.fallback = lambda request: UNVERIFIED if "summary" in request.body["reasoning"] else next(replies)
    assert api.run_turn(api.create_session(RESPONSES)).answer == "Done."
    refused, *_, last = model.requests
    assert last.body["reasoning"] == {"effort": refused.body["reasoning"]["effort"]}
    assert thought.signature in last.dump
    assert len(model.requests) == 3
