"""A message in the console from its writing to its sending: uploads, slow and lost replies, and what it may ask for."""

import json
import random

import pytest
from playwright.sync_api import expect
from test_console_live import prompts

from harness.agent import SKILL
from harness.client import ok
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    double_click,
    link,
    message_box,
    open_session_id,
    page,
    replies,
    send,
    sign_in,
    tab_to,
    visit,
)
from harness.replies import text

__all__ = ["browser", "page"]

UPLOADS = r"/v1/files$"


def attach(page, **files):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files([{"name": name, "mimeType": "text/plain", "buffer": data} for name, data in files.items()])


def problem(page):
    return page.locator(".composer").get_by_role("alert")


def sent(api, session):
    """Each message's text, and the names of its files."""
    messages = [event for event in api.events(session) if event["type"] in ("user.message", "user.steer")]
    return [(message["content"], [file["filename"] for file in message["files"]]) for message in messages]


def test_small_and_large_files_go_up_for_the_sessions_user_and_come_back(page, api):
    files = {"小": b"small", "大": random.randbytes(4 * 1024 * 1024 + 1)}
    sign_in(page, api, api.create_session(user="u_42"))
    with page.expect_request(lambda request: request.method == "PUT"):
        attach(page, **files)
    send(page, "Keep these")
    for name, content in files.items():
        with page.expect_download() as started:
            button(page, f"Download {name}").click()
        assert (started.value.suggested_filename, started.value.path().read_bytes()) == (name, content)
    assert {file["filename"] for file in api.items("/v1/files", user="u_42")} == set(files)


@pytest.mark.serve_only
def test_a_message_does_not_go_without_an_upload_that_failed(page, api):
    session = api.create_session()
    sign_in(page, api, session)
    uploads = Held(page, UPLOADS)
    attach(page, first=b"1", second=b"2")
    uploads.wait(2)
    uploads.routes.pop(0).abort()
    expect(page.locator(".chip.failed")).to_contain_text("cannot be reached")
    uploads.release()
    expect(page.get_by_role("img", name="Uploading")).to_have_count(0)
    send(page, "Both")
    expect(problem(page)).to_contain_text("“first” cannot go with it")
    expect(message_box(page)).to_have_value("Both")
    assert_accessible(page)

    tab_to(button(page, "Upload first again"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(message_box(page)).to_be_focused()
    page.keyboard.press("Enter")
    expect(replies(page)).to_have_text(["Done."])
    assert sent(api, session) == [("Both", ["first", "second"])]


@pytest.mark.serve_only
def test_an_upload_goes_on_while_the_user_is_away_and_takes_no_later_text_with_it(page, api):
    session = api.create_session()
    sign_in(page, api, session)
    uploads = Held(page, UPLOADS)
    message_box(page).fill("Before leaving")
    attach(page, slow=b"1")
    link(page, "New session").click()
    expect(page.get_by_label("Ask before commands")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("img", name="Uploading")).to_be_visible()
    send(page, "After returning")
    button(page, "Do not send yet").click()
    expect(message_box(page)).to_have_value("After returning")
    button(page, "Send").click()
    expect(page.get_by_text("Waiting for its files")).to_be_visible()
    message_box(page).fill("The next one")
    uploads.release()
    expect(replies(page)).to_have_text(["Done."])
    assert sent(api, session) == [("After returning", ["slow"])]
    page.reload()
    expect(message_box(page)).to_have_value("The next one")


@pytest.mark.serve_only
def test_an_upload_that_a_reload_cut_short_is_not_forgotten(page, api):
    sign_in(page, api, api.create_session())
    uploads = Held(page, UPLOADS)
    attach(page, slow=b"1")
    send(page, "With a file")
    uploads.wait()
    page.reload()
    expect(message_box(page)).to_have_value("With a file")
    expect(page.locator(".chip.failed")).to_contain_text("Attach the file again")


@pytest.mark.serve_only
def test_a_send_that_fails_after_the_user_has_left_is_told_and_kept(page, api):
    sign_in(page, api, api.create_session())
    slow = Held(page, "/messages/stream")
    send(page, "Important")
    link(page, "New session").click()
    expect(page.get_by_label("Ask before commands")).to_be_visible()
    slow.fail(429, "rate_limited")
    expect(page.get_by_text("A message was not sent.")).to_be_visible()
    page.go_back()
    expect(message_box(page)).to_have_value("Important")
    expect(problem(page)).to_contain_text("too many requests")


@pytest.mark.serve_only
def test_a_double_click_on_send_does_not_stop_and_one_on_stop_does_not_send(page, api, model):
    session = api.create_session()
    model.hold(text("Working. "))
    sign_in(page, api, session)
    message_box(page).fill("Go")
    double_click(button(page, "Send"), between=lambda: expect(replies(page)).to_have_text(["Working."]))
    message_box(page).fill("Not ready")
    expect(page.locator(".turn-status")).not_to_contain_text("Stopping")
    assert api.session(session)["status"] == "RUNNING"

    double_click(button(page, "Stop"), between=lambda: expect(button(page, "Stop")).to_be_hidden())
    expect(message_box(page)).to_have_value("Not ready")
    assert sent(api, session) == [("Go", [])]


@pytest.mark.serve_only
def test_a_message_whose_reply_was_lost_counts_once_though_its_turn_is_then_open(page, api, model):
    session = api.create_session()
    model.hold(text("Working. "))
    sign_in(page, api, session)
    plain = Held(page, "/messages$")
    page.route("**/messages/stream", lambda route: route.abort(), times=1)
    send(page, "Only once")
    message_box(page).fill("Typed meanwhile")
    plain.lose_reply()
    expect(message_box(page)).to_have_value("Only once\n\nTyped meanwhile")
    page.reload()
    expect(button(page, "Stop")).to_be_visible()
    with page.expect_response("**/messages") as repeated:
        send(page, "Only once")
    assert repeated.value.status == 201
    assert api.items(f"/v1/sessions/{session}/pending_messages") == []
    expect(prompts(page)).to_have_count(1)


@pytest.mark.serve_only
def test_a_deleted_skill_is_pointed_out_and_leaves_no_empty_session(page, api):
    skill = ok(api.post("/v1/skills", files={"file": ("SKILL.md", SKILL)}), 201)
    sign_in(page, api)
    skills = Held(page, "/v1/skills")
    button(page, "Choose skills").click()
    skills.fail()
    button(page, "Try again").click()
    page.get_by_role("checkbox", name="notes").check()
    button(page, "Done").click()
    ok(api.delete(f"/v1/skills/{skill['id']}"), 204)
    send(page, "Take notes")
    expect(problem(page)).to_contain_text("“notes” has been deleted")
    assert api.items("/v1/sessions") == []

    button(page, "Remove notes").click()
    page.keyboard.press("Enter")
    session = open_session_id(page)
    assert [item["id"] for item in api.items("/v1/sessions")] == [session]


@pytest.mark.serve_only
def test_a_typed_answer_is_asked_for_by_keyboard_and_for_one_message(page, api, model):
    session = api.create_session()
    model.reply(text('{"total": 35}'))
    sign_in(page, api, session)
    page.keyboard.insert_text("Add up")
    tab_to(button(page, "Ask for a typed answer"))
    page.keyboard.press("Enter")
    for schema, complaint in [("{", "That is not JSON"), ("[]", "A schema is a JSON object")]:
        page.get_by_label("JSON Schema").fill(schema)
        button(page, "Done").press("Enter")
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(complaint)
    assert_accessible(page)
    page.get_by_label("JSON Schema").fill(json.dumps({"type": "object", "required": ["total"]}))
    button(page, "Done").press("Enter")
    expect(button(page, "Ask for a typed answer")).to_be_focused()
    page.reload()
    expect(button(page, "Remove the typed answer")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator(".turn-end")).to_have_count(1)
    assert api.events(session)[-1]["output"] == {"total": 35}
    expect(button(page, "Remove the typed answer")).to_have_count(0)


@pytest.mark.serve_only
def test_a_key_is_offered_only_what_its_scopes_allow(page, api, model):
    session = api.create_session()
    model.hold()
    api.send_message(session)
    ok(api.try_send(session, "Afterwards", if_running="queue"), 202)
    visit(page, api.with_scopes("sessions:read"), f"#/sessions/{session}")
    expect(page.get_by_role("list", name="Pending messages")).to_contain_text("Afterwards")
    expect(page.get_by_text("This key can read sessions, but not write to them.")).to_be_visible()
    for name in ("Send", "Stop", "Remove", "Rename", "Fork", "Delete"):
        expect(button(page, name)).to_have_count(0)
    page.evaluate("location.hash = '#/'")
    expect(page.get_by_text("This key cannot start sessions.")).to_be_visible()

    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    sign_in(page, api.with_scopes("sessions:read", "sessions:write"))
    for control in (button(page, "Attach files"), button(page, "Choose skills"), page.get_by_label("Agent")):
        expect(control).to_have_count(0)
