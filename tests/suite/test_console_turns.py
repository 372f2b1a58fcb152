"""Taking part in a turn from the console: steering, queueing, stopping, retrying, editing, and keeping up with it."""

import pytest
from playwright.sync_api import expect
from test_console_draft import attach, problem, sent
from test_console_live import BREAKABLE_REPLIES, allow, prompts

from harness.agent import Agent
from harness.client import ok
from harness.console import (
    Held,
    assert_accessible,
    browser,
    button,
    come_back,
    double_click,
    message_box,
    page,
    replies,
    second_tab,
    send,
    session_titles,
    sign_in,
    tab_to,
)
from harness.replies import Gate, bash, text, tool

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

MUTABLE_STREAMS = """
const realFetch = fetch;
window.fetch = async (url, init) => {
  const response = await realFetch(url, init);
  if (!String(url).includes("/stream")) return response;
  let muted = false;
  window.mute = () => muted = true;
  const transform = (chunk, stream) => muted ? new Promise(() => {}) : stream.enqueue(chunk);
  return new Response(response.body.pipeThrough(new TransformStream({transform})), response);
};
"""

# Within one frame, as when a card closes and the turn's next events follow at once.
SHRINK_THEN_GROW = """async () => {
  const card = document.querySelector(".question");
  card.hidden = true;
  document.querySelector(".viewport").scrollTop;
  card.hidden = false;
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
}"""


def pending(page):
    return page.get_by_role("list", name="Pending messages").locator("bdi")


def send_as(page, timing, content):
    page.get_by_label("When to send").select_option(label=timing)
    send(page, content)


def test_messages_typed_during_a_turn_steer_queue_and_interrupt(page, api, model):
    gate = Gate()
    model.reply(text("First."), gate, tool("missing"))
    model.hold(text("Steered. "))
    model.reply(text("Interrupted."))
    model.reply(text("Queued."))
    sign_in(page, api, api.create_session())
    send(page, "Go")
    expect(replies(page)).to_have_text(["First."])
    send_as(page, "Queue", "Afterwards")
    send_as(page, "Steer", "Shorter")
    expect(pending(page)).to_have_text(["Shorter", "Afterwards"])
    assert_accessible(page)
    gate.release()
    expect(replies(page)).to_have_text(["First.", "Steered."])
    expect(pending(page)).to_have_text(["Afterwards"])
    send_as(page, "Interrupt", "Never mind")
    expect(replies(page)).to_have_text(["First.", "Steered.", "Interrupted.", "Queued."])
    expect(prompts(page)).to_contain_text(["Go", "Shorter", "Never mind", "Afterwards"])
    expect(pending(page)).to_have_count(0)


def test_pending_messages_are_shown_in_both_tabs_removed_taken_back_and_given_back_by_stop(page, api, model):
    session = api.create_session()
    model.hold(text("Working. "))
    api.send_message(session)
    for words in ("One", "Two"):
        ok(api.try_send(session, words, if_running="queue"), 202)
    sign_in(page, api, session)
    other = second_tab(page, api)
    attach(page, data=b"1")
    send_as(page, "Queue", "Three")
    expect(pending(other)).to_have_text(["One", "Two", "Three"])
    expect(pending(page)).to_have_text(["One", "Two", "Three"])

    double_click(button(page, "Remove").first, between=lambda: expect(pending(page)).to_have_count(2))
    tab_to(button(page, "Take back and edit").first, "Shift+Tab")
    page.keyboard.press("Enter")
    expect(message_box(page)).to_have_value("Two")
    expect(message_box(page)).to_be_focused()
    expect(pending(other)).to_have_text(["Three"])

    tab_to(button(page, "Stop"))
    page.keyboard.press("Enter")
    expect(message_box(page)).to_have_value("Three\n\nTwo")
    expect(button(page, "Remove data")).to_be_visible()
    expect(message_box(page)).to_be_focused()
    expect(pending(other)).to_have_count(0)
    expect(message_box(other)).to_have_value("")
    page.reload()
    expect(message_box(page)).to_have_value("Three\n\nTwo")


def test_a_message_sent_into_a_turn_that_the_tab_had_not_noticed_waits_for_it(page, api, model):
    session = api.create_session()
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")  # So it does not poll.
    sign_in(page, api, session)
    gate = model.hold(text("Theirs. "))
    api.send_message(session)
    send(page, "Mine")
    expect(replies(page)).to_have_text(["Theirs."])
    expect(pending(page)).to_have_text(["Mine"])
    gate.release()
    expect(replies(page)).to_have_text(["Theirs. Done.", "Done."])


def test_a_failed_turn_is_retried_once_by_a_double_click_and_the_draft_stays(page, api, model):
    session = api.create_session()
    model.fail(401)
    failed = api.run_turn(session, "Go")
    sign_in(page, api, session)
    message_box(page).fill("For later")
    slow = Held(page, "/messages/stream")
    double_click(button(page, "Retry"))
    slow.release()
    expect(replies(page)).to_have_text(["Done."])
    expect(message_box(page)).to_have_value("For later")
    messages = [event for event in api.events(session) if event["type"] == "user.message"]
    assert [message.get("replaces") for message in messages] == [None, failed.id]


def test_retrying_an_earlier_turn_asks_first(page, api, model):
    session = api.create_session()
    for words in ("First", "Second"):
        api.run_turn(session, words)
    model.reply(text("Again."))
    sign_in(page, api, session)
    button(page, "Retry").first.click()
    button(page.get_by_role("dialog", name="Retry this turn?"), "Retry").click()
    expect(replies(page).last).to_have_text("Again.")
    assert "Second" not in "".join(model.requests[-1].texts("user"))


def test_an_earlier_message_is_edited_and_the_draft_that_it_displaced_comes_back(page, api, model):
    session = api.create_session()
    sign_in(page, api, session)
    attach(page, data=b"1")
    send(page, "Frist")
    expect(page.locator(".turn-end")).to_have_count(1)
    message_box(page).fill("For later")
    button(page, "Edit message").press("Enter")
    expect(message_box(page)).to_have_value("Frist")
    expect(message_box(page)).to_be_focused()
    expect(page.locator(".prompt.edited")).to_contain_text("Frist")
    button(page, "Cancel the edit").press("Enter")
    expect(page.locator(".prompt.edited")).to_have_count(0)
    expect(message_box(page)).to_have_value("For later")

    button(page, "Edit message").click()
    expect(message_box(page)).to_have_value("Frist")
    refused = Held(page, "/messages/stream")
    send(page, "First")
    refused.fail(429, "rate_limited")
    expect(problem(page)).to_contain_text("too many requests")
    page.reload()
    expect(message_box(page)).to_have_value("First")
    assert_accessible(page)
    button(page, "Send").click()
    expect(page.locator(".turn-end")).to_have_count(2)
    expect(message_box(page)).to_have_value("For later")
    assert sent(api, session) == [("Frist", ["data"]), ("First", ["data"])]
    assert "Frist" not in "".join(model.requests[-1].texts("user"))


def test_an_edit_asks_for_the_same_typed_answer_or_says_that_it_cannot(page, api, model):
    session = api.create_session()
    for total in (1, 2, 3):
        model.reply(text(f'{{"total": {total}}}'))
    api.run_turn(session, "Theirs", output_schema={"type": "object"})
    sign_in(page, api, session)
    typed = button(page, "Remove the typed answer")
    button(page, "Edit message").click()
    expect(problem(page)).to_contain_text("its schema cannot be read back")
    button(page, "Cancel the edit").click()

    button(page, "Ask for a typed answer").click()
    page.get_by_label("JSON Schema").fill('{"type": "object", "required": ["total"]}')
    button(page, "Done").click()
    send(page, "Mine")
    expect(page.locator(".turn-end")).to_have_count(2)
    page.reload()
    expect(typed).to_have_count(0)
    button(page, "Edit message").last.click()
    expect(typed).to_be_visible()
    message_box(page).fill("Mine, reworded")
    button(page, "Edit message").last.click()
    expect(message_box(page)).to_be_focused()
    expect(message_box(page)).to_have_value("Mine, reworded")
    button(page, "Send").click()
    expect(page.locator(".turn-end")).to_have_count(3)
    assert api.events(session)[-1]["output"] == {"total": 3}


def test_a_stream_that_goes_silent_is_given_up_and_resumed(page, api, model):
    gate = model.hold(text("Half. "))
    session = api.create_session()
    page.add_init_script(MUTABLE_STREAMS)
    page.clock.install()
    sign_in(page, api, session)
    send(page, "Go")
    expect(replies(page)).to_have_text(["Half."])
    page.evaluate("mute()")
    gate.release()
    api.finish(session)
    unanswered = Held(page, "/events/stream")
    page.clock.fast_forward("00:30")
    expect(page.get_by_text("Reconnecting…")).to_be_visible()
    unanswered.wait()
    page.clock.fast_forward("00:30")
    unanswered.wait(2)
    unanswered.routes.pop(0)
    unanswered.release()
    expect(replies(page)).to_have_text(["Half. Done."])
    expect(button(page, "Stop")).to_be_hidden()


def test_a_commands_output_is_shown_once_though_its_turn_is_read_again_from_the_start(page, api, model):
    model.reply(*(tool("task", {"prompt": prompt}) for prompt in "abc"))
    model.reply(bash("echo begun; sleep 600"))
    first, second = model.hold(), model.hold()
    output, finished = page.get_by_role("group", name="Output so far"), page.locator(".mark.good")
    page.add_init_script(BREAKABLE_REPLIES)
    sign_in(page, api, api.create_session())
    send(page, "Go")
    expect(output).to_have_text("begun")

    # With no stream to be had, an event comes from the list, and the stream's cursor is then of no use.
    refusal = {"error": {"type": "too_many_streams", "message": "Too many streams are open."}}
    page.route("**/events/stream?*", lambda route: route.fulfill(status=429, json=refusal))
    page.evaluate("breakReply()")
    first.release()
    expect(finished).to_have_count(1)
    with page.expect_response(lambda response: "/events/stream?turn_id" in response.url and response.ok):
        page.unroute("**/events/stream?*")
    second.release()
    expect(finished).to_have_count(2)
    expect(output).to_have_text("begun")
    page.reload()
    expect(output).to_have_text("begun")


def test_an_approval_reaches_the_other_tab_without_its_asking_and_both_go_on_following(page, api, model):
    agent = Agent(api, model, require_approval=["bash"])
    agent.turn(text("A line.\n\n" * 40), bash("true\n" * 40))
    model.reply(text("More.\n\n" * 40 + "The end."))
    # No timer ever ends a pause between two looks, so only word from the other tab can.
    page.context.add_init_script(
        "const real = setTimeout; setTimeout = (f, ms, ...a) => ms < 1000 ? real(f, ms, ...a) : 0"
    )
    sign_in(page, api, agent.id)
    other = second_tab(page, api)
    expect(button(allow(other), "Approve")).to_be_visible()
    other.evaluate(SHRINK_THEN_GROW)
    expect(button(other, "Jump to the latest")).to_be_hidden()
    expect(button(allow(page), "Approve")).to_be_enabled()
    page.get_by_role("region", name="Conversation").evaluate("viewport => viewport.scrollTop = 0")
    expect(button(page, "Jump to the latest")).to_be_visible()
    button(allow(page), "Approve").evaluate("button => button.click()")  # Without scrolling back to it.
    for tab in (other, page):
        expect(button(tab, "Approve")).to_have_count(0)
        expect(tab.get_by_text("The end.")).to_be_in_viewport()
        expect(button(tab, "Jump to the latest")).to_be_hidden()


def test_a_session_that_is_deleted_elsewhere_says_so_and_leaves_the_list(page, api):
    session = api.create_session()
    sign_in(page, api, session)
    expect(session_titles(page)).to_have_count(1)
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    come_back(page)
    expect(page.get_by_role("alert")).to_contain_text("may have been deleted")
    expect(session_titles(page)).to_have_count(0)
