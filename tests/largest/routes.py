"""Every way to run a turn, and every way to read a session back.

Replies are taken as bytes, because the SDKs take far longer over megabytes than the server does.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from harness import jobs
from harness.client import Client, ok
from harness.config import ROOMY, Json
from harness.managed_agents import message
from harness.receiver import Receiver
from harness.waiting import until
from largest.bodies import END, post
from largest.gauge import Gauge

WEBHOOKS = 10


def body_of(response: httpx.Response) -> bytes:
    if not response.is_success:
        raise AssertionError(f"{response.status_code} {response.text[:300]}")
    return response.content


def conversation(session: str) -> str:
    return session.replace("ses_", "conv_")


def _next_page(page: Json) -> Json:
    """The parameter that asks for it, in whichever way this API pages."""
    following = {
        "cursor": page.get("meta", page).get("next_cursor"),
        "page": page.get("next_page"),
        "after": page.get("has_more") and page["last_id"],
    }
    return {name: value for name, value in following.items() if value}


def pages(api: Client, path: str, **params: Any) -> bytes:
    """All the pages of a list, end to end."""
    read = []
    while True:
        response = api.get(path, params=params)
        read.append(body_of(response))
        if not (following := _next_page(response.json())):
            return b"".join(read)
        params |= following


def job(api: Client, name: str, **arguments: Any) -> bytes:
    answer = body_of(post(api, f"/jobs/{name}", {"arguments": arguments}))
    expect(b'"success":true', answer)
    return answer


def expect(words: bytes, reply: bytes) -> None:
    """Without `assert`, whose report would hold all of the reply."""
    if words not in reply:
        raise AssertionError(f"no {words!r} in {len(reply)} bytes that end with {reply[-200:]!r}")


def finish(api: Client, session: str) -> bytes:
    return body_of(api.get(f"/v1/sessions/{session}/events/stream"))


def queued(api: Client, session: str, content: str = "Hello", **fields: Any) -> bytes:
    ok(post(api, f"/v1/sessions/{session}/messages", {"content": content} | fields), 201)
    return finish(api, session)


def live(api: Client, session: str, content: str = "Hello", **fields: Any) -> bytes:
    return body_of(post(api, f"/v1/sessions/{session}/messages/stream", {"content": content} | fields))


def _ai_sdk(api: Client, session: str) -> bytes:
    said = {"id": "last", "role": "user", "parts": [{"type": "text", "text": "Hello"}]}
    return body_of(post(api, "/ai-sdk/chat", {"id": session, "messages": [said]}))


def _openai(api: Client, session: str, **options: Any) -> bytes:
    """The response is then fetched again, with its input."""
    request = {"model": ROOMY, "conversation": conversation(session), "input": "Hello"} | options
    reply = body_of(post(api, "/openai/v1/responses", request))
    found = re.search(rb"resp_\w+", reply)
    assert found
    path = f"/openai/v1/responses/{found[0].decode()}"
    pages(api, f"{path}/input_items", limit=100)
    expect(END.encode(), body_of(api.get(path)))
    return reply


def _anthropic(api: Client, session: str) -> bytes:
    path, read = f"/anthropic/v1/sessions/{session}/events", bytearray()
    with api.stream("GET", f"{path}/stream", params={"event_deltas[]": "agent.message"}) as stream:
        body_of(post(api, path, {"events": [message()]}))
        for chunk in stream.iter_bytes():
            read += chunk
            if b"session.status_idle" in read[-len(chunk) - 20 :]:
                break
    return bytes(read)


SENDERS: dict[str, Callable[[Client, str], bytes]] = {
    "a queued turn": queued,
    "a live turn": live,
    "agent_chat": lambda api, session: job(api, "agent_chat", message="Hello", session_id=jobs.from_v1(session)),
    "agent_chat, streamed": lambda api, session: job(
        api, "agent_chat/events", message="Hello", session_id=jobs.from_v1(session)
    ),
    "an AI SDK turn": _ai_sdk,
    "an OpenAI response": _openai,
    "an OpenAI response, streamed": lambda api, session: _openai(api, session, stream=True),
    "an Anthropic turn": _anthropic,
}
"""Each runs a turn, and gives all that its client is sent."""


def read_lists(gauge: Gauge, api: Client) -> None:
    """The project's sessions."""
    lists: dict[str, Callable[[], bytes]] = {
        "/v1's sessions": lambda: pages(api, "/v1/sessions", limit=100),
        "list_agent_sessions": lambda: job(api, "list_agent_sessions"),
        "list_agent_sessions of 200": lambda: job(api, "list_agent_sessions", limit=200),
        "Anthropic's sessions": lambda: pages(api, "/anthropic/v1/sessions", limit=100),
    }
    for what, read in lists.items():
        with gauge.trying(what):
            read()


def read_back(gauge: Gauge, api: Client, session: str) -> None:
    """Reads a session in every way, and forks it. Each view of its history must hold an `END`."""
    v1, anthropic = f"/v1/sessions/{session}", f"/anthropic/v1/sessions/{session}"
    openai, uuid = f"/openai/v1/conversations/{conversation(session)}", jobs.from_v1(session)
    histories: dict[str, Callable[[], bytes]] = {
        "/v1's events": lambda: pages(api, f"{v1}/events", limit=100),
        "/v1's events, newest first": lambda: pages(api, f"{v1}/events", limit=100, order="desc"),
        "/v1's stream": lambda: finish(api, session),
        "get_agent_session": lambda: job(api, "get_agent_session", session_id=uuid),
        "get_agent_session of 1,000, streamed": lambda: job(
            api, "get_agent_session/events", session_id=uuid, limit=1000
        ),
        "the AI SDK's messages": lambda: pages(api, f"/ai-sdk/chat/{session}/messages"),
        "OpenAI's items": lambda: pages(api, f"{openai}/items", limit=100),
        "Anthropic's events": lambda: pages(api, f"{anthropic}/events", limit=1000),
    }
    for what, read in histories.items():
        with gauge.trying(what):
            expect(END.encode(), read())
    others = {
        "/v1's session": v1,
        "the AI SDK's resumed stream": f"/ai-sdk/chat/{session}/stream",
        "OpenAI's conversation": openai,
        "Anthropic's session": anthropic,
    }
    for what, path in others.items():
        with gauge.trying(what):
            body_of(api.get(path))
    read_lists(gauge, api)
    with gauge.trying("a fork"):
        body_of(post(api, f"{v1}/fork", {}))


@contextmanager
def webhooks(gauge: Gauge, api: Client) -> Iterator[None]:
    """Gives the project as many as it may have. The block ends one turn, or makes it wait, and each must hear of it."""
    with Receiver() as receiver:
        made = [ok(post(api, "/v1/webhooks", {"url": receiver.url.ljust(2048, "x")}), 201) for _ in range(WEBHOOKS)]
        yield
        with gauge.trying("10 webhooks"):
            until(lambda: len({each.headers["webhook-signature"] for each in receiver.requests}) >= WEBHOOKS, "all")
            for webhook in made:
                pages(api, f"/v1/webhooks/{webhook['id']}/deliveries", limit=100)
                ok(api.delete(f"/v1/webhooks/{webhook['id']}"), 204)
