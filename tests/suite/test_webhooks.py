"""Signed notices of turns that end or wait."""

import threading

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from harness.agent import LOOKUP, Agent
from harness.at_rest import table_bytes
from harness.client import ok, refused
from harness.receiver import HangUp, Receiver, Reply, statuses
from harness.replies import tool
from harness.waiting import until


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def subscribe(api, url, **fields):
    return ok(api.post("/v1/webhooks", json={"url": url} | fields), 201)


def verified(webhook, request):
    return Webhook(webhook["secret"]).verify(request.body, request.headers)


def deliveries(api, webhook):
    return api.items(f"/v1/webhooks/{webhook['id']}/deliveries")


def wait_delivered(api, webhook, count=1):
    def done():
        return [delivery for delivery in deliveries(api, webhook) if delivery["status"] == "delivered"]

    until(lambda: len(done()) >= count, "deliveries")
    return done()


def test_the_secret_is_shown_once(api, new_project, receiver):
    webhook = subscribe(api, receiver.url)
    assert webhook.pop("secret").startswith("whsec_")
    assert set(webhook["events"]) == {"turn.completed", "turn.cancelled", "turn.failed", "turn.waiting"}
    path = f"/v1/webhooks/{webhook['id']}"
    assert (ok(api.get(path)), api.items("/v1/webhooks")) == (webhook, [webhook])
    other = new_project()
    for response in (other.get(path), other.get(f"{path}/deliveries"), other.delete(path)):
        refused(response, 404, "webhook_not_found")
    ok(api.delete(path), 204)
    refused(api.get(path), 404, "webhook_not_found")


def test_a_project_has_at_most_ten_webhooks_for_known_events(api, receiver):
    for events in (["agent.message"], []):
        refused(api.post("/v1/webhooks", json={"url": receiver.url, "events": events}), 422, "validation_error")
    webhooks = [subscribe(api, receiver.url) for _ in range(10)]
    refused(api.post("/v1/webhooks", json={"url": receiver.url}), 409, "too_many_webhooks")
    api.run_turn(api.create_session())
    assert len({request.headers["webhook-signature"] for request in receiver.wait_for(10)}) == 10
    ok(api.delete(f"/v1/webhooks/{webhooks[0]['id']}"), 204)
    subscribe(api, receiver.url)


def test_the_official_package_verifies_a_delivery(api, receiver):
    webhook, session = subscribe(api, receiver.url), api.create_session()
    end = api.run_turn(session).end
    (request,) = receiver.wait_for(1)
    assert request.headers["content-type"] == "application/json"
    assert verified(webhook, request) == {
        "type": "turn.completed",
        "timestamp": end["created_at"],
        "data": {"session_id": session, "event": end},
    }
    with pytest.raises(WebhookVerificationError):
        verified(subscribe(api, receiver.url), request)

    (delivery,) = wait_delivered(api, webhook)
    assert (delivery["event_id"], delivery["event_type"], delivery["session_id"]) == (end["id"], end["type"], session)
    assert [(attempt["status_code"], attempt["error"]) for attempt in delivery["attempts"]] == [(204, None)]


def test_each_webhook_gets_the_events_it_asked_for(api, new_project, model, receiver):
    everything = subscribe(api, f"{receiver.url}all")
    failures = subscribe(api, f"{receiver.url}failures", events=["turn.failed"])
    stranger = new_project()
    unrelated = subscribe(stranger, f"{receiver.url}stranger")

    agent = Agent(api, model, tools=[LOOKUP])
    agent.turn(tool("lookup"))
    api.cancel(agent.id)
    model.fail(400)
    api.run_turn(agent.id)
    api.run_turn(agent.id)

    assert sorted((request.path, request.json()["type"]) for request in receiver.wait_for(5)) == [
        ("/all", "turn.cancelled"),
        ("/all", "turn.completed"),
        ("/all", "turn.failed"),
        ("/all", "turn.waiting"),
        ("/failures", "turn.failed"),
    ]
    assert [len(deliveries(api, webhook)) for webhook in (everything, failures)] == [4, 1]
    assert deliveries(stranger, unrelated) == []


def test_a_receiver_can_answer_the_wait_that_it_is_told_of(api, model, receiver):
    subscribe(api, receiver.url, events=["turn.waiting"])
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.start(call)
    assert receiver.wait_for(1)[0].json()["data"]["event"]["calls"] == [{"call_id": call.id, "needs": "result"}]
    assert agent.answer(call, "Ada")["resumed"]


def test_a_receiver_that_fails_three_times_still_gets_the_event(api, receiver):
    later = statuses(500, 429)

    def answer(request):
        if len(receiver.requests) == 1:
            raise HangUp
        return later(request)

    receiver.answer = answer
    webhook = subscribe(api, receiver.url)
    end = api.run_turn(api.create_session()).end
    requests = receiver.wait_for(4)
    assert [verified(webhook, request)["data"]["event"] for request in requests] == [end] * 4
    assert len({request.headers["webhook-id"] for request in requests}) == 1

    (delivery,) = wait_delivered(api, webhook)
    assert [attempt["status_code"] for attempt in delivery["attempts"]] == [None, 500, 429, 204]
    assert delivery["attempts"][0]["error"]


def test_a_slow_receiver_holds_up_no_turn(api, receiver, cleanup):
    release = threading.Event()
    cleanup.callback(release.set)
    receiver.answer = lambda _: release.wait() and Reply()
    webhook, session = subscribe(api, receiver.url), api.create_session()
    api.run_turn(session)
    receiver.wait_for(1)
    api.assert_usable(session)
    assert [delivery["status"] for delivery in deliveries(api, webhook)] == ["pending"] * 2
    release.set()
    assert len(wait_delivered(api, webhook, 2)) == 2


def test_deleting_a_session_drops_its_pending_deliveries(api, receiver):
    receiver.answer = lambda _: Reply(503)
    webhook, session = subscribe(api, receiver.url), api.create_session()
    api.run_turn(session)
    assert [delivery["status"] for delivery in deliveries(api, webhook)] == ["pending"]
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    until(lambda: deliveries(api, webhook) == [], "the delivery to be dropped")


def test_a_crash_right_after_the_terminal_event_loses_no_delivery(deploy, config, new_project, receiver, env_kind):
    own = deploy(config.but(limits={"sweep_seconds": 1}))
    api = new_project(own)
    receiver.answer = lambda _: Reply(503)
    webhook = subscribe(api, receiver.url)
    end = api.run_turn(api.create_session()).end
    own.kill_worker()
    receiver.answer = lambda _: Reply()

    # A worker that died before it queued the delivery leaves it to the sweeper, whose schedule on Lambda is a minute.
    if env_kind == "localstack":
        until(lambda: own.invoke("sweeper", {}) and deliveries(api, webhook)[0]["attempts"], "a first attempt")
    assert wait_delivered(api, webhook)[0]["event_id"] == end["id"]
    assert verified(webhook, receiver.requests[-1])["data"]["event"] == end


def test_the_secret_is_not_stored_or_logged_in_clear(api, env, receiver):
    secret = subscribe(api, receiver.url)["secret"].removeprefix("whsec_")
    stored = table_bytes(env)
    assert receiver.url.encode() in stored
    assert secret.encode() not in stored
    assert secret not in env.logs()
