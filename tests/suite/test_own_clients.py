"""The Python and TypeScript clients, behind a proxy that loses replies and cuts streams."""

import json
from contextlib import closing

import pytest

from harness.agent import LOOKUP, Agent
from harness.config import CHAT
from harness.own_clients import PROGRAMS, Canned, CutAfter, Lose, Program, Proxy
from harness.pending import all_turns, leave
from harness.replies import Cut, Gate, text, tool
from harness.sse import types


@pytest.fixture
def proxy(api, cleanup):
    return cleanup.enter_context(closing(Proxy(api.url)))


@pytest.fixture(params=PROGRAMS)
def client(request, api, proxy, cleanup):
    return cleanup.enter_context(closing(Program(request.param, proxy.url + "/v1/", api.key)))


def of(reply, event_type):
    return [event for event in reply["events"] if event["type"] == event_type]


def test_a_reply_that_is_lost_after_the_commit_makes_one_session_and_one_turn(api, model, proxy, client):
    for route in ("POST sessions", "POST messages", "POST stream"):
        proxy.fail(route, Lose())
    session = client.call("create_session", model_id=CHAT)["result"]["id"]
    assert [each["id"] for each in api.items("/v1/sessions")] == [session]
    sent = client.call("send_message", session, content="One", idempotency_key="mine")["result"]
    assert api.finish(session).id == sent["turn_id"]
    client.call("stream_message", session, content="Two")
    assert client.read()["text"] == "Done."

    assert len(all_turns(api, session)) == len(model.requests) == 2
    keys = [seen.key for seen in proxy.seen]
    assert keys[::2] == keys[1::2] and len(set(keys)) == 3 and keys[2] == "mine"


def test_only_what_is_safe_and_may_pass_is_repeated(api, proxy, client):
    agent = {"name": "a", "model_id": CHAT}
    spent = {"type": "monthly_token_limit_exceeded", "message": "Spent.", "details": {}, "request_id": "r"}
    proxy.fail("POST agents", Lose(), Canned(503, retry_after=1), Canned(429, json.dumps({"error": spent})))
    proxy.fail("POST agents", Canned(429, retry_after=3600))
    errors = [client.call("create_agent", **agent)["error"]["type"] for _ in range(4)]
    assert errors == ["connection_error", "http_error", spent["type"], "http_error"]
    assert (len(proxy.seen), len(api.items("/v1/agents"))) == (4, 1)

    proxy.fail("POST agents", Canned(429, retry_after=1))
    assert client.call("create_agent", **agent)["result"]["name"] == "a"
    refused, repeated = proxy.seen[4:]
    assert repeated.at - refused.at >= 1


def test_errors_carry_their_type_and_request_id_and_filters_and_ids_are_encoded(api, client):
    error = client.call("create_session", model_id="none such")["error"]
    assert (error["status"], error["type"]) == (422, "unknown_model")
    assert error["request_id"] and CHAT in error["details"]["available_models"]
    client.call("stream_message", "ses_" + "0" * 32, content="Hello")
    assert client.read()["error"]["type"] == "session_not_found"

    pairs = {"ticket": "T 1&2", "équipe": "売上"}
    wanted = api.create_session(metadata=pairs)
    api.create_session(metadata=pairs | {"ticket": "T 1"})
    listed = client.call("list_sessions", metadata=pairs, waiting=False, cursor=None)["result"]["items"]
    assert [session["id"] for session in listed] == [wanted]

    assert client.call("put_note", "a?b#c", "plan", content="Tea.")["result"]["content"] == "Tea."
    assert "another route" in client.call("delete_note", "a?b#c", "..")["error"]["misuse"]
    assert client.call("delete_note", "a?b#c", "plan") == {"result": None}


def test_a_stream_that_is_cut_in_mid_text_gives_the_text_once(api, model, proxy, client):
    gate = Gate()
    model.reply(text("前半\u2028🙂 half"), gate, text(" and the rest"))
    proxy.fail("POST stream", CutAfter("user.message"))
    proxy.fail("GET stream", CutAfter("half"), Canned(502))
    session = api.create_session()
    client.call("stream_message", session, content="Hello")
    first = client.read(until="half")
    proxy.fail("GET stream", CutAfter("rest"))
    gate.release()
    second = client.read()

    events = first["events"] + second["events"]
    written = "".join(event["delta"] for event in events if "delta" in event)
    assert written == second["text"] == "前半\u2028🙂 half and the rest"
    assert [event for event in events if "delta" not in event] == api.events(session)
    assert second["ended"] and len(proxy.of("POST stream")) == 1 and not any(proxy.faults.values())


def test_a_retry_of_the_model_voids_its_text(api, model, client):
    gate = Gate()
    model.reply(text("Half an"), gate, Cut.DROP)
    model.reply(text("A whole answer."))
    client.call("stream_message", api.create_session(), content="Hello")
    assert client.read(until="Half an")["text"] == "Half an"
    gate.release()
    assert client.read(until="A whole answer.")["text"] == "A whole answer."


def test_a_stream_that_never_gets_anywhere_is_given_up(api, proxy, client):
    proxy.fail("GET stream", *[Canned(200, ": nothing\n\n")] * 4)
    client.call("stream_events", api.create_session())
    assert client.read()["error"]["type"] == "connection_error"
    assert len(proxy.seen) == 3


def test_nothing_is_asked_while_a_session_is_idle_or_its_turn_waits(api, model, proxy, client):
    agent = Agent(api, model, tools=[LOOKUP | {"name": "theirs"}])
    client.call("stream_events", agent.id)
    assert client.read()["events"] == []
    call = tool("theirs")
    agent.turn(call)
    waiting = client.read()
    assert (types(waiting["events"])[-1], waiting["ended"], len(proxy.seen)) == ("turn.waiting", False, 2)
    assert (client.run(agent.id)["ran"], len(proxy.seen)) == ([], 4)

    client.call("stream_message", agent.id, content="Later", if_running="queue")
    behind = client.read()
    assert (behind["events"], behind["ended"], len(proxy.seen)) == ([], False, 5)
    agent.answer(call, "Ada")
    own = client.read()
    assert own["ended"] and [event["id"] for event in of(own, "user.message")] == [behind["pending"]]
    assert len(all_turns(api, agent.id)) == 2


def test_a_sessions_stream_goes_on_to_the_next_turn_and_a_turns_does_not(api, model, client):
    session = api.create_session()
    gate = Gate()
    model.reply(text("First"), gate)
    first = api.send_message(session)["turn_id"]
    gate.wait_reached()
    leave(api, session, "queue", "Second")
    client.call("stream_events", session)
    client.read(until="First")
    gate.release()
    both = client.read()
    assert (len(of(both, "turn.completed")), both["text"], both["ended"]) == (2, "Done.", True)

    client.call("stream_events", session, turn_id=first)
    one = client.read()
    assert (len(of(one, "turn.completed")), one["text"], one["ended"]) == (1, "First", True)
    assert client.read()["events"] == []


def test_a_runner_that_joins_late_answers_what_still_waits(api, model, client):
    agent = Agent(api, model, tools=[LOOKUP, LOOKUP | {"name": "refund"}], require_approval=["refund"])
    inputs = [{}, {"give": {"name": "艾達"}}, {"raise": "No such customer."}, {"size": 100_001}]
    answered, *calls = (tool("lookup", each) for each in inputs)
    denied = tool("refund", {"deny": "Not today."})
    agent.turn(answered, *calls, denied)
    agent.answer(answered, "By someone else.")

    reply = client.run(agent.id)
    assert sorted(reply["ran"]) == sorted([["approval", denied.id], *(["result", call.id] for call in calls)])
    assert [event for event in reply["events"] if "delta" not in event] == api.events(agent.id)
    _, given, raised, too_long, refused = results = agent.finish().results
    assert [result["is_error"] for result in results] == [False, False, True, True, True]
    assert json.loads(given["content"]) == {"name": "艾達"} and "No such customer." in raised["content"]
    assert "result was refused" in too_long["content"] and "Not today." in refused["content"]


def test_a_call_is_approved_and_run_once_though_its_answers_are_lost(api, model, proxy, client):
    session = api.create_session(tools=[LOOKUP], require_approval=["lookup"])
    call = tool("lookup", {"give": "Ada"})
    model.reply(call)
    proxy.fail("POST approvals", Lose())
    proxy.fail("POST tool_results", *[Canned(503)] * 3)
    client.call("stream_message", session, content="Who?")
    assert client.run(session)["error"]["status"] == 503

    reply = client.run(session)
    assert reply["ran"] == [["approval", call.id], ["result", call.id]]
    assert reply["ended"] and [result["content"] for result in of(reply, "agent.tool_result")] == ["Ada"]
