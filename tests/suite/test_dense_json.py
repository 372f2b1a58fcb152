"""JSON with very many values is refused by name before it is parsed, and what is under the limits goes through."""

import pytest

from harness.agent import Agent, warnings
from harness.client import ok, refused
from harness.config import CHAT, MESSAGES, RESPONSES, ROOMY
from harness.mcp_mock import McpMock, register
from harness.replies import text, tool

VALUES = 100_000
SCHEMA_VALUES = 50_000


def numbers(count):
    return {"type": "object", "examples": [0] * count}


def client_tool(name, count=0):
    return {"name": name, "description": "Takes numbers.", "input_schema": numbers(count)}


def test_the_schemas_of_client_tools_count_together(api):
    half = [client_tool(name, SCHEMA_VALUES // 2 - 10) for name in ("one", "two")]
    api.create_session(tools=half)
    over = api.post("/v1/sessions", json={"model_id": CHAT, "tools": [*half, client_tool("three", 100)]})
    assert "50000 JSON values" in refused(over, 422, "validation_error")["message"]


@pytest.mark.parametrize("model_id", [CHAT, MESSAGES, RESPONSES])
def test_a_reply_whose_calls_hold_too_many_values_fails_its_turn_and_no_later_one(api, model, model_id):
    session = api.create_session(model_id, tools=[client_tool("plot")])
    model.reply(*[tool("plot", numbers(VALUES // 2)) for _ in range(2)])
    assert "100000 JSON values" in api.run_turn(session).end["error"]["message"]
    api.assert_usable(session)


def test_arguments_under_the_limit_reach_the_client_whole(api, model):
    session, arguments = api.create_session(ROOMY, tools=[client_tool("plot")]), numbers(VALUES - 10)
    model.reply(tool("plot", arguments))
    assert api.run_turn(session).of("agent.tool_call")[0]["input"] == arguments
    assert api.session(session)["pending_calls"][0]["input"] == arguments


def test_a_typed_answer_with_too_many_values_is_asked_for_again(api, model):
    model.reply(text(str([0] * (VALUES + 1))))
    model.reply(text("[1]"))
    turn = api.run_turn(api.create_session(ROOMY), output_schema={"type": "array"})
    assert turn.end["output"] == [1]


def test_an_imported_history_with_too_many_values_is_refused(api):
    call = {"type": "function_call", "call_id": "c", "name": "plot", "arguments": f'{{"a": {[0] * VALUES}}}'}
    history = [call, {"type": "function_call_output", "call_id": "c", "output": ""}, {"role": "user", "content": "Hi"}]
    refusal = ok(api.post("/openai/v1/responses", json={"model": ROOMY, "input": history}), 400)
    assert "100000 JSON values" in refusal["error"]["message"]


@pytest.mark.parametrize("sse", [False, True], ids=["JSON", "SSE"])
@pytest.mark.parametrize("large", [numbers(VALUES), {"text": "x" * (5 << 20)}], ids=["values", "bytes"])
def test_an_mcp_result_over_the_limit_fails_only_its_call(api, model, sse, large):
    tools = {
        "large": lambda _: {"content": [], "structuredContent": large},
        "small": lambda _: {"content": [{"type": "text", "text": "Fine"}]},
    }
    with McpMock(tools) as server:
        server.sse = sse
        agent = Agent(api, model, mcp_servers=[register(api, "db", server.url)])
        failed, fine = agent.results(tool("mcp__db__large"), tool("mcp__db__small"))
    assert failed["is_error"] and "4 MiB or 100000 JSON values" in failed["content"]
    assert fine["content"] == "Fine"


def test_the_mcp_server_that_takes_the_schemas_over_the_limit_is_left_out(api, model, cleanup):
    servers = []
    for name in ("first", "second"):
        server = cleanup.enter_context(McpMock({"plot": lambda _: {"content": []}}))
        server.schemas = {"plot": numbers(SCHEMA_VALUES * 2 // 3)}
        servers.append(register(api, name, server.url))
    turn = api.run_turn(api.create_session(ROOMY, mcp_servers=servers))
    assert warnings(turn) == ["mcp_unavailable"]
    assert "second" in turn.of("turn.warning")[0]["message"]
