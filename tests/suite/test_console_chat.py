"""A conversation in the console, in a real browser."""

from playwright.sync_api import expect

from harness.console import (
    browser,
    button,
    come_back,
    message_box,
    open_session_id,
    page,
    replies,
    send,
    session_titles,
    sign_in,
)
from harness.replies import Cut, Gate, Usage, bash, text, thinking, tool

__all__ = ["browser", "page"]

SALES = "region,amount\n北區,10\n南區,5\n北區,7\n"
TOTAL = """awk -F, 'NR > 1 {t[$1] += $2} END {for (r in t) print r "," t[r]}' inputs/sales.csv >> outputs/summary.csv"""

HOSTILE = """<script>window.ran = true</script>

<img src="x" onerror="window.ran = true">

Inline <svg onload="window.ran = true"> and &lt;b&gt;entities&lt;/b&gt;.

[plain](javascript:window.ran=true) [cased](JaVaScRiPt:window.ran=true) [coded](&#106;avascript:window.ran=true)
[data](data:text/html,hello) <javascript:window.ran=true> [by reference][r] [relative](#/usage)

![beacon](http://127.0.0.1:9/beacon.png)

[r]: javascript:window.ran=true
"""


def attach(page, name, content):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files({"name": name, "mimeType": "application/octet-stream", "buffer": content})
    expect(button(page, f"Remove {name}")).to_be_visible()


def download(page, name):
    with page.expect_download() as started:
        button(page, f"Download {name}").click()
    assert started.value.suggested_filename == name
    return started.value.path().read_bytes()


def outcomes(page):
    return page.locator(".turn-end summary strong")


def timeline_steps(page):
    return page.get_by_role("region", name="Timeline").locator("ol .clip")


def test_attach_watch_reload_approve_download_and_stop(page, api, model):
    first, second = Gate(), Gate()
    parts = [thinking("先看欄位。"), text("我會"), first, text("按地區"), second, text("加總。"), bash(TOTAL)]
    model.reply(*parts, usage=Usage(1000, 20))
    model.reply(text("**結論：**北區最高。"), usage=Usage(1100, 9, cached=1000))
    sign_in(page, api)
    page.get_by_label("Ask before commands").check()
    attach(page, "sales.csv", SALES.encode())
    send(page, "統計各地區的銷售額")

    expect(replies(page)).to_have_text(["我會"])
    page.reload()
    expect(replies(page)).to_have_text(["我會"])
    first.release()
    expect(replies(page)).to_have_text(["我會按地區"])
    second.release()

    question = page.get_by_role("region", name="Allow bash?")
    expect(question).to_contain_text(TOTAL)
    page.reload()
    button(question, "Approve").click()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(question).to_have_count(0)
    expect(page.get_by_role("article", name="You")).to_have_count(1)
    expect(replies(page)).to_have_text(["我會按地區加總。", "結論：北區最高。"])
    assert sorted(download(page, "summary.csv").decode().splitlines()) == ["北區,17", "南區,5"]

    expect(page.get_by_text("先看欄位。")).to_be_hidden()
    page.get_by_text("Thinking", exact=True).click()
    expect(page.get_by_text("先看欄位。")).to_be_visible()
    page.get_by_text("2,100 tokens in (1,000 cached), 29 out").click()
    expect(timeline_steps(page)).to_contain_text(["Queue", "Model", "Waiting", "bash", "Model"])

    gate = model.hold(text("這會很久"))
    send(page, "再算一次")
    expect(replies(page).last).to_have_text("這會很久")
    button(page, "Stop").click()
    expect(outcomes(page)).to_have_text(["Completed", "Stopped"])
    expect(replies(page)).to_have_text(["我會按地區加總。", "結論：北區最高。", "這會很久"])
    gate.wait_hung_up()
    assert api.session(open_session_id(page))["status"] == "CANCELLED"


def test_a_reload_after_earlier_steps_and_a_retry_repeats_nothing(page, api, model):
    gate = Gate()
    model.reply(text("Step one."), tool("missing"))
    model.reply(text("A false start"), gate, Cut.DROP)
    last = model.hold(text("Step two. "))
    sign_in(page, api)
    send(page, "Go")
    expect(replies(page)).to_have_text(["Step one.", "A false start"])
    gate.release()
    expect(replies(page)).to_have_text(["Step one.", "Step two."])

    message_box(page).fill("Not sent yet")
    page.reload()
    expect(replies(page)).to_have_text(["Step one.", "Step two."])
    expect(message_box(page)).to_have_value("Not sent yet")
    last.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Step one.", "Step two. Done."])
    expect(page.locator(".tool")).to_have_count(1)
    page.get_by_text("Timeline").click()
    expect(timeline_steps(page)).to_contain_text(["Queue", "Model", "missing", "Model"])


def test_a_stream_that_the_server_closes_is_resumed(page, deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"stream_seconds": 1})))
    gate = model.hold(text("Half. "))
    sign_in(page, api)
    with page.expect_request(lambda request: "/events/stream?after=" in request.url):
        send(page, "Go")
        expect(replies(page)).to_have_text(["Half."])
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Half. Done."])


def test_turns_sent_by_another_client_while_offline_appear_once(page, api, model):
    session = api.create_session()
    sign_in(page, api, session)
    page.context.set_offline(True)
    come_back(page)
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    for number in ("One", "Two"):
        model.reply(text(number))
        api.run_turn(session)
    model.hold(text("Three"))
    api.send_message(session)
    page.context.set_offline(False)
    expect(replies(page)).to_have_text(["One", "Two", "Three"])
    expect(button(page, "Stop")).to_be_visible()


def test_a_denial_and_a_clients_result_reach_the_model(page, api, model):
    lookup = {"name": "lookup", "description": "Finds an order.", "input_schema": {"type": "object"}}
    session = api.create_session(tools=[lookup], require_approval=["bash"])
    model.reply(bash("rm -r inputs"), tool("lookup", {"order": 7}))
    sign_in(page, api, session)
    send(page, "Go")
    page.get_by_label("Reason for denying").fill("Keep them")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Denied: bash")).to_be_visible()
    page.reload()
    expect(page.get_by_text("Denied: bash")).to_be_visible()
    page.get_by_role("textbox", name="Result").fill("Shipped")
    button(page, "Send result").click()
    expect(outcomes(page)).to_have_text(["Completed"])
    denial, result = model.requests[1].tool_results
    assert "Keep them" in denial.content
    assert result.content == "Shipped"


def test_markup_from_a_model_a_user_or_a_file_name_stays_text(page, api, model):
    markup = "<img src=x onerror=window.ran=true>"
    model.reply(thinking(HOSTILE), bash(f"echo '{markup}' | tee 'outputs/{markup}.html'"))
    model.reply(text(HOSTILE))
    sign_in(page, api)
    send(page, markup)
    expect(outcomes(page)).to_have_text(["Completed"])
    page.locator(".thinking summary").click()
    page.locator(".tool summary").click()
    expect(page.locator(".tool pre").last).to_have_text(markup)
    expect(page.locator(".file bdi")).to_have_text(f"{markup}.html")
    expect(session_titles(page)).to_have_text([markup])

    reply = replies(page).last
    expect(reply).to_contain_text("<script>window.ran = true</script>")
    expect(reply).to_contain_text("<b>entities</b>")
    for label in ("plain", "cased", "coded", "data", "relative"):
        reply.get_by_text(label, exact=True).click()
    expect(page.locator(".shell script, .main img, .markdown svg, .markdown b")).to_have_count(0)
    assert reply.locator("a").evaluate_all("links => links.map(a => a.href)") == ["http://127.0.0.1:9/beacon.png"]
    assert page.evaluate("window.ran") is None


def test_markdown_is_rendered(page, api, model):
    table = "| 地區 | 金額 |\n|---|--:|\n| 北區 | 17 |"
    model.reply(text(f"# 報告\n\n**注意：**見 https://example.com，謝謝\n\n3. `a<b`\n\n{table}\n\n```sh\nls\n```"))
    model.reply(text(">" * 20_000))
    sign_in(page, api)
    send(page, "Go")
    expect(outcomes(page)).to_have_count(1)
    reply = replies(page).first
    expect(reply.get_by_role("heading")).to_have_text("報告")
    expect(reply.locator("strong")).to_have_text("注意：")
    expect(reply.get_by_role("link")).to_have_attribute("href", "https://example.com")
    expect(reply.locator("ol[start='3'] code")).to_have_text("a<b")
    expect(reply.get_by_role("cell")).to_have_text(["北區", "17"])
    expect(reply.locator("pre")).to_have_text("ls")

    send(page, "Nest too deeply for the lexer")
    expect(outcomes(page)).to_have_count(2)
    assert replies(page).last.text_content() == ">" * 20_000


def test_the_enter_that_picks_a_candidate_does_not_send(page, api):
    session = api.create_session()
    sign_in(page, api, session)
    expect(message_box(page)).to_be_focused()
    keyboard = page.context.new_cdp_session(page)
    enter = {"type": "rawKeyDown", "key": "Enter", "code": "Enter"}

    keyboard.send("Input.imeSetComposition", {"text": "ni hao", "selectionStart": 6, "selectionEnd": 6})
    keyboard.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 13})
    keyboard.send("Input.insertText", {"text": "你好"})
    # Safari ends the composition first, and marks the key by its code alone.
    keyboard.send("Input.dispatchKeyEvent", enter | {"windowsVirtualKeyCode": 229})
    page.keyboard.press("Shift+Enter")
    page.keyboard.insert_text("世界")
    page.keyboard.press("Enter")

    expect(outcomes(page)).to_have_text(["Completed"])
    assert [event["content"] for event in api.events(session) if event["type"] == "user.message"] == ["你好\n世界"]


def test_unfolding_a_call_does_not_scroll_it_away(page, api, model):
    model.reply(text("A line.\n\n" * 40), tool("missing", {"content": "line\n" * 100, "more": "line\n" * 100}))
    sign_in(page, api)
    send(page, "Go")
    expect(outcomes(page)).to_be_in_viewport()
    page.locator(".tool summary").click()
    expect(button(page, "Jump to the latest")).to_be_visible()
    expect(page.locator(".tool summary")).to_be_in_viewport()
    button(page, "Jump to the latest").click()
    expect(outcomes(page)).to_be_in_viewport()
