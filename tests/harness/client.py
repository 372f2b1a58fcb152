"""A client of the public API.

`Client` is an `httpx.Client` that carries a key, so `api.post("/v1/sessions", json=...)` gives
the raw reply. Its named methods assert success and return what the test needs next. `ok` and
`refused` check a raw reply.
"""

import math
import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import httpx

from harness.config import CHAT, Json
from harness.sse import TERMINAL, Stream, plot, types, whole
from harness.waiting import PATIENCE, until

# Loading the trust store costs more than most tests, so all clients share one.
_TLS = ssl.create_default_context()


def ok(response: httpx.Response, status: int = 200) -> Json:
    """The body of a reply that must have this status."""
    request = response.request
    assert response.status_code == status, (
        f"{request.method} {request.url.path}: {response.status_code} {response.text[:2000]}"
    )
    body: Json = response.json() if response.content else {}
    return body


def refused(response: httpx.Response, status: int, error_type: str) -> Json:
    """The `error` object of a reply that must be this error, in the standard envelope."""
    error: Json = ok(response, status)["error"]
    assert error["type"] == error_type, error
    assert set(error) == {"type", "message", "details", "request_id"}, error
    assert error["message"], error
    assert error["request_id"] == response.headers["x-request-id"]
    return error


@dataclass(frozen=True)
class Turn:
    """The whole events of one turn, oldest first."""

    events: list[Json]

    @property
    def id(self) -> str:
        return str(self.events[0]["turn_id"])

    @property
    def types(self) -> list[str]:
        """Without `agent.step` and `user.answer`, which `all_types`, `of` and `events` have."""
        return types(self.events)

    @property
    def all_types(self) -> list[str]:
        return [event["type"] for event in self.events]

    @property
    def end(self) -> Json:
        """The terminal event, or the `turn.waiting`, which answers to some of its calls may follow."""
        return plot(self.events)[-1]

    @property
    def answer(self) -> str:
        """The last `agent.message` of a turn that must have completed."""
        assert self.end["type"] == "turn.completed", self.end
        return str(self.of("agent.message")[-1]["content"])

    @property
    def results(self) -> list[Json]:
        """Each `agent.tool_result` in its call's order, whichever finished first. A task's follows its sub-agent's."""
        paths: dict[str | None, tuple[int, ...]] = {None: ()}
        for index, call in enumerate(self.of("agent.tool_call")):
            paths[call["call_id"]] = (*paths[call.get("parent_call_id")], index)
        return sorted(self.of("agent.tool_result"), key=lambda result: (*paths[result["call_id"]], math.inf))

    def of(self, event_type: str) -> list[Json]:
        return [event for event in self.events if event["type"] == event_type]


class Client(httpx.Client):
    """Requests with one key or token, or with none."""

    def __init__(self, url: str, key: str | None = None) -> None:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False, verify=_TLS)
        self.url = url
        self.key = key or ""

    def pages(self, path: str, **params: Any) -> Iterator[list[Json]]:
        while True:
            page = ok(self.get(path, params=params))
            yield page["items"]
            params["cursor"] = page["meta"]["next_cursor"]
            if params["cursor"] is None:
                return

    def items(self, path: str, **params: Any) -> list[Json]:
        """Every item of a list, through all its pages."""
        return [item for page in self.pages(path, **{"limit": 100} | params) for item in page]

    def usage_rows(self) -> list[Json]:
        """By day and model. The list has no pages."""
        return list(ok(self.get("/v1/usage"))["items"])

    def create_session(self, model_id: str = CHAT, **fields: Any) -> str:
        """Returns the session's id."""
        return str(ok(self.post("/v1/sessions", json={"model_id": model_id} | fields), 201)["id"])

    def session(self, session: str) -> Json:
        return ok(self.get(f"/v1/sessions/{session}"))

    def try_send(self, session: str, content: str = "Hello", **fields: Any) -> httpx.Response:
        return self.post(f"/v1/sessions/{session}/messages", json={"content": content} | fields)

    def send_message(self, session: str, content: str = "Hello", **fields: Any) -> Json:
        """Returns the `user.message` event."""
        return ok(self.try_send(session, content, **fields), 201)

    def cancel(self, session: str) -> Json:
        return ok(self.post(f"/v1/sessions/{session}/cancel"))

    def events(self, session: str, **params: Any) -> list[Json]:
        return self.items(f"/v1/sessions/{session}/events", **params)

    @contextmanager
    def follow(self, session: str, last_event_id: str | None = None, **params: Any) -> Iterator[Stream]:
        """Opens the session's event stream."""
        headers = {"Last-Event-ID": last_event_id} if last_event_id else {}
        path = f"/v1/sessions/{session}/events/stream"
        with self.stream("GET", path, params=params, headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield Stream(response)

    @contextmanager
    def live(self, session: str, route: str, body: Json, headers: dict[str, str] | None = None) -> Iterator[Stream]:
        """Posts to the `/stream` form of `messages`, `tool_results` or `approvals`."""
        with self.stream("POST", f"/v1/sessions/{session}/{route}/stream", json=body, headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield Stream(response)

    def send_live(self, session: str, content: str = "Hello") -> AbstractContextManager[Stream]:
        return self.live(session, "messages", {"content": content})

    def finish(self, session: str) -> Turn:
        """Follows the latest turn until it ends or waits for the client."""
        with self.follow(session) as stream:
            turn = Turn(whole(stream))
        assert turn.end["type"] in (*TERMINAL, "turn.waiting"), turn.types
        return turn

    def run_turn(self, session: str, content: str = "Hello", **fields: Any) -> Turn:
        """Sends a message, then `finish`."""
        self.send_message(session, content, **fields)
        return self.finish(session)

    def settled(self, session: str) -> Json:
        """Polls until the session is no longer running, and returns it."""
        until(lambda: self.session(session)["status"] != "RUNNING", f"{session} to stop running")
        return self.session(session)

    def assert_usable(self, session: str) -> None:
        """One more message completes: nothing in the history has poisoned the session."""
        end = self.run_turn(session, "One more message").end
        assert end["type"] == "turn.completed", end

    def upload(self, filename: str, content: bytes, mime_type: str | None = None) -> Json:
        """Returns the file."""
        return ok(self.post("/v1/files", files={"file": (filename, content, mime_type)}), 201)

    def upload_skill(self, content: bytes, filename: str = "SKILL.md") -> Json:
        return ok(self.post("/v1/skills", files={"file": (filename, content)}), 201)

    def download(self, file_id: str) -> bytes:
        response = self.get(f"/v1/files/{file_id}/content", follow_redirects=True)
        assert response.status_code == 200, response.text
        return response.content


class Project(Client):
    """A client with a key of every scope in one project."""

    def __init__(self, admin: "Admin", project_id: str) -> None:
        super().__init__(admin.url, admin.create_key(project_id)["key"])
        self.admin = admin
        self.id = project_id
        self._others: list[Client] = []

    def using(self, key: str | None) -> Client:
        """A client of the same deployment with another key or token. It closes with this one."""
        self._others.append(Client(self.url, key))
        return self._others[-1]

    def with_scopes(self, *scopes: str) -> Client:
        """A client with a new key of this project."""
        return self.using(self.admin.create_key(self.id, scopes=list(scopes))["key"])

    def update(self, **settings: Any) -> Json:
        """Changes the project's settings. On Lambda they take a few seconds to be seen."""
        return ok(self.admin.patch(f"/v1/admin/projects/{self.id}", json=settings))

    def cancel_all(self) -> None:
        """Ends the turns that a test left open, so that none reaches the next test's model."""
        try:
            page = self.get("/v1/sessions", params={"limit": 100}).json().get("items", [])
            running = [session["id"] for session in page if session["status"] == "RUNNING"]
            replies = [self.post(f"/v1/sessions/{session}/cancel") for session in running]
            cancelled = [f"/v1/sessions/{reply.json()['id']}" for reply in replies if reply.is_success]
            # A session that is not to be stored may go meanwhile.
            until(
                lambda: all(self.get(path).json().get("status") != "RUNNING" for path in cancelled), "the turns' ends"
            )
        except httpx.TransportError:
            pass  # The test stopped its server, and the turns with it.

    def close(self) -> None:
        for other in self._others:
            other.close()
        super().close()


class Admin(Client):
    """A client with the deployment's admin key."""

    def create_project(self, **settings: Any) -> Project:
        """A project that may reach loopback and is, in effect, not rate limited."""
        body = {"name": "test", "writes_per_minute": 10_000, "outbound_allow": ["127.0.0.0/8"]}
        return Project(self, ok(self.post("/v1/admin/projects", json=body | settings), 201)["id"])

    def create_key(self, project_id: str, **fields: Any) -> Json:
        return ok(self.post(f"/v1/admin/projects/{project_id}/keys", json=fields), 201)

    def push_config(self, toml: str) -> None:
        ok(self.put("/v1/admin/config", json={"toml": toml}))
