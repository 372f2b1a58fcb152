"""How many schedules the sweeper fires in one run."""

import asyncio
import time
from contextlib import suppress

from aiohttp import ClientResponseError

from bench.lambdas import STORE_DELAY_MS
from bench.report import Cell, now, require, table
from bench.sizing.rig import Rig, row

SAMPLE_SECONDS = 2
MB_PER_CPU = 1769


async def add_schedules(rig: Rig) -> None:
    """They fall due while the other steps run, and wait, since the sweeper is stopped."""
    agent = await rig.client.call("POST", "/v1/agents", {"name": "scheduled", "model_id": "scripted"})
    schedule = {"agent_id": agent["id"], "content": "Sum up.", "cron": "* * * * *"}
    for _ in range(rig.bench.options.schedules):
        await rig.client.call("POST", "/v1/schedules", schedule)
    rig.schedules_due_at = (time.time() // 60 + 1) * 60


async def accepted_turns(rig: Rig) -> int:
    count, query = 0, {"limit": "100"}
    while True:
        page = await rig.client.call("GET", "/v1/sessions", params=query)
        count += sum(session["status"] == "RUNNING" for session in page["items"])
        if not page["meta"]["next_cursor"]:
            return count
        query["cursor"] = page["meta"]["next_cursor"]


async def sample(rig: Rig, memory_mb: int, run_seconds: int) -> list[Cell]:
    earlier = await accepted_turns(rig)
    async with rig.sized("sweeper", memory_mb):
        began = now()
        sweep = asyncio.create_task(rig.stack.control("POST", "/functions/sweeper/invoke", {}))
        await asyncio.wait([sweep], timeout=SAMPLE_SECONDS)
        cpu_ms = await rig.cpu_ms("sweeper")
        await rig.stack.control("POST", "/functions/sweeper/kill")
        seconds = (now() - began) / 1000
        with suppress(ClientResponseError):
            await sweep
    fired = await accepted_turns(rig) - earlier
    require(fired, "no schedule was left to fire: raise --schedules")
    share_ms = run_seconds * 1000 * memory_mb / MB_PER_CPU
    return [fired, seconds, round(fired / seconds * run_seconds), cpu_ms / fired, round(share_ms * fired / cpu_ms)]


async def sweeper(rig: Rig) -> None:
    run_seconds = rig.stack.functions()["sweeper"]["Timeout"]
    await asyncio.sleep(rig.schedules_due_at - time.time())
    await rig.stack.control("PUT", "/faults", {"delay_ms": STORE_DELAY_MS, "lose_messages": True})
    await rig.stack.change("sweeper", reserved=1)
    table(
        "Schedules that one sweep fires, by memory",
        ["MB", "Fired", "In seconds", f"So in {run_seconds} s", "CPU for each, ms", "As many as its CPU allows"],
        [await row([size], sample(rig, size, run_seconds)) for size in rig.sizes(128, 256, 512)],
        f"Each firing makes a session and sends it a message. A cold sweeper is stopped after {SAMPLE_SECONDS} s. "
        "Its queue messages are dropped, so that no worker competes for the machine. "
        "The local stores may hold it back before its CPU does.",
    )
