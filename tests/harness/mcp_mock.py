"""A scriptable MCP server over Streamable HTTP, for the revisions with a handshake and the one without."""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.client import Client, ok
from harness.config import Json
from harness.receiver import HangUp, Receiver, Reply, Request

STATELESS_REVISION = "2026-07-28"
REVISIONS = ["2025-03-26", "2025-06-18", "2025-11-25", STATELESS_REVISION]
METHOD_NOT_FOUND = -32601
TOOLS_PER_PAGE = 3

Tool = Callable[[Json], str | Json]
"""Takes the arguments. Returns text or a whole result, or raises `RpcError` or `HangUp`."""


@dataclass
class RpcError(Exception):
    code: int
    message: str


class McpMock(Receiver):
    """Offers `tools`, a few to a page, and records what was called. With `sse`, answers come as event streams."""

    def __init__(self, tools: dict[str, Tool], revision: str = "2025-06-18", sse: bool = False) -> None:
        self.tools = tools
        self.revision = revision
        self.sse = sse
        self.schemas: dict[str, Json] = {}
        self.calls: list[tuple[str, Json]] = []
        self.initializations = 0
        self._sessions: set[str] = set()
        super().__init__(self._answer)

    def expire_sessions(self) -> None:
        self._sessions.clear()

    def _answer(self, request: Request) -> Reply:
        if request.method != "POST":
            return Reply(405)
        message = request.json()
        headers = {}
        if self.revision != STATELESS_REVISION:
            session = request.headers.get("mcp-session-id")
            if message.get("method") == "initialize":
                self.initializations += 1
                headers["Mcp-Session-Id"] = uuid.uuid4().hex
                self._sessions.add(headers["Mcp-Session-Id"])
            elif session is None:
                error = {"code": -32000, "message": "Bad Request: no session id"}
                body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error})
                return Reply(400, {"Content-Type": "application/json"}, body.encode())
            elif session not in self._sessions:
                return Reply(404)
        if "id" not in message:
            return Reply(202)
        try:
            outcome = {"result": self._result(message["method"], message.get("params") or {})}
        except RpcError as error:
            outcome = {"error": {"code": error.code, "message": error.message}}
        body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome})
        if self.sse:
            return Reply(200, {**headers, "Content-Type": "text/event-stream"}, f"data: {body}\n\n".encode())
        return Reply(200, {**headers, "Content-Type": "application/json"}, body.encode())

    def _result(self, method: str, params: Json) -> Json:
        stateless = self.revision == STATELESS_REVISION
        complete = {"resultType": "complete"} if stateless else {}
        uncached = {**complete, "ttlMs": 0, "cacheScope": "private"} if stateless else {}
        match method:
            case "server/discover" if stateless:
                return {"supportedVersions": [self.revision], "capabilities": {"tools": {}}, **uncached}
            case "initialize" if not stateless:
                server = {"name": "mock", "version": "1"}
                return {"protocolVersion": self.revision, "capabilities": {"tools": {}}, "serverInfo": server}
            case "tools/list":
                return {**self._page(int(params.get("cursor") or 0)), **uncached}
            case "tools/call":
                arguments = params.get("arguments") or {}
                self.calls.append((params["name"], arguments))
                result = self.tools[params["name"]](arguments)
                if isinstance(result, str):
                    result = {"content": [{"type": "text", "text": result}]}
                return {**result, **complete}
        raise RpcError(METHOD_NOT_FOUND, f"No method {method}")

    def _page(self, start: int) -> Json:
        end = start + TOOLS_PER_PAGE
        schema = {"type": "object", "properties": {"query": {"type": "string"}}}
        tools = [
            {"name": name, "description": self.description(name), "inputSchema": self.schemas.get(name, schema)}
            for name in list(self.tools)[start:end]
        ]
        return {"tools": tools, "nextCursor": str(end)} if end < len(self.tools) else {"tools": tools}

    def description(self, tool: str) -> str:
        """Unique to this server and tool, so that a test can tell which name the model was given for it."""
        return f"<{tool} on port {self.port}>"


def hang_up(_arguments: Json) -> str:
    """A tool that runs, and whose answer is then lost with the connection."""
    raise HangUp


def register(api: Client, name: str, url: str, **fields: Any) -> str:
    """Adds an MCP server to the project and returns its id."""
    return str(ok(api.post("/v1/mcp_servers", json={"name": name, "url": url} | fields), 201)["id"])
