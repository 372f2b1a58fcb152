"""Builders of an OpenAPI document for the routes that have none. Its schemas are loose, and hold real ids."""

import re
from dataclasses import dataclass, field

from harness.config import Json

TEXT: Json = {"type": "string"}
FLAG: Json = {"type": "boolean"}
COUNT: Json = {"type": "integer", "minimum": 1}
ANYTHING: Json = {}
NAME: Json = {"type": "string", "pattern": "^[a-z]{1,12}$"}
METADATA: Json = {"type": "object", "additionalProperties": TEXT, "maxProperties": 2}
MESSAGE: Json = {"type": "string", "minLength": 1}
UPLOAD: Json = {"type": "string", "format": "binary"}


def one_of(*values: object) -> Json:
    return {"enum": list(values)} | ({"type": "string"} if all(isinstance(value, str) for value in values) else {})


def either(*schemas: Json) -> Json:
    return {"anyOf": list(schemas)}


def several(*schemas: Json) -> Json:
    return {"type": "array", "items": either(*schemas), "minItems": 1, "maxItems": 3}


def fields(required: Json | None = None, /, **optional: Json) -> Json:
    required = required or {}
    return {"type": "object", "properties": required | optional} | ({"required": list(required)} if required else {})


def tagged(kind: str, required: Json | None = None, /, **optional: Json) -> Json:
    return fields({"type": one_of(kind)} | (required or {}), **optional)


def json_reply(schema: Json) -> Json:
    return {"description": "", "content": {"application/json": {"schema": schema}}}


def closed(**properties: Json) -> Json:
    return fields(properties) | {"additionalProperties": False}


ORDER = one_of("asc", "desc")
JSON_SCHEMA = tagged("object", properties=fields(answer=fields(type=one_of("string", "integer"))))


def simplest(schema: Json) -> object:
    """The first of each choice, and no optional field. As an example, it reaches its route whatever the seed."""
    match schema:
        case {"enum": [first, *_]}:
            return first
        case {"anyOf": [first, *_]}:
            return simplest(first)
        case {"type": "object"}:
            return {name: simplest(schema["properties"][name]) for name in schema.get("required", [])}
        case {"type": "array"}:
            return [simplest(schema["items"])]
    return "hello"


@dataclass(frozen=True)
class Operation:
    """`ids` are real values of the path's parameters, in order. `replies` adds to the protocol's own."""

    ids: tuple[str, ...] = ()
    query: Json = field(default_factory=dict)
    body: Json | None = None
    form: Json | None = None
    replies: Json = field(default_factory=dict)

    def describe(self, path: str, refusal: Json) -> Json:
        names = re.findall(r"\{(\w+)\}", path)
        in_path = [
            {"in": "path", "name": name, "required": True, "schema": one_of(real), "example": real}
            for name, real in zip(names, self.ids, strict=True)
        ]
        in_query = [{"in": "query", "name": name, "schema": schema} for name, schema in self.query.items()]
        accepted = {"description": "Anything."}
        described: Json = {
            "parameters": in_path + in_query,
            "responses": {"2XX": accepted, "3XX": accepted, "4XX": refusal} | self.replies,
        }
        for media_type, schema in ("application/json", self.body), ("multipart/form-data", self.form):
            if schema:
                content = {media_type: {"schema": schema, "example": simplest(schema)}}
                described["requestBody"] = {"required": True, "content": content}
        return described


def document(operations: dict[str, Operation], refusal: Json) -> Json:
    """`operations` are by `METHOD /path/{parameter}`, and `refusal` describes every 4xx reply."""
    paths: Json = {}
    for route, operation in operations.items():
        method, path = route.split()
        paths.setdefault(path, {})[method.lower()] = operation.describe(path, refusal)
    return {"openapi": "3.1.0", "info": {"title": "Undocumented routes", "version": "1"}, "paths": paths}
