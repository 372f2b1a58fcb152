"""Each function apart from its turns: a usual request, cold and warm, and the heaviest that each may be sent."""

import asyncio
import io
import json
import os
import uuid
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiohttp import FormData

from bench.capacity import Json
from bench.client import Turn
from bench.model import Script
from bench.processes import BINARIES, MIB
from bench.report import Cell, WrongResult, median, require, table, verdict
from bench.sizing.rig import Rig, row
from bench.sizing.turns import longest_reply
from harness.bulk import JSON_VALUES, dense, largest_skill

type Request = Callable[[], Awaitable[object]]

WEBHOOKS = 10


class Work(NamedTuple):
    usual: Request
    heavy: dict[str, Request]


def is_built(function: str) -> bool:
    return (BINARIES / f"myelin-{function}").exists()


def form(filename: str, content: bytes, **fields: str) -> FormData:
    data = FormData(fields)
    data.add_field("file", content, filename=filename)
    return data


class Requests:
    """What is sent to each function."""

    def __init__(self, rig: Rig, short: Turn, long: Turn) -> None:
        self._rig = rig
        self._client = rig.client
        self._short = short
        self._long = long
        self._full = rig.full["1,000,000"]
        self._file = os.urandom(4 * MIB)
        self._skill = largest_skill()

    def _get(self, path: str) -> Request:
        return lambda: self._client.call("GET", path)

    def _upload(self, path: str, filename: str, content: bytes, **fields: str) -> Request:
        return lambda: self._client.call("POST", path, data=form(filename, content, **fields))

    def _dense(self, path: str) -> Request:
        """The JSON body that takes the most memory once parsed. It is refused, but only after that."""
        schema = {"type": "object", "examples": dense(JSON_VALUES - 100)}
        tool = {"name": "dense", "description": "Dense.", "input_schema": schema}
        fields = {"content": "Hello", "output_schema": schema} if "/messages" in path else {"tools": [tool]}
        body = json.dumps(fields, separators=(",", ":")).encode()
        headers = self._client.headers | {"content-type": "application/json"}

        async def send() -> None:
            async with self._client.http.post(
                self._client.origin + path, data=io.BytesIO(body), headers=headers
            ) as reply:
                require(reply.status < 500, f"POST {path} gave {reply.status}")

        return send

    def sessions(self) -> Work:
        async def send() -> None:
            await self._client.turn(Script(chunks=1), self._short.session)

        return Work(
            send,
            {
                "200,000 JSON values": self._dense("/v1/sessions"),
                "A fork of a full window": lambda: self._rig.fork(self._full),
            },
        )

    def history(self) -> Work:
        async def second_page() -> None:
            path = f"/v1/sessions/{self._long.session}/events"
            cursor = (await self._client.call("GET", path))["meta"]["next_cursor"]
            await self._client.call("GET", path, params={"cursor": cursor})

        return Work(
            self._get(f"/v1/sessions/{self._short.session}/events"),
            {
                "A page of 2 MiB": self._get(f"/v1/sessions/{self._full}/events?limit=100"),
                "A page with a reply of 8 MiB": second_page,
            },
        )

    def resources(self) -> Work:
        return Work(
            self._upload("/v1/files", "small.csv", b"north,12\n"),
            {
                "200,000 JSON values": self._dense("/v1/agents"),
                "A file of 4 MiB": self._upload("/v1/files", "large.bin", self._file),
                "A skill that inflates to 32 MiB": self._upload("/v1/skills", "large.zip", self._skill),
            },
        )

    def adapters(self) -> Work:
        return Work(
            self._get(f"/ai-sdk/chat/{self._short.session}/messages"),
            {
                "200,000 JSON values": self._dense("/anthropic/v1/agents"),
                "A page of 2 MiB": self._get(f"/ai-sdk/chat/{self._full}/messages"),
                "A page with a reply of 8 MiB": self._get(f"/ai-sdk/chat/{self._long.session}/messages"),
                "A file of 4 MiB": self._upload("/openai/v1/files", "a.bin", self._file[:-4096], purpose="user_data"),
            },
        )

    def live(self) -> Work:
        heavy = {"200,000 JSON values": self._dense(f"/v1/sessions/{self._short.session}/messages/stream")}
        if is_built("adapters"):
            heavy["200,000 JSON values, from OpenAI"] = self._dense("/openai/v1/responses")
        return Work(lambda: self._client.live().turn(Script(chunks=1), self._short.session), heavy)

    def stream(self) -> Work:
        return Work(
            self._get(f"/v1/sessions/{self._short.session}/events/stream"),
            {"A reply of 8 MiB": self._get(f"/v1/sessions/{self._long.session}/events/stream")},
        )

    def jobs(self) -> Work:
        def whole(session: str) -> Request:
            session_id = str(uuid.UUID(session.removeprefix("ses_")))
            return lambda: self._client.job("get_agent_session", session_id=session_id, limit=1000)

        return Work(
            lambda: self._client.job("list_agent_sessions", limit=20),
            {
                "200,000 JSON values": self._dense("/jobs/list_agent_sessions"),
                "A full window's messages": whole(self._full),
                "A reply of 8 MiB": whole(self._long.session),
            },
        )

    def watchdog(self) -> Work:
        def check(count: int) -> Request:
            turn = {"project": self._client.project, "session": self._long.session, "turn": self._long.id}
            body = json.dumps({"kind": "watchdog", **turn})
            event = {"Records": [{"messageId": str(number), "body": body} for number in range(count)]}
            return lambda: self._rig.stack.control("POST", "/functions/watchdog/invoke", event)

        return Work(check(1), {"A batch of 10": check(10)})

    def webhooks(self) -> Work:
        def deliver(webhooks: int, script: Callable[[], Script]) -> Request:
            return lambda: self._deliver(webhooks, script())

        return Work(
            deliver(1, lambda: Script(chunks=1)),
            {"10 for a reply of 8 MiB": deliver(WEBHOOKS, longest_reply)},
        )

    async def _deliver(self, count: int, script: Script) -> None:
        client, sink = self._client, {"url": f"{self._rig.bench.model_origin}/sink"}
        paths = [f"/v1/webhooks/{(await client.call('POST', '/v1/webhooks', sink))['id']}" for _ in range(count)]
        await self._rig.live_turn(await client.create_session("vast"), script)
        async with asyncio.timeout(60):
            for path in paths:
                while not any(
                    delivery["status"] == "delivered"
                    for delivery in (await client.call("GET", f"{path}/deliveries"))["items"]
                ):
                    await asyncio.sleep(0.05)
                await client.call("DELETE", path)


async def invocations(rig: Rig, function: str, request: Request) -> list[Json]:
    rig.stack.records()
    await request()
    await rig.rest(function)
    return [each for each in rig.stack.records() if each["kind"] == "invocation" and each["function"] == function]


async def measure(rig: Rig, function: str, work: Work, memory_mb: int) -> list[Cell]:
    async def milliseconds(request: Request) -> float:
        return 1000 * max(each["init_seconds"] + each["seconds"] for each in await invocations(rig, function, request))

    async with rig.sized(function, memory_mb):
        cold = await milliseconds(work.usual)
        warm = median([await milliseconds(work.usual) for _ in range(min(rig.bench.options.rounds, 3))])
        times, peaks, failed = {}, {}, []
        for name, request in work.heavy.items():
            try:
                times[name] = await milliseconds(request)
            except WrongResult:
                failed.append(f"**{name}**")
            peaks[name] = await rig.peak_mib(function)
    require(times, "every heavy request failed")
    peak, slowest = max(peaks.values()), max(times, key=lambda name: times[name])
    largest = next(name for name in peaks if peaks[name] > 0.95 * peak)
    return [cold, warm, slowest, times[slowest], largest, peak, verdict(peak < memory_mb), "; ".join(failed)]


async def others(rig: Rig) -> None:
    short = await rig.client.turn(Script(chunks=1))
    long = Turn(await rig.client.create_session("vast"), longest_reply())
    await rig.client.send(long)
    await rig.client.watch(long)
    requests = Requests(rig, short, long)
    works = {
        "sessions": requests.sessions(),
        "history": requests.history(),
        "resources": requests.resources(),
        "adapters": requests.adapters(),
        "live": requests.live(),
        "stream": requests.stream(),
        "jobs": requests.jobs(),
        "webhooks": requests.webhooks(),
        "watchdog": requests.watchdog(),
    }
    chosen = [name for name in rig.bench.options.functions or works if is_built(name)]
    table(
        "The other functions, by memory",
        [
            "Function",
            "MB",
            "Cold, ms",
            "Warm, ms",
            "Slowest request",
            "ms",
            "Largest request",
            "Peak, MiB",
            "Fits",
            "Failed",
        ],
        [
            await row([name, size], measure(rig, name, works[name], size))
            for name in chosen
            for size in rig.sizes(128, 256, 512)
        ],
        "Times are the invocation's own, and a cold one includes the process's start. The usual request is a send, "
        "a page of events, an upload, a chat's messages, a live turn, a replay, a list, a delivery and a check. "
        "The heavy ones follow on the same process, and the largest is the one that set its peak.",
    )
