"""Turns exported as OpenTelemetry GenAI spans."""

import json
import threading
from datetime import datetime

import pytest

from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.config import CHAT, PRICED, ROOMY
from harness.conversation import fork
from harness.pending import all_turns, begin_held, leave
from harness.receiver import Receiver, Reply
from harness.replies import Usage, bash, text, thinking, tool
from harness.traces import Collector, attributes, has_failed
from harness.versions import create_agent, session_on
from harness.waiting import PATIENCE

PRIVATE = "private-words"
TOKEN = "token-of-the-collector"
CLIP_BYTES = 8 << 10


@pytest.fixture
def collector(cleanup):
    return cleanup.enter_context(Collector())


@pytest.fixture
def traced(deploy, config, new_project, collector):
    """Makes a project on a deployment with these `[traces]`. It may not reach loopback, which the collector is on."""

    def make(**settings):
        own = deploy(config.but(traces=collector.settings | settings, secrets={"OTLP": f"x-key={TOKEN},x-team=a%20b"}))
        return own, new_project(own, outbound_allow=[])

    return make


def nanoseconds(event):
    return pytest.approx(datetime.fromisoformat(event["created_at"]).timestamp() * 1e9, abs=1e6)


def test_a_turn_is_one_tree_of_spans_with_no_text(traced, collector, model):
    own, api = traced(headers_env="OTLP")
    agent = create_agent(api, model_id=PRICED[1], instruction=PRIVATE, tools=[LOOKUP])
    session, child = session_on(api, agent, user=PRIVATE, metadata={"plan": PRIVATE}), model.branch()
    lookup, task = tool("lookup", {"customer": PRIVATE}), tool("task", {"prompt": f"{PRIVATE} {child.marker}"})
    model.reply(thinking(PRIVATE), lookup, usage=Usage(1_000, 100, cached=600, written=300))
    model.reply(task, usage=Usage(200, 2))
    child.reply(bash(f"echo {PRIVATE}; exit 3"), usage=Usage(30, 3))
    child.reply(text(PRIVATE), usage=Usage(40, 4))
    model.reply(text(PRIVATE), usage=Usage(500, 5))
    api.run_turn(session, PRIVATE)
    ok(api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": lookup.id, "content": PRIVATE}), 201)
    turn = api.finish(session)

    trace = collector.trace(turn)
    request, root = trace.request, trace.root
    assert (request.method, request.path, trace.resource["service.name"]) == ("POST", "/v1/traces", "myelin")
    headers = {"content-type": "application/x-protobuf", "x-key": TOKEN, "x-team": "a b"}
    assert request.headers.items() >= headers.items()
    assert PRIVATE.encode() not in request.body and TOKEN not in own.logs()

    assert (root.name, has_failed(root)) == ("invoke_agent", False)
    assert attributes(root) == attributes(root) | {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.conversation.id": session,
        "gen_ai.agent.id": agent,
        "gen_ai.agent.version": "1",
        "gen_ai.usage.input_tokens": 1_770,
        "gen_ai.usage.output_tokens": 114,
        "myelin.project_id": api.id,
        "myelin.outcome": "completed",
        "myelin.cost_usd": turn.end["usage"]["cost_usd"],
    }
    assert (root.start_time_unix_nano, root.end_time_unix_nano) == (nanoseconds(turn.events[0]), nanoseconds(turn.end))
    assert all(root.start_time_unix_nano <= span.start_time_unix_nano for span in trace.spans)
    assert all(span.end_time_unix_nano <= root.end_time_unix_nano for span in trace.spans)

    chat, delegated = f"chat {PRICED[1]}", trace.named("execute_tool task")
    assert [span.name for span in trace.under(root)] == [chat, "execute_tool lookup", chat, "execute_tool task", chat]
    assert [span.name for span in trace.under(delegated)] == [chat, "execute_tool bash", chat]
    assert [span.name for span in trace.spans if has_failed(span)] == ["execute_tool bash"]
    first, second = map(attributes, trace.under(root)[:2])
    assert first == first | {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": PRICED[1],
        "gen_ai.usage.input_tokens": 1_000,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 600,
        "gen_ai.usage.cache_creation.input_tokens": 300,
    }
    assert (second["gen_ai.tool.name"], second["gen_ai.tool.call.id"]) == ("lookup", lookup.id)
    assert len(collector.sent(turn)) == 1, "the wait sent a trace of its own"


def test_every_ending_is_a_trace_of_its_own_turn_alone(traced, collector, model):
    _, api = traced()
    agent = Agent(api, model, tools=[LOOKUP])
    gate = begin_held(api, model, agent.id)
    leave(api, agent.id, "queue", "Next")
    model.fail(401, f"Quoting {PRIVATE}")
    gate.release()
    api.settled(agent.id)
    agent.turn(tool("lookup"))
    api.cancel(agent.id)
    turns = [*all_turns(api, agent.id), api.run_turn(fork(api, agent.id))]

    traces = [collector.trace(turn) for turn in turns]
    roots = [attributes(trace.root) for trace in traces]
    assert [root["myelin.outcome"] for root in roots] == ["completed", "failed", "cancelled", "completed"]
    assert [has_failed(trace.root) for trace in traces] == [False, True, False, False]
    assert [root.get("error.type") for root in roots] == [None, turns[1].end["error"]["type"], None, None]
    assert not any(root.keys() & {"gen_ai.agent.id", "gen_ai.agent.version", "myelin.cost_usd"} for root in roots)
    chat = f"chat {CHAT}"
    children = [[span.name for span in trace.under(trace.root)] for trace in traces]
    assert children == [[chat], [], [chat, "execute_tool lookup"], [chat]]
    assert len({trace.root.trace_id for trace in traces}) == 4
    assert [len(collector.sent(turn)) for turn in turns] == [1] * 4
    assert PRIVATE.encode() not in traces[1].request.body


def test_text_is_included_on_request_and_clipped(traced, collector, model):
    _, api = traced(include_text=True)
    session = api.create_session(user="艾達")
    model.reply(bash("echo $((6 * 7))"))
    model.reply(text("It is 四十二."))
    trace = collector.trace(api.run_turn(session, "六乘七?"))
    root, call = attributes(trace.root), attributes(trace.named("execute_tool bash"))
    assert root["user.id"] == "艾達"
    for name, role, words in (("input", "user", "六乘七?"), ("output", "assistant", "It is 四十二.")):
        (message,) = json.loads(root[f"gen_ai.{name}.messages"])
        assert (message["role"], message["parts"]) == (role, [{"type": "text", "content": words}])
    assert json.loads(call["gen_ai.tool.call.arguments"]) == {"command": "echo $((6 * 7))"}
    assert call["gen_ai.tool.call.result"].strip() == "42"

    long = "界" * 25_000
    model.reply(bash(f"echo {long}"))
    model.reply(text(long))
    trace = collector.trace(api.run_turn(api.create_session(ROOMY), long))
    sizes = [len(value.encode()) for span in trace.spans for value in attributes(span).values() if "界" in str(value)]
    # The clip is of the text, which the messages wrap in a little JSON.
    assert len(sizes) == 4 and all(CLIP_BYTES / 2 < size < CLIP_BYTES + 200 for size in sizes), sizes


def test_a_refused_trace_is_sent_again_the_same_unless_its_session_has_gone(traced, collector):
    _, api = traced()
    deleted = threading.Event()
    collector.answer = lambda _: deleted.wait(PATIENCE) and Reply(503)
    session = api.create_session()
    gone = api.run_turn(session)
    collector.trace(gone)
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    deleted.set()

    kept = api.run_turn(api.create_session())
    first = collector.trace(kept)
    collector.answer = lambda _: Reply(200)
    assert collector.trace(kept, attempt=2).spans == first.spans
    assert len(collector.sent(gone)) == 1


@pytest.mark.parametrize("state", ["dead", "hanging"])
def test_a_broken_collector_holds_up_no_turn_and_no_webhook(
    deploy, config, new_project, model, collector, cleanup, closed_port, state
):
    over, hook = threading.Event(), cleanup.enter_context(Receiver())
    collector.answer = lambda _: over.wait(PATIENCE) and Reply(200)
    url = collector.url if state == "hanging" else f"http://127.0.0.1:{closed_port}/"
    api = new_project(deploy(config.but(traces={"otlp_url": url})), max_running_turns=1)
    cleanup.callback(over.set)
    ok(api.post("/v1/webhooks", json={"url": hook.url}), 201)
    session = api.create_session()
    gate = begin_held(api, model, session)
    # Were each export waited for until its timeout, the queue would outlast the suite's patience.
    for _ in range(15):
        leave(api, session, "queue", "Next")
    gate.release()
    assert [(turn.answer, turn.of("turn.warning")) for turn in all_turns(api, session)] == [("Done.", [])] * 16
    hook.wait_for(16)
    assert bool(collector.requests) == (state == "hanging")
