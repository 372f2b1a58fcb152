"""What attachments and typed answers add to a turn."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from bench.client import Turn
from bench.clients import MyelinClient
from bench.model import Script
from bench.processes import MIB
from bench.report import Cell, median, now, require, table
from bench.sandbox import upload
from bench.servers import Bench, myelin

ROWS = {
    "type": "array",
    "items": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]},
}


def picture(width: int, height: int, **options: bool) -> Callable[[Path], object]:
    """Smoothed noise, which compresses about as well as a photograph."""
    small = (width // 16, height // 16)
    noise = Image.frombytes("RGB", small, os.urandom(3 * small[0] * small[1]))
    return lambda path: noise.resize((width, height), Image.Resampling.BILINEAR).save(path, None, quality=90, **options)


FILES: dict[str, tuple[str, Callable[[Path], object]]] = {
    "A CSV of 10 MiB": ("table.csv", lambda path: path.write_bytes(b"north,1\n" * (10 * MIB // 8))),
    "A PNG of 1280 by 800": ("page.png", picture(1280, 800)),
    "A PNG of 3840 by 2160": ("screen.png", picture(3840, 2160)),
    "A JPEG of 12 megapixels": ("photo.jpg", picture(4032, 3024)),
    "A progressive JPEG of 3840 by 2160": ("web.jpg", picture(3840, 2160, progressive=True, subsampling=False)),
    "A JPEG of 48 megapixels": ("camera.jpg", picture(8064, 6048)),
}


async def first_token(client: MyelinClient, files: list[str]) -> float:
    turn = Turn(await client.create_session("vast"), Script(chunks=1))
    await client.call("POST", f"/v1/sessions/{turn.session}/messages", {"content": str(turn.script), "files": files})
    await client.watch(turn)
    require(turn.intact and "turn.warning" not in turn.events, "the attachment was not taken")
    return turn.first_text - turn.began


async def attachments(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    for label, (name, write) in FILES.items():
        path = bench.folder("attachment") / name
        write(path)
        async with myelin(bench) as server:
            file = await upload(server.client, path)
            plain = median([await first_token(server.client, []) for _ in range(bench.options.rounds)])
            before = server.process.peak_mib()
            times = [await first_token(server.client, [file]) for _ in range(bench.options.rounds)]
            rows.append([label, path.stat().st_size / MIB, plain, median(times), server.process.peak_mib() - before])
    table("Attachments", ["", "MiB", "First token without, ms", "With it, ms", "Rise in peak memory, MiB"], rows)


async def whole_turn(client: MyelinClient, message: dict[str, object]) -> float:
    session = f"/v1/sessions/{await client.create_session('scripted')}"
    began = now()
    await client.call("POST", f"{session}/messages", message)
    events = {name: data async for name, data in client.frames("GET", f"{session}/events/stream")}
    ended = now()
    require(("output" in json.loads(events["turn.completed"])) == ("output_schema" in message), "there is no output")
    return ended - began


async def typed_answers(bench: Bench) -> None:
    rows: list[list[Cell]] = []
    async with myelin(bench) as server:
        for count in (1, 8000):
            content = "/say " + json.dumps([{"n": number} for number in range(count)], separators=(",", ":"))
            messages: list[dict[str, object]] = [{"content": content}, {"content": content, "output_schema": ROWS}]
            times = [
                median([await whole_turn(server.client, message) for _ in range(3 * bench.options.rounds)])
                for message in messages
            ]
            rows.append([f"{count:,}", *times])
    table("Typed answers", ["Rows in the answer", "A turn without a schema, ms", "With one, ms"], rows)
