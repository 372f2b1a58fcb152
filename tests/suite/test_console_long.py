"""A long session in the console: it opens on one page, and a token costs no more at its end than in an empty one."""

import pytest
from playwright.sync_api import expect

from harness.config import ROOMY
from harness.console import browser, button, page, replies, send, sign_in
from harness.replies import Gate, text, tool
from harness.waiting import until

__all__ = ["browser", "page"]
pytestmark = pytest.mark.serve_only

TURNS, CALLS = 25, 97
TOKENS = 4
SHAPES = {
    "paragraphs": ("", "Some **bold** words.\n\n", ""),
    "one paragraph": ("", "some **bold** words ", ""),
    "a list": ("", "- some **bold** words\n", "- "),
    "a table": ("| a | b |\n|---|---|\n", "| some | **bold** |\n", "| "),
    "code": ("```sh\n", "echo some words\n", ""),
}
"""Of a reply: how it begins, what it repeats, and what comes just before the tokens that are counted."""
COUNT_CHANGES = """() => {
    window.changes?.disconnect();
    window.changed = 0;
    const size = node => 1 + (node.querySelectorAll?.("*").length ?? 0);
    window.changes = new MutationObserver(records => records.forEach(({addedNodes, removedNodes}) => {
        window.changed += [...addedNodes, ...removedNodes].reduce((sum, node) => sum + size(node), 1);
    }));
    changes.observe(document, {subtree: true, childList: true, characterData: true, attributes: true});
}"""
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def work_for_tokens(page, model, shape, repeats):
    """Changes to the whole document, and calls of the console's functions, as single tokens end a reply."""
    start, unit, lead = SHAPES[shape]
    gates = [Gate() for _ in range(TOKENS + 1)]
    words = [f"word{number} " for number in range(TOKENS + 1)]
    parts = [text(start + unit * repeats + lead)]
    for word, gate in zip(words, gates, strict=True):
        parts += [text(word), gate]
    model.reply(*parts)

    def wait_for(word):
        page.wait_for_function(
            "word => document.querySelector('.reply[aria-busy] .markdown > :last-child')?.textContent.includes(word)",
            arg=word.strip(),
        )
        page.evaluate(NEXT_FRAME)

    send(page, "Go on")
    wait_for(words[0])
    expect(button(page, "Stop")).to_be_enabled()
    profiler = page.context.new_cdp_session(page)
    profiler.send("Profiler.enable")
    profiler.send("Profiler.startPreciseCoverage", {"callCount": True})
    page.evaluate(COUNT_CHANGES)
    for word, gate in zip(words[1:], gates, strict=False):
        gate.release()
        wait_for(word)
    changes = page.evaluate("changed")
    scripts = profiler.send("Profiler.takePreciseCoverage")["result"]
    profiler.detach()
    gates[-1].release()
    expect(page.locator(".reply[aria-busy], .turn-status.busy")).to_have_count(0)
    (console,) = (script for script in scripts if script["url"].endswith("console.js"))
    return changes, sum(function["ranges"][0]["count"] for function in console["functions"])


def test_a_session_of_5000_events_opens_on_one_page_and_a_token_costs_no_more_with_all_of_it_loaded(page, api, model):
    session = api.create_session(ROOMY)
    for turn in range(TURNS):
        model.reply(*(tool("missing", {"path": f"{turn}.{call}"}) for call in range(CALLS)))
        model.reply(text(f"Answer {turn}"))
        api.send_message(session)
        api.settled(session)
    assert len(api.events(session)) == 5000

    sign_in(page, api, api.create_session(ROOMY))
    at_first = {shape: work_for_tokens(page, model, shape, 2) for shape in SHAPES}

    page.goto(f"{api.url}/console/#/sessions/{session}")
    expect(page.get_by_text(f"Answer {TURNS - 1}")).to_be_in_viewport()
    assert page.locator(".transcript *").count() < 1000

    def scroll_up():
        page.locator(".viewport").evaluate("viewport => viewport.scrollTop = 0")
        return page.locator(".earlier").is_hidden()

    until(scroll_up, "the start of the history", timeout=240)
    assert [reply.strip() for reply in replies(page).all_text_contents()] == [f"Answer {turn}" for turn in range(TURNS)]
    paths = [f"{turn}.{call}" for turn in range(TURNS) for call in range(CALLS)]
    assert page.locator(".tool summary code").all_text_contents() == paths
    expect(page.locator(".tool .mark.bad")).to_have_count(len(paths))

    for shape, (first_changes, first_calls) in at_first.items():
        changes, calls = work_for_tokens(page, model, shape, 1000)
        assert 0 < changes <= 2 * first_changes <= 8 * TOKENS, shape
        assert 0 < calls <= 2 * first_calls, shape
    expect(page.locator(".turn-end").last).to_be_in_viewport()
