"""Whether anything slows or swells as sessions, histories and concurrency grow."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from bench.client import Turn
from bench.clients import MyelinClient
from bench.model import Script
from bench.report import Cell, median, now, progress, require, table, timed, verdict
from bench.servers import Bench, myelin

Operations = dict[str, Callable[[], Awaitable[object]]]
# How many turns stand for "the turns before" a point in a session.
WINDOW = 5
SOAK_TURN_SECONDS = 30
SOAK_PACE_MS = 100


def as_uuid(session: str) -> str:
    return str(uuid.UUID(session.removeprefix("ses_")))


async def add_sessions(client: MyelinClient, count: int) -> None:
    progress(f"creating {count:,} sessions")
    remaining = iter(range(count))

    async def create() -> None:
        for _ in remaining:
            await client.create_session()

    await asyncio.gather(*(create() for _ in range(8)))


async def time_each(bench: Bench, operations: Operations) -> dict[str, float]:
    repeats = range(10 * bench.options.rounds)
    return {name: median([await timed(operation()) for _ in repeats]) for name, operation in operations.items()}


def growth_table(title: str, sizes: list[str], small: dict[str, float], large: dict[str, float]) -> None:
    rows: list[list[Cell]] = [[name, small[name], large[name], large[name] / small[name]] for name in small]
    table(title, ["Median, ms", *sizes, "Ratio"], rows)


async def at_two_counts(bench: Bench, client: MyelinClient, title: str, counts: list[int], reads: Operations) -> None:
    few, many = counts
    await add_sessions(client, few)
    before = await time_each(bench, reads)
    await add_sessions(client, many - few)
    growth_table(title, [f"{count:,} sessions" for count in counts], before, await time_each(bench, reads))


async def listing(bench: Bench) -> None:
    """The Jobs API's newest 20 sessions, among few and among many."""
    async with myelin(bench) as server:

        async def newest() -> None:
            require(len(await server.client.job("list_agent_sessions", limit=20)) == 20, "fewer than 20 were listed")

        reads: Operations = {"`list_agent_sessions`, newest 20": newest}
        await at_two_counts(bench, server.client, "Listing through the Jobs API", bench.options.listed, reads)


async def many_sessions(bench: Bench) -> None:
    """Reads, and a turn, in a project of few sessions and of many."""
    async with myelin(bench) as server:
        client = server.client
        oldest = await client.create_session(metadata={"user": "first"})
        await client.turn(Script(), oldest)
        reads: Operations = {
            "Get a session": lambda: client.call("GET", f"/v1/sessions/{oldest}"),
            "List sessions": lambda: client.call("GET", "/v1/sessions"),
            "List by metadata, one old match": lambda: client.call("GET", "/v1/sessions?metadata.user=first"),
            "List events": lambda: client.call("GET", f"/v1/sessions/{oldest}/events"),
            "Usage": lambda: client.call("GET", "/v1/usage"),
            "`list_agent_sessions`": lambda: client.job("list_agent_sessions", limit=20),
            "`get_agent_session`": lambda: client.job("get_agent_session", session_id=as_uuid(oldest)),
            "Create a session and run a turn": lambda: client.turn(Script()),
        }
        await at_two_counts(bench, client, "Reads as a project grows", bench.options.sessions, reads)


async def fork(bench: Bench) -> None:
    """Forking a long session."""
    messages = bench.options.fork_messages
    async with myelin(bench) as server:
        client, session = server.client, await server.client.create_session()
        for _ in range(messages // 2):
            await client.turn(Script(chunks=20), session)
        times = []
        for _ in range(bench.options.rounds):
            began = now()
            forked = await client.job("fork_agent_session", session_id=as_uuid(session))
            times.append(now() - began)
        copied = await client.job("get_agent_session", **forked)
        require(len(copied["messages"]) >= messages, f"the fork has {len(copied['messages'])} messages")
    row: list[Cell] = [messages, median(times), max(times), verdict(max(times) < 2000)]
    table("Fork", ["Messages", "Median, ms", "Slowest, ms", "Under 2 s"], [row])


def session_stages(turns: list[Turn]) -> dict[str, range]:
    """The turns to compare in a long session, by index. Cost rises towards each compaction and falls after it."""
    compactions = [index for index, turn in enumerate(turns) if "context.compacted" in turn.events]
    require(compactions and compactions[0] >= WINDOW, "the session was never compacted; give it more turns")
    ends = {
        "Before the first compaction": compactions[0],
        "Before the last compaction": compactions[-1],
        "The last turns": len(turns),
    }
    return {f"{name} (turns {end - WINDOW + 1:,} to {end:,})": range(end - WINDOW, end) for name, end in ends.items()}


async def long_session(bench: Bench) -> None:
    """A late turn of a long session against those before its first compaction."""
    async with myelin(bench) as server:
        session = await server.client.create_session()
        turns = [await server.client.turn(Script(), session) for _ in range(bench.options.turns)]
    stages = session_stages(turns)
    times = {name: median(turns[i].ended - turns[i].began for i in stage) for name, stage in stages.items()}
    base = next(iter(times.values()))
    rows: list[list[Cell]] = [[name, ms, ms / base, verdict(ms <= 2 * base)] for name, ms in times.items()]
    table("A long session", ["", "Whole turn, ms", "Ratio", "At most 2"], rows)


async def stream_start(bench: Bench) -> None:
    """Opening the stream of a session with few events and with many."""
    async with myelin(bench) as server:
        client, session = server.client, await server.client.create_session("small")
        events = f"/v1/sessions/{session}/events"

        async def first_frame(query: str) -> None:
            async with aclosing(client.frames("GET", f"{events}/stream{query}")) as frames:
                require((await anext(frames))[0] == "user.message", "the stream began elsewhere")

        oldest = await client.turn(Script(), session)
        reads: Operations = {
            "First frame of the latest turn": lambda: first_frame(""),
            "First frame of the oldest turn": lambda: first_frame(f"?turn_id={oldest.id}"),
            "The newest 20 events": lambda: client.call("GET", f"{events}?order=desc"),
        }
        count, sizes, results = len(oldest.events), [], []
        for wanted in bench.options.events:
            progress(f"growing a session to {wanted:,} events")
            while count < wanted:
                # A call of a tool that does not exist is the cheapest way to two more events.
                count += len((await client.turn(Script(chunks=1, steps=1, calls=24, tool="absent"), session)).events)
            count += len((await client.turn(Script(), session)).events)
            sizes.append(f"{count:,} events")
            results.append(await time_each(bench, reads))
    growth_table("A stream's start as a session grows", sizes, *results)


async def soak(bench: Bench) -> None:
    """Many live turns streaming at once for minutes: loss, and memory over time."""
    streams, seconds = bench.options.streams, bench.options.soak_seconds
    chunks = min(seconds, SOAK_TURN_SECONDS) * 1000 // SOAK_PACE_MS
    outcomes: list[bool] = []
    rows: list[list[Cell]] = []
    async with myelin(bench, live=True) as server:
        began = time.monotonic()

        async def keep_streaming() -> None:
            while time.monotonic() - began < seconds:
                turn = Turn(await server.client.create_session(), Script(chunks, SOAK_PACE_MS))
                await server.client.run(turn)
                outcomes.append(turn.intact and turn.events[-1] == "turn.completed")

        async with asyncio.TaskGroup() as tasks:
            for _ in range(streams):
                tasks.create_task(keep_streaming())
            for tenth in range(1, 11):
                cpu = server.cpu_ms()
                await asyncio.sleep(seconds / 10)
                busy = (server.cpu_ms() - cpu) / seconds
                rows.append([f"{seconds * tenth / 10:g}", server.process.resident_mib(), busy, len(outcomes)])
    table(
        f"{streams} live turns streaming at once",
        ["Seconds", "Memory, MiB", "CPU, % of a core", "Turns ended"],
        rows,
        f"Each turn is {chunks} chunks, {SOAK_PACE_MS} ms apart, and another follows it. "
        f"{outcomes.count(False)} of {len(outcomes):,} turns failed, or lost, repeated or reordered a chunk.",
    )
    require(all(outcomes), "some turns were not intact")
