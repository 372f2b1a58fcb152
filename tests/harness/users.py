"""End users: their files, notes and schedules, and erasing them."""

from typing import Any
from urllib.parse import quote

import httpx

from harness.client import Client, ok
from harness.config import SCRIPTED, Json
from harness.replies import ToolCall, tool
from harness.waiting import until

NEVER_SOON = "0 0 29 2 *"
"""A schedule that no test lives to see."""


def user_path(user: str) -> str:
    return f"/v1/users/{quote(user, safe='')}"


def ids(items: list[Json]) -> list[str]:
    return [item["id"] for item in items]


def try_upload(api: Client, user: str, content: bytes = b"x", filename: str = "own.txt") -> httpx.Response:
    return api.post("/v1/files", files={"file": (filename, content)}, data={"user": user})


def upload(api: Client, user: str, content: bytes = b"x", filename: str = "own.txt") -> Json:
    return ok(try_upload(api, user, content, filename), 201)


def begin_upload(api: Client, content: bytes, **fields: Any) -> str:
    """Puts the content at an upload's URL, and returns the path that would complete it."""
    begun = ok(api.post("/v1/files/uploads", json={"filename": "put.txt", "size_bytes": len(content)} | fields), 201)
    with Client(api.url) as anybody:
        assert anybody.put(begun["upload_url"], content=content).is_success
    return f"/v1/files/{begun['id']}/complete"


def note_path(user: str, name: str) -> str:
    return f"{user_path(user)}/notes/{quote(name, safe='')}"


def try_put_note(api: Client, user: str, name: str, content: str = "Noted.", **fields: Any) -> httpx.Response:
    return api.put(note_path(user, name), json={"content": content} | fields)


def put_note(api: Client, user: str, name: str, content: str = "Noted.", **fields: Any) -> Json:
    return ok(try_put_note(api, user, name, content, **fields))


def notes_of(api: Client, user: str) -> dict[str, str]:
    """The content of each by name, last written first."""
    return {note["name"]: note["content"] for note in api.items(f"{user_path(user)}/notes")}


def memory(action: str, name: str | None = None, **arguments: str) -> ToolCall:
    return tool("memory", {"action": action} | ({} if name is None else {"name": name}) | arguments)


def scripted_agent(api: Client, **settings: Any) -> str:
    """Returns its id. By default its turns never reach the model server, so they cannot stray into another test."""
    return str(ok(api.post("/v1/agents", json={"name": "nightly", "model_id": SCRIPTED} | settings), 201)["id"])


def try_schedule(api: Client, **fields: Any) -> httpx.Response:
    return api.post("/v1/schedules", json={"content": "Sum up the day.", "cron": NEVER_SOON} | fields)


def schedule(api: Client, **fields: Any) -> str:
    """Returns the new schedule's path."""
    return f"/v1/schedules/{ok(try_schedule(api, **fields), 201)['id']}"


def begin_erasing(api: Client, user: str) -> None:
    assert ok(api.delete(user_path(user)), 202) == {"user": user, "erasing": True}


def wait_erased(api: Client, user: str) -> None:
    until(lambda: ok(api.get(user_path(user))) == {"user": user, "erasing": False}, "the erasure to finish")


def erase(api: Client, user: str) -> None:
    begin_erasing(api, user)
    wait_erased(api, user)


def holdings(api: Client, user: str) -> Json:
    """All that the API shows of a user, without the kinds of which they have none."""
    sessions, files = api.items("/v1/sessions", user=user), api.items("/v1/files", user=user)
    held = {
        "sessions": sessions,
        "events": [api.events(session) for session in ids(sessions)],
        "files": files,
        "contents": [api.download(file) for file in ids(files)],
        "notes": api.items(f"{user_path(user)}/notes"),
        "schedules": api.items("/v1/schedules", user=user),
        "usage": ok(api.get("/v1/usage", params={"user": user}))["items"],
        "rank": [row for row in api.items("/v1/usage/users") if row["user"] == user],
    }
    return {kind: items for kind, items in held.items() if items}
