"""The event stream and the event history."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness.client import ok, refused
from harness.config import SCRIPTED
from harness.replies import Gate, text, thinking, tool
from harness.shapes import TIME, assert_invalid, is_id, unused_id
from harness.sse import TERMINAL, plot, whole, written
from harness.waiting import PATIENCE, until

SHORT_RETRY_MS = 5_000
LONG_RETRY_MS = 600_000


def content(frames):
    """What every reader gets alike, however its deltas were cut."""
    return whole(frames), written(frames)


def read_all(api, session, cursor=None, **params):
    with api.follow(session, cursor, **params) as stream:
        return stream.drain()


def read_one_at_a_time(api, session):
    frames = []
    while not frames or frames[-1].event not in TERMINAL:
        with api.follow(session, frames[-1].id if frames else None) as stream:
            frames.append(next(iter(stream)))
    return frames


def test_frames_carry_a_cursor_a_type_and_the_event(api, model):
    model.reply(thinking("Hm."), text("Two\nlines\r\n\r\ndata: and\u2028more"))
    session = api.create_session()
    api.send_message(session)
    with api.follow(session) as stream:
        frames = stream.drain()
    assert stream.response.headers["content-type"].startswith("text/event-stream")
    assert len({frame.id for frame in frames} - {""}) == len({frame.data["id"] for frame in frames}) == len(frames)
    for frame in frames:
        assert frame.event == frame.data["type"]
        assert is_id(frame.data["id"], "evt") and is_id(frame.data["turn_id"], "turn")
        assert TIME.fullmatch(frame.data["created_at"])
    assert whole(frames) == api.events(session)
    assert whole(frames)[-2]["content"] == "Two\nlines\r\n\r\ndata: and\u2028more"


def test_the_reply_is_a_stream_whatever_accept_says(api):
    response = api.get(f"/v1/sessions/{api.create_session()}/events/stream", headers={"Accept": "application/json"})
    assert response.headers["content-type"].startswith("text/event-stream")


def test_deltas_arrive_as_they_are_written_and_add_up_to_their_events(api, model):
    gates, session = [Gate(), Gate(), Gate()], api.create_session()
    model.reply(thinking("Hm."), gates[0], text("One, "), gates[1], text("two, "), gates[2], text("three."))
    api.send_message(session)
    with api.follow(session) as stream:
        for gate, expected in zip(gates, ["Hm.", "One, ", "two, "], strict=True):
            assert stream.until("agent.thinking.delta", "agent.message.delta").data["delta"] == expected
            gate.release()
        frames = stream.drain()
    joined = defaultdict(str)
    for frame in frames:
        if frame.is_delta:
            joined[frame.data["event_id"]] += frame.data["delta"]
    said = [event for event in plot(whole(frames)) if event["type"].startswith("agent.")]
    assert joined == {event["id"]: event["content"] for event in said}
    assert list(joined.values()) == ["Hm.", "One, two, three."]


def test_many_small_fragments_are_stored_as_few_deltas(api, model):
    model.reply(*[text("word ")] * 1000)
    session = api.create_session()
    api.run_turn(session)
    deltas = [frame.data["delta"] for frame in read_all(api, session) if frame.is_delta]
    assert "".join(deltas) == "word " * 1000
    assert len(deltas) < 250


def test_a_reader_that_reconnects_after_every_frame_misses_nothing(api):
    session = api.create_session(SCRIPTED)
    api.send_message(session, "/sleep 40\n" + "word " * 25)
    with ThreadPoolExecutor() as pool:
        steady = pool.submit(read_all, api, session)
        assert content(read_one_at_a_time(api, session)) == content(steady.result())
    assert sum(frame.is_delta for frame in steady.result()) > 3
    assert whole(steady.result()) == api.events(session)


def test_every_cursor_resumes_a_turn_that_ended_meanwhile(api, model):
    gate, session = Gate(), api.create_session()
    model.reply(thinking("Hm."), text("Looking."), gate, tool("unknown_tool"))
    api.send_message(session)
    with api.follow(session) as stream:
        stream.until("agent.message.delta")
    gate.release()
    api.settled(session)
    frames = stream.frames + read_all(api, session, stream.frames[-1].id)
    assert whole(frames) == api.events(session)
    for seen, frame in enumerate(frames, 1):
        assert content(read_all(api, session, frame.id)) == content(frames[seen:])


def test_a_stream_starts_at_the_latest_turn_or_the_one_named_and_ends_with_it(api):
    session = api.create_session()
    first, second, third = (api.run_turn(session) for _ in range(3))
    assert whole(read_all(api, session)) == third.events
    frames = read_all(api, session, turn_id=first.id)
    assert whole(frames) == first.events
    assert whole(read_all(api, session, frames[-1].id)) == second.events


def test_the_header_wins_over_after(api):
    session = api.create_session()
    api.run_turn(session)
    frames = read_all(api, session)
    assert read_all(api, session, after=frames[0].id) == frames[1:]
    assert read_all(api, session, frames[-2].id, after=frames[0].id) == frames[-1:]


def test_a_bad_cursor_or_turn_is_an_error_not_a_stream(api):
    session, other = api.create_session(), api.create_session()
    api.run_turn(session)
    path = f"/v1/sessions/{session}/events/stream"
    refused(api.get(path, params={"after": "nonsense"}), 422, "validation_error")
    refused(api.get(path, headers={"Last-Event-ID": "nonsense"}), 422, "validation_error")
    for turn in (unused_id("turn"), api.run_turn(other).id):
        refused(api.get(path, params={"turn_id": turn}), 404, "turn_not_found")


def test_a_stream_with_no_work_closes_with_a_long_retry(api):
    session = api.create_session()
    with api.follow(session) as idle:
        assert idle.drain() == []
    api.send_message(session)
    with api.follow(session) as ended:
        last = ended.drain()[-1]
    with api.follow(session, last.id) as caught_up:
        assert caught_up.drain() == []
    for stream in (idle, ended, caught_up):
        assert stream.comments
        assert stream.retry >= LONG_RETRY_MS


def test_first_bytes_go_out_while_the_model_is_silent(api, model):
    model.hold()
    session = api.create_session()
    api.send_message(session)
    with api.follow(session) as stream:
        cursor = stream.until("turn.started").id
    with api.follow(session, cursor) as stream:
        assert any(line.startswith(":") for line in next(stream.response.iter_text()).splitlines())


def test_a_stream_ends_itself_at_its_cap_with_a_short_retry(deploy, new_project, config, model):
    api = new_project(deploy(config.but(limits={"stream_seconds": 1})))
    gate, session = model.hold(text("Half. ")), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    with api.follow(session) as stream:
        frames = stream.drain()
    assert frames[-1].event not in TERMINAL
    assert stream.retry <= SHORT_RETRY_MS
    gate.release()
    api.settled(session)
    assert whole(frames + read_all(api, session, frames[-1].id)) == api.events(session)


def test_a_silent_stream_is_kept_alive_by_comments(api, model):
    model.hold()
    session = api.create_session()
    api.send_message(session)
    with api.stream("GET", f"/v1/sessions/{session}/events/stream", timeout=20) as response:
        lines = response.iter_lines()
        assert "event: turn.started" in lines
        assert any(line.startswith(":") for line in lines)


def test_open_streams_are_capped_per_project(new_project, model, env_kind):
    api = new_project(max_open_streams=2)
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    path = f"/v1/sessions/{session}/events/stream"

    def is_refused():
        with api.stream("GET", path) as response:
            if response.is_success:
                return False
            response.read()
            return refused(response, 429, "too_many_streams")["details"] == {"max_open_streams": 2}

    with ExitStack() as stack:
        streams = [stack.enter_context(api.follow(session)) for _ in range(2)]
        for stream in streams:
            stream.until("turn.started")
        # One process counts its own streams exactly; it learns of the others' a second or two later.
        until(is_refused, "a refusal", timeout=0 if env_kind == "serve" else PATIENCE)
        gate.release()
        assert [stream.drain()[-1].event for stream in streams] == ["turn.completed"] * 2
    until(lambda: not is_refused(), "a stream's place to be freed")


def test_one_sessions_tokens_get_a_quarter_of_the_streams(new_project, model, env_kind):
    api = new_project(max_open_streams=8)
    session, other = api.create_session(), api.create_session()
    model.hold()
    api.send_message(session)

    def new_page(of):
        return api.using(ok(api.post(f"/v1/sessions/{of}/tokens", json={"access": "read"}), 201)["token"])

    def status(client, of):
        with client.stream("GET", f"/v1/sessions/{of}/events/stream") as response:
            return response.status_code

    with ExitStack() as stack:
        streams = [stack.enter_context(new_page(session).follow(session)) for _ in range(2)]
        for stream in streams:
            stream.until("turn.started")
        third = new_page(session)
        # On Lambda a stream that is let in too early would outlive its reader. This request takes a permit, and ends.
        no_answer = {"id": session, "messages": [{"id": "none", "role": "assistant", "parts": []}]}
        patience = 0 if env_kind == "serve" else PATIENCE
        until(lambda: third.post("/ai-sdk/chat", json=no_answer).status_code == 429, "both to count", patience)
        until(lambda: status(third, session) == 429, "a refusal", patience)
        for client, of in ((api, session), (new_page(other), other)):
            until(lambda client=client, of=of: status(client, of) == 200, "others to be let in")


@pytest.mark.parametrize("limit", [1, 3, 100])
def test_history_pages_in_both_orders_and_filters_by_turn(api, model, limit):
    model.reply(thinking("Hm."), text("Looking."), tool("unknown_tool"), tool("unknown_tool"))
    session = api.create_session()
    turns = [api.run_turn(session) for _ in range(3)]
    everything = [event for turn in turns for event in turn.events]
    assert api.events(session, limit=limit) == everything
    assert api.events(session, limit=limit, order="desc") == everything[::-1]
    for turn in turns:
        assert api.events(session, limit=limit, turn_id=turn.id) == turn.events
        assert api.events(session, limit=limit, turn_id=turn.id, order="desc") == turn.events[::-1]


def test_history_has_pages_of_twenty_and_checks_its_parameters(api):
    session = api.create_session()
    for _ in range(6):
        api.run_turn(session)
    path = f"/v1/sessions/{session}/events"
    assert len(ok(api.get(path))["items"]) == 20
    for name, value in [("limit", 0), ("limit", 101), ("order", "sideways"), ("cursor", "nonsense")]:
        assert_invalid(api.get(path, params={name: value}), name)
