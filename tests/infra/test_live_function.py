"""Live turns on Lambda: which function runs them, and what a client, a deadline or a throttle does to them."""

from collections import Counter
from contextlib import contextmanager

import pytest

from harness import jobs
from harness.client import Client, Turn, ok, refused
from harness.command import Command
from harness.config import ROOMY
from harness.receiver import Receiver
from harness.replies import Gate, bash, text, tool
from harness.sse import Stream
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

HELLO = {"content": "Hello"}
HOLDERS = ("live", "worker", "stream", "jobs")
"""The functions whose invocations can last as long as a turn."""

harshly = pytest.mark.parametrize("harshness", ["freezes_after_reply", "breaks_with_client"])


@contextmanager
def send_live(api, session):
    with api.stream("POST", f"/v1/sessions/{session}/messages/stream", json=HELLO) as response:
        assert response.status_code == 200, response.read()
        yield Stream(response)


@contextmanager
def invoked(env):
    """Counts the invocations of the holders, in a dict that is filled in when the block ends."""
    env.wait_idle(*HOLDERS)
    before, counts = {name: env.function(name)["invocations"] for name in HOLDERS}, {}
    yield counts
    env.wait_idle(*HOLDERS)
    counts |= {name: more for name in HOLDERS if (more := env.function(name)["invocations"] - before[name])}


def live_turns_off(env):
    return env.changed("live", variables=env.function("live")["variables"] | {"MYELIN_LIVE_TURNS": "off"})


def said(frames):
    return "".join(frame.data["delta"] for frame in frames if frame.event == "agent.message.delta")


def whole(frames):
    return [frame.data for frame in frames if not frame.is_delta]


@pytest.fixture
def completed(env, api, cleanup):
    """Waits for the webhook of a session's turn, which no sweep may repair, and returns the turn's answer."""
    receiver = cleanup.enter_context(Receiver())
    ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.completed"]}), 201)
    cleanup.enter_context(env.changed("sweeper", reserved=0))

    def wait(session):
        (request,) = receiver.wait_for(1)
        turn = Turn(api.events(session))
        assert request.json()["data"]["event"] == turn.end
        assert turn.types == ["user.message", "turn.started", "agent.message", "turn.completed"]
        return turn.answer

    return wait


def test_a_turn_watched_by_its_sender_occupies_one_environment(env, api, model):
    gate, session = model.hold(text("Working. ")), api.create_session()
    with invoked(env) as counts, send_live(api, session) as stream:
        assert stream.until("agent.message.delta").data["delta"] == "Working. "
        assert [name for name in HOLDERS for _ in env.busy(name)] == ["live"]
        gate.release()
        assert stream.drain()[-1].event == "turn.completed"
    assert counts == {"live": 1}


def test_a_function_frozen_as_its_reply_ends_has_sent_its_webhook(env, api, completed):
    session = api.create_session()
    with env.changed("live", freezes_after_reply=True):
        with send_live(api, session) as stream:
            assert said(stream.drain()) == "Done."
        assert completed(session) == "Done."


@harshly
def test_a_sender_that_leaves_loses_nothing(env, api, model, completed, harshness):
    first, second, session = Gate(), Gate(), api.create_session()
    model.reply(text("One. "), first, text("Two. "), second, text("Three."))
    broken = env.function("live")["broken_replies"]
    with env.changed("live", **{harshness: True}), invoked(env) as counts:
        with send_live(api, session) as stream:
            stream.until("agent.message.delta")
        if harshness == "breaks_with_client":
            until(lambda: env.function("live")["broken_replies"] > broken, "the reply's connection to break")
        first.release()
        # Text that is stored after the sender left shows that the function has tried to write it, and lives.
        with api.follow(session, stream.frames[-1].id) as rest:
            assert rest.until("agent.message.delta").data["delta"] == "Two. "
        second.release()
        assert completed(session) == "One. Two. Three."
    assert counts == {"live": 1, "stream": 1}


@harshly
def test_a_sender_that_never_reads_loses_nothing(env, api, model, completed, harshness):
    # As frames, these are more than the sockets between the function and the client hold.
    words = [f"{n:0199} " for n in range(20_000)]
    model.reply(*map(text, words))
    session = api.create_session(ROOMY)
    with env.changed("live", **{harshness: True}), invoked(env) as counts, send_live(api, session):
        is_whole = completed(session) == "".join(words)
    assert is_whole and counts == {"live": 1}


def test_a_turn_is_handed_to_the_queue_before_the_deadline_and_resumes_exactly(env, api, model):
    session = api.create_session()
    model.reply(text("One. "), text("Two. "), tool("unknown_tool"))
    gate = model.hold(text("Three. "))
    with env.changed("live", timeout=20), invoked(env) as counts:
        with send_live(api, session) as stream:
            first = stream.drain()
        assert (stream.retry, said(first)) == (250, "One. Two. ")
        gate.wait_reached()
        env.wait_idle("live")
        with api.follow(session, first[-1].id) as rest:
            gate.release()
            frames = first + rest.drain()
    assert said(frames) == "One. Two. Three. Done."
    turn = Turn(whole(frames))
    assert turn.events == api.events(session)
    assert turn.answer == "Three. Done." and "turn.retrying" not in turn.types
    assert counts == {"live": 1, "worker": 1, "stream": 1}


def test_a_throttled_send_is_a_503_and_its_key_still_works_on_the_plain_route(env, api):
    session, key = api.create_session(), {"Idempotency-Key": "once"}
    path = f"/v1/sessions/{session}/messages"
    with env.changed("live", reserved=0):
        throttled = api.post(f"{path}/stream", json=HELLO, headers=key)
        refused(throttled, 503, "unavailable")
        assert throttled.headers["retry-after"] and api.events(session) == []
        sent = ok(api.post(path, json=HELLO, headers=key), 201)
        turn = api.finish(session)
    assert turn.answer == "Done." and turn.of("user.message") == [sent]
    with api.stream("POST", f"{path}/stream", json=HELLO, headers=key) as repeat:
        assert whole(Stream(repeat).drain()) == turn.events == api.events(session)


def test_chat_completes_a_turn_while_live_is_throttled(env, api, model, tmp_path):
    model.reply(text("Through the queue."))
    with env.changed("live", reserved=0):
        done = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key).run("chat", "Hello")
    assert done.stdout.strip() == "Through the queue." and len(model.requests) == 1


def test_chat_sends_an_approval_while_live_is_throttled(env, api, model, tmp_path):
    model.reply(bash("echo $((6 * 7))"))
    myelin = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)
    with env.changed("live", reserved=0):
        done = myelin.run("chat", "Compute", "--require-approval", "bash", stdin="y\n")
    assert "Done." in done.stdout
    assert "42" in model.requests[1].tool_results[0].content


def test_a_turn_that_outlasts_its_stream_keeps_its_environment_to_itself(deploy, config, new_project, model):
    own = deploy(config.but(limits={"stream_seconds": 2}))
    api, gate = new_project(own), model.hold(text("Working. "))
    session = api.create_session()
    with send_live(api, session) as stream:
        stream.drain()
    assert stream.retry == 250
    (first,) = own.busy("live")
    refused(api.post(f"/v1/sessions/{session}/messages/stream", json=HELLO), 409, "session_running")
    assert first in own.busy("live")
    gate.release()
    api.settled(session)
    turn = Turn(api.events(session))
    assert turn.answer == "Working. Done." and "turn.retrying" not in turn.types


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "events"])
@pytest.mark.parametrize(("door", "expected"), [("url", {"live": 1}), ("jobs_url", {"jobs": 1, "worker": 1})])
def test_agent_chat_is_live_through_the_gateway_and_queued_on_the_function_url(env, api, door, expected, streamed):
    with invoked(env) as counts, Client(getattr(env, door), api.key) as client:
        if streamed:
            result = jobs.frames(client, "agent_chat", message="Hello")[-1]
        else:
            result = jobs.run(client, "agent_chat", message="Hello")
    assert (result["success"], result["answer"]) == (True, "Done.")
    assert counts == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [({}, {"live": 1, "worker": 1}), ({"live_turns": True}, {"live": 1})],
    ids=["unset", "true"],
)
def test_with_live_turns_off_a_send_queues_and_follows_unless_the_configuration_says_otherwise(
    deploy, config, new_project, changes, expected
):
    own = deploy(config.but(**changes))
    api = new_project(own)
    session = api.create_session()
    with live_turns_off(own), invoked(own) as counts, send_live(api, session) as stream:
        frames = stream.drain()
    assert (said(frames), stream.retry) == ("Done.", 86_400_000)
    assert whole(frames) == api.events(session)
    assert counts == expected


@pytest.mark.parametrize("route", ["messages", "tool_results", "approvals", "agent_chat", "agent_chat/events"])
def test_a_request_without_a_valid_key_makes_no_call_but_the_keys_look_up(env, api, route):
    def calls():
        used = env.report()["permissions"]
        return Counter(
            {(each["action"], each["resource"]): each["count"] for each in used if each["function"] == "live"}
        )

    def calls_of(key):
        before = calls()
        assert api.using(key).post(path, json=body).status_code == 401
        env.wait_idle("live")
        return [action for action, _ in (calls() - before).elements()]

    if route.startswith("agent_chat"):
        path, body = f"/jobs/{route}", {"arguments": {"message": "Hello"}}
    else:
        path, body = f"/v1/sessions/{api.create_session()}/{route}/stream", HELLO
    revoked = api.admin.create_key(api.id)
    ok(api.admin.delete(f"/v1/admin/projects/{api.id}/keys/{revoked['id']}"), 204)
    env.wait_idle("live")
    calls_of(None)  # A new process makes calls of its own as it starts.
    assert calls_of(None) == calls_of("malformed") == []
    assert calls_of(revoked["key"]) == ["dynamodb:GetItem"] * 2, "the key and its project"
