"""The AI SDK's chat: messages, settings, files, changing the history, and bringing one along."""

import pytest

from harness.agent import LOOKUP, SALES
from harness.ai_sdk import inline, node, open_chat, post, refusal, said, story
from harness.client import ok, refused
from harness.config import CHAT, FORMATS, MESSAGES, ROOMY, VISION
from harness.media import BLUE, RED, colours, picture
from harness.replies import bash, text, thinking, tool
from harness.versions import create_agent

__all__ = ["node", "open_chat"]


def test_a_chat_is_a_session_that_v1_reads_continues_and_deletes(api, model, open_chat):
    model.reply(thinking("Hm, "), thinking("a greeting."), text("你好, "), text("мир 𝄞"))
    chat = open_chat(api, "a chat/№1", body={"user": "ann", "metadata": {"page": "home"}})
    assert chat.load() == []
    chat.send("שלום")
    assert chat.story == ["reasoning: Hm, a greeting.", "text: 你好, мир 𝄞"]
    assert chat.view["finishReason"] == "stop"
    chat.send("Again")
    chat.assert_stored()

    session = chat.session
    shown = api.session(session)
    assert (shown["model_id"], shown["user"], shown["metadata"]) == (CHAT, "ann", {"page": "home"})
    turns = [event["turn_id"] for event in api.events(session) if event["type"] == "turn.completed"]
    assert [message["id"] for message in chat.messages[1::2]] == turns
    api.run_turn(session, "From v1")
    assert model.requests[-1].texts("user") == ["שלום", "Again", "From v1"]
    assert [story(message) for message in open_chat(api, session).load()[-2:]] == [["text: From v1"], ["text: Done."]]
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert chat.load() == []


def test_a_message_that_is_posted_twice_runs_once(api, model):
    message = said("user", "Hello")
    replies = [post(api, "chat", message), post(api, "chat", messages=None, message=message)]
    (session,) = api.items("/v1/sessions")
    for reply in replies:
        assert reply.headers["x-vercel-ai-ui-message-stream"] == "v1"
        assert reply.headers["myelin-session-id"] == session["id"]
        assert "Done." in reply.text
        assert reply.text.endswith("data: [DONE]\n\n")
    assert len(model.requests) == 1


def test_each_request_brings_its_settings_and_v1_goes_on_with_the_last(api, model, open_chat):
    agent = create_agent(api, instruction="Be the agent.", builtin_tools=[])
    chat = open_chat(api, body={"agent_id": agent})
    chat.send()
    chat.do("sendMessage", {"text": "Hello"}, {"body": {"instruction": "Be brief.", "tools": [LOOKUP]}})
    api.run_turn(chat.session)
    chat.send()
    assert ["Be the agent." in request.system for request in model.requests] == [True, False, False, True]
    assert [request.tool_names for request in model.requests] == [[], ["lookup"], ["lookup"], []]

    picker = open_chat(api)
    for model_id in (MESSAGES, CHAT):
        picker.do("sendMessage", {"text": "Hello"}, {"body": {"model": model_id}})
        assert model.requests[-1].model_id == model_id


@pytest.mark.parametrize(("stop", "reason"), [("length", "length"), ("refusal", "content-filter")])
def test_the_chat_learns_why_the_model_stopped(api, model, open_chat, stop, reason):
    model.reply(text("So far"), stop=stop)
    chat = open_chat(api, body={"model": MESSAGES})
    chat.send()
    assert (chat.story[0], chat.view["finishReason"]) == ("text: So far", reason)


def test_a_typed_answer_and_a_warning_are_data_parts(api, model, open_chat):
    schema = {"type": "object", "properties": {"total": {"type": "integer"}}, "required": ["total"]}
    model.reply(text('{"total": 35}'))
    chat = open_chat(api, body={"model": VISION[0], "output_schema": schema, "builtin_tools": []})
    chat.send(files=[inline("broken.png", picture()[:40], "image/png")])
    assert [part["data"] for part in chat.parts("data-output")] == [{"total": 35}]
    assert [part["data"]["code"] for part in chat.parts("data-warning")] == ["input_not_shown"]
    chat.assert_stored()


def test_files_go_in_once_and_come_out_as_links_that_need_no_header(api, model, open_chat):
    model.reply(bash("tr a-z A-Z < inputs/ventes-été.csv > outputs/loud.csv"))
    chat = open_chat(api, body={"model": VISION[0], "user": "ann"})
    files = [inline("ventes-été.csv", SALES, "text/csv"), inline("red.png", picture(), "image/png")]
    chat.do("sendMessage", {"files": files})
    assert colours(model.requests[0]) == [RED]
    (delivered,) = chat.parts("file")
    assert (delivered["providerMetadata"]["myelin"]["filename"], delivered["mediaType"]) == ("loud.csv", "text/csv")
    anyone = api.using(None)
    assert delivered["url"].startswith(f"{api.url}/ai-sdk/files/")
    assert anyone.get(delivered["url"], follow_redirects=True).content == SALES.upper()
    assert anyone.get(delivered["url"][:-4]).is_client_error
    assert anyone.get(chat.load()[0]["parts"][0]["url"], follow_redirects=True).content == SALES

    uploaded = api.upload("blue.png", picture(BLUE), "image/png")
    by_id = {"type": "file", "filename": "blue.png", "mediaType": "image/png", "url": uploaded["id"]}
    chat.send("And these?", files=[delivered | {"filename": "loud.csv"}, by_id])
    chat.do("regenerate")
    assert colours(model.requests[-1]) == [RED, BLUE]
    names = sorted(file["filename"] for file in api.items("/v1/files", user="ann"))
    assert names == ["loud.csv", "red.png", "ventes-été.csv"]
    chat.assert_stored()


def test_regenerating_and_editing_cut_the_history_in_the_same_session(api, model, open_chat):
    for answer in ("A1", "B1", "B2", "B3", "A2", "A3"):
        model.reply(text(answer))
    chat = open_chat(api)
    chat.send("A")
    chat.send("B")
    chat.do("regenerate")
    chat.send("B, edited", messageId=chat.messages[2]["id"])
    assert [story(message) for message in chat.messages[2:]] == [["text: B, edited"], ["text: B3"]]
    chat.assert_stored()
    chat = chat.reload()
    chat.settle()
    chat.do("regenerate", {"messageId": chat.messages[1]["id"]})
    chat.send("A, edited", messageId=chat.messages[0]["id"])
    assert [(request.texts("user"), request.texts("assistant")) for request in model.requests[2:]] == [
        (["A", "B"], ["A1"]),
        (["A", "B, edited"], ["A1"]),
        (["A"], []),
        (["A, edited"], []),
    ]
    chat.assert_stored()
    assert len(api.items("/v1/sessions")) == 1


def test_regenerating_stores_an_inline_file_no_second_time(api, open_chat):
    chat = open_chat(api)
    chat.send("Read it", files=[inline("sales.csv", SALES, "text/csv")])
    chat.do("regenerate")
    assert len(api.items("/v1/files")) == 1


def test_regenerating_sends_a_message_that_was_refused(api, model, open_chat):
    chat = open_chat(api)
    for content in ("First", "Second"):
        assert "not available" in chat.attempt("sendMessage", {"text": content}, {"body": {"model": "missing"}})
        chat.do("regenerate")
    assert model.requests[-1].texts("user") == ["First", "Second"]
    chat.assert_stored()


def test_regenerating_takes_the_text_that_the_page_now_shows(api, model, open_chat):
    """Many apps edit with `setMessages` and then `regenerate`."""
    chat = open_chat(api)
    chat.send("Before")
    edited = open_chat(api, chat.id, messages=[said("user", "After", id=chat.messages[0]["id"])])
    edited.do("regenerate")
    assert model.requests[-1].texts("user") == ["After"]
    edited.assert_stored()


def test_a_history_from_elsewhere_is_imported_once_and_can_be_edited(api, model, open_chat):
    call = {"type": "tool-lookup", "toolCallId": "call_1", "input": {"customer": "ann"}}
    step = {"type": "step-start"}
    history = [
        said("user", inline("red.png", picture(), "image/png"), "Who is Ann?"),
        said("assistant", step, call | {"state": "output-available", "output": {"plan": "gold"}}, step, "A customer."),
        said("user", "And Bob?"),
        said("assistant", step, "Let me see.", call | {"toolCallId": "call_2", "state": "input-available"}),
    ]
    chat = open_chat(api, body={"model": VISION[0], "tools": [LOOKUP]}, messages=history)
    chat.send("Never mind")
    chat.send("Thanks")
    request = model.requests[-1]
    assert request.texts("assistant") == ["A customer.", "Let me see.", "Done."]
    assert "gold" in request.tool_results[0].content
    assert colours(request) == [RED]
    stored = chat.load()
    assert [message["id"] for message in stored[::2]] == [message["id"] for message in chat.messages[::2]]
    assert story(stored[1]) == ["tool-lookup: output-available", "text: A customer."]
    assert sum(row["turns"] for row in api.usage_rows()) == 2

    chat.send("And Cy?", messageId=history[2]["id"])
    assert [content.splitlines()[0] for content in model.requests[-1].texts("user")[1:]] == ["And Cy?"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_an_untidy_history_is_made_fit_for_the_provider(api, open_chat, model_id):
    call = {"type": "dynamic-tool", "toolName": "crm.find user", "toolCallId": "x:1", "input": "not an object"}
    twice = [call | {"state": "output-available", "output": None}] * 2
    history = [
        said("user", {"type": "data-page", "data": "/home"}),
        said("assistant", "Welcome."),
        said("user", "One"),
        said("user", {"type": "file", "mediaType": "image/png", "url": "https://files.invalid/a.png"}, "Two"),
        said("assistant", *twice, {"type": "reasoning", "text": "Unsigned."}, ""),
        said("assistant"),
    ]
    chat = open_chat(api, body={"model": model_id}, messages=history)
    chat.send()
    assert [part["data"]["code"] for part in chat.parts("data-warning")] == ["input_missing"]
    assert story(chat.load()[-1]) == ["text: Done."]


def test_a_long_chat_loads_in_pages_from_its_end(api, model, open_chat):
    history = [said(role, f"{turn} " + "x" * 90_000) for turn in range(13) for role in ("user", "assistant")]
    chat = open_chat(api, body={"model": ROOMY}, messages=history)
    chat.send("Last")
    newest = ok(api.get(f"{chat.path}/messages"))
    earlier = ok(api.get(f"{chat.path}/messages", params={"cursor": newest["next_cursor"]}))
    assert earlier["next_cursor"] is None
    stored = earlier["messages"] + newest["messages"]
    assert [story(message)[0][:12] for message in stored] == [story(message)[0][:12] for message in chat.messages]


def test_deleting_a_chat_ends_its_turn_and_frees_its_id(api, model, open_chat):
    model.reply(tool("lookup"))
    chat = open_chat(api, body={"tools": [LOOKUP]})
    chat.send()
    session = chat.session
    ok(api.delete(chat.path), 204)
    refused(api.get(f"/v1/sessions/{session}"), 404, "session_not_found")
    refusal(post(api, session), 404, "session_not_found")
    open_chat(api, chat.id).send("Anew")
    assert model.requests[-1].texts("user") == ["Anew"]
