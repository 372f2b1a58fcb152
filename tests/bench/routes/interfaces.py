"""One live turn through each interface that users call, with a short reply and a long one."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from bench.client import Client, Turn
from bench.clients import MyelinClient
from bench.growth import as_uuid
from bench.model import Script
from bench.processes import BINARIES
from bench.protocols import AiSdk, Anthropic, OpenAi, Protocol
from bench.report import Cell, median, require, table
from bench.servers import Bench, myelin

type Interface[C] = Callable[[C, Turn], Awaitable[None]]


def chat_arguments(turn: Turn) -> dict[str, str]:
    return {"message": str(turn.script), "session_id": as_uuid(turn.session)}


async def agent_chat(client: MyelinClient, turn: Turn) -> None:
    turn.receive(await client.job("agent_chat", **chat_arguments(turn)))


async def agent_chat_streamed(client: MyelinClient, turn: Turn) -> None:
    async for _, data in client.frames("POST", "/jobs/agent_chat/events", json={"arguments": chat_arguments(turn)}):
        for patch in json.loads(data).get("presentation", []):
            if patch["operation"] == "append":
                turn.receive(patch["delta"])


async def command_line(client: MyelinClient, turn: Turn) -> None:
    process = await asyncio.create_subprocess_exec(
        *(BINARIES / "myelin", "chat", str(turn.script), "--session", turn.session),
        env={"MYELIN_API": client.origin, "MYELIN_KEY": client.key},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert process.stdout
    unfinished = b""
    while printed := await process.stdout.read(2**16):
        whole, last, unfinished = (unfinished + printed).rpartition(b">")
        turn.receive((whole + last).decode())
    _, complaint = await process.communicate()
    require(process.returncode == 0, f"myelin chat failed: {complaint.decode()}")


INTERFACES: dict[str, Interface[MyelinClient]] = {
    "`POST …/messages/stream`": lambda client, turn: client.live().run(turn),
    "`agent_chat`": agent_chat,
    "`agent_chat`, streamed": agent_chat_streamed,
    "`myelin chat`, with its start": command_line,
    "For comparison: a plain send, then the stream": MyelinClient.run,
}


PROTOCOLS: dict[str, type[Protocol]] = {"`/ai-sdk`": AiSdk, "`/openai`": OpenAi, "`/anthropic`": Anthropic}


async def time_turns[C: Client](client: C, interface: Interface[C], chunks: int, count: int) -> list[float]:
    """The medians of the first token and of the whole call."""
    turns = []
    for _ in range(count):
        turn = Turn(await client.create_session(), Script(chunks))
        await interface(client, turn)
        turn.end()
        turn.require_intact()
        turns.append(turn)
    return [median(turn.first_text - turn.began for turn in turns), median(turn.ended - turn.began for turn in turns)]


async def interfaces(bench: Bench) -> None:
    rounds = bench.options.rounds
    counts = {200: 5 * rounds, bench.options.long_reply: rounds}

    async def row[C: Client](name: str, client: C, interface: Interface[C]) -> list[Cell]:
        times = [await time_turns(client, interface, chunks, count) for chunks, count in counts.items()]
        return [name, *(time for pair in times for time in pair)]

    async with myelin(bench) as server:
        await server.client.turn(Script())
        rows = [await row(name, server.client, interface) for name, interface in INTERFACES.items()]
        rows += [await row(name, protocol(server.client), protocol.run) for name, protocol in PROTOCOLS.items()]
    table(
        "A live turn through each interface",
        ["Median, ms", *(f"{chunks:,} chunks: {span}" for chunks in counts for span in ("first token", "whole"))],
        rows,
        "Each is the first turn of a session, and the model writes as fast as it can. "
        "Plain `agent_chat` gives all of its text at the end.",
    )
