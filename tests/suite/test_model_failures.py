"""A provider that fails, stalls, refuses or says too much."""

import pytest

from harness.config import CHAT, FORMATS, MESSAGES, PROVIDER_KEY, RESPONSES, ROOMY
from harness.replies import Cut, Gate, HttpError, Raw, Reply, Usage, sse, text, tool
from harness.wire import chat_chunk, messages_event

AT_ONCE = {"Retry-After": "0"}


def retries(turn):
    return [(event["reason"], event["attempt"]) for event in turn.of("turn.retrying")]


def failure(api, session):
    turn = api.run_turn(session)
    assert turn.end["type"] == "turn.failed", turn.end
    assert api.session(session)["status"] == "FAILED"
    return turn.end["error"]


@pytest.mark.parametrize(("model_id", "status"), [(CHAT, 500), (CHAT, 429), (CHAT, 408), (MESSAGES, 529)])
def test_a_passing_failure_is_retried_with_the_same_prompt(api, model, model_id, status):
    model.fail(status)
    turn = api.run_turn(api.create_session(model_id))
    assert turn.answer == "Done."
    assert [reason for reason, _ in retries(turn)] == ["model_error"]
    assert model.requests[0].body == model.requests[1].body


def test_a_retry_comes_no_sooner_than_retry_after(api, model):
    model.fail(429, headers={"Retry-After": "2"})
    assert api.run_turn(api.create_session()).answer == "Done."
    assert model.requests[1].received_at - model.requests[0].received_at >= 2


@pytest.mark.parametrize(("status", "error_type"), [(503, "model_error"), (429, "model_quota")])
def test_retries_end_after_four_attempts(api, model, status, error_type):
    model.then(*[HttpError(status, headers=AT_ONCE)] * 4)
    session = api.create_session()
    assert failure(api, session)["type"] == error_type
    assert len(model.requests) == 4
    attempts = [attempt for _, attempt in retries(api.finish(session))]
    assert len(attempts) == 3 and attempts == sorted(set(attempts))
    api.assert_usable(session)


@pytest.mark.parametrize(
    ("model_id", "refusal", "error_type"),
    [
        (CHAT, HttpError(401, "Incorrect API key", "invalid_api_key"), "model_auth"),
        (MESSAGES, HttpError(403, "Not for this organisation", "permission_error"), "model_auth"),
        (CHAT, HttpError(402, "Insufficient Balance"), "model_quota"),
        (CHAT, HttpError(429, "You exceeded your current quota", "insufficient_quota"), "model_quota"),
        (CHAT, HttpError(400, "Content Exists Risk"), "model_rejected"),
        (MESSAGES, HttpError(404, "model: messages", "not_found_error"), "model_rejected"),
    ],
    ids=lambda value: getattr(value, "message", value),
)
def test_a_refusal_ends_the_turn_without_a_retry(api, model, model_id, refusal, error_type):
    model.then(refusal)
    session = api.create_session(model_id)
    error = failure(api, session)
    assert (error["type"], len(model.requests)) == (error_type, 1)
    assert refusal.message in error["message"] or error_type != "model_rejected"
    api.assert_usable(session)


@pytest.mark.parametrize("status", [400, 401])
def test_a_refusal_that_quotes_the_providers_key_does_not_pass_it_on(api, model, env_kind, status):
    if env_kind == "attached":
        pytest.skip("its models have no key")
    model.fail(status, f"Incorrect API key provided: {PROVIDER_KEY}")
    assert PROVIDER_KEY not in failure(api, api.create_session())["message"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_text_that_the_provider_refuses_is_withheld_from_later_prompts(api, model, model_id):
    model.fallback = lambda request: HttpError(400) if "Objectionable" in request.dump else Reply(text("Done."))
    session = api.create_session(model_id)
    api.run_turn(session, "Harmless")
    refusal = api.run_turn(session, "Objectionable")
    assert refusal.end["error"]["type"] == "model_rejected"
    api.assert_usable(session)
    assert "Harmless" in model.requests[-1].dump
    assert api.events(session, turn_id=refusal.id)[0]["content"] == "Objectionable"


def test_a_failed_turn_reports_what_it_had_used(api, model):
    model.reply(tool("unknown_tool"), usage=Usage(100, 10))
    model.fail(400)
    end = api.run_turn(api.create_session()).end
    assert (end["type"], end["usage"]["input_tokens"], end["usage"]["output_tokens"]) == ("turn.failed", 100, 10)


BREAKS = {
    "chat ends early": (CHAT, Cut.EOF),
    "chat is dropped": (CHAT, Cut.DROP),
    "chat has an error frame": (CHAT, sse({"error": {"message": "Overloaded", "type": "server_error"}})),
    "chat has broken JSON": (CHAT, Raw(b'data: {"choices": [\n\n')),
    "messages ends early": (MESSAGES, Cut.EOF),
    "messages is dropped": (MESSAGES, Cut.DROP),
    "messages has an error frame": (MESSAGES, messages_event("error", error={"type": "overloaded_error"})),
    "responses ends early": (RESPONSES, Cut.EOF),
    "responses is dropped": (RESPONSES, Cut.DROP),
}


@pytest.mark.parametrize("case", BREAKS)
def test_half_an_answer_is_void_and_asked_for_again(api, model, case):
    model_id, breakage = BREAKS[case]
    gate, session = Gate(), api.create_session(model_id)
    model.reply(text("Half an"), gate, breakage, text(" answer"))
    model.reply(text("A whole answer."))
    api.send_message(session)
    with api.follow(session) as stream:
        void = stream.until("agent.message.delta").data["event_id"]
        gate.release()
        stream.until("turn.retrying")
        deltas = [frame.data for frame in stream if frame.is_delta]
    assert "".join(delta["delta"] for delta in deltas) == "A whole answer."
    assert void not in {delta["event_id"] for delta in deltas}
    assert [event["content"] for event in api.finish(session).of("agent.message")] == ["A whole answer."]
    api.assert_usable(session)
    assert "Half an" not in model.requests[-1].dump


def test_done_without_a_finish_reason_is_no_success(api, model):
    model.reply(chat_chunk({"content": "Half an"}), sse("[DONE]"))
    assert api.run_turn(api.create_session()).answer == "Done."


def test_a_stalled_model_is_dropped_retried_and_then_given_up(deploy, new_project, config, model):
    api = new_project(deploy(config.but(limits={"model_stall_seconds": 1, "model_attempts": 2})))
    stalled = []
    for model_id in FORMATS:
        script, session, gates = model.branch(), api.create_session(model_id), [Gate(), Gate()]
        script.then(Reply(text("Late"), hold=gates[0]), Reply(text("Half an"), gates[1]))
        api.send_message(session, script.marker)
        stalled.append((session, gates))
    for session, gates in stalled:
        turn = api.finish(session)
        assert (turn.end["type"], turn.end["error"]["type"]) == ("turn.failed", "model_error")
        assert len(retries(turn)) == 1
        assert all(message["partial"] for message in turn.of("agent.message"))
        for gate in gates:
            gate.wait_hung_up()
        api.assert_usable(session)


def test_a_model_that_cannot_be_reached_fails_the_turn(deploy, new_project, config, closed_port):
    absent = {"id": CHAT, "api": "chat-completions", "base_url": f"http://127.0.0.1:{closed_port}/v1"}
    api = new_project(deploy(config.but(models=[absent], limits={"model_attempts": 2})))
    assert failure(api, api.create_session())["type"] == "model_error"


@pytest.mark.parametrize("shape", ["many frames", "one endless line"])
def test_a_reply_beyond_eight_mebibytes_is_dropped(api, model, shape):
    gate, piece = Gate(), "x" * (1 << 18)
    flood = [text(piece)] * 48 if shape == "many frames" else [Raw(b"data: "), *[Raw(piece.encode())] * 48]
    model.reply(*flood, gate)
    session = api.create_session(ROOMY)
    api.send_message(session)
    assert api.settled(session)["status"] == "FAILED"
    assert api.events(session)[-1]["error"]["type"] == "model_error"
    assert all(len(event.get("content", "")) <= 8 << 20 for event in api.events(session))
    api.assert_usable(session)
