"""The `task` tool: a child conversation in the same workspace."""

import pytest

from harness.agent import LOOKUP, Agent, Sleeper, delivered
from harness.client import ok, refused
from harness.config import FORMATS
from harness.replies import Reply, Usage, bash, text, thinking, tool
from harness.shapes import usage_of
from harness.sse import plot


@pytest.fixture
def child(model):
    return model.branch()


def task(script):
    return tool("task", {"prompt": f"Do your part. {script.marker}"})


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_child_shares_the_workspace_and_shows_only_its_calls(api, model, child, model_id):
    agent = Agent(api, model, model_id)
    delegated, inner = task(child), bash("cp note outputs/copy")
    child.reply(thinking("A private thought."), text("A private remark."), inner)
    child.reply(text("Copied it."))
    agent.start(bash("echo shared > note"), delegated, content="The user's own words")
    with api.follow(agent.id) as stream:
        assert "private" not in str(stream.drain())

    turn = agent.finish()
    nested = [(e["type"], e["call_id"], e["parent_call_id"]) for e in plot(turn.events) if "parent_call_id" in e]
    assert nested == [("agent.tool_call", inner.id, delegated.id), ("agent.tool_result", inner.id, delegated.id)]
    assert turn.of("agent.tool_result")[-1]["content"] == "Copied it."
    assert delivered(api, turn) == {"copy": b"shared\n"}
    assert "The user's own words" not in child.requests[0].dump
    api.assert_usable(agent.id)
    assert "private" not in model.requests[-1].dump


def test_a_child_is_unlisted_and_is_deleted_with_its_parent(api, model, child):
    agent = Agent(api, model)
    agent.result(task(child))
    assert [session["id"] for session in api.items("/v1/sessions")] == [agent.id]
    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)
    assert api.items("/v1/sessions") == []
    refused(api.get(f"/v1/sessions/{agent.id}/events"), 404, "session_not_found")


def test_each_child_starts_afresh(api, model, child):
    child.then(Reply(text("The first report.")), Reply(text("The second report.")))
    model.then(Reply(task(child)), Reply(task(child)))
    results = api.run_turn(api.create_session()).results
    assert [result["content"] for result in results] == ["The first report.", "The second report."]
    assert len(child.requests[1].messages) == 1


def test_a_childs_tokens_count_towards_the_turn(api, model, child):
    model.reply(task(child), usage=Usage(100, 1, 10))
    child.reply(text("Found."), usage=Usage(200, 2, 20))
    model.reply(text("Done."), usage=Usage(400, 4, 40))
    usage = api.run_turn(api.create_session()).end["usage"]
    assert usage == usage_of(700, 7, cached=70)


def test_nesting_ends_at_the_third_level(api, model):
    second, third, fourth = (model.branch() for _ in range(3))
    second.reply(task(third))
    third.reply(task(fourth))
    results = Agent(api, model).results(task(second))
    assert [result["is_error"] for result in results] == [True, False, False]
    assert ["task" in script.requests[0].tool_names for script in (model, second, third)] == [True, True, False]
    assert fourth.requests == []


def test_a_child_whose_model_refuses_leaves_a_usable_session(api, model, child):
    agent = Agent(api, model)
    child.fail(400, "The request was refused.")
    turn = agent.turn(task(child))
    assert "The request was refused." in str(turn.events)
    api.assert_usable(agent.id)


def test_cancel_stops_a_childs_command(api, model, child):
    agent, sleeper = Agent(api, model), Sleeper()
    child.reply(bash(sleeper.command))
    agent.start(task(child))
    sleeper.wait_running()
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    sleeper.wait_gone()
    api.assert_usable(agent.id)
    assert len(child.requests) == 1


def test_cancel_stops_a_childs_model(api, model, child):
    agent, gate = Agent(api, model), child.hold(text("A private half"))
    agent.start(task(child))
    gate.wait_reached()
    api.cancel(agent.id)
    gate.wait_hung_up()
    turn = agent.finish()
    assert (turn.end["type"], turn.of("agent.message")) == ("turn.cancelled", [])
    api.assert_usable(agent.id)


def test_a_child_resumes_after_each_hand_off(deploy, config, new_project, model, child):
    agent = Agent(new_project(deploy(config.but(limits={"handoff_after_seconds": 0}))), model)
    child.then(Reply(bash("echo 1 >> log")), Reply(bash("echo 2 >> log")), Reply(text("Logged.")))
    assert agent.results(task(child))[-1]["content"] == "Logged."
    assert (len(model.requests), len(child.requests)) == (2, 3)
    assert agent.shell("cat log") == "1\n2"


def test_a_child_resumes_from_its_last_step_after_a_kill(deploy, config, new_project, model, child):
    own = deploy(config.but(limits={"lease_seconds": 2, "sweep_seconds": 1}))
    agent, first = Agent(new_project(own), model), bash("echo step one")
    child.reply(first)
    gate = child.hold()
    child.reply(text("Resumed."))
    agent.start(task(child))
    gate.wait_reached()
    own.kill_worker()

    results = agent.finish().of("agent.tool_result")
    assert [result["content"].strip() for result in results] == ["step one", "Resumed."]
    assert [result.call_id for result in child.requests[-1].tool_results] == [first.id]


def test_a_child_cannot_get_round_an_approval(api, model, child):
    agent, denied = Agent(api, model, require_approval=["bash"]), bash("touch outputs/ran")
    child.reply(denied)
    assert agent.turn(task(child)).end["calls"] == [{"call_id": denied.id, "needs": "approval"}]
    agent.decide(denied, False, reason="Not from a helper either.")

    turn = agent.finish()
    assert (turn.answer, turn.of("agent.file")) == ("Done.", [])
    assert "Not from a helper either." in child.requests[1].tool_results[0].content


def test_a_child_can_use_the_clients_tools(api, model, child):
    agent, call = Agent(api, model, tools=[LOOKUP | {"sub_agents": True}]), tool("lookup")
    child.reply(call)
    assert agent.turn(task(child)).end["calls"] == [{"call_id": call.id, "needs": "result"}]
    agent.answer(call, "Ada")
    assert agent.finish().answer == "Done."
    assert child.requests[1].tool_results[0].content == "Ada"
