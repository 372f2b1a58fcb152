"""How long the turn of a dead function waits for its cancel or its takeover, while every worker is busy."""

import asyncio

from bench.client import Turn
from bench.clients import MyelinClient
from bench.lambdas import Lambdas
from bench.model import Script
from bench.report import Cell, median, now, require, table, verdict
from bench.servers import Bench

# The turn queue's concurrency, which the stack must have been given.
WORKERS = 2
CANCEL_SECONDS = 20


async def endless_turn(client: MyelinClient) -> Turn:
    return Turn(await client.create_session(), Script(chunks=300, pause_ms=1000))


async def until_cancelled(client: MyelinClient, turn: Turn) -> float:
    asked = Turn(turn.session, turn.script)
    await client.cancel(asked)
    await client.watch(asked)
    require(asked.events[-1] == "turn.cancelled", f"a cancelled turn ended with {asked.events[-1]}")
    return asked.ended - asked.began


async def kill_once(bench: Bench, stack: Lambdas) -> dict[tuple[str, str], float]:
    """Kills the functions of two live and two queued turns. One of each is cancelled, and the other taken over."""
    client = stack.client
    live, queued = [[await endless_turn(client) for _ in range(WORKERS)] for _ in range(2)]
    # These take the killed workers' places, and one more stays in the queue.
    backlog = [await endless_turn(client) for _ in range(WORKERS + 1)]
    async with asyncio.timeout(120), asyncio.TaskGroup() as tasks:
        for turn in live:
            tasks.create_task(client.live().run_until_broken(turn))
        for turn in queued:
            await client.send(turn)
        for turn in *live, *queued:
            await bench.model_request(turn.script)
        for turn in backlog:
            await client.send(turn)
        killed = now()
        for function in "live", "worker":
            await stack.control("POST", f"/functions/{function}/kill")

        kinds = {"live": live, "queued": queued}
        cancels = {kind: tasks.create_task(until_cancelled(client, turns[0])) for kind, turns in kinds.items()}
        takeovers = {kind: await bench.model_request(turns[1].script, 1) for kind, turns in kinds.items()}

    running = [request for turn in backlog for request in await bench.model_requests(turn.script) if not request.ended]
    require(len(running) == WORKERS, f"{len(running)} turns of the backlog were running, not {WORKERS}")
    await asyncio.gather(*(until_cancelled(client, turn) for turn in [live[1], queued[1], *backlog]))
    await stack.idle()
    return {(kind, "cancel"): task.result() / 1000 for kind, task in cancels.items()} | {
        (kind, "takeover"): (request.arrived - killed) / 1000 for kind, request in takeovers.items()
    }


async def dead_workers(bench: Bench, stack: Lambdas) -> None:
    kills = [await kill_once(bench, stack) for _ in range(min(bench.options.rounds, 3))]
    spans = {"cancel": "from its cancel to its end", "takeover": "from the kill until the model is asked again"}
    rows: list[list[Cell]] = []
    for kind, outcome in kills[0]:
        seconds = [kill[kind, outcome] for kill in kills]
        met = verdict(max(seconds) <= CANCEL_SECONDS) if outcome == "cancel" else ""
        rows.append([f"A {kind} turn, {spans[outcome]}", median(seconds), max(seconds), met])
    table(
        "A dead function's turn, with every worker busy",
        ["Seconds", "Median", "Slowest", f"Within {CANCEL_SECONDS} s"],
        rows,
        f"Kills: {len(kills)}, each early in a lease, when the most of it is left to wait out. The turn queue's "
        f"{WORKERS} workers run other turns, and one more is waiting.",
    )
