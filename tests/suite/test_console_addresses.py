"""What holds at every address of the console: how few requests show it, and that a failed load can be tried again."""

import re

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.console import NARROW, Held, assert_accessible, browser, button, page, session_titles, visit
from harness.receiver import Receiver
from harness.users import put_note, schedule, scripted_agent, upload

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

API = r"/v1/(?!sessions\?order=updated&limit=30$)"
"""Any request to the API but the sidebar's."""


@pytest.fixture
def addresses(api):
    """One of each kind, with words that its view shows once it has loaded."""
    agent = scripted_agent(api, instruction="请用中文回答。")
    for instruction in ("Second.", "Third."):
        ok(api.patch(f"/v1/agents/{agent}", json={"instruction": instruction}))
    timed = schedule(api, agent_id=agent, paused=True).removeprefix("/v1/")
    upload(api, "ada")
    put_note(api, "ada", "likes")
    with Receiver() as receiver:
        webhook = ok(api.post("/v1/webhooks", json={"url": receiver.url}), 201)["id"]
        session = api.create_session(user="ada")
        api.run_turn(session, "季度報告")
        yield {
            "": "What should the agent do?",
            f"?agent={agent}": "nightly",
            f"sessions/{session}": "Done.",
            "agents": "Third.",
            "agents/new": "Create agent",
            f"agents/{agent}": "No session has used this agent yet.",
            f"agents/{agent}?version=1": "请用中文回答。",
            f"agents/{agent}?view=edit": "Saving makes a new version.",
            f"agents/{agent}?view=compare&from=1&to=2": "Second.",
            "schedules": "Sum up the day.",
            timed: "It has not run in the last 30 days.",
            "users": "ada",
            "users/ada": "季度報告",
            "users/ada?tab=notes": "Noted.",
            "users/ada?tab=files": "own.txt",
            "users/ada?tab=usage": "Tokens a day",
            "files": "own.txt",
            f"files?session={session}": "This session has delivered no files.",
            "skills": "No skills yet.",
            "mcp-servers": "No MCP servers yet.",
            "credentials": "No credentials yet.",
            "webhooks": "All events",
            f"webhooks/{webhook}": "Open the session",
            "usage": "Tokens a day",
        }


def test_a_first_load_shows_every_address_with_at_most_five_requests(page, api, addresses):
    visit(page, api, remember=True)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for address, sign in addresses.items():
        page.goto("about:blank")
        asked.clear()
        page.goto(f"{api.url}/console/#/{address}")
        expect(page.get_by_role("main")).to_contain_text(sign)
        expect(session_titles(page)).to_have_count(1)
        expect(page.get_by_role("img", name="Loading")).to_have_count(0)
        if address.startswith("schedules/"):
            # The one request more: the page is whole without it, and then puts a name on the link to its agent.
            expect(page.get_by_text("A new session of nightly")).to_be_visible()
            assert "/v1/agents/" in asked.pop()
        assert len(asked) <= 5, (address, asked)


def test_a_failed_load_is_told_and_tried_again_at_every_address(page, api, addresses):
    visit(page, api)
    main = page.get_by_role("main")
    again = button(main, "Try again")
    for address, sign in addresses.items():
        if not address:
            continue  # It loads nothing until it is used.
        page.evaluate("location.hash = '#/nowhere'")
        expect(main).to_contain_text("There is nothing at this address.")
        page.route(re.compile(API), lambda route: route.abort())
        page.evaluate("address => { location.hash = address }", f"#/{address}")
        expect(main.get_by_role("alert").filter(has_text="cannot be reached")).to_be_visible()
        page.unroute(re.compile(API))
        again.press("Enter")
        expect(main).to_contain_text(sign)
        expect(again).to_have_count(0)


def test_every_address_fits_a_phone_and_axe_finds_nothing_serious(page, api, addresses):
    page.set_viewport_size({"width": NARROW[0], "height": NARROW[1]})
    visit(page, api)
    for address, sign in addresses.items():
        page.evaluate("address => { location.hash = address }", f"#/{address}")
        expect(page.get_by_role("main")).to_contain_text(sign)
        widened = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.className)"
        assert page.locator("html, .topbar, .page, .viewport").evaluate_all(widened) == [], address
        assert_accessible(page)


def test_a_load_that_goes_silent_is_given_up_and_can_be_tried_again(page, api):
    page.clock.install()
    silent = Held(page, "/v1/skills")
    visit(page, api, "#/skills")
    silent.wait()
    page.clock.fast_forward("01:01")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    button(page, "Try again").click()
    silent.wait(2)
    silent.routes.pop(0)
    silent.release()
    expect(page.get_by_text("No skills yet.")).to_be_visible()


def test_an_agent_that_was_deleted_says_so_at_each_of_its_addresses(page, api):
    agent = scripted_agent(api)
    ok(api.delete(f"/v1/agents/{agent}"), 204)
    visit(page, api)
    for query in ("", "?version=1", "?view=compare", "?view=edit"):
        page.goto("about:blank")
        page.goto(f"{api.url}/console/#/agents/{agent}{query}")
        expect(page.get_by_role("alert")).to_contain_text("may have been deleted")
