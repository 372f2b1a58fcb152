"""What the platform told the model, and ways to bring a conversation into a given state."""

import re

from harness.client import Client, Turn, ok
from harness.model import Script
from harness.prompt import Request
from harness.replies import overflow

AT_ONCE = {"Retry-After": "0"}
"""Headers of a failure that is retried without a pause."""


def notes(request: Request) -> list[str]:
    """The text inside each pair of the platform's tags, in messages and tool results."""
    said = [*request.texts("user"), *(result.content for result in request.tool_results)]
    return [note for content in said for note in re.findall(r"<myelin>(.*?)</myelin>", content, re.DOTALL)]


def told(request: Request) -> str:
    """All notes as one text, for `"word" in told(request)`."""
    return "\n".join(notes(request))


def fork(api: Client, session: str, **fields: str) -> str:
    """Returns the fork's id."""
    return str(ok(api.post(f"/v1/sessions/{session}/fork", json=fields), 201)["id"])


def compacting_turn(api: Client, model: Script, session: str, content: str = "Go on") -> Turn:
    """A turn whose first request the provider finds too long, so that the history is summarised."""
    model.then(overflow())
    return api.run_turn(session, content)
