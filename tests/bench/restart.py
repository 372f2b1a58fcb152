"""How soon `myelin serve` takes up a turn that a `kill -9` interrupted."""

import asyncio
import json

from bench.client import Turn
from bench.clients import MyelinClient
from bench.compare import PACE_MS
from bench.model import CHUNK, Script
from bench.report import Cell, median, now, require, table, verdict
from bench.servers import Bench, Server, myelin

CHUNKS = 50
WITHIN_MS = 1000


async def resumed_turn(client: MyelinClient, turn: Turn, started: float) -> Turn:
    """Reads the turn to its end, and keeps only the text that the model wrote after `started`."""
    resumed = Turn(turn.session, turn.script)
    async for name, data in client.frames("GET", f"/v1/sessions/{turn.session}/events/stream"):
        if name != "agent.message.delta":
            resumed.events.append(name)
        elif (chunk := CHUNK.search(text := json.loads(data)["delta"])) and float(chunk[2]) > started:
            resumed.receive(text)
    resumed.require_intact()
    require(resumed.events[-1] == "turn.completed", f"the turn ended with {resumed.events[-1]}")
    return resumed


async def kill_once(
    bench: Bench, server: Server[MyelinClient], client: MyelinClient, after_ms: float
) -> tuple[float, float]:
    """From the start of the new process to the model's second request, and to its first token at a reader."""
    turn = Turn(await client.create_session(), Script(CHUNKS, PACE_MS))
    async with asyncio.timeout(60):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(client.run_until_broken(turn))
            await turn.speaking.wait()
            await asyncio.sleep(after_ms / 1000)
            server.process.kill()
        require(not turn.ended, "the turn ended before the kill")
        started = now()
        await server.start()
        resumed = await resumed_turn(client, turn, started)
    return (await bench.model_request(turn.script, 1)).arrived - started, resumed.first_text - started


async def restart(bench: Bench) -> None:
    """After `kill -9` of `myelin serve` in mid-turn: from the new process's start until the turn goes on."""
    kills = 2 * bench.options.rounds
    # Spread over the first half of the answer.
    moments = [CHUNKS * PACE_MS / 2 * index / kills for index in range(kills)]
    rows: list[list[Cell]] = []
    async with myelin(bench) as server:
        for kind, client in ("live", server.client.live()), ("queued", server.client):
            samples = [await kill_once(bench, server, client, after_ms) for after_ms in moments]
            spans = "the model is asked again", "the first new token"
            for span, times in zip(spans, zip(*samples, strict=True), strict=True):
                rows.append(
                    [f"A {kind} turn, until {span}", median(times), max(times), verdict(max(times) <= WITHIN_MS)]
                )
    table(
        "A restart after `kill -9`",
        ["Milliseconds", "Median", "Slowest", f"Within {WITHIN_MS:,} ms"],
        rows,
        f"From the start of the new process, over {kills} kills of each kind. The reader connects as soon as it can.",
    )
