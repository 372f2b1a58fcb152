"""Anthropic's Managed Agents."""

import base64

from harness.client import Project, ok
from harness.config import SCRIPTED, Json
from harness.media import picture
from openapi.protocols import schemas
from openapi.protocols.schemas import (
    COUNT,
    FLAG,
    MESSAGE,
    METADATA,
    NAME,
    ORDER,
    TEXT,
    Operation,
    closed,
    either,
    fields,
    json_reply,
    one_of,
    several,
    tagged,
)

_BASE = "/anthropic/v1"
_KINDS = one_of("invalid_request_error", "authentication_error", "permission_error", "not_found_error")
REFUSAL = json_reply(closed(type=one_of("error"), error=closed(type=_KINDS, message=MESSAGE), request_id=MESSAGE))

_PAGE = {"limit": COUNT, "page": TEXT}
_POLICY = fields({"type": one_of("always_allow", "always_ask", "auto")})
_CONFIG = {"enabled": FLAG, "permission_policy": _POLICY}
_TOOLSET = {
    "default_config": fields(**_CONFIG),
    "configs": several(fields({"name": one_of("bash", "glob")}, **_CONFIG)),
}
_MODEL = either(one_of(SCRIPTED), fields({"id": one_of(SCRIPTED)}, effort=one_of("low", "max")))
_SETTINGS = {
    "system": TEXT,
    "tools": several(
        tagged("agent_toolset_20260401", **_TOOLSET),
        tagged("custom", {"name": NAME}, description=TEXT, input_schema=schemas.JSON_SCHEMA, permission_policy=_POLICY),
    ),
}
_MCP = {
    "tools": several(tagged("mcp_toolset", {"mcp_server_name": one_of("probe")}, **_TOOLSET)),
    "mcp_servers": several(tagged("url", {"name": one_of("probe"), "url": TEXT})),
}
_ABOUT = {"description": TEXT, "metadata": METADATA}
_NETWORKING = either(
    tagged("unrestricted"), tagged("limited", allowed_hosts=several(TEXT), allow_package_managers=FLAG)
)
_ENVIRONMENT = tagged("cloud", networking=_NETWORKING, packages=fields(pip=several(TEXT), npm=several(NAME)))


def _events(file: str, call: str) -> Json:
    data = either(one_of(base64.b64encode(picture()).decode()), TEXT)
    source = either(
        tagged("base64", {"media_type": one_of("image/png", "application/pdf"), "data": data}),
        tagged("text", {"data": TEXT}),
        tagged("file", {"file_id": one_of(file)}),
    )
    words = tagged("text", {"text": MESSAGE})
    content = several(
        words,
        fields({"type": one_of("image", "document"), "source": source}, title=TEXT, context=TEXT),
        tagged("search_result", {"source": TEXT, "title": TEXT, "content": several(words)}),
    )
    verdict = {"tool_use_id": one_of(call), "result": one_of("allow", "deny")}
    return several(
        tagged("user.message", {"content": content}),
        tagged("user.interrupt"),
        tagged("user.tool_confirmation", verdict, deny_message=TEXT),
        tagged("user.custom_tool_result", {"custom_tool_use_id": one_of(call)}, content=content, is_error=FLAG),
    )


def _create(api: Project, kind: str, count: int, **body: object) -> list[str]:
    made = (api.post(f"{_BASE}/{kind}", json={"name": f"probe-{index}", **body}) for index in range(count))
    return [ok(reply)["id"] for reply in made]


def _agents(api: Project) -> dict[str, Operation]:
    agent, spare = _create(api, "agents", 2, model=SCRIPTED)
    skill = api.upload_skill(b"---\nname: probe\ndescription: A skill to read.\n---\n")["id"]
    skills = several(tagged("custom", {"skill_id": one_of(skill)}))
    create = fields({"name": NAME, "model": _MODEL}, skills=skills, **_SETTINGS, **_ABOUT)
    update = either(fields(name=NAME, system=TEXT, **_ABOUT), fields(_MCP), fields({"version": COUNT}))
    return {
        f"GET {_BASE}/agents": Operation(query=_PAGE | {"include_archived": FLAG}),
        f"POST {_BASE}/agents": Operation(body=create),
        f"GET {_BASE}/agents/{{id}}": Operation((agent,), {"version": COUNT}),
        f"POST {_BASE}/agents/{{id}}": Operation((agent,), body=update),
        f"GET {_BASE}/agents/{{id}}/versions": Operation((agent,), _PAGE),
        f"POST {_BASE}/agents/{{id}}/archive": Operation((spare,)),
    }


def _environments(api: Project) -> dict[str, Operation]:
    """No session is given one of these, so the hosts and packages that are generated are never used."""
    environment, to_delete, to_archive = _create(api, "environments", 3)
    settings = _ABOUT | {"config": _ENVIRONMENT}
    return {
        f"GET {_BASE}/environments": Operation(query=_PAGE | {"include_archived": FLAG}),
        f"POST {_BASE}/environments": Operation(body=fields({"name": NAME}, **settings)),
        f"GET {_BASE}/environments/{{id}}": Operation((environment,)),
        f"POST {_BASE}/environments/{{id}}": Operation((environment,), body=fields(name=NAME, **settings)),
        f"DELETE {_BASE}/environments/{{id}}": Operation((to_delete,)),
        f"POST {_BASE}/environments/{{id}}/archive": Operation((to_archive,)),
    }


def _sessions(api: Project, file: str) -> dict[str, Operation]:
    (agent,) = _create(api, "agents", 1, name="caller", model=SCRIPTED, tools=[{"type": "custom", "name": "lookup"}])
    (environment,) = _create(api, "environments", 1, name="offline")
    session, quiet, to_delete, to_archive = _create(api, "sessions", 4, agent=agent, environment_id=environment)
    api.run_turn(session, "/tool lookup {}")
    history = ok(api.get(f"{_BASE}/sessions/{session}/events"))["data"]
    events = _events(file, next(event["id"] for event in history if event["type"] == "agent.custom_tool_use"))
    mount = tagged("file", {"file_id": one_of(file)}, mount_path=TEXT)
    named = either(one_of(agent), fields({"id": one_of(agent)}, version=COUNT, system=TEXT, model=_MODEL))
    labels = {"title": TEXT, "metadata": METADATA}
    first = several(tagged("user.message", {"content": several(tagged("text", {"text": MESSAGE}))}))
    create = fields(
        {"agent": named, "environment_id": one_of(environment)},
        resources=several(mount),
        initial_events=first,
        **labels,
    )
    filters = {"agent_id": one_of(agent), "agent_version": COUNT, "statuses[]": one_of("idle", "terminated")}
    kind = one_of("agent.message", "agent.thinking")
    return {
        f"GET {_BASE}/sessions": Operation(query=_PAGE | filters | {"include_archived": FLAG, "order": ORDER}),
        f"POST {_BASE}/sessions": Operation(body=create),
        f"GET {_BASE}/sessions/{{id}}": Operation((session,)),
        f"POST {_BASE}/sessions/{{id}}": Operation((session,), body=fields(**labels)),
        f"DELETE {_BASE}/sessions/{{id}}": Operation((to_delete,)),
        f"POST {_BASE}/sessions/{{id}}/archive": Operation((to_archive,)),
        f"GET {_BASE}/sessions/{{id}}/resources": Operation((quiet,), _PAGE),
        f"POST {_BASE}/sessions/{{id}}/resources": Operation((quiet,), body=mount),
        f"GET {_BASE}/sessions/{{id}}/events": Operation((session,), _PAGE | {"order": ORDER, "types[]": kind}),
        f"POST {_BASE}/sessions/{{id}}/events": Operation((session,), body=fields({"events": events})),
        f"GET {_BASE}/sessions/{{id}}/events/stream": Operation((quiet,), {"event_deltas[]": kind}),
        f"GET {_BASE}/files": Operation(query=_PAGE | {"scope_id": one_of(session)}),
    }


def operations(api: Project) -> dict[str, Operation]:
    file, spare = (api.upload("sales.csv", b"region,amount\n")["id"] for _ in range(2))
    files = {
        f"POST {_BASE}/files": Operation(form=fields({"file": schemas.UPLOAD})),
        f"GET {_BASE}/files/{{id}}": Operation((file,)),
        f"DELETE {_BASE}/files/{{id}}": Operation((spare,)),
        f"GET {_BASE}/files/{{id}}/content": Operation((file,)),
    }
    return _agents(api) | _environments(api) | _sessions(api, file) | files
