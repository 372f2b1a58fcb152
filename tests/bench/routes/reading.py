"""Reading all of a large history, at two sizes, to see that the time grows no faster than the history."""

from collections.abc import Awaitable, Callable

from bench.client import Turn
from bench.clients import MyelinClient
from bench.growth import as_uuid
from bench.model import BYTES_PER_TOKEN, Script
from bench.report import Cell, median, now, require, table, verdict
from bench.servers import Bench, Server, myelin

TURN_BYTES = 250_000
CHUNKS = 50
# How far the time for a megabyte may rise, and still count as linear.
SLACK = 1.5


async def by_pages(client: MyelinClient, session: str) -> int:
    read, query = 0, {"limit": "100"}
    while True:
        page = await client.call("GET", f"/v1/sessions/{session}/events", params=query)
        read += sum(len(event["content"]) for event in page["items"] if event["type"] == "agent.message")
        if not (cursor := page["meta"]["next_cursor"]):
            return read
        query["cursor"] = cursor


async def by_job(client: MyelinClient, session: str) -> int:
    answer = await client.job("get_agent_session", session_id=as_uuid(session))
    return sum(len(block.get("text") or "") for block in answer["blocks"])


READERS: dict[str, Callable[[MyelinClient, str], Awaitable[int]]] = {
    "`GET …/events`, by pages": by_pages,
    "`get_agent_session`": by_job,
}
"""Each gives the bytes of text that it read."""


async def write_history(client: MyelinClient, megabytes: int) -> str:
    """On a model that compacts, so that writing is not slowed by the history's length."""
    session = await client.create_session()
    for _ in range(megabytes * 1_000_000 // TURN_BYTES):
        turn = Turn(session, Script(CHUNKS, stamped=False, tokens=TURN_BYTES // CHUNKS // BYTES_PER_TOKEN))
        await client.live().run(turn)
        require("turn.completed" in turn.events, f"a turn ended with {turn.events[-3:]}")
    return session


async def read(server: Server[MyelinClient], reader: str, session: str, megabytes: int, rounds: int) -> list[float]:
    """The median time, and the peak memory of a process that has done nothing else."""
    await server.restart()
    times = []
    for _ in range(rounds):
        began = now()
        size = await READERS[reader](server.client, session)
        times.append(now() - began)
        require(size >= 0.99 * megabytes * 1_000_000, f"{reader} gave {size:,} bytes of {megabytes} MB")
    return [median(times), server.process.peak_mib()]


async def reading(bench: Bench) -> None:
    small, large = sizes = bench.options.read_mb
    rounds = min(bench.options.rounds, 3)
    rows: list[list[Cell]] = []
    async with myelin(bench) as server:
        sessions = [(await write_history(server.client, size), size) for size in sizes]
        for reader in READERS:
            first, second = [await read(server, reader, session, size, rounds) for session, size in sessions]
            ratio = second[0] / first[0]
            rows.append([reader, *first, *second, ratio, verdict(ratio <= SLACK * large / small)])
        await server.restart()
        at_rest = server.process.peak_mib()
    table(
        "Reading a whole history",
        ["", *(f"{size} MB: {what}" for size in sizes for what in ("ms", "peak MiB")), "Ratio of times", "Linear"],
        rows,
        f"Replies of {TURN_BYTES // 1000} kB. Times include the driver's parsing. Linear is a ratio of at most "
        f"{SLACK * large / small:g}. The peak is the server's, with its stores; it starts at {at_rest:.0f} MiB.",
    )
