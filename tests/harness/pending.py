"""Messages sent during a turn, and labels by which to tell what the model was sent.

A label is a word after `@`, anywhere in a message, an answer or a summary:

    model.fallback = echo
    api.run_turn(session, "@one")
    api.run_turn(session, "@two")
    assert labels(model.requests[1]) == ["one", "re-one", "two"]
"""

import json
import re
from itertools import groupby
from typing import Any

import httpx

from harness.client import Client, Turn, ok
from harness.config import Json
from harness.model import Script
from harness.prompt import Request
from harness.replies import Gate, Reply, text


def labels(request: Request) -> list[str]:
    """Every label in the request's history, in order."""
    return re.findall(r"@([a-z0-9-]+)", json.dumps(request.messages))


def echo(request: Request) -> Reply:
    """Answers the newest label."""
    return Reply(text(f"@re-{labels(request)[-1]}"))


def begin_held(client: Client, model: Script, session: str, content: str = "@first", **fields: Any) -> Gate:
    """Begins a turn, and returns once the model is holding its reply back."""
    gate = model.hold()
    client.send_message(session, content, **fields)
    gate.wait_reached()
    return gate


def leave(client: Client, session: str, if_running: str, content: str, **fields: Any) -> Json:
    """Returns the message, which must have been left pending."""
    return ok(client.try_send(session, content, if_running=if_running, **fields), 202)


def pending(client: Client, session: str) -> list[Json]:
    return client.items(f"/v1/sessions/{session}/pending_messages")


def take_back(client: Client, session: str, message: Json) -> httpx.Response:
    return client.delete(f"/v1/sessions/{session}/pending_messages/{message['id']}")


def all_turns(client: Client, session: str) -> list[Turn]:
    """Every turn of the session, once it has stopped running."""
    client.settled(session)
    return [Turn(list(events)) for _, events in groupby(client.events(session), lambda event: event["turn_id"])]


def messages(turn: Turn) -> list[str]:
    """The content of the turn's message, and then of its steers."""
    return [event["content"] for event in turn.events if event["type"] in ("user.message", "user.steer")]


def chat_token(client: Client, session: str, **fields: Any) -> str:
    return str(ok(client.post(f"/v1/sessions/{session}/tokens", json={"access": "chat"} | fields), 201)["token"])
