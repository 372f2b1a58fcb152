"""The calls to AWS that lie in sequence before the model's request. On AWS they are the latency."""

import asyncio
import time
import uuid
from typing import NamedTuple

from bench.capacity import Json
from bench.client import Turn
from bench.clients import CLIENT_TOOL
from bench.lambdas import STORE_DELAY_MS, Lambdas, lambdas
from bench.model import Script
from bench.report import Cell, progress, table, verdict
from bench.servers import Bench

# Long enough for the functions' cached keys and projects to expire.
PAUSE_SECONDS = 6
# So much longer than anything else on the way that calls in sequence can be told from calls in parallel.
COUNTING_DELAY_MS = 200
# No turn waits for their calls.
BYSTANDERS = ("stream", "sweeper", "watchdog")


class Case(NamedTuple):
    name: str
    is_live: bool = False
    is_answer: bool = False
    pause_seconds: int = 0
    limit: int | None = None


CASES = [
    Case("A live send", is_live=True, limit=2),
    Case(f"A live send after {PAUSE_SECONDS} s of quiet", is_live=True, pause_seconds=PAUSE_SECONDS),
    Case("A live answer to a client tool", is_live=True, is_answer=True),
    Case("A queued send"),
    Case(f"A queued send after {PAUSE_SECONDS} s of quiet", pause_seconds=PAUSE_SECONDS),
    Case("A queued answer to a client tool", is_answer=True),
]


async def sample(bench: Bench, stack: Lambdas, case: Case, delay_ms: int) -> tuple[float, list[Json]]:
    """Milliseconds from the client's request to the model's, and the calls that were answered in between."""
    client = stack.client.live() if case.is_live else stack.client
    script = Script(chunks=1, steps=int(case.is_answer), tool="lookup")
    await stack.delay(0)
    session = await client.create_session(tools=[CLIENT_TOOL])
    await client.turn(Script(chunks=1), session)
    await stack.idle()
    call_id = await client.waiting_call(session, script) if case.is_answer else None
    await stack.idle()
    await asyncio.sleep(case.pause_seconds)
    await stack.delay(delay_ms)

    sent_at, turn = time.time(), Turn(session, script, idempotency_key=uuid.uuid4().hex if case.is_live else "")
    if case.is_answer:
        await client.answer(turn, "tool_results", {"call_id": call_id, "content": "found"})
    else:
        await client.run(turn)
    turn.require_intact()
    await stack.idle()
    waited = (await bench.model_request(script, script.steps)).arrived - turn.began
    calls = [record for record in stack.records() if record["kind"] == "call" and record["function"] not in BYSTANDERS]
    return waited, [call for call in calls if 0 < call["at"] - sent_at < waited / 1000]


def in_steps(calls: list[Json]) -> list[str]:
    steps: list[list[Json]] = []
    for call in calls:
        if call["operation"] not in ("ReceiveMessage", "DeleteMessageBatch"):
            if not steps or (call["at"] - steps[-1][0]["at"]) * 1000 > COUNTING_DELAY_MS * 0.75:
                steps.append([])
            steps[-1].append(call)
    return [" + ".join(f"{call['function']} {call['operation']}" for call in step) for step in steps]


async def measure(bench: Bench, stack: Lambdas, case: Case) -> list[Cell]:
    progress(case.name)
    waits = []
    for delay_ms in 0, STORE_DELAY_MS, COUNTING_DELAY_MS:
        samples = [await sample(bench, stack, case, delay_ms) for _ in range(min(3, bench.options.rounds))]
        # The quickest, since another may have met a cold start or a refresh of the configuration.
        waited, calls = min(samples, key=lambda each: each[0])
        waits.append(waited)
    count = round((waits[2] - min(waits)) / COUNTING_DELAY_MS)
    target = f"at most {case.limit}: {verdict(count <= case.limit)}" if case.limit else ""
    return [case.name, count, target, waits[0], waits[1], "; ".join(in_steps(calls))]


async def round_trips(bench: Bench) -> None:
    """The calls to AWS that lie, one after another, between a send or an answer and the model's request."""
    async with lambdas(bench) as stack:
        rows = [await measure(bench, stack, case) for case in CASES]
    table(
        "From the client's request to the model's",
        ["", "Round trips in sequence", "Target", "Undelayed, ms", f"With {STORE_DELAY_MS} ms a call, ms", "Calls"],
        rows,
        "Warm functions, just after another turn of the session unless marked, so the API key is cached. "
        "Live sends have an `Idempotency-Key`. "
        f"The count is from how much later the request comes with {COUNTING_DELAY_MS} ms a call. "
        "The times include LocalStack's own; on AWS add the gateway, and for a queued turn SQS's hand-over to Lambda.",
    )
