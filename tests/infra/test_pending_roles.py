"""Each function that can end a turn may also begin a pending message's, and the webhook of a wait may name its calls.

The project has a monthly limit and the message is too large for an item, so that the ending reads all that it can.
"""

from collections import Counter

import pytest

from harness import jobs
from harness.agent import LOOKUP
from harness.client import Turn, ok
from harness.receiver import Receiver
from harness.replies import Gate, tool
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

LARGE = "Too large for an item." * 4000
LIMITED = {"monthly_token_limit": 10**9}
SUCCESSION = {"dynamodb:GetItem", "dynamodb:Query", "dynamodb:DeleteItem", "s3:GetObject", "s3:PutObject"}


@pytest.fixture(autouse=True)
def on_localstack(env_kind):
    if env_kind != "localstack":
        pytest.skip("only the LocalStack set-up sees the functions' calls")


def uses(deployment, function):
    """How often the function has been allowed each action on each resource."""
    used = [each for each in deployment.report()["permissions"] if each["function"] == function and each["allowed"]]
    return Counter({(each["action"], each["resource"]): each["count"] for each in used})


def queue_large(api, session):
    return ok(api.try_send(session, LARGE, if_running="queue"), 202)["id"]


def assert_begun_by(deployment, function, before, api, session, message):
    """Returns the terminal event of the turn before the message's."""
    assert api.settled(session)["status"] == "COMPLETE"
    events = api.events(session)
    start = [event["id"] for event in events].index(message)
    ending, turn = events[start - 1], Turn(events[start:])
    assert (ending["next_turn_id"], turn.events[0]["content"], turn.answer) == (turn.id, LARGE, "Done.")
    assert {action for action, _ in uses(deployment, function) - before} >= SUCCESSION
    return ending


@pytest.mark.parametrize(("function", "route"), [("worker", "messages"), ("live", "messages/stream")])
def test_the_function_that_runs_a_turn_begins_the_next(env, new_project, model, function, route):
    api = new_project(env, **LIMITED)
    gate, session = model.hold(), api.create_session()
    with api.stream("POST", f"/v1/sessions/{session}/{route}", json={"content": "Hello"}):
        gate.wait_reached()
        message, before = queue_large(api, session), uses(env, function)
        gate.release()
        assert assert_begun_by(env, function, before, api, session, message)["type"] == "turn.completed"


@pytest.mark.parametrize(("function", "stopped"), [("watchdog", "sweeper"), ("sweeper", "watchdog")])
def test_the_function_that_ends_an_unanswered_wait_begins_the_next_turn(
    deploy, config, new_project, model, function, stopped
):
    own = deploy(config.but(limits={"wait_seconds": 1}))
    api, gate = new_project(own, **LIMITED), Gate()
    session = api.create_session(tools=[LOOKUP])
    model.reply(gate, tool("lookup"))

    def has_begun():
        if function == "sweeper":
            own.invoke("sweeper", {})
        return api.items(f"/v1/sessions/{session}/pending_messages") == []

    with own.changed(stopped, reserved=0):
        api.send_message(session)
        gate.wait_reached()
        message, before = queue_large(api, session), uses(own, function)
        gate.release()
        until(has_begun, "the wait to expire")
        assert assert_begun_by(own, function, before, api, session, message)["error"]["type"] == "wait_expired"


def test_the_function_that_takes_an_interrupt_ends_a_wait_and_begins_its_turn(env, new_project, model):
    api = new_project(env, **LIMITED)
    session = api.create_session(tools=[LOOKUP])
    model.reply(tool("lookup"))
    api.run_turn(session)
    before = uses(env, "sessions")
    message = ok(api.try_send(session, LARGE, if_running="interrupt"), 202)["id"]
    assert assert_begun_by(env, "sessions", before, api, session, message)["type"] == "turn.cancelled"


def test_the_jobs_function_gives_pending_messages_back_with_a_cancel(env, api, model):
    session = api.create_session(tools=[LOOKUP])
    model.reply(tool("lookup"))
    api.run_turn(session)
    message, before = queue_large(api, session), uses(env, "jobs")
    jobs.answer(api, "cancel_agent_turn", session_id=jobs.from_v1(session))
    assert [(each["id"], each["content"]) for each in api.finish(session).end["withdrawn"]] == [(message, LARGE)]
    assert "dynamodb:DeleteItem" in {action for action, _ in uses(env, "jobs") - before}


def test_the_webhooks_function_finds_the_calls_of_a_wait(env, api, model):
    session, call = api.create_session(tools=[LOOKUP]), tool("lookup", {"customer": "Ada"})
    model.reply(call)
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.waiting"]}), 201)
        before = uses(env, "webhooks")
        api.send_message(session, LARGE)
        (request,) = receiver.wait_for(1)
    expected = {"call_id": call.id, "name": "lookup", "input": {"customer": "Ada"}, "needs": "result"}
    assert request.json()["data"]["pending_calls"] == [expected]
    queried = [resource for action, resource in uses(env, "webhooks") - before if action == "dynamodb:Query"]
    assert any(resource.endswith("/index/ordered") for resource in queried)
