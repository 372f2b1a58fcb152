"""Myelin beside Agno and Aegra: the same driver, model and work for each, one server at a time."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from bench.client import Client, Turn
from bench.model import Script
from bench.report import Cell, median, now, percentile, progress, require, table, timed, verdict
from bench.servers import Bench, Server, myelin, peer

SERVERS: dict[str, Callable[[Bench], AbstractAsyncContextManager[Server[Any]]]] = {
    "myelin": myelin,
    "myelin-live": lambda bench: myelin(bench, "--polled", live=True),
    "myelin-polled": lambda bench: myelin(bench, "--polled"),
    "agno": lambda bench: peer(bench, "agno", durable=False),
    "agno-queue": lambda bench: peer(bench, "agno", durable=True),
    "aegra": lambda bench: peer(bench, "aegra", durable=False),
    "aegra-redis": lambda bench: peer(bench, "aegra", durable=True),
}
ALL_PEERS = ("agno", "agno-queue", "aegra", "aegra-redis")
DURABLE_PEERS = ("agno-queue", "aegra-redis")
SESSIONS = 16
PACE_MS = 20
SILENCE_MS = 3000
DELTA_INTERVAL_MS = 100

START = "Start to first request"
IDLE = "Idle memory, MiB, stores excluded"
CREATE = "Create a session"
FIRST_TOKEN = "First token"
WHOLE_TURN = "Whole 200-chunk turn"
THROUGHPUT = f"Turns a second, {SESSIONS} sessions"
LOAD_CPU = "CPU per turn under load, stores included"
PACED_CPU = "CPU per paced turn, stores included"
LAG = "Token lag"
WORST_LAG = "Token lag, p99"

Figures = dict[str, float]


class Target(NamedTuple):
    server: str
    figure: str
    peers: Sequence[str]
    ratio: float


TARGETS = [
    Target("myelin-live", LAG, ALL_PEERS, 1 / 2),
    Target("myelin-live", FIRST_TOKEN, ALL_PEERS, 1 / 4),
    Target("myelin-live", LOAD_CPU, ALL_PEERS, 1 / 20),
    Target("myelin", LOAD_CPU, ALL_PEERS, 1 / 15),
    Target("myelin-live", THROUGHPUT, ALL_PEERS, 15),
    Target("myelin", THROUGHPUT, ALL_PEERS, 8),
    Target("myelin", FIRST_TOKEN, ALL_PEERS, 1 / 2),
    Target("myelin", WHOLE_TURN, ALL_PEERS, 1 / 2),
    Target("myelin-polled", FIRST_TOKEN, DURABLE_PEERS, 1 / 5),
    Target("myelin-polled", WHOLE_TURN, DURABLE_PEERS, 1),
    Target("myelin", PACED_CPU, ALL_PEERS, 1 / 3),
    Target("myelin", LAG, ALL_PEERS, 1),
    Target("myelin", CREATE, ALL_PEERS, 1 / 2),
    Target("myelin", START, ALL_PEERS, 1 / 100),
    Target("myelin", IDLE, ALL_PEERS, 1 / 4),
]


async def at_rest(server: Server[Client], rounds: int) -> Figures:
    await server.client.turn(Script())
    starts = [await server.restart() for _ in range(min(rounds, 3))]
    await asyncio.sleep(1)
    return {START: median(starts), IDLE: server.process.resident_mib()}


async def one_at_a_time(client: Client, rounds: int) -> Figures:
    for _ in range(3):
        await client.turn(Script())
    creations = [await timed(client.create_session()) for _ in range(50 * rounds)]
    turns = [await client.turn(Script()) for _ in range(5 * rounds)]
    return {
        CREATE: median(creations),
        FIRST_TOKEN: median(turn.first_text - turn.began for turn in turns),
        WHOLE_TURN: median(turn.ended - turn.began for turn in turns),
    }


async def under_load(server: Server[Client], rounds: int) -> Figures:
    async def converse(session: str) -> None:
        for _ in range(rounds):
            await server.client.turn(Script(), session)

    sessions = [await server.client.create_session() for _ in range(SESSIONS)]
    cpu = server.cpu_ms()
    elapsed = await timed(asyncio.gather(*map(converse, sessions)))
    turns = SESSIONS * rounds
    return {THROUGHPUT: turns / elapsed * 1000, LOAD_CPU: (server.cpu_ms() - cpu) / turns}


async def paced(server: Server[Client]) -> Figures:
    """Lag is taken in one session, where no server is short of CPU; CPU in many, where the clock's tick is small."""
    alone = await server.client.turn(Script(pause_ms=PACE_MS))
    cpu = server.cpu_ms()
    together = await asyncio.gather(*(server.client.turn(Script(pause_ms=PACE_MS)) for _ in range(SESSIONS)))
    return {
        PACED_CPU: (server.cpu_ms() - cpu) / SESSIONS,
        LAG: median(alone.lags),
        WORST_LAG: percentile(alone.lags, 99),
        f"{WORST_LAG}, {SESSIONS} sessions": percentile((lag for turn in together for lag in turn.lags), 99),
    }


async def cancel_once(bench: Bench, client: Client, script: Script, after_ms: float) -> tuple[float, float]:
    """From asking to the turn's last event, and to the end of the model's request."""
    turn = Turn(await client.create_session(), script)
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        tasks.create_task(client.run(turn))
        await turn.speaking.wait()
        await asyncio.sleep(after_ms / 1000)
        asked = now()
        await client.cancel(turn)
    require(turn.ended > asked, "the turn ended before it was cancelled")
    while not (request := (await bench.model_requests(script))[0]).ended:
        await asyncio.sleep(0.01)
    return turn.ended - asked, request.ended - asked


async def cancelling(bench: Bench, client: Client, rounds: int) -> Figures:
    figures = {}
    for state, pause_ms, count in ("streams", PACE_MS, rounds), ("is silent", SILENCE_MS, min(rounds, 4)):
        # Spread over half a second, so that no server's polling is always met at the same phase.
        delays = [100 + 500 * index / count for index in range(count)]
        chunks = 2 * SILENCE_MS // pause_ms
        samples = [await cancel_once(bench, client, Script(chunks, pause_ms), delay) for delay in delays]
        figures[f"Cancel while the model {state}"] = median(ended for ended, _ in samples)
        figures[f"Cancel while the model {state}, slowest"] = max(ended for ended, _ in samples)
        figures[f"Cancel while the model {state}, until it is hung up on"] = median(closed for _, closed in samples)
    return figures


def to_best_peer(results: dict[str, Figures], server: str, figure: str, peers: Sequence[str] = ALL_PEERS) -> float:
    best = max if figure == THROUGHPUT else min
    return results[server][figure] / best(results[name][figure] for name in peers if name in results)


def against_targets(results: dict[str, Figures]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for server, figure, peers, limit in TARGETS:
        if server in results and results.keys() & peers:
            more_is_better = figure == THROUGHPUT
            ratio = to_best_peer(results, server, figure, peers)
            wanted = f"{'at least' if more_is_better else 'at most'} {limit:.2g}x"
            best = "best durable peer" if peers == DURABLE_PEERS else "best peer"
            met = ratio >= limit if more_is_better else ratio <= limit
            rows.append([figure, server, f"{ratio:.3g}x", f"{wanted} the {best}", verdict(met)])
    if "myelin-polled" in results:
        lag, limit = results["myelin-polled"][WORST_LAG], DELTA_INTERVAL_MS + 60
        rows.append([WORST_LAG, "myelin-polled", f"{lag:.0f} ms", f"at most {limit} ms", verdict(lag <= limit)])
    return rows


async def compare(bench: Bench) -> None:
    """Latency, throughput, CPU, memory and cancelling, beside Agno and Aegra."""
    rounds, results = bench.options.rounds, {}
    for name in bench.options.servers:
        progress(name)
        async with SERVERS[name](bench) as server:
            results[name] = (
                await at_rest(server, rounds)
                | await one_at_a_time(server.client, rounds)
                | await under_load(server, rounds)
                | await paced(server)
                | await cancelling(bench, server.client, rounds)
            )
    figures = next(iter(results.values()))
    table(
        "Side by side",
        ["", *results],
        [[figure, *(result[figure] for result in results.values())] for figure in figures],
        f"Medians in milliseconds unless marked. A paced turn is 200 chunks, {PACE_MS} ms apart. "
        "`myelin-live` and `myelin-polled` have no in-process wake-ups, as on Lambda. `myelin-live` sends and streams "
        "in one request; `myelin` and `myelin-polled` queue the turn, and then open its stream.",
    )
    ours = [name for name in results if name not in ALL_PEERS]
    if ours and results.keys() & ALL_PEERS:
        ratios = [[figure, *(f"{to_best_peer(results, name, figure):.3g}x" for name in ours)] for figure in figures]
        table("Against the best peer", ["", *ours], ratios, "Less is better, except for turns a second.")
    table("Against the targets", ["", "Server", "Measured", "Target", ""], against_targets(results))
