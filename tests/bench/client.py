"""What the benchmark needs of any agent server: sessions, streamed turns and cancelling."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from aiohttp import ClientError, ClientResponse, ClientSession

from bench.model import CHUNK, Script
from bench.report import WrongResult, now, require


@dataclass
class Turn:
    """One turn as its client saw it. Times are those of `now`."""

    session: str
    script: Script
    id: str = ""
    idempotency_key: str = ""
    began: float = field(default_factory=now)
    ended: float = 0
    numbers: list[int] = field(default_factory=list)
    lags: list[float] = field(default_factory=list)
    deliveries: list[float] = field(default_factory=list)
    """When each piece of text arrived, which may be many chunks."""
    events: list[str] = field(default_factory=list)
    first_text: float = 0
    speaking: asyncio.Event = field(default_factory=asyncio.Event)

    def receive(self, text: str) -> None:
        arrived = now()
        self.deliveries.append(arrived)
        for number, left in CHUNK.findall(text):
            self.numbers.append(int(number))
            self.lags.append(arrived - float(left))
        if self.numbers and not self.first_text:
            self.first_text = arrived
            self.speaking.set()

    def end(self) -> None:
        self.ended = self.ended or now()

    @property
    def intact(self) -> bool:
        return self.numbers == list(range(self.script.chunks))

    def require_intact(self) -> None:
        require(self.intact, f"{len(self.numbers)} of {self.script.chunks} chunks arrived, then {self.events[-1:]}")


async def frames_of(reply: ClientResponse) -> AsyncGenerator[tuple[str, bytes]]:
    """The name and data of each server-sent event. Every server here writes data on one line."""
    name, unfinished = "", b""
    async for received in reply.content.iter_any():
        *lines, unfinished = (unfinished + received).split(b"\n")
        for line in lines:
            if line.startswith(b"event:"):
                name = line[6:].strip().decode()
            elif line.startswith(b"data:"):
                yield name, line[5:]


class Client(ABC):
    def __init__(self, http: ClientSession, origin: str) -> None:
        self.http, self.origin = http, origin
        self.headers: dict[str, str] = {}

    @abstractmethod
    async def create_session(self) -> str: ...

    @abstractmethod
    async def run(self, turn: Turn) -> None:
        """Sends the turn's script and reads its stream to the end."""

    @abstractmethod
    async def cancel(self, turn: Turn) -> None: ...

    async def run_until_broken(self, turn: Turn) -> None:
        """For a turn whose server will be killed."""
        with suppress(ClientError):
            await self.run(turn)

    async def turn(self, script: Script, session: str = "") -> Turn:
        """A whole turn, in a new session unless one is given."""
        turn = Turn(session or await self.create_session(), script)
        await self.run(turn)
        turn.require_intact()
        return turn

    async def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """The reply's JSON, or its bytes when it is something else."""
        options.setdefault("headers", self.headers)
        async with self.http.request(method, self.origin + path, json=body, **options) as reply:
            content = await reply.read()
            if not reply.ok:
                raise WrongResult(f"{method} {path} gave {reply.status}: {content[:300]!r}")
            return json.loads(content) if content and reply.content_type == "application/json" else content

    async def frames(self, method: str, path: str, **options: Any) -> AsyncGenerator[tuple[str, bytes]]:
        options.setdefault("headers", self.headers)
        async with self.http.request(method, self.origin + path, **options) as reply:
            require(reply.ok, f"{method} {path} gave {reply.status}")
            async for frame in frames_of(reply):
                yield frame
