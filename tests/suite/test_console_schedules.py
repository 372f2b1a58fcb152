"""The console's pages for schedules and their runs."""

import re

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.config import CHAT, SCRIPTED
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    double_click,
    link,
    open_session_id,
    page,
    press,
    second_tab,
    tab_to,
    visit,
)
from harness.replies import Gate, HttpError, Reply, text
from harness.users import schedule, scripted_agent
from harness.waiting import until

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only


def open_schedule(page, api, path):
    visit(page, api, path.replace("/v1", "#"))


def fact(page, name):
    return page.locator(f".summary dt:text-is('{name}') + dd")


def runs(page):
    return page.get_by_role("list", name="Runs").get_by_role("listitem")


def message(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def test_a_schedule_is_made_for_an_agent_without_writing_cron(page, api):
    agent = scripted_agent(api)
    visit(page, api, f"#/agents/{agent}")
    page.get_by_role("main").get_by_role("link", name="Schedule").click()
    expect(page.get_by_label("Send to")).to_have_value(agent)
    message(page).fill("总结本周。")
    page.get_by_role("textbox", name="User").fill("ada/1")
    page.get_by_label("Repeat").select_option("Every week")
    page.get_by_label("Day of the week").select_option("Friday")
    page.get_by_label("Time of day").fill("17:30")
    page.get_by_label("Time zone").fill("Mars/Olympus")
    button(page, "Create").click()
    expect(page.get_by_role("alert")).to_contain_text("such as Europe/Paris")
    assert_accessible(page)
    page.get_by_label("Time zone").fill("Asia/Shanghai")
    double_click(button(page, "Create"))

    expect(fact(page, "Repeats")).to_have_text("Every Friday at 17:30 (Asia/Shanghai)")
    expect(fact(page, "Next run")).to_have_text(re.compile(r"Friday, .* at 17:30 \(Asia/Shanghai\), in "))
    expect(fact(page, "Sends to")).to_have_text("A new session of nightly")
    (made,) = api.items("/v1/schedules")
    assert [made[name] for name in ("content", "cron", "agent_id", "user")] == [
        "总结本周。",
        "30 17 * * 5",
        agent,
        "ada/1",
    ]
    page.go_back()
    expect(link(page, "总结本周。")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_sessions_details_lead_to_a_schedule_for_it(page, api):
    session = api.create_session(SCRIPTED)
    visit(page, api, f"#/sessions/{session}")
    button(page, "Details").click()
    failing = Held(page, r"/v1/agents\?")
    link(page, "Schedule a message").click()
    dialog = page.get_by_role("dialog", name="New schedule")
    message(dialog).fill("Typed meanwhile.")
    failing.fail(503)
    button(dialog, "Try again").click()
    expect(dialog.get_by_label("Send to")).to_have_value(session)
    expect(message(dialog)).to_have_value("Typed meanwhile.")


def test_one_escape_too_many_does_not_cost_what_was_typed(page, api):
    visit(page, api, "#/schedules")
    dialog = page.get_by_role("dialog")
    press(button(page, "New schedule"))
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)

    press(button(page, "New schedule"))
    for words in ("Check ", "in."):
        page.keyboard.type(words)
        page.keyboard.press("Escape")
        expect(dialog.get_by_role("status")).to_have_text("Press Escape again to discard what you entered.")
    expect(message(dialog)).to_have_value("Check in.")
    assert_accessible(page)
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)


def test_times_are_put_in_words_only_where_the_words_are_true(page, api):
    worded = {
        "* * * * *": "Every minute",
        "*/15 * * * *": "Every 15 minutes",
        "5 * * * *": "Every hour at 5 past",
        "@daily": "Every day at 00:00",
        "0 9 * * mon-fri": "Monday to Friday at 09:00",
        "0 9 * * 7": "Every Sunday at 09:00",
        "30 2 31 * *": "Day 31 of each month at 02:30",
    }
    as_written = ["*/7 * * * *", "0 9 1 * MON", "0 9 * JAN *", "0 9 L * *", "0 * * * 1"]
    agent = scripted_agent(api)
    for cron in [*worded, *as_written]:
        schedule(api, agent_id=agent, cron=cron, paused=True)
    visit(page, api, "#/schedules")
    expected = [*worded.values(), *(f"At the times of “{cron}”" for cron in as_written)]
    expect(page.locator(".row-details > p")).to_have_text([f"{words} (UTC)" for words in reversed(expected)])


def test_an_edit_keeps_another_tabs_changes_and_asks_before_replacing_one(page, api):
    path = schedule(api, agent_id=scripted_agent(api), cron="@monthly")
    open_schedule(page, api, path)
    other = second_tab(page, api)
    for tab, content in [(page, "Mine."), (other, "Theirs.")]:
        button(tab, "Edit").click()
        message(tab).fill(content)
    other.get_by_label("Time zone").fill("Europe/Berlin")
    button(other, "Save").click()
    button(other, "Pause").click()
    expect(fact(other, "Next run")).to_have_text("Paused")

    button(page, "Save").click()
    expect(page.get_by_role("dialog").locator(".callout")).to_contain_text("Theirs.")
    button(page, "Save").click()
    expect(page.get_by_label("Replace their change")).to_be_focused()
    assert ok(api.get(path))["content"] == "Theirs."
    page.keyboard.press("Space")
    button(page, "Save").click()
    expect(fact(page, "Message")).to_have_text("Mine.")
    saved = ok(api.get(path))
    assert (saved["cron"], saved["timezone"], saved["paused"]) == ("@monthly", "Europe/Berlin", True)


def test_a_double_click_or_a_lost_reply_pauses_once_and_runs_once(page, api):
    path = schedule(api, agent_id=scripted_agent(api, builtin_tools=[]))
    open_schedule(page, api, path)
    double_click(button(page, "Pause"), between=lambda: expect(button(page, "Resume")).to_be_visible())
    lost = Held(page, "/runs$", "POST")
    button(page, "Run now").click()
    lost.lose_reply()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    double_click(button(page, "Run now"), between=lambda: expect(runs(page)).to_have_count(1))
    expect(runs(page)).to_have_text([re.compile("Done.*Run on request")])

    (run,) = api.items(f"{path}/runs")
    assert ok(api.get(path))["paused"]
    runs(page).get_by_role("link").click()
    assert open_session_id(page) == run["session_id"]


def test_a_run_is_followed_to_its_end_and_keeps_the_reason_for_its_own_failure(page, api, model):
    path = schedule(api, agent_id=scripted_agent(api, model_id=CHAT, builtin_tools=[]))
    model.fallback = lambda _: HttpError(400, "The prompt is not allowed.")
    failed = ok(api.post(f"{path}/runs"), 201)["session_id"]
    api.settled(failed)
    model.fallback = lambda _: Reply(text("Better now."))
    api.run_turn(failed)
    gate = Gate()
    model.fallback = lambda _: Reply(gate, text("Done."))

    down = Held(page, f"{failed}/events")
    open_schedule(page, api, path)
    down.fail(503)
    button(runs(page), "Try again").click()
    expect(runs(page)).to_have_text([re.compile("Failed.*The prompt is not allowed.")])
    button(page, "Run now").click()
    expect(runs(page).first).to_contain_text("Working")
    gate.release()
    expect(runs(page).first).to_contain_text("Done")
    assert_accessible(page)


def test_a_skipped_run_says_why(page, timed, clock, new_project):
    clock.set("2031-01-01T00:00Z")
    api = new_project(timed)
    agent = scripted_agent(api)
    path = schedule(api, agent_id=agent, cron="0 3 * * *", timezone="Asia/Tokyo")
    open_schedule(page, api, path)
    expect(fact(page, "Next run")).to_contain_text("Thursday, January 2, 2031 at 03:00 (Asia/Tokyo)")
    ok(api.delete(f"/v1/agents/{agent}"), 204)
    clock.set("2031-01-01T20:00Z")
    until(lambda: api.items(f"{path}/runs"), "the firing")

    button(page, "Refresh").click()
    expect(runs(page)).to_have_text([re.compile("Skipped.*Its agent had been deleted.*Late: it was due on .* 03:00")])
    expect(fact(page, "Next run")).to_have_text("Paused")
    expect(fact(page, "Sends to")).to_have_text("Its agent was deleted")


def test_a_schedule_on_a_session_is_made_paused_and_deleted_by_keyboard(page, api):
    session = api.create_session(SCRIPTED)
    visit(page, api, "#/schedules")

    press(button(page, "New schedule"))
    page.keyboard.type("Check in.")
    tab_to(page.get_by_label("Send to"))
    page.keyboard.press("ArrowDown")
    tab_to(page.get_by_label("Repeat"))
    page.keyboard.press("End")
    tab_to(page.get_by_label("Cron expression", exact=True))
    page.keyboard.type("0 0 L 2 *\n")
    expect(fact(page, "Sends to")).to_have_text("The session Untitled session")
    (made,) = api.items("/v1/schedules")
    assert (made["session_id"], made["cron"]) == (session, "0 0 L 2 *")

    press(link(page.get_by_role("main"), "Schedules"))
    press(button(page, "Pause Check in."))
    expect(button(page, "Resume Check in.")).to_be_focused()
    assert_accessible(page)
    page.keyboard.press("Enter")
    expect(button(page, "Pause Check in.")).to_be_focused()
    press(button(page, "Delete Check in."))
    press(button(page, "Delete"))
    expect(page.get_by_text("No schedules yet.")).to_be_visible()
    assert api.items("/v1/schedules") == []


def test_a_key_that_only_reads_schedules_is_offered_no_change(page, api):
    path = schedule(api, agent_id=scripted_agent(api, builtin_tools=[]))
    api.settled(ok(api.post(f"{path}/runs"), 201)["session_id"])
    visit(page, api.with_scopes("schedules:read"), "#/schedules")
    main = page.get_by_role("main")
    changes = main.get_by_role("button", name=re.compile("New|Pause|Edit|Run now|Delete"))
    expect(main).to_contain_text("A new session of an agent")
    expect(changes).to_have_count(0)
    link(page, "Sum up the day.").click()
    expect(runs(page)).to_contain_text("Sent")
    expect(changes).to_have_count(0)
    expect(runs(page).get_by_role("link")).to_have_count(0)
