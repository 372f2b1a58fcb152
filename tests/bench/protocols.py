"""The protocols of other people's clients, behind `Client`, with as little work for each frame as `/v1` has."""

import asyncio
import json
import uuid
from contextlib import aclosing
from typing import Any

from bench.client import Client, Turn, frames_of
from bench.clients import MyelinClient
from bench.report import now, require

MODEL = "vast"


class Protocol(Client):
    """Acts as the project of `native`. Each message has `preamble` before its script."""

    def __init__(self, native: MyelinClient, preamble: str = "") -> None:
        super().__init__(native.http, native.origin)
        self.headers = native.headers
        self.native = native
        self.preamble = preamble

    def words(self, turn: Turn) -> str:
        return f"{self.preamble}{turn.script}"

    async def cancel(self, turn: Turn) -> None:
        await self.native.cancel(turn)


class Native(Protocol):
    async def create_session(self) -> str:
        return await self.native.create_session(MODEL)

    async def run(self, turn: Turn) -> None:
        path = f"/v1/sessions/{turn.session}/messages/stream"
        await self.native.read(turn, self.frames("POST", path, json={"content": self.words(turn)}))


class AiSdk(Protocol):
    def __init__(self, native: MyelinClient, preamble: str = "") -> None:
        super().__init__(native, preamble)
        self._chats: dict[str, str] = {}

    async def create_session(self) -> str:
        chat = uuid.uuid4().hex
        session = await self.native.create_session(MODEL, external_id=chat)
        self._chats[session] = chat
        return session

    async def run(self, turn: Turn) -> None:
        message = {"id": uuid.uuid4().hex, "role": "user", "parts": [{"type": "text", "text": self.words(turn)}]}
        body = {"id": self._chats[turn.session], "messages": [message], "trigger": "submit-message", "model": MODEL}
        async for _, data in self.frames("POST", "/ai-sdk/chat", json=body):
            if data.strip() != b"[DONE]" and (part := json.loads(data))["type"] == "text-delta":
                turn.receive(part["delta"])


class OpenAi(Protocol):
    async def create_session(self) -> str:
        return (await self.call("POST", "/openai/v1/conversations", {}))["id"].replace("conv_", "ses_")

    async def run(self, turn: Turn) -> None:
        body = {"model": MODEL, "conversation": turn.session, "input": self.words(turn), "stream": True}
        async for name, data in self.frames("POST", "/openai/v1/responses", json=body):
            if name == "response.output_text.delta":
                turn.receive(json.loads(data)["delta"])


class Anthropic(Protocol):
    _session: dict[str, Any] | None = None

    async def create_session(self) -> str:
        if not self._session:
            settings = {"name": "bench", "model": MODEL, "tools": [{"type": "agent_toolset_20260401"}]}
            agent = await self.call("POST", "/anthropic/v1/agents", settings)
            environment = await self.call("POST", "/anthropic/v1/environments", {"name": "bench"})
            self._session = {"agent": agent["id"], "environment_id": environment["id"]}
        return (await self.call("POST", "/anthropic/v1/sessions", self._session))["id"]

    async def run(self, turn: Turn) -> None:
        """Opens a stream for the turn, which begins with the send."""
        path = f"/anthropic/v1/sessions/{turn.session}/events"
        message = {"type": "user.message", "content": [{"type": "text", "text": self.words(turn)}]}
        stream = f"{self.origin}{path}/stream?event_deltas[]=agent.message"
        async with self.http.get(stream, headers=self.headers) as reply:
            require(reply.ok, f"the stream gave {reply.status}")
            turn.began = now()
            async with asyncio.TaskGroup() as tasks, aclosing(frames_of(reply)) as frames:
                # Not awaited here, or its reply would hold up the first deltas.
                tasks.create_task(self.call("POST", path, {"events": [message]}))
                async for name, data in frames:
                    if name == "event_delta":
                        turn.receive(json.loads(data)["delta"]["content"]["text"])
                    elif name == "session.status_idle":
                        break
