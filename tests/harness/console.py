"""The console in a real browser: the fixtures and helpers that its tests share."""

import re
import shutil
from base64 import b64encode
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import pytest
from playwright.sync_api import Browser, Locator, Page, Route, expect, sync_playwright

from harness.client import Client
from harness.environment import ROOT
from harness.waiting import PATIENCE, until

expect.set_options(timeout=PATIENCE * 1000)

AXE = ROOT / "node_modules/axe-core/axe.min.js"
WIDE = (1280, 800)
NARROW = (390, 780)
SCHEMES: tuple[Literal["light", "dark"], ...] = ("light", "dark")


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    """Not of the whole run: while Playwright lives, no other test can start an event loop."""
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "the browser tests need Chromium on PATH"
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """A fresh tab. An uncaught error or a breach of the content security policy, in any tab, fails its test."""
    faults: list[str | None] = []
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        context.on("weberror", lambda fault: faults.append(fault.error.stack))
        context.on("console", lambda line: faults.append(line.text) if "Content Security Policy" in line.text else None)
        yield context.new_page()
    assert not faults


def button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name, exact=True)


def link(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("link", name=name)


def message_box(page: Page) -> Locator:
    return page.get_by_role("textbox", name="Message")


def replies(page: Page) -> Locator:
    return page.locator(".reply .markdown")


def session_titles(page: Page) -> Locator:
    return page.get_by_role("navigation", name="Sessions").locator("bdi")


def enter_key(page: Page, key: str) -> None:
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def visit(page: Page, client: Client, address: str = "", remember: bool = False) -> None:
    """Signs in at an address such as `#/agents`, and waits for its view."""
    page.goto(f"{client.url}/console/{address}")
    page.get_by_label("Remember on this device").set_checked(remember)
    enter_key(page, client.key or "")
    expect(page.locator(".view:not([aria-busy])")).to_be_visible()


def sign_in(page: Page, client: Client, session: str | None = None, remember: bool = False) -> None:
    visit(page, client, f"#/sessions/{session}" if session else "", remember)
    expect(message_box(page)).to_be_visible()


def second_tab(page: Page, client: Client) -> Page:
    """Another tab of the same browser, signed in at the same address."""
    tab = page.context.new_page()
    tab.goto(page.url)
    expect(tab.locator(".shell, .sign-in")).to_be_visible()
    if tab.locator(".sign-in").count():
        enter_key(tab, client.key or "")
    expect(tab.locator(".view:not([aria-busy])")).to_be_visible()
    return tab


def send(page: Page, content: str) -> None:
    message_box(page).fill(content)
    button(page, "Send").click()


def come_back(page: Page) -> None:
    """As when the user returns to the tab, which then looks for news without waiting for its next check."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def open_session_id(page: Page) -> str:
    page.wait_for_url(re.compile("#/sessions/"))
    return page.url.rpartition("/")[2]


class Held:
    """A slow network: requests whose URL matches a regular expression wait until the test decides their fate."""

    def __init__(self, page: Page, pattern: str, method: str | None = None) -> None:
        self.routes: list[Route] = []
        self._page = page
        self._method = method
        self._holding = True
        page.route(re.compile(pattern), self._hold)

    def _hold(self, route: Route) -> None:
        if self._holding and self._method in (None, route.request.method):
            self.routes.append(route)
        else:
            route.fallback()

    def wait(self, count: int = 1) -> None:
        """Until that many are held."""
        # Playwright hands over requests only while it is being called.
        until(lambda: self._page.evaluate("true") and len(self.routes) >= count, "the request")

    def _end(self) -> list[Route]:
        self.wait()
        self._holding = False
        return self.routes

    def release(self) -> None:
        """Lets them through. After this, or either of the next two, later requests pass untouched."""
        for route in self._end():
            route.fallback()

    def fail(self, status: int | None = None, error_type: str = "unavailable") -> None:
        """They never reach the server: the connection breaks, or with a status the API's error comes back."""
        error: dict[str, Any] = {"type": error_type, "message": "Refused.", "details": {}, "request_id": "held"}
        for route in self._end():
            if status:
                route.fulfill(status=status, json={"error": error})
            else:
                route.abort()

    def lose_reply(self) -> None:
        """The server acts on them, and the connection then breaks."""
        for route in self._end():
            route.fetch()
            route.abort()


def double_click(target: Locator, between: Callable[[], object] | None = None) -> None:
    """Two clicks on one spot, whatever is there by the second. `between` is called after the first."""
    target.click(trial=True)
    box = target.bounding_box()
    assert box
    mouse = target.page.mouse
    mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    for count in (1, 2):
        mouse.down(click_count=count)
        mouse.up(click_count=count)
        if between and count == 1:
            between()


def tab_to(target: Locator, key: str = "Tab") -> None:
    """Reaches a control by keyboard alone."""
    expect(target).to_be_visible()
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            return
        target.page.keyboard.press(key)
    raise AssertionError(f"{key} never reaches {target}")


def press(target: Locator, key: str = "Tab") -> None:
    """Reaches a control by keyboard alone, and presses Enter on it."""
    tab_to(target, key)
    target.page.keyboard.press("Enter")


def assert_accessible(page: Page) -> None:
    """axe finds nothing serious in what is on screen, in light or in dark."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text() + ";0")
    for scheme in reversed(SCHEMES):
        page.emulate_media(color_scheme=scheme)
        found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false}).then(all => all.violations)")
        serious = [
            f"{fault['id']}: {node['html']}: {node['failureSummary']}"
            for fault in found
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"]
        ]
        assert not serious, "\n".join([f"in {scheme}:", *serious])


def screenshots(page: Page, path: Path | str) -> None:
    """Saves one picture of what is on screen, wide and narrow, in light and in dark."""
    original = page.viewport_size
    tiles = []
    for scheme in SCHEMES:
        page.emulate_media(color_scheme=scheme)
        for width, height in (WIDE, NARROW):
            page.set_viewport_size({"width": width, "height": height})
            picture = b64encode(page.screenshot(animations="disabled")).decode()
            tiles.append(f'<img src="data:image/png;base64,{picture}">')
    page.emulate_media(color_scheme="light")
    if original:
        page.set_viewport_size(original)
    with page.context.new_page() as sheet:
        sheet.set_content(f'<body style="display:grid;grid:auto/auto auto;gap:8px;background:gray">{"".join(tiles)}')
        sheet.screenshot(path=path, full_page=True)
