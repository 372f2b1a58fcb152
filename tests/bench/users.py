"""Whether one end user costs more to read as a project gains others."""

import asyncio
from functools import partial
from pathlib import Path

from bench.clients import MyelinClient
from bench.growth import growth_table, time_each
from bench.lambdas import lambdas
from bench.report import Cell, progress, require, table, verdict
from bench.servers import Bench, myelin

USER = "first"
OWN_SESSIONS = 5
AT_ONCE = 32
# By path, the items that its reply must have.
READS = {
    f"/v1/sessions?user={USER}": OWN_SESSIONS,
    f"/v1/sessions?user={USER}&order=updated": OWN_SESSIONS,
    f"/v1/sessions?user={USER}&status=complete": OWN_SESSIONS,
    f"/v1/usage?user={USER}": 1,
    f"/v1/users/{USER}/notes": 1,
    "/v1/usage/users?limit=10": 10,
}


async def add_turn(client: MyelinClient, user: str) -> None:
    session = await client.create_session("scripted", user=user, builtin_tools=[])
    events = await client.call("POST", f"/v1/sessions/{session}/messages/stream", {"content": "/say Hello"})
    require(b"turn.completed" in events, f"{user}'s turn did not complete")


async def add_users(client: MyelinClient, numbers: range, turn_every: int) -> None:
    progress(f"adding {len(numbers):,} users")
    remaining = iter(numbers)

    async def add() -> None:
        for number in remaining:
            user = f"user-{number}"
            if number % turn_every:
                await client.create_session("scripted", user=user)
            else:
                await add_turn(client, user)

    await asyncio.gather(*(add() for _ in range(AT_ONCE)))


async def read(client: MyelinClient, path: str) -> None:
    found = len((await client.call("GET", path))["items"])
    require(found == READS[path], f"{path} gave {found} items")


async def read_units(bench: Bench, database: Path, headers: dict[str, str]) -> dict[str, float]:
    """Counted on the function binaries, over a copy of the server's table. They are too slow to fill their own."""
    async with lambdas(bench) as stack:
        stack.client.headers = headers
        await stack.control("PATCH", "/functions/sweeper", {"reserved": 0})
        stack.load_table(database)

        async def units(path: str) -> float:
            await read(stack.client, path)
            await stack.idle()
            return sum(call.get("reads", 0) for call in stack.records())

        # The least of a few, because now and then a request also renews the cached key and project.
        return {path: min([await units(path) for _ in range(4)]) for path in READS}


async def users(bench: Bench) -> None:
    """The time and the read units of one user's sessions and usage, among few users and among many."""
    counts, times, units = bench.options.users, [], []
    async with myelin(bench) as server:
        client = server.client
        for _ in range(OWN_SESSIONS):
            await add_turn(client, USER)
        await client.call("PUT", f"/v1/users/{USER}/notes/likes", {"content": "Tea"})
        for present, wanted in zip([1, *counts], counts, strict=False):
            await add_users(client, range(present, wanted), bench.options.turn_every)
            # The restart drops the watchdogs of the turns that filled it, which would run during the timing.
            server.process.stop()
            units.append(await read_units(bench, server.process.folder / "data/myelin.db", client.headers))
            await server.start()
            times.append(await time_each(bench, {f"`{path}`": partial(read, client, path) for path in READS}))

    sizes = [f"{count:,} users" for count in counts]
    growth_table("One user's reads as a project grows", sizes, *times)
    few, many = units
    rows: list[list[Cell]] = [[f"`{path}`", few[path], many[path], verdict(many[path] <= few[path])] for path in READS]
    table(
        "Their DynamoDB read units",
        ["", *sizes, "No more"],
        rows,
        f"The user has {OWN_SESSIONS} sessions, each with a turn. The others have a session each, "
        f"and one in {bench.options.turn_every} of them has had a turn, and so has usage.",
    )
