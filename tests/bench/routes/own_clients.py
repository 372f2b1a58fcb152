"""Myelin's Python and TypeScript clients, each in a process of its own that times its calls."""

import asyncio
import json
import os
import sys
from pathlib import Path

from bench.clients import MyelinClient
from bench.model import Script
from bench.processes import ROOT
from bench.report import Cell, median, require, table
from bench.servers import Bench, myelin

HERE = Path(__file__).parent
DRIVERS = {"Python": (sys.executable, "-P", HERE / "driver.py"), "TypeScript": ("node", HERE / "driver.mjs")}

type Step = dict[str, object]
"""`call` names what a driver does with `argument`, `count` times. Each must give `expected`."""


async def drive(client: MyelinClient, command: tuple[str | Path, ...], steps: list[Step]) -> list[float]:
    """The median of each step."""
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT / "clients/python")}
    variables |= {"MYELIN_API": client.origin, "MYELIN_KEY": client.key}
    process = await asyncio.create_subprocess_exec(
        *command, json.dumps(steps), env=variables, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    printed, _ = await process.communicate()
    require(process.returncode == 0, f"{command[-1]} failed")
    return [median(times) for times in json.loads(printed)]


async def listing_step(client: MyelinClient, turns: int, count: int) -> Step:
    session = await client.create_session()
    for _ in range(turns):
        await client.live().turn(Script(chunks=50), session)
    return {"call": "list", "argument": session, "count": count, "expected": turns}


def turn_step(chunks: int, count: int) -> Step:
    return {"call": "turn", "argument": str(Script(chunks)), "count": count, "expected": chunks}


async def own_clients(bench: Bench) -> None:
    rounds, usual, long_reply = bench.options.rounds, bench.options.usual, bench.options.long_reply
    async with myelin(bench) as server:
        steps: dict[str, Step] = {
            "Create a session": {"call": "create", "argument": "bench", "count": 10 * rounds, "expected": "IDLE"},
            "A live turn of 200 chunks": turn_step(200, 5 * rounds),
            f"A live turn of {long_reply:,} chunks": turn_step(long_reply, rounds),
        }
        for turns in usual, 10 * usual:
            steps[f"List the events of {turns:,} turns"] = await listing_step(server.client, turns, rounds)
        columns = [await drive(server.client, command, list(steps.values())) for command in DRIVERS.values()]
    rows: list[list[Cell]] = [list(row) for row in zip(steps, *columns, strict=True)]
    table(
        "Myelin's own clients",
        ["Median, ms", *DRIVERS],
        rows,
        "Without the process's start. A turn includes creating its session, and a list is read by pages of 100.",
    )
