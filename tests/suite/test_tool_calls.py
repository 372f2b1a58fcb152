"""Tool calls as providers really stream them, and calls that are cut short."""

import pytest

from harness.agent import Agent, Sleeper
from harness.config import FORMATS, MESSAGES
from harness.mcp_mock import McpMock, register
from harness.replies import bash, sse, tool
from harness.wire import chat_chunk, messages_event

A, B = '{"command": "echo a >> log"}', '{"command": "echo b >> log"}'


def piece(arguments, name=None, **fields):
    return fields | {"function": {"arguments": arguments} | ({} if name is None else {"name": name})}


def head(arguments, **fields):
    return piece(arguments, "bash", type="function", **fields)


# Each shape is the `tool_calls` of successive chunks.
SHAPES = {
    "both in one chunk": [[head(A, index=0, id="a"), head(B, index=1, id="b")]],
    "interleaved": [
        [head(A[:9], index=0, id="a")],
        [head(B[:9], index=1, id="b")],
        [piece(A[9:], index=0)],
        [piece(B[9:], index=1)],
    ],
    "both at index 0": [[head(A, index=0, id="a")], [head(B[:9], index=0, id="b")], [piece(B[9:], index=0)]],
    "no index": [[head(A[:9], id="a")], [piece(A[9:])], [head(B, id="b")]],
    "counted from 1": [[head(A, index=1, id="a")], [head(B, index=2, id="b")]],
    "id and name on every piece": [
        [head(A[:9], index=0, id="a")],
        [head(A[9:], index=0, id="a")],
        [head(B[:9], index=1, id="b")],
        [head(B[9:], index=1, id="b")],
    ],
    "empty id and name on later pieces": [
        [head("", index=0, id="a")],
        [piece(A, "", index=0, id="")],
        [head(None, index=1, id="b")],
        [piece(B, index=1, id=None)],
    ],
}
UNUSABLE_IDS = {
    "none": [[head(A, index=0)], [head(B, index=1)]],
    "the same twice": [[head(A, index=0, id="call_0")], [head(B, index=1, id="call_0")]],
    "the same in each reply": [[head(A, index=0, id="functions.bash:0")], [head(B, index=1, id="functions.bash:1")]],
}


def run_both(agent):
    """Runs the queued reply, checks that each of its two calls ran once, and returns their ids."""
    turn = agent.api.run_turn(agent.id)
    calls = turn.of("agent.tool_call")
    assert [call["input"] for call in calls] == [{"command": "echo a >> log"}, {"command": "echo b >> log"}]
    ids = [call["call_id"] for call in calls]
    assert [result["call_id"] for result in turn.of("agent.tool_result")] == ids
    assert agent.shell("cat log; rm log") == "a\nb"
    return ids


def queue_chunks(model, shape, finish_reason="tool_calls"):
    model.reply(*(chat_chunk({"tool_calls": calls}) for calls in shape), chat_chunk({}, finish_reason), sse("[DONE]"))


@pytest.mark.parametrize("shape", SHAPES)
def test_parallel_calls_run_once_each(api, model, shape):
    queue_chunks(model, SHAPES[shape])
    assert run_both(Agent(api, model)) == ["a", "b"]


def test_calls_run_when_the_finish_reason_is_stop(api, model):
    queue_chunks(model, SHAPES["interleaved"], "stop")
    assert run_both(Agent(api, model)) == ["a", "b"]


@pytest.mark.parametrize("ids", UNUSABLE_IDS)
def test_unusable_call_ids_are_replaced(api, model, ids):
    agent = Agent(api, model)
    seen = []
    for _ in range(2):
        queue_chunks(model, UNUSABLE_IDS[ids])
        seen += run_both(agent)
    assert len(set(seen)) == 4


def test_a_messages_call_may_come_whole_or_in_pieces(api, model):
    use = {"type": "tool_use", "name": "bash"}
    model.reply(
        messages_event("message_start", message={"role": "assistant", "content": [], "usage": {"input_tokens": 1}}),
        messages_event("content_block_start", index=0, content_block=use | {"id": "a", "input": {}}),
        messages_event("content_block_delta", index=0, delta={"type": "input_json_delta", "partial_json": A}),
        messages_event("content_block_stop", index=0),
        messages_event(
            "content_block_start", index=1, content_block=use | {"id": "b", "input": {"command": "echo b >> log"}}
        ),
        messages_event("content_block_stop", index=1),
        messages_event("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 1}),
        messages_event("message_stop"),
    )
    assert run_both(Agent(api, model, MESSAGES)) == ["a", "b"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_empty_arguments_run_the_tool_and_broken_ones_do_not(api, model, model_id):
    with McpMock({"ping": lambda _: "pong"}) as server:
        agent = Agent(api, model, model_id, mcp_servers=[register(api, "net", server.url)])
        empty, *broken = agent.results(*(tool("mcp__net__ping", given) for given in ("", '{"query": "ha', "[1]")))
        assert (empty["content"], empty["is_error"]) == ("pong", False)
        assert [result["is_error"] for result in broken] == [True, True]
        assert "JSON" in broken[0]["content"]
        assert server.calls == [("ping", {})]
        api.assert_usable(agent.id)


@pytest.mark.parametrize("model_id", FORMATS)
def test_an_invented_tool_name_does_not_poison_the_history(api, model, model_id):
    agent = Agent(api, model, model_id)
    assert agent.result(tool("functions.查詢 " + "x" * 80))["is_error"]
    api.assert_usable(agent.id)


def start_three_calls(agent):
    """Returns while the second call runs."""
    sleeper = Sleeper()
    calls = [bash("echo first >> log"), bash(sleeper.command), bash("echo third >> log")]
    agent.start(*calls)
    sleeper.wait_running()
    return calls, sleeper


@pytest.mark.parametrize("model_id", FORMATS)
def test_every_call_has_one_result_after_a_cancel(api, model, model_id):
    agent = Agent(api, model, model_id)
    calls, _ = start_three_calls(agent)
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"

    assert agent.shell("cat log") == "first"
    assert [result.call_id for result in model.requests[1].tool_results] == [call.id for call in calls]


def test_every_call_has_one_result_after_a_kill(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2, "sweep_seconds": 1}))
    api = new_project(own)
    agent = Agent(api, model)
    calls, sleeper = start_three_calls(agent)
    own.kill_worker()

    turn = agent.finish()
    assert turn.answer == "Done."
    results = turn.of("agent.tool_result")
    assert [(result["call_id"], result["is_error"]) for result in results[:2]] == [
        (calls[0].id, False),
        (calls[1].id, True),
    ]
    assert "interrupted" in results[1]["content"]
    assert [result.call_id for result in model.requests[1].tool_results] == [call.id for call in calls]
    sleeper.wait_gone()
    api.assert_usable(agent.id)
