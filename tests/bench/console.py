"""Whether the console stays responsive in a long session. Measured in Chromium, from its own trace."""

import asyncio
import json
import shutil
from collections.abc import Awaitable
from typing import Any

from playwright.async_api import Browser, Page, async_playwright

from bench.client import Turn
from bench.clients import MyelinClient
from bench.model import Script
from bench.processes import install
from bench.report import Cell, median, now, progress, require, table
from bench.servers import Bench, myelin

TOKEN_PAUSE_MS = 25
KEY_PAUSE_SECONDS = 0.1
TIME_KEYS = """() => {
    window.keyDelays = [];
    addEventListener("keydown", ({timeStamp}) => {
        // A task queued in a frame runs once that frame is painted.
        requestAnimationFrame(() => setTimeout(() => keyDelays.push(performance.now() - timeStamp)));
    });
}"""


async def grown_session(client: MyelinClient, events: int) -> str:
    progress(f"growing a session to {events:,} events")
    session = await client.create_session("vast")
    while events > 0:
        # Two steps of three calls, and a paragraph. The tool does not exist, so no sandbox is needed.
        turn = Turn(session, Script(chunks=100, steps=2, calls=3, tool="missing", stamped=False))
        await client.run(turn)
        require("turn.completed" in turn.events, f"a turn ended with {turn.events[-1:]}")
        events -= len(turn.events)
    return session


async def tasks_during(browser: Browser, page: Page, work: Awaitable[object]) -> list[float]:
    """The CPU time, in ms, of each task on the page's main thread: script, style, layout and paint."""
    await browser.start_tracing(page=page, categories=["disabled-by-default-devtools.timeline"])
    await work
    events: list[dict[str, Any]] = json.loads(await browser.stop_tracing())["traceEvents"]
    threads = {(event["pid"], event["tid"]) for event in events if event["args"].get("name") == "CrRendererMain"}
    tasks = [event for event in events if event["name"] == "RunTask" and (event["pid"], event["tid"]) in threads]
    require(tasks, "the trace has no tasks")
    return [task.get("tdur", 0) / 1000 for task in tasks]


async def appears(page: Page, selector: str) -> None:
    """Playwright's own waiting searches the whole page at length, which would count as the console's work."""
    while not await page.evaluate("selector => Boolean(document.querySelector(selector))", selector):
        await asyncio.sleep(0.01)


async def opening_ms(page: Page) -> float:
    began = now()
    await page.reload(wait_until="commit")
    await appears(page, ".turn-end")
    await page.evaluate("new Promise(painted => requestAnimationFrame(() => setTimeout(painted)))")
    return now() - began


async def load_history(page: Page) -> None:
    scroll_up = "document.querySelector('.viewport').scrollTop = 0, document.querySelector('.earlier').hidden"
    while not await page.evaluate(scroll_up):
        await asyncio.sleep(0.05)


async def start_reply(page: Page, tokens: int) -> Script:
    script = Script(chunks=tokens, pause_ms=TOKEN_PAUSE_MS, stamped=False)
    await page.locator("textarea").fill(str(script))
    await page.keyboard.press("Enter")
    await appears(page, ".reply[aria-busy]")
    return script


async def finish_reply(bench: Bench, page: Page, script: Script) -> None:
    await bench.model_request(script, finished=True)
    await appears(page, ".turn-status:not(.busy)")
    words = await page.evaluate("[...document.querySelectorAll('.reply')].at(-1).textContent.trim().split(/\\s+/)")
    require(len(words) == script.chunks, f"{len(words)} of {script.chunks} tokens are shown")


async def key_delays(bench: Bench, page: Page, tokens: int) -> list[float]:
    script = await start_reply(page, tokens)
    await page.evaluate(TIME_KEYS)
    while not (await bench.model_request(script)).ended:
        await page.keyboard.press("a")
        await asyncio.sleep(KEY_PAUSE_SECONDS)
    await finish_reply(bench, page, script)
    return await page.evaluate("keyDelays")


async def measure(bench: Bench, browser: Browser, client: MyelinClient, events: int) -> list[Cell]:
    session, tokens = await grown_session(client, events), bench.options.console_tokens
    async with await browser.new_context() as context:
        page = await context.new_page()
        await page.goto(f"{client.origin}/console/#/sessions/{session}")
        await page.get_by_label("API key").fill(client.key)
        await page.keyboard.press("Enter")
        await appears(page, ".turn-end")
        opening = median([await opening_ms(page) for _ in range(bench.options.rounds)])
        loading = await tasks_during(browser, page, load_history(page))
        script = await start_reply(page, tokens)
        writing = await tasks_during(browser, page, finish_reply(bench, page, script))
        keys = await key_delays(bench, page, tokens)
    return [opening, max(loading), sum(writing) / tokens, max(writing), median(keys), max(keys)]


async def console(bench: Bench) -> None:
    """The console in a short and a long session: opening it, each token of a reply, and typing meanwhile."""
    install("chromium")
    sizes = bench.options.console_events
    async with myelin(bench) as server, async_playwright() as playwright:
        launch = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        async with await launch as browser:
            columns = [await measure(bench, browser, server.client, events) for events in sizes]
    names = [
        "Opening the session, median",
        "Longest task while all the history loads",
        "Main thread, for each token",
        "Longest task during the reply",
        "From a key press to its frame, median",
        "From a key press to its frame, slowest",
    ]
    note = (
        f"In ms. With all the history loaded, a reply of {bench.options.console_tokens:,} tokens arrives in one "
        f"paragraph, a token every {TOKEN_PAUSE_MS} ms. Keys are pressed during a second such reply. Tasks are in CPU "
        "time, and the rest by the clock. Chromium is headless and has no GPU."
    )
    table("The console", ["", *(f"{events:,} events" for events in sizes)], zip(names, *columns, strict=True), note)
