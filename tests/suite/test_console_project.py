"""The console's pages about a project's resources."""

import re

import pytest
from playwright.sync_api import expect
from standardwebhooks import Webhook

from harness.agent import Agent
from harness.client import ok
from harness.config import CHAT, PRICED
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    come_back,
    double_click,
    link,
    open_session_id,
    page,
    replies,
    second_tab,
    send,
    tab_to,
    visit,
)
from harness.mcp_mock import McpMock, register
from harness.receiver import HangUp, Receiver, Reply
from harness.replies import Usage, bash, text
from harness.users import put_note, upload
from harness.waiting import until

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

SKILL = b"---\nname: tidy-tables\ndescription: Tidies tables.\n---\nSort the rows.\n"
TOKEN = "T0k3n9f8e7d6c5b4a"
KINDS = ("sessions", "files", "skills", "mcp_servers", "credentials", "webhooks", "users", "notes")


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


def rows(page):
    return page.locator("main .resources > li")


def names(page):
    return rows(page).locator(".row-name bdi")


def go(page, address):
    page.evaluate("address => { location.hash = address }", address)


def type_into_fields(page, first, *others):
    page.keyboard.insert_text(first)
    for value in others:
        page.keyboard.press("Tab")
        page.keyboard.insert_text(value)


def chosen_file(name, content):
    return {"name": name, "mimeType": "text/plain", "buffer": content}


def add_credential(api, receiver, name="git"):
    body = {"name": name, "host": f"127.0.0.1:{receiver.port}", "header": "Authorization", "value": "Bearer x"}
    return ok(api.post("/v1/credentials", json=body), 201)


def subscribe(api, url):
    return ok(api.post("/v1/webhooks", json={"url": url}), 201)


def all_that_is_kept(page):
    """The page's markup, what is in its fields, and the browser's storage."""
    fields = "[...document.querySelectorAll('input, textarea')].map(field => field.value)"
    return page.content() + page.evaluate(f"JSON.stringify([{fields}, localStorage, sessionStorage, location.href])")


def test_a_list_is_fetched_a_page_at_a_time_and_each_failed_load_can_be_tried_again(page, api):
    for number in range(31):
        api.upload(f"{number}.txt", b"x")
    first = Held(page, "/v1/files")
    visit(page, api, "#/files")
    first.fail()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.get_by_text("No files yet")).to_have_count(0)
    button(page, "Try again").click()
    expect(rows(page)).to_have_count(30)

    second = Held(page, "/v1/files.*cursor=")
    button(page, "Show more").click()
    second.fail(503)
    expect(rows(page)).to_have_count(30)
    button(page, "Try again").click()
    expect(rows(page)).to_have_count(31)


def test_what_is_deleted_leaves_the_list_in_every_tab_even_if_its_page_was_left_meanwhile(page, api, dialog):
    ids = {name: api.upload(name, b"x")["id"] for name in ("a", "b", "c")}
    visit(page, api, "#/files")
    other = second_tab(page, api)
    expect(names(other)).to_have_text(["c", "b", "a"])

    slow = Held(page, "/v1/files/", "DELETE")
    double_click(button(page, "Delete c"))
    double_click(button(dialog, "Delete"))
    slow.wait()
    go(page, "#/skills")
    expect(page.get_by_text("No skills yet.")).to_be_visible()
    page.go_back()
    expect(names(page)).to_have_text(["c", "b", "a"])
    slow.release()
    expect(names(page)).to_have_text(["b", "a"])
    expect(names(other)).to_have_text(["b", "a"])
    assert len(slow.routes) == 1

    button(page, "Delete b").click()
    ok(api.delete(f"/v1/files/{ids['b']}"), 204)
    button(dialog, "Delete").click()
    expect(names(page)).to_have_text(["a"])

    ok(api.delete(f"/v1/files/{ids['a']}"), 204)
    come_back(page)
    expect(page.get_by_text("No files yet.")).to_be_visible()


def test_a_read_only_key_sees_everything_in_plain_words_and_is_offered_no_change(page, api, receiver):
    api.upload_skill(SKILL)
    register(api, "docs", receiver.url)
    add_credential(api, receiver)
    webhook = subscribe(api, receiver.url)
    upload(api, "ada", bytes(123_456))
    put_note(api, "ada", "likes")
    api.run_turn(api.create_session(user="ada"))
    visit(page, api.with_scopes(*(f"{kind}:read" for kind in KINDS)), "#/usage")
    main = page.get_by_role("main")
    for address, sign in {
        "skills": "Tidies tables.",
        "mcp-servers": "docs",
        "credentials": "as Authorization",
        "webhooks": "All events",
        f"webhooks/{webhook['id']}": "Open the session",
        "files": "120.6 KiB",
        "users/ada": "Hello",
        "users/ada?tab=notes": "Noted.",
    }.items():
        go(page, f"#/{address}")
        expect(main).to_contain_text(sign)
        offered = main.locator("button:visible, a.button").evaluate_all(
            "all => all.map(it => it.ariaLabel ?? it.innerText)"
        )
        assert not [name for name in offered if not name.startswith(("Copy", "Download", "Read", "Filter", "Refresh"))]
        assert not re.search(r"_[0-9a-f]{32}|turn\.\w|123,?456", main.inner_text())


def test_a_skill_is_uploaded_used_and_deleted(page, api, model, dialog):
    visit(page, api, "#/skills")
    button(page, "Upload skill").click()
    dialog.get_by_label("File").set_input_files(chosen_file("SKILL.md", b"No."))
    button(dialog, "Upload").click()
    expect(dialog.get_by_role("alert")).to_be_visible()
    dialog.get_by_label("File").set_input_files(chosen_file("SKILL.md", SKILL))
    double_click(button(dialog, "Upload"))
    expect(rows(page)).to_contain_text(["Tidies tables."])

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(page, "Copy the id of tidy-tables").click()
    assert [page.evaluate("navigator.clipboard.readText()")] == [skill["id"] for skill in api.items("/v1/skills")]

    link(page, "New session").click()
    button(page, "Choose skills").click()
    dialog.get_by_label("tidy-tables").check()
    button(dialog, "Done").click()
    send(page, "Tidy up")
    expect(replies(page)).to_have_text(["Done."])
    expect(page.get_by_role("article", name="You")).to_contain_text("tidy-tables")
    assert "Tidies tables." in model.requests[0].texts("user")[-1]

    go(page, "#/skills")
    button(page, "Delete tidy-tables").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No skills yet.")).to_be_visible()
    assert api.items("/v1/skills") == []


def test_an_mcp_servers_headers_are_rotated_and_its_url_kept_or_changed(page, api, dialog, cleanup):
    server = cleanup.enter_context(McpMock({"search": lambda _: "Found."}))
    visit(page, api, "#/mcp-servers")
    button(page, "Add server").click()
    dialog.get_by_label("Name").fill("tickets")
    dialog.get_by_label("URL").fill(f"{server.url}?token={TOKEN}")
    for name in ("x-token", "X-Token"):
        button(dialog, "Add header").click()
        type_into_fields(page, name, "old:secret")
    button(dialog, "Add").click()
    expect(dialog.get_by_role("alert")).to_have_text("The header X-Token is there twice. Remove one.")
    assert_accessible(page)
    button(dialog, "Remove header").last.click()
    button(dialog, "Add").click()
    expect(rows(page)).to_contain_text(["Headers: x-token"])

    button(page, "Edit tickets").click()
    assert TOKEN not in all_that_is_kept(page)
    dialog.get_by_label("Header value").fill("new:secret")
    button(dialog, "Save").click()
    expect(dialog).to_have_count(0)
    assert ":secret" not in all_that_is_kept(page)
    [stored] = api.items("/v1/mcp_servers")
    assert stored["url"] == f"{server.url}?token={TOKEN}"

    button(page, "Edit tickets").click()
    dialog.get_by_label("New URL").fill(server.url)
    dialog.get_by_label("Header value").fill("newest")
    button(dialog, "Save").click()
    expect(rows(page).locator(".url")).to_have_text(server.url)

    link(page, "New session").click()
    page.get_by_text("More settings").click()
    page.get_by_label("tickets").check()
    send(page, "Hello")
    expect(replies(page)).to_have_text(["Done."])
    assert api.session(open_session_id(page))["mcp_servers"] == [stored["id"]]
    assert {request.headers["x-token"] for request in server.requests} == {"newest"}


def test_secrets_in_the_urls_of_mcp_servers_and_webhooks_are_hidden_until_asked_for(page, api, dialog, receiver):
    shown_as = {
        f"v1/mcp?api_key={TOKEN}": "v1/mcp?***",
        f"mcp?{TOKEN}": "mcp?***",
        f"hooks/{TOKEN}/my-app": "hooks/***/my-app",
        f"mcp;key={TOKEN}": "***",
        "token/opensesame/mcp": "token/***/mcp",
        f"mcp#{TOKEN}": "mcp",
    }
    for path in reversed(shown_as):
        register(api, "docs", receiver.url + path)
        webhook = subscribe(api, receiver.url + path)
    masked = [receiver.url + path for path in shown_as.values()]
    visit(page, api, "#/mcp-servers")
    expect(page.locator(".url")).to_have_text(masked)
    assert TOKEN not in all_that_is_kept(page)

    go(page, "#/")
    page.get_by_text("More settings").click()
    expect(page.get_by_text(masked[0])).to_be_visible()
    assert TOKEN not in all_that_is_kept(page)

    go(page, "#/webhooks")
    expect(names(page)).to_have_text(masked)
    assert TOKEN not in all_that_is_kept(page)
    link(page, masked[0]).click()
    button(page, "Delete").click()
    expect(dialog).to_contain_text(masked[0])
    assert TOKEN not in all_that_is_kept(page)
    button(dialog, "Cancel").click()
    button(page, "Show the whole URL").click()
    expect(page.locator(".url")).to_have_text(webhook["url"])


def test_a_credential_is_added_rotated_and_deleted_by_keyboard_and_its_secret_is_never_kept(
    page, api, dialog, receiver
):
    visit(page, api, "#/credentials")
    tab_to(button(page, "Add credential"))
    page.keyboard.press("Enter")
    type_into_fields(page, "git", "*", "Authorization", f"Bearer {TOKEN}")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("Host")
    expect(dialog.get_by_label("Value")).to_have_css("-webkit-text-security", "disc")
    tab_to(dialog.get_by_label("Host"), "Shift+Tab")
    page.keyboard.type(f"127.0.0.1:{receiver.port}\n")
    expect(rows(page)).to_contain_text([f"Sent to 127.0.0.1:{receiver.port} as Authorization"])
    expect(button(page, "Add credential")).to_be_focused()

    tab_to(button(page, "Rotate git"))
    page.keyboard.press("Enter")
    expect(dialog.get_by_label("New value")).to_be_empty()
    with page.expect_request(lambda request: request.method == "PATCH") as sent:
        page.keyboard.type(f"Bearer {TOKEN}2\n")
    assert sent.value.post_data_json["value"] == f"Bearer {TOKEN}2"
    expect(rows(page)).to_contain_text(["Changed"])
    expect(button(page, "Rotate git")).to_be_focused()
    assert TOKEN not in all_that_is_kept(page)
    assert_accessible(page)

    tab_to(button(page, "Delete git"))
    page.keyboard.press("Enter")
    tab_to(button(dialog, "Delete"))
    page.keyboard.press("Enter")
    expect(page.get_by_text("No credentials yet.")).to_be_visible()
    expect(page.locator("main :focus")).to_have_count(1)
    assert api.items("/v1/credentials") == []


def test_a_signing_secret_stays_until_it_is_said_to_be_saved_and_is_then_gone(page, api, dialog, receiver):
    visit(page, api, "#/skills")
    go(page, "#/webhooks")
    button(page, "Add webhook").click()
    dialog.get_by_label("URL").fill(receiver.url)
    dialog.get_by_label("Turn stopped").uncheck()
    slow = Held(page, "/v1/webhooks", "POST")
    double_click(button(dialog, "Add"))
    slow.wait()
    page.go_back()
    expect(dialog).to_have_count(0)
    slow.release()
    secret = dialog.locator("code").inner_text()

    page.mouse.click(5, 5)
    for key in ("Escape", "Escape", "Enter"):
        page.keyboard.press(key)
    button(dialog, "Done").click()
    page.go_forward()
    with page.expect_event("dialog") as leaving:
        page.evaluate("setTimeout(() => location.reload())")
    leaving.value.dismiss()
    expect(dialog.locator("code")).to_have_text(secret)
    assert_accessible(page)

    dialog.get_by_label("I have saved the secret").check()
    button(dialog, "Done").click()
    expect(rows(page)).to_contain_text(["Turn finished"])
    assert secret not in all_that_is_kept(page)
    [webhook] = api.items("/v1/webhooks")
    assert set(webhook["events"]) == {"turn.completed", "turn.failed", "turn.waiting"}
    api.run_turn(api.create_session())
    [request] = receiver.wait_for(1)
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "turn.completed"


def test_a_webhook_that_is_refused_or_whose_reply_is_lost_says_so_and_can_be_added_again(page, api, dialog, receiver):
    visit(page, api, "#/webhooks")
    button(page, "Add webhook").click()
    dialog.get_by_label("URL").fill(receiver.url.replace("//", f"//ada:{TOKEN}@"))
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("no user name or password")
    expect(dialog.get_by_role("alert")).not_to_contain_text(re.compile(f"{TOKEN}|bytes"))

    dialog.get_by_label("URL").fill(receiver.url)
    slow = Held(page, "/v1/webhooks", "POST")
    button(dialog, "Add").click()
    slow.lose_reply()
    expect(dialog.get_by_role("alert")).to_contain_text("delete it and add it again")
    expect(names(page)).to_have_text([receiver.url])

    page.keyboard.press("Enter")
    expect(button(dialog, "Copy the secret")).to_be_focused()
    for key in ("Tab", "Space", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(dialog).to_have_count(0)
    expect(page.locator("main :focus")).to_have_count(1)


def test_deliveries_show_their_outcome_and_its_cause(page, api, dialog, receiver):
    def hang_up(_):
        raise HangUp

    def attempts(count):
        until(lambda: [1 for each in api.items(deliveries) if len(each["attempts"]) >= count], "the attempt")

    receiver.answer = hang_up
    webhook = subscribe(api, receiver.url)
    deliveries = f"/v1/webhooks/{webhook['id']}/deliveries"
    visit(page, api, f"#/webhooks/{webhook['id']}")
    expect(page.get_by_text("Nothing was sent in the last week.")).to_be_visible()
    session = api.create_session()
    api.run_turn(session)
    attempts(1)
    button(page, "Refresh").click()
    expect(rows(page)).to_contain_text("Will try again")
    expect(rows(page)).to_contain_text("The receiver hung up without answering.")

    receiver.answer = lambda _: Reply(204)
    until(lambda: api.items(deliveries)[0]["status"] == "delivered", "the delivery")
    button(page, "Refresh").click()
    expect(rows(page).locator(".badge")).to_have_text("Delivered")
    rows(page).get_by_text("attempts").click()
    expect(rows(page).locator("li").first).to_contain_text("hung up")
    expect(rows(page).locator("li").last).to_contain_text("accepted it with status 204")
    expect(link(page, "Open the session")).to_have_attribute("href", f"#/sessions/{session}")
    assert_accessible(page)

    button(page, "Delete").click()
    button(dialog, "Delete").click()
    expect(page.get_by_text("No webhooks yet.")).to_be_visible()


def test_of_several_uploads_only_the_one_that_failed_is_sent_again(page, api, dialog):
    visit(page, api, "#/files")
    button(page, "Upload files").click()
    large = bytes(5 << 20)
    dialog.get_by_label("Files").set_input_files([chosen_file("large.bin", large), chosen_file("報告.txt", b"small")])
    dialog.get_by_label("User id").fill("a/b")
    broken = Held(page, "/v1/files/uploads")
    button(dialog, "Upload").click()
    broken.fail()
    expect(dialog.get_by_role("alert")).to_contain_text("The upload of large.bin failed")
    expect(names(page)).to_have_text(["報告.txt"])
    button(dialog, "Upload").click()
    expect(dialog).to_have_count(0)
    expect(names(page)).to_have_text(["large.bin", "報告.txt"])
    assert [file["size_bytes"] for file in api.items("/v1/files", user="a/b")] == [len(large), 5]

    with page.expect_download() as download:
        button(page, "Download 報告.txt").click()
    assert download.value.path().read_bytes() == b"small"

    ok(api.delete(f"/v1/files/{api.items('/v1/files')[0]['id']}"), 204)
    button(page, "Download large.bin").click()
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")
    expect(names(page)).to_have_text(["報告.txt"])


def test_files_are_filtered_by_user_or_by_session(page, api, model, dialog):
    agent = Agent(api, model)
    agent.turn(bash("mkdir outputs/q3; echo 1 > outputs/q3/t.csv"))
    ok(api.patch(f"/v1/sessions/{agent.id}", json={"title": "季度 report"}))
    api.create_session()
    upload(api, "王 & co/1")
    visit(page, api, "#/files")
    page.get_by_label("User id").fill("王 & co/1")
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["own.txt"])

    link(page, "Show all files").click()
    expect(names(page)).to_have_count(2)
    button(page, "Filter by session").click()
    expect(dialog.get_by_role("link")).to_have_count(2)
    page.keyboard.type("REPORT")
    expect(dialog.get_by_role("link")).to_have_text(["季度 report"])
    assert_accessible(page)
    tab_to(dialog.get_by_role("link"))
    page.keyboard.press("Enter")
    expect(names(page)).to_have_text(["q3/t.csv"])
    expect(page.get_by_text("Delivered by 季度 report")).to_be_visible()

    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)
    page.reload()
    expect(page.get_by_text("Delivered by a session that was deleted")).to_be_visible()
    expect(names(page)).to_have_text(["q3/t.csv"])


def test_usage_and_cost_are_charted_by_day_and_totalled_by_model(page, api, model):
    for model_id in (CHAT, PRICED[0]):
        model.reply(text("Hi."), usage=Usage(12_000, 340, cached=10_000))
        api.run_turn(api.create_session(model_id))
    visit(page, api, "#/usage")
    tokens = ["1", "12,000", "10,000", "340"]
    by_model = sorted([[CHAT, "No price", *tokens], [PRICED[0], "$0.0141", *tokens]])
    expect(page.get_by_role("cell")).to_have_text([cell for row in by_model for cell in row])
    expect(page.locator(".tiles dd")).to_have_text(["$0.0141", "2", "24,000", "20,000", "680"])
    expect(page.get_by_text("Calls to models without a price are not in it.")).to_be_visible()
    expect(page.get_by_role("img", name="24,000 tokens in, 680 out")).to_have_count(1)
    expect(page.get_by_role("img", name="$0.0141")).to_have_count(1)
    assert_accessible(page)
    page.get_by_label("Period").select_option("7")
    expect(page.get_by_role("img", name="tokens in")).to_have_count(7)


def test_a_report_is_never_shown_under_another_periods_label(page, api):
    days = page.get_by_role("img", name="tokens in")
    visit(page, api, "#/usage")
    expect(days).to_have_count(30)
    slow = Held(page, "/v1/usage")
    page.get_by_label("Period").select_option("90")
    slow.wait()
    expect(days).to_have_count(0)
    slow.fail(503)
    expect(page.get_by_role("alert")).to_contain_text("not available just now")
    expect(days).to_have_count(0)
    button(page, "Try again").click()
    expect(days).to_have_count(90)
