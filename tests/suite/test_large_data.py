"""Payloads and histories beyond what one DynamoDB item, one query page or one Lambda reply holds."""

import json
import secrets

from harness.client import ok
from harness.config import ROOMY
from harness.replies import text
from harness.shapes import WIDE

LAMBDA_REPLY_BYTES = 6_000_000


def noise(characters):
    """Text that no compression makes small."""
    return secrets.token_urlsafe(characters)[:characters]


def wide_noise(characters):
    return "".join(chr(0x20000 + secrets.randbelow(0xA000)) for _ in range(characters))


def test_the_largest_session_message_and_a_megabyte_reply_read_back(api, model):
    instruction, content, answer = wide_noise(100_000), wide_noise(100_000), noise(1_000_000)
    metadata = {WIDE * 63 + chr(ord("a") + n): wide_noise(512) for n in range(16)}
    files = [api.upload(f"{n}-{'銷' * 70}.txt", b"x")["id"] for n in range(20)]

    def post_escaped(path, body):
        headers = {"Content-Type": "application/json", "Idempotency-Key": path}
        return ok(api.post(path, content=json.dumps(body, ensure_ascii=True), headers=headers), 201)

    setup = {"model_id": ROOMY, "instruction": instruction, "metadata": metadata}
    created = post_escaped("/v1/sessions", setup)
    session, message = created["id"], {"content": content, "files": files}
    model.reply(*(text(answer[start : start + 50_000]) for start in range(0, len(answer), 50_000)))
    sent = post_escaped(f"/v1/sessions/{session}/messages", message)
    with api.follow(session) as stream:
        frames = stream.drain()

    assert "".join(frame.data["delta"] for frame in frames if frame.is_delta) == answer
    events = api.events(session)
    assert events == [frame.data for frame in frames if not frame.is_delta]
    assert (events[0]["content"], [file["id"] for file in events[0]["files"]]) == (content, files)
    assert events[-2]["content"] == answer
    assert api.items("/v1/sessions") == [api.session(session)] == [api.session(session) | setup]
    assert post_escaped("/v1/sessions", setup) == created
    assert post_escaped(f"/v1/sessions/{session}/messages", message) == sent == events[0]
    api.assert_usable(session)
    last = model.requests[-1]
    assert instruction in last.system and content in last.texts("user")[0] and last.texts("assistant") == [answer]


def test_a_megabyte_in_one_fragment_reads_back(api, model):
    answer = wide_noise(250_000)
    gate, session = model.hold(text(answer)), api.create_session(ROOMY)
    api.send_message(session)
    with api.follow(session) as stream:
        stream.until("agent.message.delta")
        gate.release()
        assert "".join(frame.data["delta"] for frame in stream.drain() if frame.is_delta) == answer + "Done."
    assert api.events(session)[-2]["content"] == answer + "Done."


def test_three_megabytes_of_history_are_listed_and_prompted_whole(api, model):
    session, said = api.create_session(ROOMY), [noise(100_000) for _ in range(30)]
    for question, answer in zip(said[::2], said[1::2], strict=True):
        model.reply(text(answer))
        api.run_turn(session, question)
    api.run_turn(session, "The newest message")
    assert model.requests[-1].texts("user") == [*said[::2], "The newest message"]
    assert model.requests[-1].texts("assistant") == said[1::2]
    for order, step in (("asc", 1), ("desc", -1)):
        listed = [event["content"] for event in api.events(session, order=order) if "content" in event]
        assert listed[::step] == [*said, "The newest message", "Done."]


def test_a_live_session_is_found_behind_a_megabyte_of_deleted_ones(api):
    live = api.create_session()
    for session in [api.create_session(instruction=noise(100_000)) for _ in range(12)]:
        ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert [session["id"] for session in ok(api.get("/v1/sessions"))["items"]] == [live]


def test_a_page_ends_early_rather_than_outgrow_a_lambda_reply(api):
    newest_first = [api.create_session(instruction=WIDE * 100_000) for _ in range(16)][::-1]
    assert len(api.get("/v1/sessions", params={"limit": 100}).content) < LAMBDA_REPLY_BYTES
    assert [session["id"] for session in api.items("/v1/sessions")] == newest_first
