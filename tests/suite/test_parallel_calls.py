"""Calls of one step that run together: which do, in what order they are told, and how they stop and resume."""

import pytest

from harness.agent import LOOKUP, Agent, Sleeper, delivered
from harness.config import FORMATS
from harness.parallel import AT_ONCE, MCP_AT_ONCE, HeldTools, Latch, crew, results_of, task
from harness.replies import Gate, Reply, Usage, bash, text, tool
from harness.waiting import until

SHARED_LOOKUP = LOOKUP | {"sub_agents": True}


@pytest.fixture
def held():
    with HeldTools() as server:
        yield server


def wait_for_result(agent, call):
    def stored():
        return [e for e in agent.api.events(agent.id) if e["type"] == "agent.tool_result" and e["call_id"] == call.id]

    return until(stored, f"the result of {call.name}")[0]


def told(request):
    return [(result.call_id, result.content.strip()) for result in request.tool_results]


def needs(turn):
    assert turn.end["type"] == "turn.waiting", turn.end
    return {call["call_id"]: call["needs"] for call in turn.end["calls"]}


@pytest.mark.parametrize("model_id", FORMATS)
def test_results_are_stored_as_they_finish_and_told_in_the_calls_order(api, model, held, model_id):
    agent, child, gate = Agent(api, model, model_id, **held.settings(api)), model.branch(), Gate()
    child.reply(gate, text("report"))
    agent.shell("echo noted > note")
    calls = [held.call("look", "a"), task(child), held.call("look", "b"), tool("read_file", {"path": "note"})]
    agent.start(*calls)
    held.wait_held("a", "b")
    gate.wait_reached()
    wait_for_result(agent, calls[3])
    for position, opened in (2, held.gates["b"]), (1, gate), (0, held.gates["a"]):
        opened.release()
        wait_for_result(agent, calls[position])

    ids = [call.id for call in calls]
    assert list(results_of(agent.finish())) == ids[::-1]
    expected = list(zip(ids, ["a", "report", "b", "noted"], strict=True))
    assert told(model.requests[-1])[1:] == expected
    api.assert_usable(agent.id)
    assert told(model.requests[-1])[1:] == expected


def test_a_call_that_may_change_something_runs_alone_and_in_order(api, model, held):
    agent, latch = Agent(api, model, **held.settings(api)), Latch()
    first = [held.call("look", "a"), held.call("look", "b")]
    changes = [held.call("change", "c"), held.call("change", "d"), bash(latch.wait)]
    agent.start(*first, *changes, held.call("look", "e"), held.call("look", "f"))
    held.wait_held("a", "b")
    held.release("b")
    wait_for_result(agent, first[1])
    assert sorted(held.labels) == ["a", "b"]
    for done, following in ("a", "c"), ("c", "d"):
        held.release(done)
        held.wait_held(following)
        assert (held.labels[-1], latch.count()) == (following, 0)
    held.release("d")
    latch.wait_running()
    assert held.labels[2:] == ["c", "d"]
    latch.release()
    held.wait_held("e", "f")
    held.release("e", "f")
    assert agent.finish().answer == "Done."


def test_a_read_sees_the_writes_before_it_and_none_after(api, model):
    def read():
        return tool("read_file", {"path": "f"})

    write = tool("write_file", {"path": "f", "content": "one"})
    edit = tool("edit_file", {"path": "f", "old_text": "one", "new_text": "two"})
    Agent(api, model).results(write, read(), read(), edit, read(), read(), bash("printf three > f"), read())
    contents = [content for _, content in told(model.requests[1])]
    assert [contents[position] for position in (1, 2, 4, 5, 7)] == ["one", "one", "two", "two", "three"]


@pytest.mark.parametrize(("sub_agents", "looks", "most"), [(AT_ONCE, MCP_AT_ONCE, AT_ONCE), (0, AT_ONCE, MCP_AT_ONCE)])
def test_only_so_many_requests_and_calls_are_under_way(api, model, held, sub_agents, looks, most):
    agent, (children, tasks) = Agent(api, model, **held.settings(api)), crew(model, sub_agents)
    gates = [child.hold() for child in children]
    agent.start(*tasks, *(held.call("look", str(number)) for number in range(looks)))
    gates += held.gates.values()

    def under_way():
        return [gate for gate in gates if gate.reached.is_set() and not gate.released.is_set()]

    for left in range(len(gates), 0, -1):
        until(lambda left=left: len(under_way()) >= min(left, most), "every free place to be taken")
        assert api.session(agent.id)["status"] == "RUNNING"
        assert len(under_way()) == min(left, most)
        under_way()[0].release()
    assert [result["is_error"] for result in results_of(agent.finish()).values()] == [False] * len(gates)


def test_more_sub_agents_than_places_may_each_have_sub_agents(api, model):
    children, tasks = crew(model, AT_ONCE + 2)
    for child in children:
        child.reply(*crew(model, 2)[1])
    results = Agent(api, model).results(*tasks)
    assert [result["content"] for result in results] == ["Done."] * 3 * len(children)


def test_a_sub_agent_that_fails_leaves_its_siblings_at_work(api, model):
    agent, ((failing, working), tasks) = Agent(api, model), crew(model, 2)
    failing.fail(400, "The request was refused.")
    gate = working.hold()
    agent.start(*tasks)
    assert wait_for_result(agent, tasks[0])["is_error"]
    gate.release()
    assert results_of(agent.finish())[tasks[1].id]["content"] == "Done."


def test_a_retry_in_one_sub_agent_repeats_nothing_of_another(api, model):
    agent, ((retrying, working), tasks) = Agent(api, model), crew(model, 2)
    retrying.fail(503, headers={"Retry-After": "0"})
    gate = working.hold(text("Half. "))
    agent.start(*tasks)
    assert wait_for_result(agent, tasks[0])["content"] == "Done."
    gate.release()
    assert results_of(agent.finish())[tasks[1].id]["content"] == "Half. Done."
    assert (len(retrying.requests), len(working.requests)) == (2, 1)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_kill_with_three_calls_in_flight_repeats_none(deploy, config, new_project, model, held, model_id):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    agent = Agent(api, model, model_id, **held.settings(api))
    calls = [*(held.call("look", label) for label in "abcd"), held.call("change", "after")]
    held.release("c", "after")
    agent.start(*calls)
    held.wait_held(*"abd")
    wait_for_result(agent, calls[2])
    own.kill_worker()

    results = results_of(agent.finish())
    assert sorted(held.labels) == ["a", "after", "b", "c", "d"]
    assert [results[call.id]["is_error"] for call in calls] == [True, True, False, True, False]
    assert ["duration_ms" in results[call.id] for call in calls] == [False, False, True, False, True]
    assert [call_id for call_id, _ in told(model.requests[1])] == [call.id for call in calls]
    assert ["interrupted" in content for _, content in told(model.requests[1])] == [True, True, False, True, False]
    api.assert_usable(agent.id)


@pytest.mark.parametrize("model_id", FORMATS)
def test_after_a_kill_each_sub_agent_goes_on_from_its_own_last_step(deploy, config, new_project, model, held, model_id):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    agent, (children, tasks) = Agent(api, model, model_id, **held.settings(api)), crew(model, 4)
    finished, in_model, in_call, in_command = children
    sleeper = Sleeper()
    in_model.reply(held.call("change", "one"))
    in_model.reply(held.call("change", "two"))
    gate = in_model.hold(text("Lost with the worker"))
    in_call.reply(held.call("change", "held"))
    in_command.reply(bash(sleeper.command))
    held.release("one", "two")
    agent.start(*tasks)
    wait_for_result(agent, tasks[0])
    gate.wait_reached()
    held.wait_held("held")
    sleeper.wait_running()
    own.kill_worker()

    turn = agent.finish()
    assert [results_of(turn)[call.id]["content"] for call in tasks] == ["Done."] * 4
    assert sorted(held.labels) == ["held", "one", "two"]
    assert [len(child.requests) for child in children] == [1, 4, 2, 2]
    assert in_model.requests[3].messages == in_model.requests[2].messages
    for child in in_call, in_command:
        ((_, content),) = told(child.requests[1])
        assert "interrupted" in content
    sleeper.wait_gone()
    api.assert_usable(agent.id)


def test_sub_agents_lose_and_repeat_nothing_over_hand_offs(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    agent, (children, tasks) = Agent(api, model), crew(model, 3)
    for number, child in enumerate(children):
        child.then(*(Reply(bash(f"echo {step} >> outputs/{number}")) for step in range(2)))
    turn = agent.turn(*tasks)
    assert (turn.answer, turn.of("turn.retrying")) == ("Done.", [])
    assert delivered(api, turn) == {str(number): b"0\n1\n" for number in range(3)}
    assert [len(child.requests) for child in children] == [3, 3, 3]


def test_a_hand_off_lets_the_calls_in_flight_finish(deploy, config, new_project, model, held):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    agent = Agent(api, model, **held.settings(api))
    calls = [held.call("look", label) for label in "abc"]
    agent.start(*calls)
    until(lambda: held.labels, "a call to arrive")
    held.release(*"abc")
    assert agent.finish().answer == "Done."
    assert sorted(held.labels) == [content for _, content in told(model.requests[1])] == list("abc")


@pytest.mark.parametrize("model_id", FORMATS)
def test_one_wait_has_the_calls_of_every_sub_agent(api, model, model_id):
    agent = Agent(api, model, model_id, tools=[SHARED_LOOKUP], require_approval=["bash"])
    children, tasks = crew(model, 4)
    approved, denied, asked = bash("echo yes >> outputs/log"), bash("touch outputs/no"), tool("lookup")
    late = Gate()
    children[0].reply(approved)
    children[1].reply(denied)
    children[2].reply(late, asked)
    children[3].reply(tool("write_file", {"path": "free", "content": "x"}))
    agent.start(*tasks)
    wait_for_result(agent, tasks[3])
    assert api.session(agent.id)["pending_calls"] == []
    assert approved.id not in str(api.events(agent.id)), "a call was shown before it could be answered"
    late.release()

    expected = {approved.id: "approval", denied.id: "approval", asked.id: "result"}
    assert needs(agent.finish()) == expected
    assert {call["call_id"]: call["needs"] for call in api.session(agent.id)["pending_calls"]} == expected
    answers = [agent.answer(asked, "Ada"), agent.decide(denied, False, reason="No."), agent.decide(approved, True)]
    assert [answer["resumed"] for answer in answers] == [False, False, True]
    turn = agent.finish()
    assert (turn.types.count("turn.waiting"), delivered(api, turn)) == (1, {"log": b"yes\n"})
    assert [len(child.requests) for child in children] == [2, 2, 2, 2]
    assert told(children[2].requests[1]) == [(asked.id, "Ada")]
    assert told(model.requests[1]) == [(call.id, "Done.") for call in tasks]


def start_with_one_waiting(agent, *replies, **message):
    """Starts two sub-agents: one asks the client, and only then does the other give these replies."""
    (asking, other), tasks = crew(agent.model, 2)
    asked, gate = tool("lookup"), Gate()
    asking.reply(asked, usage=Usage(1000, 1))
    other.reply(gate, bash("true"), usage=Usage(0, 1))
    other.then(*replies)
    agent.model.reply(*tasks, usage=Usage(0, 1))
    agent.api.send_message(agent.id, **message)
    asking.wait_for_requests(1)
    gate.release()
    return asking, asked


def test_a_waiting_sub_agents_reply_is_paid_for_when_the_turn_is_cancelled(api, model):
    agent, gate = Agent(api, model, tools=[SHARED_LOOKUP]), Gate()
    start_with_one_waiting(agent, Reply(gate))
    gate.wait_reached()
    api.cancel(agent.id)
    end = agent.finish().end
    assert end["type"] == "turn.cancelled" and end["usage"]["input_tokens"] >= 1000
    api.assert_usable(agent.id)


def test_a_waiting_sub_agent_is_not_asked_again_when_its_sibling_hands_off(deploy, config, new_project, model):
    agent = Agent(new_project(deploy(config.but(limits={"handoff_after_seconds": 0}))), model, tools=[SHARED_LOOKUP])
    asking, asked = start_with_one_waiting(agent, Reply(bash("echo again")))
    assert set(needs(agent.finish())) == {asked.id}
    agent.answer(asked, "Ada")
    assert (agent.finish().answer, len(asking.requests)) == ("Done.", 2)


def test_a_waiting_sub_agents_tokens_count_against_its_siblings(api, model):
    agent = Agent(api, model, tools=[SHARED_LOOKUP])
    start_with_one_waiting(agent, max_tokens=500)
    end = agent.finish().end
    assert (end["stop_reason"], end["usage"]["input_tokens"]) == ("max_tokens", 1000)
    api.assert_usable(agent.id)


def test_a_command_after_waiting_sub_agents_runs_only_when_they_have_finished(api, model):
    agent, (children, tasks) = Agent(api, model, tools=[SHARED_LOOKUP]), crew(model, 2)
    first, other, second = (tool("lookup") for _ in range(3))
    children[0].then(Reply(first), Reply(second), Reply(bash("echo child >> outputs/log")))
    children[1].reply(other)
    assert set(needs(agent.turn(*tasks, bash("echo parent >> outputs/log")))) == {first.id, other.id}
    for call in first, other:
        agent.answer(call, "Ada")
    assert set(needs(agent.finish())) == {second.id}
    agent.answer(second, "Bob")
    assert delivered(api, agent.finish()) == {"log": b"child\nparent\n"}


@pytest.mark.parametrize("model_id", FORMATS)
def test_sub_agents_whose_provider_gives_one_call_id_are_answered_apart(api, model, model_id):
    agent, (children, tasks) = Agent(api, model, model_id, require_approval=["bash"]), crew(model, 2)
    gates = [Gate(), Gate()]
    for number, child in enumerate(children):
        child.reply(tool("bash", {"command": f"echo {number} | tee outputs/{number}"}, id="call_0"), gates[number])
    agent.start(*tasks)
    for gate in gates:
        gate.wait_reached()
    for gate in gates:
        gate.release()

    waiting = agent.finish()
    ids = {call.get("parent_call_id"): call["call_id"] for call in waiting.of("agent.tool_call")}
    denied, approved = (tool("bash", id=ids[call.id]) for call in tasks)
    assert denied.id != approved.id and set(needs(waiting)) == {denied.id, approved.id}
    assert not agent.decide(approved, True)["resumed"]
    agent.decide(denied, False, reason="Not this one.")
    assert delivered(api, agent.finish()) == {"1": b"1\n"}
    assert "Not this one." in told(children[0].requests[1])[0][1]
    assert told(children[1].requests[1])[0][1] == "1"


@pytest.mark.parametrize("max_steps", [2, 3, 6, 11])
def test_sub_agents_together_never_exceed_max_steps(api, model, max_steps):
    agent, (children, tasks) = Agent(api, model), crew(model, 5)
    for child in children:
        child.fallback = lambda request: Reply(bash(f"echo {len(request.messages)}"))
    turn = agent.turn(*tasks, max_steps=max_steps)
    assert sum(len(script.requests) for script in (model, *children)) == len(turn.of("agent.step")) == max_steps
    assert (turn.answer, len(model.requests)) == ("Done.", 2), "the last step is kept for the parent's answer"
    api.assert_usable(agent.id)


def test_max_tokens_counts_the_replies_that_were_under_way_and_starts_no_more(api, model):
    agent, (children, tasks) = Agent(api, model), crew(model, 3)
    gates = [Gate() for _ in children]
    for child, gate in zip(children, gates, strict=True):
        child.reply(gate, bash("true"), usage=Usage(900, 100))
    model.reply(*tasks, usage=Usage(90, 10))
    api.send_message(agent.id, max_tokens=500)
    for gate in gates:
        gate.wait_reached()
    for gate in gates:
        gate.release()
    end = agent.finish().end
    assert (end["stop_reason"], end["usage"]["input_tokens"]) == ("max_tokens", 2790)
    assert [len(script.requests) for script in (model, *children)] == [1, 1, 1, 1]
    api.assert_usable(agent.id)


@pytest.mark.parametrize("model_id", FORMATS)
def test_cancel_stops_every_sub_agent_whatever_it_is_doing(api, model, held, model_id):
    agent = Agent(api, model, model_id, tools=[SHARED_LOOKUP], **held.settings(api))
    (children, tasks), sleeper, asked = crew(model, 5), Sleeper(), tool("lookup")
    gate = children[0].hold(text("Half"))
    children[1].reply(bash(sleeper.command))
    children[2].reply(bash(sleeper.command))
    children[3].reply(held.call("look", "held"))
    children[4].reply(asked)
    agent.start(*tasks, held.call("change", "never"))
    gate.wait_reached()
    sleeper.wait_running(2)
    held.wait_held("held")
    children[4].wait_for_requests(1)
    api.cancel(agent.id)

    turn = agent.finish()
    assert turn.end["type"] == "turn.cancelled"
    gate.wait_hung_up()
    sleeper.wait_gone()
    api.assert_usable(agent.id)
    assert (held.labels, [len(child.requests) for child in children]) == (["held"], [1] * 5)


def test_cancel_ends_a_wait_of_several_sub_agents(api, model):
    agent, (children, tasks) = Agent(api, model, require_approval=["bash"]), crew(model, 3)
    calls = [bash("touch outputs/ran") for _ in children]
    for child, call in zip(children, calls, strict=True):
        child.reply(call)
    assert len(needs(agent.turn(*tasks))) == 3
    agent.decide(calls[0], True)
    assert api.cancel(agent.id)["status"] == "CANCELLED"
    assert api.session(agent.id)["pending_calls"] == []
    turn = api.run_turn(agent.id)
    assert (turn.answer, turn.of("agent.file")) == ("Done.", [])
