"""Skills that a session or its agent offers in every turn."""

from harness.agent import Agent, warnings
from harness.client import ok, refused
from harness.config import CHAT
from harness.conversation import fork
from harness.replies import bash
from harness.shapes import assert_invalid, unused_id
from harness.versions import create_agent, revise, session_on


def skill(api, name, body="Follow it."):
    return api.upload_skill(f"---\nname: {name}\ndescription: All about {name}.\n---\n{body}\n".encode())["id"]


def test_they_are_listed_in_every_turn_and_in_place_once_the_sandbox_opens(api, model):
    skills = [skill(api, "reports"), skill(api, "refunds")]
    agent = Agent(api, model, skills=skills)
    assert api.session(agent.id)["skills"] == skills
    assert api.run_turn(agent.id).events[0]["skills"] == []
    assert agent.shell("ls skills").split() == ["refunds", "reports"]
    assert agent.shell("ls skills", skills=[skill(api, "extra")]).split() == ["extra", "refunds", "reports"]
    assert agent.fork().shell("ls skills").split() == ["refunds", "reports"]
    for request in model.requests:
        assert "All about reports." in request.system and "/workspace/skills/refunds" in request.system


def test_they_start_no_sandbox(api, model):
    # A set-up that fails is reported by any turn that opens the sandbox.
    agent = Agent(api, model, skills=[skill(api, "reports")], sandbox={"setup": "exit 1"})
    assert warnings(api.run_turn(agent.id)) == []
    assert warnings(agent.turn(bash("true"))) == ["setup_failed"]


def test_a_messages_skill_of_the_same_name_wins_for_its_turn(api, model):
    agent, last_line = Agent(api, model, skills=[skill(api, "reports", "Standing")]), "tail -n 1 skills/reports/*"
    assert agent.shell(last_line) == "Standing"
    assert agent.shell(last_line, skills=[skill(api, "reports", "Sent")]) == "Sent"
    assert agent.shell(last_line) == "Standing"


def test_a_deleted_one_is_a_warning_and_the_others_stay(api, model):
    gone, kept = skill(api, "gone"), skill(api, "kept")
    agent = Agent(api, model, skills=[gone, kept])
    agent.shell("true")
    ok(api.delete(f"/v1/skills/{gone}"), 204)
    turn = agent.turn(bash("ls skills"))
    assert (warnings(turn), turn.results[0]["content"].split()) == (["skill_missing"], ["kept"])
    assert "All about gone." not in model.requests[-1].system
    api.assert_usable(fork(api, agent.id))


def test_a_new_version_of_an_agent_swaps_them(api, model):
    agent = create_agent(api, skills=[skill(api, "old")])
    session = session_on(api, agent)
    for name in ("old", "new"):
        model.reply(bash("ls skills"))
        assert api.run_turn(session).results[0]["content"].split() == [name]
        revise(api, agent, skills=[skill(api, "new")])
    assert "All about old." not in model.requests[-1].system


def test_the_setting_is_checked(api):
    def create(client=api, **settings):
        return client.post("/v1/sessions", json={"model_id": CHAT} | settings)

    skills = [skill(api, f"skill-{n}") for n in range(11)]
    ok(create(skills=skills[:10], builtin_tools=["read_file"]), 201)
    assert_invalid(create(skills=skills), "skills")
    assert_invalid(create(skills=[skills[0], skill(api, "skill-0")]), "skills")
    for tools in ([], ["task"]):
        assert_invalid(create(skills=skills[:1], builtin_tools=tools), "skills")
    refused(create(skills=[unused_id("skill")]), 404, "skill_not_found")
    error = refused(create(api.with_scopes("sessions:write"), skills=skills[:1]), 403, "insufficient_scope")
    assert error["details"] == {"required_scope": "skills:read"}
