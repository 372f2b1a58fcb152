"""Keys, scopes and tenants, on every operation of the OpenAPI document, so that a new route is covered unasked."""

import json
import re

import pytest

from harness.client import ok, refused
from harness.config import CHAT
from harness.environment import ROOT
from harness.internet.wiring import add_credential, reaching
from harness.pending import chat_token
from harness.replies import tool
from harness.shapes import unused_id
from harness.versions import create_agent
from harness.waiting import until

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
    "agents": "agent",
    "schedules": "sched",
    "projects": "prj",
    "keys": "key",
    "pending_messages": "evt",
}
NAMES = {"users": "ann", "notes": "plan", "versions": 1, "workspace": "part", "media": "image"}
"""What stands in a path where no id does."""
RESOURCES = list(ID_PREFIXES)[:8]
SCOPES = {f"{resource}:{access}" for resource in [*RESOURCES, "users", "notes"] for access in ("read", "write")}
ALSO_NEEDS = {
    "GET /v1/sessions/{}/workspace": ["files:read"],
    "GET /v1/sessions/{}/workspace/{}": ["files:read"],
    "POST /v1/schedules": ["sessions:write", "agents:read"],
    "PATCH /v1/schedules/{}": ["sessions:write"],
    "POST /v1/schedules/{}/runs": ["sessions:write"],
}
OF_A_USER = [operation for operation in TENANT if " /v1/users/" in operation]
# Validation comes before existence, so a request must be valid to reach the tenant's boundary.
BODIES = {
    "PATCH /v1/sessions/{}": {"metadata": {"owner": "stranger"}},
    "POST /v1/sessions/{}/messages": {"content": "Hello"},
    "POST /v1/sessions/{}/tool_results": {"call_id": "call_1", "content": "Forged"},
    "POST /v1/sessions/{}/approvals": {"call_id": "call_1", "approve": True},
    "POST /v1/sessions/{}/tokens": {"access": "chat"},
    "PATCH /v1/credentials/{}": {"value": "a stranger's value"},
    "PATCH /v1/files/{}": {"user": "stranger"},
    "PATCH /v1/mcp_servers/{}": {"headers": {"Authorization": "a stranger's"}},
    "PATCH /v1/agents/{}": {"instruction": "Forged"},
    "POST /v1/schedules": {"agent_id": unused_id("agent"), "content": "Hello", "cron": "0 3 * * *"},
    "PATCH /v1/schedules/{}": {"content": "Forged"},
    "PUT /v1/users/{}/notes/{}": {"content": "Forged"},
}


def call(client, operation, ids=None):
    method, template = operation.split()
    names = NAMES | (ids or {kind: unused_id(prefix) for kind, prefix in ID_PREFIXES.items()})
    path = re.sub(r"(\w+)/{}", lambda found: f"{found[1]}/{names[found[1]]}", template)
    body = BODIES.get(operation.removesuffix("/stream"), None if method in ("GET", "DELETE") else {})
    return client.request(method, path, json=body)


UNSCOPED = {"GET /v1/key", "GET /v1/models"}


def required_scope(operation):
    method, path = operation.split()
    resource = "notes" if "/notes" in path else path.split("/")[2].replace("usage", "sessions")
    return f"{resource}:{'read' if method == 'GET' else 'write'}"


@pytest.fixture
def owned(api, model, closed_port):
    """The id of one thing of each kind in the project of `api`. The session waits, with a message queued."""
    url = f"http://127.0.0.1:{closed_port}/"
    model.reply(tool("ask", id="call_1"))
    ask = {"name": "ask", "description": "Asks.", "input_schema": {"type": "object"}}
    session = api.create_session(tools=[ask], metadata={"owner": "me"}, user="ann")
    api.run_turn(session)
    ok(api.put("/v1/users/ann/notes/plan", json={"content": "Private"}))
    agent = create_agent(api)
    schedule = {"agent_id": agent, "content": "Private", "cron": "0 3 * * *", "user": "ann", "paused": True}
    return {
        "sessions": session,
        "pending_messages": ok(api.try_send(session, "Private", if_running="queue"), 202)["id"],
        "files": api.upload("private.txt", b"Private")["id"],
        "skills": api.upload_skill(b"---\nname: notes\ndescription: Takes notes.\n---\nTake notes.\n")["id"],
        "mcp_servers": ok(api.post("/v1/mcp_servers", json={"name": "private", "url": url}), 201)["id"],
        "webhooks": ok(api.post("/v1/webhooks", json={"url": url, "events": ["turn.failed"]}), 201)["id"],
        "credentials": add_credential(api, "private.test", "a private value"),
        "agents": agent,
        "schedules": ok(api.post("/v1/schedules", json=schedule), 201)["id"],
    }


def everything(api, session):
    pending = api.items(f"/v1/sessions/{session}/pending_messages")
    lists = [*RESOURCES, "users/ann/notes", "usage/users"]
    return [api.events(session), pending, *(api.items(f"/v1/{name}") for name in lists)]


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
    lacking = api.with_scopes(*SCOPES - {scope})
    needs = {operation: {required_scope(operation), *ALSO_NEEDS.get(operation, [])} for operation in TENANT}
    operations = [operation for operation in TENANT if scope in needs[operation]]
    assert operations
    holders = {scopes: api.with_scopes(*scopes) for scopes in {frozenset(needs[each]) for each in operations}}
    for operation in operations:
        holding = holders[frozenset(needs[operation])]
        error = refused(call(lacking, operation), 403, "insufficient_scope")
        assert error["details"] == {"required_scope": scope}, operation
        assert call(holding, operation).status_code != 403, operation


def test_a_token_reaches_nothing_of_its_own_user_or_agent(api, owned):
    page, before = api.using(chat_token(api, owned["sessions"], approve=True)), everything(api, owned["sessions"])
    closed = r"/v1/(agents|schedules|users|usage|mcp_servers|credentials)|/workspace|PATCH"
    for operation in TENANT:
        if re.search(closed, operation):
            refused(call(page, operation, owned), 403, "insufficient_scope")
    assert everything(api, owned["sessions"]) == before


def test_only_the_key_itself_and_the_list_of_models_need_no_scope():
    assert {operation for operation in TENANT if required_scope(operation) not in SCOPES} == UNSCOPED


def test_a_key_tells_of_itself_and_a_token_does_not(api, new_project):
    client = new_project(name="客服 & sales")
    own = ok(client.with_scopes("files:read").get("/v1/key"))
    assert (own["scopes"], own["project"]["name"]) == (["files:read"], "客服 & sales")
    assert own["id"] != ok(client.get("/v1/key"))["id"]
    assert set(own) == {"id", "name", "scopes", "project"}
    refused(api.using(chat_token(api, api.create_session())).get("/v1/key"), 401, "unauthorized")


def test_another_projects_id_is_answered_like_one_that_never_was(api, new_project, owned):
    stranger, before = new_project(), everything(api, owned["sessions"])
    for operation in TENANT:
        if "{}" in operation and operation not in OF_A_USER:
            kind = operation.split("/")[2].removesuffix("s")
            refused(call(stranger, operation, owned), 404, f"{kind}_not_found")
            refused(call(stranger, operation), 404, f"{kind}_not_found")
    assert everything(api, owned["sessions"]) == before


def test_a_user_of_the_same_name_in_another_project_is_somebody_else(api, new_project, owned):
    stranger, before = new_project(), everything(api, owned["sessions"])
    for name in ("sessions", "files", "schedules", "usage"):
        assert ok(stranger.get(f"/v1/{name}", params={"user": "ann"}))["items"] == [], name
    assert stranger.items("/v1/users/ann/notes") == []
    for method in ("GET", "DELETE"):
        refused(stranger.request(method, "/v1/users/ann/notes/plan"), 404, "note_not_found")
    assert ok(call(stranger, "PUT /v1/users/{}/notes/{}"))["version"] == 1
    ok(stranger.delete("/v1/users/ann"), 202)
    assert not ok(api.get("/v1/users/ann"))["erasing"]
    until(lambda: not ok(stranger.get("/v1/users/ann"))["erasing"], "the erasure")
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
    lists = [op for op in TENANT if op.startswith("GET") and "{}" not in op and op not in UNSCOPED]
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
    agent = create_agent(stranger)
    for kind, settings in {
        "mcp_server": {"mcp_servers": [owned["mcp_servers"]]},
        "skill": {"skills": [owned["skills"]]},
        "credential": {"sandbox": reaching("private.test", credentials=[owned["credentials"]])},
    }.items():
        for response in (
            stranger.post("/v1/sessions", json={"model_id": CHAT} | settings),
            stranger.post("/v1/sessions", json={"agent_id": agent} | settings),
            stranger.post("/v1/agents", json={"name": "test", "model_id": CHAT} | settings),
            stranger.patch(f"/v1/agents/{agent}", json=settings),
        ):
            refused(response, 404, f"{kind}_not_found")
    refused(stranger.post("/v1/sessions", json={"agent_id": owned["agents"]}), 404, "agent_not_found")
    for kind in ("agent", "session"):
        body = {f"{kind}_id": owned[f"{kind}s"], "content": "Hello", "cron": "0 3 * * *"}
        refused(stranger.post("/v1/schedules", json=body), 404, f"{kind}_not_found")


def test_a_key_does_not_work_under_another_projects_name(api, new_project):
    other = new_project()
    renamed = api.key.replace(api.id.removeprefix("prj_"), other.id.removeprefix("prj_"))
    assert renamed != api.key
    refused(api.using(renamed).get("/v1/sessions"), 401, "unauthorized")
