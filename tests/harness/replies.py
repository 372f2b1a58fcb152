"""Builders of what the model says, the same for all wire formats.

A reply is a list of parts, each sent as one chunk. Neighbouring `text` parts form one block,
and so do `thinking` parts up to one that is signed. A `Gate` between parts holds the rest back:

    gate = Gate()
    model.reply(thinking("Hm."), text("Half"), gate, text(" and the rest"))
    api.send_message(session)
    gate.wait_reached()
    api.cancel(session)
    gate.wait_hung_up()
"""

import json
import secrets
import threading
from dataclasses import dataclass, field
from enum import Enum

from harness.config import Json
from harness.waiting import PATIENCE


@dataclass(frozen=True)
class Text:
    content: str


@dataclass(frozen=True)
class Thinking:
    content: str
    signature: str | None


@dataclass(frozen=True)
class Redacted:
    """Thinking that only the provider can read. Chat Completions has none."""

    data: str


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Raw:
    """Bytes sent as they are. A reply of nothing else gets no opening or closing frames."""

    content: bytes


class Cut(Enum):
    """Ends a reply early, with no finish reason."""

    EOF = "the HTTP body ends properly"
    DROP = "the connection closes inside the HTTP body"


class Gate:
    """Holds back the rest of a reply until it is released or the caller hangs up."""

    def __init__(self) -> None:
        self.reached = threading.Event()
        self.released = threading.Event()
        self.hung_up = threading.Event()

    def release(self) -> None:
        self.released.set()

    def wait_reached(self) -> None:
        assert self.reached.wait(PATIENCE), "the model never got as far as the gate"

    def wait_hung_up(self) -> None:
        assert self.hung_up.wait(PATIENCE), "the model's connection was never closed"


type Part = Text | Thinking | Redacted | ToolCall | Raw | Cut | Gate


@dataclass(frozen=True)
class Usage:
    """As Myelin reports it: `input` includes what was read from the cache and what was `written` to it."""

    input: int
    output: int
    cached: int = 0
    written: int = 0

    @property
    def details(self) -> Json:
        """Those of the input, in OpenAI's formats. Few providers mention writes."""
        return {"cached_tokens": self.cached} | ({"cache_write_tokens": self.written} if self.written else {})


class Reply:
    """A streamed answer.

    `stop` is "end", "length" or "refusal"; a reply that ends after calls says "tools" itself.
    Any other word, such as "pause_turn", is sent as it is, and makes a response incomplete.
    `usage` defaults to the server's own count. `chunk_bytes` re-cuts the stream into pieces
    of that size. `hold` is a gate before the HTTP headers.
    """

    def __init__(
        self,
        *parts: Part,
        stop: str = "end",
        usage: Usage | None = None,
        chunk_bytes: int | None = None,
        hold: Gate | None = None,
    ) -> None:
        self.parts = parts
        calls = any(isinstance(part, ToolCall) for part in parts)
        self.stop = "tools" if calls and stop == "end" else stop
        self.usage = usage
        self.chunk_bytes = chunk_bytes
        self.hold = hold


@dataclass(frozen=True)
class HttpError:
    """A refusal, in the error envelope of the request's wire format."""

    status: int
    message: str = "The model server was told to fail."
    code: str = "api_error"
    headers: dict[str, str] = field(default_factory=dict)


def text(content: str) -> Text:
    return Text(content)


def thinking(content: str, *, signed: bool = True) -> Thinking:
    """A signature closes the block. It is the Responses API's `encrypted_content`, and Chat Completions has none."""
    return Thinking(content, secrets.token_urlsafe(48) if signed else None)


def redacted() -> Redacted:
    return Redacted(secrets.token_urlsafe(48))


def tool(name: str, arguments: Json | str | None = None, *, id: str | None = None) -> ToolCall:
    """A string of `arguments` is sent as it is, valid JSON or not."""
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments or {}, ensure_ascii=False)
    return ToolCall(f"call_{secrets.token_hex(8)}" if id is None else id, name, arguments)


def bash(command: str, **options: int) -> ToolCall:
    return tool("bash", {"command": command} | options)


def sse(data: Json | str, event: str | None = None) -> Raw:
    """One raw frame."""
    body = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return Raw((f"event: {event}\n" if event else "").encode() + f"data: {body}\n\n".encode())


def overflow() -> HttpError:
    """What providers answer to a prompt beyond the context window."""
    message = "prompt is too long: it exceeds the model's maximum context length"
    return HttpError(400, message, "context_length_exceeded")
