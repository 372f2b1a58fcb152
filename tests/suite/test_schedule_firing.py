"""The sweeper fires each schedule once for each of its times. These tests move the deployment's clock."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from harness.client import ok
from harness.clock import sweep
from harness.config import SCRIPTED
from harness.pending import all_turns, begin_held, messages
from harness.racing import at_once
from harness.replies import Reply, text
from harness.users import schedule, scripted_agent
from harness.waiting import PATIENCE, until

DAILY = "0 3 * * *"


@pytest.fixture
def api(timed, new_project):
    return new_project(timed)


def runs(api, path):
    """Oldest first."""
    return api.items(f"{path}/runs")[::-1]


def wait_for_runs(api, path, count):
    until(lambda: len(runs(api, path)) >= count, f"{count} runs")
    found = runs(api, path)
    assert len(found) == count
    return found


def next_run(api, path):
    """To the minute, in UTC."""
    return ok(api.get(path))["next_run_at"][:16]


@pytest.fixture
def sweep_at(timed, clock, new_project):
    """Moves the clock on to an hour, such as "2031-01-01T04", and returns once a whole sweep has run in it."""

    def move(hour):
        witness = new_project(timed)
        path = schedule(witness, agent_id=scripted_agent(witness), cron="* * * * *")
        # The second firing is in a sweep that began after the first one's ended.
        for minute in range(2):
            clock.set(f"{hour}:0{minute}Z")
            wait_for_runs(witness, path, minute + 1)
        ok(witness.delete(path), 204)

    return move


def test_overlapping_sweeps_fire_a_due_schedule_once(timed, clock, api):
    # Made in the past, so that they are due by the real time, at which the sweeper runs.
    clock.shift(timedelta(days=-1))
    agent, session = scripted_agent(api), api.create_session(SCRIPTED)
    hour = (int(api.session(session)["created_at"][11:13]) + 12) % 24
    targets = [{"agent_id": agent, "user": "ada"}, {"session_id": session}]
    paths = [schedule(api, cron=f"0 {hour} * * *", **target) for target in targets]
    due = ok(api.get(paths[0]))["next_run_at"]
    clock.shift(timedelta())
    at_once(sweep, [timed] * 3)
    until(lambda: sweep(timed) and all(runs(api, path) for path in paths), "the firings")

    for path in paths:
        (run,) = runs(api, path)
        assert (run["scheduled_for"], run["error"]) == (due, None)
        assert ok(api.get(path))["next_run_at"] > run["created_at"]
        (turn,) = all_turns(api, run["session_id"])
        assert "Sum up the day." in turn.answer
        ok(api.delete(path), 204)
    assert [each["user"] for each in api.items("/v1/sessions")] == ["ada", None]


@pytest.mark.serve_only
def test_a_thousand_that_are_due_together_each_fire_once_through_kills(timed, clock, new_project):
    clock.set("2031-01-01T00:00Z")
    api = new_project(timed, max_running_turns=1000)
    agent = scripted_agent(api, builtin_tools=[])
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(lambda _: schedule(api, agent_id=agent, cron=DAILY), range(1000)))

    def newest():
        return [session["id"] for session in ok(api.get("/v1/sessions", params={"limit": 30}))["items"]]

    clock.set("2031-01-01T03:00Z")
    for _ in range(2):
        seen = set(newest())
        until(lambda seen=seen: len(set(newest()) - seen) == 30, "more firings")
        timed.kill_worker()
    assert len(api.items("/v1/sessions")) < 1000, "all had fired before the last kill"

    def turns():
        return sum(row["turns"] for row in ok(api.get("/v1/usage"))["items"])

    until(lambda: turns() >= 1000, "every turn", timeout=3 * PATIENCE)
    sessions = api.items("/v1/sessions")
    assert Counter(session["status"] for session in sessions) == {"COMPLETE": 1000}
    made = {f"/v1/schedules/{session['metadata']['schedule_id']}": [session["id"]] for session in sessions}
    assert {path: [run["session_id"] for run in runs(api, path)] for path in paths} == made
    assert {each["next_run_at"][:16] for each in api.items("/v1/schedules")} == {"2031-01-02T03:00"}
    assert turns() == 1000


@pytest.mark.serve_only
def test_a_firing_that_the_running_cap_refuses_stays_due(timed, clock, sweep_at, new_project, model):
    clock.set("2031-01-01T02:50Z")
    api = new_project(timed, max_running_turns=1)
    path, busy = schedule(api, agent_id=scripted_agent(api), cron=DAILY), api.create_session()
    # A move of the clock costs the turn its lease, and its successor must be held too.
    gate = begin_held(api, model, busy)
    model.fallback = lambda _: Reply(gate, text("Done."))
    sweep_at("2031-01-01T04")
    assert (runs(api, path), next_run(api, path), len(api.items("/v1/sessions"))) == ([], "2031-01-01T03:00", 1)
    gate.release()
    (run,) = wait_for_runs(api, path, 1)
    assert (run["scheduled_for"][:16], run["error"]) == ("2031-01-01T03:00", None)


@pytest.mark.serve_only
def test_missed_firings_become_one_and_a_pause_owes_none(timed, clock, sweep_at, api):
    clock.set("2031-01-01T00:00Z")
    session = api.create_session(SCRIPTED)
    missed, paused, deleted = (schedule(api, session_id=session, cron=DAILY, content=name) for name in "mpd")
    ok(api.patch(paused, json={"paused": True}))
    ok(api.delete(deleted), 204)
    timed.stop()
    clock.set("2031-01-05T12:00Z")
    timed.launch()
    wait_for_runs(api, missed, 1)
    ok(api.patch(paused, json={"paused": False}))
    sweep_at("2031-01-05T13")
    assert next_run(api, missed) == next_run(api, paused) == "2031-01-06T03:00"
    assert [messages(turn) for turn in all_turns(api, session)] == [["m"]]


@pytest.mark.serve_only
@pytest.mark.parametrize(
    ("zone", "cron", "start", "times"),
    [
        # New York's clocks go from 02:00 to 03:00 on 9 March 2031, and from 02:00 back to 01:00 on 2 November.
        ("America/New_York", "30 2 * * *", "03-08T12:00", ["03-09T07:00", "03-10T06:30"]),
        ("America/New_York", "15,45 2 * * *", "03-08T12:00", ["03-09T07:00", "03-10T06:15"]),
        ("America/New_York", "30 1 * * *", "11-01T12:00", ["11-02T05:30", "11-03T06:30"]),
        ("America/New_York", "30 1 * * *", "11-02T06:10", ["11-03T06:30"]),
        ("America/New_York", "30 * * * *", "11-02T05:00", ["11-02T05:30", "11-02T06:30", "11-02T07:30"]),
        # Lord Howe's move by half an hour, from 02:00 on 5 October.
        ("Australia/Lord_Howe", "15 2 * * *", "10-04T00:00", ["10-04T15:30", "10-05T15:15"]),
    ],
    ids=["gap", "two in a gap", "repeat", "made in a repeat", "hourly in a repeat", "short gap"],
)
def test_daylight_saving(clock, api, zone, cron, start, times):
    clock.set(f"2031-{start}Z")
    path = schedule(api, agent_id=scripted_agent(api), cron=cron, timezone=zone)
    for count, time in enumerate(times[:-1], 1):
        assert next_run(api, path) == f"2031-{time}"
        clock.set(f"2031-{time}Z")
        run = wait_for_runs(api, path, count)[-1]
        assert run["scheduled_for"] == f"2031-{time}:00.000000Z"
        api.settled(run["session_id"])
    assert next_run(api, path) == f"2031-{times[-1]}"


@pytest.mark.serve_only
def test_a_refusal_is_a_run_with_an_error_and_pauses_only_what_cannot_recover(timed, clock, sweep_at, new_project):
    clock.set("2031-01-01T00:00Z")
    api, disabled = new_project(timed, monthly_token_limit_per_user=1), new_project(timed)
    agent, doomed, session = scripted_agent(api), scripted_agent(api), api.create_session(SCRIPTED)
    api.run_turn(api.create_session(SCRIPTED, user="ada"))
    cases = [
        (api, {"agent_id": agent, "user": "ada"}, "user_token_limit_exceeded", False),
        (api, {"agent_id": doomed}, "agent_not_found", True),
        (api, {"session_id": session}, "session_not_found", True),
        (disabled, {"agent_id": scripted_agent(disabled)}, "project_disabled", False),
    ]
    paths = [schedule(client, cron=DAILY, **target) for client, target, _, _ in cases]
    ok(api.delete(f"/v1/agents/{doomed}"), 204)
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    disabled.update(disabled=True)
    sweep_at("2031-01-01T03")
    disabled.update(disabled=False)

    for path, (client, _, error, pauses) in zip(paths, cases, strict=True):
        (run,) = runs(client, path)
        assert (run["error"]["type"], ok(client.get(path))["paused"]) == (error, pauses)
        assert run["error"]["message"]
    assert (len(api.items("/v1/sessions")), disabled.items("/v1/sessions")) == (1, [])
    clock.set("2031-01-02T03:00Z")
    assert wait_for_runs(disabled, paths[3], 2)[1]["error"] is None


@pytest.mark.serve_only
def test_a_revoked_keys_schedule_fires_only_once_another_key_resumes_it(clock, sweep_at, api):
    clock.set("2031-01-01T00:00Z")
    key, agent = api.admin.create_key(api.id), scripted_agent(api)
    path = schedule(api.using(key["key"]), agent_id=agent, cron=DAILY)
    ok(api.admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    sweep_at("2031-01-01T03")
    assert api.items("/v1/sessions") == []

    ok(api.patch(path, json={"paused": False}))
    ok(api.patch(f"/v1/agents/{agent}", json={"instruction": "Be brief."}))
    clock.set("2031-01-02T03:00Z")
    (run,) = wait_for_runs(api, path, 1)
    assert api.finish(run["session_id"]).of("turn.started")[0]["agent_version"] == 2
