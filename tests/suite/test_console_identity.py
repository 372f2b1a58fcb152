"""Who is signed in to the console, across tabs, and what each kind of key is told."""

import re

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.console import (
    Held,
    browser,
    button,
    come_back,
    enter_key,
    link,
    message_box,
    page,
    replies,
    second_tab,
    session_titles,
    sign_in,
    visit,
)

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only


@pytest.fixture
def private(api):
    """A session that the next user must not see."""
    session = api.create_session()
    api.run_turn(session, "My salary")
    return session


def assert_signed_out(tab):
    expect(tab.get_by_label("API key")).to_be_visible()
    assert "salary" not in tab.content()
    assert "#" not in tab.url
    assert tab.evaluate("sessionStorage.length") == 0


@pytest.mark.parametrize("remember", [True, False], ids=["remembered", "for each tab"])
def test_signing_out_leaves_nothing_in_a_second_tab_for_the_next_user(page, api, new_project, private, remember):
    sign_in(page, api, private, remember)
    tab = second_tab(page, api)
    message_box(tab).fill("More on my salary")
    button(page, "Sign out").click()
    assert_signed_out(page)
    assert_signed_out(tab)
    assert page.evaluate("localStorage.length") == 0

    enter_key(tab, new_project().key)
    expect(tab.get_by_text("No sessions yet.")).to_be_visible()
    expect(message_box(tab)).to_have_value("")


def test_a_tab_that_was_elsewhere_at_signing_out_does_not_get_its_key_back(page, api, new_project, private):
    sign_in(page, api, private)
    tab = second_tab(page, api)
    message_box(tab).fill("More on my salary")
    tab.goto(f"{api.url}/v1/health")
    button(page, "Sign out").click()
    enter_key(page, new_project().key)
    expect(message_box(page)).to_be_visible()
    tab.go_back()
    expect(tab.get_by_label("API key")).to_be_visible()
    assert tab.evaluate("sessionStorage.length") == 0


@pytest.mark.parametrize("waking", ["restored", "sending"])
def test_a_tab_that_slept_through_signing_out_shows_and_sends_nothing(page, api, private, waking):
    sign_in(page, api, private, remember=True)
    tab = page.context.new_page()
    # As in the back/forward cache, which the browser turns off under test, the tab hears of no change of storage.
    tab.add_init_script("addEventListener('storage', (event) => event.stopImmediatePropagation())")
    tab.goto(page.url)
    message_box(tab).fill("More on my salary")
    sent = []
    tab.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    wake = {
        "restored": "dispatchEvent(new PageTransitionEvent('pageshow', {persisted: true}))",
        "sending": "document.querySelector('[aria-label=Send]')?.click()",
    }
    button(page, "Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    tab.evaluate(wake[waking])
    assert_signed_out(tab)
    assert sent == []


def test_a_request_under_way_at_signing_out_leads_to_no_other(page, api, private):
    sign_in(page, api)
    tab = second_tab(page, api)
    making = Held(tab, "/v1/sessions$", "POST")
    message_box(tab).fill("More on my salary")
    button(tab, "Send").click()
    making.wait()
    button(page, "Sign out").click()
    assert_signed_out(tab)
    making.release()
    assert [session["title"] for session in api.items("/v1/sessions") if session["title"]] == ["My salary"]


def test_a_tab_keeps_its_own_key_when_another_is_remembered(page, api, new_project, private):
    sign_in(page, api, private)
    visit(page.context.new_page(), new_project(), remember=True)
    page.reload()
    expect(session_titles(page)).to_have_text(["My salary"])


def test_a_wrong_key_is_told_what_is_wrong_with_it(page, api):
    page.goto(f"{api.url}/console")
    for key, words in [
        (api.admin.key, "not a project key"),
        (api.key[:-1], "not known"),
        (f"{api.key}密", "not known"),
    ]:
        enter_key(page, key)
        expect(page.get_by_role("alert")).to_contain_text(words)
        expect(page.locator("body")).not_to_contain_text("admin")
    enter_key(page, f" {api.key} ")
    expect(message_box(page)).to_be_visible()


def test_a_deleted_key_leads_to_signing_in_and_back_and_spares_a_tab_with_another(page, api, private):
    key = api.admin.create_key(api.id)
    sign_in(page, api)
    tab = page.context.new_page()
    sign_in(tab, api.using(key["key"]), private, remember=True)
    ok(api.admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    tab.reload()
    expect(tab.get_by_role("alert")).to_contain_text("Your key no longer works")
    enter_key(tab, api.key)
    expect(replies(tab)).to_have_count(1)
    page.reload()
    expect(message_box(page)).to_be_visible()


def test_a_read_only_key_is_offered_nothing_that_writes(page, api):
    session = api.create_session(metadata={"team": "sales"})
    visit(page, api.with_scopes("sessions:read"), f"#/sessions/{session}")
    expect(page.get_by_role("complementary")).to_contain_text("Read-only")
    expect(link(page, "New session")).to_have_count(0)
    expect(page.get_by_role("button", name=re.compile("^(Rename|Fork|Delete|Send)$"))).to_have_count(0)
    button(page, "Details").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("sales")
    expect(dialog.get_by_role("textbox").or_(button(dialog, "Save"))).to_have_count(0)


def test_the_project_is_named_also_after_it_is_renamed(page, new_project):
    api = new_project(name="業務部")
    sign_in(page, api)
    expect(page).to_have_title("New session · 業務部 · Myelin")
    expect(page.get_by_role("complementary")).to_contain_text("業務部")
    api.update(name="Sales")
    come_back(page)
    expect(page.get_by_role("complementary")).to_contain_text("Sales")
