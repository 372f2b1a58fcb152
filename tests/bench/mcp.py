"""An MCP server whose one tool, `wait`, is read-only and takes the `seconds` that it is given."""

import asyncio
from typing import Any

from aiohttp import web

WAIT = {
    "name": "wait",
    "description": "Waits.",
    "inputSchema": {"type": "object", "properties": {"seconds": {"type": "string"}}},
    "annotations": {"readOnlyHint": True},
}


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
            outcome = {"result": {"tools": [WAIT]}}
        case "tools/call":
            await asyncio.sleep(float(message["params"]["arguments"]["seconds"]))
            outcome = {"result": {"content": [{"type": "text", "text": "Waited."}]}}
        case _:
            outcome = {"error": {"code": -32601, "message": "No such method."}}
    return web.json_response({"jsonrpc": "2.0", "id": message["id"], **outcome})
