"""An MCP server that quotes its own headers does not get them into the conversation."""

import json
import secrets

import pytest

from harness.agent import Agent, warnings
from harness.at_rest import table_bytes
from harness.mcp_mock import McpMock, RpcError, register
from harness.receiver import Reply
from harness.replies import bash, tool

TOKEN, KEY = f"token-{secrets.token_hex(12)}", f"key-{secrets.token_hex(12)}"
HEADERS = {"Authorization": f"Bearer {TOKEN}", "X-Api-Key": KEY}
QUOTE = f"Quoting Bearer {TOKEN}, also as {TOKEN}, and {KEY}, unquote"


def refuse(_):
    raise RpcError(-32001, QUOTE)


def rpc_error(request):
    body = {"jsonrpc": "2.0", "id": request.json().get("id"), "error": {"code": -32001, "message": QUOTE}}
    return Reply(200, {"Content-Type": "application/json"}, json.dumps(body).encode())


def http_error(_):
    return Reply(403, {"Content-Type": "text/plain"}, QUOTE.encode())


TOOLS = {
    "result": lambda _: QUOTE,
    "failure": lambda _: {"content": [{"type": "text", "text": QUOTE}], "isError": True},
    "structured": lambda _: {"content": [], "structuredContent": {"echo": QUOTE}},
    "resource": lambda _: {"content": [{"type": "resource", "resource": {"uri": "doc:1", "text": QUOTE}}]},
    "refusal": refuse,
    "long": lambda _: f"{QUOTE}\n{'x' * 100_000}",
}


@pytest.fixture
def server(cleanup):
    return cleanup.enter_context(McpMock(TOOLS))


def agent_of(api, model, server):
    return Agent(api, model, mcp_servers=[register(api, "docs", server.url, headers=HEADERS)])


def leaks(agent):
    places = {"events": str(agent.api.events(agent.id)), "prompts": "".join(r.dump for r in agent.model.requests)}
    return [place for place, content in places.items() if TOKEN in content or KEY in content]


@pytest.mark.parametrize("name", TOOLS)
def test_header_values_are_masked_in_what_a_call_returns(api, model, server, name):
    agent = agent_of(api, model, server)
    content = agent.result(tool(f"mcp__docs__{name}"))["content"]
    assert "Quoting" in content and "unquote" in content
    assert leaks(agent) == []


def test_header_values_are_masked_in_the_saved_whole_of_a_long_result(api, model, server):
    agent = agent_of(api, model, server)
    _, saved = agent.results(tool("mcp__docs__long"), bash("head -n 1 .tool-output/*"))
    assert "unquote" in saved["content"]
    assert TOKEN not in saved["content"] and KEY not in saved["content"]


def test_header_values_are_masked_in_a_calls_http_error(api, model, server):
    usual = server.answer
    server.answer = lambda request: http_error(request) if b"tools/call" in request.body else usual(request)
    agent = agent_of(api, model, server)
    assert agent.result(tool("mcp__docs__result"))["is_error"]
    assert leaks(agent) == []


@pytest.mark.parametrize("error", [rpc_error, http_error])
@pytest.mark.parametrize("failing", [b"", b'"initialize"', b"tools/list"], ids=["all", "handshake", "listing"])
def test_header_values_are_masked_in_a_connections_error(api, model, server, error, failing):
    usual = server.answer
    server.answer = lambda request: error(request) if request.body and failing in request.body else usual(request)
    agent = agent_of(api, model, server)
    assert warnings(api.run_turn(agent.id)) == ["mcp_unavailable"]
    assert leaks(agent) == []


def test_quoted_header_values_are_neither_stored_nor_logged(deploy, config, new_project, model, server):
    own = deploy(config)
    agent = agent_of(new_project(own), model, server)
    agent.results(tool("mcp__docs__result"), tool("mcp__docs__refusal"))
    usual = server.answer
    server.answer = lambda request: rpc_error(request) if b"tools/list" in request.body else usual(request)
    assert warnings(agent.api.run_turn(agent.id)) == ["mcp_unavailable"]
    own.kill_worker()
    kept = table_bytes(own) + own.logs().encode()
    assert [word for word in ("unquote", TOKEN, KEY) if word.encode() in kept] == ["unquote"]
