"""A message that joins the running turn."""

import pytest

from harness import jobs
from harness.agent import LOOKUP, SALES, SKILL, Agent
from harness.client import ok, refused
from harness.config import FORMATS, VISION
from harness.conversation import AT_ONCE, fork
from harness.counting import HELD, CountingTool
from harness.mcp_mock import McpMock
from harness.pending import all_turns, begin_held, chat_token, echo, labels, leave, messages, pending, take_back
from harness.prompt import Attachment
from harness.replies import Gate, HttpError, Reply, Usage, bash, overflow, text, thinking, tool
from harness.sse import whole
from harness.tour import picture


@pytest.fixture(autouse=True)
def labelled_answers(model):
    model.fallback = echo


@pytest.fixture
def counter():
    with CountingTool() as server:
        yield server


def begin_in_a_call(api, model, counter, *more_calls, **fields):
    """A session whose turn is in a tool call until the counter is released."""
    session = counter.create_session(api, **fields)
    model.reply(thinking("I shall count."), counter.call(HELD), *more_calls)
    api.send_message(session, "@first")
    counter.wait_held()
    return session


def results(request):
    return {result.call_id: result.content for result in request.tool_results}


@pytest.mark.parametrize("model_id", FORMATS)
def test_steers_sent_during_a_call_are_in_the_very_next_request_once(api, model, counter, model_id):
    session = begin_in_a_call(api, model, counter, counter.call("@neighbour"), model_id=model_id)
    model.reply(thinking("Again."), counter.call("again"))
    steers = [leave(api, session, "steer", content) for content in ("@one", "@two")]
    counter.release()
    (turn,) = all_turns(api, session)

    assert [event["id"] for event in turn.of("user.steer")] == [steer["id"] for steer in steers]
    assert turn.of("user.steer")[0].keys() == turn.events[0].keys()
    assert [kind for kind in turn.types if kind in ("user.steer", "agent.tool_result")] == [
        *["agent.tool_result"] * 2,
        *["user.steer"] * 2,
        "agent.tool_result",
    ]
    assert (counter.runs, pending(api, session)) == ([HELD, "@neighbour", "again"], [])
    api.run_turn(session, "@next")
    steered = ["first", "neighbour", "neighbour", "one", "two"]
    assert [labels(request) for request in model.requests[1:]] == [steered, steered, [*steered, "re-two", "next"]]
    assert model.stale == []


@pytest.mark.parametrize("live", [False, True], ids=["queued", "live"])
@pytest.mark.parametrize("model_id", FORMATS)
def test_a_steer_at_the_last_moment_of_a_call_is_in_the_very_next_request_once(api, model, model_id, live):
    """The tool itself sends the steer, and returns the moment that it is accepted."""
    steers = [f"s{step}" for step in range(6)]

    def steer_and_return(arguments):
        leave(api, session, "steer", f"@{arguments['query']}")
        return "Sent."

    with McpMock({"steer": steer_and_return}) as tools:
        server = ok(api.post("/v1/mcp_servers", json={"name": "user", "url": tools.url}), 201)
        session = api.create_session(model_id, mcp_servers=[server["id"]])
        model.then(*(Reply(thinking("Next."), tool("mcp__user__steer", {"query": label})) for label in steers))
        if live:
            with api.send_live(session, "@first") as stream:
                stream.drain()
        else:
            api.send_message(session, "@first")
        (turn,) = all_turns(api, session)
    assert [labels(request) for request in model.requests] == [["first", *steers[:step]] for step in range(7)]
    assert (len(turn.of("user.steer")), turn.answer, model.stale) == (6, "@re-s5", [])


@pytest.mark.parametrize("model_id", FORMATS)
def test_steers_during_the_last_reply_are_answered_together(api, model, model_id):
    session = api.create_session(model_id)
    gate = begin_held(api, model, session)
    for mode, content in (("queue", "@queued"), ("steer", "@one"), ("steer", "@two")):
        leave(api, session, mode, content)
    gate.release()
    turns = all_turns(api, session)
    assert [content for turn in turns for content in messages(turn)] == ["@first", "@one", "@two", "@queued"]
    assert [labels(request) for request in model.requests[1:]] == [
        ["first", "one", "two"],
        ["first", "one", "two", "re-two", "queued"],
    ]
    assert model.requests[1].texts("assistant") == ["Done."]


def test_a_steer_that_is_taken_back_never_reaches_the_model(api, model, counter):
    session = begin_in_a_call(api, model, counter)
    dropped, kept = (leave(api, session, "steer", content) for content in ("@dropped", "@kept"))
    ok(take_back(api, session, dropped), 204)
    gate = model.hold()
    counter.release()
    gate.wait_reached()
    assert labels(model.requests[1]) == ["first", "kept"]
    refused(take_back(api, session, kept), 404, "pending_message_not_found")
    api.cancel(session)
    assert all_turns(api, session)[0].end["withdrawn"] == []


def test_a_steer_goes_to_the_main_agent_and_not_to_its_sub_agent(api, model):
    child, gate = model.branch(), Gate()
    child.reply(gate, bash("true"))
    agent = Agent(api, model)
    agent.start(tool("task", {"prompt": child.marker}), content="@first")
    gate.wait_reached()
    leave(api, agent.id, "steer", "@steer")
    gate.release()
    (turn,) = all_turns(api, agent.id)
    assert [labels(request) for request in child.requests] == [[], []]
    assert (labels(model.requests[1]), turn.answer) == (["first", "steer"], "@re-steer")


def test_a_steer_brings_files_skills_and_a_schema(api, model, counter):
    files = [api.upload("sales.csv", SALES)["id"], api.upload("chart.png", picture())["id"]]
    skills = [api.upload_skill(SKILL)["id"]]
    session = begin_in_a_call(api, model, counter, model_id=VISION[1])
    model.reply(bash("cat inputs/sales.csv; find / -name SKILL.md -path '*notes*' -exec cat {} + 2>/dev/null"))
    model.reply(text('{"total": 35}'))
    schema = {"type": "object", "required": ["total"]}
    leave(api, session, "steer", "@steer", files=files, skills=skills, output_schema=schema)
    counter.release()
    (turn,) = all_turns(api, session)
    _, steered, last = model.requests
    assert "inputs/sales.csv" in steered.dump and "Takes notes." in steered.dump
    assert steered.images == [Attachment("image/png", picture())]
    assert "north,20" in last.tool_results[-1].content and "Write them down." in last.tool_results[-1].content
    assert turn.end["output"] == {"total": 35}


def test_a_steers_file_reaches_a_sandbox_that_is_already_in_use(api, model, counter):
    session = counter.create_session(api)
    model.then(Reply(bash("echo kept > note")), Reply(counter.call(HELD)), Reply(bash("cat note inputs/*")))
    api.send_message(session, files=[api.upload("a.txt", b"early\n")["id"]])
    counter.wait_held()
    leave(api, session, "steer", "@steer", files=[api.upload("a.txt", b"late\n")["id"]])
    counter.release()
    (turn,) = all_turns(api, session)
    assert sorted(turn.of("agent.tool_result")[-1]["content"].split()) == ["early", "kept", "late"]


@pytest.mark.parametrize(
    ("turns", "steers", "requests"),
    [
        ({}, {"max_steps": 2}, 3),
        ({"max_steps": 2}, {"max_steps": 9}, 2),
        ({}, {"max_tokens": 150}, 3),
        ({"max_tokens": 150}, {"max_tokens": 9_000}, 2),
    ],
    ids=str,
)
def test_a_steers_budget_counts_from_there_and_only_tightens(api, model, counter, turns, steers, requests):
    session = counter.create_session(api)
    model.fallback = lambda _: Reply(counter.call(HELD), usage=Usage(90, 10))
    api.send_message(session, **turns)
    counter.wait_held()
    leave(api, session, "steer", "@steer", **steers)
    counter.release()
    (turn,) = all_turns(api, session)
    assert ([turn.end["stop_reason"]], len(model.requests)) == (list(steers), requests)


def test_a_steer_that_the_turn_has_no_budget_for_begins_the_next(api, model, counter):
    session = counter.create_session(api)
    model.reply(counter.call(HELD))
    api.send_message(session, "@first", max_steps=1)
    counter.wait_held()
    steer = leave(api, session, "steer", "@steer")
    counter.release()
    spent, steered = all_turns(api, session)
    assert (spent.end["stop_reason"], spent.end["next_turn_id"]) == ("max_steps", steered.id)
    assert (steered.events[0]["id"], steered.types[0], steered.answer) == (steer["id"], "user.message", "@re-steer")


def test_a_steer_that_a_failure_overtakes_begins_the_next_turn(api, model):
    session = api.create_session()
    model.then(lambda _: leave(api, session, "steer", "@steer") and HttpError(400))
    api.send_message(session, "@first")
    failed, steered = all_turns(api, session)
    assert (failed.end["type"], messages(steered), steered.answer) == ("turn.failed", ["@steer"], "@re-steer")


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_steer_stays_once_through_a_retry_and_a_summary(api, model, counter, model_id):
    session = begin_in_a_call(api, model, counter, model_id=model_id)
    model.then(HttpError(503, headers=AT_ONCE), overflow())
    leave(api, session, "steer", "@one")
    leave(api, session, "steer", "@two")
    counter.release()
    (turn,) = all_turns(api, session)
    assert "context.compacted" in turn.types
    assert [labels(request) for request in model.requests[1:]] == [["first", "one", "two"]] * 3


def test_a_steer_sent_during_a_summary_is_in_the_request_after_it(api, model):
    session, gate = api.create_session(), Gate()
    api.run_turn(session, "@old")
    model.summarise = lambda _: Reply(gate, text("@summary"))
    model.then(overflow())
    api.send_message(session, "@first")
    gate.wait_reached()
    leave(api, session, "steer", "@steer")
    gate.release()
    api.settled(session)
    assert labels(model.requests[2]) == ["summary", "first", "steer"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_steer_ends_a_wait_and_keeps_the_answers_given(api, model, model_id):
    agent = Agent(api, model, model_id, tools=[LOOKUP], require_approval=["bash"])
    calls = answered, unanswered, unapproved = tool("lookup"), tool("lookup"), bash("echo @ran | tr a-z A-Z")
    agent.turn(*calls, content="@first")
    agent.answer(answered, "Found.")
    leave(api, agent.id, "steer", "@steer")
    (turn,) = all_turns(api, agent.id)

    seen = results(model.requests[1])
    assert list(seen) == [call.id for call in calls]
    assert seen[answered.id] == "Found."
    assert all("not run" in seen[call.id].lower() for call in (unanswered, unapproved)), seen
    errors = {event["call_id"]: event["is_error"] for event in turn.of("agent.tool_result")}
    assert errors == {answered.id: False, unanswered.id: True, unapproved.id: True}
    assert (turn.answer, api.session(agent.id)["pending_calls"]) == ("@re-steer", [])
    late = api.post(f"/v1/sessions/{agent.id}/tool_results", json={"call_id": unanswered.id, "content": "Late."})
    refused(late, 404, "call_not_found")


def test_an_interrupt_of_a_wait_keeps_the_results_given(api, model):
    agent = Agent(api, model, tools=[LOOKUP])
    answered, unanswered = tool("lookup"), tool("lookup")
    agent.turn(answered, unanswered, content="@first")
    agent.answer(answered, "Found.")
    leave(api, agent.id, "interrupt", "@instead")
    stopped, following = all_turns(api, agent.id)

    seen = results(model.requests[1])
    assert seen[answered.id] == "Found." and "not run" in seen[unanswered.id]
    assert (stopped.end["type"], following.answer) == ("turn.cancelled", "@re-instead")


def test_a_steer_that_is_pending_when_a_wait_begins_ends_it_at_once(api, model):
    agent, gate = Agent(api, model, tools=[LOOKUP]), Gate()
    model.reply(gate, tool("lookup"))
    api.send_message(agent.id, "@first")
    gate.wait_reached()
    leave(api, agent.id, "steer", "@steer")
    with api.follow(agent.id) as stream:
        gate.release()
        streamed = whole(stream.drain())
    (turn,) = all_turns(api, agent.id)
    assert turn.types.index("turn.waiting") < turn.types.index("user.steer")
    assert (turn.answer, streamed) == ("@re-steer", turn.events)


def test_a_steer_stops_a_waiting_sub_agent_and_its_words_are_passed_on(api, model):
    agent, child = Agent(api, model, require_approval=["bash"]), model.branch()
    child.reply(text("@so-far"), bash("true"))
    assert agent.turn(tool("task", {"prompt": child.marker}), content="@first").end["type"] == "turn.waiting"
    leave(api, agent.id, "steer", "@steer")
    (turn,) = all_turns(api, agent.id)
    assert (labels(model.requests[1]), len(child.requests)) == (["first", "so-far", "steer"], 1)
    assert len(turn.of("agent.tool_result")) == len(turn.of("agent.tool_call")) == 2


def test_a_streamed_steer_ends_a_wait_even_at_the_cap(new_project, model):
    api = new_project(max_running_turns=1)
    agent = Agent(api, model, tools=[LOOKUP])
    agent.turn(tool("lookup"))
    begin_held(api, model, api.create_session())
    with api.live(agent.id, "messages", {"content": "@steer", "if_running": "steer"}) as stream:
        streamed = whole(stream.drain())
    assert (streamed[0]["type"], streamed[-2]["content"]) == ("user.steer", "@re-steer")


def test_a_tokens_steer_approves_nothing_and_sets_no_schema(api, model, counter):
    session = counter.create_session(api, require_approval=["mcp__counter__count"])
    page = api.using(chat_token(api, session))
    model.reply(counter.call("guarded"))
    assert page.run_turn(session).end["type"] == "turn.waiting"
    refused(page.try_send(session, if_running="steer", output_schema={"type": "object"}), 403, "insufficient_scope")
    leave(page, session, "steer", "@approved")
    assert (all_turns(page, session)[0].answer, counter.runs) == ("@re-approved", [])


def test_a_fork_and_the_jobs_history_keep_a_steer(api, model, counter):
    session = begin_in_a_call(api, model, counter)
    leave(api, session, "steer", "@steer")
    counter.release()
    api.settled(session)
    copy = fork(api, session, model_id=FORMATS[1])
    api.run_turn(copy, "@forked")
    assert labels(model.requests[-1]) == ["first", "steer", "re-steer", "forked"]
    assert messages(all_turns(api, copy)[0]) == ["@first", "@steer"]
    assert "@steer" in [block["text"] for block in jobs.read(api, jobs.from_v1(session))["blocks"]]


def test_a_steer_that_has_joined_is_not_repeated_after_a_kill(deploy, config, new_project, model, counter):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    session, gate = begin_in_a_call(api, model, counter), model.hold()
    leave(api, session, "steer", "@steer")
    counter.release()
    gate.wait_reached()
    own.kill_worker()
    (turn,) = all_turns(api, session)
    assert (messages(turn), labels(model.requests[-1])) == (["@first", "@steer"], ["first", "steer"])
