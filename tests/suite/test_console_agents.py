"""The console's pages for agents: making one, editing it beside other clients, and its versions."""

import re

import pytest
from playwright.sync_api import expect

from harness.agent import LOOKUP
from harness.client import ok
from harness.config import CHAT, MESSAGES, SCRIPTED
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
    send,
    tab_to,
    visit,
)
from harness.users import scripted_agent

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

SKILL = b"---\nname: tidy-tables\ndescription: Tidies tables.\n---\nSort the rows.\n"


def stored(api, agent):
    return ok(api.get(f"/v1/agents/{agent}"))


def change(api, agent, **fields):
    return ok(api.patch(f"/v1/agents/{agent}", json=fields))


def edit(page, api, agent):
    visit(page, api, f"#/agents/{agent}?view=edit")


def box(page, name):
    return page.get_by_role("textbox", name=name, exact=True)


def unfold(page, heading):
    page.locator("summary", has_text=heading).click()


def tick(page, group, name):
    return page.get_by_role("group", name=group, exact=True).get_by_role("checkbox", name=name)


def add_variable(page, name, value):
    button(page, "Add variable").click()
    page.keyboard.type(name)
    page.keyboard.press("Tab")
    page.keyboard.type(value)


def expect_saved(page, version):
    expect(page.locator(".summary dd").first).to_contain_text(f"{version}, saved")


def patches(page):
    """Fills with the body of each PATCH from now on."""
    bodies = []
    page.on("request", lambda request: request.method == "PATCH" and bodies.append(request.post_data_json))
    return bodies


def test_an_agent_is_made_once_with_the_settings_that_were_chosen(page, api):
    skill = api.upload_skill(SKILL)["id"]
    visit(page, api, "#/agents")
    button(page, "New agent").click()
    expect(box(page, "Name")).to_be_focused()
    box(page, "Name").fill("客服 <b>")
    page.get_by_role("combobox", name="Model").select_option(MESSAGES)
    box(page, "Instruction").fill("请用中文回答。\n")
    for heading in ("Thinking and answers", "Tools", "Sandbox"):
        unfold(page, heading)
    page.get_by_role("combobox", name="Effort").select_option("High")
    box(page, "Longest reply").fill("２０００")
    tick(page, "Built-in tools", "Start sub-agents").uncheck()
    tick(page, "Skills", "tidy-tables").check()
    tick(page, "Ask for approval to", "Run commands").check()
    box(page, "Your own tools").fill('[{"name": "lookup", "description": "Looks up."}]')
    box(page, "Other tools that need approval").fill("lookup")
    add_variable(page, "GREETING", "a=b\nc")
    assert_accessible(page)
    double_click(button(page, "Create agent"))
    expect_saved(page, 1)

    (agent,) = api.items("/v1/agents")
    chosen = {
        "name": "客服 <b>",
        "model_id": MESSAGES,
        "instruction": "请用中文回答。\n",
        "reasoning_effort": "high",
        "max_output_tokens": 2000,
        "builtin_tools": ["bash", "read_file", "write_file", "edit_file", "web_fetch"],
        "skills": [skill],
        "require_approval": ["bash", "lookup"],
    }
    assert {name: agent[name] for name in chosen} == chosen
    assert (agent["tools"][0]["name"], agent["sandbox"]["env"]) == ("lookup", {"GREETING": "a=b\nc"})
    expect(page.get_by_role("heading", level=1)).to_have_text("客服 <b>")
    expect(page.locator(".summary")).to_contain_text("tidy-tables")
    assert_accessible(page)


def test_saving_sends_only_what_changed_and_keeps_what_others_saved_meanwhile(page, api):
    # A text box would rewrite these line breaks, and a JavaScript number this limit.
    schema = {"type": "integer", "maximum": 2**63 - 1}
    sandbox = {"env": {"KEPT": "a\r\nb"}}
    agent = scripted_agent(api, instruction="One.\r\nTwo.", output_schema=schema, tools=[LOOKUP], sandbox=sandbox)
    edit(page, api, agent)
    sent = patches(page)
    box(page, "Name").fill("renamed")
    add_variable(page, "ADDED", "1")
    change(api, agent, sandbox=sandbox | {"setup": "true"})
    slow = Held(page, "/v1/agents/", "PATCH")
    button(page, "Save").click()
    slow.wait()
    theirs = change(api, agent, model_id=CHAT)
    slow.release()
    expect_saved(page, 4)

    assert [sorted(body) for body in sent] == [["name", "sandbox", "version"]] * 2
    saved = stored(api, agent)
    mine = {"name": "renamed", "sandbox": theirs["sandbox"] | {"env": {"ADDED": "1", "KEPT": "a\r\nb"}}}
    assert saved == theirs | mine | {"version": 4, "updated_at": saved["updated_at"]}


def test_when_two_tabs_change_one_setting_the_later_must_choose(page, api):
    agent = scripted_agent(api, instruction="Be kind.")
    edit(page, api, agent)
    other = second_tab(page, api)
    for tab, name, instruction in [(page, "mine", "Be brief."), (other, "theirs", "Be formal.")]:
        box(tab, "Name").fill(name)
        box(tab, "Instruction").fill(instruction)
    button(other, "Save").click()
    expect_saved(other, 2)
    # The draft must remember what it was made against.
    page.on("dialog", lambda prompt: prompt.accept())
    page.reload()

    dialog = page.get_by_role("dialog")
    double_click(button(page, "Save"), between=lambda: expect(dialog).to_be_visible())
    expect(dialog.locator("del")).to_have_text(["theirs", "Be formal."])
    expect(dialog.get_by_role("radio", checked=True)).to_have_count(0)
    assert_accessible(page)
    dialog.get_by_role("group", name="Name").get_by_label("Keep theirs").check()
    dialog.get_by_role("group", name="Instruction").get_by_label("Use mine").check()
    button(dialog, "Save").click()
    expect_saved(page, 3)
    assert [stored(api, agent)[name] for name in ("name", "instruction")] == ["theirs", "Be brief."]


def test_unsaved_edits_outlast_leaving_and_go_only_when_discarded(page, api):
    agent = scripted_agent(api)
    edit(page, api, agent)
    box(page, "Instruction").fill("尚未保存")
    link(page, "Agents").click()
    expect(page.locator(".toast")).to_contain_text("not saved")
    expect(page.get_by_role("list", name="Agents")).to_contain_text("Unsaved changes")
    link(page, "nightly").click()
    link(page, "Continue editing").click()
    expect(box(page, "Instruction")).to_have_value("尚未保存")

    with page.expect_event("dialog") as closing:
        page.close(run_before_unload=True)
    closing.value.dismiss()
    button(page, "Cancel").click()
    button(page, "Discard").click()
    link(page, "Edit").click()
    expect(box(page, "Instruction")).to_have_value("")
    assert stored(api, agent)["version"] == 1


def test_what_is_typed_during_a_save_is_kept_and_a_lost_reply_makes_one_version(page, api):
    agent = scripted_agent(api)
    edit(page, api, agent)
    box(page, "Instruction").fill("First.")
    lost = Held(page, "/v1/agents/", "PATCH")
    button(page, "Save").click()
    lost.lose_reply()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")

    slow = Held(page, "/v1/agents/", "GET")
    button(page, "Save").click()
    slow.wait()
    box(page, "Instruction").fill("First. Second.")
    slow.release()
    expect_saved(page, 2)
    link(page, "Continue editing").click()
    button(page, "Save").click()
    expect_saved(page, 3)
    assert stored(api, agent)["instruction"] == "First. Second."


def test_a_new_agent_whose_reply_was_lost_is_not_called_a_failure(page, api):
    visit(page, api, "#/agents/new")
    lost = Held(page, "/v1/agents$", "POST")
    page.keyboard.type("helper\n")
    lost.lose_reply()
    expect(page.get_by_role("alert")).to_contain_text("it may have been saved")
    expect(box(page, "Name")).to_have_value("helper")
    assert len(api.items("/v1/agents")) == 1


def test_a_bad_setting_is_named_and_focused_and_a_deleted_skill_can_be_taken_off(page, api):
    skill = api.upload_skill(SKILL)["id"]
    agent = scripted_agent(api, skills=[skill])
    ok(api.delete(f"/v1/skills/{skill}"), 204)
    edit(page, api, agent)
    tick(page, "Skills", "Deleted skill").uncheck()
    for written, problem in [("[{", "this is not JSON"), ('[{"name": "a b", "description": ""}]', "must match")]:
        box(page, "Your own tools").fill(written)
        unfold(page, "Tools")
        button(page, "Save").click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile(f"Your own tools: .*{problem}"))
        expect(box(page, "Your own tools")).to_be_focused()
        expect(box(page, "Your own tools")).to_have_value(written)
    box(page, "Your own tools").fill("")
    button(page, "Save").click()
    expect_saved(page, 2)
    assert stored(api, agent)["skills"] == []


def test_any_two_versions_are_compared_and_a_failed_load_shows_no_old_comparison(page, api):
    rules = "".join(f"Rule {number}.\n" for number in range(20))
    agent = scripted_agent(api, instruction=f"{rules}退款需要 三天。")
    # So many that the first is not among those that come with the page.
    for number in range(20):
        change(api, agent, thinking_enabled=number % 2 == 1)
    change(api, agent, model_id=CHAT)
    change(api, agent, instruction=f"{rules}退款需要 五天。")
    visit(page, api, f"#/agents/{agent}")
    link(page, "Compare versions").click()
    expect(page.locator(".changes dt")).to_have_text(["Instruction"])
    expect(page.locator(".diff mark")).to_have_text([re.compile("^三"), re.compile("^五")])
    expect(page.locator(".diff")).to_contain_text("18 unchanged lines")
    assert_accessible(page)

    failing = Held(page, "/versions/1$")
    source = page.get_by_role("combobox", name="From")
    tab_to(source)
    page.keyboard.press("End")
    failing.fail(503)
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator(".changes")).to_have_count(0)
    expect(source).to_be_focused()
    button(page, "Try again").click()
    expect(page.locator(".changes dt")).to_have_text(["Model", "Instruction"])
    page.reload()
    expect(page.locator(".changes ins").first).to_have_text(CHAT)


def test_a_rollback_undoes_only_what_it_has_shown(page, api):
    agent = scripted_agent(api, instruction="Old.")
    change(api, agent, instruction="New.", name="renamed")
    visit(page, api, f"#/agents/{agent}")
    tab_to(button(page, "Roll back to Version 1"))
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("dt")).to_have_text(["Instruction"])
    change(api, agent, thinking_enabled=False)
    double_click(button(dialog, "Roll back"), between=lambda: expect(dialog).to_contain_text("Someone else changed"))
    expect(dialog.locator("dt")).to_have_text(["Instruction", "Thinking"])
    assert stored(api, agent)["version"] == 3

    tab_to(button(dialog, "Roll back"))
    page.keyboard.press("Enter")
    expect_saved(page, 4)
    expect(page.get_by_role("heading", level=1)).to_be_focused()
    assert [stored(api, agent)[name] for name in ("name", "instruction")] == ["renamed", "Old."]


def test_a_version_is_tried_and_its_session_is_listed_with_the_agent(page, api):
    agent = scripted_agent(api, builtin_tools=[])
    change(api, agent, instruction="Newer.")
    api.create_session(SCRIPTED)
    visit(page, api, f"#/agents/{agent}")
    link(page, "Version 1").click()
    expect(page.locator(".callout")).to_contain_text("The current one is version 2")
    link(page, "Try").click()
    send(page, "试一下")
    session = api.settled(open_session_id(page))
    assert (session["agent_id"], session["agent_version"]) == (agent, 1)

    page.goto(f"{api.url}/console/#/agents/{agent}")
    sessions = page.get_by_role("main").get_by_role("list", name="Sessions").get_by_role("listitem")
    expect(sessions).to_have_text([re.compile("^试一下")])


def test_an_agent_is_edited_and_deleted_by_keyboard_and_leaves_every_tabs_list(page, api):
    agent = scripted_agent(api)
    visit(page, api, "#/agents")
    other = second_tab(page, api)
    expect(link(other, "nightly")).to_be_visible()
    assert_accessible(other)

    press(link(page, "nightly"))
    press(link(page, "Edit"))
    tab_to(box(page, "Name"))
    page.keyboard.type("daily\n")
    expect_saved(page, 2)
    assert stored(api, agent)["name"] == "daily"
    press(button(page, "Delete agent"))
    press(button(page, "Delete"))
    for tab in (page, other):
        expect(tab.get_by_text("No agents yet.")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_be_focused()


def test_a_key_that_only_reads_agents_is_offered_no_change(page, api):
    agent = scripted_agent(api, skills=[api.upload_skill(SKILL)["id"]])
    change(api, agent, instruction="Newer.")
    visit(page, api.with_scopes("agents:read"), f"#/agents/{agent}")
    main = page.get_by_role("main")
    expect(page.locator(".summary")).to_contain_text("Hidden skill")
    expect(link(main, "Version 1")).to_be_visible()
    expect(main.get_by_role("button", name=re.compile("Delete|Roll back"))).to_have_count(0)
    expect(main.get_by_role("link", name=re.compile("Edit|Try|Schedule"))).to_have_count(0)
    expect(main.get_by_role("alert")).to_have_count(0)
    page.goto(f"{page.url}?view=edit")
    expect(main).to_contain_text("This key is not allowed to change agents.")
