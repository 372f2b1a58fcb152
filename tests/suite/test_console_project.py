"""The console's pages about a project's resources."""

from playwright.sync_api import expect

from harness.config import CHAT
from harness.console import (
    browser,
    button,
    link,
    open_session_id,
    page,
    replies,
    send,
    sign_in,
)
from harness.replies import Usage, text

__all__ = ["browser", "page"]

SKILL = b"---\nname: tidy-tables\ndescription: Tidies tables.\n---\nSort the rows.\n"


def test_a_skill_is_uploaded_used_and_deleted(page, api, model):
    sign_in(page, api)
    dialog = page.get_by_role("dialog")
    link(page, "Skills").click()
    button(page, "Upload skill").click()
    dialog.get_by_label("File").set_input_files({"name": "SKILL.md", "mimeType": "text/markdown", "buffer": b"No."})
    button(dialog, "Upload").click()
    expect(dialog.get_by_role("alert")).to_be_visible()
    dialog.get_by_label("File").set_input_files({"name": "SKILL.md", "mimeType": "text/markdown", "buffer": SKILL})
    button(dialog, "Upload").click()
    expect(page.get_by_text("Tidies tables.")).to_be_visible()

    link(page, "New session").click()
    button(page, "Choose skills").click()
    dialog.get_by_label("tidy-tables").check()
    button(dialog, "Done").click()
    send(page, "Tidy up")
    expect(replies(page)).to_have_text(["Done."])
    expect(page.get_by_role("article", name="You")).to_contain_text("tidy-tables")
    assert "Tidies tables." in model.requests[0].texts("user")[-1]

    link(page, "Skills").click()
    button(page, "Delete tidy-tables").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No skills yet.")).to_be_visible()
    assert api.items("/v1/skills") == []


def test_an_mcp_server_is_added_chosen_and_deleted(page, api):
    sign_in(page, api)
    dialog = page.get_by_role("dialog")
    link(page, "MCP servers").click()
    button(page, "Add server").click()
    dialog.get_by_label("Name").fill("tickets")
    dialog.get_by_label("URL").fill(f"{api.url}/not-an-mcp-server")
    button(dialog, "Add header").click()
    dialog.get_by_label("Header name").fill("x-token")
    dialog.get_by_label("Header value").fill("a:secret")
    button(dialog, "Add").click()
    expect(page.get_by_text("Headers: x-token")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("a:secret")
    [server] = api.items("/v1/mcp_servers")

    link(page, "New session").click()
    page.get_by_text("More settings").click()
    page.get_by_label("tickets").check()
    send(page, "Hello")
    assert api.session(open_session_id(page))["mcp_servers"] == [server["id"]]

    link(page, "MCP servers").click()
    button(page, "Delete tickets").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No MCP servers yet.")).to_be_visible()
    assert api.items("/v1/mcp_servers") == []


def test_usage_is_charted_by_day_and_totalled_by_model(page, api, model):
    model.reply(text("Hi."), usage=Usage(1200, 34, cached=1000))
    api.run_turn(api.create_session())
    sign_in(page, api)
    link(page, "Usage").click()
    expect(page.get_by_role("cell")).to_have_text([CHAT, "1", "1,200", "1,000", "34"])
    expect(page.get_by_role("img", name="1,200 tokens in, 34 out")).to_have_count(1)
    page.get_by_label("Period").select_option("7")
    expect(page.get_by_role("img", name="tokens in")).to_have_count(7)
