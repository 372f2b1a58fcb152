"""Projects, their settings and their keys."""

import pytest

from harness.client import ok, refused
from harness.config import CHAT, MESSAGES
from harness.shapes import assert_invalid, is_id, unused_id
from harness.waiting import until

RESOURCES = (
    *("sessions", "files", "skills", "mcp_servers", "webhooks", "credentials"),
    *("agents", "schedules", "notes", "users"),
)


def test_a_project_has_the_documented_defaults_and_can_be_changed(admin):
    project = ok(admin.post("/v1/admin/projects", json={"name": "銷售"}), 201)
    assert is_id(project["id"], "prj")
    assert project == project | {
        "name": "銷售",
        "max_running_turns": 20,
        "writes_per_minute": 60,
        "max_open_streams": 100,
        "allowed_models": None,
        "monthly_token_limit": None,
        "monthly_token_limit_per_user": None,
        "retention_days": None,
        "outbound_allow": [],
        "allow_hosts": [],
        "disabled": False,
    }
    path = f"/v1/admin/projects/{project['id']}"
    changes = {"name": "Sales", "max_running_turns": 3, "allowed_models": [CHAT], "monthly_token_limit": 5}
    changes |= {"monthly_token_limit_per_user": 2, "retention_days": 30}
    assert ok(admin.patch(path, json=changes)) == project | changes == ok(admin.get(path))
    cleared = dict.fromkeys(["allowed_models", "monthly_token_limit", "monthly_token_limit_per_user", "retention_days"])
    assert ok(admin.patch(path, json=cleared)) == project | changes | cleared
    assert project | changes | cleared in admin.items("/v1/admin/projects")


@pytest.mark.parametrize(
    "fields",
    [
        {"name": ""},
        {"max_running_turns": -1},
        {"writes_per_minute": "60"},
        {"outbound_allow": ["x"]},
        {"retention_days": 0},
        {"retention_days": 36_501},
        {"monthly_token_limit_per_user": -1},
        {"plan": 1},
    ],
    ids=str,
)
def test_invalid_settings_are_refused(admin, api, fields):
    assert_invalid(admin.post("/v1/admin/projects", json={"name": "test"} | fields), next(iter(fields)))
    assert_invalid(admin.patch(f"/v1/admin/projects/{api.id}", json=fields), next(iter(fields)))


def test_an_unknown_project_is_not_found(admin):
    path = f"/v1/admin/projects/{unused_id('prj')}"
    for response in (
        admin.get(path),
        admin.patch(path, json={"name": "x"}),
        admin.get(f"{path}/keys"),
        admin.post(f"{path}/keys", json={}),
    ):
        refused(response, 404, "project_not_found")


def test_a_key_is_shown_once_and_has_every_scope_by_default(admin, api):
    key = admin.create_key(api.id, name="backend")
    assert sorted(key["scopes"]) == sorted(f"{name}:{access}" for name in RESOURCES for access in ("read", "write"))
    listed = admin.items(f"/v1/admin/projects/{api.id}/keys")
    assert len(listed) == 2
    assert {name: value for name, value in key.items() if name != "key"} in listed
    assert key["key"] not in str(listed) and "hash" not in str(listed)
    assert_invalid(admin.post(f"/v1/admin/projects/{api.id}/keys", json={"scopes": ["sessions:all"]}), "scopes")


def test_a_deleted_key_stops_working_everywhere(admin, api, new_project):
    key = admin.create_key(api.id)
    client, session = api.using(key["key"]), api.create_session()
    paths = ["/v1/sessions", "/v1/models", f"/v1/sessions/{session}/events/stream", "/jobs"]

    def statuses():
        return {client.get(path).status_code for path in paths}

    refused(admin.delete(f"/v1/admin/projects/{new_project().id}/keys/{key['id']}"), 404, "key_not_found")
    assert statuses() == {200}
    ok(admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    until(lambda: statuses() == {401}, "the key to be refused", timeout=10)
    refused(admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 404, "key_not_found")
    assert api.session(session)["id"] == session


def test_a_disabled_project_is_refused_until_it_is_enabled(api):
    session = api.create_session()
    api.update(disabled=True)
    until(lambda: api.get("/v1/sessions").is_error, "the project to be disabled")
    refused(api.try_send(session), 403, "project_disabled")
    api.update(disabled=False)
    until(lambda: api.get("/v1/sessions").is_success, "the project to be enabled")


def test_a_project_sees_only_the_models_it_is_allowed(new_project):
    api = new_project(allowed_models=[MESSAGES])
    assert [entry["id"] for entry in api.items("/v1/models")] == [MESSAGES]
    error = refused(api.post("/v1/sessions", json={"model_id": CHAT}), 422, "unknown_model")
    assert error["details"] == {"available_models": [MESSAGES]}
    session = api.create_session(MESSAGES)
    refused(api.post(f"/v1/sessions/{session}/fork", json={"model_id": CHAT}), 422, "unknown_model")


def test_a_raised_cap_admits_more_turns(new_project, model):
    api = new_project(max_running_turns=1)
    first, second, third = (api.create_session() for _ in range(3))
    model.hold()
    model.hold()
    api.send_message(first)
    refused(api.try_send(second), 429, "too_many_running_turns")
    api.update(max_running_turns=2)
    until(lambda: api.try_send(second).is_success, "the new cap to be seen")
    assert refused(api.try_send(third), 429, "too_many_running_turns")["details"] == {"max_running_turns": 2}


@pytest.mark.serve_only
def test_the_configuration_of_serve_cannot_be_replaced(admin, config):
    refused(admin.put("/v1/admin/config", json={"toml": config.toml()}), 409, "config_fixed")


@pytest.mark.lambda_only
def test_a_bad_configuration_leaves_the_stored_one(admin):
    before = ok(admin.get("/v1/admin/config"))
    assert_invalid(admin.put("/v1/admin/config", json={"toml": "defualt_model = 'x'"}), "defualt_model")
    assert ok(admin.get("/v1/admin/config")) == before
