"""A stream of events that resumes from its cursor."""

import json
import time
from collections.abc import Iterator
from contextlib import closing

import httpx

from .transport import MyelinError, Request, Transport, backoff
from .types import Event

TERMINAL = ("turn.completed", "turn.cancelled", "turn.failed")
STAY_AWAY_MS = 60_000
"""A longer `retry:` means that nothing comes until a client sends or answers."""
HEALTHY_SECONDS = 5
"""A connection that lasted this long was sound, even if the turn was silent."""


def frames(response: httpx.Response) -> Iterator[dict[str, str]]:
    """The fields of each frame that arrives whole."""
    rest = b""
    fields: dict[str, str] = {}
    for chunk in response.iter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if text := line.decode().removesuffix("\r"):
                name, _, value = text.partition(":")
                fields[name] = value.removeprefix(" ")
            else:
                yield fields
                fields = {}


class Stream:
    """Yields each event once, until the turn ends or waits. Iterate again to go on from there.

    Nothing is sent before the first iteration.
    """

    def __init__(self, transport: Transport, request: Request) -> None:
        self.cursor: str | None = None
        """Of the last event. Another stream can start `after` it."""
        self.ended = False
        """Whether the last event ended the turn, and no further turn is being followed."""
        self.pending_message_id: str | None = None
        """Set if the message was left pending."""
        self._transport = transport
        self._request = request
        self._is_of_one_turn = request.method == "POST" or bool(request.query.get("turn_id"))
        self._messages: list[str] = []
        self._draft: dict[str, str] = {}

    @property
    def text(self) -> str:
        """What the agent has said in the turn so far, without what a retry made void."""
        return "\n\n".join([*self._messages, *self._draft.values()])

    def __iter__(self) -> Iterator[Event]:
        if self.ended and self._is_of_one_turn:
            return
        failures = 0
        while True:
            with closing(self._connect()) as response:
                opened_at = time.monotonic()
                cursor = self.cursor
                retry_ms = None
                cause = None
                try:
                    for frame in frames(response):
                        if "retry" in frame:
                            retry_ms = int(frame["retry"])
                        if "data" in frame:
                            yield self._take(frame["id"], json.loads(frame["data"]))
                            if self.ended:
                                return
                except httpx.TransportError as error:
                    cause = error
            if retry_ms is not None and retry_ms > STAY_AWAY_MS:
                return
            was_sound = self.cursor != cursor or time.monotonic() - opened_at > HEALTHY_SECONDS
            failures = 0 if was_sound else failures + 1
            if retry_ms is None and failures > self._transport.max_retries:
                raise MyelinError("The stream keeps breaking.") from cause
            time.sleep(backoff(failures))

    def _connect(self) -> httpx.Response:
        request = self._request  # Until there is a cursor, repeating it is the way to resume.
        if self.cursor:
            route = "/v1/sessions/{session_id}/events/stream"
            request = Request("GET", route, "always", request.ids, query={"after": self.cursor})
        response = self._transport.send(request, stream=True)
        self.pending_message_id = response.headers.get("Myelin-Pending-Message", self.pending_message_id)
        return response

    def _take(self, cursor: str, event: Event) -> Event:
        self.cursor = cursor
        self.ended = event["type"] in TERMINAL and (self._is_of_one_turn or not event.get("next_turn_id"))
        if event["type"] == "agent.message.delta":
            self._draft[event["event_id"]] = self._draft.get(event["event_id"], "") + event["delta"]
        elif event["type"] == "agent.message":
            self._draft.pop(event["id"], None)
            self._messages.append(event["content"])
        elif event["type"] == "user.message":
            self._messages.clear()
        elif event["type"] in ("turn.retrying", *TERMINAL):
            self._draft.clear()
        return event
