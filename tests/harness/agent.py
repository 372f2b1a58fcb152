"""A session whose model makes the tool calls that a test names, and a view of the commands they start."""

import copy
import secrets
from typing import Any

import psutil

from harness.client import Client, Turn, ok
from harness.config import CHAT, Json
from harness.conversation import fork
from harness.model import Script
from harness.replies import ToolCall, bash
from harness.waiting import until

SALES = b"region,amount\nnorth,10\nsouth,5\nnorth,20\n"
SKILL = b"---\nname: notes\ndescription: Takes notes.\n---\nWrite them down.\n"
LOOKUP = {
    "name": "lookup",
    "description": "Look a customer up.",
    "input_schema": {"type": "object", "properties": {"customer": {"type": "string"}}},
}
"""A tool that the client runs."""


class Agent:
    """`fields` are those of a new session."""

    def __init__(self, api: Client, model: Script, model_id: str = CHAT, **fields: Any) -> None:
        self.api = api
        self.model = model
        self.id = api.create_session(model_id, **fields)

    def start(self, *calls: ToolCall, **message: Any) -> None:
        """Starts a turn whose first reply makes these calls."""
        self.model.reply(*calls)
        self.api.send_message(self.id, **message)

    def turn(self, *calls: ToolCall, **message: Any) -> Turn:
        self.start(*calls, **message)
        return self.finish()

    def finish(self) -> Turn:
        return self.api.finish(self.id)

    def results(self, *calls: ToolCall, **message: Any) -> list[Json]:
        """The `results` of a turn that must complete."""
        turn = self.turn(*calls, **message)
        assert turn.end["type"] == "turn.completed", str(turn.end)
        return turn.results

    def result(self, call: ToolCall, **message: Any) -> Json:
        (result,) = self.results(call, **message)
        return result

    def shell(self, command: str, **message: Any) -> str:
        """The output of a command that must succeed."""
        result = self.result(bash(command), **message)
        assert not result["is_error"], result["content"]
        return str(result["content"]).strip()

    def fork(self) -> "Agent":
        """The agent of a fork, whose sandbox is new and so holds only what was saved."""
        forked = copy.copy(self)
        forked.id = fork(self.api, self.id)
        return forked

    def answer(self, call: ToolCall, content: str, **fields: Any) -> Json:
        body = {"call_id": call.id, "content": content} | fields
        return ok(self.api.post(f"/v1/sessions/{self.id}/tool_results", json=body), 201)

    def decide(self, call: ToolCall, approve: bool, **fields: Any) -> Json:
        body = {"call_id": call.id, "approve": approve} | fields
        return ok(self.api.post(f"/v1/sessions/{self.id}/approvals", json=body), 201)


def delivered(api: Client, turn: Turn) -> dict[str, bytes]:
    """The content of each file that the turn delivered, by name."""
    return {event["file"]["filename"]: api.download(event["file"]["id"]) for event in turn.of("agent.file")}


def warnings(turn: Turn) -> list[str]:
    return [event["code"] for event in turn.of("turn.warning")]


class Sleeper:
    """A command that outlasts any wait of a test, and that can be told from all others in the process table."""

    def __init__(self) -> None:
        self._argv = ["sleep", f"200.{secrets.randbelow(10**9)}"]
        self.command = " ".join(self._argv)

    def count(self) -> int:
        return sum(process.info["cmdline"] == self._argv for process in psutil.process_iter(["cmdline"]))

    def wait_running(self, count: int = 1) -> None:
        until(lambda: self.count() >= count, f"`{self.command}` to start")

    def wait_gone(self) -> None:
        until(lambda: self.count() == 0, f"`{self.command}` to end")
