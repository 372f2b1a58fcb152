"""The largest settings, messages and bodies."""

import sys
from collections.abc import Callable
from typing import Any

import httpx

from harness.bulk import CONTROL, MIB, QUOTE, compact, dense, dense_bytes
from harness.client import Client
from harness.config import ROOMY, Json
from harness.shapes import WIDE

BODY_BYTES = 2 * MIB
VENDOR_BODY_BYTES = 4 * MIB
TEXT_CHARS = 100_000
SCHEMA_VALUES = 50_000
"""In a session's client tools, and again in its MCP tools."""
RECEIVED_VALUES = 100_000
"""In a reply's or an import's arguments together, in a typed answer, or in an MCP result."""
SETTINGS_BYTES = 350_000
"""Those of an agent, or of another vendor's request."""
END = "THE-END"
"""Closes a long text, so that a reader can tell that it has all of it."""


def post(api: Client, path: str, body: Any) -> httpx.Response:
    return api.post(path, content=compact(body), headers={"Content-Type": "application/json"})


def size_of(body: Any) -> int:
    return len(compact(body).encode())


def text_of(character: str, length: int = TEXT_CHARS) -> str:
    return END.rjust(length, character)


def filled(make: Callable[[str], Json], character: str, size: int) -> Json:
    """What `make` gives for the longest run of a character that keeps it within `size` bytes."""
    empty = size_of(make(""))
    return make(character * ((size - empty) // (size_of(make(character)) - empty)))


def metadata() -> dict[str, str]:
    return {f"{number:x}".ljust(64, WIDE): CONTROL * 512 for number in range(16)}


def client_tools(description: str, examples: list[Any]) -> list[Json]:
    """64, of which the first has both."""
    tools: list[Json] = [{"name": f"tool{number}".ljust(64, "x"), "description": "Plain."} for number in range(64)]
    tools[0] |= {"description": f"Large.{description}", "input_schema": {"type": "object", "examples": examples}}
    return tools


def output_schema() -> Json:
    """64 KiB of dense JSON, which any object matches."""
    return {"type": "object", "examples": dense_bytes(64 * 1024 - 40)}


def settings(character: str, examples: list[Any], size: int = BODY_BYTES, **fields: Any) -> Json:
    """A body of `size` bytes, whose first tool's description takes what `examples` and `fields` leave."""

    def make(description: str) -> Json:
        tools = client_tools(description, examples)
        return {"model_id": ROOMY, "tools": tools, "require_approval": [tool["name"] for tool in tools]} | fields

    return filled(make, character, size)


def every_field(character: str) -> Json:
    """Those of a session that name nothing else, each at its limit."""
    sandbox = {
        "allow_hosts": [".".join([str(number).ljust(61, "h")] * 4) + ".test" for number in range(100)],
        "env": {f"V{number:02}": character * 509 for number in range(64)},
        "setup": "#".ljust(TEXT_CHARS, character),
    }
    labels = {"metadata": metadata(), "user": WIDE * 128}
    return {"instruction": text_of(character), "sandbox": sandbox, "output_schema": output_schema()} | labels


SESSIONS: dict[str, Callable[..., Json]] = {
    "quotes": lambda **named: settings(QUOTE, [], **every_field(QUOTE) | named),
    "control characters": lambda **named: settings(CONTROL, [], **every_field(CONTROL) | named),
    "dense JSON": lambda **named: settings(QUOTE, dense(SCHEMA_VALUES - 500), **every_field(QUOTE) | named),
    "a schema of numbers": lambda **named: settings(QUOTE, [-sys.float_info.max] * (SCHEMA_VALUES - 500), **named),
}
"""Bodies of 2 MiB that create a session, with any more fields that they are given."""
