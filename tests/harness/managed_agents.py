"""Anthropic's own SDK, pointed at `/anthropic`. It checks every reply and every frame against its types.

Events are handed to tests as the dicts that the server sent:

    session = claude.start(tools=[TOOLSET])
    with claude.listen(session) as stream:
        claude.send(session, message("Hello"))
        assert answers(stream.until_idle()) == ["Done."]
"""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import anthropic
import pytest

from harness.agent import LOOKUP
from harness.client import Client, Project
from harness.config import CHAT, Json
from harness.waiting import PATIENCE

TOOLSET = {"type": "agent_toolset_20260401"}
ASK = {"permission_policy": {"type": "always_ask"}}
ALLOW = {"permission_policy": {"type": "always_allow"}}
GUARDED_BASH = TOOLSET | {"configs": [{"name": "bash"} | ASK]}
CUSTOM = {"type": "custom"} | LOOKUP
INTERRUPT = {"type": "user.interrupt"}
RUNNING, IDLE = "session.status_running", "session.status_idle"
END_TURN = {"type": "end_turn"}
PREVIEWS = ("event_start", "event_delta")

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}
# Loading the trust store costs more than most tests.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def said(words: str) -> list[Json]:
    return [{"type": "text", "text": words}]


def message(words: str = "Hello", *attachments: Json) -> Json:
    return {"type": "user.message", "content": [*said(words), *attachments]}


def result(call_id: str, words: str, **fields: Any) -> Json:
    return {"type": "user.custom_tool_result", "custom_tool_use_id": call_id, "content": said(words)} | fields


def confirmation(call_id: str, verdict: str = "allow", **fields: Any) -> Json:
    return {"type": "user.tool_confirmation", "tool_use_id": call_id, "result": verdict} | fields


def of(events: Iterable[Json], kind: str) -> list[Json]:
    return [event for event in events if event["type"] == kind]


def kinds(events: Iterable[Json]) -> list[str]:
    """The events' types, without the previews and the spans around each model call."""
    return [event["type"] for event in events if not event["type"].startswith(("span.", *PREVIEWS))]


def words(event: Json) -> str:
    return "".join(block["text"] for block in event["content"] if block["type"] == "text")


def answers(events: Iterable[Json]) -> list[str]:
    return [words(event) for event in of(events, "agent.message")]


def awaited(events: list[Json]) -> list[str]:
    """The calls for which the last event, an idle, waits."""
    assert events[-1]["stop_reason"]["type"] == "requires_action", events[-1]
    return list(events[-1]["stop_reason"]["event_ids"])


@contextmanager
def refusal(status: int, naming: str = "") -> Iterator[None]:
    """The block must raise this error, in Anthropic's envelope and with `naming` in its message."""
    with pytest.raises(anthropic.APIStatusError) as raised:
        yield
    body: Any = raised.value.body
    assert raised.value.status_code == status, body
    assert set(body) == {"type", "error", "request_id"} and body["type"] == "error", body
    assert body["error"]["type"] == _ERROR_TYPES.get(status, body["error"]["type"]), body
    assert naming in body["error"]["message"], body
    if status == 409:
        assert raised.value.response.headers["x-should-retry"] == "false"


def as_sent(model: anthropic.BaseModel) -> Json:
    return model.to_dict(mode="json")


class Listener:
    """An open event stream."""

    def __init__(self, stream: Iterable[Any]) -> None:
        self.models: list[Any] = []
        """All that has been read, as the SDK's own types."""
        self._unread = iter(stream)

    @property
    def stored(self) -> list[Json]:
        """All that has been read, but the previews."""
        return [as_sent(model) for model in self.models if model.type not in PREVIEWS]

    def __iter__(self) -> Iterator[Json]:
        while (model := next(self._unread, None)) is not None:
            self.models.append(model)
            yield as_sent(model)

    def until(self, kind: str) -> list[Json]:
        """Reads on, up to and with the next event of this type."""
        events = []
        for event in self:
            events.append(event)
            if event["type"] == kind:
                return events
        raise AssertionError(f"no {kind} among {events}")

    def until_idle(self) -> list[Json]:
        return self.until(IDLE)


class Claude:
    """The SDK's resources, with the key or token of `api`."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._options: Json = {
            "base_url": f"{api.url}/anthropic",
            "api_key": api.key,
            "max_retries": 0,
            "timeout": PATIENCE,
            "open_telemetry": False,
            "_strict_response_validation": True,
        }
        http = anthropic.DefaultHttpxClient(trust_env=False, verify=_TLS)
        self.client = anthropic.Anthropic(http_client=http, **self._options)
        beta: Any = self.client.beta
        self.agents = beta.agents
        self.environments = beta.environments
        self.sessions = beta.sessions
        self.events = beta.sessions.events
        self.files = beta.files

    def __enter__(self) -> "Claude":
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        # On Lambda a stream outlives its reader, and later tests count the invocations.
        if isinstance(self._api, Project):
            self._api.cancel_all()
            for session in self._api.items("/v1/sessions"):
                self._api.delete(f"/v1/sessions/{session['id']}")

    def asynchronous(self) -> anthropic.AsyncAnthropic:
        http = anthropic.DefaultAsyncHttpxClient(trust_env=False, verify=_TLS)
        return anthropic.AsyncAnthropic(http_client=http, **self._options)

    @cached_property
    def environment(self) -> str:
        """The id of one with no settings."""
        return str(self.environments.create(name="plain", config={"type": "cloud"}).id)

    def agent(self, model: str | Json = CHAT, **fields: Any) -> Any:
        return self.agents.create(**{"name": "Helper", "model": model} | fields)

    def session(self, agent: str | Json, **fields: Any) -> Any:
        environment = fields.pop("environment_id", None) or self.environment
        return self.sessions.create(agent=agent, environment_id=environment, **fields)

    def start(self, model: str = CHAT, **fields: Any) -> str:
        """The id of a session of a new agent, which has these fields."""
        return str(self.session(self.agent(model, **fields).id).id)

    def send(self, session: str, *events: Json) -> list[Json]:
        return [as_sent(event) for event in self.events.send(session, events=events).data]

    def history(self, session: str, **params: Any) -> list[Json]:
        return [as_sent(event) for event in self.events.list(session, **params)]

    @contextmanager
    def listen(self, session: str, *deltas: str) -> Iterator[Listener]:
        with self.events.stream(session, event_deltas=deltas or anthropic.omit) as stream:
            yield Listener(stream)

    def exchange(self, session: str, *events: Json) -> list[Json]:
        """Sends the events, and returns what a stream shows until the session is idle."""
        with self.listen(session) as stream:
            self.send(session, *events)
            return stream.until_idle()
