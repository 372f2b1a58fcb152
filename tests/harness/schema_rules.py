"""The parts of JSON Schema that one provider or another refuses. Each rule yields what it finds wrong."""

from collections.abc import Callable, Iterator
from typing import Any

from harness.config import Json

type SchemaRule = Callable[[Json], Iterator[str]]

_COMBINATORS = ("oneOf", "anyOf", "allOf")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")


def _nodes(schema: Any) -> Iterator[Json]:
    """The schema and every schema inside it."""
    if isinstance(schema, list):
        for entry in schema:
            yield from _nodes(entry)
    elif isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "patternProperties", "$defs", "definitions"):
            yield from _nodes(list(schema.get(keyword, {}).values()))
        for keyword in (*_COMBINATORS, "items", "prefixItems", "additionalProperties", "not"):
            yield from _nodes(schema.get(keyword))


def _of_type(schema: Json, name: str) -> Iterator[Json]:
    for node in _nodes(schema):
        if name in (node["type"] if isinstance(node.get("type"), list) else [node.get("type")]):
            yield node


def no_choice_at_the_top(schema: Json) -> Iterator[str]:
    return (f"has {keyword} at its top" for keyword in _COMBINATORS if keyword in schema)


def arrays_have_items(schema: Json) -> Iterator[str]:
    return ("has an array without items" for node in _of_type(schema, "array") if "items" not in node)


def references_stand_alone(schema: Json) -> Iterator[str]:
    return ("has a $ref with siblings" for node in _nodes(schema) if "$ref" in node and len(node) > 1)


def references_stay_in_defs(schema: Json) -> Iterator[str]:
    targets = (node["$ref"] for node in _nodes(schema) if "$ref" in node)
    return (f"refers to {target}" for target in targets if not target.startswith("#/$defs/"))


def objects_are_closed(schema: Json) -> Iterator[str]:
    return (
        "has an open object" for node in _of_type(schema, "object") if node.get("additionalProperties") is not False
    )


def properties_are_required(schema: Json) -> Iterator[str]:
    for node in _of_type(schema, "object"):
        if optional := node.get("properties", {}).keys() - node.get("required", []):
            yield f"does not require {sorted(optional)}"


def no_bounds(schema: Json) -> Iterator[str]:
    for node in _nodes(schema):
        yield from (f"has {keyword}" for keyword in (*_BOUNDS, "maxItems") if keyword in node)
        if node.get("minItems", 0) > 1:
            yield "has a minItems above 1"


def no_one_of(schema: Json) -> Iterator[str]:
    return ("has oneOf" for node in _nodes(schema) if "oneOf" in node)
