"""Checks JSON against the `TypedDict`s in which an SDK describes its requests, to any depth and with no field to spare.

Pydantic would pass too much: it ignores unknown fields, converts values, and never looks inside an `Iterable`.
"""

import collections.abc
import functools
import types
import typing
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from typing_extensions import is_typeddict

_WIRE_NAMES = {"schema_definition": "schema"}
"""Fields that Mistral's SDK renames as it sends them."""
_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)
_SCALARS: dict[Any, tuple[type, ...]] = {
    str: (str,),
    bool: (bool,),
    int: (int,),
    float: (int, float),
    types.NoneType: (types.NoneType,),
}


@dataclass(frozen=True)
class Mismatch:
    path: tuple[str | int, ...]
    problem: str


def mismatches(value: Any, expected: Any, path: tuple[str | int, ...] = ()) -> list[Mismatch]:
    origin, arguments = get_origin(expected), get_args(expected)
    if expected in (Any, object):
        return []
    if hasattr(origin or expected, "__value__"):  # An alias, of `typing` or of `typing_extensions`.
        meaning = (origin or expected).__value__
        return mismatches(value, meaning[arguments] if arguments else meaning, path)
    if origin in (Annotated, Required, NotRequired):
        return mismatches(value, arguments[0], path)
    if origin in (Union, types.UnionType):
        return min((mismatches(value, option, path) for option in arguments), key=lambda found: _distance(found, path))
    if origin is Literal and any(type(value) is type(option) and value == option for option in arguments):
        return []
    if type(value) in _SCALARS.get(expected, ()):
        return []
    if isinstance(value, list) and (origin in _LISTS or getattr(origin, "__name__", "") == "SequenceNotStr"):
        return [found for index, item in enumerate(value) for found in mismatches(item, arguments[0], (*path, index))]
    if isinstance(value, dict) and origin in (dict, collections.abc.Mapping):
        return [found for key, item in value.items() for found in mismatches(item, arguments[1], (*path, key))]
    if isinstance(value, dict) and is_typeddict(expected):
        return _object(value, expected, path)
    return [Mismatch(path, f"cannot be {value!r:.60}")]


def _distance(found: list[Mismatch], path: tuple[str | int, ...]) -> tuple[bool, int]:
    """Of a union's members, the one to report is that of the right kind with the fewest faults."""
    return any(entry.path in (path, (*path, "type"), (*path, "role")) for entry in found), len(found)


def _object(value: dict[str, Any], expected: Any, path: tuple[str | int, ...]) -> list[Mismatch]:
    fields, required = _fields(expected)
    found = [Mismatch((*path, name), "is missing") for name in sorted(required - value.keys())]
    for name, item in value.items():
        at = (*path, name)
        found += mismatches(item, fields[name], at) if name in fields else [Mismatch(at, "is unknown")]
    return found


@functools.cache
def _fields(expected: Any) -> tuple[dict[str, Any], set[str]]:
    """Each field's type, and the names of those required. Postponed annotations leave `__required_keys__` wrong."""
    hints = typing.get_type_hints(expected, include_extras=True)
    fields = {_WIRE_NAMES.get(name, name): hint for name, hint in hints.items()}
    required = {
        _WIRE_NAMES.get(name, name)
        for name, hint in hints.items()
        if get_origin(hint) is Required or (name in expected.__required_keys__ and get_origin(hint) is not NotRequired)
    }
    return fields, required
