"""Encodes a scripted reply as a stream of OpenAI's Responses API.

`responses_event` builds single frames, for tests of shapes that the builders in `replies` do not produce.
"""

import hashlib
import secrets
from collections.abc import Iterator
from typing import Any

from harness.config import Json
from harness.replies import Raw, Redacted, Reply, Text, Thinking, ToolCall, Usage, sse
from harness.wire import Step, halves

_INCOMPLETE = {"end": None, "tools": None, "length": "max_output_tokens", "refusal": "content_filter"}


def responses_event(event_type: str, **fields: Any) -> Raw:
    return sse({"type": event_type} | fields, event_type)


def reasoning_id(encrypted_content: str) -> str:
    """The id of the item that this content belongs to."""
    return f"rs_{hashlib.sha256(encrypted_content.encode()).hexdigest()[:32]}"


def phase_of(reply: Reply) -> str:
    return "commentary" if reply.stop == "tools" else "final_answer"


class _Items:
    """Numbers the output items of one response and keeps at most one open."""

    def __init__(self) -> None:
        self.done: list[Json] = []
        self.item: Json = {}
        self.written = ""

    def event(self, name: str, **fields: Any) -> Raw:
        return responses_event(f"response.{name}", item_id=self.item["id"], output_index=len(self.done), **fields)

    def open(self, item: Json) -> Iterator[Raw]:
        if self.item.get("type") != item["type"]:
            yield from self.close()
            self.item = item
            yield responses_event("response.output_item.added", output_index=len(self.done), item=item)
            if item["type"] == "message":
                yield self.event("content_part.added", content_index=0, part=self._output_text())

    def write(self, name: str, delta: str, **position: int) -> Raw:
        self.written += delta
        return self.event(f"{name}.delta", delta=delta, **position)

    def close(self, **final: Any) -> Iterator[Raw]:
        match self.item.get("type"):
            case None:
                return
            case "message":
                yield self.event("output_text.done", content_index=0, text=self.written)
                yield self.event("content_part.done", content_index=0, part=self._output_text())
                final |= {"content": [self._output_text()], "status": "completed"}
            case "function_call":
                yield self.event("function_call_arguments.done", arguments=self.written)
                final |= {"arguments": self.written, "status": "completed"}
            case "reasoning" if self.written:
                part = {"type": "summary_text", "text": self.written}
                yield self.event("reasoning_summary_text.done", summary_index=0, text=self.written)
                yield self.event("reasoning_summary_part.done", summary_index=0, part=part)
                final |= {"summary": [part]}
        yield responses_event("response.output_item.done", output_index=len(self.done), item=self.item | final)
        self.done.append(self.item | {key: value for key, value in final.items() if key != "encrypted_content"})
        self.item, self.written = {}, ""

    def _output_text(self) -> Json:
        return {"type": "output_text", "text": self.written, "annotations": []}


def _seal_after(reply: Reply, position: int) -> str:
    """What closes the reasoning that begins here, or a stand-in if nothing does."""
    for part in reply.parts[position:]:
        if isinstance(part, Thinking) and part.signature:
            return part.signature
        if isinstance(part, Text | Redacted | ToolCall):
            break
    return secrets.token_hex(8)


def encode_responses(reply: Reply, usage: Usage) -> Iterator[Step]:
    response: Json = {"id": "resp_1", "object": "response", "status": "in_progress", "output": [], "error": None}
    yield responses_event("response.created", response=response)
    yield responses_event("response.in_progress", response=response)
    items = _Items()
    for position, part in enumerate(reply.parts):
        unique = secrets.token_hex(16)
        match part:
            case Text():
                head: Json = {"type": "message", "id": f"msg_{unique}", "role": "assistant", "content": []}
                yield from items.open(head | {"status": "in_progress", "phase": phase_of(reply)})
                yield items.write("output_text", part.content, content_index=0)
            case Thinking():
                head = {"type": "reasoning", "id": reasoning_id(_seal_after(reply, position)), "summary": []}
                yield from items.open(head)
                if part.content and not items.written:
                    empty = {"type": "summary_text", "text": ""}
                    yield items.event("reasoning_summary_part.added", summary_index=0, part=empty)
                if part.content:
                    yield items.write("reasoning_summary_text", part.content, summary_index=0)
                if part.signature:
                    yield from items.close(encrypted_content=part.signature)
            case Redacted():
                yield from items.close()
                yield from items.open({"type": "reasoning", "id": reasoning_id(part.data), "summary": []})
                yield from items.close(encrypted_content=part.data)
            case ToolCall():
                head = {"type": "function_call", "id": f"fc_{unique}", "call_id": part.id, "name": part.name}
                yield from items.open(head | {"arguments": "", "status": "in_progress"})
                for half in halves(part.arguments):
                    yield items.write("function_call_arguments", half)
                yield from items.close()
            case _:
                yield part
    yield from items.close()
    counts = {
        "input_tokens": usage.input,
        "input_tokens_details": usage.details,
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input + usage.output,
    }
    reason = _INCOMPLETE.get(reply.stop, reply.stop)
    status = "incomplete" if reason else "completed"
    ending = {"status": status, "incomplete_details": reason and {"reason": reason}, "output": items.done}
    yield responses_event(f"response.{status}", response=response | ending | {"usage": counts})
