"""What other people's protocols cost beside `/v1`: lag, first token and CPU, and finding a resent history."""

import asyncio
import time
from dataclasses import dataclass, field

from bench.capacity import Json
from bench.client import Turn
from bench.clients import MyelinClient
from bench.compare import FIRST_TOKEN, LAG, PACE_MS, SESSIONS, Figures
from bench.lambdas import Lambdas, lambdas
from bench.model import Script
from bench.protocols import MODEL, AiSdk, Anthropic, Native, OpenAi, Protocol
from bench.report import Cell, median, now, progress, require, table, verdict
from bench.servers import Bench, Server, myelin

PROTOCOLS: dict[str, type[Protocol]] = {
    "`/v1`": Native,
    "`/ai-sdk`": AiSdk,
    "`/openai`": OpenAi,
    "`/anthropic`": Anthropic,
}
TARGET = 1.5
CPU = "CPU per turn"
LARGE_KB = 90
INPUTS = {"one line": "", f"{LARGE_KB} kB": "Some text to read, with “quotes”.\n" * (LARGE_KB * 1000 // 38)}
PACED_CHUNKS = 25
TURNS_A_ROUND = 4
RESENDS = 7


@dataclass
class Samples:
    lags: list[float] = field(default_factory=list)
    first_tokens: list[float] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)

    def figures(self) -> Figures:
        cpu = {CPU: sum(self.cpu_ms) / len(self.cpu_ms)} if self.cpu_ms else {}
        return {LAG: median(self.lags), FIRST_TOKEN: median(self.first_tokens), **cpu}


def in_rounds(native: MyelinClient, preamble: str, rounds: int) -> list[tuple[str, Protocol]]:
    """Every protocol once a round, each round beginning with the next one."""
    clients = [(name, protocol(native, preamble)) for name, protocol in PROTOCOLS.items()]
    return [clients[(index + step) % len(clients)] for index in range(rounds) for step in range(len(clients))]


def beside_native(samples: dict[str, Samples], *labels: str) -> list[list[Cell]]:
    native, *others = (each.figures() for each in samples.values())
    rows: list[list[Cell]] = []
    for name, base in native.items():
        ratios = [other[name] / base for other in others]
        met = "" if name == FIRST_TOKEN else verdict(max(ratios) <= TARGET)
        rows.append([name, *labels, base, *(f"{ratio:.2f}x" for ratio in ratios), met])
    return rows


def ratio_columns() -> list[str]:
    native, *others = PROTOCOLS
    return [f"{native}, ms", *others, f"Within {TARGET}x"]


async def cpu_per_turn(server: Server[MyelinClient], client: Protocol) -> float:
    async def converse(session: str) -> None:
        for _ in range(TURNS_A_ROUND):
            await client.turn(Script(), session)

    sessions = [await client.create_session() for _ in range(SESSIONS)]
    before = server.cpu_ms()
    await asyncio.gather(*map(converse, sessions))
    return (server.cpu_ms() - before) / (SESSIONS * TURNS_A_ROUND)


async def on_serve(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    async with myelin(bench) as server:
        for size, preamble in INPUTS.items():
            progress(f"myelin serve, {size}")
            samples = {name: Samples() for name in PROTOCOLS}
            for name, client in in_rounds(server.client, preamble, bench.options.rounds):
                samples[name].lags += (await client.turn(Script(PACED_CHUNKS, PACE_MS))).lags
                turns = [await client.turn(Script()) for _ in range(TURNS_A_ROUND)]
                samples[name].first_tokens += [turn.first_text - turn.began for turn in turns]
                samples[name].cpu_ms.append(await cpu_per_turn(server, client))
            rows += beside_native(samples, size)
    table(
        "Each protocol against `/v1`'s live route, on `myelin serve`",
        ["", "Message", *ratio_columns()],
        rows,
        f"{bench.options.rounds} interleaved rounds. Lag is the median with chunks {PACE_MS} ms apart, and the first "
        f"token that of a new session's turn. CPU is the mean of 200-chunk turns, {TURNS_A_ROUND} in each of "
        f"{SESSIONS} sessions at once. `/anthropic` opens a stream for each turn, which counts in its CPU but comes "
        "before the send that its first token is timed from.",
    )


async def on_lambda(bench: Bench, stack: Lambdas) -> None:
    async def paced(client: Protocol, chunks: int) -> Turn:
        session = await client.create_session()
        await stack.idle()
        turn = await client.turn(Script(chunks, PACE_MS), session)
        # Or an Anthropic stream would keep its invocation, and the next turn would meet a cold start.
        await client.call("DELETE", f"/v1/sessions/{session}")
        return turn

    progress("the function binaries")
    for _, client in in_rounds(stack.client, "", rounds=1):
        await paced(client, chunks=1)
    samples = {name: Samples() for name in PROTOCOLS}
    for name, client in in_rounds(stack.client, "", bench.options.rounds):
        turn = await paced(client, PACED_CHUNKS)
        samples[name].lags += turn.lags
        samples[name].first_tokens.append(turn.first_text - turn.began)
    table(
        "Each protocol against `/v1`'s live route, through the Lambda stand-in",
        ["", *ratio_columns()],
        beside_native(samples),
        "Medians, with warm functions and a message of one line. On `/anthropic` the send is another invocation, "
        "which the stream's learns of from the store.",
    )


async def reads_before_model(bench: Bench, stack: Lambdas, script: Script, body: Json) -> tuple[Json, Figures]:
    """The response, and what was read between its request and the model's."""
    await stack.idle()
    stack.records()
    sent_at, began = time.time(), now()
    response = await stack.client.call("POST", "/openai/v1/responses", {"model": MODEL} | body)
    asked_at = sent_at + ((await bench.model_request(script)).arrived - began) / 1000
    calls = [call for call in stack.records() if call["kind"] == "call" and call["function"] == "live"]
    early = [call for call in calls if call["at"] < asked_at]
    reads = [call for call in early if call.get("reads") or (call["service"], call["operation"]) == ("s3", "GET")]
    return response, {"Reads": len(reads), "DynamoDB read units": sum(call.get("reads", 0) for call in reads)}


async def continuing(bench: Bench, stack: Lambdas, turns: int, *, resend: bool) -> Figures:
    """What it takes to go on from a session of this many turns, by resending them all or by naming it."""
    exchange = [{"role": "user", "content": "A question."}, {"role": "assistant", "content": "An answer."}]
    history: list[Json] = exchange * (turns - 1)
    sessions: list[str] = []
    samples = []
    for _ in range(1 + RESENDS):
        script = Script(chunks=1, stamped=False)
        history.append({"role": "user", "content": str(script)})
        body = {"input": history} if resend or not sessions else {"conversation": sessions[0], "input": str(script)}
        response, figures = await reads_before_model(bench, stack, script, body)
        history += response["output"]
        sessions.append(response["session_id"])
        samples.append(figures)
    require(len(set(sessions)) == 1, "a resent history was not found")
    # The median, since a few meet a refresh of the key or the configuration.
    return {name: median(sample[name] for sample in samples[1:]) for name in samples[0]}


async def resent_history(bench: Bench, stack: Lambdas) -> None:
    progress("a resent history")
    counts = bench.options.resent_turns
    resent = [await continuing(bench, stack, turns, resend=True) for turns in counts]
    named = [await continuing(bench, stack, turns, resend=False) for turns in counts]
    rows: list[list[Cell]] = []
    for name in resent[0]:
        few, many = (whole[name] - part[name] for whole, part in zip(resent, named, strict=True))
        rows.append([f"{name}: naming the conversation", *(figures[name] for figures in named), ""])
        rows.append([f"{name}: resending the history", *(figures[name] for figures in resent), ""])
        rows.append([f"{name}: finding the session", few, many, verdict(many <= few)])
    table(
        "Finding the session of a resent OpenAI history",
        ["", *(f"{turns:,} turns" for turns in counts), "No more with more turns"],
        rows,
        f"Reads of DynamoDB and S3 before the model's request, the median of {RESENDS} turns on warm functions. "
        "Finding is the difference between two sessions that are alike, whose earlier turns were imported.",
    )


async def adapters(bench: Bench) -> None:
    """Lag, first token and CPU through the AI SDK's, OpenAI's and Anthropic's protocols; finding a resent history."""
    await on_serve(bench)
    async with lambdas(bench, trace=False) as stack:
        await on_lambda(bench, stack)
    async with lambdas(bench) as stack:
        await resent_history(bench, stack)
