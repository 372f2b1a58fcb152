"""Recovery waits neither behind a full turn queue nor for the sweeper."""

import os
import signal
from contextlib import closing

import pytest

from harness.client import ok
from harness.localstack import LocalStackEnvironment
from harness.receiver import Receiver
from harness.replies import text, tool
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

WORKERS = 2
LARGE = "Too large for an item. " * 4000


@pytest.fixture(scope="module")
def small(env_kind, tmp_path_factory, config):
    if env_kind != "localstack":
        pytest.skip("needs a LocalStack set-up of its own")
    flags = ["--sandbox=off", f"--parameter=WorkerConcurrency={WORKERS}"]
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("small"), flags)) as deployment:
        deployment.start(config)
        with deployment.changed("sweeper", reserved=0):
            yield deployment


@pytest.fixture(params=["worker", "live"])
def orphan(request, small, model):
    """Starts a turn in that function, fills the turn queue, and kills the turn's process.

    Returns the turn's session, and a check that the other turns still hold every worker.
    """

    def start(api):
        small.wait_idle("worker", "live")
        gate, session = model.hold(text("Lost. ")), api.create_session()
        route = "messages/stream" if request.param == "live" else "messages"
        with api.stream("POST", f"/v1/sessions/{session}/{route}", json={"content": LARGE}) as response:
            assert response.is_success
            gate.wait_reached()
        (pid,) = small.busy(request.param)
        others = [model.branch() for _ in range(WORKERS + 1)]
        gates = [script.hold() for script in others]
        for script in others:
            api.send_message(api.create_session(), script.marker)
        os.kill(pid, signal.SIGKILL)

        def is_full():
            return sum(each.reached.is_set() and not each.hung_up.is_set() for each in gates) == WORKERS

        until(is_full, "every worker to be busy")
        return session, is_full

    return start


def test_a_dead_workers_turn_is_taken_over_while_every_worker_is_busy(small, config, new_project, orphan):
    small.configure(config.but(limits={"lease_seconds": 3}))
    api = new_project(small)
    session, still_full = orphan(api)
    turn = api.finish(session)
    assert [event["reason"] for event in turn.of("turn.retrying")] == ["worker_lost"]
    assert turn.answer == "Done." and still_full()


def test_a_dead_workers_cancel_ends_its_turn_while_every_worker_is_busy(small, config, new_project, orphan):
    small.configure(config)
    api = new_project(small)
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.cancelled"]}), 201)
        session, still_full = orphan(api)
        workers = small.function("worker")["invocations"]
        api.cancel(session)
        (request,) = receiver.wait_for(1)
    turn = api.finish(session)
    assert turn.types == ["user.message", "turn.started", "turn.cancelled"]
    assert request.json()["data"]["event"] == turn.end
    assert small.function("worker")["invocations"] == workers and still_full()


def test_a_queued_turn_is_cancelled_at_once_with_no_usage(small, config, new_project, model):
    small.configure(config)
    api = new_project(small)
    others = [model.branch() for _ in range(WORKERS)]
    gates = [script.hold() for script in others]
    for script, gate in zip(others, gates, strict=True):
        api.send_message(api.create_session(), script.marker)
        gate.wait_reached()
    session = api.create_session()
    api.send_message(session)

    assert api.cancel(session)["status"] == "CANCELLED"

    turn = api.finish(session)
    assert turn.types == ["user.message", "turn.cancelled"]
    assert turn.end["usage"] is None
    for gate in gates:
        gate.release()
    api.assert_usable(session)


def test_the_watchdog_ends_an_unanswered_wait(small, config, new_project, model):
    small.configure(config.but(limits={"wait_seconds": 1}))
    api = new_project(small)
    session = api.create_session(tools=[{"name": "ask", "description": "Asks.", "input_schema": {"type": "object"}}])
    model.reply(tool("ask"))
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.failed"]}), 201)
        api.send_message(session, LARGE)
        (request,) = receiver.wait_for(1)
    assert request.json()["data"]["event"]["error"]["type"] == "wait_expired"
