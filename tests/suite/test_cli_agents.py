"""Agents on the command line, kept in a TOML file."""

import pytest

from harness.client import ok
from harness.command import Command
from harness.config import CHAT
from harness.shapes import unused_id
from harness.versions import create_agent, revise

BARE = f'name = "客服"\nmodel_id = "{CHAT}"\n'
FULL = f'''{BARE}instruction = """
Be brief.
Be kind."""
require_approval = ["refund"]

[sandbox]
env = {{ B = "2", A = "1" }}

[[tools]]
name = "refund"
description = "Refunds an order."
input_schema = {{ type = "object", properties = {{ order = {{ type = "string" }}, cents = {{ type = "integer" }} }} }}
'''


@pytest.fixture
def myelin(api, tmp_path):
    return Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)


def written(myelin, document):
    (myelin.folder / "agent.toml").write_bytes(document.encode())
    return "agent.toml"


def apply(myelin, document):
    return myelin.json("agents", "apply", written(myelin, document))


def test_apply_makes_a_version_only_when_the_file_differs_from_the_agent(myelin, api):
    made = apply(myelin, FULL)
    agent = ok(api.get(f"/v1/agents/{made['id']}"))
    assert made == {"id": agent["id"], "name": "客服", "version": 1, "changed": True}
    assert (agent["instruction"], agent["sandbox"]["env"]) == ("Be brief.\nBe kind.", {"A": "1", "B": "2"})
    assert [each["name"] for each in agent["tools"]] == ["refund"]
    for same in (FULL, "\ufeff# From Windows\r\n" + FULL.replace("\n", "\r\n"), "memory = false\n" + FULL):
        assert apply(myelin, same) == made | {"changed": False}

    revise(api, agent["id"], thinking_enabled=False)
    assert apply(myelin, FULL) == made | {"version": 3}
    assert apply(myelin, BARE) == made | {"version": 4}
    (bare,) = api.items("/v1/agents")
    assert (bare["instruction"], bare["tools"], bare["require_approval"]) == (None, [], [])
    assert bare["sandbox"] == api.session(api.create_session())["sandbox"]


def test_apply_goes_by_the_id_and_does_not_guess_between_namesakes(myelin, api):
    first, _ = create_agent(api, name="客服"), create_agent(api, name="客服")
    assert "id" in myelin.run("agents", "apply", written(myelin, FULL), code=1).stderr
    myelin.run("agents", "apply", written(myelin, f'id = "{unused_id("agent")}"\n{FULL}'), code=1)
    renamed = apply(myelin, f'id = "{first}"\n' + FULL.replace("客服", "Support"))
    assert renamed == {"id": first, "name": "Support", "version": 2, "changed": True}
    assert [each["version"] for each in api.items("/v1/agents")] == [1, 2]


def test_a_bad_file_is_explained_and_changes_nothing(myelin, api):
    apply(myelin, FULL)
    before = api.items("/v1/agents")
    for document, cause in {
        BARE + 'instructions = "A slip."': "instructions",
        BARE + "instruction = ": "line 3",
        f'model_id = "{CHAT}"': "name",
        'name = "客服"': "model_id",
    }.items():
        assert cause in myelin.run("agents", "apply", written(myelin, document), code=1).stderr
    assert "absent.toml" in myelin.run("agents", "apply", "absent.toml", code=1).stderr
    assert api.items("/v1/agents") == before


def test_agents_are_shown_rolled_back_and_deleted(myelin, api):
    agent = create_agent(api, name="Support", instruction="One.")
    revise(api, agent, instruction="Two.")
    restored = myelin.json("agents", "rollback", agent, "1")
    assert (restored["version"], restored["instruction"]) == (3, "One.")
    assert myelin.json("agents", "list") == [myelin.json("agents", "get", agent)] == [restored]
    assert myelin.json("agents", "versions", agent) == api.items(f"/v1/agents/{agent}/versions")
    table = myelin.run("agents", "list").stdout
    assert agent in table and "Support" in table and "{" not in table
    myelin.run("agents", "delete", agent)
    assert api.items("/v1/agents") == []


def test_chat_and_a_new_session_take_an_agent_and_override_nothing_unasked(myelin, api, model):
    agent = create_agent(api, model_id="messages", instruction="Wording one.", thinking_enabled=False)
    revise(api, agent, instruction="Wording two.")
    flags = ("--agent", agent, "--agent-version", "1", "--user", "ann", "--memory")
    made = myelin.json("sessions", "create", *flags)
    assert "Done." in myelin.run("chat", *flags, "Hello").stdout
    expected = {"agent_id": agent, "agent_version": 1, "user": "ann", "memory": True, "model_id": "messages"}
    expected |= {"instruction": "Wording one.", "thinking_enabled": False}
    assert [session | expected for session in api.items("/v1/sessions")] == api.items("/v1/sessions")
    assert made == made | expected and "memory" in model.requests[0].tool_names

    revise(api, agent, memory=True)
    myelin.run("chat", "--agent", agent, "--user", "ann", "Hello")
    assert "Wording two." in model.requests[1].system and "memory" in model.requests[1].tool_names
