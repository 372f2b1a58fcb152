"""An MCP server of read-only tools: `wait` takes the `seconds` that it is given, and `flood` is the worst to parse."""

import asyncio
from typing import Any

from aiohttp import web

WAIT = {
    "name": "wait",
    "description": "Waits.",
    "inputSchema": {"type": "object", "properties": {"seconds": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}
FLOOD = WAIT | {"name": "flood", "description": "Answers with almost 4 MiB of tiny blocks."}
TINY_BLOCKS = [{"type": "text", "text": "x" * 90}] * 33_000


async def serve_mcp(request: web.Request) -> web.Response:
    message = await request.json()
    if "id" not in message:
        return web.Response(status=202)
    outcome: dict[str, Any]
    match message["method"]:
        case "initialize":
            server = {"name": "bench", "version": "1"}
            outcome = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
        case "tools/list":
            outcome = {"result": {"tools": [WAIT, FLOOD]}}
        case "tools/call" if message["params"]["name"] == "flood":
            outcome = {"result": {"content": TINY_BLOCKS}}
        case "tools/call":
            await asyncio.sleep(float(message["params"]["arguments"]["seconds"]))
            outcome = {"result": {"content": [{"type": "text", "text": "Waited."}]}}
        case _:
            outcome = {"error": {"code": -32601, "message": "No such method."}}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})
