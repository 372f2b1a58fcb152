"""Turns that run in the request that sent them: what the sender and other readers get."""

import pytest

from harness import jobs
from harness.config import FORMATS, ROOMY
from harness.replies import Gate, text, thinking, tool
from harness.sse import IDLE_MS, RESUME_MS, types, whole, written
from harness.waiting import until

WORDS = [f"word{number} " for number in range(20)]


def dictate(model):
    """Queues a reply of `WORDS`, with a gate after each."""
    gates = [Gate() for _ in WORDS]
    model.reply(*(part for word, gate in zip(WORDS, gates, strict=True) for part in (text(word), gate)))
    return gates


def assert_words_come_singly_and_are_stored_together(api, session, stream, gates):
    """Had each word been read from the store, a replay would have as many deltas."""
    for word, gate in zip(WORDS, gates, strict=True):
        assert stream.until("agent.message.delta").data["delta"] == word
        gate.release()
    assert stream.drain()[-1].event == "turn.completed"
    with api.follow(session) as replay:
        assert written(replay.drain()) == written(stream.frames)
    assert sum(frame.is_delta for frame in replay.frames) < len(WORDS)


def said(events):
    return {event["id"]: event["content"] for event in events if event["type"] in ("agent.thinking", "agent.message")}


@pytest.mark.parametrize("model_id", FORMATS)
def test_the_reply_is_the_whole_turn_and_no_other(api, model, model_id):
    session = api.create_session(model_id)
    earlier = api.run_turn(session)
    model.reply(thinking("Hm."), text("Looking."), tool("unknown_tool"))
    model.reply(text("Two\nlines"))
    with api.send_live(session, "Look") as stream:
        frames = stream.drain()
    events = whole(frames)
    assert types(events) == [
        *("user.message", "turn.started"),
        *("agent.thinking", "agent.message", "agent.tool_call", "agent.tool_result"),
        *("agent.message", "turn.completed"),
    ]
    assert api.events(session) == earlier.events + events
    assert written(frames) == said(events)
    assert all(frame.event == frame.data["type"] for frame in frames)
    assert len({frame.id for frame in frames} - {""}) == len({frame.data["id"] for frame in frames}) == len(frames)
    assert stream.response.headers["content-type"].startswith("text/event-stream")
    assert stream.comments and stream.retry == IDLE_MS
    assert api.session(session)["status"] == "COMPLETE"
    api.assert_usable(session)


def test_the_sender_gets_each_token_before_it_is_stored(api, model):
    gates, session = dictate(model), api.create_session()
    with api.send_live(session) as stream:
        assert_words_come_singly_and_are_stored_together(api, session, stream, gates)


@pytest.mark.serve_only
def test_under_serve_so_does_a_reader_after_a_plain_send(api, model):
    gates, session = dictate(model), api.create_session()
    api.send_message(session)
    with api.follow(session) as stream:
        assert_words_come_singly_and_are_stored_together(api, session, stream, gates)


def test_a_second_reader_gets_deltas_while_the_model_is_held(api, model):
    gates, session = dictate(model), api.create_session()
    with api.send_live(session) as sender:
        sender.until_written(WORDS[0])
        with api.follow(session) as reader:
            for word, gate in zip(WORDS, gates, strict=True):
                reader.until_written(word)
                gate.release()
            assert whole(reader.drain()) == whole(sender.drain()) == api.events(session)
    assert written(reader.frames) == written(sender.frames) == said(api.events(session))


def test_a_sender_that_leaves_at_once_does_not_lose_the_turn(api, model):
    gate, session = Gate(), api.create_session()
    model.reply(gate, text("Nobody is listening."), tool("unknown_tool"))
    with api.send_live(session):
        pass
    gate.release()
    api.settled(session)
    turn = api.finish(session)
    assert (turn.answer, turn.of("turn.retrying"), len(model.requests)) == ("Done.", [], 2)


def test_a_sender_that_does_not_read_holds_nothing_up_and_can_catch_up(api, model):
    session, steps = api.create_session(ROOMY), 10
    for step in range(steps):
        model.reply(*[text(f"{step} " * 5_000)] * 40, tool("unknown_tool", {"step": step}))
    with api.send_live(session) as stream:
        assert api.settled(session)["status"] == "COMPLETE"
        frames = stream.drain()
    with api.follow(session, frames[-1].id) as rest:
        frames += rest.drain()
    events = api.events(session)
    assert stream.retry == (RESUME_MS if rest.frames else IDLE_MS)
    assert whole(frames) == events
    assert written(frames) == said(events)
    assert len(model.requests) == steps + 1


def test_a_cancel_ends_the_reply_and_keeps_what_it_showed(api, model):
    first, second, session = Gate(), Gate(), api.create_session()
    model.reply(text("Half "), first, text("a sentence"), second)
    with api.send_live(session) as stream:
        stream.until_written("Half ")
        first.release()
        stream.until_written("a sentence")
        api.cancel(session)
        *_, message, end = whole(stream.drain())
    second.wait_hung_up()
    assert (message["content"], message["partial"], end["type"]) == ("Half a sentence", True, "turn.cancelled")
    assert (whole(stream.frames), stream.retry) == (api.events(session), IDLE_MS)
    assert written(stream.frames) == said([message])
    api.assert_usable(session)


def test_a_hand_off_closes_the_reply_with_a_short_retry(deploy, new_project, config, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0, "lease_seconds": 600})))
    model.reply(text("Looking."), tool("unknown_tool"))
    gate, session = model.hold(), api.create_session()
    with api.send_live(session) as stream:
        frames = stream.drain()
    assert (frames[-1].event, stream.retry) == ("agent.tool_result", RESUME_MS)
    gate.release()
    with api.follow(session, frames[-1].id) as rest:
        assert types(whole(rest.drain())) == ["agent.message", "turn.completed"]
    assert whole(frames + rest.frames) == api.events(session)


def test_with_live_turns_off_the_request_queues_and_follows(deploy, new_project, config, model):
    api = new_project(deploy(config.but(live_turns=False, limits={"handoff_after_seconds": 0})))
    call, session = (
        tool("write_file", {"path": "f", "content": "x"}),
        api.create_session(require_approval=["write_file"]),
    )
    model.reply(text("Looking."), tool("unknown_tool"))
    model.reply(call)
    model.reply(tool("unknown_tool"))
    # A request that ran the turn would close at its first hand-off.
    with api.send_live(session) as sent:
        assert sent.drain()[-1].event == "turn.waiting"
    with api.live(session, "approvals", {"call_id": call.id, "approve": True}) as answered:
        assert answered.drain()[-1].event == "turn.completed"
    frames, events = sent.frames + answered.frames, api.events(session)
    assert (whole(frames), written(frames)) == (events, said(events))
    assert sent.retry == answered.retry == IDLE_MS


def test_a_long_turn_comes_first_in_the_list_of_jobs_while_it_runs(api, model):
    older, newer = jobs.start(api), jobs.start(api)
    assert jobs.listed(api) == [newer, older]
    gate = model.hold()
    with api.send_live(jobs.to_v1(older)) as stream:
        until(lambda: jobs.listed(api) == [older, newer], "the running session to come first")
        gate.release()
        assert stream.drain()[-1].event == "turn.completed"
    assert jobs.listed(api) == [older, newer]
