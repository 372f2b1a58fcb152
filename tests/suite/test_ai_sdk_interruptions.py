"""The AI SDK's chat when a turn does not run straight through: reloads, stops, retries and failures."""

from harness.agent import LOOKUP
from harness.ai_sdk import node, open_chat, story
from harness.client import ok
from harness.replies import Cut, Gate, bash, text, thinking, tool

__all__ = ["node", "open_chat"]


def endings(api, chat):
    names = ("turn.completed", "turn.cancelled", "turn.failed")
    return [event["type"] for event in api.events(chat.session) if event["type"] in names]


def test_a_reload_in_mid_answer_loses_nothing_and_runs_no_tool_again(api, model, open_chat):
    model.reply(thinking("Hm."), tool("lookup"))
    gate = model.hold(text("Half. "))
    chat = open_chat(api, body={"tools": [LOOKUP]}, outputs={"lookup": "Found."})
    chat.send_until("text: Half. ")
    chat = chat.reload()
    chat.wait_for("text: Half. ")
    gate.release()
    assert chat.settle() is None
    assert [story(message) for message in chat.messages] == [
        ["text: Hello"],
        ["reasoning: Hm.", "tool-lookup: output-available", "text: Half. Done."],
    ]
    assert (chat.view["toolCalls"], chat.view["statuses"]) == ([], [200])
    chat.assert_stored()


def test_a_reload_during_a_wait_asks_again_for_what_is_still_owed(api, model, open_chat):
    gated, own = bash("echo hi"), tool("lookup")
    model.reply(gated, own)
    chat = open_chat(api, body={"tools": [LOOKUP], "require_approval": ["bash"]})
    chat.send()
    chat = chat.reload()
    assert (chat.settle(), chat.story) == (None, ["tool-bash: approval-requested"])
    chat.decide(gated)
    chat = chat.reload()
    assert (chat.settle(), chat.view["toolCalls"]) == (None, [own.id])
    chat.answer(own, output="Found.")
    assert chat.story == ["tool-bash: output-available", "tool-lookup: output-available", "text: Done."]
    chat.assert_stored()


def test_a_turn_that_ends_between_loading_and_resuming_is_not_missed(api, model, open_chat):
    chat = open_chat(api)
    chat.do("resumeStream")
    assert (chat.view["statuses"], api.items("/v1/sessions")) == ([204], [])
    gate = model.hold(text("Half. "))
    chat.send_until("text: Half. ")
    late = open_chat(api, chat.id, messages=chat.load())
    gate.release()
    chat.settle()
    late.do("resumeStream")
    assert late.messages == chat.messages


def test_a_stop_after_a_tools_result_keeps_the_text_and_sends_nothing_more(api, model, open_chat):
    chat = open_chat(api, body={"tools": [LOOKUP]}, outputs={"lookup": "Found."})
    for parts in ([text("Half")], []):
        gate = Gate()
        model.reply(tool("lookup"))
        model.reply(*parts, gate)
        chat.send_until("text: Half" if parts else "tool-lookup: output-available")
        gate.wait_reached()
        chat.stop()
        gate.wait_hung_up()
        assert chat.settle() is None
        chat.assert_stored()
    assert story(chat.messages[1])[-1] == "text: Half"
    assert chat.view["statuses"] == [200] * 4
    chat.stop()
    assert endings(api, chat) == ["turn.cancelled"] * 2


def test_a_new_message_or_a_regeneration_ends_the_open_turn(api, model, open_chat):
    chat = open_chat(api, body={"require_approval": ["bash"]})
    model.hold(text("Half"))
    chat.send_until("text: Half", "First")
    chat.do("stop")
    model.reply(bash("echo hi"))
    chat.send("Second")
    model.hold(text("Half again"))
    chat.send_until("text: Half again", "Third")
    chat.do("stop")
    chat.do("regenerate")
    assert endings(api, chat) == ["turn.cancelled"] * 3 + ["turn.completed"]
    stored = [story(message) for message in chat.load()[1::2]]
    assert stored == [["text: Half"], ["tool-bash: output-error"], ["text: Done."]]


def test_a_message_that_is_refused_leaves_the_open_turn_alone(api, model, open_chat):
    model.reply(tool("lookup"))
    chat = open_chat(api, body={"tools": [LOOKUP]})
    chat.send()
    assert chat.attempt("sendMessage", {"text": "Hello"}, {"body": {"require_approval": ["misspelt"]}})
    assert endings(api, chat) == []


def test_a_steer_from_v1_shows_in_the_answer(api, model, open_chat):
    gate = Gate()
    model.reply(text("Half."), gate, tool("lookup"))
    chat = open_chat(api, body={"tools": [LOOKUP]})
    chat.send_until("text: Half.")
    ok(api.try_send(chat.session, "Shorter", if_running="steer"), 202)
    gate.release()
    assert (chat.settle(), chat.story) == (
        None,
        ["text: Half.", "tool-lookup: output-error", "data-steer", "text: Done."],
    )
    assert chat.parts("data-steer")[0]["data"] == {"text": "Shorter"}
    chat.assert_stored()


def test_a_retry_erases_only_the_text_of_the_call_that_failed(api, model, open_chat):
    gate = Gate()
    model.reply(text("Kept."), tool("lookup"))
    model.reply(text("Lost"), gate, Cut.DROP)
    chat = open_chat(api, body={"tools": [LOOKUP]}, outputs={"lookup": "Found."})
    chat.send_until("text: Lost")
    gate.release()
    assert (chat.settle(), chat.story) == (None, ["text: Kept.", "tool-lookup: output-available", "text: Done."])
    chat.assert_stored()


def test_a_failed_turn_is_the_chats_error_and_can_be_tried_again(api, model, open_chat):
    model.fail(401)
    chat = open_chat(api)
    error = chat.attempt("sendMessage", {"text": "Hello"})
    assert api.finish(chat.session).end["error"]["message"] in error
    chat = chat.reload()
    assert (chat.settle(), chat.view["statuses"]) == (None, [204])
    assert chat.parts("data-error")[0]["data"] == {"message": error}
    chat.do("regenerate")
    assert (chat.story, model.requests[-1].texts("user")) == (["text: Done."], ["Hello"])
    chat.assert_stored()


def test_a_stream_that_reaches_its_time_limit_says_so_and_resumes(deploy, config, new_project, model, open_chat):
    api = new_project(deploy(config.but(limits={"stream_seconds": 1})))
    gate = model.hold(text("Half. "))
    chat = open_chat(api)
    assert chat.attempt("sendMessage", {"text": "Hello"})
    gate.release()
    api.settled(chat.session)
    chat.do("resumeStream")
    assert (len(chat.messages), chat.story) == (2, ["text: Half. Done."])
