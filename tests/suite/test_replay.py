"""Stored history goes back to the provider exactly, and is always valid for it."""

from itertools import permutations

import pytest

from harness.client import ok
from harness.config import CHAT, FORMATS, MESSAGES
from harness.replies import Cut, Gate, HttpError, Reply, Thinking, bash, redacted, text, thinking, tool
from harness.wire import messages_event

EVERY_STEP_ON_A_NEW_WORKER = {"handoff_after_seconds": 0}


def assistant_messages(request):
    return [message for message in request.messages if message["role"] == "assistant"]


def test_reasoning_is_replayed_verbatim_even_when_empty(deploy, new_project, config, model):
    own = deploy(config.but(limits=EVERY_STEP_ON_A_NEW_WORKER))
    api = new_project(own)
    model.reply(thinking(" abc\n"), tool("unknown_tool"))
    model.reply(thinking(""), tool("unknown_tool"))
    model.reply(text("A plain answer."))
    session = api.create_session(CHAT)
    assert api.run_turn(session).answer == "A plain answer."
    own.kill_worker()
    api.assert_usable(session)
    assert [message["reasoning_content"] for message in assistant_messages(model.requests[-1])] == [" abc\n", "", ""]


def test_signed_blocks_come_back_unchanged_and_in_order(api, model):
    first, hidden, empty, last = thinking(" 先想一想\n"), redacted(), thinking(""), thinking("Then.")
    call = tool("unknown_tool", {"n": 1})
    model.reply(first, hidden, text("Between."), empty, last, call)
    session = api.create_session(MESSAGES)
    assert [event["content"] for event in api.run_turn(session).of("agent.thinking")] == [" 先想一想\n", "Then."]
    api.assert_usable(session)

    def signed(part):
        return {"type": "thinking", "thinking": part.content, "signature": part.signature}

    for request in model.requests[1:]:
        assert assistant_messages(request)[0]["content"] == [
            signed(first),
            {"type": "redacted_thinking", "data": hidden.data},
            {"type": "text", "text": "Between."},
            signed(empty),
            signed(last),
            {"type": "tool_use", "id": call.id, "name": "unknown_tool", "input": {"n": 1}},
        ]


@pytest.mark.parametrize("ending", ["the stream is cut", "the turn is cancelled"])
def test_a_block_cut_inside_its_signature_is_never_replayed(api, model, ending):
    half = messages_event("content_block_delta", index=0, delta={"type": "signature_delta", "signature": "HALFSIG"})
    gate, session = Gate(), api.create_session(MESSAGES)
    model.reply(Thinking("Unfinished", None), half, gate, Cut.EOF)
    api.send_message(session)
    with api.follow(session) as stream:
        stream.until("agent.thinking.delta")
        gate.wait_reached()
        if ending == "the stream is cut":
            gate.release()
        else:
            api.cancel(session)
        stream.drain()
    api.assert_usable(session)
    assert not any("HALFSIG" in request.dump for request in model.requests)


def test_a_signature_that_the_provider_no_longer_takes_is_left_out(api, model):
    thought, session = thinking("Hm."), api.create_session("messages-adaptive")
    model.reply(thought, text("Hello."))
    api.run_turn(session)
    refusal = HttpError(400, "Invalid `signature` in `thinking` block. It is bound to a different conversation.")
    model.fallback = lambda request: refusal if thought.signature in request.dump else Reply(text("Done."))
    api.assert_usable(session)
    assert model.requests[-1].texts("assistant") == ["Hello."]


@pytest.mark.parametrize(("source", "target"), [*permutations(FORMATS, 2), (MESSAGES, "messages-adaptive")])
def test_a_history_moves_to_another_model_without_its_signatures(api, model, source, target):
    thought = thinking("Hm.")
    model.reply(thought, redacted(), text("Looking."), tool("unknown_tool"))
    session = api.create_session(source)
    api.run_turn(session)
    api.assert_usable(ok(api.post(f"/v1/sessions/{session}/fork", json={"model_id": target}), 201)["id"])
    assert model.requests[-1].texts("assistant") == ["Looking.", "Done."]
    assert thought.signature not in model.requests[-1].dump


BLANKS = {
    "an empty reply": lambda: Reply(),
    "only white space": lambda: Reply(text(" \n")),
    "only thinking": lambda: Reply(thinking("Hm.")),
    "a newline and a call": lambda: Reply(text("\n"), tool("unknown_tool")),
    "a tool with no output": lambda: Reply(bash("true")),
}


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("case", BLANKS)
def test_blank_text_never_reaches_the_provider(api, model, model_id, case):
    model.then(BLANKS[case]())
    session = api.create_session(model_id)
    assert api.run_turn(session).end["type"] == "turn.completed"
    api.assert_usable(session)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("said", [[], [text("\n")]], ids=["nothing", "a newline"])
def test_a_cancel_before_the_first_word_leaves_no_blank(api, model, model_id, said):
    gate, session = model.hold(*said), api.create_session(model_id)
    api.send_message(session, "Cancelled early")
    gate.wait_reached()
    api.cancel(session)
    api.finish(session)
    api.assert_usable(session)
    assert "Cancelled early" in model.requests[-1].dump
