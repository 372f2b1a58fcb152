"""The most that a model may say."""

import pytest

from harness.agent import LOOKUP
from harness.bulk import CONTROL, MIB, QUOTE, compact, dense, dense_bytes
from harness.client import ok
from harness.config import ROOMY
from harness.replies import Reply, text, thinking, tool
from largest.bodies import END, RECEIVED_VALUES, SESSIONS, post, text_of
from largest.routes import SENDERS, body_of, expect, live, pages, queued, read_back, webhooks

REPLY_BYTES = 8 * MIB - 1000
ARGUMENTS_BYTES = 2 * MIB - 1000
BLOCKS = 256
PIECE = 64 * 1024


def pieces(content):
    return [text(content[start : start + PIECE]) for start in range(0, len(content), PIECE)]


def densest(size):
    """An object of as many values as it may have, which quotes bring to `size` bytes."""
    items = dense(RECEIVED_VALUES - 10)
    return compact({"items": items, "rest": text_of(QUOTE, (size - len(compact(items))) // 2 - 100)})


REPLIES = {
    "plain text": lambda: pieces(text_of("x", REPLY_BYTES)),
    "control characters": lambda: pieces(text_of(CONTROL, REPLY_BYTES)),
    "256 blocks of quotes": lambda: [
        kind(text_of(QUOTE, REPLY_BYTES // BLOCKS)) for _ in range(BLOCKS // 2) for kind in (thinking, text)
    ],
    "dense arguments": lambda: [
        *pieces(text_of(QUOTE, REPLY_BYTES - ARGUMENTS_BYTES)),
        tool("lookup", densest(ARGUMENTS_BYTES)),
    ],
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


def test_the_largest_session_waits_on_the_largest_arguments(gauge, api, model):
    """It then shows both in one object."""
    body = SESSIONS["quotes"]()
    session = ok(post(api, "/v1/sessions", body), 201)["id"]
    model.reply(tool(body["tools"][1]["name"], {"words": text_of(QUOTE, ARGUMENTS_BYTES // 2)}))
    with webhooks(gauge, api), gauge.during("the turn"):
        expect(b"turn.waiting", live(api, session))
    read_back(gauge, api, session)
    with gauge.trying("a patch"):
        body_of(api.patch(f"/v1/sessions/{session}", json={"title": "Waiting"}))
    with gauge.trying("a cancel"):
        body_of(api.post(f"/v1/sessions/{session}/cancel"))


def test_a_typed_answer_of_dense_json(gauge, api, model):
    session = api.create_session(ROOMY, output_schema={"type": "object"})
    model.reply(*pieces(densest(REPLY_BYTES)))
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
    model.fallback = lambda _: Reply(*([tool("lookup", content)] if use == "arguments" else pieces(content)))
    with gauge.trying("the turn"):
        expect(b"turn.failed", queued(api, session, END))
    read_back(gauge, api, session)


def test_a_turn_of_many_dense_calls(gauge, api, model):
    session = api.create_session(ROOMY)
    for _ in range(12):
        model.reply(text(END), tool("missing", compact({"items": dense(RECEIVED_VALUES - 10)})))
    with webhooks(gauge, api), gauge.during("the turn"):
        expect(b"turn.completed", live(api, session))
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
