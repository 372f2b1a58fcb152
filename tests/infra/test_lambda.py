"""What holds only on Lambda: streaming through the gateway, its limits, outages, metrics, secrets and roles."""

import hashlib
import hmac
import json
import re
import secrets

import pytest

from harness.client import Admin, Client, ok, refused
from harness.config import SCRIPTED
from harness.receiver import Receiver, Reply
from harness.replies import Gate, Usage, text, tool
from harness.waiting import until

pytestmark = pytest.mark.lambda_only


def gated_words(model):
    """A reply whose next word is written only when the test has seen the last."""
    words = {word: Gate() for word in ("first", "second", "third")}
    model.reply(*(part for word, gate in words.items() for part in (text(word), gate)))
    return words


def test_frames_arrive_one_by_one_through_the_gateway(api, model):
    words, session = gated_words(model), api.create_session()
    api.send_message(session)
    with api.follow(session) as stream:
        for word, gate in words.items():
            assert stream.until("agent.message.delta").data["delta"] == word
            gate.release()
        stream.until("turn.completed")


@pytest.mark.parametrize("door", ["url", "jobs_url"])
def test_jobs_frames_arrive_one_by_one_through_either_door(env, api, model, door):
    words, body = gated_words(model), {"arguments": {"message": "Hello"}}
    with (
        Client(getattr(env, door), api.key) as jobs,
        jobs.stream("POST", "/jobs/agent_chat/events", json=body) as reply,
    ):
        lines = reply.iter_lines()
        for word, gate in words.items():
            assert any(word in line for line in lines)
            gate.release()
        assert any("firstsecondthird" in line for line in lines)


def test_a_turn_completes_after_its_jobs_client_has_left(env, api, model):
    gate = model.hold(text("Working. "))
    with api.stream("POST", "/jobs/agent_chat/events", json={"arguments": {"message": "Hello"}}) as reply:
        assert any("Working." in line for line in reply.iter_lines())
    gate.release()
    (session,) = api.items("/v1/sessions")
    assert api.settled(session["id"])["status"] == "COMPLETE"
    env.wait_idle("live")


def test_a_stream_closes_before_the_deadline_and_resumes(env, api, model):
    gate, session = model.hold(text("Working. ")), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    with env.changed("stream", timeout=15), api.follow(session) as stream:
        frames = stream.drain()
    assert stream.retry is not None and stream.retry <= 3000
    gate.release()
    with api.follow(session, frames[-1].id) as rest:
        assert rest.drain()[-1].event == "turn.completed"


def test_streams_at_their_cap_leave_the_api_working(env, api, model):
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    env.wait_idle("stream")
    with env.changed("stream", reserved=1), api.follow(session) as stream:
        second = api.get(f"/v1/sessions/{session}/events/stream")
        refused(second, 503, "unavailable")
        assert second.headers["retry-after"] and second.headers["access-control-allow-origin"] == "*"
        assert api.session(session)["status"] == "RUNNING"
        gate.release()
        stream.until("turn.completed")


def test_a_body_too_large_for_lambda_is_refused_in_our_shape(api):
    error = refused(api.post("/v1/files", files={"file": ("big.bin", bytes(5 * 2**20))}), 413, "payload_too_large")
    assert error["details"] == {"max_bytes": 4 * 2**20}


def test_the_largest_upload_fits_in_an_event(api):
    content = secrets.token_bytes(4 * 2**20)
    assert api.download(api.upload("largest.bin", content)["id"]) == content


def test_a_store_outage_is_a_503_with_retry_after(env, api, admin):
    session = api.create_session(SCRIPTED)
    with env.faults(down=["dynamodb"]):
        replies = [
            api.get(f"/v1/sessions/{session}"),
            api.try_send(session),
            api.post(f"/v1/sessions/{session}/messages/stream", json={"content": "Hello"}),
            api.get(f"/v1/sessions/{session}/events/stream"),
            api.get("/v1/files"),
            admin.get("/v1/admin/projects"),
        ]
        jobs = api.post("/jobs/list_agent_sessions", json={"arguments": {}})
    for reply in replies:
        assert "concurrency" not in refused(reply, 503, "unavailable")["message"], "the gateway's answer, not ours"
    assert jobs.status_code == 503
    assert all(int(reply.headers["retry-after"]) >= 1 for reply in [*replies, jobs])
    assert api.events(session) == []
    api.assert_usable(session)


@pytest.mark.parametrize("service", ["s3", "kms"])
def test_an_outage_of_objects_or_keys_is_a_503_and_leaves_nothing(env, api, service):
    path, request = {
        "s3": ("/v1/files", {"files": {"file": ("a.txt", b"text")}}),
        "kms": ("/v1/webhooks", {"json": {"url": "http://127.0.0.1:9/"}}),
    }[service]
    with env.faults(down=[service]):
        refused(api.post(path, **request), 503, "unavailable")
    assert api.items(path) == []


def test_a_message_accepted_while_the_queue_is_down_still_runs(env, api):
    session = api.create_session(SCRIPTED)
    with env.faults(down=["sqs"]):
        api.send_message(session)
    until(lambda: env.invoke("sweeper", {}) and api.session(session)["status"] == "COMPLETE", "the sweeper's repair")


def test_the_sweeper_purges_a_session_whose_message_was_lost(env, api):
    def deleted_objects():
        env.invoke("sweeper", {})
        used = env.report()["permissions"]
        return sum(
            each["count"] for each in used if (each["function"], each["action"]) == ("sweeper", "s3:DeleteObject")
        )

    before, session = deleted_objects(), api.create_session(SCRIPTED)
    api.run_turn(session, "Too large for an item. " * 4000)
    with env.faults(lose_messages=True):
        assert api.delete(f"/v1/sessions/{session}").status_code == 204
        until(lambda: deleted_objects() > before, "the sweeper's purge")


def test_the_sweeper_ends_an_unanswered_wait_and_its_webhook_goes_out(deploy, config, new_project, model):
    own = deploy(config.but(limits={"wait_seconds": 1}))
    api = new_project(own)
    session = api.create_session(tools=[{"name": "ask", "description": "Asks.", "input_schema": {"type": "object"}}])
    gate = Gate()
    model.reply(gate, tool("ask"))
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.failed"]}), 201)
        api.send_message(session, "Too large for an item. " * 4000)
        gate.wait_reached()
        with own.faults(lose_messages=True):
            gate.release()
            api.finish(session)
            own.wait_idle("worker")
        until(lambda: own.invoke("sweeper", {}) and receiver.requests, "the wait's end to be delivered")
    assert receiver.requests[0].json()["data"]["event"]["error"]["type"] == "wait_expired"


@pytest.mark.parametrize("method", ["HEAD", "OPTIONS"])
@pytest.mark.parametrize("path", ["/health", "/v1/sessions/none/events/stream", "/v1/sessions/none/messages/stream"])
def test_a_streaming_function_never_sends_an_empty_body(env, api, method, path):
    assert api.request(method, path).status_code in (200, 404, 405)
    assert not [fault for fault in env.report()["faults"] if "empty" in fault]


def test_turns_emit_embedded_format_metrics(env, api, model):
    def totals():
        found = {}
        for line in map(json.loads, filter(lambda line: '"_aws"' in line, env.logs()[start:].splitlines())):
            (directive,) = line["_aws"]["CloudWatchMetrics"]
            assert (directive["Namespace"], directive["Dimensions"]) == ("Myelin", [["Stack"]])
            assert line["Stack"] == "myelin-local" and line["_aws"]["Timestamp"] > 10**12
            for metric in directive["Metrics"]:
                assert metric["Unit"] == ("Milliseconds" if metric["Name"].endswith("Ms") else "Count")
                found[metric["Name"]] = found.get(metric["Name"], 0) + line[metric["Name"]]
        return found

    start, session = len(env.logs()), api.create_session()
    model.fail(500)
    model.reply(text("Done."), usage=Usage(700, 30))
    api.run_turn(session)
    model.fail(401)
    api.run_turn(session)
    gate = model.hold()
    api.send_message(session)
    gate.wait_reached()
    api.cancel(session)
    found = until(
        lambda: {"TurnsCompleted", "TurnsFailed", "TurnsCancelled"} <= totals().keys() and totals(), "metrics"
    )
    assert {"QueueWaitMs", "FirstTokenMs"} <= found.keys()
    assert [found[name] for name in ("TurnsCompleted", "TurnsFailed", "TurnsCancelled", "ModelRetries")] == [1] * 4
    assert found["InputTokens"] >= 700 and found["OutputTokens"] >= 30


def test_the_admin_key_rotates_without_a_deploy(env, admin):
    def accepted(client):
        return client.get("/v1/admin/projects").status_code == 200

    assert accepted(admin)
    with Admin(env.url, secrets.token_hex(24)) as rotated:
        env.control("PUT", "/secrets/AdminSecret", content=rotated.key)
        try:
            until(lambda: accepted(rotated), "the new key to work")
            refused(admin.get("/v1/admin/projects"), 401, "unauthorized")
        finally:
            env.control("PUT", "/secrets/AdminSecret", content=env.admin_key)
            env.control("POST", "/recycle")


def test_a_short_admin_secret_opens_nothing(env):
    env.control("PUT", "/secrets/AdminSecret", content="short")
    env.control("POST", "/recycle")
    try:
        with Admin(env.url, "short") as weak:
            refused(weak.get("/v1/admin/projects"), 401, "unauthorized")
    finally:
        env.control("PUT", "/secrets/AdminSecret", content=env.admin_key)
        env.control("POST", "/recycle")


def test_a_pushed_model_is_used_by_warm_functions_at_once(deploy, config, new_project):
    own = deploy(config)
    api = new_project(own)
    api.run_turn(api.create_session(SCRIPTED))
    api.admin.push_config(config.but(models=[*config.document["models"], {"id": "new", "api": "scripted"}]).toml())
    assert api.run_turn(api.create_session("new"), "Hi").answer == "Scripted reply 1: Hi"
    assert 'id = "new"' in ok(api.admin.get("/v1/admin/config"))["toml"]


def signature(request, secret_key, scope, signed_headers):
    """Signature Version 4, from its specification."""
    headers = [f"{name}:{request.headers[name]}" for name in signed_headers.split(";")]
    canonical = [
        request.method,
        request.path,
        "",
        *headers,
        "",
        signed_headers,
        hashlib.sha256(request.body).hexdigest(),
    ]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret_key}".encode()
    for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def test_bedrock_requests_are_signed_with_the_workers_role(deploy, config, new_project):
    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 5, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Signed."}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
    with Receiver(lambda _: Reply(200, {"Content-Type": "text/event-stream"}, body)) as bedrock:
        claude = {"id": "claude", "api": "anthropic-messages", "base_url": f"{bedrock.url}anthropic/v1"}
        own = deploy(config.but(default_model="claude", models=[claude | {"bedrock_region": "eu-west-1"}]))
        api = new_project(own)
        assert api.run_turn(api.create_session("claude")).answer == "Signed."
    (request,), role = bedrock.requests, own.function("worker")["variables"]
    signed = re.fullmatch(
        r"AWS4-HMAC-SHA256 Credential=(\w+)/(\d{8}/eu-west-1/bedrock/aws4_request), "
        r"SignedHeaders=(.+), Signature=(\w+)",
        request.headers["authorization"],
    )
    assert signed and signed[1] == role["AWS_ACCESS_KEY_ID"]
    assert signed[4] == signature(request, role["AWS_SECRET_ACCESS_KEY"], signed[2], signed[3])
    assert request.headers["x-amz-security-token"] == role["AWS_SESSION_TOKEN"]
    assert request.path == "/anthropic/v1/messages" and "x-api-key" not in request.headers


def test_the_printed_key_works_on_the_scripted_model(env):
    url, key = re.search(r"MYELIN_API=(\S+)/v1 MYELIN_KEY=(\S+)", env.output()).groups()
    with Client(url, key) as api:
        assert api.run_turn(api.create_session(SCRIPTED), "Hi").answer == "Scripted reply 1: Hi"
