"""Content that costs the most for its size."""

import io
import json
import os
import zipfile
from typing import Any

MIB = 1 << 20
JSON_VALUES = 200_000
"""The most in one request's body."""
QUOTE = '"'
"""Two bytes in JSON, and four once that JSON is a string in Lambda's envelope."""
CONTROL = "\x01"
"""One byte that takes six in JSON."""

_NESTING = 10
_NESTED = json.loads('{"a":' * _NESTING + "0" + "}" * _NESTING)


def compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def dense(values: int) -> list[Any]:
    """Up to this many JSON values, of the kind that takes the most memory once parsed: objects of one key."""
    return [_NESTED] * ((values - 1) // (_NESTING + 1))


def dense_bytes(size: int) -> list[Any]:
    """The same, up to this many bytes of compact JSON."""
    return [_NESTED] * ((size - 1) // (len(compact(_NESTED)) + 1))


def largest_skill(name: str = "large", description: str = "Does nothing.") -> bytes:
    """500 files, of almost 4 MiB as a zip and 32 MiB inflated."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as skill:
        skill.writestr("SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\nNothing to do.\n")
        for number in range(499):
            skill.writestr(f"{number}.bin", os.urandom(7_000) + b"All work. " * 6_000)
    return archive.getvalue()
