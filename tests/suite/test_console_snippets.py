"""The code that the console shows for a session or an agent is run as it stands, with the real clients."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.config import CHAT
from harness.console import browser, button, page, tab_to, visit
from harness.environment import ROOT
from harness.own_clients import variables
from harness.replies import Reply, text
from harness.waiting import PATIENCE

__all__ = ["browser", "page"]

pytestmark = pytest.mark.serve_only

AWKWARD = """O'Neil's "客服" $(false) `false` \\ ${x} */"""
PYTHON, NODE = [sys.executable, "-c"], ["node", "--input-type=module", "--eval"]
RUNNERS = {
    "curl": ["bash", "-euo", "pipefail", "-c"],
    "Python": PYTHON,
    "TypeScript": NODE,
    "AI SDK": NODE,
    "OpenAI": PYTHON,
    "Anthropic": PYTHON,
}


@pytest.fixture(autouse=True)
def _answering(model):
    model.fallback = lambda _: Reply(text("Heard you."))


def shown(page, client):
    page.get_by_role("tab", name=client).click()
    return page.get_by_role("tabpanel", name=client).inner_text()


def run_all(api, programs):
    """Each must print the agent's reply. The key is all that they are given."""
    environment = variables("", api.key)
    del environment["MYELIN_API"]

    def run(client):
        command = [*RUNNERS[client], programs[client]]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=PATIENCE)

    assert not any(api.key in program for program in programs.values())
    with ThreadPoolExecutor() as pool:
        for client, done in zip(programs, pool.map(run, programs), strict=True):
            assert done.returncode == 0 and "Heard you." in done.stdout, (client, done.stdout, done.stderr)


def two_versions(api, **settings):
    body = {"name": AWKWARD, "model_id": CHAT, "instruction": "First wording.", "builtin_tools": []} | settings
    agent = ok(api.post("/v1/agents", json=body), 201)["id"]
    ok(api.patch(f"/v1/agents/{agent}", json={"instruction": "Second wording."}))
    return agent


@pytest.mark.parametrize(
    ("version", "memory", "clients"),
    [(None, False, RUNNERS), (1, True, RUNNERS), (1, False, ["Anthropic"]), (None, True, ["OpenAI"])],
    ids=["newest", "older with memory", "older", "with memory"],
)
def test_an_agents_snippets_start_its_sessions(page, api, version, memory, clients):
    agent = two_versions(api, memory=memory)
    visit(page, api, f"#/agents/{agent}" + (f"?version={version}" if version else ""))
    expect(page.get_by_role("tab")).to_have_text(list(RUNNERS))
    run_all(api, {client: shown(page, client) for client in clients})

    expected = (agent, "First wording." if version else "Second wording.", "user-123" if memory else None)
    made = [(each["agent_id"], each["instruction"], each["user"]) for each in api.items("/v1/sessions")]
    assert made == [expected] * len(clients)


@pytest.mark.parametrize("of_agent", [False, True], ids=["own settings", "kept to a version"])
def test_a_sessions_snippets_continue_it_and_leave_its_settings(page, api, of_agent):
    settings = {"agent_id": two_versions(api), "agent_version": 1} if of_agent else {"model_id": CHAT}
    # Only OpenAI's differs for an agent's session.
    clients = ["OpenAI"] if of_agent else RUNNERS
    sessions = {client: ok(api.post("/v1/sessions", json=settings | {"user": AWKWARD}), 201) for client in clients}
    visit(page, api, "#/agents")
    programs = {}
    for client, session in sessions.items():
        ok(api.patch(f"/v1/sessions/{session['id']}", json={"title": f"{client} {AWKWARD}"}))
        page.goto(f"{api.url}/console/#/sessions/{session['id']}")
        expect(page.get_by_role("heading", level=1)).to_have_text(f"{client} {AWKWARD}")
        button(page, "Details").click()
        page.get_by_text("Use it from code").click()
        programs[client] = shown(page, client)
    run_all(api, programs)

    assert len(api.items("/v1/sessions")) == len(sessions)
    for before in sessions.values():
        after = api.settled(before["id"])
        assert after | {name: before[name] for name in ("title", "updated_at")} == before | {"status": "COMPLETE"}


def test_a_snippet_is_chosen_and_copied_by_keyboard_and_says_what_its_protocol_cannot_do(page, api):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, api, f"#/agents/{two_versions(api, memory=True)}?version=1")
    tab_to(page.get_by_role("tab", name="curl"))
    for client, limit in [("Anthropic", "cannot name a user"), ("OpenAI", "cannot name a version")]:
        page.keyboard.press("ArrowLeft")
        expect(page.get_by_role("tab", selected=True, name=client)).to_be_focused()
        expect(page.locator(".snippets")).to_contain_text(limit)
    page.keyboard.press("Tab")
    expect(button(page, "Copy code")).to_be_focused()
    page.keyboard.press("Enter")
    assert page.evaluate("navigator.clipboard.readText()") == page.get_by_role("tabpanel").inner_text()
