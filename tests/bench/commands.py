"""Turns that make one tool call, for the parts that measure what happens inside a sandbox."""

from bench.client import Turn
from bench.clients import MyelinClient
from bench.model import Call
from bench.report import require
from bench.servers import Bench


async def call_tool(bench: Bench, client: MyelinClient, session: str, call: Call) -> tuple[Turn, str]:
    """The turn and its result. The call must succeed, with no warning."""
    turn = Turn(session, await bench.calling([call]))
    await client.run(turn)
    newest = (await client.call("GET", f"/v1/sessions/{session}/events?order=desc&limit=10"))["items"]
    require(turn.events[-1] == "turn.completed" and "turn.warning" not in turn.events, f"{call} gave {newest}")
    result = next(event for event in newest if event["type"] == "agent.tool_result")
    require(not result["is_error"], f"{call} gave {result['content']}")
    return turn, result["content"]


async def shell(bench: Bench, client: MyelinClient, session: str, command: str) -> tuple[Turn, str]:
    return await call_tool(bench, client, session, ("bash", {"command": command}))
