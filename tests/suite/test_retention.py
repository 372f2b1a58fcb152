"""A project with `retention_days` forgets old sessions, files and notes, and nothing else."""

import secrets
from datetime import timedelta

import pytest

from harness.agent import LOOKUP, SKILL, Agent
from harness.at_rest import search
from harness.client import ok
from harness.clock import sweep
from harness.command import Command
from harness.config import ROOMY, SCRIPTED
from harness.conversation import fork
from harness.replies import bash, text, tool
from harness.shapes import assert_invalid
from harness.users import holdings, ids, notes_of, put_note, schedule, scripted_agent, upload
from harness.waiting import until


def test_what_is_old_leaves_the_table_and_the_object_store(timed, clock, new_project, model):
    clock.shift(timedelta(days=-3))
    api, keeper = new_project(timed), new_project(timed)
    places = ["instruction", "message", "blob", "delivery", "upload", "common upload", "note", "note's name"]
    words = {place: secrets.token_hex(12) for place in places}
    old = api.create_session(ROOMY, user="ada", instruction=words["instruction"])
    model.reply(bash(f"echo {words['delivery']} > outputs/report.txt"))
    model.reply(text(words["blob"] + "." * 200_000))
    api.run_turn(old, words["message"])
    fork(api, old)
    api.create_session(instruction=words["instruction"])
    upload(api, "ada", words["upload"].encode())
    api.upload("common.txt", words["common upload"].encode())
    put_note(api, "bob", words["note's name"], words["note"])

    resumed, edited = (api.create_session(SCRIPTED, user="ada") for _ in range(2))
    api.run_turn(resumed)
    put_note(api, "ada", "rewritten")
    api.upload_skill(SKILL)
    schedule(api, agent_id=scripted_agent(api), user="ada")
    keeper.run_turn(keeper.create_session(SCRIPTED, user="ada"))
    upload(keeper, "ada")
    put_note(keeper, "ada", "likes")

    clock.shift(timedelta(days=-1, hours=-23))
    api.run_turn(resumed)
    ok(api.patch(f"/v1/sessions/{edited}", json={"title": "Edited"}))
    put_note(api, "ada", "rewritten", "Again")
    recent = upload(api, "ada")
    clock.shift(timedelta())

    def lasting():
        lists = [ok(api.get(f"/v1/{kind}"))["items"] for kind in ("agents", "skills", "schedules", "usage")]
        return lists, api.events(resumed), holdings(keeper, "ada")

    before = lasting()
    assert set(search(timed, api.id, words)) == set(words)
    api.update(retention_days=2)
    until(lambda: sweep(timed) and not search(timed, api.id, words), "all that is old to go")
    assert ids(api.items("/v1/sessions")) == ids(api.items("/v1/sessions", user="ada")) == [edited, resumed]
    assert api.items("/v1/files") == api.items("/v1/files", user="ada") == [recent]
    assert notes_of(api, "ada") == {"rewritten": "Again"}
    assert lasting() == before


@pytest.mark.serve_only
def test_an_open_turn_keeps_its_session_and_notes_that_go_make_room(timed, clock, config, new_project, model):
    timed.configure(config.but(limits={"sweep_seconds": 1, "wait_seconds": 7 * 86_400}))
    api = new_project(timed, retention_days=1)
    waiting, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    waiting.turn(call)
    idle = api.create_session()
    for number in range(100):
        put_note(api, "ada", f"old {number}")

    clock.shift(timedelta(days=2))
    until(lambda: api.get(f"/v1/sessions/{idle}").is_error and not notes_of(api, "ada"), "a sweep")
    put_note(api, "ada", "new")
    waiting.answer(call, "Found.")
    assert waiting.finish().answer == "Done."
    clock.shift(timedelta(days=4))
    until(lambda: not api.items("/v1/sessions"), "the session to go once its turn is over")


def test_retention_and_the_users_cap_are_settings_of_a_project(api, admin, tmp_path):
    for days in (0, 36_501, -1, "7"):
        assert_invalid(admin.patch(f"/v1/admin/projects/{api.id}", json={"retention_days": days}), "retention_days")
    myelin = Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_ADMIN_KEY=admin.key)

    def settings(*arguments):
        project = myelin.json("projects", *arguments)
        return project["retention_days"], project["monthly_token_limit_per_user"]

    assert settings("get", api.id) == (None, None)
    assert settings("update", api.id, "--retention-days", "36500", "--monthly-token-limit-per-user", "9") == (36_500, 9)
    assert settings("update", api.id, "--clear", "retention-days") == (None, 9)
    assert settings("update", api.id, "--clear", "monthly-token-limit-per-user") == (None, None)
