"""The odd ways in which providers write a reply, end it and count it."""

import json

import pytest

from harness.config import CHAT, FORMATS, MESSAGES, RESPONSES, SMALL
from harness.conversation import AT_ONCE
from harness.pacing import paced
from harness.replies import HttpError, Raw, Reply, Usage, bash, sse, text, thinking, tool
from harness.wire import chat_chunk, messages_event

PARAGRAPH = "lorem ipsum " * 300


def chat_ending(reason, words="Half an"):
    return Reply(chat_chunk({"content": words}), chat_chunk({}, reason), sse("[DONE]"))


def messages_ending(reason, words="Half an", call=None):
    counts = {"input_tokens": 10, "output_tokens": 1}
    frames = [
        messages_event("message_start", message={"role": "assistant", "content": [], "usage": counts}),
        messages_event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        messages_event("content_block_delta", index=0, delta={"type": "text_delta", "text": words}),
        messages_event("content_block_stop", index=0),
    ]
    if call:
        head = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": call.arguments}
        frames += [
            messages_event("content_block_start", index=1, content_block=head),
            messages_event("content_block_delta", index=1, delta=arguments),
            messages_event("content_block_stop", index=1),
        ]
    end = messages_event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": 5})
    return Reply(*frames, end, messages_event("message_stop"))


def test_content_that_comes_as_a_list_of_parts_is_read(api, model):
    model.reply(
        chat_chunk({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}]}),
        chat_chunk({"content": [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]}),
        chat_chunk({"content": "."}, "stop"),
        sse("[DONE]"),
    )
    turn = api.run_turn(api.create_session())
    assert (turn.of("agent.thinking")[0]["content"], turn.answer) == ("Hm.", "Hello.")


def escaped(frame):
    """The frame with JSON escapes for the halves of 📈 in place of HIGH and LOW."""
    return Raw(frame.content.replace(b"HIGH", rb"\ud83d").replace(b"LOW", rb"\udcc8"))


def test_a_surrogate_pair_split_between_chunks_arrives_whole(api, model):
    def arguments(piece, **head):
        return {"tool_calls": [{"index": 0, "id": "call_1", "function": head | {"arguments": piece}}]}

    deltas = [{field: piece} for field in ("reasoning_content", "content") for piece in ("Up HIGH", "LOW!")]
    deltas += [arguments('{"query": "HIGH', name="unknown_tool"), arguments('LOW"}')]
    model.reply(*(escaped(chat_chunk(delta)) for delta in deltas), chat_chunk({}, "tool_calls"), sse("[DONE]"))
    turn = api.run_turn(api.create_session())
    assert turn.of("agent.thinking")[0]["content"] == turn.of("agent.message")[0]["content"] == "Up 📈!"
    assert turn.of("agent.tool_call")[0]["input"] == {"query": "📈"}
    assert "turn.retrying" not in turn.types


def test_a_surrogate_pair_split_between_anthropic_deltas_arrives_whole(api, model):
    pieces = ({"type": "text_delta", "text": piece} for piece in ("HIGH", "LOW"))
    halves = (escaped(messages_event("content_block_delta", index=0, delta=piece)) for piece in pieces)
    model.reply(text("Up "), *halves, text("!"))
    assert api.run_turn(api.create_session(MESSAGES)).answer == "Up 📈!"


def test_half_a_surrogate_pair_costs_only_its_character(api, model):
    halves = (escaped(chat_chunk({"content": piece})) for piece in ("One HIGH", " two LOW three"))
    model.reply(*halves, chat_chunk({}, "stop"), sse("[DONE]"))
    session = api.create_session()
    assert api.run_turn(session).answer.replace("\ufffd", "").split() == ["One", "two", "three"]
    api.assert_usable(session)


UNFINISHED = {
    "network_error": (CHAT, chat_ending),
    "function_call_filter: MALFORMED_FUNCTION_CALL": (CHAT, chat_ending),
    "a_reason_of_the_future": (CHAT, chat_ending),
    "a_stop_of_the_future": (MESSAGES, messages_ending),
}


@pytest.mark.parametrize("reason", UNFINISHED)
def test_a_reply_that_ends_for_an_unknown_reason_is_asked_for_again(api, model, reason):
    model_id, ending = UNFINISHED[reason]
    model.then(ending(reason))
    turn = api.run_turn(api.create_session(model_id))
    assert ([event["content"] for event in turn.of("agent.message")], turn.answer) == (["Done."], "Done.")
    assert len(turn.of("turn.retrying")) == 1
    assert "Half an" not in model.requests[1].dump


def test_a_reason_that_stays_unknown_fails_the_turn(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"model_attempts": 2})))
    model.then(*[chat_ending("a_reason_of_the_future")] * 2)
    session = api.create_session()
    end = api.run_turn(session).end
    assert (end["type"], end["error"]["type"]) == ("turn.failed", "model_error")
    api.assert_usable(session)


def test_sensitive_is_a_refusal(api, model):
    model.then(chat_ending("sensitive"))
    assert (api.run_turn(api.create_session()).end["stop_reason"], len(model.requests)) == ("refusal", 1)


def test_a_paused_reply_is_continued(api, model):
    model.then(messages_ending("pause_turn", "So far, north."), Reply(text("And south.")))
    session = api.create_session(MESSAGES)
    turn = api.run_turn(session)
    assert (turn.answer, turn.end["stop_reason"]) == ("And south.", "end_turn")
    assert "So far, north." in model.requests[1].texts("assistant")
    assert "turn.retrying" not in turn.types
    api.assert_usable(session)


def test_endless_pauses_end_with_the_step_limit(api, model):
    model.fallback = lambda _: messages_ending("pause_turn")
    end = api.run_turn(api.create_session(MESSAGES), max_steps=3).end
    assert (end["stop_reason"], len(model.requests)) == ("max_steps", 3)


def test_no_call_runs_after_schema_enforcement_failed(api, model):
    model.then(messages_ending("schema_enforcement_failed", call=bash("echo ran > outputs/trace")))
    session = api.create_session(MESSAGES)
    turn = api.run_turn(session)
    assert all(result["is_error"] for result in turn.of("agent.tool_result"))
    model.reply(bash("test ! -e outputs/trace"))
    assert not api.run_turn(session).of("agent.tool_result")[0]["is_error"]


GEMINI = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
OVERFLOWS = {
    "Kimi's words": (CHAT, HttpError(400, "Invalid request: Your request exceeded model token limit: 262144")),
    "xAI's words": (CHAT, HttpError(400, "This model's maximum prompt length is 131072 but the request has 140000.")),
    "Gemini's words": (CHAT, HttpError(400, GEMINI)),
    "Anthropic's stop reason": (MESSAGES, messages_ending("model_context_window_exceeded")),
}


@pytest.mark.parametrize("case", OVERFLOWS)
def test_an_overflow_is_answered_by_compacting_however_it_is_put(api, model, case):
    model_id, overflow = OVERFLOWS[case]
    session = api.create_session(model_id)
    api.run_turn(session, PARAGRAPH)
    model.then(overflow)
    turn = api.run_turn(session, "The newest question")
    assert (turn.answer, "context.compacted" in turn.types) == ("Done.", True)
    assert PARAGRAPH not in model.requests[-1].dump


@pytest.mark.parametrize("model_id", SMALL)
@pytest.mark.parametrize("following", ["step", "turn"])
def test_a_reported_prompt_near_the_window_is_compacted_before_the_next_request(api, model, model_id, following):
    session = api.create_session(model_id)
    api.run_turn(session, "3141592653" * 100)
    assert model.compactions == []
    model.reply(tool("unknown_tool") if following == "step" else text("Noted."), usage=Usage(6_950, 10))
    turn = api.run_turn(session)
    if following == "turn":
        turn = api.run_turn(session)
    assert (turn.answer, "context.compacted" in turn.types) == ("Done.", True)
    assert "3141592653" not in model.requests[2].dump

    assert "context.compacted" not in api.run_turn(session).types


def test_usage_is_estimated_when_the_provider_reports_none(api, model):
    model.then(chat_ending("stop", PARAGRAPH))
    usage = api.run_turn(api.create_session(), PARAGRAPH).end["usage"]
    assert 0.5 < usage["input_tokens"] / model.requests[0].prompt_tokens < 2
    assert 0.5 < usage["output_tokens"] / (len(PARAGRAPH) / 4) < 2


def test_a_400_for_the_models_own_malformed_call_is_retried(api, model):
    model.fail(400, "Failed to call a function. Please adjust your prompt.", "tool_use_failed", AT_ONCE)
    turn = api.run_turn(api.create_session())
    assert (turn.answer, len(turn.of("turn.retrying"))) == ("Done.", 1)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_200_whose_body_is_an_error_gives_the_providers_words(deploy, config, new_project, model, model_id):
    api = new_project(deploy(config.but(limits={"model_attempts": 1})))
    model.fail(200, "No endpoint serves this model today.")
    end = api.run_turn(api.create_session(model_id)).end
    assert end["type"] == "turn.failed"
    assert "No endpoint serves this model today." in end["error"]["message"]


COMMENT = Raw(b": keep-alive\n\n")


def test_keep_alive_comments_hold_off_a_stall(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"model_stall_seconds": 2})))
    sessions = [api.create_session(model_id) for model_id in FORMATS]
    for session in sessions:
        script = model.branch()
        script.reply(*paced([COMMENT] * 15, 0.2), text("At last."))
        api.send_message(session, script.marker)
    assert [api.finish(session).answer for session in sessions] == ["At last."] * len(FORMATS)


def test_signs_of_life_without_content_are_a_stall_in_the_end(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"model_stall_seconds": 1})))
    in_progress = {"type": "response.in_progress", "response": {"status": "in_progress", "output": []}}
    fillers = [(model_id, COMMENT) for model_id in FORMATS]
    fillers += [(CHAT, chat_chunk({})), (CHAT, chat_chunk({"content": ""})), (MESSAGES, messages_event("ping"))]
    fillers += [(RESPONSES, sse(in_progress, "response.in_progress"))]
    sessions = []
    for model_id, filler in fillers:
        script = model.branch()
        script.reply(*paced([filler] * 150, 0.2), text("Too late."))
        sessions.append(api.create_session(model_id))
        api.send_message(sessions[-1], script.marker)
    turns = [api.finish(session) for session in sessions]
    assert [(turn.answer, len(turn.of("turn.retrying"))) for turn in turns] == [("Done.", 1)] * len(fillers)


@pytest.mark.parametrize("handing_off", [False, True], ids=["one worker", "hand-offs"])
def test_a_stale_signature_costs_one_request_and_newer_thinking_is_kept(
    deploy, config, new_project, model, handing_off
):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})) if handing_off else None)
    stale, fresh = thinking("Before."), [thinking("After."), thinking("Later.")]
    session = api.create_session("messages-adaptive")
    model.reply(stale, text("Hello."))
    api.run_turn(session)

    refusal = HttpError(400, "Invalid `signature` in `thinking` block. It is bound to a different conversation.")
    steps = iter(Reply(thought, tool("unknown_tool", {"step": thought.content})) for thought in fresh)
    model.fallback = lambda request: refusal if stale.signature in request.dump else next(steps, Reply(text("Done.")))
    assert api.run_turn(session).answer == "Done."
    api.assert_usable(session)

    assert [stale.signature in request.dump for request in model.requests[1:]] == [True, False, False, False, False]
    for request in model.requests[-2:]:
        assert all(thought.signature in request.dump for thought in fresh)


def test_extras_too_deep_to_store_cost_only_themselves(api, model):
    deep = json.loads("[" * 118 + "]" * 118)
    call = {"id": "a", "function": {"name": "unknown_tool", "arguments": "{}"}, "extra_content": deep}
    delta = {"reasoning_details": [{"deep": deep}], "tool_calls": [call]}
    model.reply(chat_chunk(delta, "tool_calls"), sse("[DONE]"))
    session = api.create_session()
    assert api.run_turn(session).answer == "Done."
    api.assert_usable(session)
    assert api.events(session)[-1]["type"] == "turn.completed"
