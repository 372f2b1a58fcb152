"""Encodes a scripted reply as Chat Completions or Anthropic Messages.

`chat_chunk` and `messages_event` build single frames, for tests of shapes that the builders
in `replies` do not produce.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from harness.config import Json
from harness.replies import (
    Cut,
    Gate,
    Raw,
    Redacted,
    Reply,
    Text,
    Thinking,
    ToolCall,
    Usage,
    sse,
)

type Step = Raw | Cut | Gate

_FINISH = {"end": "stop", "tools": "tool_calls", "length": "length", "refusal": "content_filter"}
_STOP = {"end": "end_turn", "tools": "tool_use", "length": "max_tokens", "refusal": "refusal"}


@dataclass(frozen=True)
class ChatStyle:
    """The ways in which providers' streams of Chat Completions differ."""

    reasoning: Literal["reasoning_content", "reasoning", "reasoning_details", "parts"] | None = "reasoning_content"
    """The field that carries thinking. With "parts" it is in `content`, which is then a list."""
    calls: Literal["in pieces", "whole", "signed"] = "in pieces"
    """Signed calls are Gemini's: whole, with no index, the first with `extra_content`, and ending in "stop"."""
    usage: Literal["if asked", "always", "x_groq"] = "if asked"
    greeting: str = ""


def chat_chunk(delta: Json, finish_reason: str | None = None, **fields: Any) -> Raw:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return sse({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]} | fields)


def call_signature(call_id: str) -> Json:
    return {"google": {"thought_signature": hashlib.sha256(call_id.encode()).hexdigest()}}


def messages_event(event_type: str, **fields: Any) -> Raw:
    return sse({"type": event_type} | fields, event_type)


def halves(content: str) -> list[str]:
    middle = len(content) // 2
    return [content[:middle], content[middle:]]


def encode_chat(reply: Reply, usage: Usage | None, style: ChatStyle) -> Iterator[Step]:
    """Without `usage` none is reported, as when a request does not ask for it."""
    if style.greeting:
        yield Raw(style.greeting.encode())
    yield chat_chunk({"role": "assistant", "content": None})
    calls = thoughts = 0
    for part in reply.parts:
        match part:
            case Text() if style.reasoning == "parts":
                yield chat_chunk({"content": [{"type": "text", "text": part.content}]})
            case Text():
                yield chat_chunk({"content": part.content})
            case Thinking() | Redacted():
                yield from map(chat_chunk, _thinking_deltas(part, thoughts, style))
                thoughts += isinstance(part, Redacted) or bool(part.signature)
            case ToolCall():
                yield from (chat_chunk({"tool_calls": [piece]}) for piece in _call_pieces(part, calls, style))
                calls += 1
            case _:
                yield part
    yield from _chat_ending(reply, usage, style)
    yield sse("[DONE]")


def _thinking_deltas(part: Thinking | Redacted, index: int, style: ChatStyle) -> Iterator[Json]:
    detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": index}
    match part, style.reasoning:
        case Redacted(data), "reasoning_details":
            yield {"reasoning_details": [detail | {"type": "reasoning.encrypted", "data": data}]}
        case Thinking(content, signature), "reasoning_details":
            yield {"reasoning": content, "reasoning_details": [detail | {"text": content}]}
            if signature:
                yield {"reasoning_details": [detail | {"signature": signature}]}
        case Thinking(content), "parts":
            yield {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": content}]}]}
        case Thinking(content), str(field):
            yield {field: content}


def _call_pieces(call: ToolCall, index: int, style: ChatStyle) -> Iterator[Json]:
    whole: Json = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
    match style.calls:
        case "signed":
            yield whole if index else whole | {"extra_content": call_signature(call.id)}
        case "whole":
            yield whole | {"index": index}
        case "in pieces":
            yield whole | {"index": index, "function": {"name": call.name, "arguments": ""}}
            yield from ({"index": index, "function": {"arguments": half}} for half in halves(call.arguments))


def _chat_ending(reply: Reply, usage: Usage | None, style: ChatStyle) -> Iterator[Raw]:
    finish = "stop" if (reply.stop, style.calls) == ("tools", "signed") else _FINISH.get(reply.stop, reply.stop)
    if usage is None:
        yield chat_chunk({}, finish)
        return
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": usage.details,
    }
    match style.usage:
        case "x_groq":
            yield chat_chunk({}, finish, x_groq={"id": "req_1", "usage": counts})
        case "always":
            yield chat_chunk({}, finish, usage=counts)
        case "if asked":
            yield chat_chunk({}, finish)
            yield sse({"id": "chatcmpl-1", "choices": [], "usage": counts})


class _Blocks:
    """Numbers the content blocks of one message and keeps at most one open."""

    def __init__(self) -> None:
        self.index = -1
        self.open_type: str | None = None

    def open(self, block: Json) -> Iterator[Raw]:
        if self.open_type != block["type"]:
            yield from self.close()
            self.index += 1
            self.open_type = block["type"]
            yield messages_event("content_block_start", index=self.index, content_block=block)

    def delta(self, delta_type: str, **fields: str) -> Raw:
        delta = {"type": delta_type} | fields
        return messages_event("content_block_delta", index=self.index, delta=delta)

    def close(self) -> Iterator[Raw]:
        if self.open_type:
            self.open_type = None
            yield messages_event("content_block_stop", index=self.index)


def encode_messages(reply: Reply, usage: Usage) -> Iterator[Step]:
    counts = {
        "input_tokens": usage.input - usage.cached - usage.written,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.written,
        "output_tokens": 0,
    }
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": []}
    yield messages_event("message_start", message=message | {"usage": counts})
    yield messages_event("ping")
    blocks = _Blocks()
    for part in reply.parts:
        match part:
            case Text():
                yield from blocks.open({"type": "text", "text": ""})
                yield blocks.delta("text_delta", text=part.content)
            case Thinking():
                yield from blocks.open({"type": "thinking", "thinking": "", "signature": ""})
                yield blocks.delta("thinking_delta", thinking=part.content)
                if part.signature:
                    yield blocks.delta("signature_delta", signature=part.signature)
                    yield from blocks.close()
            case Redacted():
                yield from blocks.open({"type": "redacted_thinking", "data": part.data})
                yield from blocks.close()
            case ToolCall():
                head = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
                yield from blocks.open(head)
                for half in halves(part.arguments):
                    yield blocks.delta("input_json_delta", partial_json=half)
                yield from blocks.close()
            case _:
                yield part
    yield from blocks.close()
    stop = {"stop_reason": _STOP.get(reply.stop, reply.stop), "stop_sequence": None}
    yield messages_event("message_delta", delta=stop, usage={"output_tokens": usage.output})
    yield messages_event("message_stop")
