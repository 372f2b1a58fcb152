"""The link between a MicroVM and its endpoint, which throttles, counts what passes, and can be made slow or faulty."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from enum import StrEnum
from typing import Literal

from aiohttp import StreamReader

from standin import Json

type Direction = Literal["bytes_in", "bytes_out"]
"""As the VM sees it."""

_CHUNK_BYTES = 64 * 1024


class Fate(StrEnum):
    """What becomes of a request."""

    PASSES = "passes"
    THROTTLED = "429"
    UNSENT = "502"
    CUT_SHORT = "502 once the guest has begun"
    REPLY_LOST = "502 once the guest has finished"


class Link:
    """Both directions share one rate. Bodies and WebSocket messages count as bytes, and headers do not."""

    def __init__(self, requests_per_second: int) -> None:
        self._own_limit = requests_per_second
        self._admitted: deque[float] = deque()
        self._free_at = 0.0
        self._routes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.hold()

    def hold(self, bytes_per_second: float = 0, requests_per_second: int = 0, fates: Sequence[str] = ()) -> None:
        """The requests of each route meet the `fates` in turn, round and round."""
        self._bytes_per_second = bytes_per_second
        self._limit = requests_per_second or self._own_limit
        self._fates = [Fate(fate) for fate in fates] or [Fate.PASSES]
        self._arrivals: Counter[str] = Counter()

    def admit(self, route: str) -> Fate:
        fate = Fate.THROTTLED
        if self._is_within_rate():
            fate = self._fates[self._arrivals[route] % len(self._fates)]
            self._arrivals[route] += 1
        self._routes[route]["requests" if fate == Fate.PASSES else "refused"] += 1
        return fate

    def _is_within_rate(self) -> bool:
        now = time.monotonic()
        while self._admitted and self._admitted[0] <= now - 1:
            self._admitted.popleft()
        if len(self._admitted) >= self._limit:
            return False
        self._admitted.append(now)
        return True

    async def carry(self, route: str, direction: Direction, size: int) -> None:
        """Idle time earns no burst."""
        if self._bytes_per_second:
            now = time.monotonic()
            self._free_at = max(now, self._free_at) + size / self._bytes_per_second
            await asyncio.sleep(self._free_at - now)
        self._routes[route][direction] += size

    async def stream(self, route: str, direction: Direction, body: StreamReader) -> AsyncIterator[bytes]:
        async for chunk in body.iter_chunked(_CHUNK_BYTES):
            await self.carry(route, direction, len(chunk))
            yield chunk

    def counts(self) -> Json:
        """The `requests` that passed, those `refused`, and the bytes: in all, and under `routes` by method and path."""
        names = ("requests", "refused", "bytes_in", "bytes_out")
        routes = {route: {name: counts[name] for name in names} for route, counts in self._routes.items()}
        return {name: sum(counts[name] for counts in routes.values()) for name in names} | {"routes": routes}
