"""A reply's Markdown in the console: what is formatted, what must stay as written, and what a token costs."""

import json

import pytest
from playwright.sync_api import expect
from test_console_chat import outcomes

from harness.config import ROOMY
from harness.console import NARROW, assert_accessible, browser, button, page, replies, send, sign_in
from harness.replies import Gate, text

__all__ = ["browser", "page"]
pytestmark = pytest.mark.serve_only

ORDINARY = [
    "3~5 days, 100~200 euros",
    "3~~5 天，100~~200 元",
    "~/a and ~/b~",
    "2*3*4 = 24",
    "長*寬*高",
    "(a+b)*(c+d)*e",
    "2**8 and 2**16",
    "*.py, *.js and src/*",
    "src/**/a and lib/**/b",
    "count(*) and count(*)",
    "f(*args) or 2*3",
    "138****5678 和 139****1234",
    "__init__.py and __name__",
    "^_^ yes ^_^",
    r"C:\Users\me\.config\_old\*.txt",
    r"\\server\share",
    r"\d+\.\d+ and \(x\)",
    "handlers[name](event)",
    "[Note]: important",
    "[1]: https://example.com/source",
    ">5 days",
    ">= 3",
    "a &region; b",
    "Use <br> in List<String>",
    "$5 and $6",
]
SENTENCE = "這是一個很長的句子，用來說明這個地區的銷售情況。"


def shown(page, api, model, markdown):
    model.reply(text(markdown))
    sign_in(page, api)
    send(page, "Go")
    expect(outcomes(page)).to_have_text(["Completed"])
    return replies(page)


def test_ordinary_text_keeps_every_character_while_it_is_written_and_after(page, api, model):
    gate = model.hold(text("\n\n".join(ORDINARY) + "\n\n"))
    sign_in(page, api)
    send(page, "Go")
    expect(replies(page).locator("> p")).to_have_text(ORDINARY)
    gate.release()
    expect(outcomes(page)).to_have_text(["Completed"])
    expect(replies(page).locator("> p")).to_have_text([*ORDINARY, "Done."])


def test_marks_that_mean_formatting_still_format(page, api, model):
    reply = shown(page, api, model, r"**a**/**b** 這是**重點**內容 **.env** *one* _two_ ~~gone~~ \*plain\* &lt;")
    expect(reply.locator("strong")).to_have_text(["a", "b", "重點", ".env"])
    expect(reply.locator("em")).to_have_text(["one", "two"])
    expect(reply.locator("del")).to_have_text("gone")
    expect(reply).to_contain_text("*plain* <")


def test_lists_tables_and_links_lose_nothing(page, api, model):
    blocks = [
        "2024. Sold\n1999. Bought",
        "| Sign | Means |\n|---|---|\n| `a|b` | either |\n| x | y | z |\n| one<br>two | |",
        "[named](https://example.com/?a=1&amp;b=2) https://example.com/?c=3&amp;d=4 https://example.com/?e=5&copy=6",
        "See [the report](outputs/report.pdf).",
        "curl \\\n--silent",
    ]
    reply = shown(page, api, model, "\n\n".join(blocks))
    assert reply.locator("li").evaluate_all("items => items.map(item => item.value)") == [2024, 1999]
    assert reply.locator("td").all_inner_texts() == ["a|b", "either", "x", "y | z", "one\ntwo", ""]
    queries = reply.locator("a").evaluate_all("links => links.map(link => link.search)")
    assert queries == ["?a=1&b=2", "?c=3&d=4", "?e=5&copy=6"]
    assert reply.locator("> p").all_inner_texts()[-2:] == ["See the report (outputs/report.pdf).", "curl \\\n--silent"]


def test_a_reply_that_is_json_is_shown_as_it_was_written(page, api, model):
    document = json.dumps({"path": "a\\b", "note": "*not* emphasis"}, indent=2)
    assert shown(page, api, model, document).locator("pre").text_content() == document


def test_a_chinese_sentence_in_a_table_has_room_on_a_phone(page, api, model):
    page.set_viewport_size({"width": NARROW[0], "height": NARROW[1]})
    table = f"| 地區 | 金額 | 說明 | 建議 |\n|---|---|---|---|\n| 北區與東區 | 17 | {SENTENCE} | {SENTENCE} |"
    cells = shown(page, api, model, f"{table}\n\n- [x] 完成\n\n```\n{'long ' * 60}\n```").locator("td")
    lines = cells.evaluate_all("""cells => cells.map(cell => {
        const range = new Range();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })""")
    assert lines[:2] == [1, 1]
    assert len(SENTENCE) / max(lines) >= 8
    assert page.get_by_role("region", name="Conversation").evaluate("view => view.scrollWidth <= view.clientWidth")
    assert_accessible(page)


def test_a_long_block_is_whole_at_the_end_and_a_selection_survives_the_writing(page, api, model):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    lines = [f"line {number}\n" for number in range(900)]
    gates = [Gate(), Gate()]
    model.reply(text("Keep this"), gates[0], text(f" in view.\n\n```sh\n{''.join(lines)}"), gates[1], text("end\n```"))
    sign_in(page, api, api.create_session(ROOMY))
    send(page, "Go")
    replies(page).get_by_text("Keep this").select_text()
    gates[0].release()
    expect(replies(page).locator("pre").last).to_contain_text("line 899")
    assert "\n".join(replies(page).locator("pre").all_text_contents()).split() == "".join(lines).split()
    gates[1].release()
    expect(outcomes(page)).to_have_text(["Completed"])
    assert page.evaluate("String(getSelection())").startswith("Keep this")
    button(page, "Copy code").click()
    assert page.evaluate("navigator.clipboard.readText()") == "".join(lines) + "end"
