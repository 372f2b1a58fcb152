"""The link between a MicroVM and its endpoint, which counts what passes and can be made slow."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from typing import Literal

from aiohttp import StreamReader

from standin import Json

type Direction = Literal["bytes_in", "bytes_out"]
"""As the VM sees it."""

_CHUNK_BYTES = 64 * 1024


class _Pace:
    """Spaces things out evenly. Idle time earns no burst."""

    def __init__(self) -> None:
        self.per_second: float | None = None
        self._free_at = 0.0

    def book(self, amount: int) -> tuple[float, float]:
        """The seconds until this amount's slot begins, and until it ends."""
        if not self.per_second:
            return 0, 0
        now = time.monotonic()
        start = max(now, self._free_at)
        self._free_at = start + amount / self.per_second
        return start - now, self._free_at - now


class Link:
    """Both directions share one rate. Bodies and WebSocket messages count as bytes, and headers do not."""

    def __init__(self) -> None:
        self._bytes = _Pace()
        self._requests = _Pace()
        self._routes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def hold(self, bytes_per_second: float | None = None, requests_per_second: float | None = None) -> None:
        self._bytes.per_second = bytes_per_second
        self._requests.per_second = requests_per_second

    async def admit(self, route: str) -> None:
        begins, _ = self._requests.book(1)
        await asyncio.sleep(begins)
        self._routes[route]["requests"] += 1

    async def carry(self, route: str, direction: Direction, size: int) -> None:
        _, ends = self._bytes.book(size)
        await asyncio.sleep(ends)
        self._routes[route][direction] += size

    async def stream(self, route: str, direction: Direction, body: StreamReader) -> AsyncIterator[bytes]:
        async for chunk in body.iter_chunked(_CHUNK_BYTES):
            await self.carry(route, direction, len(chunk))
            yield chunk

    def counts(self) -> Json:
        """`requests`, `bytes_in` and `bytes_out` in all, and under `routes` for each method and path."""
        names = ("requests", "bytes_in", "bytes_out")
        routes = {route: {name: counts[name] for name in names} for route, counts in self._routes.items()}
        return {name: sum(counts[name] for counts in routes.values()) for name in names} | {"routes": routes}
