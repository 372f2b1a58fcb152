"""What the model server has said during one test, by which it knows its own words when they come back."""

import json
from dataclasses import dataclass

from harness.prompt import Call, Request
from harness.replies import Raw, Reply, ToolCall


@dataclass(frozen=True)
class Exchange:
    request: Request
    reply: Reply

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.reply.parts if isinstance(part, ToolCall)]

    @property
    def is_paused(self) -> bool:
        return self.reply.stop == "pause_turn" or self._has_in_a_raw_frame("pause_turn")

    def gave_id(self, call_id: str) -> bool:
        return any(call.id == call_id for call in self.calls) or self._has_in_a_raw_frame(call_id)

    def _has_in_a_raw_frame(self, value: str) -> bool:
        raw = b"".join(part.content for part in self.reply.parts if isinstance(part, Raw))
        return json.dumps(value, ensure_ascii=False).encode() in raw

    def ids_of(self, call: Call) -> list[str]:
        """Those of the reply's calls that have this one's name and input."""
        return [made.id for made in self.calls if made.name == call.name and _input(made) == call.input]


def _input(call: ToolCall) -> object:
    try:
        return json.loads(call.arguments)
    except ValueError:
        return None


def with_same_model(exchanges: list[Exchange], request: Request) -> list[Exchange]:
    return [exchange for exchange in exchanges if exchange.request.model_id == request.model_id]
