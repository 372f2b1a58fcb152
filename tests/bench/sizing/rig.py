"""A stack whose functions can be given any size, with the sessions that the steps share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager

from bench.client import Turn
from bench.lambdas import Lambdas
from bench.model import Script
from bench.processes import cpu_ms, peak_mib
from bench.report import Cell, WrongResult, require
from bench.servers import Bench

# Lambda's largest, which gives more CPU than a function can use.
UNTHROTTLED_MB = 10_240
# Long enough for a process to have paid off the CPU time that it took beyond its share.
REST_SECONDS = 0.06
# Turns and the bytes of each message. A window is full at 90% of what the reply leaves, and three bytes a token.
HISTORIES = {"128,000": (50, 4_600), "1,000,000": (26, 99_000)}
PROSE = 'The quarter\'s "north" figures rose by 12%,\nand those of the south fell. '


def prose(size: int) -> str:
    return (PROSE * (size // len(PROSE) + 1))[:size]


async def row(labels: list[Cell], figures: Awaitable[list[Cell]]) -> list[Cell]:
    """That a size is too small for the work is a finding, and no reason to stop."""
    try:
        return labels + await figures
    except WrongResult as error:
        return [*labels, f"**failed**: {error}"]


class Rig:
    def __init__(self, bench: Bench, stack: Lambdas) -> None:
        self.bench = bench
        self.stack = stack
        self.client = stack.client
        self.full: dict[str, str] = {}
        """By the tokens of a context window, a session that all but fills it."""
        self.schedules_due_at = 0.0

    async def prepare(self) -> None:
        for function in self.stack.functions():
            await self.stack.change(function, memory=UNTHROTTLED_MB)
        await self.stack.change("sweeper", reserved=0)
        await self.client.sign_in(self.client.admin_key, outbound_allow=["127.0.0.0/8"])
        self.full = {window: await self.fill(window) for window in HISTORIES}

    async def fill(self, window: str, **settings: object) -> str:
        turns, size = HISTORIES[window]
        session = await self.client.create_session("vast", **settings)
        for _ in range(turns):
            await self.live_turn(session, Script(chunks=20, stamped=False), prose(size))
        return session

    def sizes(self, *usual: int) -> Sequence[int]:
        return self.bench.options.memory or usual

    @asynccontextmanager
    async def sized(self, function: str, memory_mb: int) -> AsyncIterator[None]:
        """Only the function that is measured is held back."""
        await self.stack.change(function, memory=memory_mb)
        await self.restart(function)
        try:
            yield
        finally:
            await self.stack.change(function, memory=UNTHROTTLED_MB)

    async def restart(self, function: str) -> None:
        await self.rest(function)
        await self.stack.control("POST", f"/functions/{function}/kill")

    async def rest(self, function: str) -> None:
        async with asyncio.timeout(120):
            while any((await self.stack.processes(function)).values()):
                await asyncio.sleep(0.01)
        await asyncio.sleep(REST_SECONDS)

    async def peak_mib(self, function: str) -> float:
        return max(map(peak_mib, await self.stack.processes(function)), default=0)

    async def cpu_ms(self, function: str) -> float:
        return sum(map(cpu_ms, await self.stack.processes(function)))

    async def fork(self, session: str) -> str:
        return (await self.client.call("POST", f"/v1/sessions/{session}/fork", {}))["id"]

    async def live_turn(self, session: str, script: Script, text: str = "", files: Sequence[str] = ()) -> Turn:
        turn = Turn(session, script)
        message = {"content": f"{text}{script}", "files": files}
        await self.client.read(
            turn, self.client.frames("POST", f"/v1/sessions/{session}/messages/stream", json=message)
        )
        require("turn.completed" in turn.events, f"a turn ended with {turn.events[-3:]}")
        return turn
