"""The most that a model may say."""

import pytest

from harness.agent import LOOKUP
from harness.bulk import CONTROL, MIB, QUOTE, compact, dense, dense_bytes
from harness.config import ROOMY
from harness.replies import text, thinking, tool
from largest.bodies import END, text_of
from largest.routes import SENDERS, expect, live, pages, queued, read_back, webhooks

REPLY_BYTES = 8 * MIB - 1000
REPLY_VALUES = 100_000
"""The most in a reply's arguments together, or in a typed answer."""
BLOCKS = 256
PIECE = 64 * 1024


def pieces(content):
    return [text(content[start : start + PIECE]) for start in range(0, len(content), PIECE)]


def densest(values=REPLY_VALUES):
    """An object of as many values as it may have, which quotes bring to the size of a reply."""
    items = dense(values - 3)
    return compact({"items": items, "rest": text_of(QUOTE, (REPLY_BYTES - len(compact(items))) // 2 - 100)})


REPLIES = {
    "plain text": lambda: pieces(text_of("x", REPLY_BYTES)),
    "control characters": lambda: pieces(text_of(CONTROL, REPLY_BYTES)),
    "256 blocks of quotes": lambda: [
        kind(text_of(QUOTE, REPLY_BYTES // BLOCKS)) for _ in range(BLOCKS // 2) for kind in (thinking, text)
    ],
    "dense arguments": lambda: [tool("lookup", densest())],
}


@pytest.mark.parametrize("reply", REPLIES)
def test_a_reply_of_8_mib_is_read_back_and_followed(gauge, api, model, reply):
    session = api.create_session(ROOMY, tools=[LOOKUP])
    model.reply(*REPLIES[reply]())
    with webhooks(gauge, api), gauge.during("the turn"):
        expect(b"turn.waiting" if reply == "dense arguments" else b"turn.completed", queued(api, session))
    read_back(gauge, api, session)
    with gauge.during("the next turn"):
        api.cancel(session)
        expect(b"turn.completed", live(api, session))


@pytest.mark.parametrize("reply", ["control characters", "dense arguments"])
def test_a_reply_of_8_mib_reaches_every_kind_of_client(gauge, api, model, reply):
    parts = REPLIES[reply]()
    for what, send in SENDERS.items():
        # With no such tool, the call fails and the turn goes on.
        script = model.branch()
        session = api.create_session(ROOMY, instruction=script.marker)
        script.reply(*parts)
        script.reply(text(END))
        with gauge.trying(what):
            expect(END.encode(), send(api, session))


def test_a_typed_answer_of_dense_json(gauge, api, model):
    session = api.create_session(ROOMY, output_schema={"type": "object"})
    model.reply(*pieces(densest()))
    with webhooks(gauge, api), gauge.during("the turn"):
        expect(b'"output":{"items":', live(api, session))
    read_back(gauge, api, session)


TOO_DENSE = {
    "numbers": lambda: compact({"items": [0] * (REPLY_BYTES // 2 - 100)}),
    "objects": lambda: compact({"items": dense_bytes(REPLY_BYTES - 100)}),
}


@pytest.mark.parametrize(("use", "kind"), [("arguments", "numbers"), ("a typed answer", "objects")])
def test_8_mib_of_json_values_fail_only_their_turn(gauge, api, model, use, kind):
    content = TOO_DENSE[kind]()
    session = api.create_session(ROOMY, tools=[LOOKUP], output_schema={"type": "object"})
    model.reply(*([tool("lookup", content)] if use == "arguments" else pieces(content)))
    with gauge.trying("the turn"):
        expect(b"turn.failed", queued(api, session, END))
    read_back(gauge, api, session)


def test_a_turn_of_many_long_replies(gauge, api, model):
    """Twelve steps stand for `max_steps`: together they outweigh a function that holds a turn whole."""
    session = api.create_session(ROOMY)
    for _ in range(12):
        model.reply(*pieces(text_of("x", REPLY_BYTES)), tool("missing"))
    with webhooks(gauge, api), gauge.during("the turn"):
        expect(b"turn.completed", live(api, session))
    read_back(gauge, api, session)


def test_a_reply_that_outlasts_its_invocation_fails_the_turn_before_the_timeout(stack, gauge, api, model):
    session = api.create_session(ROOMY)
    model.hold(*pieces(text_of("x", MIB)))
    with stack.changed("worker", timeout=10), gauge.during("the turn"):
        expect(b'"turn_too_long"', queued(api, session))
    expect(END.encode(), pages(api, f"/v1/sessions/{session}/events"))
