"""Messages that wait for a turn of their own: queued, interrupting, listed, taken back and given back."""

from contextlib import ExitStack

import pytest

from harness import jobs
from harness.agent import LOOKUP, SALES, SKILL, Agent, Sleeper
from harness.client import ok, refused
from harness.config import FORMATS, ROOMY
from harness.conversation import fork
from harness.pending import all_turns, begin_held, chat_token, echo, labels, leave, messages, pending, take_back
from harness.receiver import Receiver
from harness.replies import Gate, Usage, bash, text, thinking, tool
from harness.shapes import TIME, WIDE, assert_invalid, unused_id
from harness.sse import IDLE_MS, TERMINAL, whole

MODES = ("queue", "steer", "interrupt")
PENDING_HEADER = "Myelin-Pending-Message"


@pytest.fixture(autouse=True)
def labelled_answers(model):
    model.fallback = echo


@pytest.fixture
def session(api):
    return api.create_session()


def outcomes(turns):
    return [(*messages(turn), turn.end["type"]) for turn in turns]


def assert_chained(turns):
    assert [turn.end.get("next_turn_id") for turn in turns] == [*(turn.id for turn in turns[1:]), None]


def read_on(api, session, stream):
    """The whole events of a stream, and of those on which it has to be resumed."""
    frames = stream.drain()
    while stream.retry != IDLE_MS:
        with api.follow(session, frames[-1].id) as stream:
            frames = [*frames, *stream.drain()]
    return whole(frames)


@pytest.mark.parametrize("mode", ["reject", *MODES])
def test_on_an_idle_session_every_mode_begins_a_turn(api, session, mode):
    event = api.send_message(session, "@one", if_running=mode)
    turn = api.finish(session)
    assert (turn.events[0], event["type"], turn.answer) == (event, "user.message", "@re-one")
    assert_chained([turn])


def test_a_busy_session_refuses_unless_told_otherwise(api, model, session):
    begin_held(api, model, session)
    refused(api.try_send(session), 409, "session_running")
    refused(api.try_send(session, if_running="reject"), 409, "session_running")
    assert_invalid(api.try_send(session, if_running="later"), "if_running")
    assert pending(api, session) == []


@pytest.mark.parametrize("mode", MODES)
def test_a_message_that_is_refused_leaves_the_turn_alone(api, model, session, mode):
    gate = begin_held(api, model, session)
    assert_invalid(api.try_send(session, " ", if_running=mode), "content")
    refused(api.try_send(session, if_running=mode, files=[unused_id("file")]), 404, "file_not_found")
    refused(api.try_send(session, if_running=mode, skills=[unused_id("skill")]), 404, "skill_not_found")
    gate.release()
    assert outcomes(all_turns(api, session)) == [("@first", "turn.completed")]


def test_queued_messages_each_get_a_turn_on_one_stream(api, model, session):
    gate = begin_held(api, model, session)
    queued = [leave(api, session, "queue", content) for content in (" @two\n", "@three")]
    shown = {"if_running": "queue", "content": "@two", "files": [], "skills": []}
    assert queued[0] == shown | {"id": queued[0]["id"], "created_at": queued[0]["created_at"]}
    assert TIME.fullmatch(queued[0]["created_at"])
    assert pending(api, session) == queued
    with api.follow(session) as stream:
        gate.release()
        streamed = whole(stream.drain())

    turns = all_turns(api, session)
    assert [turn.answer for turn in turns] == ["Done.", "@re-two", "@re-three"]
    assert [turn.events[0]["id"] for turn in turns[1:]] == [message["id"] for message in queued]
    assert_chained(turns)
    assert (streamed, stream.retry) == (api.events(session), IDLE_MS)
    assert [labels(request) for request in model.requests] == [
        ["first"],
        ["first", "two"],
        ["first", "two", "re-two", "three"],
    ]
    assert (pending(api, session), api.session(session)["status"]) == ([], "COMPLETE")


def test_a_stream_resumes_at_the_end_of_a_turn_that_another_follows(api, model, session):
    gate = begin_held(api, model, session)
    leave(api, session, "queue", "@two")
    with api.follow(session) as stream:
        gate.release()
        end = stream.until(*TERMINAL)
    with api.follow(session, end.id) as stream:
        assert whole(stream.drain()) == all_turns(api, session)[1].events


def test_a_queued_message_keeps_its_files_skills_schema_and_budget_to_itself(api, model, session):
    file, skill = api.upload("sales.csv", SALES), api.upload_skill(SKILL)
    gate = begin_held(api, model, session)
    model.reply(bash("cat inputs/sales.csv"))
    model.reply(text('{"total": 35}'))
    leave(api, session, "queue", "@two", files=[file["id"]], skills=[skill["id"]], max_steps=1)
    leave(api, session, "queue", "@three", output_schema={"type": "object"})
    gate.release()
    first, second, third = all_turns(api, session)
    assert "north,20" in second.of("agent.tool_result")[0]["content"]
    assert ["Takes notes." in request.dump for request in model.requests[:2]] == [False, True]
    assert (first.answer, second.end["stop_reason"], third.end["output"]) == ("Done.", "max_steps", {"total": 35})


def test_a_file_deleted_while_its_message_waits_does_not_stop_the_queue(api, model, session):
    file = api.upload("sales.csv", SALES)
    gate = begin_held(api, model, session)
    leave(api, session, "queue", "@two", files=[file["id"]])
    leave(api, session, "queue", "@three")
    ok(api.delete(f"/v1/files/{file['id']}"), 204)
    gate.release()
    assert all_turns(api, session)[2].answer == "@re-three"


@pytest.mark.parametrize("model_id", FORMATS)
def test_an_interrupt_stops_the_reply_goes_first_and_withdraws_nothing(api, model, model_id):
    session, gate = api.create_session(model_id), Gate()
    model.reply(thinking("Hm."), text("Half"), gate, text(" and the rest"))
    api.send_message(session, "@first")
    gate.wait_reached()
    queued, steer = leave(api, session, "queue", "@queued"), leave(api, session, "steer", "@steer")
    assert pending(api, session) == [steer, queued]
    leave(api, session, "interrupt", "@urgent")
    gate.wait_hung_up()
    turns = all_turns(api, session)
    assert outcomes(turns) == [
        ("@first", "turn.cancelled"),
        ("@urgent", "@steer", "turn.completed"),
        ("@queued", "turn.completed"),
    ]
    assert turns[0].end["withdrawn"] == []
    assert_chained(turns)
    assert labels(model.requests[-1]) == ["first", "urgent", "steer", "re-steer", "queued"]


def test_an_interrupt_kills_the_command_and_the_next_turn_has_its_files(api, model):
    agent, sleeper = Agent(api, model), Sleeper()
    agent.start(bash(f"echo kept > note; {sleeper.command}"))
    sleeper.wait_running()
    model.reply(bash("cat note"))
    leave(api, agent.id, "interrupt", "@urgent")
    sleeper.wait_gone()
    stopped, urgent = all_turns(api, agent.id)
    assert (stopped.end["type"], urgent.answer) == ("turn.cancelled", "@re-urgent")
    assert urgent.of("agent.tool_result")[0]["content"].strip() == "kept"


def test_interrupts_in_a_row_all_reach_the_model_in_order(api, model, session):
    begin_held(api, model, session)
    for content in ("@two", "@three", "@four"):
        assert api.try_send(session, content, if_running="interrupt").is_success
    turns = all_turns(api, session)
    assert [messages(turn) for turn in turns] == [["@first"], ["@two"], ["@three"], ["@four"]]
    assert turns[-1].answer == "@re-four"
    assert [label for label in labels(model.requests[-1]) if "re-" not in label] == ["first", "two", "three", "four"]


def test_an_interrupt_ends_a_wait(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    leave(api, agent.id, "interrupt", "@urgent")
    stopped, urgent = all_turns(api, agent.id)
    assert (stopped.end["type"], urgent.answer) == ("turn.cancelled", "@re-urgent")
    assert [result.call_id for result in model.requests[1].tool_results] == [call.id]


def test_a_queued_message_stays_behind_a_wait(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call)
    queued = leave(api, agent.id, "queue", "@two")
    assert (pending(api, agent.id), len(api.session(agent.id)["pending_calls"])) == ([queued], 1)
    agent.answer(call, "@found")
    assert [turn.answer for turn in all_turns(api, agent.id)] == ["@re-found", "@re-two"]


def test_a_message_that_is_taken_back_never_runs(api, model, session):
    gate = begin_held(api, model, session)
    second = model.hold()
    two, three, four = (leave(api, session, "queue", content) for content in ("@two", "@three", "@four"))
    ok(take_back(api, session, two), 204)
    assert pending(api, session) == [three, four]
    gate.release()
    second.wait_reached()
    for gone in (two, three, {"id": unused_id("evt")}, {"id": "nonsense"}):
        refused(take_back(api, session, gone), 404, "pending_message_not_found")
    ok(take_back(api, session, four), 204)
    second.release()
    turns = all_turns(api, session)
    assert [messages(turn) for turn in turns] == [["@first"], ["@three"]]
    assert_chained(turns)


def test_a_cancel_gives_every_message_back_whole(api, model, session):
    file = api.upload("sales.csv", SALES)
    begin_held(api, model, session)
    queued = leave(api, session, "queue", WIDE * 100_000, files=[file["id"]])
    steer = leave(api, session, "steer", "@steer")
    api.cancel(session)
    (turn,) = all_turns(api, session)
    assert (turn.end["type"], turn.end["withdrawn"]) == ("turn.cancelled", [steer, queued])
    assert pending(api, session) == []
    refused(take_back(api, session, queued), 404, "pending_message_not_found")
    api.run_turn(session, "@after")
    assert labels(model.requests[-1]) == ["first", "after"]


def test_a_cancel_of_a_wait_gives_the_queue_back(api, model):
    agent = Agent(api, model, tools=[LOOKUP])
    agent.turn(tool("lookup"))
    queued = leave(api, agent.id, "queue", "@two")
    assert api.cancel(agent.id)["status"] == "CANCELLED"
    assert api.events(agent.id)[-1]["withdrawn"] == [queued]


def test_a_message_sent_after_a_cancel_is_not_withdrawn(api, model, session):
    begin_held(api, model, session)
    api.cancel(session)
    assert api.try_send(session, "@two", if_running="steer").is_success
    stopped, after = all_turns(api, session)
    assert (stopped.end["withdrawn"], after.answer) == ([], "@re-two")


def test_at_most_twenty_are_pending(api, model, session):
    gate = begin_held(api, model, session)
    queued = [leave(api, session, "queue", f"@m{number}") for number in range(20)]
    for mode in MODES:
        refused(api.try_send(session, if_running=mode), 429, "too_many_pending_messages")
    path = f"/v1/sessions/{session}/pending_messages"
    assert list(api.pages(path)) == [queued]
    assert list(api.pages(path, limit=8)) == [queued[:8], queued[8:16], queued[16:]]
    ok(take_back(api, session, queued.pop(7)), 204)
    queued.append(leave(api, session, "queue", "@last"))
    gate.release()
    turns = all_turns(api, session)
    assert [turn.answer for turn in turns[1:]] == [message["content"].replace("@", "@re-") for message in queued]
    assert_chained(turns)


def test_pending_messages_hold_a_mebibyte_together_and_large_ones_run(api, model):
    session, large = api.create_session(ROOMY), WIDE * 99_990
    gate = begin_held(api, model, session)
    sent = [leave(api, session, "queue", f"{large} @queued"), leave(api, session, "steer", f"{large} @steer")]
    refused(api.try_send(session, large, if_running="queue"), 429, "too_many_pending_messages")
    sent.append(leave(api, session, "queue", "@small"))
    assert pending(api, session) == [sent[1], sent[0], sent[2]]
    gate.release()
    assert all_turns(api, session)[-1].answer == "@re-small"
    assert model.requests[-1].dump.count(large) == 2


def test_an_idempotency_key_repeats_the_202_whatever_became_of_the_message(api, model, session):
    def send(key, content):
        body = {"content": content, "if_running": "queue"}
        return api.post(f"/v1/sessions/{session}/messages", json=body, headers={"Idempotency-Key": key})

    gate = begin_held(api, model, session)
    kept, dropped = ok(send("kept", "@two"), 202), ok(send("dropped", "@three"), 202)
    assert ok(send("kept", "@two"), 202) == kept
    refused(send("kept", "@other"), 422, "idempotency_key_reused")
    ok(take_back(api, session, dropped), 204)
    assert (ok(send("dropped", "@three"), 202), pending(api, session)) == (dropped, [kept])
    gate.release()
    api.settled(session)
    assert (ok(send("kept", "@two"), 202), ok(send("dropped", "@three"), 202)) == (kept, dropped)
    body = {"content": "@two", "if_running": "queue"}
    with api.live(session, "messages", body, {"Idempotency-Key": "kept"}) as stream:
        repeated = whole(stream.drain())
    _, second = all_turns(api, session)
    assert repeated == second.events


def test_a_retry_gets_its_202_although_its_file_has_been_deleted(api, model, session):
    file = api.upload("sales.csv", SALES)
    begin_held(api, model, session)
    body = {"content": "@two", "if_running": "queue", "files": [file["id"]]}
    request = {"url": f"/v1/sessions/{session}/messages", "json": body, "headers": {"Idempotency-Key": "once"}}
    accepted = ok(api.post(**request), 202)
    ok(api.delete(f"/v1/files/{file['id']}"), 204)
    assert ok(api.post(**request), 202)["id"] == accepted["id"]


@pytest.mark.parametrize("mode", MODES)
def test_the_stream_of_a_pending_message_starts_at_its_event(api, model, session, mode):
    gate = begin_held(api, model, session)
    with api.live(session, "messages", {"content": "@two", "if_running": mode}) as stream:
        gate.release()
        streamed = read_on(api, session, stream)
    assert (streamed[0]["id"], streamed[0]["content"]) == (stream.response.headers[PENDING_HEADER], "@two")
    assert streamed == api.events(session)[-len(streamed) :]
    assert streamed[-2]["content"] == "@re-two"


def test_the_stream_of_a_withdrawn_message_has_only_the_end_that_gives_it_back(api, model, session):
    begin_held(api, model, session)
    with api.live(session, "messages", {"content": "@two", "if_running": "queue"}) as stream:
        api.cancel(session)
        (end,) = stream.drain()
    assert [message["id"] for message in end.data["withdrawn"]] == [stream.response.headers[PENDING_HEADER]]
    assert stream.retry == IDLE_MS


def test_the_stream_of_a_message_that_is_taken_back_closes_empty(api, model, session):
    gate = begin_held(api, model, session)
    with api.live(session, "messages", {"content": "@two", "if_running": "queue"}) as stream:
        ok(take_back(api, session, {"id": stream.response.headers[PENDING_HEADER]}), 204)
        gate.release()
        assert (stream.drain(), stream.retry) == ([], IDLE_MS)


def test_a_live_turns_stream_goes_on_into_the_queued_turn(api, model, session):
    gate = model.hold()
    with api.send_live(session, "@first") as stream:
        gate.wait_reached()
        assert PENDING_HEADER not in stream.response.headers
        leave(api, session, "queue", "@two")
        gate.release()
        streamed = read_on(api, session, stream)
    assert (streamed, streamed[-2]["content"]) == (api.events(session), "@re-two")


def test_a_token_takes_back_and_cancels_only_what_tokens_sent(api, model, session):
    page, other_page = (api.using(chat_token(api, session)) for _ in range(2))
    begin_held(page, model, session)
    backends = leave(api, session, "queue", "@backend")
    mine, theirs, last = (leave(page, session, "queue", content) for content in ("@mine", "@theirs", "@last"))
    refused(take_back(page, session, backends), 403, "insufficient_scope")
    ok(take_back(other_page, session, mine), 204)
    ok(take_back(api, session, theirs), 204)
    assert pending(page, session) == [backends, last]
    page.cancel(session)
    stopped, after = all_turns(api, session)
    assert (stopped.end["withdrawn"], after.answer) == ([last], "@re-backend")


def test_readers_and_strangers_change_nothing(api, new_project, model, session):
    begin_held(api, model, session)
    queued = leave(api, session, "queue", "@two")
    for reader in (api.with_scopes("sessions:read"), api.using(chat_token(api, session, access="read"))):
        assert pending(reader, session) == [queued]
        refused(take_back(reader, session, queued), 403, "insufficient_scope")
        refused(reader.try_send(session, if_running="interrupt"), 403, "insufficient_scope")
    other_session = api.create_session()
    for stranger in (new_project(), api.using(chat_token(api, other_session))):
        refused(stranger.get(f"/v1/sessions/{session}/pending_messages"), 404, "session_not_found")
        refused(take_back(stranger, session, queued), 404, "session_not_found")
    refused(take_back(api, other_session, queued), 404, "pending_message_not_found")
    assert pending(api, session) == [queued]


def test_a_chain_of_turns_holds_one_slot_and_frees_it(new_project, model):
    api = new_project(max_running_turns=1)
    session, other = api.create_session(), api.create_session()
    gate, second = begin_held(api, model, session), model.hold()
    leave(api, session, "queue", "@two")
    gate.release()
    second.wait_reached()
    refused(api.try_send(other, if_running="queue"), 429, "too_many_running_turns")
    second.release()
    api.settled(session)
    assert api.run_turn(other, "@other").answer == "@re-other"


def test_the_monthly_limit_is_checked_again_as_each_begins(new_project, model):
    api, gate = new_project(monthly_token_limit=150), Gate()
    session = api.create_session()
    model.reply(gate, text("Costly."), usage=Usage(100, 60))
    api.send_message(session)
    gate.wait_reached()
    for content in ("@two", "@three"):
        leave(api, session, "queue", content)
    gate.release()
    assert [turn.end["stop_reason"] for turn in all_turns(api, session)] == ["end_turn", "max_tokens", "max_tokens"]
    assert len(model.requests) == 1
    refused(api.try_send(session, if_running="queue"), 429, "monthly_token_limit_exceeded")


def test_the_queue_outlives_a_failed_turn_and_each_end_has_its_webhook(api, model, session):
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url}), 201)
        gate = begin_held(api, model, session)
        model.fail(400)
        third = model.hold()
        for content in ("@two", "@three", "@five"):
            leave(api, session, "queue", content)
        gate.release()
        third.wait_reached()
        leave(api, session, "interrupt", "@four")
        turns = all_turns(api, session)
        notices = [request.json()["data"]["event"] for request in receiver.wait_for(5)]
    assert outcomes(turns) == [
        ("@first", "turn.completed"),
        ("@two", "turn.failed"),
        ("@three", "turn.cancelled"),
        ("@four", "turn.completed"),
        ("@five", "turn.completed"),
    ]
    assert_chained(turns)
    assert {event["turn_id"]: event for event in notices} == {turn.id: turn.end for turn in turns}


def test_the_queue_outlives_a_kill(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    session = api.create_session()
    begin_held(api, model, session)
    for mode, content in (("queue", "@two"), ("steer", "@steer"), ("queue", "@three")):
        leave(api, session, mode, content)
    own.kill_worker()
    assert [messages(turn) for turn in all_turns(api, session)] == [["@first", "@steer"], ["@two"], ["@three"]]
    assert labels(model.requests[-1]) == ["first", "steer", "re-steer", "two", "re-two", "three"]


def test_the_queue_outlives_a_turn_that_lost_too_many_workers(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2, "worker_attempts": 1}))
    api = new_project(own)
    session = api.create_session()
    begin_held(api, model, session)
    leave(api, session, "queue", "@two")
    own.kill_worker()
    assert outcomes(all_turns(api, session)) == [("@first", "turn.failed"), ("@two", "turn.completed")]


def test_the_queue_outlives_a_wait_that_nobody_answers(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"wait_seconds": 1, "sweep_seconds": 1})))
    agent, gate = Agent(api, model, tools=[LOOKUP]), Gate()
    model.reply(gate, tool("lookup"))
    api.send_message(agent.id, "@first")
    leave(api, agent.id, "queue", "@two")
    gate.release()
    turns = all_turns(api, agent.id)
    assert outcomes(turns) == [("@first", "turn.failed"), ("@two", "turn.completed")]
    assert_chained(turns)


def test_a_fork_has_no_queue_and_its_copied_turns_lead_to_no_other(api, model, session):
    gate, second = begin_held(api, model, session), model.hold()
    leave(api, session, "queue", "@two")
    leave(api, session, "queue", "@three")
    gate.release()
    second.wait_reached()
    first_end = next(event for event in api.events(session) if event["type"] in TERMINAL)
    early = fork(api, session, up_to_event_id=first_end["id"])
    assert pending(api, early) == []
    second.release()
    api.settled(session)
    for copy, count in ((early, 1), (fork(api, session), 3)):
        assert [turn.end.get("next_turn_id") for turn in all_turns(api, copy)] == [None] * count
    api.run_turn(early, "@forked")
    assert labels(model.requests[-1]) == ["first", "forked"]


def chat_behind(api, stack, session, content):
    """The stream of an `agent_chat` whose message is pending by now."""
    return stack.enter_context(jobs.stream(api, "agent_chat", message=content, session_id=jobs.from_v1(session)))


def test_waiting_chats_run_in_the_order_that_they_came_and_outlast_a_cancel(api, model, session):
    begin_held(api, model, session)
    with ExitStack() as stack:
        chats = [chat_behind(api, stack, session, "@a")]
        queued = leave(api, session, "queue", "@queued")
        chats += [chat_behind(api, stack, session, content) for content in ("@b", "@c")]
        assert [message["content"] for message in pending(api, session)] == ["@a", "@queued", "@b", "@c"]
        api.cancel(session)
        assert [chat.until("result").data["answer"] for chat in chats] == ["@re-a", "@re-b", "@re-c"]
    for chat, label in zip(chats, "abc", strict=True):
        assert jobs.shown(jobs.apply_patches(jobs.payloads(chat.frames))) == [("text", f"@re-{label}")]
    assert all_turns(api, session)[0].end["withdrawn"] == [queued]
    assert labels(model.requests[-1]) == ["first", "a", "re-a", "b", "re-b", "c"]


def test_a_chat_is_refused_when_twenty_messages_wait(api, model, session):
    begin_held(api, model, session)
    for number in range(20):
        leave(api, session, "queue", f"@m{number}")
    assert "pending" in jobs.detail(jobs.post(api, "agent_chat", message="@a", session_id=jobs.from_v1(session)), 429)


@pytest.mark.parametrize("behind", [0, 1], ids=["alone", "before another"])
def test_a_chat_whose_message_is_taken_back_says_so(api, model, session, behind):
    gate = begin_held(api, model, session)
    with ExitStack() as stack:
        chat = chat_behind(api, stack, session, "@a")
        for _ in range(behind):
            leave(api, session, "queue", "@other")
        ok(take_back(api, session, pending(api, session)[0]), 204)
        gate.release()
        (result,) = jobs.payloads(chat.drain())
    assert (result["success"], result["metadata"]["message_accepted"]) == (False, False)


def test_a_chat_that_gives_up_takes_its_message_back(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"stream_seconds": 2})))
    session = api.create_session()
    gate = begin_held(api, model, session)
    result = jobs.run(api, "agent_chat", message="@a", session_id=jobs.from_v1(session))
    assert (result["metadata"]["message_accepted"], pending(api, session)) == (False, [])
    gate.release()
    assert outcomes(all_turns(api, session)) == [("@first", "turn.completed")]


def test_a_chat_that_gives_up_after_its_message_was_taken_back_does_not_call_it_accepted(
    deploy, config, new_project, model
):
    api = new_project(deploy(config.but(limits={"stream_seconds": 4})))
    session = api.create_session()
    begin_held(api, model, session)
    with ExitStack() as stack:
        chat = chat_behind(api, stack, session, "@a")
        ok(take_back(api, session, pending(api, session)[0]), 204)
        assert chat.until("result").data["metadata"]["message_accepted"] is False
