"""Writes what the clients take from docs/openapi.json, and compiles the TypeScript one.

The types come from datamodel-code-generator and openapi-typescript. This adds a method for each operation.
With `--check` it changes nothing, and fails if a file is stale.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PYTHON_TOOLS = Path(sys.executable).parent
NODE_TOOLS = ROOT / "node_modules/.bin"
NOTICE = "Generated from docs/openapi.json by `make openapi`. Do not edit."
HARMLESS_TO_REPEAT = {"cancel_turn", "post_approval", "post_tool_result", "stream_approval", "stream_tool_result"}
"""The writes that need no Idempotency-Key. A DELETE is not one: its repeat would report 404 for a success."""

type Json = dict[str, Any]


def pascal(name: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in name.split("_"))


def camel(name: str) -> str:
    return name[0] + pascal(name)[1:]


def type_name(content: Json) -> str:
    return pascal(content["schema"]["$ref"].rpartition("/")[2])


@dataclass
class Operation:
    name: str
    summary: str
    method: str
    path: str
    sends: str | None
    """`query`, `json` or `form`."""
    fields: str | None
    """The type of what it sends."""
    reply: str
    """`json`, `bytes`, `events` or `nothing`."""
    results: list[str]
    """The types of a JSON reply."""
    repeat: str
    """Whether it may be sent again when its outcome is unknown: `always`, `with_key` or `never`."""

    @property
    def ids(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def route(self) -> str:
        return ", ".join(json.dumps(part) for part in (self.method, self.path, self.repeat))


def query_schema(parameters: list[Json]) -> Json:
    properties = {each["name"]: each["schema"] for each in parameters if each["in"] == "query"}
    for name in [name for name in properties if name.startswith("metadata")]:
        del properties[name]  # The clients put `metadata.` before each key themselves.
        properties["metadata"] = {"type": "object", "additionalProperties": {"type": "string"}}
    return {"type": "object", "properties": properties}


def read_operation(path: str, method: str, spec: Json, schemas: Json) -> Operation:
    """Also adds the type of its query to `schemas`."""
    name = spec["operationId"]
    parameters = spec.get("parameters", [])
    query = query_schema(parameters)
    sends = fields = None
    if "requestBody" in spec:
        assert not query["properties"], f"{name} has both a body and a query"
        ((media, content),) = spec["requestBody"]["content"].items()
        sends = {"application/json": "json", "multipart/form-data": "form"}[media]
        fields = type_name(content)
    elif query["properties"]:
        sends = "query"
        fields = f"{pascal(name)}Query"
        schemas[fields] = query

    contents = [reply.get("content", {}) for status, reply in spec["responses"].items() if status.startswith("2")]
    kinds = {"application/json": "json", "application/octet-stream": "bytes", "text/event-stream": "events"}
    reply = next((kind for media, kind in kinds.items() if media in contents[0]), "nothing")
    bodies = [each.get("application/json", {}) for each in contents]
    results = [type_name(body) for body in bodies if "$ref" in body.get("schema", {})]

    if any(each["name"] == "Idempotency-Key" for each in parameters):
        repeat = "with_key"
    else:
        repeat = "always" if method == "get" or name in HARMLESS_TO_REPEAT else "never"
    return Operation(name, spec["summary"], method.upper(), path, sends, fields, reply, results, repeat)


def python_method(operation: Operation) -> str:
    parameters = ["self", *(f"{name}: {'int' if name == 'version' else 'str'}" for name in operation.ids)]
    arguments = [operation.route, f"[{', '.join(operation.ids)}]"]
    if operation.sends == "form":
        parameters.append("filename: str")
        arguments.append("filename=filename")
    parameters.append("/")
    if operation.repeat == "with_key":
        parameters += ["*", "idempotency_key: str | None = None"]
        arguments.append("key=idempotency_key")
    if operation.sends:
        parameters.append(f"**fields: Unpack[types.{operation.fields}]")
        arguments.append(f"{operation.sends}=fields")
    request = f"Request({', '.join(arguments)})"
    json_result = " | ".join(f"types.{name}" for name in operation.results) or "Any"
    result, body = {
        "json": (json_result, f"return self._transport.send({request}).json()"),
        "bytes": ("bytes", f"return self._transport.send({request}).content"),
        "events": ("Stream", f"return Stream(self._transport, {request})"),
        "nothing": ("None", f"self._transport.send({request})"),
    }[operation.reply]
    return f'''
    def {operation.name}({", ".join(parameters)}) -> {result}:
        """{operation.summary}."""
        {body}
'''


def python_client(operations: list[Operation]) -> str:
    return f'''# {NOTICE}

from typing import Any, Unpack

from . import types
from .stream import Stream
from .transport import Client, Request


class Myelin(Client):
    """A method for each operation of the API. Ids are positional, and the body or the query is keywords."""
{"".join(map(python_method, operations))}'''


def typescript_method(operation: Operation) -> str:
    ids = [camel(name) for name in operation.ids]
    parameters = [f"{name}: {'number' if name == 'version' else 'string'}" for name in ids]
    parts = ["...options"]
    if operation.sends:
        declared = {"query": "query: {} = {{}}", "json": "json: {}", "form": "form: Upload<{}>"}[operation.sends]
        parameters.append(declared.format(f"types.{operation.fields}"))
        parts.append(operation.sends)
    parameters.append(f"options?: {'KeyedOptions' if operation.repeat == 'with_key' else 'Options'}")
    request = f"request({operation.route}, [{', '.join(ids)}], {{ {', '.join(parts)} }})"
    json_result = " | ".join(f"types.{name}" for name in operation.results) or "unknown"
    result, body = {
        "json": (f"Promise<{json_result}>", f"this.transport.json({request})"),
        "bytes": ("Promise<Blob>", f"this.transport.blob({request})"),
        "events": ("Stream", f"new Stream(this.transport, {request})"),
        "nothing": ("Promise<void>", f"this.transport.json({request})"),
    }[operation.reply]
    return f"""
  /** {operation.summary}. */
  {camel(operation.name)}({", ".join(parameters)}): {result} {{
    return {body};
  }}
"""


def typescript_client(operations: list[Operation]) -> str:
    return f"""// {NOTICE}

import type * as types from "../types.js";
import {{ Stream }} from "./stream.js";
import {{ Client, request, type KeyedOptions, type Options, type Upload }} from "./transport.js";

/** A method for each operation of the API. Ids come first, then the body or the query. */
export class Myelin extends Client {{{"".join(map(typescript_method, operations))}}}
"""


def run(*command: str | Path) -> None:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)


def write_python(package: Path, schemas: Path, operations: list[Operation]) -> None:
    run(
        PYTHON_TOOLS / "datamodel-codegen", "--input", schemas, "--input-file-type", "openapi",
        "--output", package / "types.py", "--output-model-type", "typing.TypedDict", "--no-use-closed-typed-dict",
        "--target-python-version", "3.11", "--use-title-as-name", "--use-schema-description",
        "--formatters", "builtin", "--custom-file-header", f"# {NOTICE}\n# ruff: noqa: E501",
    )  # fmt: skip
    (package / "client.py").write_text(python_client(operations))
    run(PYTHON_TOOLS / "ruff", "format", "--no-cache", package / "types.py", package / "client.py")


def write_typescript(package: Path, schemas: Path, operations: list[Operation]) -> None:
    run(
        NODE_TOOLS / "openapi-typescript", schemas, "--output", package / "types.d.ts", "--root-types",
        "--root-types-no-schema-prefix", "--default-non-nullable=false", "--empty-objects-unknown",
    )  # fmt: skip
    (package / "src/client.ts").write_text(typescript_client(operations))
    # npm installs from git as it is, with no build, so the compiled files are committed.
    shutil.rmtree(package / "dist", ignore_errors=True)
    run(NODE_TOOLS / "tsc", "--project", package)


def write(clients: Path) -> None:
    document = json.loads((ROOT / "docs/openapi.json").read_text())
    operations = [
        read_operation(path, method, spec, document["components"]["schemas"])
        for path, methods in document.pop("paths").items()
        for method, spec in methods.items()
    ]
    with tempfile.TemporaryDirectory() as folder:
        schemas = Path(folder, "schemas.json")
        schemas.write_text(json.dumps(document | {"paths": {}}))
        write_python(clients / "python/myelin", schemas, operations)
        write_typescript(clients / "typescript", schemas, operations)


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROOT / "package.json", folder)  # It tells tsc that the files are ES modules.
        fresh = shutil.copytree(ROOT / "clients", Path(folder, "clients"))
        write(fresh)
        if subprocess.run(["diff", "-rq", "-x", "__pycache__", ROOT / "clients", fresh]).returncode != 0:
            sys.exit("The clients are stale: run `make openapi`.")


if __name__ == "__main__":
    if "--check" in sys.argv:
        check()
    else:
        write(ROOT / "clients")
