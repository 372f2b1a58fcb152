"""What calls that run together cost beside one, and how soon a message sent during a turn is taken up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from bench.client import Turn
from bench.clients import CLIENT_TOOL, MyelinClient
from bench.lambdas import lambdas
from bench.model import Call, Script
from bench.report import Cell, median, now, progress, require, table, verdict
from bench.servers import Bench, myelin

TARGET_RATIO = 1.25
# Long enough for a second message to arrive meanwhile.
BUSY_MS = 500
SENT, FIRST_TOKEN = "sent", "first token"


async def thinking_sub_agent(bench: Bench) -> Call:
    return "task", {"prompt": str(Script(chunks=2, pause_ms=bench.options.call_ms))}


async def commanding_sub_agent(bench: Bench) -> Call:
    child = await bench.calling([("bash", {"command": f"sleep {bench.options.call_ms / 1000}"})])
    return "task", {"prompt": str(child)}


async def mcp_call(bench: Bench) -> Call:
    return "mcp__bench__wait", {"seconds": str(bench.options.call_ms / 1000)}


class Work(NamedTuple):
    title: str
    together: int
    call: Callable[[Bench], Awaitable[Call]]


WORK = [
    Work("Sub-agents, in the model", 5, thinking_sub_agent),
    Work("Sub-agents, in a command", 5, commanding_sub_agent),
    Work("Read-only MCP calls", 4, mcp_call),
]


async def turn_ms(bench: Bench, client: MyelinClient, mcp_server: str, work: Work, count: int) -> float:
    script = await bench.calling([await work.call(bench) for _ in range(count)])
    session = await client.create_session(mcp_servers=[mcp_server] if work.call is mcp_call else [])
    turn = Turn(session, script)
    await client.run(turn)
    events = (await client.call("GET", f"/v1/sessions/{session}/events?limit=100"))["items"]
    results = [event for event in events if event["type"] == "agent.tool_result"]
    errors = [result["content"] for result in results if result["is_error"]]
    require(len(results) >= count and not errors, f"the calls did not run: {errors[:1]}")
    require(turn.events[-1] == "turn.completed", f"the turn ended with {turn.events[-1]}")
    return turn.ended - turn.began


async def together(bench: Bench, client: MyelinClient) -> list[list[Cell]]:
    server = (await client.call("POST", "/v1/mcp_servers", {"name": "bench", "url": f"{bench.model_origin}/mcp"}))["id"]
    await client.turn(Script(chunks=1, steps=1))
    rows: list[list[Cell]] = []
    for work in WORK:
        one, many = [
            median([await turn_ms(bench, client, server, work, count) for _ in range(min(bench.options.rounds, 3))])
            for count in (1, work.together)
        ]
        rows.append([work.title, work.together, one, many, many / one, verdict(many / one <= TARGET_RATIO)])
    return rows


async def overlap(client: MyelinClient, script: Script, cue: str, if_running: str) -> dict[str, float]:
    """Starts a live turn, and sends a second message at the first event of type `cue`.

    Returns when that was `SENT`, when the `FIRST_TOKEN` of its answer came, and when each type of event first did.
    """
    session = f"/v1/sessions/{await client.create_session(tools=[CLIENT_TOOL])}"
    path = f"{session}/messages"
    second = {"content": str(Script(chunks=1)), "if_running": if_running}
    frames = client.frames("POST", f"{path}/stream", json={"content": str(script)})
    async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
        async for name, _ in frames:
            if name == cue:
                break
        times = {SENT: now()}
        if cue == "turn.waiting":
            # A wait ends the first stream.
            await frames.aclose()
            frames = client.frames("POST", f"{path}/stream", json=second)
        else:
            tasks.create_task(client.call("POST", path, second))
        while FIRST_TOKEN not in times:
            async for name, _ in frames:
                times.setdefault(name, now())
                if name == "agent.message.delta" and times.keys() & {"user.message", "user.steer"}:
                    times.setdefault(FIRST_TOKEN, now())
            # A live stream may close when the work passes to the queue.
            frames = client.frames("GET", f"{session}/events/stream")
    require(("user.steer" in times) == (if_running == "steer"), "a steer came after its turn had ended")
    return times


async def during_a_turn(bench: Bench, client: MyelinClient) -> dict[str, float]:
    waiting, steered, queued = [], [], []
    for _ in range(2 * bench.options.rounds):
        command = await bench.calling([("bash", {"command": f"sleep {BUSY_MS / 1000}"})])
        waiting.append(await overlap(client, Script(steps=1, tool="lookup"), "turn.waiting", "steer"))
        steered.append(await overlap(client, command, "agent.tool_call", "steer"))
        queued.append(await overlap(client, Script(chunks=2, pause_ms=BUSY_MS), "agent.message.delta", "queue"))
    spans = {
        "A steer's send to its event, in a turn that waits": (waiting, SENT, "user.steer"),
        f"The same, at the start of a command of {BUSY_MS} ms": (steered, SENT, "user.steer"),
        "Of that, after the command's result": (steered, "agent.tool_result", "user.steer"),
        "A turn's end to a queued message's first token": (queued, "turn.completed", FIRST_TOKEN),
    }
    return {name: median(times[end] - times[start] for times in runs) for name, (runs, start, end) in spans.items()}


async def parallel(bench: Bench) -> None:
    """Sub-agents and MCP calls at once against one; how soon a steer and a queued message are taken up."""
    ratios: list[list[Cell]] = []
    delays: dict[str, dict[str, float]] = {}

    async def measure(platform: str, client: MyelinClient) -> None:
        progress(platform)
        await client.sign_in(client.admin_key, outbound_allow=["127.0.0.0/8"])
        ratios.extend([platform, *row] for row in await together(bench, client.live()))
        delays[platform] = await during_a_turn(bench, client)

    async with myelin(bench) as server:
        await measure("`myelin serve`", server.client)
    async with lambdas(bench, trace=False) as stack:
        await measure("Lambda binaries", stack.client)
    table(
        f"Calls of {bench.options.call_ms:,} ms each, in one step",
        ["", "", "Calls", "One, ms", "All, ms", "Ratio", f"Within {TARGET_RATIO}"],
        ratios,
        "Medians of a whole live turn, each the first of its session.",
    )
    table(
        "A message sent during a turn",
        ["Median, ms", *delays],
        [[name, *(figures[name] for figures in delays.values())] for name in next(iter(delays.values()))],
        "As a live stream shows it. A steer joins before the next model request, so it waits for a running command.",
    )
