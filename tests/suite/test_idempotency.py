"""`Idempotency-Key` on creating a session and on sending a message."""

from harness.client import ok, refused
from harness.config import CHAT
from harness.racing import at_once

KEYED = {"Idempotency-Key": "order-1024"}


def create(api, **fields):
    return api.post("/v1/sessions", json={"model_id": CHAT} | fields, headers=KEYED)


def send(api, session, content="Hello"):
    return api.post(f"/v1/sessions/{session}/messages", json={"content": content}, headers=KEYED)


def test_a_repeated_create_returns_the_first_reply_as_it_was(api):
    first = ok(create(api, metadata={"k": "v"}), 201)
    api.run_turn(first["id"])
    ok(api.patch(f"/v1/sessions/{first['id']}", json={"metadata": {"k": "changed"}}))
    assert ok(create(api, metadata={"k": "v"}), 201) == first
    assert len(api.items("/v1/sessions")) == 1


def test_simultaneous_creates_make_one_session(api):
    replies = at_once(lambda _: ok(create(api), 201), range(12))
    assert replies == api.items("/v1/sessions") * 12


def test_a_resend_during_and_after_the_turn_starts_no_other(api, model):
    gate, session = model.hold(), api.create_session()
    first, *others = at_once(lambda _: ok(send(api, session), 201), range(8))
    assert others == [first] * 7
    gate.wait_reached()
    assert ok(send(api, session), 201) == first
    gate.release()
    turn = api.finish(session)
    assert ok(send(api, session), 201) == first
    assert api.events(session) == turn.events
    assert len(model.requests) == 1
    api.assert_usable(session)


def test_a_key_with_another_body_is_refused(api):
    session = ok(create(api), 201)["id"]
    refused(create(api, instruction="Other"), 422, "idempotency_key_reused")
    ok(send(api, session), 201)
    api.finish(session)
    refused(send(api, session, "Other"), 422, "idempotency_key_reused")


def test_a_refused_request_does_not_use_up_its_key(api, model):
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    refused(send(api, session), 409, "session_running")
    gate.release()
    first = api.finish(session)
    assert ok(send(api, session), 201)["turn_id"] != first.id


def test_a_repeat_needs_no_free_slot(new_project, model):
    api = new_project(max_running_turns=1)
    session = api.create_session()
    first = ok(send(api, session), 201)
    api.finish(session)
    model.hold()
    api.send_message(api.create_session())
    assert ok(send(api, session), 201) == first


def test_a_repeat_after_deletion_is_not_found(api):
    session = ok(create(api), 201)["id"]
    ok(send(api, session), 201)
    api.finish(session)
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    refused(create(api), 404, "session_not_found")
    refused(send(api, session), 404, "session_not_found")


def test_a_key_is_shared_by_a_project_and_by_no_other(api, new_project):
    first = ok(create(api), 201)
    assert ok(create(api.with_scopes("sessions:write")), 201) == first
    assert ok(create(new_project()), 201)["id"] != first["id"]
