"""The shapes that the API's conventions fix: ids, times, usage and validation errors."""

import re
import uuid

import httpx

from harness.client import refused
from harness.config import Json

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")
WIDE = "𝄞"
"""One character of four bytes, and of two UTF-16 units."""


def is_id(value: str, prefix: str) -> bool:
    """A prefix and the 32 hex digits of a UUID v4."""
    return bool(re.fullmatch(prefix + "_[0-9a-f]{32}", value)) and uuid.UUID(value[-32:]).version == 4


def unused_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def usage_of(input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0, cost: object = None) -> Json:
    """The whole `usage` of an event."""
    return {
        "input_tokens": input_tokens,
        "cached_input_tokens": cached,
        "cache_write_input_tokens": written,
        "output_tokens": output_tokens,
        "cost_usd": cost,
    }


def assert_invalid(response: httpx.Response, field: str) -> None:
    """The reply is a validation error that names this field."""
    fields = refused(response, 422, "validation_error")["details"]["fields"]
    assert fields and all(set(entry) == {"path", "message"} for entry in fields), fields
    assert any(field in entry["path"] or field in entry["message"] for entry in fields), fields
