"""Conversations on `/openai/v1`, which are sessions, and their items."""

import pytest

from harness.config import CHAT, MESSAGES
from harness.openai_client import (
    LOOKUP,
    assistant,
    connect,
    ended,
    items_of,
    kinds,
    output,
    refusal,
    said,
    sessions,
    user,
)
from harness.replies import bash, text, thinking, tool
from harness.shapes import unused_id
from harness.versions import create_agent


@pytest.fixture
def client(api):
    return connect(api)


def test_a_conversation_is_a_session(api, client, model):
    conversation = client.conversations.create(metadata={"topic": "猫", "old": "1"})
    session = conversation.id.replace("conv_", "ses_")
    assert client.conversations.retrieve(session) == conversation
    assert list(client.conversations.items.list(conversation.id)) == []
    updated = client.conversations.update(conversation.id, metadata={"topic": "犬"})
    assert updated.metadata == api.session(session)["metadata"] == {"topic": "犬"}

    first = client.responses.create(model=MESSAGES, input="One", conversation=conversation.id, metadata={"own": "1"})
    assert (first.conversation.id, first.session_id) == (conversation.id, session)
    api.run_turn(session, "Two")
    client.responses.create(model=CHAT, input="Three", conversation={"id": conversation.id})
    assert [request.model_id for request in model.requests] == [MESSAGES, MESSAGES, CHAT]
    assert model.requests[-1].texts("user") == ["One", "Two", "Three"]
    assert said(client.conversations.items.list(conversation.id, order="asc"))[2] == ("user", "Two")
    assert client.conversations.retrieve(conversation.id).metadata == {"topic": "犬"}

    assert client.conversations.delete(conversation.id).deleted
    assert sessions(api) == set()
    with refusal(404):
        client.responses.create(model=CHAT, input="Four", conversation=conversation.id)


def test_items_are_listed_in_pages_both_ways_and_read_by_id(client, model):
    conversation = client.conversations.create(items=[user("Earlier"), assistant("Indeed.")]).id
    request = {"model": CHAT, "conversation": conversation, "tools": [LOOKUP]}
    model.reply(thinking("Hm."), bash("echo hi"))
    model.reply(tool("lookup"))
    first = client.responses.create(input="Who?", **request)
    second = client.responses.create(input=[output(first.output[-1], "Ada")], **request)

    items = client.conversations.items
    listed = items.list(conversation, order="asc", limit=100).data
    assert kinds(listed[3:]) == ["reasoning", "mcp_call", "function_call", "function_call_output", "message"]
    assert said(listed) == [("user", "Earlier"), ("assistant", "Indeed."), ("user", "Who?"), ("assistant", "Done.")]
    assert [item.to_dict() for item in [*listed[3:6], listed[7]]] == items_of(first) + items_of(second)
    assert (listed[6].call_id, listed[6].output) == (listed[5].call_id, "Ada")

    assert list(items.list(conversation, order="asc", limit=3)) == listed
    assert list(items.list(conversation, limit=3, include=["message.input_image.image_url"])) == listed[::-1]
    assert [items.retrieve(item.id, conversation_id=conversation) for item in listed] == listed
    with refusal(404):
        items.retrieve(listed[0].id, conversation_id=client.conversations.create().id)
    with refusal(400):
        items.delete(listed[0].id, conversation_id=conversation)


def test_added_items_run_nothing_and_reach_the_next_response(client, model):
    conversation = client.conversations.create(items=[{"role": "system", "content": "Speak Welsh."}]).id
    client.responses.create(model=CHAT, input="One", conversation=conversation)
    added = client.conversations.items.create(conversation, items=[user("Two"), assistant("Dau."), user("Three")])
    assert (said(added.data), len(model.requests)) == ([("user", "Two"), ("assistant", "Dau."), ("user", "Three")], 1)
    assert client.conversations.items.list(conversation, limit=3).data == added.data[::-1]

    client.responses.create(model=CHAT, input="Four", conversation=conversation)
    request = model.requests[-1]
    assert "\n".join(request.texts("user")).split() == ["One", "Two", "Three", "Four"]
    assert (request.texts("assistant"), "Speak Welsh." in request.system) == (["Done.", "Dau."], True)


def test_a_response_with_no_input_answers_the_message_that_was_added(client, model):
    conversation = client.conversations.create(items=[user("Hello")]).id
    assert client.responses.create(model=CHAT, input=[], conversation=conversation).output_text == "Done."
    assert model.requests[0].texts("user") == ["Hello"]
    assert said(client.conversations.items.list(conversation)) == [("assistant", "Done."), ("user", "Hello")]


def test_a_running_conversation_takes_nothing_more(client, model):
    conversation, gate = client.conversations.create().id, model.hold()
    running = client.responses.create(model=CHAT, input="One", conversation=conversation, background=True)
    with refusal(409, "session_running"):
        client.responses.create(model=MESSAGES, input="Two", conversation=conversation, instructions="Refused.")
    with refusal(409, "session_running"):
        client.conversations.items.create(conversation, items=[user("Two")])
    gate.release()
    assert ended(client, running.id).model == CHAT
    assert "Refused." not in model.requests[-1].dump


def test_a_refused_request_leaves_a_conversation_as_it_was(api, client, model):
    request = {"model": CHAT, "conversation": client.conversations.create().id, "tools": [LOOKUP]}
    model.reply(tool("lookup"))
    waiting = client.responses.create(input="Who?", **request)
    events, unreadable = api.events(waiting.session_id), user({"type": "input_file", "file_id": unused_id("file")})
    for given in ([unreadable], [user("One"), assistant("Two"), unreadable]):
        with refusal(404, "file_not_found"):
            client.responses.create(input=given, **request)
        assert api.events(waiting.session_id) == events


def test_a_conversation_that_waits_for_a_function_can_be_deleted(api, client, model):
    conversation = client.conversations.create().id
    model.reply(tool("lookup"))
    client.responses.create(model=CHAT, input="Who?", conversation=conversation, tools=[LOOKUP])
    assert client.conversations.delete(conversation).deleted
    assert sessions(api) == set()


def test_a_replaced_turn_is_not_among_the_items(api, client, model):
    session = api.create_session()
    model.reply(text("Regretted."))
    api.run_turn(session, "Better", replaces=api.run_turn(session, "Worse").id)
    assert said(client.conversations.items.list(session)) == [("assistant", "Done."), ("user", "Better")]


def test_only_a_conversation_without_settings_of_its_own_changes_its_agent(api, client, model):
    conversation = client.conversations.create().id
    for instruction in ("You triage.", "You refund."):
        agent = create_agent(api, instruction=instruction)
        client.responses.create(model=agent, input="Hello", conversation=conversation)
    assert ["You triage." in request.system for request in model.requests] == [True, False]

    guarded = api.create_session(require_approval=["bash"])
    with refusal(409, "agent_fixed"):
        client.responses.create(model=agent, input="Hello", conversation=guarded)
    assert api.session(guarded)["require_approval"] == ["bash"]
