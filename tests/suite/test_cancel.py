"""Cancelling a turn that executes, or none. One that is queued is in `tests/infra/test_recovery_queues.py`."""

from collections import Counter

import pytest

from harness.config import CHAT, FORMATS
from harness.racing import at_once
from harness.replies import Gate, Reply, text
from harness.shapes import usage_of
from harness.sse import TERMINAL

STATUS = {"turn.completed": "COMPLETE", "turn.cancelled": "CANCELLED"}


@pytest.mark.parametrize("model_id", FORMATS)
def test_an_executing_turn_stops_and_keeps_what_was_said(api, model, model_id):
    gate, session = model.hold(text("Half an ans")), api.create_session(model_id)
    api.send_message(session)
    with api.follow(session) as stream:
        delta = stream.until("agent.message.delta").data
        assert api.cancel(session)["status"] == "RUNNING"
        message, end = stream.until("agent.message").data, stream.until(*TERMINAL).data
    gate.wait_hung_up()
    assert (message["id"], message["content"], message["partial"]) == (delta["event_id"], "Half an ans", True)
    assert end["type"] == "turn.cancelled"
    assert set(end["usage"]) == set(usage_of(0, 0))
    assert api.session(session)["status"] == "CANCELLED"
    api.assert_usable(session)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("silent", ["before the headers", "after the headers"])
def test_cancel_hangs_up_on_a_silent_model(api, model, model_id, silent):
    gate, session = Gate(), api.create_session(model_id)
    model.then(Reply(text("Late"), hold=gate) if silent == "before the headers" else Reply(gate, text("Late")))
    api.send_message(session)
    gate.wait_reached()
    api.cancel(session)
    gate.wait_hung_up()
    assert api.finish(session).types == ["user.message", "turn.started", "turn.cancelled"]
    api.assert_usable(session)


def test_a_reply_cancelled_before_the_provider_reports_usage_counts_estimated_tokens(api, model):
    model.hold(text("four" * 100))
    session = api.create_session(CHAT)
    api.send_message(session, "four" * 5_000)
    with api.follow(session) as stream:
        stream.until("agent.message.delta")
        api.cancel(session)
        usage = stream.until("turn.cancelled").data["usage"]
    assert 5_000 <= usage["input_tokens"] < 10_000
    assert 100 <= usage["output_tokens"] < 200


def test_cancel_cuts_short_the_wait_before_a_retry(api, model):
    model.fail(429, headers={"Retry-After": "59"})
    session = api.create_session()
    api.send_message(session)
    model.wait_for_requests(1)
    api.cancel(session)
    assert api.finish(session).end["type"] == "turn.cancelled"
    assert len(model.requests) == 1


def test_cancel_changes_nothing_when_no_turn_runs(api):
    session = api.create_session()
    for status in ("IDLE", "COMPLETE"):
        before, events = api.session(session), api.events(session)
        assert before["status"] == status
        assert api.cancel(session) == before == api.session(session)
        assert api.events(session) == events
        api.assert_usable(session)


def test_repeated_cancels_end_one_turn_once(api, model):
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    at_once(api.cancel, [session] * 8)
    api.finish(session)
    assert api.cancel(session)["status"] == "CANCELLED"
    assert [event["type"] for event in api.events(session)].count("turn.cancelled") == 1
    api.assert_usable(session)


def test_cancel_racing_completion_gives_one_terminal_event(api, model):
    def race_25_times(script):
        session, outcomes = api.create_session(), []
        for round_number in range(25):
            gate = script.hold(text("Almost. "))
            api.send_message(session, script.marker)
            gate.wait_reached()
            if round_number % 2:
                at_once(lambda act: act(), [gate.release, lambda: api.cancel(session)])
            else:
                api.cancel(session)
                gate.release()
            end = api.finish(session).end
            assert api.session(session)["status"] == STATUS[end["type"]]
            outcomes.append(end["turn_id"])
        ends = Counter(event["turn_id"] for event in api.events(session) if event["type"] in TERMINAL)
        assert ends == dict.fromkeys(outcomes, 1)
        api.assert_usable(session)
        return len(outcomes)

    assert sum(at_once(race_25_times, [model.branch() for _ in range(8)])) == 200
