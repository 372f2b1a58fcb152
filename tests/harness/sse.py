"""A reader of server-sent events that keeps comments and `retry:` as well as frames."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import httpx

from harness.config import Json

TERMINAL = ("turn.completed", "turn.cancelled", "turn.failed")
TEXT_DELTAS = ("agent.message.delta", "agent.thinking.delta")
BOOKKEEPING = ("agent.step", "user.answer")
"""Events that come with every model reply and every answer, which few tests are about."""


@dataclass(frozen=True)
class Frame:
    id: str
    event: str
    data: Json

    @property
    def is_delta(self) -> bool:
        """Of any kind: text, a call's arguments or a command's output."""
        return self.event.endswith(".delta")

    @property
    def is_text_delta(self) -> bool:
        return self.event in TEXT_DELTAS


RESUME_MS = 250
"""The last `retry:` of a stream that closes in mid-turn."""
IDLE_MS = 86_400_000
"""The last `retry:` of a stream that has nothing more to wait for."""


def whole(frames: Iterable[Frame]) -> list[Json]:
    return [frame.data for frame in frames if not frame.is_delta]


def plot(events: Iterable[Json]) -> list[Json]:
    """The events without those of `BOOKKEEPING`."""
    return [event for event in events if event["type"] not in BOOKKEEPING]


def types(events: Iterable[Json]) -> list[str]:
    """The types of the `plot`."""
    return [event["type"] for event in plot(events)]


def written(frames: Iterable[Frame]) -> dict[str, str]:
    """The text of the message and thinking deltas, by the id of the whole event that they lead to."""
    texts: dict[str, str] = {}
    for delta in (frame.data for frame in frames if frame.is_text_delta):
        texts[delta["event_id"]] = texts.get(delta["event_id"], "") + delta["delta"]
    return texts


def by_call(frames: Iterable[Frame], delta_type: str) -> dict[str, str]:
    """The text of each `agent.tool_call.delta` or `agent.tool_output.delta`, joined by call id."""
    texts: dict[str, str] = {}
    for delta in (frame.data for frame in frames if frame.event == delta_type):
        texts[delta["call_id"]] = texts.get(delta["call_id"], "") + delta["delta"]
    return texts


class Stream:
    """Frames as they arrive. Iterating again goes on from where the last iteration stopped."""

    def __init__(self, response: httpx.Response) -> None:
        self.response = response
        self.frames: list[Frame] = []
        """Every frame read so far."""
        self.comments: list[str] = []
        self.retry: int | None = None
        """The latest `retry:` value, in milliseconds."""
        self._unread = self._parse()

    def __iter__(self) -> Iterator[Frame]:
        return self._unread

    def until(self, *types: str) -> Frame:
        """Reads up to the next frame of one of these types."""
        for frame in self:
            if frame.event in types:
                return frame
        raise AssertionError(f"no {types} among {[frame.data for frame in self.frames][-10:]}")

    def until_written(self, words: str) -> Frame:
        """Reads up to the delta after which some event's text ends with `words`."""
        for frame in self:
            if frame.is_text_delta and written(self.frames)[frame.data["event_id"]].endswith(words):
                return frame
        raise AssertionError(f"no {words!r} in {written(self.frames)}")

    def drain(self) -> list[Frame]:
        """Reads until the server closes, and returns all frames since the start."""
        for _ in self:
            pass
        return self.frames

    def _lines(self) -> Iterator[str]:
        # httpx's iter_lines also breaks at U+2028 and the like, which SSE does not.
        pending = ""
        for chunk in self.response.iter_text():
            *lines, pending = (pending + chunk).split("\n")
            yield from (line.removesuffix("\r") for line in lines)

    def _parse(self) -> Iterator[Frame]:
        fields: dict[str, str] = {}
        for line in self._lines():
            name, _, value = line.partition(":")
            value = value.removeprefix(" ")
            if not line:
                if "data" in fields:
                    data = json.loads(fields["data"])
                    self.frames.append(Frame(fields.get("id", ""), fields.get("event", ""), data))
                    yield self.frames[-1]
                fields = {}
            elif not name:
                self.comments.append(value)
            elif name == "retry":
                self.retry = int(value)
            else:
                assert name not in fields, f"a frame has two {name} lines"
                fields[name] = value
