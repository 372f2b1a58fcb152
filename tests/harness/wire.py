"""Encodes a scripted reply as Chat Completions or Anthropic Messages.

`chat_chunk` and `messages_event` build single frames, for tests of shapes that the builders
in `replies` do not produce.
"""

from collections.abc import Iterator
from typing import Any

from harness.config import Json
from harness.replies import (
    Cut,
    Gate,
    HttpError,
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


def chat_chunk(delta: Json, finish_reason: str | None = None) -> Raw:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return sse({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]})


def messages_event(event_type: str, **fields: Any) -> Raw:
    return sse({"type": event_type} | fields, event_type)


def halves(content: str) -> list[str]:
    middle = len(content) // 2
    return [content[:middle], content[middle:]]


def encode_chat(reply: Reply, usage: Usage | None, reasoning_field: str) -> Iterator[Step]:
    """Without `usage` there is no usage chunk, as when a request does not ask for one."""
    yield chat_chunk({"role": "assistant", "content": None})
    calls = 0
    for part in reply.parts:
        match part:
            case Text():
                yield chat_chunk({"content": part.content})
            case Thinking():
                yield chat_chunk({reasoning_field: part.content})
            case ToolCall():
                function = {"name": part.name, "arguments": ""}
                head = {"index": calls, "id": part.id, "type": "function", "function": function}
                yield chat_chunk({"tool_calls": [head]})
                for half in halves(part.arguments):
                    more = {"index": calls, "function": {"arguments": half}}
                    yield chat_chunk({"tool_calls": [more]})
                calls += 1
            case Redacted():
                pass
            case _:
                yield part
    yield chat_chunk({}, _FINISH[reply.stop])
    if usage:
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }
        yield sse({"id": "chatcmpl-1", "choices": [], "usage": counts})
    yield sse("[DONE]")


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
        "input_tokens": usage.input - usage.cached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": 0,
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
    stop = {"stop_reason": _STOP[reply.stop], "stop_sequence": None}
    yield messages_event("message_delta", delta=stop, usage={"output_tokens": usage.output})
    yield messages_event("message_stop")


def error_body(error: HttpError, is_messages: bool) -> Json:
    kind = "invalid_request_error" if error.status == 400 else error.code
    if not is_messages:
        return {"error": {"message": error.message, "type": kind, "code": error.code}}
    return {"type": "error", "error": {"type": kind, "message": error.message}}
