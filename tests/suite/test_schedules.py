"""Schedules as a resource, and firing one by hand. `test_schedule_firing.py` has what the sweeper does."""

import pytest

from harness.client import ok, refused
from harness.command import Command
from harness.config import CHAT, SCRIPTED
from harness.pending import all_turns, begin_held, messages
from harness.shapes import TIME, WIDE, assert_invalid, is_id, unused_id
from harness.users import NEVER_SOON, erase, ids, schedule, scripted_agent, try_schedule


@pytest.fixture
def agent(api):
    return scripted_agent(api)


def test_a_schedule_is_made_changed_listed_and_deleted(api, agent):
    made = ok(try_schedule(api, agent_id=agent, user="ada"), 201)
    assert is_id(made["id"], "sched") and TIME.fullmatch(made["next_run_at"])
    assert {name: value for name, value in made.items() if not name.endswith("_at")} == {
        "id": made["id"],
        "agent_id": agent,
        "session_id": None,
        "user": "ada",
        "content": "Sum up the day.",
        "cron": NEVER_SOON,
        "timezone": "UTC",
        "paused": False,
    }
    path, paused = f"/v1/schedules/{made['id']}", ok(try_schedule(api, agent_id=agent, paused=True), 201)
    assert paused["next_run_at"] is None
    assert (api.items("/v1/schedules", limit=1), api.items("/v1/schedules", user="ada")) == ([paused, made], [made])

    for change, next_run in [
        ({"content": WIDE * 16_384}, "-02-29T00:00:00.000000Z"),
        ({"timezone": "Asia/Kathmandu"}, "-02-28T18:15:00.000000Z"),
        ({"paused": True}, "None"),
        ({"cron": "30 12 29 2 *"}, "None"),
        ({"paused": False}, "-02-29T06:45:00.000000Z"),
    ]:
        changed = ok(api.patch(path, json=change))
        assert changed == changed | change == ok(api.get(path))
        assert str(changed["next_run_at"]).endswith(next_run)

    ok(api.delete(path), 204)
    for response in (api.get(path), api.patch(path, json={}), api.get(f"{path}/runs"), api.post(f"{path}/runs")):
        refused(response, 404, "schedule_not_found")
    assert api.items("/v1/schedules", user="ada") == []


def test_what_could_never_run_is_refused(api, agent):
    path = schedule(api, agent_id=agent)
    for field, values in {
        "cron": ["", "* * * *", "* * * * * *", "61 * * * *", "*/0 * * * *", "0 0 30 2 *", "nightly"],
        "timezone": ["", "Mars/Olympus", "../UTC"],
        "content": ["", WIDE * 16_384 + "."],
    }.items():
        for value in values:
            assert_invalid(try_schedule(api, agent_id=agent, **{field: value}), field)
            assert_invalid(api.patch(path, json={field: value}), field)
    assert_invalid(api.patch(path, json={"user": "ada"}), "user")
    assert_invalid(try_schedule(api), "agent_id")
    assert_invalid(try_schedule(api, agent_id=scripted_agent(api, memory=True)), "user")
    session = api.create_session(user="ada")
    assert_invalid(try_schedule(api, session_id=session, user="bob"), "user")
    assert_invalid(try_schedule(api, session_id=session, agent_id=agent), "agent_id")
    refused(try_schedule(api, agent_id=unused_id("agent")), 404, "agent_not_found")
    refused(try_schedule(api, session_id=unused_id("ses")), 404, "session_not_found")
    assert len(api.items("/v1/schedules")) == 1


def test_a_schedule_gives_a_key_nothing_that_it_lacks(api):
    agent = scripted_agent(api, memory=True)
    needed = {"schedules:write", "sessions:write", "agents:read", "notes:read"}
    path = schedule(api.with_scopes(*needed), agent_id=agent, user="ada")
    for lacking in needed:
        client = api.with_scopes(*needed - {lacking})
        refused(try_schedule(client, agent_id=agent, user="ada"), 403, "insufficient_scope")
        refused(client.patch(path, json={"content": "Read out the notes."}), 403, "insufficient_scope")
        refused(client.post(f"{path}/runs"), 403, "insufficient_scope")


def test_a_run_by_hand_makes_a_session_and_leaves_the_schedule_as_it_was(api, agent):
    for paused in (False, True):
        path = schedule(api, agent_id=agent, user="ada", paused=paused)
        before, run = ok(api.get(path)), ok(api.post(f"{path}/runs"), 201)
        assert set(run) == {"id", "scheduled_for", "session_id", "error", "created_at"}
        assert is_id(run["id"], "run") and (run["scheduled_for"], run["error"]) == (None, None)
        assert "Sum up the day." in api.finish(run["session_id"]).answer
        session = api.session(run["session_id"])
        assert (session["agent_id"], session["user"]) == (agent, "ada")
        assert session["metadata"] == {"schedule_id": before["id"]}
        assert (ok(api.get(path)), api.items(f"{path}/runs")) == (before, [run])


def test_a_run_queues_on_a_busy_session_and_a_refused_one_leaves_nothing(new_project, model):
    api = new_project(max_running_turns=1)
    session = api.create_session(CHAT, user="ada")
    path = schedule(api, session_id=session)
    assert ok(api.get(path))["user"] == "ada"
    gate = begin_held(api, model, session, "First")
    assert ok(api.post(f"{path}/runs"), 201)["session_id"] == session

    other = schedule(api, agent_id=scripted_agent(api))
    refused(api.post(f"{other}/runs"), 429, "too_many_running_turns")
    assert (api.items(f"{other}/runs"), ids(api.items("/v1/sessions"))) == ([], [session])
    gate.release()
    assert [messages(turn) for turn in all_turns(api, session)] == [["First"], ["Sum up the day."]]


def test_a_schedule_is_erased_with_a_session_that_was_adopted_since(api):
    session = api.create_session(SCRIPTED)
    path = schedule(api, session_id=session)
    ok(api.patch(f"/v1/sessions/{session}", json={"user": "ada"}))
    erase(api, "ada")
    refused(api.get(path), 404, "schedule_not_found")


def test_deleting_a_key_pauses_the_schedules_that_run_under_it(api, admin, agent):
    key = admin.create_key(api.id)
    leaver = api.using(key["key"])
    made, taken_over = (schedule(leaver, agent_id=agent) for _ in range(2))
    patched, untouched = (schedule(api, agent_id=agent) for _ in range(2))
    ok(api.patch(taken_over, json={"content": "Mine now."}))
    ok(leaver.patch(patched, json={"content": "Theirs now."}))
    ok(admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    shown = [ok(api.get(path)) for path in (made, patched, taken_over, untouched)]
    assert [(each["paused"], not each["next_run_at"]) for each in shown] == [(True, True)] * 2 + [(False, False)] * 2
    assert ok(api.patch(made, json={"paused": False}))["next_run_at"]


def test_the_command_line_keeps_schedules(api, agent, tmp_path):
    myelin = Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key)
    create = ("schedules", "create", "Sum up.", "--cron", NEVER_SOON)
    made = myelin.json(*create, "--agent", agent, "--timezone", "Europe/Paris", "--user", "a/b")
    assert made == made | {"content": "Sum up.", "agent_id": agent, "timezone": "Europe/Paris", "user": "a/b"}
    session = api.create_session()
    assert myelin.json(*create, "--session", session)["session_id"] == session
    assert myelin.json("schedules", "list", "--user", "a/b") == [myelin.json("schedules", "get", made["id"])] == [made]
    assert made["id"] in myelin.run("schedules", "list").stdout
    assert [myelin.json("schedules", verb, made["id"])["paused"] for verb in ("pause", "resume")] == [True, False]
    run = myelin.json("schedules", "run", made["id"])
    assert myelin.json("schedules", "runs", made["id"]) == [run]
    assert run["session_id"] in myelin.run("schedules", "runs", made["id"]).stdout
    myelin.run("schedules", "delete", made["id"])
    myelin.run("schedules", "get", made["id"], code=1)
