"""The console on a session that other clients steer, answer and edit, and whose calls run together."""

from playwright.sync_api import expect
from test_console_chat import outcomes, timeline_steps
from test_console_live import allow, prompts, traffic

from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.config import SCRIPTED
from harness.console import browser, button, come_back, page, replies, send, sign_in
from harness.replies import Gate, bash, text, tool

__all__ = ["browser", "page", "traffic"]


def test_a_steer_and_a_queued_message_are_shown_without_a_gap(page, api, model, traffic):
    session = api.create_session()
    gate = Gate()
    model.reply(text("First."), gate, tool("missing"))
    model.reply(text("Steered."))
    last = model.hold(text("Next. "))
    sign_in(page, api, session)
    send(page, "Go")
    expect(replies(page)).to_have_text(["First."])
    ok(api.try_send(session, "Afterwards", if_running="queue"), 202)
    ok(api.try_send(session, "Shorter", if_running="steer"), 202)
    gate.release()
    expect(replies(page)).to_have_text(["First.", "Steered.", "Next."])
    expect(button(page, "Stop")).to_be_visible()
    last.release()
    expect(outcomes(page)).to_have_text(["Completed"] * 2)
    expect(prompts(page)).to_have_text(["Go", "Shorter", "Afterwards"])
    assert traffic == ["POST messages/stream", "GET events/stream?after"]


def test_a_commands_output_and_a_reload_during_it_disturb_nothing(page, api, model):
    session = api.create_session()
    model.reply(text("Running."), bash("echo begun; sleep 600"))
    sign_in(page, api, session)
    send(page, "Go")
    expect(page.locator(".tool")).to_have_count(1)
    with api.follow(session) as stream:
        stream.until("agent.tool_output.delta")
    with page.expect_response("**/events/stream?*"):
        page.reload()
    button(page, "Stop").click()
    expect(outcomes(page)).to_have_text(["Stopped"])
    expect(replies(page)).to_have_text(["Running."])


def test_a_call_that_another_client_answered_is_offered_no_more(page, api, model):
    agent, lookup = Agent(api, model, tools=[LOOKUP], require_approval=["bash"]), tool("lookup")
    agent.turn(lookup, bash("true"))
    sign_in(page, api, agent.id)
    expect(page.get_by_role("textbox", name="Result")).to_be_visible()
    agent.answer(lookup, "Ada")
    expect(page.get_by_text("Result sent: lookup")).to_be_visible()
    expect(page.get_by_role("textbox", name="Result")).to_have_count(0)
    button(allow(page), "Approve").click()
    expect(outcomes(page)).to_have_text(["Completed"])


def test_answers_that_a_reply_skips_are_shown_too(page, api, model):
    agent = Agent(api, model, tools=[LOOKUP], require_approval=["bash"])
    theirs = bash("true")
    agent.turn(theirs, bash("false"), tool("lookup"))
    page.route("**/events/stream?*", lambda route: None)  # The tab's own stream stays open and says nothing.
    sign_in(page, api, agent.id)
    agent.decide(theirs, False)
    button(page, "Send result").click()
    expect(page.get_by_text("Denied: bash")).to_be_visible()
    button(allow(page), "Approve").click()
    expect(outcomes(page)).to_have_text(["Completed"])


def test_a_client_tool_is_approved_and_then_answered(page, api, model):
    agent = Agent(api, model, tools=[LOOKUP], require_approval=["lookup"])
    model.reply(tool("lookup"))
    sign_in(page, api, agent.id)
    send(page, "Go")
    button(page.get_by_role("region", name="Allow lookup?"), "Approve").click()
    page.get_by_role("textbox", name="Result").fill("Ada")
    button(page, "Send result").click()
    expect(outcomes(page)).to_have_text(["Completed"])
    assert [result.content for result in model.requests[1].tool_results] == ["Ada"]


def test_a_waiting_call_on_an_older_page_of_history_is_offered(page, api, model):
    agent = Agent(api, model, tools=[LOOKUP])
    agent.turn(tool("lookup"), *(tool("missing", {"path": str(number)}) for number in range(110)))
    page.route("**/events?*cursor=*", lambda route: None)  # Older pages never come.
    sign_in(page, api, agent.id)
    expect(page.get_by_role("region", name="lookup is waiting for your result")).to_be_visible()


def test_each_sub_agents_calls_are_under_its_task(page, api):
    session = api.create_session(SCRIPTED)
    tasks = [f'tool task {{"prompt": "/bash echo {name}1\\n/bash echo {name}2"}}' for name in "ab"]
    sign_in(page, api, session)
    send(page, f"/{tasks[0]}\n/also {tasks[1]}")
    expect(outcomes(page)).to_have_text(["Completed"])
    for name in "ab":
        calls = page.get_by_role("group", name=f"Sub-agent: /bash echo {name}1").locator("summary code")
        expect(calls).to_have_text([f"echo {name}1", f"echo {name}2"])
    page.get_by_text("Timeline").click()
    expect(timeline_steps(page).filter(has_text="Sub-agent")).to_have_count(2)
    expect(timeline_steps(page).filter(has_text="bash")).to_have_count(4)


def test_a_replaced_turn_and_those_after_it_are_marked(page, api):
    session = api.create_session()
    turns = [api.run_turn(session).id for _ in range(3)]
    sign_in(page, api, session)
    api.send_message(session, "Again", replaces=turns[1])
    come_back(page)
    for _ in ("as it happens", "from the history"):
        expect(outcomes(page)).to_have_count(4)
        marks = page.locator(".turn-end").get_by_text("Replaced").all()
        assert [mark.is_visible() for mark in marks] == [False, True, True, False]
        for part in (prompts(page), page.locator(".reply")):
            assert part.evaluate_all("all => all.map(it => it.matches('.replaced'))") == [False, True, True, False]
        page.reload()


def test_with_no_stream_to_be_had_a_turn_is_sent_plainly_and_shown_from_the_list(page, api, model, traffic):
    refusal = {"error": {"type": "too_many_streams", "message": "Too many streams are open."}}
    page.route(lambda url: "/stream" in url, lambda route: route.fulfill(status=429, json=refusal))
    gate = model.hold()
    sign_in(page, api, api.create_session())
    with page.expect_response("**/events/stream?*"):
        send(page, "Go")
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page)).to_have_text(["Done."])
    assert traffic[:2] == ["POST messages/stream", "POST messages"]
