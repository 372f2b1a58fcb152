"""Whether a turn, or a fork, pays for the history behind it. Metered on the function binaries."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from statistics import fmean
from typing import NamedTuple

from bench.capacity import Json
from bench.client import Turn
from bench.lambdas import Lambdas, lambdas
from bench.model import Call, Script
from bench.processes import peak_mib
from bench.report import Cell, WrongResult, now, progress, require, table, timed, verdict
from bench.servers import Bench

Figures = dict[str, float]
Scripts = Callable[[Bench, int], Awaitable[Script]]

TOLERANCE = 1 / 5
TURN_SECONDS = 180
PRIVATE_BYTES = 4096
IMAGE_BYTES = 1_000_000
ONE_PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
# A prompt holds nine such images, and drops five of them when it is full.
IMAGES_A_TURN = 3
IMAGES_A_TURN_BEFORE_FORK = 5
DELIVERED_A_TURN = 100

READS = "DynamoDB read units"
MOST_READS = "DynamoDB read units, the dearest turn"
GETS = "S3 GET requests"
GOT = "S3 GET, KiB"
PEAK = "Worker's peak memory, MiB"
FORK_PEAK = "Peak memory, MiB"
HELD_TO_TARGET = (READS, GETS, PEAK, FORK_PEAK)
LARGEST_OF_SAMPLES = (MOST_READS, PEAK)


async def sub_agents(bench: Bench, _: int) -> Script:
    bulky: Call = ("bash", {"command": f"base64 /dev/urandom | head -c {PRIVATE_BYTES}"})
    children = [await bench.calling([bulky], chunks=10) for _ in range(bench.options.sub_agents)]
    return await bench.calling([("task", {"prompt": str(child)}) for child in children])


async def images(bench: Bench, count: int) -> Script:
    """A small PNG, and noise after its end. Each turn overwrites the last's, so the workspace does not grow."""
    paths = [f"{index}.png" for index in range(count)]
    image = f"echo {ONE_PIXEL} | base64 -d; head -c {IMAGE_BYTES} /dev/urandom"
    draw: Call = ("bash", {"command": f"for path in {' '.join(paths)}; do ({image}) > $path; done"})
    return await bench.calling([draw, *(("read_file", {"path": path}) for path in paths)])


async def outputs(bench: Bench, earlier_turns: int) -> Script:
    create = f"mkdir -p outputs && seq {bench.options.outputs} | split -l 1 -a 5 - outputs/"
    return await bench.calling([("bash", {"command": "ls outputs | wc -l" if earlier_turns else create})])


class Kind(NamedTuple):
    title: str
    """Formatted with the options."""
    scripts: Scripts


SESSIONS = {
    "sub-agents": Kind(f"turns of {{sub_agents}} sub-agents, each reading {PRIVATE_BYTES:,} bytes", sub_agents),
    "images": Kind(f"turns that read {IMAGES_A_TURN} images of 1 MB", lambda bench, _: images(bench, IMAGES_A_TURN)),
    "outputs": Kind("turns that run a tool beside {outputs:,} outputs", outputs),
}
KINDS = [*SESSIONS, "fork"]


async def finish(stack: Lambdas, session: str) -> None:
    try:
        await until_idle(stack, session)
    except WrongResult:
        # Or another worker would take the turn over, and be counted in the next measurement.
        with suppress(WrongResult):
            await stack.client.call("POST", f"/v1/sessions/{session}/cancel")
            await until_idle(stack, session)
        raise


async def until_idle(stack: Lambdas, session: str) -> None:
    """Waits until the turn has completed and its worker is idle. Nothing reads the session while a worker is busy."""
    deadline, status = now() + TURN_SECONDS * 1000, "RUNNING"
    busy: set[int] = set()
    while True:
        workers = await stack.processes("worker")
        require(busy <= workers.keys(), "the worker died")
        busy = {pid for pid, is_busy in workers.items() if is_busy}
        if not busy and status != "RUNNING":
            return require(status == "COMPLETE", f"a turn ended as {status}")
        require(now() < deadline, f"a turn took over {TURN_SECONDS} s")
        await asyncio.sleep(0.03)
        if not busy:
            status = (await stack.client.call("GET", f"/v1/sessions/{session}"))["status"]


async def require_calls_succeeded(stack: Lambdas, session: str) -> None:
    """Those of the latest turn."""
    frames = stack.client.frames("GET", f"/v1/sessions/{session}/events/stream")
    results = [json.loads(data) async for name, data in frames if name == "agent.tool_result"]
    errors = [result["content"] for result in results if result["is_error"]]
    require(results and not errors, f"the tools did not run: {errors[:1]}")


async def grown_session(bench: Bench, stack: Lambdas, scripts: Scripts, turns: int) -> str:
    session = await stack.client.create_session("vast")
    for index in range(turns):
        script = await scripts(bench, index)
        await stack.client.send(Turn(session, script))
        await finish(stack, session)
        require(len(await bench.model_requests(script)) > script.steps, "a turn stopped before its answer")
        if index in (0, turns - 1):
            await require_calls_succeeded(stack, session)
        stack.records()
    return session


async def restart(stack: Lambdas, *functions: str) -> None:
    for function in functions:
        await stack.control("POST", f"/functions/{function}/kill")


async def peak_of(stack: Lambdas, function: str) -> float:
    processes = await stack.processes(function)
    require(processes, f"the {function} function died")
    return max(map(peak_mib, processes))


def follows_the_clock(call: Json) -> bool:
    """The worker's cancel polls and heartbeats, and the refreshing of cached projects and settings."""
    key = call["key"]
    is_lease = call["function"] == "worker" and key.get("sk") == "STATE"
    return is_lease or key.get("pk", "").startswith("DEPLOYMENT")


async def one_word_turn(bench: Bench, stack: Lambdas, session: str) -> Figures:
    await restart(stack, "sessions", "worker")
    stack.records()
    turn = Turn(session, Script(chunks=1, stamped=False))
    await stack.client.send(turn)
    calls = [call for call in stack.records() if call.get("function") in ("sessions", "worker")]
    await finish(stack, session)
    # From the send on, the sessions function has only answered `finish`.
    calls += [call for call in stack.records() if call.get("function") == "worker"]
    requests = await bench.model_requests(turn.script)
    require(len(requests) == 1, f"a one-word turn asked the model {len(requests)} times")

    stored = [call for call in calls if call.get("service") == "dynamodb"]
    own = [call for call in stored if not follows_the_clock(call)]
    clocked = [call for call in stored if follows_the_clock(call)]
    objects = [call for call in calls if call.get("service") == "s3"]
    gets = [call for call in objects if call["operation"] == "GET"]
    is_sized = all("bytes" in call for call in stored + objects)
    return {
        READS: sum(call["reads"] for call in own),
        MOST_READS: sum(call["reads"] for call in own),
        "DynamoDB write units": sum(call["writes"] for call in own),
        GETS: len(gets),
        **({GOT: sum(call["bytes"] for call in gets) / 1024} if is_sized else {}),
        "S3 PUT requests": sum(call["operation"] == "PUT" for call in objects),
        "The model's request, KiB": requests[0].size / 1024,
        "Images in it": requests[0].images,
        PEAK: await peak_of(stack, "worker"),
        "By the clock: read units": sum(call["reads"] for call in clocked),
        "By the clock: write units": sum(call["writes"] for call in clocked),
    }


async def after_turns(bench: Bench, stack: Lambdas, scripts: Scripts, turns: int) -> Figures:
    """Each count has a session of its own, so that one's measuring turns are no part of the other's history."""
    session = await grown_session(bench, stack, scripts, turns)
    samples = [await one_word_turn(bench, stack, session) for _ in range(bench.options.samples)]
    columns = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {name: max(values) if name in LARGEST_OF_SAMPLES else fmean(values) for name, values in columns.items()}


async def fork_after_images(bench: Bench, stack: Lambdas, count: int) -> Figures:
    turns = list(batched(range(count), IMAGES_A_TURN_BEFORE_FORK, strict=False))
    session = await grown_session(bench, stack, lambda bench, index: images(bench, len(turns[index])), len(turns))
    await restart(stack, "sessions")
    took = await timed(stack.client.call("POST", f"/v1/sessions/{session}/fork", {}))
    return {FORK_PEAK: await peak_of(stack, "sessions"), "Milliseconds, with the process's start": took}


def compared(name: str, few: float | None, many: float | None) -> list[Cell]:
    if few is None or many is None:
        return [name, *("failed" if figure is None else figure for figure in (few, many)), "", ""]
    is_same = abs(many - few) <= few * TOLERANCE
    return [name, few, many, many / few if few else "", verdict(is_same) if name in HELD_TO_TARGET else ""]


async def at_two_sizes(
    title: str, unit: str, counts: Sequence[int], measure: Callable[[int], Awaitable[Figures]], note: str
) -> bool:
    """Prints the table, with the reason for a size that could not be measured. False if there is one."""
    results: list[Figures] = []
    for count in counts:
        progress(f"{title}. {unit}: {count}")
        try:
            results.append(await measure(count))
        except WrongResult as error:
            results.append({})
            note += f" **At {count}, {error}.**"
    few, many = results
    rows = [compared(name, few.get(name), many.get(name)) for name in few or many]
    table(title, ["", *(f"{unit}: {count}" for count in counts), "Ratio", "The same within a fifth"], rows, note)
    return all(results)


async def measure_kind(bench: Bench, stack: Lambdas, name: str) -> bool:
    options, functions = bench.options, stack.functions()
    if name == "fork":
        note = f"A new process of the sessions function, which has {functions['sessions']['MemorySize']} MB on AWS."
        forking = partial(fork_after_images, bench, stack)
        return await at_two_sizes("A fork after images of 1 MB", "Images", options.fork_images, forking, note)
    note = (
        f"Means of {options.samples} turns in a row, from the send until the worker is idle, with no reader; memory is "
        f"the largest. Each has new processes. The worker has {functions['worker']['MemorySize']} MB on AWS, and is "
        "not stopped here for using more. Counted apart, by the clock: the worker's calls on the state item alone "
        "(cancel polls and heartbeats), and reads of the cached project and configuration."
    )
    if name == "outputs" and options.outputs < DELIVERED_A_TURN * (max(options.history_turns) + options.samples):
        note += " **There are too few outputs for every turn to have some to deliver.**"
    kind = SESSIONS[name]
    title = f"A one-word turn after {kind.title.format_map(vars(options))}"
    return await at_two_sizes(
        title, "Turns", options.history_turns, partial(after_turns, bench, stack, kind.scripts), note
    )


async def history(bench: Bench) -> None:
    """A one-word turn after few and many turns of sub-agents, images or outputs; a fork after images."""
    async with lambdas(bench) as stack:
        failed = [name for name in bench.options.kinds if not await measure_kind(bench, stack, name)]
    require(not failed, f"not everything could be measured: {failed}")
