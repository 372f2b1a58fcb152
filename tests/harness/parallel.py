"""What it takes to hold several calls in flight at once, and to let them go in a chosen order."""

from collections import defaultdict

import psutil

from harness.agent import Sleeper
from harness.client import Client, Turn
from harness.config import Json
from harness.mcp_mock import McpMock, register
from harness.model import Script
from harness.replies import Gate, ToolCall, tool
from harness.waiting import PATIENCE

AT_ONCE = 8
"""The most model requests and tool calls that a turn has under way."""
MCP_AT_ONCE = 4
"""The most of those that are MCP calls."""


def task(script: Script) -> ToolCall:
    return tool("task", {"prompt": f"Do your part. {script.marker}"})


def crew(model: Script, count: int) -> tuple[list[Script], list[ToolCall]]:
    """The scripts of `count` sub-agents, and the calls that start them."""
    children = [model.branch() for _ in range(count)]
    return children, [task(child) for child in children]


def results_of(turn: Turn) -> dict[str, Json]:
    """The turn's `agent.tool_result` events by call id, in the order that they were stored."""
    results = {result["call_id"]: result for result in turn.of("agent.tool_result")}
    assert len(results) == len(turn.of("agent.tool_result")), "a call has two results"
    return results


class HeldTools(McpMock):
    """`look` is marked read-only and `change` is not. Each call waits at the gate of its label, and answers with it."""

    def __init__(self) -> None:
        self.gates: defaultdict[str, Gate] = defaultdict(Gate)
        super().__init__({"look": self._hold, "change": self._hold})

    def _hold(self, arguments: Json) -> str | Json:
        gate = self.gates[arguments["query"]]
        gate.reached.set()
        gate.released.wait(PATIENCE)
        return self.content(arguments["query"])

    def content(self, label: str) -> str | Json:
        return label

    def _page(self, start: int) -> Json:
        page = super()._page(start)
        for entry in page["tools"]:
            entry["annotations"] = {"readOnlyHint": entry["name"] == "look"}
        return page

    def settings(self, api: Client) -> Json:
        """Adds the server to the project, and returns the settings of a session that uses it."""
        return {"mcp_servers": [register(api, "held", self.url)]}

    def call(self, name: str, label: str) -> ToolCall:
        self.gates[label] = Gate()
        return tool(f"mcp__held__{name}", {"query": label})

    @property
    def labels(self) -> list[str]:
        """Those of the calls that have arrived, in that order."""
        return [arguments["query"] for _, arguments in self.calls]

    def wait_held(self, *labels: str) -> None:
        for label in labels:
            self.gates[label].wait_reached()

    def release(self, *labels: str) -> None:
        for label in labels:
            self.gates[label].release()

    def close(self) -> None:
        self.release(*self.gates)
        super().close()


class Latch(Sleeper):
    """A gate for a command: the shell stops at `wait` until the test releases it, and then goes on silently."""

    @property
    def wait(self) -> str:
        return f"{{ {self.command} || true; }} 2>/dev/null"

    def release(self) -> None:
        self.wait_running()
        for process in psutil.process_iter(["cmdline"]):
            if process.info["cmdline"] == self._argv:
                process.terminate()
