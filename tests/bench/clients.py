"""Each server's own API, behind `Client`."""

import copy
import json
from collections.abc import AsyncIterator
from typing import Any, Self

from bench.client import Client, Turn
from bench.model import Script
from bench.report import require

# Limits stay on, and are counted; they are only set too high to refuse anything.
PROJECT = {"name": "bench", "max_running_turns": 1000, "writes_per_minute": 1_000_000, "max_open_streams": 1000}
CLIENT_TOOL = {"name": "lookup", "description": "Runs in the client.", "input_schema": {"type": "object"}}


class MyelinClient(Client):
    admin: dict[str, str]
    admin_key = ""
    project = ""
    key = ""
    is_live = False
    """Whether `run` and `answer` post and stream in one request."""

    def live(self) -> Self:
        """The same project, through the `/stream` routes."""
        client = copy.copy(self)
        client.is_live = True
        return client

    async def sign_in(self, admin_key: str, **settings: object) -> None:
        """Acts as a new project from now on."""
        self.admin_key = admin_key
        self.admin = {"authorization": f"Bearer {admin_key}"}
        self.project = (await self.call("POST", "/v1/admin/projects", PROJECT | settings, headers=self.admin))["id"]
        self.key = (await self.call("POST", f"/v1/admin/projects/{self.project}/keys", {}, headers=self.admin))["key"]
        self.headers = {"authorization": f"Bearer {self.key}"}

    async def create_session(self, model: str = "bench", **settings: object) -> str:
        return (await self.call("POST", "/v1/sessions", {"model_id": model, **settings}))["id"]

    def message(self, turn: Turn) -> dict[str, Any]:
        """The body and headers that send the turn's script."""
        once = {"idempotency-key": turn.idempotency_key} if turn.idempotency_key else {}
        return {"json": {"content": str(turn.script)}, "headers": self.headers | once}

    async def send(self, turn: Turn) -> None:
        message = self.message(turn)
        sent = await self.call("POST", f"/v1/sessions/{turn.session}/messages", message.pop("json"), **message)
        turn.id = sent["turn_id"]

    async def read(self, turn: Turn, frames: AsyncIterator[tuple[str, bytes]]) -> None:
        async for name, data in frames:
            if name == "agent.message.delta":
                turn.receive(json.loads(data)["delta"])
            elif not name.endswith(".delta"):
                turn.events.append(name)
            if name in ("turn.completed", "turn.cancelled", "turn.failed"):
                turn.end()

    async def watch(self, turn: Turn) -> None:
        await self.read(turn, self.frames("GET", f"/v1/sessions/{turn.session}/events/stream"))

    async def run(self, turn: Turn) -> None:
        if self.is_live:
            path = f"/v1/sessions/{turn.session}/messages/stream"
            await self.read(turn, self.frames("POST", path, **self.message(turn)))
        else:
            await self.send(turn)
            await self.watch(turn)

    async def waiting_call(self, session: str, script: Script) -> str:
        """Runs a turn until it waits for the client, and returns the id of its first call."""
        await self.run(Turn(session, script))
        events = {name: data async for name, data in self.frames("GET", f"/v1/sessions/{session}/events/stream")}
        return json.loads(events["turn.waiting"])["calls"][0]["call_id"]

    async def answer(self, turn: Turn, route: str, body: object) -> None:
        """Answers the only call that the turn waits for, and reads the rest of it."""
        path = f"/v1/sessions/{turn.session}/{route}"
        if self.is_live:
            await self.read(turn, self.frames("POST", f"{path}/stream", json=body))
        else:
            await self.call("POST", path, body)
            await self.watch(turn)
        require("turn.completed" in turn.events, f"the turn did not resume: {turn.events}")

    async def cancel(self, turn: Turn) -> None:
        await self.call("POST", f"/v1/sessions/{turn.session}/cancel")

    async def job(self, name: str, **arguments: object) -> Any:
        reply = await self.call("POST", f"/jobs/{name}", {"arguments": arguments})
        require(reply["success"], f"{name} failed: {reply['answer']}")
        return reply["answer"]


class AgnoClient(Client):
    background = "false"

    async def create_session(self) -> str:
        return (await self.call("POST", "/sessions?type=agent", {"agent_id": "bench"}))["session_id"]

    async def run(self, turn: Turn) -> None:
        form = {"session_id": turn.session, "message": str(turn.script), "stream": "true"}
        async for name, data in self.frames("POST", "/agents/bench/runs", data=form | {"background": self.background}):
            event = json.loads(data)
            turn.id = turn.id or event.get("run_id", "")
            if name == "RunContent":
                turn.receive(event.get("content") or "")
                continue
            turn.events.append(name)
            if name in ("RunCompleted", "RunCancelled", "RunError"):
                turn.end()
        turn.end()

    async def cancel(self, turn: Turn) -> None:
        await self.call("POST", f"/agents/bench/runs/{turn.id}/cancel?session_id={turn.session}")


class AgnoQueueClient(AgnoClient):
    background = "true"


class AegraClient(Client):
    async def create_session(self) -> str:
        return (await self.call("POST", "/threads", {}))["thread_id"]

    async def run(self, turn: Turn) -> None:
        run = {
            "assistant_id": "bench",
            "input": {"messages": [{"role": "user", "content": str(turn.script)}]},
            "stream_mode": ["messages-tuple"],
            "on_disconnect": "continue",
        }
        async for name, data in self.frames("POST", f"/threads/{turn.session}/runs/stream", json=run):
            if name == "messages":
                turn.receive(json.loads(data)[0]["content"])
                continue
            turn.events.append(name)
            if name == "metadata":
                turn.id = json.loads(data)["run_id"]
            elif name in ("end", "error"):
                turn.end()
        turn.end()

    async def cancel(self, turn: Turn) -> None:
        await self.call("POST", f"/threads/{turn.session}/runs/{turn.id}/cancel")
