"""A Chat Completions server that does what the last user message says, and records when it did.

The message is a `Script`. Each chunk of the answer carries its number and the time it left, so a client can tell
loss from lag. GET /requests/NAME gives the `Request`s made for the script of that name, and PUT /calls/NAME
sets the tools and arguments that it calls. POST /mcp is an MCP server, and POST /sink takes anything.
"""

import asyncio
import json
import re
import ssl
import sys
import uuid
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from typing import Any

from aiohttp import web

from bench.mcp import serve_mcp
from bench.report import now

CHUNK = re.compile(r"<(\d+)@([\d.]+)>")
SCRIPT = re.compile(r"script (\{.*?\})")
BYTES_PER_TOKEN = 4

Call = tuple[str, dict[str, str]]


@dataclass(frozen=True)
class Script:
    """`steps` replies of `calls` tool calls each, then an answer of `chunks` pieces, `pause_ms` apart."""

    chunks: int = 200
    pause_ms: float = 0
    steps: int = 0
    calls: int = 1
    tool: str = "bash"
    stamped: bool = True
    """If not, a chunk is `tokens` usual tokens of four bytes, and says nothing."""
    tokens: int = 1
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __str__(self) -> str:
        return f"script {json.dumps(asdict(self))}"


@dataclass
class Request:
    arrived: float
    size: int = 0
    images: int = 0
    ended: float = 0
    finished: bool = False


REQUESTS: defaultdict[str, list[Request]] = defaultdict(list)
CALLS: dict[str, list[Call]] = {}


def parts_of(message: dict[str, Any]) -> list[dict[str, Any]]:
    content = message.get("content")
    return content if isinstance(content, list) else [{"text": content}]


def script_of(messages: list[dict[str, Any]]) -> Script:
    if "You write handover summaries" in str(messages[0]["content"]):
        return Script(chunks=20)
    # A tool's images come as a user message too.
    parts = (part for message in reversed(messages) if message["role"] == "user" for part in parts_of(message)[::-1])
    asked = next(found for part in parts if (found := SCRIPT.findall(part.get("text", ""))))
    return Script(**json.loads(asked[-1]))


def frame(delta: dict[str, Any], finish_reason: str | None = None, **more: object) -> bytes:
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    chunk = {"id": "bench", "object": "chat.completion.chunk", "created": 0, "model": "bench", "choices": choices}
    return f"data: {json.dumps(chunk | more)}\n\n".encode()


# Filled in rather than serialised, to leave the machine's CPU to the server being measured.
STAMPED_FRAME = frame({"content": "<%d@%.3f> "})


async def write_answer(reply: web.StreamResponse, script: Script) -> None:
    began = now()
    unstamped = frame({"content": "one " * script.tokens})
    for number in range(script.chunks):
        if script.pause_ms:
            await asyncio.sleep((began + number * script.pause_ms - now()) / 1000)
        await reply.write(STAMPED_FRAME % (number, now()) if script.stamped else unstamped)


async def write_calls(reply: web.StreamResponse, script: Script) -> None:
    calls = CALLS.get(script.name) or [(script.tool, {"command": "true"})] * script.calls
    for index, (tool, arguments) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        call = {"index": index, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        await reply.write(frame({"tool_calls": [call]}))


async def complete(http_request: web.Request) -> web.StreamResponse:
    request = Request(arrived=now())
    body = await http_request.read()
    messages = json.loads(body)["messages"]
    script = script_of(messages)
    request.size = len(body)
    request.images = sum("image_url" in part for message in messages for part in parts_of(message))
    REQUESTS[script.name].append(request)
    calling = len(REQUESTS[script.name]) <= script.steps
    prompt = len(body) // BYTES_PER_TOKEN
    usage = {"prompt_tokens": prompt, "completion_tokens": script.chunks, "total_tokens": prompt + script.chunks}

    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    try:
        await reply.prepare(http_request)
        await reply.write(frame({"role": "assistant", "content": ""}))
        await (write_calls if calling else write_answer)(reply, script)
        await reply.write_eof(frame({}, "tool_calls" if calling else "stop", usage=usage) + b"data: [DONE]\n\n")
        request.finished = True
    except ConnectionError:
        pass
    finally:
        request.ended = now()
    return reply


async def recorded(http_request: web.Request) -> web.Response:
    return web.json_response([asdict(request) for request in REQUESTS[http_request.match_info["name"]]])


async def set_calls(http_request: web.Request) -> web.Response:
    CALLS[http_request.match_info["name"]] = await http_request.json()
    return web.Response()


async def sink(http_request: web.Request) -> web.Response:
    await http_request.read()
    return web.Response()


def server_tls(identity: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    return context


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    app.router.add_get("/requests/{name}", recorded)
    app.router.add_put("/calls/{name}", set_calls)
    app.router.add_post("/mcp", serve_mcp)
    app.router.add_post("/sink", sink)
    tls = server_tls(sys.argv[2]) if sys.argv[2:] else None
    web.run_app(
        app, host="127.0.0.1", port=int(sys.argv[1]), ssl_context=tls, access_log=None, handler_cancellation=True
    )
