"""The most that MCP servers may send. `tests/infra/test_parallel_memory.py` has their text, blocks and images."""

import pytest

from harness.bulk import MIB, QUOTE, compact, dense, dense_bytes
from harness.config import ROOMY
from harness.mcp_mock import McpMock, register
from harness.receiver import Reply
from harness.replies import tool
from largest.bodies import END, RECEIVED_VALUES, SCHEMA_VALUES
from largest.routes import expect, queued, read_back

SERVERS = 10
TOOLS = 256
MESSAGE_BYTES = 4 * MIB - 1000


class Verbose(McpMock):
    """Lists `pages` of tools, and answers every call with `result`."""

    def __init__(self, pages, result=None):
        super().__init__({entry["name"]: lambda _: result for page in pages for entry in page})
        self.pages = pages

    def _page(self, start):
        return {"tools": self.pages[start]} | ({"nextCursor": str(start + 1)} if self.pages[start + 1 :] else {})

    def _answer(self, request):
        """Without spaces, so that a message holds the most."""
        reply = super()._answer(request)
        return Reply(reply.status, reply.headers, reply.body.replace(b": ", b":").replace(b", ", b","))

    def session(self, api):
        servers = [register(api, f"s{number}", self.url) for number in range(SERVERS)]
        return api.create_session(ROOMY, mcp_servers=servers)


def listed(name="look", description="Looks.", examples=()):
    schema = {"type": "object", "examples": examples}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def within_limits(values):
    """As many values as a message may have, and the quotes that bring it to its size."""
    items = dense(values - 100)
    return [*items, QUOTE * ((MESSAGE_BYTES - len(compact(items))) // 2)]


CONTENTS = {
    "4 MiB of values": lambda: dense_bytes(MESSAGE_BYTES),
    "100,000 values": lambda: within_limits(RECEIVED_VALUES),
}
LISTS = {
    "4 MiB of values": lambda: [[listed(examples=dense_bytes(MESSAGE_BYTES))]],
    "50,000 values": lambda: [[listed(examples=within_limits(SCHEMA_VALUES))]],
    "256 tools": lambda: [[listed(f"t{number}", "x" * (MESSAGE_BYTES // TOOLS - 200)) for number in range(TOOLS)]],
    "16 pages of 4 MiB": lambda: [[listed(f"t{number}", "x" * MESSAGE_BYTES)] for number in range(16)],
}


@pytest.mark.parametrize("tools", LISTS)
def test_ten_servers_list_the_largest_tools(gauge, api, tools):
    with Verbose(LISTS[tools]()) as server:
        session = server.session(api)
        with gauge.during("the turn"):
            expect(b"turn.completed", queued(api, session))


@pytest.mark.parametrize("content", CONTENTS)
def test_ten_servers_give_dense_results(gauge, api, model, content):
    with Verbose([[listed()]], {"content": [], "structuredContent": {"items": CONTENTS[content]()}}) as server:
        session = server.session(api)
        model.reply(*(tool(f"mcp__s{number}__look") for number in range(SERVERS)))
        with gauge.during("the turn"):
            sent = queued(api, session, END)
        expect(b"turn.completed", sent)
        assert len(server.calls) == SERVERS
        assert sent.count(b'"is_error":false') == (SERVERS if content == "100,000 values" else 0)
        read_back(gauge, api, session)


class Instructing(Verbose):
    def _result(self, method, params):
        return super()._result(method, params) | (
            {"instructions": "x" * MESSAGE_BYTES} if method == "initialize" else {}
        )


def test_ten_servers_give_long_instructions_and_many_files(gauge, api, model):
    blob = {"uri": "file:///a.bin", "mimeType": "application/zip", "blob": "A" * (MESSAGE_BYTES // 4000 * 4 - 120)}
    with Instructing([[listed()]], {"content": [{"type": "resource", "resource": blob}] * 1000}) as server:
        session = server.session(api)
        model.reply(*(tool(f"mcp__s{number}__look") for number in range(SERVERS)))
        with gauge.during("the turn"):
            assert queued(api, session).count(b'"is_error":false') == SERVERS
    assert SERVERS * 8000 < len(model.requests[0].system) < SERVERS * 10_000
