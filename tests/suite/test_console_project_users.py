"""The console's pages about end users: the ranking, one user's things, and erasure."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.config import PRICED
from harness.console import (
    NARROW,
    Held,
    assert_accessible,
    browser,
    button,
    double_click,
    link,
    page,
    second_tab,
    session_titles,
    tab_to,
    visit,
)
from harness.replies import Usage, text
from harness.users import erase, holdings, note_path, notes_of, put_note, upload

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

ODD = "../王 小明/a.b?c=%2F#<i>+ "


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


def names(page):
    return page.locator("main .row-name bdi")


def address_of(user, tab="sessions"):
    return f"#/users/{quote(user, safe='')}?tab={tab}"


def use(api, model, user, tokens=1000, content="Hello"):
    model.reply(text("Hi."), usage=Usage(tokens, 0))
    api.run_turn(api.create_session(PRICED[0], user=user), content)


def test_users_are_ranked_by_month_and_a_chinese_id_keeps_its_width_on_a_phone(page, api, model):
    sentence = "華東地區業務部門的第三季度負責人王小明"
    use(api, model, "ada", 1000)
    use(api, model, sentence, 2000)
    page.set_viewport_size(dict(zip(("width", "height"), NARROW, strict=True)))
    visit(page, api, "#/users")
    cells = page.get_by_role("cell")
    expect(cells).to_have_text([sentence, "$0.006", "1", "2,000", "0", "0", "ada", "$0.003", "1", "1,000", "0", "0"])
    assert link(page, sentence).evaluate("link => link.getClientRects().length") <= 2
    assert page.locator(".page").evaluate("page => page.scrollWidth - page.clientWidth") == 0
    assert_accessible(page)

    page.get_by_label("Month").select_option(index=1)
    expect(page.get_by_text("No user had a turn in this month.")).to_be_visible()
    page.reload()
    expect(page.get_by_text("No user had a turn in this month.")).to_be_visible()


def test_a_user_with_any_id_is_looked_up_by_keyboard_and_only_their_things_are_shown(page, api, model):
    for user, own in ((ODD, "theirs"), (ODD.strip(), "another's")):
        use(api, model, user, len(own) * 1000, own)
        put_note(api, user, own)
        upload(api, user, filename=own)
    visit(page, api, "#/users")
    tab_to(page.get_by_label("User id"))
    page.keyboard.type("..\n")
    expect(page.get_by_role("alert")).to_have_text("A user's id cannot be just “..”.")
    page.get_by_label("User id").fill(ODD)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(ODD)
    expect(page.get_by_text("begins or ends with a space")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("list", name="Sessions").get_by_role("link")).to_have_text(["theirs"])

    tabs = page.get_by_role("navigation", name="About this user")
    for tab in ("Notes", "Files"):
        tab_to(link(tabs, tab))
        page.keyboard.press("Enter")
        expect(page.get_by_role("list", name=tab).locator("bdi")).to_have_text(["theirs"])
        expect(link(tabs, tab)).to_be_focused()
    link(tabs, "Usage").click()
    page.reload()
    expect(page.locator(".tiles dd")).to_have_text(["$0.018", "1", "6,000", "0", "0"])

    page.evaluate("location.hash = '#/users/..'")
    expect(page.get_by_role("main")).to_contain_text("cannot be just")
    expect(button(page, "Erase user")).to_have_count(0)


def test_notes_are_added_read_edited_and_deleted(page, api, dialog):
    put_note(api, ODD, "taken")
    name, content = "喜好 ?#%", "\n偏好電子郵件。\n<b>Not bold.</b>"
    visit(page, api, address_of(ODD, "notes"))
    button(page, "Add note").click()
    for tried, written, problem in (
        ("..", content, "cannot be just"),
        ("a/b", content, "cannot hold a “/”"),
        ("taken", content, "already has a note of that name"),
        (name, "長" * 6000, "16.0 KiB"),
    ):
        dialog.get_by_label("Name").fill(tried)
        dialog.get_by_label("Text").fill(written)
        button(dialog, "Save").click()
        expect(dialog.get_by_role("alert")).to_contain_text(problem)
    dialog.get_by_label("Text").fill(content)
    lost = Held(page, "/notes/", "PUT")
    button(dialog, "Save").click()
    lost.lose_reply()
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be reached")
    button(dialog, "Save").click()
    expect(names(page)).to_have_text([name, "taken"])

    button(page, f"Read {name}").click()
    expect(dialog).to_contain_text("<b>Not bold.</b>")
    page.keyboard.press("Escape")
    button(page, f"Edit {name}").click()
    page.keyboard.press("Control+End")
    page.keyboard.type(" More.")
    tab_to(button(dialog, "Save"))
    page.keyboard.press("Enter")
    expect(button(page, f"Edit {name}")).to_be_focused()
    assert notes_of(api, ODD) == {name: f"{content} More.", "taken": "Noted."}

    button(page, f"Delete {name}").click()
    button(dialog, "Delete").click()
    expect(names(page)).to_have_text(["taken"])
    assert list(notes_of(api, ODD)) == ["taken"]


def test_a_note_that_changed_while_it_was_edited_is_not_overwritten_unseen(page, api, dialog):
    put_note(api, "ada", "contact", "Email.")
    visit(page, api, address_of("ada", "notes"))
    button(page, "Edit contact").click()
    dialog.get_by_label("Text").fill("Letters.")
    put_note(api, "ada", "contact", "The phone.")
    double_click(button(dialog, "Save"), between=lambda: expect(dialog).to_contain_text("The phone."))
    expect(dialog.get_by_role("alert")).to_contain_text("changed in the meantime")
    expect(dialog.get_by_label("Text")).to_have_value("Letters.")
    assert_accessible(page)
    assert notes_of(api, "ada") == {"contact": "The phone."}

    ok(api.delete(note_path("ada", "contact")), 204)
    button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("deleted in the meantime")
    button(dialog, "Save").click()
    expect(dialog).to_have_count(0)
    assert notes_of(api, "ada") == {"contact": "Letters."}


def test_erasing_takes_the_users_id_and_leaves_nothing_of_theirs_on_screen_in_any_tab(page, api, model, dialog):
    use(api, model, "other", content="Kept")
    use(api, model, ODD, content="Private")
    put_note(api, ODD, "likes")
    visit(page, api, address_of(ODD))
    other = second_tab(page, api)
    expect(names(other)).to_have_text(["Private"])
    tab_to(button(page, "Erase user"), "Shift+Tab")
    page.keyboard.press("Enter")
    page.keyboard.type("other\n")
    expect(dialog.get_by_role("alert")).to_have_text("That is not their id. Nothing was erased.")
    assert_accessible(page)
    assert holdings(api, ODD)

    dialog.get_by_label("Type their id to confirm").fill(ODD.strip())
    page.keyboard.press("Enter")
    for tab in (page, other):
        expect(tab.get_by_text("This user has been erased.")).to_be_visible()
        expect(session_titles(tab)).to_have_text(["Kept"])
        expect(tab.locator("body")).not_to_contain_text("Private")
    expect(page.locator("main :focus")).to_have_count(1)
    assert (holdings(api, ODD), bool(holdings(api, "other"))) == ({}, True)


def test_an_erasure_under_way_shows_what_is_left_and_outlasts_a_failed_check(page, api):
    put_note(api, "ada", "likes")
    # A real erasure is over before a page can show it, so the status alone is held at "erasing".
    status = re.compile("/v1/users/ada$")
    page.route(status, lambda route: route.fulfill(json={"user": "ada", "erasing": True}))
    visit(page, api, address_of("ada"))
    progress = page.locator(".erasure")
    expect(progress).to_contain_text("Notes: still to remove")
    expect(button(page, "Erase user")).to_have_count(0)
    erase(api, "ada")
    expect(progress).to_contain_text("Notes: none left")

    Held(page, status.pattern).fail()
    expect(progress.get_by_role("alert")).to_contain_text("cannot be reached")
    page.unroute(status)
    button(progress, "Try again").click()
    expect(page.get_by_text("This user has been erased.")).to_be_visible()
