"""Saved agents and their versions, as a resource."""

import pytest

from harness.agent import LOOKUP, SKILL
from harness.client import ok, refused
from harness.config import CHAT, MESSAGES
from harness.internet.wiring import add_credential, reaching
from harness.mcp_mock import register
from harness.racing import at_once
from harness.shapes import TIME, assert_invalid, is_id, unused_id
from harness.versions import create_agent, revise


def versions(api, agent):
    return api.items(f"/v1/agents/{agent}/versions", limit=3)


def settings_of(agent):
    return {name: agent[name] for name in agent.keys() - {"id", "name", "version", "created_at", "updated_at"}}


def test_an_agent_is_made_with_a_sessions_defaults_listed_and_deleted(api):
    agent = ok(api.post("/v1/agents", json={"name": "客服", "model_id": CHAT}), 201)
    assert is_id(agent["id"], "agent") and TIME.fullmatch(agent["created_at"])
    assert (agent["name"], agent["version"], agent["updated_at"]) == ("客服", 1, agent["created_at"])
    assert settings_of(agent).keys() >= {"instruction", "tools", "builtin_tools", "skills", "memory", "sandbox"}
    assert settings_of(agent).items() <= api.session(api.create_session()).items()

    namesake, path = create_agent(api, name="客服"), f"/v1/agents/{agent['id']}"
    assert ok(api.get(path)) == agent
    assert [each["id"] for each in api.items("/v1/agents", limit=1)] == [namesake, agent["id"]]
    ok(api.delete(path), 204)
    assert [each["id"] for each in api.items("/v1/agents")] == [namesake]
    for response in (
        *(api.get(path + below) for below in ("", "/versions", "/versions/1")),
        api.patch(path, json={"name": "Back"}),
        api.delete(path),
        api.post("/v1/sessions", json={"agent_id": agent["id"]}),
        api.post("/v1/sessions", json={"agent_id": agent["id"], "agent_version": 1}),
    ):
        refused(response, 404, "agent_not_found")


def test_each_change_is_a_version_and_a_rollback_is_one_too(api):
    agent = create_agent(api, instruction="One.", thinking_enabled=False, sandbox={"env": {"A": "1"}, "setup": "true"})
    (first,) = versions(api, agent)
    second = revise(api, agent, version=1, name="Renamed", instruction="Two.", sandbox={"env": {"B": "2"}})
    assert (second["version"], second["name"], second["thinking_enabled"]) == (2, "Renamed", False)
    assert (second["sandbox"]["env"], second["sandbox"]["setup"]) == ({"B": "2"}, None)
    assert second["created_at"] == first["created_at"] < second["updated_at"]

    third = revise(api, agent, instruction=None, thinking_enabled=None, sandbox=None)
    assert settings_of(third) == settings_of(ok(api.get(f"/v1/agents/{create_agent(api)}")))
    fourth = revise(api, agent, restore_version=1)
    assert (fourth["version"], settings_of(fourth)) == (4, settings_of(first))
    fifth = revise(api, agent, restore_version=2, model_id=MESSAGES)
    assert settings_of(fifth) == settings_of(second) | {"model_id": MESSAGES}

    assert versions(api, agent) == [fifth, fourth, third, second, first]
    assert ok(api.get(f"/v1/agents/{agent}/versions/2")) == second
    assert ok(api.get(f"/v1/agents/{agent}")) == fifth == api.items("/v1/agents")[-1]
    for response in (
        api.get(f"/v1/agents/{agent}/versions/6"),
        api.patch(f"/v1/agents/{agent}", json={"restore_version": 6}),
        api.post("/v1/sessions", json={"agent_id": agent, "agent_version": 6}),
    ):
        refused(response, 404, "agent_version_not_found")


def test_a_patch_that_changes_nothing_makes_no_version(api):
    agent = create_agent(api, instruction="One.", tools=[LOOKUP])
    (first,) = versions(api, agent)
    for same in ({}, {"tools": [LOOKUP]}, {"memory": None}, {"restore_version": 1}, settings_of(first)):
        assert revise(api, agent, **same) == first, same
    assert versions(api, agent) == [first]


def test_of_racing_patches_one_wins_if_they_name_a_version_and_all_land_if_not(api):
    agent = create_agent(api)
    path = f"/v1/agents/{agent}"
    replies = at_once(lambda n: api.patch(path, json={"version": 1, "instruction": f"Racer {n}"}), range(4))
    (winner,) = (reply.json() for reply in replies if reply.is_success)
    for reply in (*(reply for reply in replies if reply.is_error), api.patch(path, json={"version": 3})):
        refused(reply, 409, "version_conflict")
    assert versions(api, agent)[0] == winner

    changes = [{"name": "Renamed"}, {"model_id": MESSAGES}, {"memory": True}, {"builtin_tools": []}]
    changes += [{"instruction": f"Wording {n}"} for n in range(6)]
    landed = at_once(lambda change: revise(api, agent, **change), changes)
    listed = versions(api, agent)
    assert [each["version"] for each in listed] == list(range(12, 0, -1))
    assert all(each in listed for each in landed)
    assert all(change.items() <= listed[0].items() for change in changes[:4])


INVALID = [
    {"name": ""},
    {"name": None},
    {"model_id": None},
    {"instruction": 5},
    {"builtin_tools": ["teleport"]},
    {"require_approval": ["Bash"]},
    {"tools": [LOOKUP, LOOKUP]},
    {"output_schema": {"type": "nonsense"}},
    {"skills": [unused_id("skill") for _ in range(11)]},
    {"metadata": {}},
    {"user": "ann"},
]


def test_invalid_settings_are_refused_and_leave_no_version(new_project):
    api = new_project(allowed_models=[CHAT])
    agent = create_agent(api, tools=[LOOKUP], require_approval=["lookup"])

    def attempts(fields):
        yield api.post("/v1/agents", json={"name": "test", "model_id": CHAT} | fields)
        yield api.patch(f"/v1/agents/{agent}", json=fields)

    for fields in INVALID:
        for response in attempts(fields):
            assert_invalid(response, next(iter(fields)))
    for response in attempts({"model_id": MESSAGES}):
        refused(response, 422, "unknown_model")
    bulky = LOOKUP | {"input_schema": {"type": "object", "description": "x" * 350_000}}
    for response in attempts({"tools": [bulky]}):
        refused(response, 413, "payload_too_large")
    # What is checked is the whole that results, and the rule would be left without its tool.
    assert_invalid(api.patch(f"/v1/agents/{agent}", json={"tools": []}), "require_approval")
    assert_invalid(api.post("/v1/sessions", json={"agent_id": agent, "tools": []}), "require_approval")
    assert [each["version"] for each in api.items("/v1/agents")] == [1]


@pytest.mark.parametrize("scope", ["mcp_servers:read", "skills:read", "credentials:read", "notes:read"])
def test_what_an_agent_names_needs_its_scope_to_save_restore_or_use(new_project, closed_port, scope):
    api = new_project(allow_hosts=["git.test"])
    settings = {
        "mcp_servers:read": {"mcp_servers": [register(api, "docs", f"http://127.0.0.1:{closed_port}/")]},
        "skills:read": {"skills": [api.upload_skill(SKILL)["id"]]},
        "credentials:read": {
            "sandbox": reaching("git.test", credentials=[add_credential(api, "git.test", "a secret")])
        },
        "notes:read": {"memory": True},
    }[scope]
    agent, emptied = create_agent(api, **settings), create_agent(api, **settings)
    revise(api, emptied, **dict.fromkeys(settings))

    def attempts(client):
        yield client.post("/v1/agents", json={"name": "test", "model_id": CHAT} | settings)
        yield client.post("/v1/sessions", json={"agent_id": agent, "user": "ann"})
        yield client.post("/v1/sessions", json={"agent_id": emptied, "agent_version": 1, "user": "ann"})
        yield client.patch(f"/v1/agents/{emptied}", json={"restore_version": 1})
        yield client.patch(f"/v1/agents/{emptied}", json=settings)

    base = ("agents:read", "agents:write", "sessions:write")
    lacking = api.with_scopes(*base)
    for response in attempts(lacking):
        assert refused(response, 403, "insufficient_scope")["details"] == {"required_scope": scope}
    ok(lacking.post("/v1/sessions", json={"agent_id": agent} | dict.fromkeys(settings)), 201)
    assert [response.status_code for response in attempts(api.with_scopes(*base, scope))] == [201, 201, 201, 200, 200]
