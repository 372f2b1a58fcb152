"""What the `/stream` routes accept, repeat and refuse."""

import pytest

from harness.agent import LOOKUP, Agent
from harness.client import ok, refused
from harness.racing import at_once
from harness.replies import bash, text, tool
from harness.shapes import unused_id
from harness.sse import IDLE_MS, plot, types, whole, written
from harness.waiting import until

KEYED = {"Idempotency-Key": "order-1024"}
HELLO = {"content": "Hello"}
BODIES = {
    "messages": HELLO,
    "tool_results": {"call_id": "call_1", "content": "Ada"},
    "approvals": {"call_id": "call_1", "approve": True},
}
ANSWERS = ["tool_results", "approvals"]


@pytest.fixture
def agent(api, model):
    return Agent(api, model, tools=[LOOKUP], require_approval=["bash"])


def question(route):
    """A call that waits for this route, and the body that answers it."""
    call = tool("lookup") if route == "tool_results" else bash("true")
    return call, BODIES[route] | {"call_id": call.id}


def read_reply(api, session, route, body, headers=None):
    with api.live(session, route, body, headers) as stream:
        stream.drain()
    assert stream.retry == IDLE_MS
    return stream.frames


def with_token(api, session, **fields):
    return api.using(ok(api.post(f"/v1/sessions/{session}/tokens", json=fields), 201)["token"])


def assert_both_refuse(client, session, route, body, status, error_type, headers=None):
    path = f"/v1/sessions/{session}/{route}"
    plain, live = (client.post(url, json=body, headers=headers) for url in (path, f"{path}/stream"))
    assert live.headers["content-type"] == "application/json"
    assert refused(live, status, error_type)["details"] == refused(plain, status, error_type)["details"]


@pytest.mark.parametrize("first", ["messages", "messages/stream"])
def test_one_key_covers_both_routes_during_the_turn_and_after_it(api, model, first):
    gate, session = model.hold(text("Half. ")), api.create_session()
    path = f"/v1/sessions/{session}"
    with api.stream("POST", f"{path}/{first}", json=HELLO, headers=KEYED) as response:
        assert response.is_success
        gate.wait_reached()
        message = ok(api.post(f"{path}/messages", json=HELLO, headers=KEYED), 201)
        with api.live(session, "messages", HELLO, KEYED) as during:
            during.until_written("Half. ")
            gate.release()
            during.drain()
    events = api.events(session)
    assert events[0] == message

    later = api.run_turn(session)
    for frames in (during.frames, read_reply(api, session, "messages", HELLO, KEYED)):
        assert (whole(frames), list(written(frames).values())) == (events, ["Half. Done."])
    assert ok(api.post(f"{path}/messages", json=HELLO, headers=KEYED), 201) == message
    assert_both_refuse(api, session, "messages", {"content": "Other"}, 422, "idempotency_key_reused", KEYED)
    assert (api.events(session), len(model.requests)) == (events + later.events, 2)


def test_simultaneous_repeats_all_show_the_one_turn(api, model):
    session = api.create_session()
    replies = at_once(lambda _: whole(read_reply(api, session, "messages", HELLO, KEYED)), range(4))
    assert (replies, len(model.requests)) == ([api.events(session)] * 4, 1)


@pytest.mark.parametrize("route", ANSWERS)
def test_an_answers_reply_is_the_rest_of_the_turn_however_often_it_is_sent(agent, api, model, route):
    call, body = question(route)
    model.reply(call)
    gate = model.hold(text("Half. "))
    asked = whole(read_reply(api, agent.id, "messages", HELLO))
    assert asked[-1]["type"] == "turn.waiting"
    with api.live(agent.id, route, body) as first:
        first.until_written("Half. ")
        with api.live(agent.id, route, body) as during:
            during.until_written("Half. ")
            gate.release()
            rest = whole(first.drain())
            during.drain()
    assert (rest[0]["type"], rest[0]["call_id"]) == ("user.answer", call.id)
    assert types(rest) == ["agent.tool_result", "agent.message", "turn.completed"]
    assert api.events(agent.id) == asked + rest
    for frames in (during.frames, read_reply(api, agent.id, route, body)):
        assert (whole(frames), written(frames)) == (rest, written(first.frames))
    ok(api.post(f"/v1/sessions/{agent.id}/{route}", json=body), 201)
    assert len(model.requests) == 2


@pytest.mark.parametrize("routes", [ANSWERS, ANSWERS[::-1]], ids=" then ".join)
def test_of_two_answers_the_first_closes_at_once_and_the_second_streams(agent, api, model, routes):
    (first, second), (calls, bodies) = routes, zip(*map(question, routes), strict=True)
    waiting = agent.turn(*calls)
    (answer,) = whole(read_reply(api, agent.id, first, bodies[0]))
    assert (answer["type"], answer["call_id"]) == ("user.answer", calls[0].id)
    assert [frame.data for frame in read_reply(api, agent.id, first, bodies[0])] == [answer]
    rest = whole(read_reply(api, agent.id, second, bodies[1]))
    assert (rest[0]["type"], rest[0]["call_id"]) == ("user.answer", calls[1].id)
    assert [event.get("call_id") for event in plot(rest)] == [calls[0].id, calls[1].id, None, None]
    assert api.events(agent.id) == [*waiting.events, answer, *rest]
    assert whole(read_reply(api, agent.id, first, bodies[0])) == [answer, *rest]
    assert len(model.requests) == 2


def test_a_repeated_answer_starts_after_its_own_wait_and_not_a_later_one(agent, api, model):
    (first, result), (second, approval) = map(question, ANSWERS)
    agent.turn(first)
    model.reply(second)
    middle = whole(read_reply(api, agent.id, "tool_results", result))
    assert types(middle) == ["agent.tool_result", "agent.tool_call", "turn.waiting"]
    assert whole(read_reply(api, agent.id, "tool_results", result)) == middle
    end = whole(read_reply(api, agent.id, "approvals", approval))
    assert end[-1]["type"] == "turn.completed"
    assert whole(read_reply(api, agent.id, "tool_results", result)) == middle + end


@pytest.mark.parametrize("route", BODIES)
def test_callers_sessions_and_bodies_are_refused_as_on_the_plain_route(api, new_project, route):
    session, body = api.create_session(), BODIES[route]
    for client, status, error_type in [
        (api.using(None), 401, "unauthorized"),
        (api.using("not-a-key"), 401, "unauthorized"),
        (api.with_scopes("sessions:read"), 403, "insufficient_scope"),
        (with_token(api, session, access="read"), 403, "insufficient_scope"),
        (with_token(api, api.create_session(), access="chat", approve=True), 404, "session_not_found"),
        (new_project(), 404, "session_not_found"),
    ]:
        assert_both_refuse(client, session, route, body, status, error_type)
    assert_both_refuse(api, unused_id("ses"), route, body, 404, "session_not_found")
    assert_both_refuse(api, session, route, {}, 422, "validation_error")
    assert api.events(session) == []


@pytest.mark.parametrize("route", ANSWERS)
def test_a_chat_token_sends_and_gives_only_the_answers_that_it_may(agent, api, model, route):
    page = with_token(api, agent.id, access="chat")
    trusted = with_token(api, agent.id, access="chat", tools=["lookup"], approve=True)
    call, body = question(route)
    model.reply(call)
    asked = read_reply(page, agent.id, "messages", HELLO)
    assert_both_refuse(page, agent.id, route, body, 403, "insufficient_scope")
    frames = asked + read_reply(trusted, agent.id, route, body)
    assert (whole(frames), frames[-1].event) == (api.events(agent.id), "turn.completed")


def test_a_message_is_refused_for_a_missing_file_a_busy_session_or_a_full_project(new_project, model):
    api = new_project(max_running_turns=1)
    gate, busy, idle = model.hold(), api.create_session(), api.create_session()
    assert_both_refuse(api, idle, "messages", HELLO | {"files": [unused_id("file")]}, 404, "file_not_found")
    with api.send_live(busy) as stream:
        assert_both_refuse(api, busy, "messages", HELLO, 409, "session_running")
        assert_both_refuse(api, idle, "messages", HELLO, 429, "too_many_running_turns", KEYED)
        gate.release()
        stream.drain()
    assert whole(read_reply(api, idle, "messages", HELLO, KEYED)) == api.events(idle)


@pytest.mark.parametrize("route", ANSWERS)
def test_an_answer_is_refused_for_an_unknown_call_or_one_answered_otherwise(agent, api, route):
    call, body = question(route)
    agent.turn(call)
    assert_both_refuse(api, agent.id, route, BODIES[route], 404, "call_not_found")
    read_reply(api, agent.id, route, body)
    other = body | ({"content": "Bob"} if route == "tool_results" else {"approve": False})
    assert_both_refuse(api, agent.id, route, other, 409, "answer_conflict")


@pytest.mark.parametrize("route", BODIES)
def test_both_routes_draw_on_one_rate(new_project, route):
    api, missing = new_project(writes_per_minute=2), unused_id("ses")
    assert_both_refuse(api, missing, route, BODIES[route], 404, "session_not_found")
    for path in (route, f"{route}/stream"):
        response = api.post(f"/v1/sessions/{missing}/{path}", json=BODIES[route])
        refused(response, 429, "rate_limited")
        assert 1 <= int(response.headers["retry-after"]) <= 60


def test_a_reply_counts_as_an_open_stream_and_one_too_many_starts_no_turn(new_project, model):
    api = new_project(max_open_streams=1)
    gate, session = model.hold(), api.create_session()

    def refusal():
        other = api.create_session()
        response = api.post(f"/v1/sessions/{other}/messages/stream", json=HELLO)
        return response.is_error and (other, response)

    with api.send_live(session) as stream:
        gate.wait_reached()
        # A process learns of the others' streams a second or two late.
        other, response = until(refusal, "a refusal")
        assert refused(response, 429, "too_many_streams")["details"] == {"max_open_streams": 1}
        assert api.events(other) == []
        gate.release()
        assert stream.drain()[-1].event == "turn.completed"
    until(lambda: not refusal(), "the stream's place to be freed")
