"""The AI SDK's chat with tools and approvals, sending by itself as the SDK's two stock tests decide."""

import json

from harness.agent import LOOKUP, Agent
from harness.ai_sdk import node, open_chat, post
from harness.parallel import task
from harness.replies import bash, text, tool

__all__ = ["node", "open_chat"]

REFUND = LOOKUP | {"name": "refund"}


def results(request):
    return [result.content for result in request.tool_results]


def test_the_servers_tools_show_and_never_reach_the_app(api, model, open_chat):
    model.reply(text("Let me see."), bash("echo hi"), tool("read_file", {"path": "missing"}))
    chat = open_chat(api)
    chat.send()
    assert chat.story == [
        "text: Let me see.",
        "tool-bash: output-available",
        "tool-read_file: output-error",
        "text: Done.",
    ]
    (command,) = chat.parts("tool-bash")
    assert (command["input"], command["output"]) == ({"command": "echo hi"}, "hi\n")
    assert (chat.view["toolCalls"], chat.view["statuses"]) == ([], [200])
    chat.assert_stored()


def test_the_app_answers_its_tools_at_once_or_later_within_one_message(api, model, open_chat):
    first, second, third = tool("lookup", {"customer": "ann"}), tool("refund"), tool("refund")
    model.reply(first)
    model.reply(second, third)
    chat = open_chat(api, body={"tools": [LOOKUP, REFUND]}, outputs={"lookup": {"plan": "金"}})
    chat.send()
    assert chat.view["finishReason"] == "tool-calls"
    chat.answer(second, output="Refunded.")
    chat.answer(third, state="output-error", errorText="Twice.")
    assert chat.story == [
        "tool-lookup: output-available",
        "tool-refund: output-available",
        "tool-refund: output-error",
        "text: Done.",
    ]
    found, refunded, failed = results(model.requests[-1])
    assert (json.loads(found), refunded) == ({"plan": "金"}, "Refunded.")
    assert "Twice." in failed
    assert (chat.view["toolCalls"], chat.view["statuses"]) == ([first.id, second.id, third.id], [200] * 3)
    chat.assert_stored()
    assert post(api, chat.id, *chat.messages).status_code == 409


def test_an_approved_call_runs_and_a_denied_one_does_not(api, model, open_chat):
    allowed, denied = bash("echo yes"), bash("echo no > outputs/no.txt")
    model.reply(allowed, denied)
    chat = open_chat(api, body={"require_approval": ["bash"]})
    chat.send()
    assert chat.story == ["tool-bash: approval-requested"] * 2
    chat.assert_stored()
    chat.decide(allowed)
    chat.decide(denied, False, reason="Not that one.")
    assert chat.story == ["tool-bash: output-available", "tool-bash: output-denied", "text: Done."]
    assert "Not that one." in results(model.requests[1])[1]
    assert chat.view["statuses"] == [200] * 2
    chat.assert_stored()


def test_a_step_that_mixes_every_kind_of_call_asks_for_approvals_first(api, model, open_chat):
    own, gated = tool("lookup"), bash("echo gated")
    model.reply(tool("write_file", {"path": "a.txt", "content": "a"}), own, gated)
    chat = open_chat(api, body={"tools": [LOOKUP], "require_approval": ["bash"]}, outputs={"lookup": "Found."})
    chat.send()
    assert (chat.story, chat.view["toolCalls"]) == (["tool-bash: approval-requested"], [])
    chat.decide(gated)
    assert sorted(chat.story) == [
        "text: Done.",
        "tool-bash: output-available",
        "tool-lookup: output-available",
        "tool-write_file: output-available",
    ]
    assert results(model.requests[1])[1:] == ["Found.", "gated\n"]
    assert (chat.view["toolCalls"], chat.view["statuses"]) == ([own.id], [200] * 3)
    chat.assert_stored()


def test_the_apps_own_tool_reaches_it_only_once_approved(api, model, open_chat):
    allowed, denied = tool("refund", {"customer": "ann"}), tool("refund", {"customer": "bob"})
    model.reply(allowed, denied)
    chat = open_chat(api, body={"tools": [REFUND], "require_approval": ["refund"]})
    chat.send()
    assert (chat.story, chat.view["toolCalls"]) == (["tool-refund: approval-requested"] * 2, [])
    chat.decide(allowed)
    chat.decide(denied, False)
    assert chat.view["toolCalls"] == [allowed.id]
    assert chat.load()[-1]["parts"][1]["state"] == "input-available"
    chat.answer(allowed, output="Refunded.")
    assert chat.story == ["tool-refund: output-available", "tool-refund: output-denied", "text: Done."]
    assert results(model.requests[1])[0] == "Refunded."
    assert chat.view["statuses"] == [200] * 3
    chat.assert_stored()


def test_an_approved_tool_beside_a_plain_one_shows_once(api, model, open_chat):
    gated = tool("refund")
    model.reply(gated, tool("lookup"))
    settings = {"tools": [LOOKUP, REFUND], "require_approval": ["refund"]}
    chat = open_chat(api, body=settings, outputs={"lookup": "Found.", "refund": "Refunded."})
    chat.send()
    chat.decide(gated)
    assert chat.story == ["tool-refund: output-available", "tool-lookup: output-available", "text: Done."]
    chat.assert_stored()


def test_the_chat_shows_a_result_that_the_backend_gave(api, model, open_chat):
    agent, backends = Agent(api, model, tools=[LOOKUP, REFUND]), tool("refund")
    agent.turn(backends, tool("lookup"))
    agent.answer(backends, "Refunded.")
    chat = open_chat(api, agent.id, outputs={"lookup": "Found."}).reload()
    assert chat.settle() is None
    assert chat.story == ["tool-refund: output-available", "tool-lookup: output-available", "text: Done."]


def test_a_sub_agent_shows_only_the_calls_that_wait(api, model, open_chat):
    child, gated, own = model.branch(), bash("echo gated"), tool("lookup")
    model.reply(task(child))
    child.reply(text("Thinking aloud."), tool("write_file", {"path": "a.txt", "content": "a"}))
    child.reply(gated)
    child.reply(own)
    settings = {"tools": [LOOKUP | {"sub_agents": True}], "require_approval": ["bash"]}
    chat = open_chat(api, body=settings, outputs={"lookup": "Found."})
    chat.send()
    assert chat.story == ["tool-task: input-available", "tool-bash: approval-requested"]
    chat.decide(gated)
    assert chat.story == [f"tool-{name}: output-available" for name in ("task", "bash", "lookup")] + ["text: Done."]
    assert chat.view["statuses"] == [200] * 3
    chat.assert_stored()


def test_a_budget_that_ends_the_turn_at_a_result_leaves_the_chat_at_rest(api, model, open_chat):
    model.reply(tool("lookup"))
    chat = open_chat(api, body={"tools": [LOOKUP], "max_tokens": 1}, outputs={"lookup": "Found."})
    chat.send()
    assert api.finish(chat.session).end["stop_reason"] == "max_tokens"
    assert (len(model.requests), chat.view["finishReason"]) == (1, "length")


def test_a_session_keeps_its_approvals_when_a_request_adds_tools(api, model, open_chat):
    model.reply(bash("echo hi"))
    session = api.create_session(require_approval=["bash"], tools=[REFUND])
    chat = open_chat(api, session, body={"tools": [LOOKUP], "require_approval": []})
    chat.send()
    assert chat.story == ["tool-bash: approval-requested"]
    assert {"lookup", "refund"} <= set(model.requests[0].tool_names)
