"""Schemathesis hooks: they keep generated URLs off the network, and lead requests to resources that exist.

`MYELIN_FUZZ` holds JSON: `url` is the test's own loopback server, and `ids` maps path parameters to real ids.
"""

import json
import os
import zlib
from typing import Any

import schemathesis

_SETTINGS = json.loads(os.environ["MYELIN_FUZZ"])
_TAKE_A_URL = ("/v1/webhooks", "/v1/mcp_servers")


@schemathesis.hook
def before_call(context: Any, case: Any, kwargs: Any) -> None:
    _confine(case)
    # A quarter of the cases keep their made-up names, so that the 404s and 422s are checked too.
    if zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode()) % 4:
        _use_what_exists(case)


def _confine(case: Any) -> None:
    """The server dials these URLs, so none may be generated. A body that is no object could hide one."""
    if case.path.startswith(_TAKE_A_URL) and case.method.upper() in ("POST", "PATCH"):
        case.body = (case.body if isinstance(case.body, dict) else {}) | {"url": _SETTINGS["url"]}
        case.media_type = "application/json"
    if isinstance(case.body, dict):
        case.body.pop("outbound_allow", None)
        case.body.pop("allow_hosts", None)


def _use_what_exists(case: Any) -> None:
    if isinstance(case.body, dict) and isinstance(case.body.get("model_id"), str):
        case.body["model_id"] = "scripted"
    if isinstance(case.body, dict) and isinstance(case.body.get("agent_id"), str):
        case.body["agent_id"] = _SETTINGS["ids"]["agent_id"]
    if case.method.upper() != "DELETE":
        for name in _SETTINGS["ids"].keys() & (case.path_parameters or {}):
            case.path_parameters[name] = _SETTINGS["ids"][name]
