"""Sending a message: its validation, the session's lock, the project's cap and the turn that follows."""

import pytest

from harness.client import ok, refused
from harness.config import CHAT, FORMATS, SCRIPTED
from harness.racing import at_once
from harness.replies import Gate, Reply, text, thinking
from harness.shapes import TIME, WIDE, assert_invalid, is_id, unused_id


def hold_everything(model):
    gate = Gate()
    model.fallback = lambda _: Reply(gate, text("Done."))
    return gate


def test_a_send_returns_its_event_before_the_model_answers(api, model):
    model.hold()
    session = api.create_session()
    event = api.send_message(session, " \n\u3000統計 sales.csv\t\n")
    assert is_id(event["id"], "evt") and is_id(event["turn_id"], "turn") and TIME.fullmatch(event["created_at"])
    assert event == event | {"type": "user.message", "content": "統計 sales.csv", "files": [], "skills": []}
    assert api.events(session)[0] == event
    assert api.session(session)["status"] == "RUNNING"


def test_the_event_describes_attached_files(api, model):
    file = api.upload("sales.csv", b"a,b\n", "text/csv")
    event = api.send_message(api.create_session(), files=[file["id"]])
    assert event["files"] == [{"id": file["id"], "filename": "sales.csv", "mime_type": "text/csv", "size_bytes": 4}]


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_turn_runs_and_the_next_remembers_it(api, model, model_id):
    model.reply(thinking("A name."), text("Hello, "), text("Ada."))
    session = api.create_session(model_id)
    first = api.run_turn(session, "I am Ada.")
    assert first.types == ["user.message", "turn.started", "agent.thinking", "agent.message", "turn.completed"]
    assert (first.answer, first.of("agent.message")[0]["partial"]) == ("Hello, Ada.", False)
    assert first.of("agent.thinking")[0]["content"] == "A name."
    assert first.end["stop_reason"] == "end_turn"
    assert {event["turn_id"] for event in first.events} == {first.id}
    assert api.session(session)["status"] == "COMPLETE"

    second = api.run_turn(session, "Who am I?")
    assert second.id != first.id
    assert model.requests[1].texts("user") == ["I am Ada.", "Who am I?"]
    assert model.requests[1].texts("assistant") == ["Hello, Ada."]
    assert api.events(session) == first.events + second.events


def test_the_scripted_model_counts_the_messages(api):
    session = api.create_session(SCRIPTED)
    assert api.run_turn(session, "one").answer == "Scripted reply 1: one"
    assert api.run_turn(session, "two").answer == "Scripted reply 2: two"


def test_updated_at_moves_on_a_send_and_on_the_end_only(api, model):
    gate, session = model.hold(text("Half")), api.create_session()
    event = api.send_message(session)
    gate.wait_reached()
    assert api.session(session)["updated_at"] == event["created_at"]
    assert api.cancel(session)["updated_at"] == event["created_at"]
    api.finish(session)
    assert api.session(session)["updated_at"] > event["created_at"]


INVALID_MESSAGES = {
    "empty": {"content": ""},
    "blank": {"content": " \n\t\u3000"},
    "long": {"content": "x" * 100_001},
    "null": {"content": None},
    "blocks": {"content": [{"type": "text", "text": "Hello"}]},
    "21 files": {"files": [unused_id("file") for _ in range(21)]},
    "a file twice": {"files": [unused_id("file")] * 2},
    "11 skills": {"skills": [unused_id("skill") for _ in range(11)]},
    "a skill twice": {"skills": [unused_id("skill")] * 2},
    "undefined field": {"role": "user"},
}


@pytest.mark.parametrize("case", INVALID_MESSAGES)
def test_an_invalid_message_starts_nothing(api, case):
    session, fields = api.create_session(), INVALID_MESSAGES[case]
    assert_invalid(api.try_send(session, **fields), next(iter(fields)))
    assert (api.session(session)["status"], api.events(session)) == ("IDLE", [])


def test_content_is_required_and_may_have_100000_characters(api):
    session = api.create_session()
    assert_invalid(api.post(f"/v1/sessions/{session}/messages", json={}), "content")
    assert api.send_message(session, "é" + "x" * 99_998 + WIDE)["content"].endswith(WIDE)


@pytest.mark.parametrize(("field", "prefix", "most"), [("files", "file", 20), ("skills", "skill", 10)])
def test_every_missing_attachment_is_listed(api, field, prefix, most):
    skill = b"---\nname: notes\ndescription: Takes notes.\n---\nTake notes.\n"
    deleted = api.upload("a.txt", b"a") if field == "files" else api.upload_skill(skill)
    ok(api.delete(f"/v1/{field}/{deleted['id']}"), 204)
    missing = [deleted["id"], "nonsense", *(unused_id(prefix) for _ in range(most - 2))]
    error = refused(api.try_send(api.create_session(), **{field: missing}), 404, f"{prefix}_not_found")
    assert error["details"]["missing_ids"] == missing


def test_of_32_simultaneous_sends_one_is_accepted(api, model):
    gate, session = hold_everything(model), api.create_session()
    replies = at_once(lambda n: api.try_send(session, f"Message {n}"), range(32))
    assert sorted(reply.status_code for reply in replies) == [201] + [409] * 31
    assert {reply.json()["error"]["type"] for reply in replies if reply.is_error} == {"session_running"}
    gate.release()
    api.finish(session)
    sent = [event for event in api.events(session) if event["type"] == "user.message"]
    assert sent == [reply.json() for reply in replies if reply.is_success]
    assert len(model.requests) == 1


def test_a_cap_of_three_accepts_three_of_32_sessions(new_project, model):
    api, gate = new_project(max_running_turns=3), hold_everything(model)
    sessions = [api.create_session() for _ in range(32)]
    replies = dict(zip(sessions, at_once(api.try_send, sessions), strict=True))
    accepted = [session for session, reply in replies.items() if reply.status_code == 201]
    assert len(accepted) == 3
    for session in set(sessions) - set(accepted):
        assert refused(replies[session], 429, "too_many_running_turns")["details"] == {"max_running_turns": 3}
        assert api.events(session) == []
    gate.release()
    for session in accepted:
        api.finish(session)
    hold_everything(model)
    assert [api.try_send(session).status_code for session in sessions[:4]] == [201, 201, 201, 429]


def test_the_default_cap_is_20_and_belongs_to_one_project(api, new_project, model):
    hold_everything(model)
    assert [api.try_send(api.create_session()).status_code for _ in range(21)] == [201] * 20 + [429]
    other = new_project()
    assert other.try_send(other.create_session()).status_code == 201


def test_every_way_of_ending_frees_the_slot(new_project, model):
    api = new_project(max_running_turns=1)
    model.fail(400)
    assert api.run_turn(api.create_session()).end["type"] == "turn.failed"
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    api.cancel(session)
    assert api.finish(session).end["type"] == "turn.cancelled"
    assert api.run_turn(api.create_session()).answer == "Done."
    api.assert_usable(session)


def test_all_is_final_when_the_terminal_event_is_seen(new_project, model):
    api = new_project(max_running_turns=1)
    session = api.create_session()
    checks = {
        "status": lambda: api.session(session)["status"] == "COMPLETE",
        "answer": lambda: [e["type"] for e in api.events(session)[-2:]] == ["agent.message", "turn.completed"],
        "send": lambda: True,
    }
    api.send_message(session)
    for name in [*checks] * 6:
        with api.follow(session) as stream:
            stream.until("turn.completed")
            assert checks[name](), name
            api.send_message(session)
    with api.follow(session) as stream:
        stream.until("turn.completed")
        ok(api.delete(f"/v1/sessions/{session}"), 204)


def test_a_retired_model_refuses_sends_and_a_fork_carries_on(deploy, new_project, config, model):
    own = deploy(config)
    api = new_project(own)
    session = api.create_session("chat-plain")
    api.run_turn(session, "Remember this.")
    own.configure(config.but(models=[entry for entry in config.document["models"] if entry["id"] != "chat-plain"]))
    error = refused(api.try_send(session), 422, "unknown_model")
    assert "chat-plain" not in error["details"]["available_models"]
    fork = ok(api.post(f"/v1/sessions/{session}/fork", json={"model_id": CHAT}), 201)
    api.assert_usable(fork["id"])
    assert model.requests[-1].texts("user")[0] == "Remember this."
