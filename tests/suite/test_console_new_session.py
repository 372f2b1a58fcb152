"""Starting a session in the console."""

from playwright.sync_api import expect

from harness.config import MESSAGES
from harness.console import (
    browser,
    button,
    open_session_id,
    page,
    send,
    session_titles,
    sign_in,
)

__all__ = ["browser", "page"]


def test_a_session_is_made_with_the_chosen_settings(page, api):
    sign_in(page, api)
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
    button(page, "Send").click()
    expected = {
        "model_id": MESSAGES,
        "thinking_enabled": False,
        "instruction": "結論先行。",
        "require_approval": ["write_file", "edit_file"],
        "metadata": {"user": "u_42", "部門": "業務"},
    }
    session = api.session(open_session_id(page))
    assert {name: session[name] for name in expected} == expected
    expect(session_titles(page)).to_have_text(["Hello"])
