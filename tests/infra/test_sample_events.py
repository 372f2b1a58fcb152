"""Every file in events/, through its function's binary."""

import json
import re
from pathlib import Path

import pytest

from deploy import build
from harness.config import SCRIPTED
from harness.environment import ROOT
from harness.receiver import Receiver
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

NO_FAILURES = {"batchItemFailures": []}


@pytest.fixture
def send(env, api):
    """Invokes a file's function. Each id replaces the all-zero one with its prefix."""

    def invoke(name, *ids):
        text = (ROOT / "events" / name).read_text()
        text = text.replace("MYELIN_KEY", api.key).replace("MYELIN_ADMIN_KEY", env.admin_key)
        for real in (api.id, *ids):
            text = text.replace(real.partition("_")[0] + "_" + "0" * 32, real)
        return env.invoke(name.partition("-")[0], json.loads(text))

    return invoke


def buffered(output, status):
    reply = json.loads(output)
    assert reply["statusCode"] == status, reply
    return reply["body"]


def streamed(output):
    prelude, _, body = output.partition(bytes(8))
    assert json.loads(prelude)["statusCode"] == 200, output
    return body.decode()


def test_every_file_has_a_test():
    used = set(re.findall(r'send\("([\w-]+\.json)"', Path(__file__).read_text()))
    assert used == {path.name for path in (ROOT / "events").glob("*.json")}


def test_every_function_has_a_file():
    functions = {f"myelin-{path.name.partition('-')[0]}" for path in (ROOT / "events").glob("*.json")}
    assert functions == set(build.FUNCTIONS)


def test_a_rest_event_with_a_stage_and_a_base64_body_creates_a_session(api, send):
    session = json.loads(buffered(send("sessions-create.json"), 201))
    assert api.session(session["id"])["instruction"] == "回答簡潔"


def test_query_parameters_arrive_decoded(api, send):
    wanted = api.create_session(metadata={"user": "ada & bob+1"})
    api.create_session()
    assert [each["id"] for each in json.loads(buffered(send("sessions-list.json"), 200))["items"]] == [wanted]


def test_a_binary_multipart_body_arrives_unchanged(api, send):
    file = json.loads(buffered(send("resources-upload.json"), 201))
    assert api.download(file["id"]) == bytes(range(256))


def test_the_admin_creates_a_project(send):
    assert json.loads(buffered(send("admin-create-project.json"), 201))["name"] == "research"


def test_the_console_serves_its_page(send):
    assert "<html" in buffered(send("console-page.json"), 200)


def test_the_stream_replays_a_turn(api, send):
    session = api.create_session(SCRIPTED)
    api.run_turn(session)
    types = re.findall(r"(?m)^event: (.+)", streamed(send("stream-follow.json", session)))
    assert (types[0], types[-1]) == ("user.message", "turn.completed")


def test_the_history_function_streams_a_page_of_events(api, send):
    session = api.create_session(SCRIPTED)
    turn = api.run_turn(session)
    assert json.loads(streamed(send("history-page.json", session)))["items"] == turn.events


def test_the_adapters_function_streams_a_chats_messages(api, send):
    session = api.create_session(SCRIPTED)
    api.run_turn(session)
    messages = json.loads(streamed(send("adapters-messages.json", session)))["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant"]


def test_the_live_function_runs_a_turn_and_streams_it(api, send):
    types = re.findall(r"(?m)^event: (.+)", streamed(send("live-message.json", api.create_session(SCRIPTED))))
    assert (types[0], types[-1]) == ("user.message", "turn.completed")


def test_the_jobs_function_takes_a_rest_event(send):
    assert "agent_chat" in streamed(send("jobs-list.json"))


def test_the_jobs_function_takes_a_function_url_event(send):
    reply = json.loads(streamed(send("jobs-function-url.json")))
    assert (reply["success"], reply["answer"]) == (True, "Done.")


def test_the_worker_runs_a_turn_from_a_batch_with_a_malformed_record(env, api, send):
    session = api.create_session(SCRIPTED)
    with env.faults(lose_messages=True):
        turn = api.send_message(session)["turn_id"]
    assert json.loads(send("worker-turn.json", session, turn)) == NO_FAILURES
    assert api.session(session)["status"] == "COMPLETE"


def test_the_worker_takes_a_turn_from_the_takeover_queue(env, api, send):
    session = api.create_session(SCRIPTED)
    with env.faults(lose_messages=True):
        turn = api.send_message(session)["turn_id"]
    assert json.loads(send("worker-takeover.json", session, turn)) == NO_FAILURES
    assert api.session(session)["status"] == "COMPLETE"


def test_the_watchdog_ends_a_dead_workers_cancelled_turn(env, api, model, send, cleanup):
    cleanup.enter_context(env.changed("sweeper", reserved=0))
    gate, session = model.hold(), api.create_session()
    with env.faults(lose_messages=True):
        path = f"/v1/sessions/{session}/messages/stream"
        with api.stream("POST", path, json={"content": "Hello"}):
            gate.wait_reached()
        env.kill_worker()
        api.cancel(session)
    assert json.loads(send("watchdog-check.json", session, api.events(session)[0]["turn_id"])) == NO_FAILURES
    assert api.settled(session)["status"] == "CANCELLED"


def test_the_worker_purges_a_deleted_session(env, api, send):
    def deletions():
        used = env.report()["permissions"]
        return sum(
            each["count"] for each in used if (each["function"], each["action"]) == ("worker", "s3:DeleteObject")
        )

    session = api.create_session(SCRIPTED, instruction="Too large for an item. " * 4000)
    with env.faults(lose_messages=True):
        assert api.delete(f"/v1/sessions/{session}").status_code == 204
    before = deletions()
    assert json.loads(send("worker-deleted.json", session)) == NO_FAILURES
    assert deletions() > before


def test_a_webhook_is_delivered_from_a_batch_with_a_malformed_record(env, api, model, send):
    with Receiver() as receiver:
        webhook = api.post("/v1/webhooks", json={"url": receiver.url}).json()["id"]
        session, gate = api.create_session(), model.hold()
        api.send_message(session)
        gate.wait_reached()
        with env.faults(lose_messages=True):
            gate.release()
            api.finish(session)
            env.wait_idle("worker")
        (delivery,) = api.items(f"/v1/webhooks/{webhook}/deliveries")
        assert json.loads(send("webhooks-deliver.json", webhook, delivery["id"])) == NO_FAILURES
        assert [request.json()["data"]["session_id"] for request in receiver.requests] == [session]


def test_the_sweeper_starts_a_turn_whose_messages_were_lost(env, api, send):
    session = api.create_session(SCRIPTED)
    with env.faults(lose_messages=True):
        api.send_message(session)

    def swept():
        send("sweeper-schedule.json")
        return api.session(session)["status"] == "COMPLETE"

    until(swept, "the sweeper to start the turn")
