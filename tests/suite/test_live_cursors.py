"""Resuming from a live turn's cursors, which may point into text that is not stored yet."""

import re
from contextlib import ExitStack

import pytest

from harness.client import refused
from harness.config import CHAT, MESSAGES
from harness.replies import Cut, Gate, ToolCall, text, thinking, tool
from harness.sse import TERMINAL, whole, written


def thought(content):
    return thinking(content, signed=False)


INTERLEAVED = [
    thought("First, "),
    thought("想。"),
    text("One, "),
    text("𝄞, "),
    thinking("Again."),
    text("二"),
    text("."),
]
SCRIPTS = {
    "a call between two replies": (
        CHAT,
        [thought("Hm, "), thinking("先看。"), text("Looking "), text("📈."), tool("unknown_tool")],
        [thought("So "), thinking("é."), text("北區"), text(' is\n"𝄞"'), text(" best.")],
    ),
    "interleaved in one block each": (CHAT, INTERLEAVED),
    "interleaved in separate blocks": (MESSAGES, [thinking("Hm."), text("One, "), text("𝄞, "), *INTERLEAVED[4:]]),
}


@pytest.fixture(params=["as deployed", "polled"])
def deployment(request, env_kind, config, deploy):
    """Makes a deployment. With `--polled`, readers have only the store, as they always do on Lambda."""
    if request.param == "as deployed":
        return lambda **limits: deploy(config.but(limits=limits)) if limits else request.getfixturevalue("env")
    if env_kind != "serve":
        pytest.skip("about `myelin serve`")
    return lambda **limits: request.getfixturevalue("serve")(config.but(limits=limits), flags=["--polled"])


def dictate(model, *replies):
    """Queues replies with a gate after each token, and returns the tokens with their gates."""
    tokens = []
    for reply in replies:
        parts = []
        for part in reply:
            parts.append(part)
            if not isinstance(part, ToolCall | Cut):
                parts.append(Gate())
                tokens.append((part.content, parts[-1]))
        model.reply(*parts)
    return tokens


def hear(stream, tokens):
    """Reads each token as a frame of its own, and returns the gate that holds the model after the last."""
    for content, gate in tokens[:-1]:
        stream.until_written(content)
        gate.release()
    content, gate = tokens[-1]
    stream.until_written(content)
    return gate


def read_all(api, session, cursor=None):
    with api.follow(session, cursor) as stream:
        return stream.drain()


def gist(frames):
    """What all readers agree on. How the text is cut into deltas is not part of it."""
    finished = set()
    for frame in frames:
        assert frame.data.get("event_id") not in finished, "a delta came after its whole event"
        finished.add(frame.data["id"])
    return written(frames), whole(frames)


def assert_adds_up(frames):
    events = whole(frames)
    assert events[-1]["type"] == "turn.completed"
    said = [event for event in events if event["type"] in ("agent.thinking", "agent.message")]
    assert written(frames) == {event["id"]: event["content"] for event in said}


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_cursor_gives_exactly_the_rest_during_the_turn_and_after_it(deployment, new_project, model, script):
    api, (model_id, *replies) = new_project(deployment()), SCRIPTS[script]
    tokens, session = dictate(model, *replies), api.create_session(model_id)
    with api.send_live(session) as live, ExitStack() as stack:
        gate = hear(live, tokens[:-1])
        readers = [stack.enter_context(api.follow(session, frame.id)) for frame in live.frames]
        gate.release()
        last, gate = tokens[-1]
        for reader in readers:
            reader.until_written(last)
        gate.release()
        frames = live.drain()
        for seen, reader in enumerate(readers, 1):
            assert gist(reader.drain()) == gist(frames[seen:]), frames[seen - 1]
    assert_adds_up(frames)
    assert whole(frames) == api.events(session)
    for seen, frame in enumerate(frames, 1):
        assert gist(read_all(api, session, frame.id)) == gist(frames[seen:]), frame


@pytest.mark.parametrize("script", SCRIPTS)
def test_every_cursor_of_a_turn_that_nobody_else_read_gives_exactly_the_rest(deployment, new_project, model, script):
    api, (model_id, *replies) = new_project(deployment()), SCRIPTS[script]
    tokens, session = dictate(model, *replies), api.create_session(model_id)
    with api.send_live(session) as live:
        hear(live, tokens).release()
        frames = live.drain()
    for seen, frame in enumerate(frames, 1):
        assert gist(read_all(api, session, frame.id)) == gist(frames[seen:]), frame


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_reader_that_reconnects_after_every_frame_misses_and_repeats_nothing(deployment, new_project, model, script):
    api, (model_id, *replies) = new_project(deployment()), SCRIPTS[script]
    tokens, session = dictate(model, *replies), api.create_session(model_id)
    with api.send_live(session) as live:
        hear(live, tokens[:2])
        frames, gates = list(live.frames), [gate for _, gate in tokens[1:]]
        while frames[-1].event not in TERMINAL:
            if gates:
                gates.pop(0).release()
            with api.follow(session, frames[-1].id) as stream:
                frames.append(next(iter(stream)))
        assert gist(frames) == gist(live.drain())
    assert_adds_up(frames)


def test_cursors_of_the_form_that_clients_have_stored_still_resume(api, model):
    tokens, session = dictate(model, *SCRIPTS["a call between two replies"][1:]), api.create_session()
    with api.send_live(session) as live:
        hear(live, tokens).release()
        live.drain()
    frames = read_all(api, session)
    assert gist(frames) == gist(live.frames)
    for seen, frame in enumerate(frames, 1):
        assert re.fullmatch("c[0-9a-f]+-[0-9a-f]+", frame.id)
        assert read_all(api, session, frame.id) == frames[seen:]


def test_a_cursor_with_a_false_offset_is_refused_or_still_leads_to_the_end(deployment, new_project, model):
    api = new_project(deployment())
    tokens, session = dictate(model, [text("𝄞"), text("𝄞𝄞"), text("𝄞𝄞𝄞")]), api.create_session()
    path = f"/v1/sessions/{session}/events/stream"
    with api.send_live(session) as live, ExitStack() as stack:
        gate = hear(live, tokens)
        position = re.fullmatch("(c[0-9a-f]+-[0-9a-f]+-)[0-9a-f]+", live.frames[-1].id)[1]
        false = [position + offset for offset in ("1", "6", "17", "ffff", "f" * 8, "f" * 16)]
        during = [stack.enter_context(api.follow(session, cursor)) for cursor in false[:-1]]
        gate.release()
        ending = whole(live.drain())[-3:]
        assert [event["type"] for event in ending] == ["agent.step", "agent.message", "turn.completed"]
        for frames in [reader.drain() for reader in during] + [read_all(api, session, c) for c in false[:-1]]:
            assert whole(frames) == ending
            assert set("".join(written(frames).values())) <= {"𝄞"}
    assert api.get(path, params={"after": false[-1]}).status_code in (200, 422)
    for offset in ("", "-1", "f" * 40, "𝄞"):
        refused(api.get(path, params={"after": position + offset}), 422, "validation_error")


def assert_starts_over(frames, reason):
    """The first whole event voids what was written, and an answer follows in full."""
    start = next(index for index, frame in enumerate(frames) if not frame.is_delta)
    assert (frames[start].event, frames[start].data["reason"]) == ("turn.retrying", reason)
    assert_adds_up(frames[start:])
    assert list(written(frames[start:]).values()) == ["A second answer, longer than the first."]


FALSE_START = [text("Half "), text("一句"), text(" and")]
SECOND_ANSWER = [text("A second "), text("answer, longer than the first.")]


def test_after_a_kill_in_mid_sentence_every_cursor_leads_to_a_whole_answer(deployment, new_project, model):
    own = deployment(lease_seconds=2)
    api = new_project(own)
    tokens, session = dictate(model, FALSE_START), api.create_session()
    model.reply(*SECOND_ANSWER)
    with api.send_live(session) as live:
        hear(live, tokens)
        own.kill_worker()
    for frame in reversed(live.frames[1:]):
        assert_starts_over(read_all(api, session, frame.id), "worker_lost")
    api.assert_usable(session)


def test_after_a_model_error_in_mid_sentence_every_cursor_leads_to_a_whole_answer(deployment, new_project, model):
    api = new_project(deployment())
    tokens, session = dictate(model, [*FALSE_START, Cut.DROP]), api.create_session()
    model.reply(*SECOND_ANSWER)
    with api.send_live(session) as live:
        gate = hear(live, tokens)
        before = list(live.frames)
        with api.follow(session, before[-1].id) as reader:
            gate.release()
            assert_starts_over(reader.drain(), "model_error")
        assert_starts_over(live.drain()[len(before) :], "model_error")
    for frame in before[1:]:
        assert_starts_over(read_all(api, session, frame.id), "model_error")


def test_a_server_that_was_killed_goes_on_without_waiting_for_the_lease(serve, new_project, config, model):
    server = serve(config.but(limits={"lease_seconds": 600}))
    api = new_project(server)
    tokens, session = dictate(model, FALSE_START), api.create_session()
    model.reply(*SECOND_ANSWER)
    with api.send_live(session) as live:
        hear(live, tokens)
        server.kill()
    server.launch()
    api.settled(session)
    assert_starts_over(read_all(api, session, live.frames[-1].id), "worker_lost")
