"""Starting a session in the console."""

import pytest
from playwright.sync_api import expect
from test_console_draft import attach, problem, sent

from harness.client import ok
from harness.config import CHAT, MESSAGES
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    message_box,
    open_session_id,
    page,
    replies,
    send,
    session_titles,
    sign_in,
    tab_to,
    visit,
)

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only


def test_a_session_is_made_with_the_chosen_settings_which_survive_a_reload(page, api):
    sign_in(page, api)
    page.get_by_label("Ask before commands").check()
    page.get_by_label("Model").select_option(MESSAGES)
    page.get_by_label("Thinking").uncheck()
    page.get_by_text("More settings").click()
    page.get_by_label("Instruction").fill("結論先行。")
    page.get_by_label("Other tools that need approval").fill("write_file, edit_file")
    metadata = page.get_by_role("textbox", name="Metadata")
    metadata.fill("user")
    send(page, "Hello")
    expect(page.get_by_role("alert")).to_have_text("Write “user” as name=value.")

    metadata.fill("user=u_42\n部門＝業務")
    page.reload()
    expect(page.get_by_label("Ask before commands")).to_be_checked()
    expect(page.get_by_label("Model")).to_have_value(MESSAGES)
    expect(page.get_by_label("Instruction")).to_have_value("結論先行。")
    assert_accessible(page)
    button(page, "Send").click()
    expected = {
        "model_id": MESSAGES,
        "thinking_enabled": False,
        "instruction": "結論先行。",
        "require_approval": ["bash", "write_file", "edit_file"],
        "metadata": {"user": "u_42", "部門": "業務"},
    }
    session = api.session(open_session_id(page))
    assert {name: session[name] for name in expected} == expected
    expect(session_titles(page)).to_have_text(["Hello"])


def two_versions(api):
    agent = ok(api.post("/v1/agents", json={"name": "客服", "model_id": CHAT, "require_approval": ["edit_file"]}), 201)
    ok(api.patch(f"/v1/agents/{agent['id']}", json={"require_approval": ["write_file"]}))
    return agent["id"]


def test_an_agents_version_is_tried_for_a_user_from_an_address(page, api):
    agent = two_versions(api)
    visit(page, api, f"#/?agent={agent}&version=1&user=u%2042")
    expect(page.get_by_role("combobox", name="Agent").locator(":checked")).to_have_text("客服")
    expect(page.get_by_label("Thinking")).to_be_hidden()
    page.get_by_label("Ask before commands").check()
    attach(page, data=b"1")
    send(page, "Hello")
    session = api.session(open_session_id(page))
    assert (session["agent_id"], session["agent_version"], session["user"]) == (agent, 1, "u 42")
    assert session["require_approval"] == ["bash", "edit_file"]
    assert [file["user"] for file in api.items("/v1/files")] == ["u 42"]


def test_an_agent_is_chosen_by_keyboard_once_its_list_has_loaded(page, api):
    agent = two_versions(api)
    models = Held(page, "/v1/models")
    sign_in(page, api)
    page.keyboard.insert_text("Hello")
    models.fail(503)
    tab_to(button(page, "Try again"))
    page.keyboard.press("Enter")
    menu = page.get_by_role("combobox", name="Agent")
    expect(menu.locator("option")).to_have_text(["None", "客服"])
    tab_to(menu, "Shift+Tab")
    page.keyboard.press("ArrowDown")
    tab_to(message_box(page), "Shift+Tab")
    page.keyboard.press("Enter")
    session = api.session(open_session_id(page))
    assert (session["agent_id"], session["agent_version"], session["require_approval"]) == (agent, None, ["write_file"])


def test_a_first_message_whose_reply_was_lost_leads_to_its_session_even_after_a_reload(page, api):
    sign_in(page, api)
    page.route("**/messages/stream", lambda route: route.abort(), times=1)
    plain = Held(page, "/messages$")
    send(page, "Only once")
    plain.lose_reply()
    expect(problem(page)).to_contain_text("cannot be reached")
    page.reload()
    button(page, "Send").click()
    expect(replies(page)).to_have_text(["Done."])
    [session] = api.items("/v1/sessions")
    assert sent(api, session["id"]) == [("Only once", [])]


def test_a_session_whose_making_went_unheard_is_not_left_empty_when_the_settings_change(page, api):
    sign_in(page, api)
    making = Held(page, "/v1/sessions$", "POST")
    send(page, "Hello")
    making.lose_reply()
    expect(problem(page)).to_contain_text("cannot be reached")
    page.get_by_label("Thinking").uncheck()
    slow = Held(page, "/messages/stream")
    button(page, "Send").click()
    message_box(page).fill("Typed meanwhile")
    slow.release()
    expect(replies(page)).to_have_text(["Done."])
    expect(message_box(page)).to_have_value("Typed meanwhile")
    assert [session["thinking_enabled"] for session in api.items("/v1/sessions")] == [False]


def test_no_key_is_lost_while_a_first_message_leads_to_its_session(page, api):
    sign_in(page, api)
    slow = Held(page, r"/events\?")
    page.keyboard.type("Hello\nTyped ")
    slow.wait()
    page.keyboard.type("while it ")
    slow.release()
    expect(replies(page)).to_have_text(["Done."])
    page.keyboard.type("loads")
    expect(message_box(page)).to_have_value("Typed while it loads")


def test_a_reload_between_a_first_message_and_its_session_does_not_repeat_it(page, api):
    sign_in(page, api)
    # A request that was merely held would fail as the page unloads, and the console would go on from there.
    page.evaluate("""() => {
        const real = fetch;
        const hangs = (url, {method}) => method === "GET" && String(url).includes("/sessions/");
        fetch = (url, init) => hangs(url, init) ? new Promise(() => window.hung = true) : real(url, init);
    }""")
    send(page, "Only once")
    page.wait_for_function("() => window.hung")
    page.reload()
    button(page, "Send").click()
    expect(replies(page)).to_have_text(["Done."])
    [session] = api.items("/v1/sessions")
    assert sent(api, session["id"]) == [("Only once", [])]


def test_a_new_users_mistakes_are_told_in_the_forms_own_words(page, api):
    agent = {"name": "a", "model_id": CHAT, "memory": True, "require_approval": ["bash"]}
    visit(page, api, f"#/?agent={ok(api.post('/v1/agents', json=agent), 201)['id']}")
    expect(page.get_by_text("This agent asks before commands in any case.")).to_be_visible()
    attach(page, data=b"1")
    button(page, "Send").click()
    expect(problem(page)).to_have_text("Write a few words to go with the files.")
    send(page, "Hello")
    expect(problem(page)).to_have_text("User must be named, because this agent keeps notes on each user.")

    page.get_by_role("combobox", name="Agent").select_option("None")
    page.get_by_text("More settings").click()
    page.get_by_label("Other tools that need approval").fill("rm")
    button(page, "Send").click()
    expect(problem(page)).to_contain_text("A tool that needs approval must be one of bash")
    expect(problem(page)).to_contain_text("one of your own tools")
