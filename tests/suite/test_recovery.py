"""Workers that die, pause, stop or hand their turn on."""

import os
import signal
import time

import pytest

from harness.client import ok
from harness.config import FORMATS
from harness.counting import HELD, CountingTool
from harness.replies import Gate, Reply, Usage, text, thinking, tool
from harness.shapes import usage_of
from harness.sse import TERMINAL
from harness.waiting import until

LEASE_SECONDS = 2
NEVER_EXPIRES = {"lease_seconds": 600}


@pytest.fixture
def counter():
    with CountingTool() as server:
        yield server


@pytest.fixture
def short_lease(config):
    return config.but(limits={"lease_seconds": LEASE_SECONDS})


def outlast_leases(count):
    # That a lease is renewed, or runs out, is all that these tests are about, and nothing outside signals it.
    time.sleep(count * LEASE_SECONDS)


def assert_ended_once(api, session, end_type):
    api.settled(session)
    turn = api.finish(session)
    assert [kind for kind in turn.types if kind in TERMINAL] == [end_type] == turn.types[-1:], turn.end
    assert turn.events == api.events(session, turn_id=turn.id)
    return turn


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_turn_goes_on_from_its_last_stored_step(deploy, new_project, short_lease, model, counter, model_id):
    own = deploy(short_lease)
    api = new_project(own)
    model.reply(thinking("Count first."), counter.call("once"), usage=Usage(100, 10))
    model.hold(text("Lost with the worker"))
    model.reply(text("Recovered."), usage=Usage(200, 20))
    session = counter.create_session(api, model_id=model_id)
    api.send_message(session)
    with api.follow(session) as before:
        before.until("agent.message.delta")
    own.kill_worker()
    with api.follow(session, before.frames[-1].id) as after:
        after.drain()

    turn = assert_ended_once(api, session, "turn.completed")
    assert [frame.data for frame in before.frames + after.frames if not frame.is_delta] == turn.events
    assert (after.frames[0].event, after.frames[0].data["reason"]) == ("turn.retrying", "worker_lost")
    assert [message["content"] for message in turn.of("agent.message")] == ["Recovered."]
    assert turn.types.count("turn.started") == 1
    assert turn.end["usage"] == usage_of(300, 30)
    assert counter.runs == ["once"]
    assert len(model.requests) == 3 and model.requests[2].messages == model.requests[1].messages
    api.assert_usable(session)


def test_a_tool_that_may_have_run_is_not_run_again(deploy, new_project, short_lease, model, counter):
    own = deploy(short_lease)
    api = new_project(own)
    model.reply(counter.call("before"), counter.call(HELD), counter.call("after"))
    session = counter.create_session(api)
    api.send_message(session)
    counter.wait_held()
    own.kill_worker()
    turn = assert_ended_once(api, session, "turn.completed")
    assert counter.runs == ["before", HELD, "after"]
    assert [result["is_error"] for result in turn.of("agent.tool_result")] == [False, True, False]
    assert "interrupted" in model.requests[1].tool_results[1].content
    api.assert_usable(session)


def test_a_turn_that_loses_every_worker_fails_once_and_frees_all(deploy, new_project, short_lease, model):
    own = deploy(short_lease.but(limits={"worker_attempts": 2}))
    api = new_project(own, max_running_turns=1)
    gates, session = [model.hold(), model.hold()], api.create_session()
    api.send_message(session)
    for gate in gates:
        gate.wait_reached()
        own.kill_worker()
    assert assert_ended_once(api, session, "turn.failed").end["error"]["type"] == "worker_lost"
    assert (api.session(session)["status"], len(model.requests)) == ("FAILED", 2)
    api.assert_usable(session)
    ok(api.delete(f"/v1/sessions/{session}"), 204)


def test_cancel_ends_a_dead_workers_turn(deploy, new_project, config, model, env_kind):
    own = deploy(config)
    api = new_project(own, max_running_turns=1)
    gate, session = model.hold(), api.create_session()
    # A restarted `myelin serve` takes the turn over at once, and may ask the model again before the cancel comes.
    retry = model.hold()
    api.send_message(session)
    gate.wait_reached()
    own.kill_worker()
    api.cancel(session)
    until(lambda: api.session(session)["status"] == "CANCELLED", "the promised 20 s, on the default lease", timeout=20)
    assert_ended_once(api, session, "turn.cancelled")
    assert len(model.requests) <= (2 if env_kind == "serve" else 1)
    retry.release()
    api.assert_usable(session)


def test_a_step_of_three_leases_is_not_taken_over(deploy, new_project, short_lease, model, counter):
    api = new_project(deploy(short_lease))
    in_tool, in_model = model.branch(), model.branch()
    in_tool.reply(counter.call(HELD))
    gate = in_model.hold()
    sessions = [counter.create_session(api), api.create_session()]
    sent = [
        api.send_message(session, script.marker) for session, script in zip(sessions, [in_tool, in_model], strict=True)
    ]
    counter.wait_held()
    gate.wait_reached()
    outlast_leases(3)
    assert [api.session(session)["updated_at"] for session in sessions] == [event["created_at"] for event in sent]
    counter.release()
    gate.release()
    for session in sessions:
        assert "turn.retrying" not in assert_ended_once(api, session, "turn.completed").types
        api.assert_usable(session)
    assert counter.runs == [HELD]


def test_a_server_paused_past_its_lease_answers_once(serve, new_project, short_lease, model):
    server = serve(short_lease)
    api = new_project(server)
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    server.send_signal(signal.SIGSTOP)
    gate.release()
    outlast_leases(1.5)
    server.send_signal(signal.SIGCONT)
    turn = assert_ended_once(api, session, "turn.completed")
    assert [message["content"] for message in turn.of("agent.message")] == ["Done."]
    api.assert_usable(session)


@pytest.mark.lambda_only
def test_a_paused_worker_that_wakes_changes_nothing(deploy, new_project, short_lease, model, counter):
    own = deploy(short_lease)
    api = new_project(own)
    stale, session = Gate(), counter.create_session(api)
    model.reply(text("From the first worker. "), stale, text("Too late."), counter.call("stale"))
    successor = model.hold(text("From the second. "))
    api.send_message(session)
    stale.wait_reached()

    def busy_workers():
        return {process["pid"] for process in own.function("worker")["processes"] if process["busy"]}

    paused = busy_workers()
    for pid in paused:
        os.kill(pid, signal.SIGSTOP)
    try:
        stale.release()
        successor.wait_reached()
    finally:
        for pid in paused:
            os.kill(pid, signal.SIGCONT)
    until(lambda: not paused & busy_workers(), "the first worker to give up")
    successor.release()
    turn = assert_ended_once(api, session, "turn.completed")
    assert [message["content"] for message in turn.of("agent.message")] == ["From the second. Done."]
    with api.follow(session) as stream:
        assert "Too late" not in str(stream.drain())
    assert counter.runs == []
    api.assert_usable(session)


def test_a_turn_survives_twenty_hand_offs(deploy, new_project, config, model, counter):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0} | NEVER_EXPIRES)))
    labels = [f"step {n}" for n in range(20)]
    for label in labels:
        model.reply(counter.call(label), usage=Usage(10, 1))
    model.reply(text("Done."), usage=Usage(10, 1))
    session = counter.create_session(api)
    turn = api.run_turn(session)
    steps = ["agent.tool_call", "agent.tool_result"] * 20
    assert turn.types == ["user.message", "turn.started", *steps, "agent.message", "turn.completed"]
    assert (counter.runs, len(model.requests), turn.end["usage"]["input_tokens"]) == (labels, 21, 210)
    api.assert_usable(session)


def test_a_turn_that_hands_off_for_ever_is_ended(deploy, new_project, config, model):
    own = deploy(config.but(limits={"handoff_after_seconds": 0, "max_handoffs": 3}))
    api = new_project(own, max_running_turns=1)
    model.then(*(Reply(tool("unknown_tool")) for _ in range(4)))
    session = api.create_session()
    api.send_message(session)
    assert assert_ended_once(api, session, "turn.failed").end["error"]["type"] == "turn_too_long"
    api.assert_usable(session)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_clean_stop_hands_turns_over_without_waiting_for_the_lease(serve, new_project, config, model, stop):
    server = serve(config.but(limits={"worker_attempts": 1} | NEVER_EXPIRES))
    api = new_project(server)
    gate, session = Gate(), api.create_session()
    model.reply(text("Void"), gate)
    api.send_message(session)
    with api.follow(session) as before:
        before.until("agent.message.delta")
        assert server.stop(stop) == 0
    gate.wait_hung_up()
    server.launch()
    turn = assert_ended_once(api, session, "turn.completed")
    assert [message["content"] for message in turn.of("agent.message")] == ["Done."]
    assert "turn.retrying" in turn.types, "nothing tells a reader that the first deltas are void"
    api.assert_usable(session)
