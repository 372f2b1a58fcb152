"""What AWS would charge. Counted on LocalStack, then priced."""

import asyncio
import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import NamedTuple

from bench import prices
from bench.client import Turn
from bench.growth import session_stages
from bench.lambdas import STORE_DELAY_MS, Lambdas, lambdas
from bench.model import Script
from bench.report import Cell, median, progress, require, table, verdict
from bench.servers import Bench

Use = dict[str, float]

TOKENS_PER_SECOND = 50
WATCHED_HOUR_DOLLARS = 0.04
IDLE_MONTH_DOLLARS = 4
# Lambda holds up to five long polls of 20 s open on each queue.
EMPTY_RECEIVES_A_MINUTE = 15
# A function that is in an invocation for this much of a minute holds an environment for the turn.
HOLDING_SECONDS = 6
# Others have measured this. The stand-in starts at once.
LAUNCH_SECONDS = 3.5
COMMANDS = ["sleep 1; seq 20000 > numbers", "sleep 1; sort -r numbers > sorted", "sleep 1; head sorted > outputs/top"]


class Case(NamedTuple):
    name: str
    is_live: bool = False
    is_watched: bool = True
    has_key: bool = False


SHORT_LIVE = Case("A short live turn", is_live=True)
SHORT_KEYED = Case("A short live turn with an `Idempotency-Key`", is_live=True, has_key=True)
SHORT_QUEUED = Case("A short queued turn")
LIVE = Case("A live minute, watched by its sender", is_live=True)
WATCHED = Case("A queued minute, watched")
UNWATCHED = Case("A queued minute, unwatched", is_watched=False)
# Each pair has a stack of its own, so that the cases can wait side by side and no call is counted for another.
PAIRS = [(SHORT_LIVE, LIVE), (SHORT_KEYED, UNWATCHED), (SHORT_QUEUED, WATCHED)]


class Metered(NamedTuple):
    use: Use
    calls: Use
    """DynamoDB's, by function and operation."""
    seconds: Use
    """In an invocation, by function."""


async def metered(stack: Lambdas, work: Awaitable[object], count: float, sweeper: bool = False) -> Metered:
    """A `count`th of what the work used, up to its last watchdog. Either the sweeper's alone, or all but its."""
    await stack.settled()
    logged = stack.logged_bytes()
    await work
    records = [record for record in await stack.settled() if (record.get("function") == "sweeper") == sweeper]
    use = prices.total_use(records, stack.functions())
    use[prices.LOGS] += (stack.logged_bytes() - logged) / 1000
    calls = Counter(f"{call['function']}: {call['operation']}" for call in records if "reads" in call)
    seconds: Use = defaultdict(float)
    for record in records:
        if record["kind"] == "invocation":
            seconds[record["function"]] += record["seconds"]
    return Metered(*({name: n / count for name, n in each.items()} for each in (use, calls, seconds)))


async def run_turns(bench: Bench, stack: Lambdas, case: Case, sessions: list[str], chunks: int, pause_ms: int) -> None:
    client = stack.client.live() if case.is_live else stack.client
    for session in sessions:
        script = Script(chunks, pause_ms, stamped=False)
        turn = Turn(session, script, idempotency_key=uuid.uuid4().hex if case.has_key else "")
        if case.is_watched:
            await client.run(turn)
        else:
            await client.send(turn)
            await bench.model_request(script, finished=True)


async def meter_pair(
    bench: Bench, stack: Lambdas, short: Case, minute: Case, alone: asyncio.Lock
) -> dict[Case, Metered]:
    """Short turns are billed for this machine's CPU time, so only one stack runs them at a time."""
    seconds, rounds = bench.options.bill_seconds, 2 * bench.options.rounds
    for client in stack.client, stack.client.live():
        await client.turn(Script())
    last, *sessions = [await stack.client.create_session() for _ in range(rounds + 1)]
    await stack.delay(STORE_DELAY_MS)

    async def short_turns() -> None:
        async with alone:
            await run_turns(bench, stack, short, sessions, 200, 0)

    results = {short: await metered(stack, short_turns(), rounds)}
    streaming = run_turns(bench, stack, minute, [last], seconds * TOKENS_PER_SECOND, 1000 // TOKENS_PER_SECOND)
    results[minute] = await metered(stack, streaming, seconds / 60)
    statuses = {session["status"] for session in (await stack.client.call("GET", "/v1/sessions?limit=100"))["items"]}
    require(statuses == {"COMPLETE"}, f"not every turn completed while it was metered: {statuses}")
    return results


async def meter_sweeper(stack: Lambdas, runs: int) -> Use:
    async def sweep() -> None:
        for _ in range(runs):
            await stack.control("POST", "/functions/sweeper/invoke", {})

    await sweep()
    return (await metered(stack, sweep(), runs, sweeper=True)).use


async def meter_tool_session(bench: Bench, stack: Lambdas) -> Metered:
    async def session() -> None:
        script = await bench.calling([("bash", {"command": command}) for command in COMMANDS])
        paced = replace(script, chunks=200, pause_ms=1000 // TOKENS_PER_SECOND)
        turn = Turn(await stack.client.create_session(), paced)
        await stack.client.live().run(turn)
        require({"agent.file", "turn.completed"} <= set(turn.events), f"no file was delivered: {turn.events}")

    await session()
    return await metered(stack, session(), 1)


async def bill(bench: Bench) -> None:
    """The cost of a short turn, of an hour's streaming, of a session with tools, and of an idle month."""
    alone = asyncio.Lock()
    cpu_shares = os.access(bench.options.cgroup, os.W_OK)
    async with AsyncExitStack() as cleanup:
        async with asyncio.TaskGroup() as tasks:
            starting = [
                tasks.create_task(cleanup.enter_async_context(lambdas(bench, microvms=True, cpu_shares=cpu_shares)))
                for _ in PAIRS
            ]
        stacks = [task.result() for task in starting]
        progress("metering")
        async with asyncio.TaskGroup() as tasks:
            metering = [
                tasks.create_task(meter_pair(bench, stack, *pair, alone))
                for stack, pair in zip(stacks, PAIRS, strict=True)
            ]
        sweeping = await meter_sweeper(stacks[0], 2 * bench.options.rounds)
        session = await meter_tool_session(bench, stacks[0])
        machine = (await stacks[0].control("GET", "/microvms"))["machines"][-1]
    sizes = ", ".join(f"{name} {function['MemorySize']}" for name, function in stacks[0].functions().items())
    print(f"Memory in MB, {'with' if cpu_shares else '**without**'} Lambda's share of a CPU: {sizes}.\n")
    results = {case: result for task in metering for case, result in task.result().items()}
    in_order = SHORT_LIVE, SHORT_KEYED, SHORT_QUEUED, LIVE, WATCHED, UNWATCHED
    print_turns({case.name: results[case] for case in in_order}, bench.options.bill_seconds)
    print_targets(results)
    print_tool_session(stacks[0], session, machine["idlePolicy"])
    print_idle_month(stacks[0], sweeping)


def print_turns(cases: dict[str, Metered], seconds: int) -> None:
    uses, calls, invoked = zip(*cases.values(), strict=True)
    rows: list[Sequence[Cell]] = [
        [meter, f"${price:g}", *(use[meter] for use in uses)]
        for meter, price in prices.PER_MILLION.items()
        if any(use[meter] for use in uses)
    ]
    rows.append(["Dollars for a million", "", *(prices.dollars(use) * 1e6 for use in uses)])
    table(
        "What a turn uses",
        ["", "Price of a million", *cases],
        rows,
        "A short turn is 200 tokens written at once. A live turn is one request; a queued one is a send and a stream. "
        f"A minute is scaled from one turn of {seconds} s at {TOKENS_PER_SECOND} tokens a second, of four bytes each. "
        f"Each store call is delayed by {STORE_DELAY_MS} ms. Durations are this machine's. "
        "Prices are for us-east-1 and arm64, with no free tier. "
        "Left out: the model, the sandbox, storage, data transfer and custom metrics.",
    )
    for title, columns in ("DynamoDB calls", calls), ("Seconds in an invocation", invoked):
        names = sorted({name for column in columns for name in column})
        table(title, ["", *cases], [[name, *(column.get(name, 0) for column in columns)] for name in names])


def print_targets(results: dict[Case, Metered]) -> None:
    def units(case: Case) -> float:
        return results[case].use[prices.READS] + results[case].use[prices.WRITES]

    def hour(case: Case) -> float:
        return prices.dollars(results[case].use) * 60

    holding = [function for function, seconds in results[LIVE].seconds.items() if seconds > HOLDING_SECONDS]
    limits: list[tuple[str, float, float]] = [
        *((f"{case.name}: write units", results[case].use[prices.WRITES], 30) for case in (SHORT_LIVE, SHORT_KEYED)),
        (f"{LIVE.name}: DynamoDB units, as a multiple of an unwatched minute's", units(LIVE) / units(UNWATCHED), 1.2),
        (f"{LIVE.name}: functions that hold an environment ({', '.join(holding)})", len(holding), 1),
        ("Dollars for an hour of streaming: live, to its sender", hour(LIVE), WATCHED_HOUR_DOLLARS),
        ("Dollars for an hour of streaming: queued, to one reader", hour(WATCHED), WATCHED_HOUR_DOLLARS),
        ("Dollars for an hour of streaming: queued, to nobody", hour(UNWATCHED), 0.02),
    ]
    table(
        "Against the targets",
        ["", "Measured", "At most", ""],
        [[name, figure, f"{limit:g}", verdict(figure <= limit)] for name, figure, limit in limits],
        "Units are read and write units together. A function holds an environment if it is in an invocation for over "
        f"{HOLDING_SECONDS} s of the minute.",
    )


def print_tool_session(stack: Lambdas, session: Metered, idle_policy: dict[str, int]) -> None:
    (image,) = stack.resources("AWS::Lambda::MicrovmImage")
    gb = int(image["Resources"][0]["MinimumMemoryInMiB"]) / 1024
    waiting = LAUNCH_SECONDS * int(stack.functions()["live"]["MemorySize"]) / 1024
    working = session.seconds["live"]
    idle, suspended = idle_policy["maxIdleDurationSeconds"], idle_policy["suspendedDurationSeconds"]
    items = {
        "Functions, stores and the gateway": prices.dollars(session.use) + prices.dollars({prices.COMPUTE: waiting}),
        f"The launch: reading the snapshot, and {LAUNCH_SECONDS} s": gb
        * (prices.SNAPSHOT_READ_GB + LAUNCH_SECONDS * prices.VM_GB_SECOND),
        f"The VM during the turn, {working:.0f} s": gb * working * prices.VM_GB_SECOND,
        f"The VM idle, {idle} s": gb * idle * prices.VM_GB_SECOND,
        f"Suspending: writing the snapshot, and keeping it for {suspended} s": gb
        * (prices.SNAPSHOT_WRITE_GB + suspended * prices.SNAPSHOT_GB_SECOND),
    }
    items["Total"] = sum(items.values())
    table(
        "A session with tools",
        ["", "Dollars for a thousand"],
        [[name, f"${1000 * cost:.2f}"] for name, cost in items.items()],
        f"A new session with one live turn: {len(COMMANDS)} commands of a second each, a delivered file, and 200 "
        f"tokens at {TOKENS_PER_SECOND} a second. The VM has {gb:g} GB and is taken never to burst, and a snapshot to "
        f"be as large as that. A running VM is ${gb * 3600 * prices.VM_GB_SECOND:.3f} an hour.",
    )


def print_idle_month(stack: Lambdas, sweeping: Use) -> None:
    unpriced = [kind for kind in stack.kinds() - prices.PER_MONTH.keys() if not kind.startswith(prices.FREE_WHILE_IDLE)]
    require(not unpriced, f"prices.py does not say what these cost: {unpriced}")
    minutes = prices.HOURS_A_MONTH * 60
    queues = len(stack.resources("AWS::Lambda::EventSourceMapping"))
    receives = queues * EMPTY_RECEIVES_A_MINUTE * minutes
    counts = {kind: sum(map(prices.times_charged, stack.resources(kind))) for kind in prices.PER_MONTH}
    items: list[tuple[str, Cell, float]] = [
        (f"`{kind}`", count, count * prices.PER_MONTH[kind]) for kind, count in counts.items() if count
    ]
    items.append(
        (f"Lambda's polls of {queues} empty queues", receives, receives * prices.EMPTY_RECEIVES_PER_MILLION / 1e6)
    )
    items.append(("Runs of the sweeper", minutes, minutes * prices.dollars(sweeping)))
    total = sum(cost for _, _, cost in items)
    table(
        "An idle month",
        ["", "Count", "Cost"],
        [(name, count, f"${cost:.2f}") for name, count, cost in [*items, ("Total", "", total)]],
        f"Under ${IDLE_MONTH_DOLLARS}: {verdict(total < IDLE_MONTH_DOLLARS)}. "
        "Without stored data or the sandbox's image. "
        f"The polls are assumed to be {EMPTY_RECEIVES_A_MINUTE} a minute for each queue. "
        "An alarm counts once for each metric that it reads.",
    )


async def long_session_reads(bench: Bench) -> None:
    """The store reads of a late turn in a long session against those before its first compaction."""
    turns, calls, units = [], [], []
    async with lambdas(bench) as stack:
        session = await stack.client.create_session()
        for _ in range(bench.options.turns):
            turns.append(await stack.client.turn(Script(), session))
            # The stream's polls follow the clock and not the history.
            reads = [call["reads"] for call in stack.records() if call.get("reads") and call["function"] != "stream"]
            calls.append(len(reads))
            units.append(sum(reads))
    stages = {
        name: (median(calls[i] for i in stage), median(units[i] for i in stage))
        for name, stage in session_stages(turns).items()
    }
    base_calls, base_units = next(iter(stages.values()))
    table(
        "Store reads of a turn in a long session",
        ["", "Read calls", "Read units", "At most twice the first"],
        [
            [name, n, used, verdict(n <= 2 * base_calls and used <= 2 * base_units)]
            for name, (n, used) in stages.items()
        ],
    )
