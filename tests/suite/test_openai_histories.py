"""Whole histories sent to `/openai/v1`: one of ours finds its session, and any other is imported."""

import pytest

from harness.config import CHAT, FORMATS, MESSAGES, RESPONSES, VISION
from harness.media import BLUE, RED, colours, picture
from harness.openai_client import (
    LOOKUP,
    asked,
    assistant,
    connect,
    image,
    items_of,
    output,
    refusal,
    results,
    sessions,
    user,
    wait_for_sessions,
)
from harness.replies import bash, text, thinking, tool


@pytest.fixture
def client(api):
    return connect(api)


def references(response):
    return [{"type": "item_reference", "id": item.id} for item in response.output]


each_way = pytest.mark.parametrize(
    ("model_id", "resend"), [(CHAT, references), (MESSAGES, items_of), (RESPONSES, items_of)]
)


def foreign_call(call_id, name="lookup", arguments='{"customer": "Ada"}'):
    return {"type": "function_call", "id": "fc_68af", "call_id": call_id, "name": name, "arguments": arguments}


def foreign_output(call_id, content):
    return {"type": "function_call_output", "call_id": call_id, "output": content}


@each_way
def test_a_resent_history_stays_in_its_session(api, client, model, model_id, resend):
    history = [{"role": "system", "content": "Speak Welsh."}]

    def send(item):
        history.append(item)
        response = client.responses.create(model=model_id, input=history, tools=[LOOKUP])
        history.extend(resend(response))
        return response

    model.reply(thinking("Hm."), bash("echo kept > note"))
    model.reply(thinking("Now theirs."), text("Looking."), tool("lookup"))
    first = send({"role": "user", "content": "Who?"})
    send(output(first.output[-1], "Ada"))
    history[0] = {"role": "system", "content": "Speak Irish."}
    model.reply(bash("cat note"))
    assert send(user("And now?")).output_text == "Done."

    request = model.requests[-1]
    assert sessions(api) == {first.session_id}
    assert (request.texts("user"), results(request)[1:]) == (["Who?", "And now?"], ["Ada", "kept"])
    assert (request.dump.count("Speak Irish."), request.dump.count("Speak Welsh.")) == (1, 0)


def test_a_history_that_was_cut_back_branches_there(api, client, model):
    first = client.responses.create(model=CHAT, input="One")
    history = [user("One"), *items_of(first)]
    client.responses.create(model=CHAT, input=[*history, user("Two")])
    branch = client.responses.create(model=CHAT, input=[*history, user("Instead")])
    assert api.session(branch.session_id)["forked_from"] == first.session_id

    further = client.responses.create(model=CHAT, input=[*history, user("Instead"), *items_of(branch), user("Further")])
    assert (further.session_id, model.requests[-1].texts("user")) == (branch.session_id, ["One", "Instead", "Further"])


def test_turns_that_the_client_had_elsewhere_are_not_lost(client, model):
    first = client.responses.create(model=CHAT, input="One")
    elsewhere = [user("Two"), assistant("Another model's.")]
    client.responses.create(model=CHAT, input=[user("One"), *items_of(first), *elsewhere, user("Three")])
    request = model.requests[-1]
    assert (request.texts("user"), request.texts("assistant")) == (
        ["One", "Two", "Three"],
        ["Done.", "Another model's."],
    )


@each_way
def test_an_edited_or_trimmed_history_is_what_the_model_sees(client, model, model_id, resend):
    request = {"model": model_id, "tools": [LOOKUP]}
    model.reply(text("Noted."))
    first = client.responses.create(input="My PIN is 1234", **request)
    model.reply(thinking("Hm."), bash("echo ours"))
    model.reply(tool("lookup"))
    second = client.responses.create(input="Who?", previous_response_id=first.id, **request)
    answer = output(second.output[-1], "Ada")
    model.reply(text("It is Ada."))
    third = client.responses.create(input=[answer], previous_response_id=second.id, **request)

    rest = [user("Who?"), *resend(second), answer, *resend(third), user("Sure?")]
    edited = client.responses.create(input=[user("My PIN is hidden"), *resend(first), *rest], **request)
    trimmed = client.responses.create(input=rest, **request)
    assert len({first.session_id, edited.session_id, trimmed.session_id}) == 3
    assert [(asked(each), each.texts("assistant"), results(each)) for each in model.requests[-2:]] == [
        (["My PIN is hidden", "Who?", "Sure?"], ["Noted.", "It is Ada."], ["ours", "Ada"]),
        (["Who?", "Sure?"], ["It is Ada."], ["ours", "Ada"]),
    ]

    again = client.responses.create(input=[*rest, *resend(trimmed), user("Thanks")], **request)
    assert again.session_id == trimmed.session_id


def test_the_tail_of_a_conversation_is_a_history_of_its_own(client, model):
    conversation = client.conversations.create(items=[user("Left out"), assistant("Noted.")]).id
    last = client.responses.create(model=CHAT, input="Two", conversation=conversation)
    client.responses.create(model=CHAT, input=[user("Two"), *items_of(last), user("Three")])
    assert asked(model.requests[-1]) == ["Two", "Three"]


def test_a_changed_image_is_an_edit_and_the_same_image_is_not(api, client, model):
    def ask(colour, *rest):
        return client.responses.create(model=VISION[0], input=[user("See", image(picture(colour))), *rest])

    first = ask(RED)
    changed = ask(BLUE, *items_of(first), user("And?"))
    files = len(api.items("/v1/files"))
    same = ask(RED, *items_of(first), user("And?"))
    assert [colours(request) for request in model.requests] == [[RED], [BLUE], [RED]]
    assert changed.session_id != first.session_id == same.session_id
    assert len(api.items("/v1/files")) == files


@pytest.mark.parametrize("model_id", VISION)
def test_another_servers_history_is_imported_as_completed_turns(api, client, model, model_id):
    spoken = {"type": "output_text", "text": "Ищу.", "annotations": []}
    history = [
        user("Кто это?", image(picture(BLUE))),
        {"type": "reasoning", "id": "rs_68af", "summary": [], "encrypted_content": "not-for-any-provider"},
        {"type": "message", "id": "msg_68af", "role": "assistant", "status": "completed", "content": [spoken]},
        foreign_call("call_A"),
        foreign_call("call_B", "retired_tool"),
        foreign_output("call_B", "Second"),
        foreign_output("call_A", "First"),
        assistant("Ада."),
        user("Thanks"),
        assistant("Welcome."),
        user("And now?"),
    ]
    response = client.responses.create(model=model_id, input=history, tools=[LOOKUP])

    (request,) = model.requests
    assert (request.texts("assistant"), request.texts("user")[1:]) == (
        ["Ищу.", "Ада.", "Welcome."],
        ["Thanks", "And now?"],
    )
    assert (colours(request), results(request)) == ([BLUE], ["First", "Second"])
    assert (request.tool_calls[0].input, "not-for-any-provider" in request.dump) == ({"customer": "Ada"}, False)
    ends = [event for event in api.events(response.session_id) if event["type"] == "turn.completed"]
    assert [end["usage"]["input_tokens"] for end in ends] == [0, 0, response.usage.input_tokens]
    assert sum(row["turns"] for row in api.usage_rows()) == 1

    following = client.responses.create(model=model_id, input=[*history, *items_of(response), user("More")])
    assert following.session_id == response.session_id
    api.assert_usable(response.session_id)


UNTIDY = {
    "it ends in an output": [user("Who?"), foreign_call("c"), foreign_output("c", "Kept")],
    "it starts with the assistant": [assistant("Kept"), user("Hello")],
    "roles repeat": [user("Kept"), user("Two"), assistant("A"), assistant("B"), user("Three"), user("Four")],
    "an answer is empty": [user("Kept"), assistant(""), user("Hello")],
    "a call was never answered": [user("Kept"), foreign_call("c"), user("Never mind")],
    "arguments are not JSON": [user("Who?"), foreign_call("c", arguments='{"cus'), foreign_output("c", "Kept")],
    "ids repeat and are odd": [user("Who?"), *[foreign_call("fn.x:0"), foreign_output("fn.x:0", "Kept")] * 2],
}


@pytest.mark.parametrize("model_id", FORMATS)
def test_no_provider_refuses_an_untidy_history(client, model, model_id):
    for case, history in UNTIDY.items():
        assert client.responses.create(model=model_id, input=history, tools=[LOOKUP]).output_text == "Done.", case
        assert "Kept" in model.requests[-1].dump, case


def test_a_history_without_ids_never_joins_a_session_by_its_text(client, model):
    first = client.responses.create(model=CHAT, input="Hello")
    second = client.responses.create(model=CHAT, input=[user("Hello"), assistant("Done."), user("Again")])
    assert second.session_id != first.session_id


def test_a_deleted_sessions_items_are_imported_and_its_references_refused(client, model):
    first = client.responses.create(model=CHAT, input="One")
    client.responses.delete(first.id)
    client.responses.create(model=CHAT, input=[user("One"), *items_of(first), user("Two")])
    assert model.requests[-1].texts("assistant") == ["Done."]
    with refusal(404, naming=first.output[0].id):
        client.responses.create(model=CHAT, input=[user("One"), *references(first), user("Two")])


def test_a_history_that_cannot_be_imported_leaves_no_session(api, client):
    with refusal(400, naming="call_orphan"):
        client.responses.create(model=CHAT, input=[user("Who?"), foreign_output("call_orphan", "Ada")])
    with refusal(400, naming="input"):
        client.responses.create(model=CHAT, input=[user("Q"), assistant("A")] * 1_001 + [user("Q")])
    wait_for_sessions(api)
