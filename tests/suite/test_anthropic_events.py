"""Managed Agents: what a session's stream and list show of messages, deltas, failures and interrupts."""

import json
import subprocess

import anthropic
import pytest
from anthropic.lib.sessions import accumulate_managed_agents_event

from harness.client import ok
from harness.config import MESSAGES
from harness.environment import ROOT
from harness.managed_agents import (
    CUSTOM,
    END_TURN,
    IDLE,
    INTERRUPT,
    RUNNING,
    TOOLSET,
    Claude,
    answers,
    awaited,
    kinds,
    message,
    of,
    refusal,
    result,
    said,
    words,
)
from harness.replies import Cut, Gate, HttpError, Usage, bash, text, thinking, tool
from harness.serve import bare_environment
from harness.waiting import PATIENCE

SCRIPTS = "Größe, 销售报告, مرحبا\u2028🙂"


@pytest.fixture
def claude(api):
    with Claude(api) as client:
        yield client


def previewed(stream):
    """By id, the text that the SDK's accumulator makes of each message's deltas."""
    texts, snapshot = {}, None
    for event in stream.models:
        snapshot = accumulate_managed_agents_event(snapshot, event)
        if event.type == "event_delta":
            assert snapshot.id == event.event_id
            texts[snapshot.id] = snapshot.content[0].text
    return texts


def test_the_quickstart_runs_and_its_session_goes_on_and_ends_on_v1(api, claude, model):
    agent = claude.agents.create(name="Coder", model="claude-sonnet-5-5", system="Write good code.", tools=[TOOLSET])
    config = {"type": "cloud", "networking": {"type": "unrestricted"}}
    environment = claude.environments.create(name="quickstart", config=config)
    session = claude.sessions.create(agent=agent.id, environment_id=environment.id, title="Quickstart")
    assert (session.status, claude.history(session.id)) == ("idle", [])
    model.reply(text("Let me see."), bash("echo $((6 * 7))"), usage=Usage(100, 10))
    model.reply(text(SCRIPTS), usage=Usage(200, 5, cached=80))

    with claude.listen(session.id) as stream:
        (sent,) = claude.send(session.id, message(SCRIPTS))
        events = stream.until_idle()
        assert kinds(events) == [
            *("user.message", RUNNING, "agent.message", "agent.tool_use", "agent.tool_result", "agent.message", IDLE)
        ]
        assert events[0] == sent and sent["content"] == said(SCRIPTS) and sent["processed_at"]
        assert (answers(events), events[-1]["stop_reason"]) == (["Let me see.", SCRIPTS], END_TURN)
        (use,), (outcome,) = of(events, "agent.tool_use"), of(events, "agent.tool_result")
        assert (use["name"], use["input"]) == ("bash", {"command": "echo $((6 * 7))"})
        assert (outcome["tool_use_id"], words(outcome).strip(), outcome["is_error"]) == (use["id"], "42", False)
        assert "Write good code." in model.requests[0].system and model.requests[0].texts("user")[0].startswith(SCRIPTS)

        starts, ends = of(events, "span.model_request_start"), of(events, "span.model_request_end")
        assert [end["model_request_start_id"] for end in ends] == [start["id"] for start in starts]
        assert [end["model_usage"]["input_tokens"] for end in ends] == [100, 120], "without what was cached"
        usage = claude.sessions.retrieve(session.id).usage
        assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (220, 80, 15)

        assert (api.session(session.id)["title"], api.finish(session.id).answer) == ("Quickstart", SCRIPTS)
        assert api.run_turn(session.id, "From /v1").answer == "Done."
        later = stream.until_idle()
        assert (words(later[0]), answers(later)) == ("From /v1", ["Done."])
    assert claude.history(session.id) == stream.stored
    ok(api.delete(f"/v1/sessions/{session.id}"), 204)
    with refusal(404):
        claude.sessions.retrieve(session.id)


def test_the_typescript_sdk_streams_and_runs_tools(api, model, tmp_path):
    model.reply(text("Let me "), text("look."), tool("lookup", {"customer": "Ada"}))
    model.reply(text(SCRIPTS))
    variables = bare_environment(tmp_path) | {"MYELIN_API": api.url, "MYELIN_KEY": api.key}
    program = ["node", ROOT / "tests/clients/anthropic.mjs"]
    done = subprocess.run(program, env=variables, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {"previews": ["Let me look.", SCRIPTS], "answers": ["Let me look.", SCRIPTS]}
    assert model.requests[1].tool_results[0].content == "Ada is a customer."


def test_the_list_has_what_was_streamed_in_any_page_size_order_and_selection(claude, model):
    session = claude.start(MESSAGES, tools=[CUSTOM])
    model.reply(thinking("Hm."), text("Looking."), tool("lookup"), tool("lookup"))
    with claude.listen(session) as stream:
        claude.send(session, message())
        for call in awaited(stream.until_idle()):
            claude.send(session, result(call, "Ada"))
            stream.until_idle()
        claude.send(session, message("Again"))
        stream.until_idle()
    events = stream.stored
    assert len({event["id"] for event in events}) == len(events) and "agent.thinking" in kinds(events)
    for limit in (3, 1000):
        assert claude.history(session, limit=limit) == events
        assert claude.history(session, limit=limit, order="desc") == events[::-1]
    pages = claude.events.list(session, limit=len(events) - 1).iter_pages()
    assert [len(page.data) for page in pages] == [len(events) - 1, 1]
    chosen = ["user.custom_tool_result", IDLE]
    assert claude.history(session, types=chosen, limit=1) == [event for event in events if event["type"] in chosen]
    (newest,) = claude.events.list(session, types=["agent.message"], order="desc", limit=1).data
    assert newest.id == of(events, "agent.message")[-1]["id"]
    for name, value in {"limit": 0, "order": "up", "page": "nonsense", "created_at_gt": "2026-01-01"}.items():
        with refusal(400, name.removesuffix("_gt")):
            claude.history(session, **{name: value})


def test_deltas_go_to_those_who_ask_and_a_late_reader_gets_none_without_their_start(claude, model):
    session, gate = claude.start(MESSAGES), Gate()
    model.reply(thinking("Hm."), text("Half "), gate, text("and the rest."), tool("unknown"))
    model.reply(*map(text, SCRIPTS))
    with claude.listen(session, "agent.message", "agent.thinking") as early, claude.listen(session) as plain:
        claude.send(session, message())
        assert early.until("event_delta")[-1]["delta"]["content"]["text"] == "Half "
        assert claude.sessions.retrieve(session).status == "running"
        with claude.listen(session, "agent.message") as late:
            gate.release()
            events, *_ = [stream.until_idle() for stream in (plain, early, late)]
    whole = {event["id"]: words(event) for event in of(events, "agent.message")}
    assert list(whole.values()) == ["Half and the rest.", SCRIPTS]
    assert events == early.stored == claude.history(session)
    assert previewed(early) == whole
    assert late.stored == events[-len(late.stored) :] and answers(late.stored) == list(whole.values())
    assert previewed(late).items() <= whole.items() and RUNNING not in kinds(late.stored)


def test_a_retried_reply_starts_a_preview_of_its_own(claude, model):
    session, gate = claude.start(), Gate()
    model.reply(text("A false start"), gate, Cut.DROP)
    with claude.listen(session, "agent.message") as stream:
        claude.send(session, message())
        stream.until("event_delta")
        gate.release()
        stream.until_idle()
    statuses = [kind for kind in kinds(stream.stored) if kind.startswith("session.status")]
    assert statuses == [RUNNING, "session.status_rescheduled", RUNNING, IDLE]
    (answer,) = of(stream.stored, "agent.message")
    assert previewed(stream)[answer["id"]] == words(answer) == "Done."
    assert claude.history(session) == stream.stored


def test_a_turn_that_fails_or_is_refused_leaves_the_session_idle_and_usable(claude, model):
    session = claude.start(MESSAGES)
    for failures, kind in (
        ([HttpError(400)], "model_request_failed_error"),
        ([HttpError(429, headers={"Retry-After": "0"})] * 4, "model_rate_limited_error"),
    ):
        model.then(*failures)
        *_, failure, idle = claude.exchange(session, message())
        assert (failure["error"]["type"], failure["error"]["retry_status"]) == (kind, {"type": "exhausted"})
        assert idle["stop_reason"] == {"type": "retries_exhausted"}
        assert claude.sessions.retrieve(session).status == "idle"
    model.reply(text("No."), stop="refusal")
    assert claude.exchange(session, message())[-1]["stop_reason"] == {"type": "refusal"}
    assert answers(claude.exchange(session, message())) == ["Done."]


def test_messages_sent_during_a_turn_are_queued_and_no_idle_comes_between(claude, model):
    session, gate = claude.start(), model.hold()
    with claude.listen(session) as stream:
        (first,) = claude.send(session, message("One"))
        gate.wait_reached()
        queued = claude.send(session, message("Two"), message("Three"))
        assert [(words(event), event["processed_at"]) for event in queued] == [("Two", None), ("Three", None)]
        assert claude.history(session)[-2:] == queued
        gate.release()
        events = stream.until_idle()
    asked = of(events, "user.message")
    assert [event["id"] for event in asked] == [event["id"] for event in (first, *queued)]
    assert all(event["processed_at"] for event in asked) and answers(events) == ["Done."] * 3
    assert model.requests[2].texts("user") == ["One", "Two", "Three"]
    assert claude.history(session) == events


def test_an_interrupt_stops_the_model_and_a_message_beside_it_redirects_the_agent(claude, model):
    session, first, second = claude.start(), model.hold(text("Working. ")), model.hold()
    with claude.listen(session) as stream:
        claude.send(session, message("One"))
        first.wait_reached()
        (interrupt,) = claude.send(session, INTERRUPT)
        events = stream.until_idle()
        first.wait_hung_up()
        assert (kinds(events)[-2:], events[-1]["stop_reason"]) == (["user.interrupt", IDLE], END_TURN)
        assert of(events, "user.interrupt")[0]["id"] == interrupt["id"]

        claude.send(session, message("Two"))
        second.wait_reached()
        model.reply(text("Redirected."))
        assert kinds(claude.send(session, INTERRUPT, message("Three"))) == ["user.interrupt", "user.message"]
        second.wait_hung_up()
        assert answers(stream.until("agent.message")) == ["Redirected."]
        stream.until_idle()

        third = model.hold()
        claude.send(session, message("Four"), message("Queued"))
        third.wait_reached()
        claude.send(session, INTERRUPT)
        assert answers(stream.until_idle()) == ["Done."] and model.requests[-1].texts("user")[-1].endswith("Queued")
    assert kinds(claude.send(session, INTERRUPT)) == ["user.interrupt"], "an idle session takes one, and stays idle"
    assert claude.history(session)[: len(stream.stored)] == stream.stored


def test_a_stream_starts_from_now_and_ends_with_an_error_at_either_bound(deploy, config, new_project, model, cleanup):
    api = new_project(deploy(config.but(limits={"idle_stream_seconds": 1, "stream_seconds": 3})))
    claude = cleanup.enter_context(Claude(api))
    session = claude.start()
    claude.exchange(session, message())
    with claude.listen(session) as stream, pytest.raises(anthropic.APIStatusError, match="idle"):
        stream.until("none")
    assert stream.models == []

    gate = model.hold()
    with claude.listen(session) as stream, pytest.raises(anthropic.APIStatusError) as raised:
        claude.send(session, message())
        stream.until("none")
    assert raised.value.body["type"] == "error" and "idle" not in raised.value.body["error"]["message"]
    gate.release()
    api.settled(session)
    assert answers(claude.history(session)) == ["Done."] * 2 and len(model.requests) == 2
