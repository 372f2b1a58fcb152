"""Schemathesis hooks: they keep generated URLs off the network, lead requests to resources that exist, and record them.

`MYELIN_FUZZ` holds JSON. `url` is the test's own loopback server, and `record` the file that lists the cases.
`ids` maps path parameters to real ids, and `ids_by_path` overrides it where one name has several meanings.
"""

import json
import os
import zlib
from typing import Any

import schemathesis

_SETTINGS = json.loads(os.environ["MYELIN_FUZZ"])
_TAKE_A_URL = ("/v1/webhooks", "/v1/mcp_servers")
_WIDEN_THE_NETWORK = ("outbound_allow", "allow_hosts", "target")
_VALID = {"model_id": "scripted", "agent_version": 1, "restore_version": 1, "cron": "0 0 29 2 *", "timezone": "UTC"}


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: Any) -> None:
    _confine(case)
    # A quarter of the cases keep their made-up names, so that the 404s and 422s are checked too.
    if "ids" in _SETTINGS and zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode()) % 4:
        _use_what_exists(case)


@schemathesis.hook
def after_call(context: Any, case: Any, response: Any) -> None:
    route = f"{case.method.upper()} {case.path}"
    with open(_SETTINGS["record"], "a") as record:
        print(
            json.dumps({"route": route, "query": list(case.query or ()), "status": response.status_code}), file=record
        )


def _confine(case: Any) -> None:
    """The server dials these URLs, so none may be generated. A body that is no object could hide one."""
    if case.path.startswith(_TAKE_A_URL) and case.method.upper() in ("POST", "PATCH"):
        case.body = (case.body if isinstance(case.body, dict) else {}) | {"url": _SETTINGS["url"]}
        case.media_type = "application/json"
    _confine_fields(case.body)


def _confine_fields(value: Any) -> None:
    """At any depth. Inline data and a file's id name no host."""
    if isinstance(value, dict):
        for name in _WIDEN_THE_NETWORK:
            value.pop(name, None)
        for name, inner in value.items():
            if str(name).endswith("url") and isinstance(inner, str) and not inner.startswith(("data:", "file_")):
                value[name] = _SETTINGS["url"]
            _confine_fields(inner)
    elif isinstance(value, list):
        for inner in value:
            _confine_fields(inner)


def _use_what_exists(case: Any) -> None:
    ids = _SETTINGS["ids"] | _SETTINGS["ids_by_path"].get(case.path, {})
    if case.method.upper() != "DELETE":
        for name in ids.keys() & (case.path_parameters or {}):
            case.path_parameters[name] = ids[name]
    # A generated one is seldom valid, and is checked before the body.
    (case.headers or {}).pop("Idempotency-Key", None)
    if isinstance(case.body, dict):
        real = _VALID | {name: ids[name] for name in ("agent_id", "session_id", "user")}
        for name in real.keys() & case.body:
            if type(case.body[name]) is type(real[name]):
                case.body[name] = real[name]
        for conflicts_when_repeated in "external_id", "version":
            case.body.pop(conflicts_when_repeated, None)
        if "agent_id" in case.body:
            case.body.pop("session_id", None)
