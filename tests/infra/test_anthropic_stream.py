"""Managed Agents on Lambda, where the send and the stream are two invocations: which of them runs the turn."""

import anthropic
import pytest

from harness.managed_agents import CUSTOM, Claude, answers, awaited, kinds, message, result
from harness.replies import text, tool

pytestmark = pytest.mark.lambda_only


@pytest.fixture
def claude(env, api):
    """No sweep may repair a turn that was dropped."""
    env.wait_idle("live", "worker")
    with Claude(api) as client, env.changed("sweeper", reserved=0):
        yield client


def test_an_open_streams_own_invocation_runs_each_turn(env, claude, model):
    session, before = claude.start(tools=[CUSTOM]), env.function("live")["invocations"]
    model.reply(tool("lookup"))
    with claude.listen(session, "agent.message") as stream:
        claude.send(session, message())
        (call,) = awaited(stream.until_idle())
        for event in result(call, "Ada"), message():
            gate = model.hold(text("Working. "))
            claude.send(session, event)
            assert stream.until("event_delta")[-1]["delta"]["content"]["text"] == "Working. "
            env.wait_idle("worker", "adapters")
            assert len(env.busy("live")) == 1
            gate.release()
            assert answers(stream.until_idle()) == ["Working. Done."]
    assert env.function("live")["invocations"] == before + 1


def test_a_turn_runs_once_with_no_stream_with_two_and_with_one_that_has_just_closed(api, claude, model):
    session = claude.start()
    claude.send(session, message())
    assert api.finish(session).answer == "Done."
    with claude.listen(session) as one, claude.listen(session) as other:
        claude.send(session, message())
        assert one.until_idle() == other.until_idle()
    claude.send(session, message())
    assert api.finish(session).answer == "Done."
    assert len(model.requests) == 3


@pytest.mark.parametrize("harshness", ["freezes_after_reply", "breaks_with_client"])
def test_a_reader_that_leaves_in_mid_turn_loses_nothing(env, api, claude, model, harshness):
    session, gate = claude.start(), model.hold(text("Working. "))
    with env.changed("live", **{harshness: True}):
        with claude.listen(session, "agent.message") as stream:
            claude.send(session, message())
            stream.until("event_delta")
        claude.send(session, message("Queued"))
        gate.release()
        api.settled(session)
    events = claude.history(session)
    assert answers(events) == ["Working. Done.", "Done."] and "session.status_rescheduled" not in kinds(events)


def test_a_turn_runs_though_the_streams_invocation_has_died(env, api, claude):
    session = claude.start()
    with claude.listen(session):
        env.control("POST", "/functions/live/kill")
        claude.send(session, message())
        assert api.finish(session).answer == "Done."


def test_an_idle_stream_is_let_go_once_four_newer_ones_have_come(claude):
    session = claude.start()
    with claude.listen(session) as oldest:
        for _ in range(4):
            with claude.listen(session):
                pass
        with pytest.raises(anthropic.APIStatusError):
            list(oldest)


def test_a_turn_outlasts_the_deadline_of_the_stream_that_began_it(env, api, claude, model):
    session = claude.start()
    model.reply(text("One. "), tool("unknown"))
    gate = model.hold(text("Two. "))
    with env.changed("live", timeout=20), claude.listen(session) as stream, pytest.raises(anthropic.APIStatusError):
        claude.send(session, message())
        list(stream)
    with claude.listen(session, "agent.message") as stream:
        gate.release()
        stream.until_idle()
    events = claude.history(session)
    assert answers(events) == ["One. ", "Two. Done."] and "session.status_rescheduled" not in kinds(events)
