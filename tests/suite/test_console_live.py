"""How the console shows a turn from the reply to what it sent."""

import pytest
from playwright.sync_api import expect
from test_console_chat import outcomes

from harness.agent import LOOKUP, Agent
from harness.console import browser, button, message_box, page, replies, send, sign_in
from harness.replies import Gate, bash, text, tool

__all__ = ["browser", "page"]

BREAKABLE_REPLIES = """
const realFetch = fetch;
window.fetch = async (url, init) => {
  const response = await realFetch(url, init);
  if (!String(url).endsWith("/messages/stream")) return response;
  const start = (controller) => window.breakReply = () => controller.error(new TypeError("network error"));
  return new Response(response.body.pipeThrough(new TransformStream({start})), response);
};
"""


@pytest.fixture
def traffic(page):
    """The tab's requests that send, answer or stream, as `POST messages/stream` or `GET events/stream?after`."""
    seen = []

    def note(request):
        route = request.url.partition("/v1/sessions/")[2].partition("/")[2].partition("=")[0]
        if route and (request.method == "POST" or "/stream" in route):
            seen.append(f"{request.method} {route}")

    page.on("request", note)
    return seen


def prompts(page):
    return page.get_by_role("article", name="You")


def allow(page):
    return page.get_by_role("region", name="Allow bash?")


def test_a_first_message_and_a_later_one_are_shown_from_their_replies(page, api, model, traffic):
    sign_in(page, api)
    for count, words in enumerate(["One.", "Two."], 1):
        gate = model.hold(text(f"{words} "))
        send(page, f"Say {words}")
        expect(replies(page).last).to_have_text(words)
        gate.release()
        expect(outcomes(page)).to_have_text(["Completed"] * count)
    expect(prompts(page)).to_have_text(["Say One.", "Say Two."])
    expect(replies(page)).to_have_text(["One. Done.", "Two. Done."])
    assert traffic == ["POST messages/stream"] * 2


def test_turns_that_the_tab_had_not_noticed_come_before_its_own(page, api, model, traffic):
    session = api.create_session()
    page.add_init_script("Object.defineProperty(document, 'hidden', {value: true})")  # So it does not poll.
    sign_in(page, api, session)
    for words in ("One", "Two", "Three"):
        model.reply(text(words))
    for words in ("Theirs", "Theirs too"):
        api.run_turn(session, words)
    send(page, "Mine")
    expect(outcomes(page)).to_have_count(3)
    expect(prompts(page)).to_have_text(["Theirs", "Theirs too", "Mine"])
    expect(replies(page)).to_have_text(["One", "Two", "Three"])
    assert traffic == ["POST messages/stream"]


@pytest.mark.parametrize("accepted", [False, True], ids=["throttled", "failed after accepting"])
def test_after_a_503_the_plain_route_is_used_and_there_is_one_turn(page, api, model, traffic, accepted):
    def fail(route):
        if accepted:
            route.fetch()
        route.fulfill(status=503)

    session = api.create_session()
    sign_in(page, api, session)
    page.route("**/messages/stream", fail)
    send(page, "Only once")
    expect(message_box(page)).to_have_value("")
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Done."])
    assert traffic[:2] == ["POST messages/stream", "POST messages"]
    assert [event["content"] for event in api.events(session) if event["type"] == "user.message"] == ["Only once"]


def test_a_refusal_is_shown_and_not_tried_on_the_plain_route(page, new_project, model, traffic):
    api = new_project(max_running_turns=1)
    gate, busy, session = model.hold(), api.create_session(), api.create_session()
    api.send_message(busy)
    sign_in(page, api, session)
    send(page, "Go")
    expect(page.get_by_role("alert")).to_contain_text("as many sessions at work as it may")
    gate.release()
    api.finish(busy)
    button(page, "Send").click()
    expect(replies(page)).to_have_text(["Done."])
    assert traffic == ["POST messages/stream"] * 2


def test_a_reply_that_breaks_is_resumed_at_its_cursor(page, api, model, traffic):
    first, second = Gate(), Gate()
    model.reply(text("一，"), first, text("二，"), second, text("三。"))
    page.add_init_script(BREAKABLE_REPLIES)
    sign_in(page, api, api.create_session())
    send(page, "Count")
    expect(replies(page)).to_have_text(["一，"])
    page.evaluate("breakReply()")
    first.release()
    expect(replies(page)).to_have_text(["一，二，"])
    second.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["一，二，三。"])
    assert traffic == ["POST messages/stream", "GET events/stream?after"]


def test_a_turn_that_is_handed_off_is_resumed_at_its_cursor(page, deploy, config, new_project, model, traffic):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    model.reply(text("Before."), tool("missing"))
    gate = model.hold(text("After. "))
    sign_in(page, api, api.create_session())
    send(page, "Go")
    expect(replies(page)).to_have_text(["Before.", "After."])
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Before.", "After. Done."])
    assert traffic == ["POST messages/stream", "GET events/stream?after"]


def test_the_rest_of_a_turn_is_shown_from_the_reply_to_its_last_answer(page, api, model, traffic):
    agent = Agent(api, model, tools=[LOOKUP], require_approval=["bash"])
    model.reply(text("May I?"), tool("lookup"), bash("true"))
    gate = model.hold(text("Thank you. "))
    sign_in(page, api, agent.id)
    send(page, "Go")
    page.get_by_role("textbox", name="Result").fill("Ada")
    button(page, "Send result").click()
    expect(page.get_by_text("Result sent: lookup")).to_be_visible()
    button(allow(page), "Approve").click()
    expect(replies(page)).to_have_text(["May I?", "Thank you."])
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["May I?", "Thank you. Done."])
    expect(page.locator(".tool")).to_have_count(2)
    posts = [request for request in traffic if request.startswith("POST")]
    assert posts == ["POST messages/stream", "POST tool_results/stream", "POST approvals/stream"]
    assert traffic[-1] == posts[-1]


def test_an_approval_that_another_client_gave_first_shows_the_rest_once(page, api, model, traffic):
    agent, call = Agent(api, model, require_approval=["bash"]), bash("true")
    agent.turn(call)
    gate = model.hold(text("Thank you. "))
    page.route("**/events/stream?*", lambda route: None)  # The tab's own stream stays open and says nothing.
    sign_in(page, api, agent.id)
    agent.decide(call, True)
    gate.wait_reached()
    button(allow(page), "Approve").click()
    expect(replies(page)).to_have_text(["Thank you."])
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Thank you. Done."])
    assert traffic == ["GET events/stream?turn_id", "POST approvals/stream"]
