"""The functions that run turns: how soon they answer, and how they bear the largest turn."""

import os
from dataclasses import replace
from itertools import pairwise

from PIL import Image

from bench.content import picture
from bench.lambdas import STORE_DELAY_MS
from bench.model import Call, Script
from bench.processes import MIB
from bench.report import Cell, median, percentile, require, table, verdict
from bench.sandbox import upload
from bench.sizing.rig import Rig, row

OVERHEAD_MS = 50
LEASE_SECONDS = 10


def longest_reply() -> Script:
    """Just under 8 MiB."""
    return Script(chunks=2000, tokens=1000, stamped=False)


async def cold_first_token(rig: Rig, function: str) -> float:
    client = rig.client.live() if function == "live" else rig.client
    times = []
    for _ in range(min(rig.bench.options.rounds, 3)):
        session = await client.create_session()
        await rig.restart(function)
        turn = await client.turn(Script(chunks=1), session)
        times.append(turn.first_text - turn.began)
    return median(times)


async def warm_turns(rig: Rig, session: str, count: int) -> tuple[list[float], list[float], float]:
    """Each turn's time to the model's request and to its first token, and the mean CPU time of a turn."""
    overheads, first_tokens = [], []
    await rig.rest("live")
    used = await rig.cpu_ms("live")
    for _ in range(count):
        turn = await rig.client.live().turn(Script(chunks=1), session)
        overheads.append((await rig.bench.model_request(turn.script)).arrived - turn.began)
        first_tokens.append(turn.first_text - turn.began)
        await rig.rest("live")
    return overheads, first_tokens, (await rig.cpu_ms("live") - used) / count


async def latency_at(rig: Rig, memory_mb: int) -> dict[str, Cell]:
    rounds = rig.bench.options.rounds
    figures: dict[str, Cell] = {}
    async with rig.sized("worker", memory_mb):
        figures["A cold worker's first token"] = await cold_first_token(rig, "worker")
    async with rig.sized("live", memory_mb):
        figures["A cold live turn's first token"] = await cold_first_token(rig, "live")
        overheads, first_tokens, cpu = await warm_turns(rig, "", 3 * rounds)
        figures["A warm live turn's first token"] = median(first_tokens)
        figures["Of that, before the model's request"] = median(overheads)
        figures["The same, p90"] = percentile(overheads, 90)
        figures[f"Median under {OVERHEAD_MS} ms"] = verdict(median(overheads) < OVERHEAD_MS)
        figures["CPU time of the whole turn"] = cpu
        for window, session in rig.full.items():
            _, first_tokens, cpu = await warm_turns(rig, session, min(rounds, 3))
            figures[f"First token on a full window of {window}"] = median(first_tokens)
            figures[f"CPU time of that turn, {window}"] = cpu
    return figures


async def latency(rig: Rig) -> None:
    await rig.client.turn(Script(chunks=1))
    columns = {f"{size:,} MB": await latency_at(rig, size) for size in rig.sizes(128, 256, 512, 1024)}
    table(
        "A turn's first token, by memory",
        ["Milliseconds", *columns],
        [[name, *(column[name] for column in columns.values())] for name in next(iter(columns.values()))],
        f"Medians unless marked, from the client's request. Each store call is delayed by {STORE_DELAY_MS} ms, and "
        "the model answers at once. A cold turn includes the process's start, which is not throttled. A worker's turn "
        "includes the queue and the stream's poll.",
    )


async def upload_images(rig: Rig) -> dict[str, str]:
    """Ids by name: three that take the most to decode, then three that together fill a prompt."""
    folder = rig.bench.folder("images")
    Image.new("RGBA", (4000, 4000)).save(folder / "vast.png")
    picture(3840, 2160, progressive=True, subsampling=False)(folder / "progressive.jpg")
    picture(8064, 6048)(folder / "camera.jpg")
    names = ["vast.png", "progressive.jpg", "camera.jpg"]
    for number in range(3):
        names.append(f"noise-{number}.png")
        Image.frombytes("RGB", (990, 990), os.urandom(3 * 990 * 990)).save(folder / names[-1], compress_level=0)
    return {name: await upload(rig.client, folder / name) for name in names}


async def largest_at(rig: Rig, memory_mb: int, images: dict[str, str], history: str) -> list[Cell]:
    client, stack = rig.client, rig.stack
    session = await rig.fork(history)
    calls: list[Call] = [("mcp__bench__flood", {})] * 4
    calls += [("read_file", {"path": f"inputs/{name}"}) for name in list(images)[:3]]
    calls.append(("bash", {"command": f"yes | head -c {16 * MIB}"}))
    script = replace(longest_reply(), steps=1, name=(await rig.bench.calling(calls)).name)
    async with rig.sized("live", memory_mb):
        stack.records()
        turn = await rig.live_turn(session, script, files=list(images.values()))
        await rig.rest("live")
        peak, cpu = await rig.peak_mib("live"), await rig.cpu_ms("live")
    renewals = [call["at"] for call in stack.records() if call.get("sets_lease") and call["function"] == "live"]
    gap = max(later - earlier for earlier, later in pairwise(renewals))
    events = (await client.call("GET", f"/v1/sessions/{session}/events?order=desc&limit=100"))["items"]
    errors = [event["content"][:200] for event in events if event.get("is_error")]
    require(not errors and turn.events.count("agent.tool_result") == len(calls), f"not every call ran: {errors}")
    requests = await rig.bench.model_requests(script)
    prompt_mib = max(request.size for request in requests) / MIB
    is_kept = gap < LEASE_SECONDS and len(requests) == 2
    seconds = (turn.ended - turn.began) / 1000
    return [seconds, cpu / 1000, prompt_mib, peak, verdict(peak < memory_mb), gap, verdict(is_kept)]


async def largest(rig: Rig) -> None:
    images = await upload_images(rig)
    server = {"name": "bench", "url": f"{rig.bench.model_origin}/mcp"}
    mcp_server = (await rig.client.call("POST", "/v1/mcp_servers", server))["id"]
    history = await rig.fill("1,000,000", mcp_servers=[mcp_server])
    table(
        "The largest turn, by memory",
        ["MB", "Seconds", "CPU, s", "Prompt, MiB", "Peak, MiB", "Fits", "Longest between renewals, s", "Lease kept"],
        [await row([size], largest_at(rig, size, images, history)) for size in rig.sizes(256, 512, 1024)],
        "One live turn on a full window of 1,000,000 tokens. It has six attachments: the three images that take the "
        "most to decode, and three that fill a prompt. One step makes four MCP calls of 33,000 blocks each, reads "
        "the first three images and prints 16 MiB. The reply is almost 8 MiB. Memory is measured and not enforced, "
        f"and includes the binary's pages. A lease lasts {LEASE_SECONDS} s.",
    )
