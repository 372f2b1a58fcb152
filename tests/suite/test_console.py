"""The console in a real browser: its loading, its frame, and managing a session."""

import pytest
from playwright.sync_api import expect

from harness.console import (
    assert_accessible,
    browser,
    button,
    link,
    message_box,
    page,
    press,
    replies,
    send,
    session_titles,
    sign_in,
    tab_to,
    visit,
)
from harness.replies import text

__all__ = ["browser", "page"]


def test_a_key_with_few_scopes_can_chat_and_is_told_what_it_lacks(page, api):
    sign_in(page, api.with_scopes("sessions:read", "sessions:write"))
    send(page, "Hello")
    expect(replies(page)).to_have_text(["Done."])
    expect(link(page, "Skills")).to_have_count(0)
    page.goto(f"{api.url}/console/#/skills")
    expect(page.get_by_text("This key is not allowed to see skills.")).to_be_visible()


def test_the_console_loads_nothing_from_elsewhere_and_allows_no_inline_code(page, api):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    sign_in(page, api)
    assert [url for url in urls if not url.startswith(f"{api.url}/") or api.key in url] == []
    policy = api.get("/console/").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_a_session_is_renamed_relabelled_forked_and_deleted(page, api):
    session = api.create_session(metadata={"user": "u_42"})
    api.run_turn(session, "First")
    api.run_turn(session, "Second")
    sign_in(page, api, session)
    dialog = page.get_by_role("dialog")

    button(page, "Rename").click()
    page.keyboard.insert_text("季度報告")
    page.keyboard.press("Enter")
    expect(session_titles(page)).to_have_text(["季度報告"])

    button(page, "Details").click()
    button(dialog, "Remove user").click()
    button(dialog, "Add pair").click()
    dialog.get_by_label("Name", exact=True).fill("ticket")
    dialog.get_by_label("Value").fill("T-1")
    button(dialog, "Save").click()
    expect(dialog).to_have_count(0)
    assert api.session(session)["metadata"] == {"ticket": "T-1"}

    button(page, "Fork from here").first.click()
    button(dialog, "Fork").click()
    expect(session_titles(page)).to_have_text(["季度報告 (fork)", "季度報告"])
    expect(page.get_by_role("article", name="You")).to_have_text(["First"])

    button(page, "Delete").click()
    button(dialog, "Delete").click()
    expect(session_titles(page)).to_have_text(["季度報告"])
    assert [item["id"] for item in api.items("/v1/sessions")] == [session]


def test_on_a_phone_the_sidebar_is_a_drawer_and_wide_content_does_not_widen_the_page(page, api, model):
    model.reply(text(f"{'x' * 300}\n\n```\n{'y ' * 300}\n```\n\n{'| 欄位 ' * 20}|\n{'|---' * 20}|"))
    api.run_turn(api.create_session(), "很長的標題" * 30)
    page.set_viewport_size({"width": 360, "height": 720})
    sign_in(page, api)
    expect(link(page, "New session")).to_be_hidden()
    button(page, "Menu").click()
    session_titles(page).click()
    expect(link(page, "New session")).to_be_hidden()
    expect(page.get_by_role("table")).to_be_visible()
    overflow = "elements => elements.map(element => element.scrollWidth - element.clientWidth)"
    assert page.locator("html, .shell, .viewport").evaluate_all(overflow) == [0, 0, 0]


def test_the_theme_follows_the_system_until_it_is_switched(page, api):
    white = "rgb(255, 255, 255)"
    page.emulate_media(color_scheme="dark")
    sign_in(page, api)
    expect(page.locator("body")).not_to_have_css("background-color", white)
    button(page, "Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", white)


@pytest.mark.serve_only
@pytest.mark.parametrize("size", [(360, 640), (740, 340)], ids=["upright", "on its side"])
def test_on_a_phone_every_page_and_the_sessions_can_be_reached(page, api, size):
    for number in range(4):
        api.patch(f"/v1/sessions/{api.create_session()}", json={"title": f"報告 {number}"})
    page.set_viewport_size({"width": size[0], "height": size[1]})
    visit(page, api, "#/usage")
    button(page, "Menu").click()
    for target in [*page.get_by_role("navigation", name="Pages").get_by_role("link").all(), link(page, "報告 0")]:
        target.click(trial=True)
    page.keyboard.press("Escape")
    expect(button(page, "Menu")).to_be_focused()


@pytest.mark.serve_only
def test_an_address_that_leads_nowhere_says_so(page, api):
    visit(page, api, "#/no-such-page/100%")
    expect(page.get_by_role("main")).to_contain_text("There is nothing at this address.")


@pytest.mark.serve_only
def test_a_session_is_found_and_managed_by_keyboard_and_axe_finds_nothing_serious(page, api):
    session = api.create_session(user="ada", metadata={"team": "sales"})
    api.run_turn(session, "Quarterly report")
    api.create_session()
    dialog, keys = page.get_by_role("dialog"), page.keyboard

    page.goto(f"{api.url}/console/")
    assert_accessible(page)
    keys.type(f"{api.key}\n")
    expect(message_box(page)).to_be_focused()
    tab_to(page.get_by_label("Search sessions"), "Shift+Tab")
    keys.type("report\n")
    expect(session_titles(page)).to_have_count(1)
    press(link(page, "Quarterly report"))
    expect(replies(page)).to_have_count(1)

    press(button(page, "Details"), "Shift+Tab")
    press(button(dialog, "Add pair"))
    keys.type("ticket")
    keys.press("Tab")
    keys.type("T-1")
    assert_accessible(page)
    press(button(dialog, "Save"))
    expect(button(page, "Details")).to_be_focused()
    assert api.session(session)["metadata"] == {"team": "sales", "ticket": "T-1"}

    press(button(page, "Delete"))
    press(button(dialog, "Delete"))
    expect(page.get_by_text("No session matches that.")).to_be_visible()
    expect(message_box(page)).to_be_focused()
    press(page.get_by_text("Project", exact=True), "Shift+Tab")
    expect(link(page, "Usage")).to_be_visible()
    assert_accessible(page)


@pytest.mark.serve_only
def test_a_file_is_attached_and_downloaded_and_a_session_forked_by_keyboard(page, api):
    sign_in(page, api, api.create_session())
    with page.expect_file_chooser() as chooser:
        press(button(page, "Attach files"))
    chooser.value.set_files({"name": "a.txt", "mimeType": "text/plain", "buffer": b"1"})
    tab_to(message_box(page), "Shift+Tab")
    page.keyboard.type("Keep it\n")
    expect(page.locator(".turn-end")).to_have_count(1)
    with page.expect_download() as started:
        press(button(page, "Download a.txt"), "Shift+Tab")
    assert started.value.path().read_bytes() == b"1"

    press(button(page, "Fork from here"))
    assert_accessible(page)
    press(button(page.get_by_role("dialog"), "Fork"))
    expect(page.get_by_role("heading", level=1)).to_have_text("Keep it (fork)")
    press(button(page, "Sign out"), "Shift+Tab")
    expect(page.get_by_label("API key")).to_be_focused()
