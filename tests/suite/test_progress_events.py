"""What a reader is told along the way: steps, answers, arguments as they are written and output as it is printed."""

import json
from contextlib import ExitStack

import pytest

from harness import manners
from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.config import FORMATS
from harness.conversation import compacting_turn
from harness.parallel import Latch, crew, results_of, task
from harness.receiver import Receiver
from harness.replies import Cut, Gate, Reply, Usage, bash, text, thinking, tool
from harness.sse import by_call, whole, written

ARGUMENTS, OUTPUT = "agent.tool_call.delta", "agent.tool_output.delta"
SHOWN_BYTES = 64 * 1024


def read_all(api, session, cursor=None):
    with api.follow(session, cursor) as stream:
        return stream.drain()


def gist(frames):
    """What all readers agree on. How the text is cut into deltas is not part of it."""
    return whole(frames), written(frames), by_call(frames, ARGUMENTS), by_call(frames, OUTPUT)


def hear(stream, kind, call, words):
    while words not in by_call(stream.frames, kind).get(call.id, ""):
        stream.until(kind)


def assert_every_cursor_resumes(api, session, live, go_on):
    """From each cursor so far while the turn is held, and from every one after `go_on` has let it end."""
    with ExitStack() as stack:
        readers = [stack.enter_context(api.follow(session, frame.id)) for frame in live.frames]
        go_on()
        frames = live.drain()
        for seen, reader in enumerate(readers, 1):
            assert gist(reader.drain()) == gist(frames[seen:]), frames[seen - 1]
    assert gist(read_all(api, session)) == gist(frames)
    for seen, frame in enumerate(frames, 1):
        assert gist(read_all(api, session, frame.id)) == gist(frames[seen:]), frame


def pausing(reply, gates):
    """Answers with the reply, which stops at each gate after the first frame that holds the gate's word."""

    def answer(request):
        parts, left = [], dict(gates)
        for step in manners.encode(reply, request):
            parts.append(step)
            parts += [left.pop(word) for word in list(left) if word.encode() in getattr(step, "content", b"")]
        return Reply(*parts)

    return answer


def write(first, last):
    """A call whose arguments are sent in two halves, with one of these words in each."""
    return tool("write_file", {"path": first, "content": f'北區 "𝄞"\n{"é" * 60}{last}'})


@pytest.mark.parametrize("model_id", FORMATS)
def test_each_reply_has_a_step_before_its_events_and_the_steps_add_up(api, model, model_id):
    child, session = model.branch(), api.create_session(model_id)
    delegated = task(child)
    model.reply(thinking("Hm."), text("Asking."), delegated, usage=Usage(100, 1, 10))
    child.reply(text("Found."), usage=Usage(200, 2, 20))
    model.reply(text("Done."), usage=Usage(400, 4, 40))
    turn = api.run_turn(session)
    first = ["agent.step", "agent.thinking", "agent.message", "agent.tool_call"]
    assert turn.all_types[2:-1] == [*first, "agent.step", "agent.tool_result", "agent.step", "agent.message"]
    steps = turn.of("agent.step")
    assert [step.get("parent_call_id") for step in steps] == [None, delegated.id, None]
    assert [step["usage"]["input_tokens"] for step in steps] == [100, 200, 400]
    for count in "input_tokens", "cached_input_tokens", "output_tokens":
        assert sum(step["usage"][count] for step in steps) == turn.end["usage"][count]
    for step in steps:
        assert step["model_id"] == model_id and 0 <= step["first_token_ms"] <= step["duration_ms"]
    assert turn.events == api.events(session)


def test_a_failed_request_and_a_summary_have_no_step(api, model):
    session = api.create_session()
    model.fail(429, headers={"Retry-After": "1"})
    model.reply(text("Void"), Cut.DROP)
    turn = api.run_turn(session)
    limited, broken = turn.of("turn.retrying")
    assert (limited["provider_status"], broken.get("provider_status")) == (429, None)
    assert limited["retry_in_ms"] >= 1000
    compacted = compacting_turn(api, model, session)
    assert [len(each.of("agent.step")) for each in (turn, compacted)] == [1, 1]
    assert compacted.of("context.compacted")


def test_answers_denials_and_pending_calls_are_shown(api, model, cleanup):
    receiver = cleanup.enter_context(Receiver())
    ok(api.post("/v1/webhooks", json={"url": receiver.url, "events": ["turn.waiting"]}), 201)
    agent = Agent(api, model, tools=[LOOKUP], require_approval=["bash"])
    asked, denied, approved = tool("lookup", {"customer": "c1"}), bash("false"), bash("true")
    agent.turn(asked, denied, approved)
    pending = [
        {"call_id": call.id, "name": call.name, "input": json.loads(call.arguments), "needs": needs}
        for call, needs in [(asked, "result"), (denied, "approval"), (approved, "approval")]
    ]
    assert api.session(agent.id)["pending_calls"] == pending == receiver.wait_for(1)[0].json()["data"]["pending_calls"]
    for _ in "an answer", "its repeat":
        agent.decide(denied, False, reason="No.")
    assert api.events(agent.id)[-1]["type"] == "user.answer"
    assert api.session(agent.id)["pending_calls"] == [pending[0], pending[2]]
    agent.answer(asked, "Ada")
    agent.decide(approved, True)

    turn = agent.finish()
    answers = [(answer["call_id"], answer.get("approve"), answer.get("reason")) for answer in turn.of("user.answer")]
    assert answers == [(denied.id, False, "No."), (asked.id, None, None), (approved.id, True, None)]
    results = [results_of(turn)[call.id] for call in (asked, denied, approved)]
    assert [result.get("denied") for result in results] == [None, True, None]
    assert ["duration_ms" in result for result in results] == [False, False, True]


@pytest.mark.parametrize("model_id", FORMATS)
def test_arguments_come_as_they_are_written_and_resume_from_every_cursor(api, model, model_id):
    calls, session = [write("ONE", "TWO"), write("THREE", "FOUR")], api.create_session(model_id)
    gates = {word: Gate() for word in ("ONE", "TWO", "THREE")}
    model.then(pausing(Reply(text("Writing "), text("📈."), *calls), gates))
    with api.send_live(session) as live:
        for word in "ONE", "TWO":
            hear(live, ARGUMENTS, calls[0], word)
            gates[word].release()
        hear(live, ARGUMENTS, calls[1], "THREE")
        assert_every_cursor_resumes(api, session, live, gates["THREE"].release)
    assert by_call(live.frames, ARGUMENTS) == {call.id: call.arguments for call in calls}
    announced = set()
    for frame in live.frames:
        if frame.event == "agent.tool_call":
            announced.add(frame.data["call_id"])
        elif frame.event == ARGUMENTS:
            assert frame.data["name"] == "write_file" and "event_id" not in frame.data
            assert frame.data["call_id"] not in announced
    assert whole(live.frames) == api.events(session)


def test_text_that_follows_a_calls_arguments_resumes_from_every_cursor(api, model):
    call, session, gates = write("ONE", "TWO"), api.create_session(), [Gate() for _ in range(3)]
    model.reply(text("Before, "), call, gates[0], text("之後"), gates[1], text(" and"), gates[2], text(" last."))
    with api.send_live(session) as live:
        hear(live, ARGUMENTS, call, "TWO")
        for gate, words in (gates[0], "之後"), (gates[1], " and"):
            gate.release()
            live.until_written(words)
        assert_every_cursor_resumes(api, session, live, gates[2].release)
    assert by_call(live.frames, ARGUMENTS) == {call.id: call.arguments}


@pytest.mark.parametrize("model_id", FORMATS)
def test_arguments_that_a_retry_voids_do_not_spoil_those_of_the_next_attempt(api, model, model_id):
    call, session, before, after = write("ONE", "TWO"), api.create_session(model_id), Gate(), Gate()
    model.reply(call, before, Cut.DROP)
    model.reply(call, after)
    with api.send_live(session) as live:
        live.until(ARGUMENTS)
        before.release()
        live.until("turn.retrying")
        voided = len(live.frames)
        live.until(ARGUMENTS)
        assert_every_cursor_resumes(api, session, live, after.release)
    (made,) = (event for event in whole(live.frames) if event["type"] == "agent.tool_call")
    assert by_call(live.frames[voided:], ARGUMENTS) == {made["call_id"]: call.arguments}


def test_output_comes_as_it_is_printed_and_resumes_from_every_cursor(api, model):
    session, latches = api.create_session(), [Latch() for _ in range(3)]
    # The clef's four bytes are printed two at a time.
    pieces = ["printf 'one 北\\xf0\\x9d'", "printf '\\x84\\x9e two\\n' >&2", "printf 'three \\xff.'"]
    call = bash("; ".join(f"{piece}; {latch.wait}" for piece, latch in zip(pieces, latches, strict=True)))
    model.reply(text("Running."), call)
    with api.send_live(session) as live:
        for latch, words in zip(latches, ["one 北", "two\n"], strict=False):
            hear(live, OUTPUT, call, words)
            latch.release()
        hear(live, OUTPUT, call, ".")
        assert_every_cursor_resumes(api, session, live, latches[2].release)
    (result,) = (event for event in whole(live.frames) if event["type"] == "agent.tool_result")
    assert by_call(live.frames, OUTPUT)[call.id] == result["content"] == "one 北𝄞 two\nthree \ufffd."
    assert not any("event_id" in frame.data for frame in live.frames if frame.event == OUTPUT)
    assert whole(live.frames) == api.events(session)


@pytest.mark.parametrize("lead", ["", "a", "ab", "abc"])
def test_of_megabytes_only_the_start_is_shown_with_its_characters_whole(api, model, lead):
    session, latch = api.create_session(), Latch()
    call = bash(f"printf '{lead}'; yes 𝄞 | tr -d '\\n' | head -c 8000000; {latch.wait}; echo the end")
    model.reply(call)
    with api.send_live(session) as live:
        hear(live, OUTPUT, call, "]")
        assert_every_cursor_resumes(api, session, live, latch.release)
    start, notice = by_call(live.frames, OUTPUT)[call.id].strip().split("\n")
    assert start == lead + "𝄞" * ((SHOWN_BYTES - len(lead)) // 4)
    assert len(notice) < 200
    assert "the end" in model.requests[1].tool_results[0].content


def test_output_that_is_not_text_is_bounded_too(api, model):
    session, latch = api.create_session(), Latch()
    call = bash(f"head -c 4000000 /dev/zero | tr '\\0' '\\377'; {latch.wait}")
    model.reply(call)
    with api.send_live(session) as live:
        hear(live, OUTPUT, call, "]")
        latch.release()
        start = by_call(live.drain(), OUTPUT)[call.id].split("\n")[0]
    assert set(start) == {"\ufffd"} and len(start) <= SHOWN_BYTES


def test_sub_agents_output_is_shown_by_call_and_their_arguments_are_not(api, model):
    session, (children, tasks), latch = api.create_session(), crew(model, 3), Latch()
    calls, gate = [bash(f"echo 第{n}; {latch.wait}; echo end") for n in range(3)], Gate()
    children[0].reply(calls[0], gate)
    for child, call in zip(children[1:], calls[1:], strict=True):
        child.reply(call)
    model.reply(*tasks)
    with api.send_live(session) as live:
        gate.wait_reached()
        for n in 1, 2:
            hear(live, OUTPUT, calls[n], f"第{n}\n")
        gate.release()
        hear(live, OUTPUT, calls[0], "第0\n")
        latch.wait_running(3)
        assert_every_cursor_resumes(api, session, live, latch.release)
    for n, (call, parent) in enumerate(zip(calls, tasks, strict=True)):
        assert f"第{n}\nend\n".startswith(by_call(live.frames, OUTPUT)[call.id])
        own = [frame for frame in live.frames if frame.data.get("call_id") == call.id]
        assert [frame.event for frame in own if frame.event != OUTPUT] == ["agent.tool_call", own[-1].event]
        assert {frame.data["parent_call_id"] for frame in own} == {parent.id}


def test_a_reader_who_comes_late_to_a_queued_turn_is_shown_the_output_so_far(api, model):
    agent, latch = Agent(api, model), Latch()
    call = bash(f"echo so far; {latch.wait}")
    agent.start(call)
    latch.wait_running()
    with api.follow(agent.id) as stream:
        hear(stream, OUTPUT, call, "so far\n")
        api.cancel(agent.id)
        assert whole(stream.drain())[-1]["type"] == "turn.cancelled"
    assert by_call(stream.frames, OUTPUT) == {call.id: "so far\n"}


def test_output_that_was_shown_outlives_its_worker(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api, latch = new_project(own), Latch()
    session, call = api.create_session(), bash(f"echo so far; {latch.wait}")
    model.reply(call)
    with api.send_live(session) as live:
        hear(live, OUTPUT, call, "so far\n")
        own.kill_worker()
    rest = read_all(api, session, live.frames[-1].id)
    assert (by_call(rest, OUTPUT), rest[-1].event) == ({}, "turn.completed")
    assert gist(read_all(api, session)) == gist(live.frames + rest)
