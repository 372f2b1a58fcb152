"""The console's list of sessions, and the dialogs about one."""

import re

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.config import PRICED
from harness.console import (
    Held,
    browser,
    button,
    come_back,
    double_click,
    link,
    page,
    second_tab,
    session_titles,
    sign_in,
    visit,
)
from harness.replies import Usage, bash, text
from harness.waiting import until

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

LIST = r"/v1/sessions\?"
ONE = r"/v1/sessions/\w+$"


def titled(api, title, **fields):
    session = api.create_session(**fields)
    ok(api.patch(f"/v1/sessions/{session}", json={"title": title}))
    return session


def search(page, words):
    page.get_by_label("Search sessions").fill(words)
    page.keyboard.press("Enter")


def dialog(page):
    return page.get_by_role("dialog")


def test_the_latest_activity_comes_first_and_a_failed_page_can_be_tried_again(page, api):
    oldest = api.create_session()
    for _ in range(31):
        api.create_session()
    api.run_turn(oldest, "Just used")
    sessions = page.get_by_role("navigation", name="Sessions")
    first = Held(page, LIST)
    sign_in(page, api)
    first.fail(503)
    expect(sessions.get_by_role("alert")).to_have_text("The server is not available just now. Try again shortly.")
    button(sessions, "Try again").click()
    expect(session_titles(page)).to_have_count(30)
    expect(session_titles(page).first).to_have_text("Just used")

    second = Held(page, "cursor=")
    button(sessions, "Show more").click()
    second.fail()
    expect(sessions.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(session_titles(page)).to_have_count(30)
    button(sessions, "Try again").click()
    expect(session_titles(page)).to_have_count(32)


def test_a_session_is_found_by_title_id_user_or_metadata(page, api):
    report = titled(api, "Q3 季度報告 for Sales")
    titled(api, "By user", user="ada@example.com")
    titled(api, "By metadata", metadata={"team": "North East", "tier": "1"})
    titled(api, "By external id", external_id="ticket-7")
    titled(api, "Why x=1")
    sign_in(page, api)
    for words, found in [
        ("sales 報告 ｑ３", ["Q3 季度報告 for Sales"]),
        ("ada@example.com", ["By user"]),
        (f"{api.url}/console/#/sessions/{report}", ["Q3 季度報告 for Sales"]),
        ("user=ada@example.com", ["By user"]),
        ("team=North East tier＝1", ["By metadata"]),
        ("ticket-7", ["By external id"]),
        ("x=1", ["Why x=1"]),
        (f"ses_{'0' * 32}", []),
        ("long " * 100, []),
    ]:
        search(page, words)
        expect(session_titles(page)).to_have_text(found)
        expect(page.get_by_text("No session matches that.")).to_have_count(0 if found else 1)
    page.get_by_label("Search sessions").clear()
    expect(session_titles(page)).to_have_count(5)


def test_a_search_goes_further_back_only_when_asked_and_a_slow_one_is_dropped(page, api):
    titled(api, "Needle")
    titled(api, "Hay")
    sign_in(page, api)
    slow = Held(page, "title=hay")
    search(page, "hay")
    slow.wait()

    # What the server gives after looking in vain at as many sessions as one page may.
    cursor = ok(api.get("/v1/sessions", params={"order": "updated", "limit": 1}))["meta"]["next_cursor"]
    nothing_yet = {"items": [], "meta": {"next_cursor": cursor}}
    page.route(re.compile("title=needle"), lambda route: route.fulfill(json=nothing_yet), times=1)
    asked = []
    page.on("request", lambda request: "needle" in request.url and asked.append(request.url))
    search(page, "needle")
    expect(button(page, "Look further back")).to_be_visible()
    assert len(asked) == 3
    slow.release()
    button(page, "Look further back").click()
    expect(session_titles(page)).to_have_text(["Needle"])
    assert len(asked) == 4


def test_the_list_is_narrowed_to_sessions_that_wait(page, api, model):
    titled(api, "Idle")
    waiting = titled(api, "Asks", require_approval=["bash"])
    model.reply(bash("true"))
    api.send_message(waiting)
    until(lambda: api.session(waiting)["pending_calls"], "the question")
    sign_in(page, api)
    expect(link(page, "Asks").get_by_role("img", name="Waiting for an answer")).to_be_visible()
    button(page, "Waiting").click()
    expect(session_titles(page)).to_have_text(["Asks"])
    api.cancel(waiting)
    api.settled(waiting)
    come_back(page)
    expect(page.get_by_text("No session is waiting for an answer.")).to_be_visible()


def test_a_session_leaves_the_list_wherever_it_was_deleted(page, api):
    _, polled, opened, here = (titled(api, title) for title in ("Kept", "Polled", "Opened", "Here"))
    sign_in(page, api, here)
    tab = second_tab(page, api)
    link(tab, "Kept").click()
    button(page, "Delete").click()
    button(dialog(page), "Delete").click()
    for each in (page, tab):
        expect(session_titles(each)).to_have_text(["Opened", "Polled", "Kept"])

    ok(api.delete(f"/v1/sessions/{opened}"), 204)
    page.evaluate(f"location.hash = '#/sessions/{opened}'")
    expect(page.get_by_role("main")).to_contain_text("deleted")
    expect(session_titles(page)).to_have_text(["Polled", "Kept"])

    ok(api.delete(f"/v1/sessions/{polled}"), 204)
    titled(api, "New")
    come_back(page)
    expect(session_titles(page)).to_have_text(["New", "Kept"])


def test_a_double_click_on_fork_makes_one_dialog_and_one_fork(page, api):
    session = api.create_session()
    api.run_turn(session)
    sign_in(page, api, session)
    models = Held(page, "/v1/models")
    double_click(button(page, "Fork"))
    models.release()
    expect(dialog(page).get_by_label("Model")).to_be_visible()
    expect(page.locator("dialog")).to_have_count(1)
    expect(dialog(page)).to_contain_text("files as they are now")
    button(dialog(page), "Cancel").click()

    button(page, "Fork from here").click()
    expect(dialog(page)).to_contain_text("as they are now, not as they were then")
    expect(dialog(page).get_by_label("Model")).to_be_visible()
    double_click(button(dialog(page), "Fork"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Hello (fork)")
    assert len(api.items("/v1/sessions")) == 2


def test_a_fork_whose_reply_was_lost_is_listed_and_not_called_a_failure(page, api):
    sign_in(page, api, titled(api, "Report"))
    lost = Held(page, "/fork$")
    button(page, "Fork").click()
    button(dialog(page), "Fork").click()
    lost.lose_reply()
    expect(dialog(page).get_by_role("alert")).to_contain_text("it may have been saved")
    button(dialog(page), "Cancel").click()
    expect(session_titles(page)).to_have_text(["Report (fork)", "Report"])


def test_renaming_and_deleting_reach_the_views_of_other_tabs(page, api):
    sign_in(page, api, titled(api, "Old", user="ada"))
    same, users = second_tab(page, api), second_tab(page, api)
    users.evaluate("location.hash = '#/users/ada'")
    expect(link(users.get_by_role("main"), "Old")).to_be_visible()
    button(page, "Rename").click()
    page.keyboard.type("New\n")
    expect(same.get_by_role("heading", level=1)).to_have_text("New")
    button(page, "Delete").click()
    button(dialog(page), "Delete").click()
    expect(same.get_by_role("alert")).to_contain_text("may have been deleted")
    expect(users.get_by_text("This user has no sessions.")).to_be_visible()


def test_adding_a_pair_changes_no_other(page, api):
    odd = {"lines": "\none\r\ntwo=2\n", "a=b": " padded ", "__proto__": "x"}
    session = api.create_session(metadata=odd | {"changed": "old", "removed": "old"})
    sign_in(page, api, session)
    button(page, "Details").click()
    button(dialog(page), "Add pair").click()
    ok(api.patch(f"/v1/sessions/{session}", json={"metadata": {"changed": "new", "removed": None, "added": "new"}}))
    dialog(page).get_by_label("Name", exact=True).last.fill("lines")
    dialog(page).get_by_label("Value").last.fill("業務\nx=1")
    button(dialog(page), "Save").click()
    expect(dialog(page).get_by_role("alert")).to_have_text("Two pairs are named “lines”.")
    page.keyboard.press("Control+a")
    page.keyboard.type("team\n")
    expect(dialog(page)).to_have_count(0)
    assert api.session(session)["metadata"] == odd | {"changed": "new", "added": "new", "team": "業務\nx=1"}


def test_details_give_the_agent_the_user_the_cost_and_code(page, api, model):
    agent = ok(api.post("/v1/agents", json={"name": "Analyst", "model_id": PRICED[0]}), 201)
    session = ok(api.post("/v1/sessions", json={"agent_id": agent["id"], "user": "ada"}), 201)["id"]
    for _ in range(2):
        model.reply(text("Hi."), usage=Usage(1000, 100))
        api.run_turn(session)
    sign_in(page, api, session)
    button(page, "Details").click()
    expect(link(dialog(page), "Analyst")).to_have_attribute("href", f"#/agents/{agent['id']}")
    expect(dialog(page)).to_contain_text("2 finished turns · 2,000 tokens in, 200 out · $0.009")
    dialog(page).get_by_text("Use it from code").click()
    expect(dialog(page).locator("pre:visible")).to_contain_text(session)
    link(dialog(page), "ada").click()
    expect(dialog(page)).to_have_count(0)
    assert page.url.endswith("#/users/ada")


def test_the_usage_of_a_long_history_is_counted_further_only_when_asked(page, api):
    session = api.create_session()
    for _ in range(3):
        api.run_turn(session)
    sign_in(page, api, session)
    # With one event to a page, three turns are a long history.
    page.route(
        re.compile("/events.*limit=100"),
        lambda route: route.fallback(url=route.request.url.replace("limit=100", "limit=1")),
    )
    button(page, "Details").click()
    expect(dialog(page)).to_contain_text("The latest 2 finished turns")
    button(dialog(page), "Count earlier turns").click()
    expect(dialog(page).get_by_text(re.compile("^3 finished turns"))).to_be_visible()


def test_a_dialog_that_is_submitting_cannot_be_cancelled_and_shows_its_failure(page, api):
    sign_in(page, api, titled(api, "Kept"))
    deleting = Held(page, ONE, "DELETE")
    button(page, "Delete").click()
    button(dialog(page), "Delete").click()
    deleting.wait()
    expect(button(dialog(page), "Cancel")).to_be_disabled()
    page.keyboard.press("Escape")
    deleting.fail()
    expect(dialog(page).get_by_role("alert")).to_contain_text("cannot be reached")
    button(dialog(page), "Cancel").click()
    expect(button(page, "Delete")).to_be_focused()
    assert len(api.items("/v1/sessions")) == 1


def test_going_back_closes_a_dialog_and_tells_how_its_request_ended(page, api):
    sign_in(page, api, titled(api, "First"))
    heading = page.get_by_role("heading", level=1)

    def open_second(action):
        link(page, "Second").click()
        expect(heading).to_have_text("Second")
        button(page, action).click()

    def go_back():
        page.go_back()
        expect(dialog(page)).to_have_count(0)
        expect(heading).to_have_text("First")

    titled(api, "Second")
    come_back(page)
    open_second("Rename")
    go_back()

    renaming = Held(page, ONE, "PATCH")
    open_second("Rename")
    page.keyboard.type("Other\n")
    renaming.wait()
    go_back()
    renaming.fail()
    expect(page.get_by_role("alert")).to_contain_text("“Rename session” failed. The server cannot be reached.")

    deleting = Held(page, ONE, "DELETE")
    open_second("Delete")
    button(dialog(page), "Delete").click()
    deleting.wait()
    go_back()
    deleting.release()
    expect(page.get_by_text("had already been sent, and went through")).to_be_visible()
    expect(session_titles(page)).to_have_text(["First"])
    expect(heading).to_have_text("First")


def test_refusals_are_worded_for_people(page, api, model):
    session = api.create_session()
    model.hold(text("Working"))
    api.send_message(session)
    visit(page, api, f"#/sessions/{session}")
    problem = dialog(page).get_by_role("alert")
    button(page, "Delete").click()
    button(dialog(page), "Delete").click()
    expect(problem).to_have_text("The agent is still at work in this session. Wait for it to finish, or stop it.")
    button(dialog(page), "Cancel").click()

    button(page, "Rename").click()
    dialog(page).get_by_label("Title").fill("長" * 1001)
    page.keyboard.press("Enter")
    expect(problem).to_have_text(re.compile(r"^Title\b.*\.$"))
    expect(dialog(page).get_by_label("Title")).to_have_value("長" * 1001)


def test_copying_works_where_the_browser_offers_no_clipboard(page, api):
    session = api.create_session()
    page.add_init_script("delete Navigator.prototype.clipboard")
    sign_in(page, api, session)
    button(page, "Details").click()
    button(dialog(page), "Copy id").click()
    expect(button(dialog(page), "Copy id")).to_be_focused()
    button(dialog(page), "Add pair").click()
    page.keyboard.press("Control+v")
    expect(dialog(page).get_by_label("Name", exact=True)).to_have_value(session)
