"""A request that reached the model server, readable without knowing its wire format."""

import base64
import json
import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harness.config import MODELS, Json

ATTACHMENT_TOKENS = 1_000
TIME_NOTE = re.compile(r"<myelin>\nSent on [A-Z][a-z]+day, \d{4}-\d\d-\d\d at \d\d:\d\d UTC\.\n</myelin>")
"""What follows each of the user's messages."""

_JOINED_TIME_NOTE = re.compile(rf"(?:\A|\n\n){TIME_NOTE.pattern}")
_TEXT_TYPES = ("text", "input_text", "output_text")


def count_tokens(value: Any) -> int:
    """The model server's tokenizer: four ASCII characters or one other character a token."""
    match value:
        case str():
            plain = len(value.encode("ascii", "ignore"))
            return (plain + 3) // 4 + len(value) - plain
        case {"type": "image" | "image_url" | "input_image" | "document" | "document_url" | "file" | "input_file"}:
            return ATTACHMENT_TOKENS
        case dict():
            return count_tokens(list(value.values()))
        case list():
            return sum(map(count_tokens, value))
        case _:
            return 0


def blocks(content: str | list[Json] | None) -> list[Json]:
    """Content in its long form."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def text_of(content: str | list[Json] | None) -> str:
    return "\n".join(block["text"] for block in blocks(content) if block["type"] in _TEXT_TYPES)


def without_marks(value: Any) -> Any:
    """Without the `cache_control` marks, which move from one request to the next."""
    if isinstance(value, dict):
        return {key: without_marks(item) for key, item in value.items() if key != "cache_control"}
    return [without_marks(item) for item in value] if isinstance(value, list) else value


def role_of(message: Json) -> str:
    """The Responses API gives no role to reasoning, calls and their results."""
    return str(message.get("role") or ("tool" if message["type"] == "function_call_output" else "assistant"))


@dataclass(frozen=True)
class Attachment:
    mime_type: str
    data: bytes = field(repr=False)


def _attachment(block: Json) -> Attachment:
    match block:
        case {"source": {"type": "base64", "media_type": mime_type, "data": data}}:
            return Attachment(mime_type, base64.b64decode(data, validate=True))
        case (
            {"image_url": {"url": url}}
            | {"image_url": url}
            | {"file": {"file_data": url}}
            | {"file_data": url}
            | {"document_url": url}
        ):
            if found := re.fullmatch(r"data:([^;,]+);base64,(.*)", url):
                return Attachment(found[1], base64.b64decode(found[2], validate=True))
    raise ValueError(f"a block of type {block['type']} does not hold its content")


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    input: Any


@dataclass(frozen=True)
class Result:
    call_id: str
    content: str


@dataclass
class Request:
    model_id: str
    """Myelin's id of the model, which is in the URL; `body["model"]` is the upstream name."""
    path: str
    headers: dict[str, str]
    """With names in lower case."""
    body: Json = field(repr=False)
    received_at: float = field(default_factory=time.monotonic)

    @property
    def is_chat(self) -> bool:
        return self.path.endswith("/chat/completions")

    @property
    def is_messages(self) -> bool:
        return self.path.endswith("/messages")

    @property
    def is_responses(self) -> bool:
        return self.path.endswith("/responses")

    @property
    def settings(self) -> Json:
        """The model's entry in the suite's configuration."""
        return MODELS.get(self.model_id, {})

    @property
    def _entries(self) -> list[Json]:
        return list(self.body["input" if self.is_responses else "messages"])

    @property
    def system(self) -> str:
        leading = [m["content"] for m in self._entries if role_of(m) in ("system", "developer")]
        given = [self.body.get("system"), self.body.get("instructions"), *leading]
        return "\n".join(text_of(content) for content in given if content)

    @property
    def messages(self) -> list[Json]:
        """As sent, without the system prompt. On the Responses API these are the input's items."""
        return [m for m in self._entries if role_of(m) not in ("system", "developer")]

    def texts(self, role: str) -> list[str]:
        """The text of each message of "user" or "assistant" that has any, without the notes of their times."""
        found = []
        for message in self.messages:
            if message.get("role") == role:
                parts = (_JOINED_TIME_NOTE.sub("", text_of([block])) for block in blocks(message.get("content")))
                found.append("\n".join(filter(None, parts)))
        return [content for content in found if content]

    def texts_as_sent(self, role: str) -> list[str]:
        """The same with those notes."""
        found = (text_of(m.get("content")) for m in self.messages if m.get("role") == role)
        return [content for content in found if content]

    @property
    def all_blocks(self) -> list[Json]:
        """The content of every message and tool result, in order."""
        outer = [block for m in self.messages for block in blocks(m.get("content") or m.get("output"))]
        return [block for parent in outer for block in (parent, *blocks(parent.get("content")))]

    @property
    def images(self) -> list[Attachment]:
        return [_attachment(b) for b in self.all_blocks if b["type"] in ("image", "image_url", "input_image")]

    @property
    def pdfs(self) -> list[Attachment]:
        return [
            _attachment(b) for b in self.all_blocks if b["type"] in ("document", "document_url", "file", "input_file")
        ]

    @property
    def output_schema(self) -> Json | None:
        """The schema to which the provider itself is asked to hold the answer."""
        match self.body:
            case {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}} if self.is_chat:
                return dict(schema)
            case {"output_config": {"format": {"type": "json_schema", "schema": schema}}} if self.is_messages:
                return dict(schema)
            case {"text": {"format": {"type": "json_schema", "schema": schema}}} if self.is_responses:
                return dict(schema)
        return None

    @property
    def tools(self) -> list[Json]:
        """The definitions offered, each with `name` and `description` at its top level."""
        return [entry.get("function", entry) for entry in self.body.get("tools", [])]

    @property
    def tool_names(self) -> list[str]:
        return [entry["name"] for entry in self.tools]

    def calls_in(self, message: Json) -> list[Call]:
        if message.get("type") == "function_call":
            return [Call(message["call_id"], message["name"], json.loads(message["arguments"]))]
        if self.is_chat:
            return [
                Call(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
                for call in message.get("tool_calls") or []
            ]
        uses = [block for block in blocks(message.get("content")) if block["type"] == "tool_use"]
        return [Call(block["id"], block["name"], block["input"]) for block in uses]

    def results_in(self, message: Json) -> list[Result]:
        if message.get("type") == "function_call_output":
            return [Result(message["call_id"], text_of(message["output"]))]
        if message.get("role") == "tool":
            return [Result(message["tool_call_id"], text_of(message["content"]))]
        return [
            Result(block["tool_use_id"], text_of(block.get("content")))
            for block in blocks(message.get("content"))
            if block["type"] == "tool_result"
        ]

    @property
    def tool_calls(self) -> list[Call]:
        return [call for message in self.messages for call in self.calls_in(message)]

    @property
    def tool_results(self) -> list[Result]:
        return [result for message in self.messages for result in self.results_in(message)]

    @property
    def is_compaction(self) -> bool:
        return self.system.startswith("You write handover summaries")

    @cached_property
    def prompt_tokens(self) -> int:
        return count_tokens([self.body.get(key) for key in ("system", "instructions", "messages", "input", "tools")])

    @property
    def max_output_tokens(self) -> int:
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return max(int(self.body.get(name) or 0) for name in names)

    @cached_property
    def dump(self) -> str:
        """The whole body as JSON, for `"word" in request.dump`."""
        return json.dumps(self.body, ensure_ascii=False)
