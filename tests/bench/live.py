"""Live turns on the function binaries: token lag, a second reader, senders that do not read, and dead workers."""

import asyncio
import shlex
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from bench.client import Turn
from bench.clients import MyelinClient
from bench.compare import DELTA_INTERVAL_MS, FIRST_TOKEN, LAG, PACE_MS, WORST_LAG, Figures
from bench.dead_workers import WORKERS, dead_workers
from bench.lambdas import Lambdas, lambdas
from bench.model import Script
from bench.processes import BINARIES
from bench.report import Cell, median, percentile, progress, require, table, verdict
from bench.servers import Bench

RELAY = Path(__file__).with_name("relay.py")
RELAY_TO = "BENCH_RELAY_TO"
LAG_OVER_FLOOR_MS = 2
JOIN_AFTER_MS = 0, 500, 3000
FINE_WITHIN_MS = 1000
# Deltas are fine while no pause between them is longer than this.
FINE_GAP_MS = 3 * DELTA_INTERVAL_MS
PACED_TURN_MS = 200 * PACE_MS


def binaries_with_relay(bench: Bench) -> Path:
    """The binaries, but `myelin-live` starts as the relay while the function has the variable `RELAY_TO`."""
    folder = bench.folder("binaries")
    for binary in BINARIES.glob("myelin*"):
        if binary.name != "myelin-live":
            (folder / binary.name).symlink_to(binary)
    relay, real = shlex.join([sys.executable, "-I", str(RELAY)]), shlex.quote(str(BINARIES / "myelin-live"))
    switch = folder / "myelin-live"
    switch.write_text(f'#!/bin/sh\n[ -n "${RELAY_TO}" ] && exec {relay} "${RELAY_TO}"\nexec {real}\n')
    switch.chmod(0o755)
    return folder


class RelayClient(MyelinClient):
    """Reads the model's own frames from the live route."""

    async def run(self, turn: Turn) -> None:
        async for _, data in self.frames("POST", f"/v1/sessions/{turn.session}/messages/stream", **self.message(turn)):
            turn.receive(data.decode())


async def lags_of(stack: Lambdas, client: MyelinClient, rounds: int) -> Figures:
    async def paced(chunks: int) -> Turn:
        session = await stack.client.create_session()
        await stack.idle()
        return await client.turn(Script(chunks, PACE_MS), session)

    await paced(5)
    starts = [await paced(5) for _ in range(5 * rounds)]
    lags = [lag for _ in range(min(rounds, 3)) for lag in (await paced(200)).lags]
    first = median(turn.first_text - turn.began for turn in starts)
    return {LAG: median(lags), WORST_LAG: percentile(lags, 99), FIRST_TOKEN: first}


async def token_lag(bench: Bench, stack: Lambdas) -> None:
    rounds = bench.options.rounds
    variables = (await stack.control("GET", "/functions/live"))["variables"]
    await stack.control("PATCH", "/functions/live", {"variables": variables | {RELAY_TO: bench.model_origin}})
    floor = await lags_of(stack, RelayClient(bench.http, stack.client.origin), rounds)
    await stack.control("PATCH", "/functions/live", {"variables": variables})
    live = await lags_of(stack, stack.client.live(), rounds)
    require(not await stack.processes("worker"), "a live turn went through the queue")
    queued = await lags_of(stack, stack.client, rounds)
    rows: list[list[Cell]] = []
    for name in live:
        over = live[name] - floor[name]
        met = "" if name == FIRST_TOKEN else verdict(over <= LAG_OVER_FLOOR_MS)
        rows.append([name, floor[name], live[name], queued[name], over, met])
    table(
        "Tokens through the Lambda stand-in",
        ["Milliseconds", "The floor", "Live", "Queued", "Live over the floor", f"Within {LAG_OVER_FLOOR_MS} ms"],
        rows,
        f"Medians unless marked, with chunks {PACE_MS} ms apart and warm functions. The floor is a function that only "
        "relays the model's bytes, on the same route, gateway and Runtime API. It calls no store, as a turn must "
        "before its first token.",
    )


async def until_fine(client: MyelinClient, after_ms: int) -> float:
    """From a second reader's request to the delta after which none keeps it waiting."""
    script = Script((after_ms + 3 * FINE_WITHIN_MS) // PACE_MS, PACE_MS)
    sender = Turn(await client.create_session(), script)
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        tasks.create_task(client.run(sender))
        await sender.speaking.wait()
        await asyncio.sleep(after_ms / 1000)
        reader = Turn(sender.session, script)
        await client.watch(reader)
    sender.require_intact()
    reader.require_intact()
    late = [later for earlier, later in pairwise(reader.deliveries) if later - earlier > FINE_GAP_MS]
    return max(late, default=reader.first_text) - reader.began


async def second_reader(bench: Bench, stack: Lambdas) -> None:
    rows: list[list[Cell]] = []
    for after_ms in JOIN_AFTER_MS:
        waits = [await until_fine(stack.client.live(), after_ms) for _ in range(min(bench.options.rounds, 3))]
        rows.append([after_ms, median(waits), max(waits), verdict(max(waits) <= FINE_WITHIN_MS)])
    table(
        "A second reader of a live turn",
        ["Joins after the first token, ms", "Until fine deltas, ms", "Slowest, ms", f"Within {FINE_WITHIN_MS:,} ms"],
        rows,
        f"From its request to the delta after which no two are over {FINE_GAP_MS} ms apart.",
    )


async def reads(bench: Bench, client: MyelinClient, turn: Turn) -> None:
    await client.run(turn)
    turn.require_intact()


async def leaves(bench: Bench, client: MyelinClient, turn: Turn) -> None:
    frames = client.frames("POST", f"/v1/sessions/{turn.session}/messages/stream", **client.message(turn))
    await anext(frames)
    await frames.aclose()


async def never_reads(bench: Bench, client: MyelinClient, turn: Turn) -> None:
    url = f"{client.origin}/v1/sessions/{turn.session}/messages/stream"
    async with client.http.post(url, raise_for_status=True, **client.message(turn)):
        await bench.model_request(turn.script, finished=True)
        await until_complete(client, turn.session)


Sender = Callable[[Bench, MyelinClient, Turn], Awaitable[None]]
SENDERS: dict[str, Sender] = {"Reads": reads, "Leaves at once": leaves, "Never reads": never_reads}


async def until_complete(client: MyelinClient, session: str) -> None:
    async with asyncio.timeout(60):
        while (status := (await client.call("GET", f"/v1/sessions/{session}"))["status"]) == "RUNNING":
            await asyncio.sleep(0.1)
    require(status == "COMPLETE", f"a turn ended as {status}")


async def duration(bench: Bench, client: MyelinClient, sender: Sender, script: Script) -> float:
    """By the times of the turn's stored events, since a reader who timed it would change how it is stored."""
    turn = Turn(await client.create_session(), script)
    await sender(bench, client, turn)
    await bench.model_request(script, finished=True)
    await until_complete(client, turn.session)
    require(len(await bench.model_requests(script)) == 1, "the turn was lost, and run again")
    events = (await client.call("GET", f"/v1/sessions/{turn.session}/events"))["items"]
    times = {event["type"]: datetime.fromisoformat(event["created_at"]) for event in events}
    return (times["turn.completed"] - times["user.message"]).total_seconds() * 1000


async def senders(bench: Bench, stack: Lambdas) -> None:
    client, rounds = stack.client.live(), min(bench.options.rounds, 2)
    harsh = "breaks_with_client", "freezes_after_reply"
    await stack.control("PATCH", "/functions/live", dict.fromkeys(harsh, True))
    await client.turn(Script(chunks=1))
    rows: list[list[Cell]] = []
    for chunks in 200, bench.options.long_reply:
        slowest = [
            max([await duration(bench, client, sender, Script(chunks, PACED_TURN_MS / chunks)) for _ in range(rounds)])
            for sender in SENDERS.values()
        ]
        rows.append([chunks, *slowest, max(slowest[1:]) / slowest[0]])
    await stack.control("PATCH", "/functions/live", dict.fromkeys(harsh, False))
    table(
        "A live turn's duration, by what its sender does",
        ["Chunks", *(f"{name}, ms" for name in SENDERS), "The slower of those two, against a reader"],
        rows,
        f"From `user.message` to `turn.completed`, the slowest of {rounds}. The model spreads its chunks over "
        f"{PACED_TURN_MS:,} ms. The stand-in breaks a reply whose client has left, and freezes a function as soon as "
        "its reply has ended.",
    )


async def live(bench: Bench) -> None:
    """Live turns on the function binaries: token lag, a second reader, senders that do not read, and dead workers."""
    binaries = binaries_with_relay(bench)
    async with lambdas(bench, f"WorkerConcurrency={WORKERS}", trace=False, binaries=binaries) as stack:
        for measure in token_lag, second_reader, senders, dead_workers:
            progress(measure.__name__.replace("_", " "))
            await measure(bench, stack)
