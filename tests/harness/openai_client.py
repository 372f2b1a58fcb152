"""OpenAI's Python SDK pointed at `/openai/v1`, builders of its input, and checks of what comes back."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import openai
import pytest

from harness.client import Client
from harness.config import Json
from harness.prompt import Request
from harness.waiting import PATIENCE, until

LOOKUP = {
    "type": "function",
    "name": "lookup",
    "description": "Look a customer up.",
    "parameters": {"type": "object", "properties": {"customer": {"type": "string"}}},
    "strict": False,
}
ENDS = ("response.completed", "response.incomplete", "response.failed")

_HTTP = openai.DefaultHttpxClient(trust_env=False)


def connect(api: Client) -> openai.OpenAI:
    """It checks every reply and event against the SDK's types, and repeats no request."""
    return openai.OpenAI(
        base_url=f"{api.url}/openai/v1",
        api_key=api.key,
        http_client=_HTTP,
        timeout=PATIENCE,
        max_retries=0,
        _strict_response_validation=True,
    )


def user(*content: str | Json) -> Json:
    parts = [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in content]
    return {"role": "user", "content": parts}


def assistant(content: str) -> Json:
    return {"role": "assistant", "content": content}


def data_url(mime_type: str, content: bytes) -> str:
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"


def image(png: bytes) -> Json:
    return {"type": "input_image", "detail": "auto", "image_url": data_url("image/png", png)}


def output(call: Any, content: str | list[Json]) -> Json:
    return {"type": "function_call_output", "call_id": call.call_id, "output": content}


def decision(request: Any, approve: bool, **fields: Any) -> Json:
    return {"type": "mcp_approval_response", "approval_request_id": request.id, "approve": approve} | fields


def items_of(response: Any) -> list[Json]:
    """Its output as a client sends it back."""
    return [item.to_dict() for item in response.output]


def kinds(items: Iterable[Any]) -> list[str]:
    return [item.type for item in items]


def said(items: Iterable[Any]) -> list[tuple[str, str]]:
    """The role and the text of each message."""
    return [
        (item.role, "".join(getattr(part, "text", "") for part in item.content))
        for item in items
        if item.type == "message"
    ]


def sessions(api: Client) -> set[str]:
    return {session["id"] for session in api.items("/v1/sessions")}


def wait_for_sessions(api: Client, *kept: str) -> None:
    """A session that is not to be kept goes just after its request has been answered."""
    until(lambda: sessions(api) == set(kept), "the other sessions to go")


def asked(request: Request) -> list[str]:
    """The first line of each of the user's messages, which leaves out the platform's notes."""
    return [content.splitlines()[0] for content in request.texts("user")]


def results(request: Request) -> list[str]:
    return [result.content.strip() for result in request.tool_results]


def read_until(stream: Iterable[Any], event_type: str) -> list[Any]:
    """The next events, up to and with the first of this type."""
    events = []
    for event in stream:
        events.append(event)
        if event.type == event_type:
            return events
    raise AssertionError(f"no {event_type} in {kinds(events)}")


def ended(client: openai.OpenAI, response_id: str) -> Any:
    """Polls until the response is no longer open, and returns it."""
    until(lambda: client.responses.retrieve(response_id).status not in ("queued", "in_progress"), "the response's end")
    return client.responses.retrieve(response_id)


def final(stream: Iterable[Any]) -> Any:
    """The last response of a stream that must be whole, in order, and agree with itself."""
    events = list(stream)
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert events[0].type == "response.created"
    assert [event for event in events if event.type in ENDS] == events[-1:], kinds(events)

    added = [event for event in events if event.type == "response.output_item.added"]
    assert [event.output_index for event in added] == list(range(len(added)))
    done = [_finished_item(events, opening) for opening in added]
    response = events[-1].response
    assert response.id == events[0].response.id
    kept = {item.id for item in response.output}
    # A message's phase depends on what follows it, so only the last event has it.
    assert [item.model_dump(exclude={"phase"}) for item in response.output] == [
        item.model_dump(exclude={"phase"}) for item in done if item.id in kept
    ]
    assert all(item.status == "incomplete" for item in done if item.id not in kept)
    return response


def _finished_item(events: list[Any], opening: Any) -> Any:
    first, *inner, last = [event for event in events if getattr(event, "output_index", None) == opening.output_index]
    assert (first, last.type, last.item.id) == (opening, "response.output_item.done", opening.item.id)
    assert {event.item_id for event in inner} <= {opening.item.id}
    written = "".join(event.delta for event in inner if event.type.endswith(".delta"))
    match last.item.type:
        case "message":
            assert written == "".join(part.text for part in last.item.content)
        case "reasoning":
            assert written == "".join(part.text for part in last.item.summary)
        case "function_call":
            assert opening.item.arguments + written == last.item.arguments
    return last.item


@contextmanager
def refusal(status: int, code: str | None = None, naming: str = "") -> Iterator[None]:
    """The block must raise this error, in OpenAI's envelope, with `naming` in its message or its `param`."""
    with pytest.raises(openai.APIStatusError) as raised:
        yield
    error = raised.value
    assert isinstance(error.body, dict) and set(error.body) == {"message", "type", "code", "param"}, error.body
    assert (error.status_code, error.code) == (status, code or error.code), error.body
    assert naming in f"{error.param} {error.body['message']}", error.body
    if status in (409, 502):
        assert error.response.headers["x-should-retry"] == "false"
