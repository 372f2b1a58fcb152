"""A client that files the time of every call under its route."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aiohttp import ClientSession, FormData

from bench.clients import MyelinClient
from bench.processes import BINARIES
from bench.report import now, require
from bench.servers import ADMIN_KEY

ID = re.compile(r"\b[a-z]+_[0-9a-f]{32}\b")


def pattern_of(route: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\{(\*?)\w+\}", lambda parameter: ".+" if parameter[1] else "[^/]+", route))


class TimingClient(MyelinClient):
    def __init__(self, http: ClientSession, origin: str, routes: set[str]) -> None:
        super().__init__(http, origin)
        self.times: defaultdict[str, list[float]] = defaultdict(list)
        # As in a router, a literal segment wins over a parameter.
        self._routes = {route: pattern_of(route) for route in sorted(routes, key=lambda route: route.count("{"))}

    @contextmanager
    def timing(self, method: str, path: str, label: str = "") -> Iterator[None]:
        """A query or a label makes a row of its own."""
        target, mark, query = f"{method} {path}".partition("?")
        route = next((route for route, pattern in self._routes.items() if pattern.fullmatch(target)), target)
        began = now()
        yield
        self.times[f"{route}{mark}{query}{label}"].append(now() - began)

    async def call(self, method: str, path: str, body: object = None, label: str = "", **options: Any) -> Any:
        with self.timing(method, path, label):
            return await super().call(method, path, body, **options)

    async def command(self, *arguments: str) -> None:
        began = now()
        environment = {"MYELIN_API": self.origin, "MYELIN_KEY": self.key, "MYELIN_ADMIN_KEY": ADMIN_KEY}
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            BINARIES / "myelin", *arguments, env=environment, stdin=quiet, stdout=quiet, stderr=asyncio.subprocess.PIPE
        )
        _, complaint = await process.communicate()
        require(process.returncode == 0, f"myelin {' '.join(arguments)} failed: {complaint.decode()}")
        self.times[ID.sub("ID", f"myelin {' '.join(arguments)}")].append(now() - began)


def multipart(filename: str, content: bytes, **fields: str) -> FormData:
    form = FormData(fields)
    form.add_field("file", content, filename=filename)
    return form
