"""Keys, scopes and tenants, on every operation of the OpenAPI document, so that a new route is covered unasked."""

import json
import re

import pytest

from harness.client import ok, refused
from harness.config import CHAT
from harness.environment import ROOT
from harness.internet.wiring import add_credential, reaching
from harness.replies import tool
from harness.shapes import unused_id

PATHS = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
OPERATIONS = [f"{method.upper()} {re.sub(r'{[^}]+}', '{}', path)}" for path in PATHS for method in PATHS[path]]
PUBLIC = ["GET /v1/health", "GET /v1/openapi.json"]
ADMIN = [operation for operation in OPERATIONS if " /v1/admin/" in operation]
TENANT = [operation for operation in OPERATIONS if operation not in PUBLIC + ADMIN]
ID_PREFIXES = {
    "sessions": "ses",
    "files": "file",
    "skills": "skill",
    "mcp_servers": "mcp",
    "webhooks": "wh",
    "credentials": "cred",
    "projects": "prj",
    "keys": "key",
    "pending_messages": "evt",
}
RESOURCES = list(ID_PREFIXES)[:6]
SCOPES = {f"{resource}:{access}" for resource in RESOURCES for access in ("read", "write")}
# Validation comes before existence, so a request must be valid to reach the tenant's boundary.
BODIES = {
    "PATCH /v1/sessions/{}": {"metadata": {"owner": "stranger"}},
    "POST /v1/sessions/{}/messages": {"content": "Hello"},
    "POST /v1/sessions/{}/tool_results": {"call_id": "call_1", "content": "Forged"},
    "POST /v1/sessions/{}/approvals": {"call_id": "call_1", "approve": True},
    "POST /v1/sessions/{}/tokens": {"access": "chat"},
    "PATCH /v1/credentials/{}": {"value": "a stranger's value"},
}


def call(client, operation, ids=None):
    method, template = operation.split()
    path = re.sub(r"(\w+)/{}", lambda m: f"{m[1]}/{ids[m[1]] if ids else unused_id(ID_PREFIXES[m[1]])}", template)
    body = BODIES.get(operation.removesuffix("/stream"), None if method in ("GET", "DELETE") else {})
    return client.request(method, path, json=body)


def required_scope(operation):
    method, path = operation.split()
    resource = path.split("/")[2].replace("usage", "sessions")
    return f"{resource}:{'read' if method == 'GET' else 'write'}"


@pytest.fixture
def owned(api, model, closed_port):
    """The id of one thing of each kind in the project of `api`. The session waits, with a message queued."""
    url = f"http://127.0.0.1:{closed_port}/"
    model.reply(tool("ask", id="call_1"))
    ask = {"name": "ask", "description": "Asks.", "input_schema": {"type": "object"}}
    session = api.create_session(tools=[ask], metadata={"owner": "me"})
    api.run_turn(session)
    return {
        "sessions": session,
        "pending_messages": ok(api.try_send(session, "Private", if_running="queue"), 202)["id"],
        "files": api.upload("private.txt", b"Private")["id"],
        "skills": api.upload_skill(b"---\nname: notes\ndescription: Takes notes.\n---\nTake notes.\n")["id"],
        "mcp_servers": ok(api.post("/v1/mcp_servers", json={"name": "private", "url": url}), 201)["id"],
        "webhooks": ok(api.post("/v1/webhooks", json={"url": url, "events": ["turn.failed"]}), 201)["id"],
        "credentials": add_credential(api, "private.test", "a private value"),
    }


def everything(api, session):
    pending = api.items(f"/v1/sessions/{session}/pending_messages")
    return [api.events(session), pending, *(api.items(f"/v1/{resource}") for resource in RESOURCES)]


def test_project_routes_refuse_no_key_and_the_admin_key(api, admin):
    assert len(TENANT) > 25
    for client in (api.using(None), admin):
        for operation in TENANT:
            refused(call(client, operation), 401, "unauthorized")


def test_admin_routes_refuse_all_but_the_admin_key(api, admin):
    assert len(ADMIN) > 5
    for client in (api.using(None), api, api.using(admin.key[:-1]), api.using(admin.key + "x")):
        for operation in ADMIN:
            refused(call(client, operation), 401, "unauthorized")


@pytest.mark.parametrize("scope", sorted(SCOPES))
def test_each_route_refuses_a_key_with_every_scope_but_its_own(api, scope):
    lacking, holding = api.with_scopes(*SCOPES - {scope}), api.with_scopes(scope)
    operations = [operation for operation in TENANT if required_scope(operation) == scope]
    assert operations
    for operation in operations:
        error = refused(call(lacking, operation), 403, "insufficient_scope")
        assert error["details"] == {"required_scope": scope}, operation
        assert call(holding, operation).status_code != 403, operation


def test_only_the_list_of_models_needs_no_scope():
    assert [operation for operation in TENANT if required_scope(operation) not in SCOPES] == ["GET /v1/models"]


def test_another_projects_id_is_answered_like_one_that_never_was(api, new_project, owned):
    stranger, before = new_project(), everything(api, owned["sessions"])
    for operation in TENANT:
        if "{}" in operation:
            kind = operation.split("/")[2].removesuffix("s")
            refused(call(stranger, operation, owned), 404, f"{kind}_not_found")
            refused(call(stranger, operation), 404, f"{kind}_not_found")
    assert everything(api, owned["sessions"]) == before


def test_a_pending_message_is_not_reached_through_another_session(api, new_project, owned):
    before = everything(api, owned["sessions"])[:2]
    for client in (api, new_project()):
        path = f"/v1/sessions/{client.create_session()}/pending_messages"
        assert client.items(path) == []
        refused(client.delete(f"{path}/{owned['pending_messages']}"), 404, "pending_message_not_found")
    assert everything(api, owned["sessions"])[:2] == before


def test_no_list_shows_another_projects_data(api, new_project, owned):
    stranger = new_project()
    lists = [op for op in TENANT if op.startswith("GET") and "{}" not in op and op != "GET /v1/models"]
    assert len(lists) > len(RESOURCES)
    for operation in lists:
        assert ok(call(stranger, operation))["items"] == [], operation
    assert stranger.items("/v1/sessions", **{"metadata.owner": "me"}) == []
    api.create_session()
    cursor = ok(api.get("/v1/sessions", params={"limit": 1}))["meta"]["next_cursor"]
    assert stranger.items("/v1/sessions", cursor=cursor) == []


def test_another_projects_resources_cannot_be_attached(new_project, owned):
    stranger = new_project(allow_hosts=["private.test"])
    session = stranger.create_session()
    refused(stranger.try_send(session, files=[owned["files"]]), 404, "file_not_found")
    refused(stranger.try_send(session, skills=[owned["skills"]]), 404, "skill_not_found")
    body = {"model_id": CHAT, "mcp_servers": [owned["mcp_servers"]]}
    refused(stranger.post("/v1/sessions", json=body), 404, "mcp_server_not_found")
    body = {"model_id": CHAT, "sandbox": reaching("private.test", credentials=[owned["credentials"]])}
    refused(stranger.post("/v1/sessions", json=body), 404, "credential_not_found")


def test_a_key_does_not_work_under_another_projects_name(api, new_project):
    other = new_project()
    renamed = api.key.replace(api.id.removeprefix("prj_"), other.id.removeprefix("prj_"))
    assert renamed != api.key
    refused(api.using(renamed).get("/v1/sessions"), 401, "unauthorized")
