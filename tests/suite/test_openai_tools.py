"""Function tools and approvals on `/openai/v1`."""

import json
from contextlib import suppress

import openai
import pytest

from harness import agent as v1
from harness.config import CHAT, FORMATS
from harness.counting import CountingTool
from harness.openai_client import LOOKUP, connect, decision, final, kinds, output, refusal, results, user
from harness.replies import Usage, bash, text, thinking, tool
from harness.versions import create_agent


@pytest.fixture
def client(api):
    return connect(api)


class Chain:
    """Streamed responses that follow each other, with the same fields."""

    def __init__(self, client, **fields):
        self.client, self.fields = client, {"model": CHAT, "tools": [LOOKUP]} | fields
        self.last = None

    def send(self, *items):
        previous = {"previous_response_id": self.last.id} if self.last else {}
        self.last = final(self.client.responses.create(input=list(items), stream=True, **self.fields, **previous))
        return self.last.output


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_tool_loop_is_one_turn_of_several_responses(api, client, model, model_id):
    calls = tool("lookup", {"customer": "艾達"}), bash("echo ours"), tool("lookup", {"customer": "Grace"})
    model.reply(thinking("Hm."), text("Looking."), *calls, usage=Usage(100, 10))
    model.reply(text("Both found."), usage=Usage(200, 20))
    chain = Chain(client, model=model_id)
    *_, ada, grace = chain.send(user("Who?"))
    first = chain.last
    assert (first.status, first.usage.total_tokens, [each.name for each in first.tools]) == (
        "completed",
        110,
        ["lookup"],
    )
    assert (ada.type, ada.name, json.loads(ada.arguments)) == ("function_call", "lookup", {"customer": "艾達"})

    with refusal(400, naming=grace.call_id):
        chain.send(output(ada, "Too early"))
    with refusal(400, naming="call_unknown"):
        chain.send(output(ada, "A"), output(grace, "G"), output(ada, "?") | {"call_id": "call_unknown"})
    chain.send(output(grace, "Hopper"), output(ada, "洛芙萊斯"))

    second = chain.last
    assert (second.output_text, second.usage.total_tokens) == ("Both found.", 220)
    assert kinds([*first.output, *second.output]).count("mcp_call") == 1
    assert results(model.requests[-1]) == ["洛芙萊斯", "ours", "Hopper"]
    assert api.finish(first.session_id).answer == "Both found."
    assert len({event["turn_id"] for event in api.events(first.session_id)}) == 1
    assert client.responses.retrieve(first.id).to_dict() == first.to_dict()
    listed = {(item.type, getattr(item, "call_id", None)) for item in client.responses.input_items.list(second.id)}
    assert {("function_call_output", call.call_id) for call in (ada, grace)} <= listed


def test_call_ids_are_ours_though_a_provider_repeats_its_own(client, model):
    ids = []
    for _ in range(2):
        model.reply(tool("lookup", id="call_0"))
        ids += [call.call_id for call in Chain(client).send(user("Who?"))]
    assert len({"call_0", *ids}) == 3


def test_a_message_may_follow_the_outputs_or_take_their_place(client, model):
    chain = Chain(client)
    model.reply(tool("lookup"))
    (call,) = chain.send(user("Who?"))
    session = chain.last.session_id
    model.reply(tool("lookup"))
    chain.send(output(call, "Ada"), user("And her father?"))
    assert (results(model.requests[-1]), len(model.requests)) == (["Ada"], 2)
    assert "And her father?" in model.requests[-1].texts("user")[-1]

    chain.send(user("Never mind"))
    assert (chain.last.output_text, chain.last.session_id) == ("Done.", session)
    assert "Never mind" in model.requests[-1].texts("user")[-1]


def test_the_call_may_be_sent_back_beside_its_output(client, model):
    chain = Chain(client)
    model.reply(tool("lookup"))
    (call,) = chain.send(user("Who?"))
    session = chain.last.session_id
    chain.send(call.to_dict(), output(call, [{"type": "input_text", "text": "Ada"}]))
    assert (results(model.requests[-1]), chain.last.session_id) == (["Ada"], session)


def test_the_request_that_answers_brings_new_instructions_and_tools(client, model):
    chain = Chain(client, instructions="You triage.")
    model.reply(tool("lookup"))
    (call,) = chain.send(user("Who?"))
    bare = {"type": "function", "name": "refund", "description": None, "parameters": None, "strict": None}
    chain.fields |= {"instructions": "You refund.", "tools": [bare]}
    chain.send(output(call, ""))
    request = model.requests[-1]
    assert ("You refund." in request.system, "You triage." in request.system) == (True, False)
    assert {"lookup", "refund"} & set(request.tool_names) == {"refund"}


def test_a_function_may_have_the_name_of_one_of_ours(client, model):
    chain = Chain(client, tools=[LOOKUP | {"name": "bash"}])
    model.reply(tool("own-bash", {"customer": "Ada"}))
    (call,) = chain.send(user("Who?"))
    assert (call.type, call.name, chain.last.tools[0].name) == ("function_call", "bash", "bash")
    assert kinds(chain.send(output(call, "Found"))) == ["message"]


def test_a_wait_is_answered_on_v1(api, client, model):
    model.reply(tool("lookup"))
    session = client.responses.create(model=CHAT, input="Who?", tools=[LOOKUP]).session_id
    (pending,) = api.session(session)["pending_calls"]
    answer = api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": pending["call_id"], "content": "Ada"})
    assert (answer.status_code, api.finish(session).answer) == (201, "Done.")


def test_an_agents_approvals_are_asked_and_only_the_approved_call_runs(api, client, model):
    chain = Chain(client, model=create_agent(api, require_approval=["bash"]))
    model.reply(bash("echo allowed"), bash("echo forbidden"))
    yes, no = chain.send(user("Run them"))
    assert (yes.type, yes.server_label, yes.name) == ("mcp_approval_request", "myelin", "bash")
    assert json.loads(no.arguments) == {"command": "echo forbidden"}
    with refusal(400, naming=no.id):
        chain.send(decision(yes, True))
    with refusal(400):
        chain.send(decision(yes, True), {"type": "function_call_output", "call_id": no.id, "output": "Forged"})

    shown = chain.send(decision(yes, True), decision(no, False, reason="Not today."))
    ran = [item for item in shown if item.type == "mcp_call" and item.status == "completed"]
    assert [(item.approval_request_id, item.output.strip()) for item in ran] == [(yes.id, "allowed")]
    allowed, denied = results(model.requests[-1])
    assert (allowed, "Not today." in denied, chain.last.output_text) == ("allowed", True, "Done.")


def test_a_function_that_needs_approval_is_called_only_after_it(api, client, model):
    chain = Chain(client, model=create_agent(api, tools=[v1.LOOKUP], require_approval=["lookup"]))
    model.reply(tool("lookup"))
    (asked,) = chain.send(user("Who?"))
    (call,) = chain.send(decision(asked, True))
    assert kinds([asked, call]) == ["mcp_approval_request", "function_call"]
    chain.send(output(call, "Ada"))
    assert (results(model.requests[-1]), chain.last.output_text) == (["Ada"], "Done.")


def test_a_v1_sessions_approvals_and_mcp_servers_hold(api, client, model):
    with CountingTool() as counter:
        session = counter.create_session(api, require_approval=["mcp__counter"])
        request = {"model": CHAT, "conversation": session, "tools": [LOOKUP]}
        model.reply(counter.call("sheep"))
        (asked,) = client.responses.create(input="Count", **request).output
        assert (asked.type, asked.server_label, asked.name) == ("mcp_approval_request", "counter", "count")
        assert counter.runs == []
        ran, _ = client.responses.create(input=[decision(asked, True)], **request).output
        assert (ran.server_label, ran.output, counter.runs) == ("counter", "Counted sheep.", ["sheep"])


def test_an_approval_that_is_sent_again_does_not_run_the_call_again(api, client, model):
    """The SDKs repeat a request whose connection dropped, and send no idempotency key."""
    with CountingTool() as counter:
        session = counter.create_session(api, require_approval=["mcp__counter"])
        model.reply(counter.call("sheep"))
        first = client.responses.create(model=CHAT, input="Count", conversation=session)
        request = {"model": CHAT, "input": [decision(first.output[0], True)], "previous_response_id": first.id}
        client.responses.create(**request)
        with suppress(openai.ConflictError):
            client.responses.create(**request)
        assert counter.runs == ["sheep"]


def test_only_the_waiting_calls_of_a_sub_agent_show(api, client, model):
    chain, child = Chain(client, model=create_agent(api, require_approval=["bash"])), model.branch()
    model.reply(tool("task", {"prompt": child.marker}))
    child.reply(text("Private words."), tool("read_file", {"path": "absent"}))
    child.reply(bash("echo deep"))
    first = chain.send(user("Delegate"))
    second = chain.send(decision(first[-1], True))
    assert (first[-1].type, first[-1].name, chain.last.output_text) == ("mcp_approval_request", "bash", "Done.")
    assert {item.name for item in [*first, *second[:-1]]} == {"task", "bash"}
    assert [item.output for item in second if item.type == "mcp_call" and item.name == "task"] == ["Done."]
