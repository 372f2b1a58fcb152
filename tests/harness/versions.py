"""Saved agents, their versions, and sessions on them. (`harness.agent` drives one session's tool calls.)"""

from typing import Any

from harness.client import Client, Turn, ok
from harness.config import CHAT, Json


def create_agent(api: Client, **fields: Any) -> str:
    """Returns its id."""
    return str(ok(api.post("/v1/agents", json={"name": "test", "model_id": CHAT} | fields), 201)["id"])


def revise(api: Client, agent: str, **fields: Any) -> Json:
    """Returns the agent as it then is."""
    return ok(api.patch(f"/v1/agents/{agent}", json=fields))


def session_on(api: Client, agent: str, **fields: Any) -> str:
    """Returns the session's id."""
    return str(ok(api.post("/v1/sessions", json={"agent_id": agent} | fields), 201)["id"])


def version_of(turn: Turn) -> int | None:
    (started,) = turn.of("turn.started")
    version: int | None = started["agent_version"]
    return version
