"""The console in a real browser: signing in, and managing sessions."""

from playwright.sync_api import expect

from harness.client import ok
from harness.console import (
    browser,
    button,
    enter_key,
    link,
    message_box,
    page,
    replies,
    send,
    session_titles,
    sign_in,
)
from harness.replies import text

__all__ = ["browser", "page"]


def test_a_wrong_key_is_refused_and_signing_out_forgets_the_right_one(page, api):
    page.goto(f"{api.url}/console")
    enter_key(page, "not-a-key")
    expect(page.get_by_role("alert")).to_contain_text("That key was refused")

    page.get_by_label("Remember on this device").check()
    enter_key(page, api.key)
    expect(message_box(page)).to_be_visible()
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    expect(message_box(other_tab)).to_be_visible()

    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0


def test_a_deleted_key_leads_back_to_signing_in(page, api):
    key = api.admin.create_key(api.id)
    sign_in(page, api.using(key["key"]), api.create_session())
    ok(api.admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    expect(page.get_by_text("Your key no longer works")).to_be_visible()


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


def test_sessions_are_paged_and_found_by_metadata(page, api):
    api.run_turn(api.create_session(metadata={"user": "Ada Lovelace"}), "The oldest")
    for _ in range(30):
        api.create_session(metadata={"user": "someone else"})
    sign_in(page, api)
    expect(session_titles(page)).to_have_count(30)
    button(page, "Show more").click()
    expect(session_titles(page)).to_have_count(31)

    search = page.get_by_label("Search by metadata")
    search.fill("user=Ada Lovelace")
    search.press("Enter")
    expect(session_titles(page)).to_have_text(["The oldest"])
    search.clear()
    expect(session_titles(page)).to_have_count(30)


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
    dialog.get_by_label("Metadata").fill("ticket=T-1")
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
    expect(link(page, "Usage")).to_be_hidden()
    button(page, "Menu").click()
    session_titles(page).click()
    expect(link(page, "Usage")).to_be_hidden()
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
