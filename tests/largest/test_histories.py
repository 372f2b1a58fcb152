"""The most that other vendors' clients may send, and sessions that have grown long."""

import pytest

from harness.bulk import CONTROL, MIB, QUOTE, compact, dense, dense_bytes
from harness.client import ok
from harness.config import ROOMY
from harness.managed_agents import message
from harness.openai_client import assistant, data_url, user
from harness.replies import Reply, text
from largest.bodies import END, RECEIVED_VALUES, SCHEMA_VALUES, SETTINGS_BYTES, VENDOR_BODY_BYTES, filled, post, text_of
from largest.routes import SENDERS, body_of, conversation, expect, read_back, read_lists

TURNS = 1000
INLINE_FILES = 100


@pytest.fixture(autouse=True)
def replies_end(model):
    model.fallback = lambda _: Reply(text(END))


def openai_turns(words):
    file = {"type": "input_file", "filename": "a.txt", "file_data": data_url("text/plain", b"x" * 1000)}
    asked = [user(f"Q{words}", *[file] * (number < INLINE_FILES)) for number in range(TURNS - 1)]
    return {"input": [*(item for question in asked for item in (question, assistant(words + END))), user("More")]}


def openai_call(items, words=""):
    arguments = compact({"items": items, "rest": words})
    call = {"type": "function_call", "call_id": "c", "name": "lookup", "arguments": arguments}
    return {"input": [user("Look"), call, {"type": "function_call_output", "call_id": "c", "output": "Seen."}]}


def openai_tool(words):
    schema = {"type": "object", "examples": dense(SCHEMA_VALUES - 100)}
    return {
        "input": "Hello",
        "tools": [{"type": "function", "name": "a", "description": f"A{words}", "parameters": schema}],
    }


def ui_message(number, role, *parts):
    return {"id": f"{role}{number}", "role": role, "parts": list(parts)}


def ai_sdk_turns(words):
    said = {"type": "text", "text": words + END}
    file = {"type": "file", "mediaType": "text/plain", "url": data_url("text/plain", b"x" * 1000)}
    messages = []
    for number in range(TURNS):
        messages += [ui_message(number, "user", said, *[file] * (number < INLINE_FILES))]
        messages += [ui_message(number, "assistant", said)]
    return {"id": "chat", "messages": messages[:-1]}


def ai_sdk_call(words):
    arguments = {"items": dense(RECEIVED_VALUES - 100), "rest": words}
    call = {"type": "tool-lookup", "toolCallId": "c", "state": "output-available", "input": arguments, "output": "Seen"}
    said = {"type": "text", "text": "Look"}
    messages = [ui_message(0, "user", said), ui_message(0, "assistant", call), ui_message(1, "user", said)]
    return {"id": "chat", "messages": messages}


def largest(make, character=QUOTE):
    return lambda: filled(make, character, VENDOR_BODY_BYTES - 100)


RESPONSES, CHAT = "/openai/v1/responses", "/ai-sdk/chat"
BODIES = {
    "OpenAI, 1,000 turns and 100 files": (RESPONSES, largest(openai_turns)),
    "OpenAI, a dense tool": (RESPONSES, lambda: filled(openai_tool, QUOTE, SETTINGS_BYTES - 1000)),
    "OpenAI, dense arguments": (RESPONSES, largest(lambda words: openai_call(dense(RECEIVED_VALUES - 100), words))),
    "AI SDK, 1,000 turns and 100 files": (CHAT, largest(ai_sdk_turns, CONTROL)),
    "AI SDK, dense arguments": (CHAT, largest(ai_sdk_call)),
}


@pytest.mark.parametrize("body", BODIES)
def test_a_vendors_body_of_4_mib(gauge, api, body):
    path, make = BODIES[body]
    with gauge.during("the request"):
        reply = post(api, path, make() | {"model": ROOMY})
        expect(END.encode(), body_of(reply))
    read_back(gauge, api, reply.headers["myelin-session-id"])


def test_arguments_of_too_many_values_are_refused_within_memory(gauge, api):
    """They are a string here, which the limit on a body's values does not look into."""
    with gauge.during("the request"):
        reply = post(api, RESPONSES, openai_call(dense_bytes(3 * MIB)) | {"model": ROOMY})
    expect(b"100000 JSON values", reply.content)


def test_anthropics_events_of_4_mib(gauge, api):
    def events(data):
        source = {"type": "base64", "media_type": "application/pdf", "data": data}
        return {"events": [message(END, *[{"type": "document", "source": source}] * 20)] * (INLINE_FILES // 20)}

    body = events("A" * (VENDOR_BODY_BYTES // INLINE_FILES // 4 * 4 - 200))
    session = api.create_session(ROOMY)
    with gauge.during("the request and its turns"):
        body_of(post(api, f"/anthropic/v1/sessions/{session}/events", body))
        assert api.settled(session)["status"] == "COMPLETE"
    read_back(gauge, api, session)


def test_a_history_that_names_4_mib_of_items(gauge, api, model):
    model.reply(text(text_of("x", MIB - 1000)))
    reference = {"id": ok(post(api, RESPONSES, {"model": ROOMY, "input": "Write"}))["output"][-1]["id"]}
    with gauge.during("the request"):
        history = [item for _ in range(4) for item in (user("Again"), reference)]
        reply = post(api, RESPONSES, {"model": ROOMY, "input": [*history, user("More")]})
        expect(END.encode(), body_of(reply))
    read_back(gauge, api, reply.headers["myelin-session-id"])


def test_300_turns_of_100_000_characters(gauge, api):
    """They are added as a conversation's items, which takes far less time than running them."""
    session, turn = api.create_session(ROOMY), [user(text_of("q")), assistant(text_of("a"))]
    with gauge.during("adding them"):
        for _ in range(15):
            body_of(post(api, f"/openai/v1/conversations/{conversation(session)}/items", {"items": turn * 20}))
    for what, send in SENDERS.items():
        with gauge.trying(what):
            expect(END.encode(), send(api, session))
    read_back(gauge, api, session)
    with gauge.trying("deleting it"):
        ok(api.delete(f"/v1/sessions/{session}"), 204)
    read_lists(gauge, api)
