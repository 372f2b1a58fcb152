"""How the console shows a turn: failures, approvals, calls, sub-agents, pictures, typed answers and the timeline."""

import json
import re
from functools import partial

import pytest
from playwright.sync_api import expect
from test_console_chat import outcomes

from harness.config import FORMATS, PRICED, VISION
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    double_click,
    message_box,
    page,
    replies,
    second_tab,
    send,
    sign_in,
    tab_to,
    visit,
)
from harness.media import RED, picture
from harness.parallel import Latch, crew, task
from harness.replies import Cut, Gate, HttpError, Reply, Usage, bash, text, tool

__all__ = ["browser", "page"]
pytestmark = pytest.mark.serve_only

GATEWAY_PAGE = "<html>\n<head><title>502 Bad Gateway</title></head>\n<body><h1>502</h1><hr>nginx</body></html>"
AT_ONCE = {"Retry-After": "0"}


def clipboard(page):
    page.context.grant_permissions(["clipboard-read"])
    return page.evaluate("navigator.clipboard.readText()")


def questions(page):
    return page.get_by_role("region", name="Allow bash?")


def marks(page):
    return page.locator(".tool .mark").evaluate_all("marks => marks.map(mark => mark.ariaLabel)")


def answers(api, session):
    return [event for event in api.events(session) if event["type"] == "user.answer"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_providers_failures_are_told_in_plain_words_and_can_be_retried(page, api, model, model_id):
    model.reply(text("A false start"), Cut.DROP)
    model.fail(429, headers={"Retry-After": "1"})
    model.fail(529, headers=AT_ONCE)
    model.fail(502, GATEWAY_PAGE)
    session = api.create_session(model_id)
    sign_in(page, api, session)
    send(page, "Go")
    failure = page.locator(".failure").last
    expect(failure).to_contain_text("The model did not answer")
    expect(failure).to_contain_text("had an error (502). It said: “502 Bad Gateway”")
    expect(page.locator(".notice")).to_have_text(
        [
            re.compile(r"reply broke off.* Trying again after \d+ ms \(attempt 2\)"),
            re.compile(r"is limiting requests. Trying again after 1\.\d s \(attempt 3\)"),
            re.compile(r"is overloaded. Trying again.* \(attempt 4\)"),
        ]
    )
    expect(replies(page)).to_have_count(0)

    for refusal, words in [
        (HttpError(401, "Incorrect key sk-secret"), "could not sign in to the model's provider"),
        (HttpError(402, "No credit on org_0123456789abcdefghijklmn"), "is at its limit"),
        (HttpError(400, "The `body` is over 5242880 bytes"), "refused this request"),
    ]:
        model.fallback = lambda _, refusal=refusal: refusal
        button(failure, "Retry").click()
        expect(failure).to_contain_text(words)
    expect(failure).to_contain_text("5.0 MiB")
    expect(page.locator(".transcript")).not_to_contain_text(re.compile("<|nginx|model_|sk-secret|org_0|bytes|`"))

    model.fallback = lambda _: Reply(text("At last."))
    double_click(button(failure, "Retry"))
    expect(outcomes(page)).to_have_text(["Failed"] * 4 + ["Completed"])
    expect(replies(page)).to_have_text(["At last."])
    assert [event["content"] for event in api.events(session) if event["type"] == "user.message"] == ["Go"] * 5


def test_a_failed_turn_is_copied_and_edited_by_keyboard(page, api, model):
    model.fail(401)
    session = api.create_session()
    sign_in(page, api, session)
    send(page, "First wording")
    tab_to(button(page, "Copy details"), "Shift+Tab")
    page.keyboard.press("Enter")
    assert all(part in clipboard(page) for part in ("model_auth", session, api.events(session)[-1]["error"]["message"]))
    assert_accessible(page)
    tab_to(button(page, "Edit"), "Shift+Tab")
    page.keyboard.press("Enter")
    expect(message_box(page)).to_have_value("First wording")
    expect(message_box(page)).to_be_focused()
    message_box(page).fill("Second wording")
    page.keyboard.press("Enter")
    expect(outcomes(page)).to_have_text(["Failed", "Completed"])
    assert "First wording" not in json.dumps(model.requests[-1].body)
    expect(page.get_by_text("Replaced").first).to_be_visible()
    expect(button(page.locator(".failure"), "Retry")).to_have_count(0)
    assert_accessible(page)

    tab_to(button(page, "Retry").last, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(outcomes(page)).to_have_count(3)
    tab_to(button(page, "Edit message").last, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(message_box(page)).to_have_value("Second wording")


def test_messages_replies_and_code_are_copied_by_touch(browser, api, model):
    reply = "**Run** this:\n\n```sh\nls\n```"
    model.reply(text(reply))
    with browser.new_context(has_touch=True, is_mobile=True, viewport={"width": 390, "height": 780}) as phone:
        page = phone.new_page()
        sign_in(page, api)
        send(page, "你好")
        expect(outcomes(page)).to_have_text(["Completed"])
        for label, copied in [("Copy message", "你好"), ("Copy reply", reply), ("Copy code", "ls")]:
            assert button(page, label).evaluate("button => button.checkVisibility({opacityProperty: true})")
            button(page, label).tap()
            assert clipboard(page) == copied


def test_a_double_click_on_approve_approves_one_command(page, api, model):
    session = api.create_session(require_approval=["bash"])
    model.reply(bash("echo one"), bash("echo two"))
    model.reply(bash("echo three"))
    sign_in(page, api, session)
    send(page, "Go")
    for count, following in enumerate(["echo two", "echo three"], 1):
        is_shown = partial(expect(questions(page).first).to_contain_text, following)
        double_click(button(page, "Approve").first, between=is_shown)
        expect(button(page, "Approve")).to_be_enabled()
        assert len(answers(api, session)) == count


def test_a_second_press_while_an_approval_is_under_way_or_just_after_approves_nothing_more(page, api, model):
    session = api.create_session(require_approval=["bash"])
    model.reply(bash("echo one"), bash("echo two"))
    sign_in(page, api, session)
    send(page, "Go")
    slow = Held(page, "/approvals")
    tab_to(button(page, "Approve").first, "Shift+Tab")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    slow.release()
    expect(page.get_by_text("Approved: bash")).to_be_visible()
    expect(questions(page)).to_be_focused()
    page.keyboard.press("Enter")
    assert_accessible(page)
    assert len(slow.routes) == len(answers(api, session)) == 1
    tab_to(button(page, "Approve"))
    page.keyboard.press("Enter")
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(message_box(page)).to_be_focused()


def test_an_answer_in_one_tab_closes_the_question_in_the_other_and_a_denial_is_no_failure(page, api, model):
    session = api.create_session(require_approval=["bash"])
    model.reply(bash("false"), bash("rm -r inputs"))
    sign_in(page, api, session)
    send(page, "Go")
    expect(questions(page)).to_have_count(2)
    other = second_tab(page, api)
    button(other, "Approve").last.focus()

    button(page, "Approve").first.click()
    expect(other.get_by_text("Approved: bash")).to_be_visible()
    expect(questions(other)).to_have_count(1)
    page.get_by_label("Reason for denying").fill("Keep them")
    button(page, "Deny").click()
    for tab in (page, other):
        expect(outcomes(tab)).to_have_text(["Completed"])
        expect(questions(tab)).to_have_count(0)
        assert marks(tab) == ["Failed", "Denied"]
    expect(message_box(other)).to_be_focused()
    page.reload()
    page.get_by_text("Denied", exact=True).click()
    expect(page.locator(".tool").last).to_contain_text("Keep them")
    expect(page.locator(".tool").last).not_to_contain_text("error")


def test_a_question_shows_a_long_number_as_it_is_and_warns_that_a_message_skips_its_call(page, api, model):
    order = "12345678901234567891"
    session = api.create_session(tools=[{"name": "refund", "description": "Refunds."}], require_approval=["refund"])
    model.reply(tool("refund", f'{{"order": {order}, "lines": [{order}]}}'))
    sign_in(page, api, session)
    send(page, "Go")
    for _ in ("as it happens", "from the history"):
        expect(page.get_by_role("region", name="Allow refund?").locator("pre")).to_have_text([order, f"[ {order} ]"])
        expect(page.locator(".gist")).to_contain_text(order)
        page.reload()
    warning = page.get_by_text("sending it skips the call")
    message_box(page).fill("Yes, go ahead")
    expect(warning).to_be_visible()
    assert_accessible(page)
    page.get_by_label("When to send").select_option("Queue")
    expect(warning).to_be_hidden()


def test_a_key_that_only_reads_is_offered_no_answer_retry_or_edit(page, api, model):
    session = api.create_session(require_approval=["bash"])
    model.fail(401)
    api.run_turn(session)
    model.reply(bash("ls"))
    api.send_message(session)
    visit(page, api.with_scopes("sessions:read"), f"#/sessions/{session}")
    expect(questions(page)).to_contain_text("someone else has to answer")
    names = page.locator(".transcript button").evaluate_all("all => all.map(one => one.ariaLabel ?? one.textContent)")
    assert set(names) == {"Copy message", "Copy details"}


def test_a_commands_output_is_shown_while_it_runs_and_once_after_a_reload(page, api, model):
    first, second = Latch(), Latch()
    script = rf"printf '\033[32mgreen\033[0m\n10%%\r90%%\n'; {first.wait}; echo 第二; {second.wait}"
    model.reply(bash(script), bash("echo never"))
    sign_in(page, api)
    send(page, "Go")
    output = page.get_by_role("group", name="Output so far")
    expect(output).to_have_text("green 90%")
    page.reload()
    expect(output).to_have_text("green 90%")
    first.release()
    expect(output).to_have_text("green 90% 第二")
    assert_accessible(page)
    button(page, "Stop").click()
    expect(outcomes(page)).to_have_text(["Stopped"])
    expect(output).to_have_count(0)
    assert [mark.split(" after")[0] for mark in marks(page)] == ["Stopped", "Not run"]


def test_a_call_is_shown_while_its_arguments_are_written(page, api, model):
    gate = Gate()
    model.reply(tool("write_file", {"path": "a.txt", "content": "the last words"}), gate)
    sign_in(page, api)
    send(page, "Go")
    expect(page.locator(".call-draft")).to_contain_text(re.compile("write_file.*the last words"))
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(page.locator(".call-draft")).to_have_count(0)
    expect(page.locator(".tool")).to_have_count(1)


def test_sub_agents_that_run_together_make_a_tree_also_across_pages_of_history(page, api, model):
    (left, right), calls = crew(model, 2)
    grandchild, gate = model.branch(), Gate()
    paths = [f"left{number}" for number in range(60)]
    model.reply(*calls)
    left.reply(*(tool("missing", {"path": path}) for path in paths))
    left.reply(gate, tool("missing", {"path": "last"}))
    right.reply(task(grandchild))
    grandchild.reply(tool("missing", {"path": "deep"}))
    sign_in(page, api)
    send(page, "Go")

    def calls_of(script):
        return page.get_by_role("group", name=script.marker).locator("code")

    expect(calls_of(left)).to_have_text(paths)
    expect(page.get_by_role("group", name=right.marker).get_by_role("group").locator("code")).to_have_text(["deep"])
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])

    older = Held(page, "/events.*cursor=")
    page.reload()
    expect(page.get_by_text("A sub-agent that began earlier").first).to_be_attached()
    page.get_by_role("region", name="Conversation").evaluate("viewport => viewport.scrollTop = 0")
    older.release()
    expect(calls_of(left)).to_have_text([*paths, "last"])
    expect(calls_of(right)).to_have_text(["deep"])
    expect(page.get_by_text("A sub-agent that began earlier")).to_have_count(0)


def test_attached_and_delivered_pictures_are_shown_in_place(page, api, model):
    session = api.create_session(VISION[0])
    model.reply(bash("cp inputs/red.png outputs/copy.png"))
    api.run_turn(session, files=[api.upload("red.png", picture(RED), "image/png")["id"]])
    sign_in(page, api, session)
    for name in ("red.png", "copy.png"):
        expect(page.get_by_role("img", name=name)).to_have_js_property("naturalWidth", 64)


def test_a_picture_that_a_tool_showed_the_model_is_shown_under_its_call(page, api, model):
    session = api.create_session(VISION[0])
    model.reply(tool("read_file", {"path": "inputs/red.png"}))
    api.run_turn(session, files=[api.upload("red.png", picture(RED))["id"]])
    first_try = Held(page, "/media/")
    sign_in(page, api, session)
    first_try.fail()
    button(page, "Try again").click()
    expect(page.locator(".call img")).to_have_js_property("naturalWidth", 64)


def test_a_typed_answer_takes_the_place_of_its_json(page, api, model):
    session = api.create_session(output_schema={"type": "object", "required": ["order"]})
    model.reply(text('{"wrong": 1}'))
    model.reply(text('{"order": 12345678901234567891, "days": "*3~5*", "rows": [{"地區": "北區", "price": 1.50}]}'))
    sign_in(page, api, session)
    send(page, "Go")
    for _ in range(2):
        answer = page.get_by_role("region", name="Typed answer")
        expect(answer.locator("dt")).to_have_text(["order", "days", "rows"])
        expect(answer.locator("dd")).to_contain_text(["12345678901234567891", "*3~5*"])
        expect(answer.get_by_role("cell")).to_have_text(["北區", "1.50"])
        expect(replies(page).locator("pre")).to_have_text(['{"wrong": 1}'])
        page.reload()
    expect(answer).to_be_visible()
    assert_accessible(page)


def test_the_timeline_gives_each_steps_own_duration_and_cost(page, api, model):
    (child,), calls = crew(model, 1)
    session = api.create_session(PRICED[0])
    model.fail(500, headers=AT_ONCE)
    model.reply(*calls, usage=Usage(1000, 100))
    child.reply(bash("true"), usage=Usage(2000, 0))
    child.reply(text("Ran."), usage=Usage(3000, 0))
    model.reply(text("Done."), usage=Usage(4000, 0))
    turn = api.run_turn(session)
    sign_in(page, api, session)
    expect(page.locator(".turn-end summary")).to_contain_text("$0.0315")

    first_try = Held(page, "turn_id=")
    tab_to(page.locator(".turn-end summary"), "Shift+Tab")
    page.keyboard.press("Enter")
    first_try.fail()
    button(page, "Try again").click()
    timeline = page.get_by_role("region", name="Timeline")
    labels = ["Queue", "Failed try", "Model", "Sub-agent", "Model", "bash", "Model", "Model"]
    expect(timeline.locator("ol .clip").filter(has_not_text="Pause")).to_have_text(labels)
    steps = timeline.locator("ol li").filter(has_text="Model")
    expect(steps).to_contain_text(["$0.0045", "$0.006", "$0.009", "$0.012"])
    for row, step in zip(steps.all(), turn.of("agent.step"), strict=True):
        number, unit = row.locator(".figure").first.inner_text().split()
        assert float(number) * {"ms": 1, "s": 1000}[unit] == pytest.approx(step["duration_ms"], abs=50 * (unit == "s"))
    expect(timeline).to_contain_text("$0.0315 in all")
    assert_accessible(page)
