"""`previous_response_id` on `/openai/v1`: the latest response continues its session, and an older one branches."""

import pytest

from harness.config import CHAT, MESSAGES
from harness.openai_client import LOOKUP, connect, ended, items_of, output, results, said, sessions, user
from harness.racing import at_once
from harness.replies import Reply, bash, text, tool


@pytest.fixture
def client(api):
    return connect(api)


def after(client, previous, given, **fields):
    return client.responses.create(**{"model": CHAT} | fields, input=given, previous_response_id=previous.id)


def test_a_chain_keeps_its_session_and_workspace_while_the_model_changes(api, client, model):
    model.reply(bash("echo kept > note"))
    first = client.responses.create(model=CHAT, input="One", metadata={"step": "1"})
    model.reply(bash("cat note"))
    second = after(client, first, "Two", model=MESSAGES, metadata={"step": "2"})

    assert (second.previous_response_id, second.output[0].output.strip()) == (first.id, "kept")
    assert (model.requests[-1].model_id, model.requests[-1].texts("user")) == (MESSAGES, ["One", "Two"])
    assert sessions(api) == {first.session_id}
    for response in (first, second):
        assert client.responses.retrieve(response.id).to_dict() == response.to_dict()
    assert said(client.responses.input_items.list(second.id, order="asc"))[-1] == ("user", "Two")


def test_instructions_and_tools_last_one_request_and_system_messages_the_chain(client, model):
    rules = [{"role": "system", "content": "Speak Welsh."}, {"role": "developer", "content": "Use metres."}]
    first = client.responses.create(model=CHAT, input=[*rules, user("One")], instructions="Be brief.", tools=[LOOKUP])
    second = after(client, first, "Two")
    after(client, second, [rules[0], user("Three")], instructions="Be kind.")
    after(client, first, "A branch")

    phrases = ("Speak Welsh.", "Use metres.", "Be brief.", "Be kind.")
    counts = [[request.dump.count(phrase) for phrase in phrases] for request in model.requests]
    assert counts == [[1, 1, 1, 0], [1, 1, 0, 0], [1, 1, 0, 1], [1, 1, 0, 0]]
    assert ["lookup" in request.tool_names for request in model.requests] == [True, False, False, False]


def test_an_older_response_branches_and_both_lines_go_on(api, client, model):
    first = client.responses.create(model=CHAT, input="One", user="ada")
    second = after(client, first, "Two")
    branch = after(client, first, "Instead")
    forked = api.session(branch.session_id)
    assert (forked["forked_from"], forked["user"]) == (first.session_id, "ada")

    assert after(client, second, "Three").session_id == first.session_id
    assert after(client, branch, "Further").session_id == branch.session_id
    assert [request.texts("user") for request in model.requests[2:]] == [
        ["One", "Instead"],
        ["One", "Two", "Three"],
        ["One", "Instead", "Further"],
    ]


def test_a_response_that_v1_has_moved_past_branches(api, client, model):
    first = client.responses.create(model=CHAT, input="One")
    api.run_turn(first.session_id, "On /v1")
    assert after(client, first, "Two").session_id != first.session_id
    assert model.requests[-1].texts("user") == ["One", "Two"]


def test_other_outputs_branch_at_a_function_call(client, model):
    model.reply(tool("lookup"))
    model.reply(tool("lookup"))
    first = client.responses.create(model=CHAT, input="Who?", tools=[LOOKUP])
    second = after(client, first, [output(first.output[0], "Ada")], tools=[LOOKUP])

    early = after(client, first, [output(first.output[0], "Grace")], tools=[LOOKUP])
    third = after(client, second, [output(second.output[0], "Lovelace")], tools=[LOOKUP])
    late = after(client, second, [output(second.output[0], "Byron")], tools=[LOOKUP])

    assert [results(request) for request in model.requests[2:]] == [["Grace"], ["Ada", "Lovelace"], ["Ada", "Byron"]]
    assert [response.output_text for response in (early, third, late)] == ["Done."] * 3
    assert third.session_id == first.session_id
    assert len({early.session_id, third.session_id, late.session_id}) == 3
    assert items_of(client.responses.retrieve(first.id)) == items_of(first)


def test_a_branch_does_not_wait_for_the_running_line(client, model):
    first = client.responses.create(model=CHAT, input="One")
    gate = model.hold()
    running = after(client, first, "Slow", background=True)
    gate.wait_reached()
    assert after(client, first, "Quick").output_text == "Done."
    assert model.requests[-1].texts("user") == ["One", "Quick"]
    gate.release()
    assert ended(client, running.id).status == "completed"


@pytest.mark.parametrize("racing", ["messages", "outputs"])
def test_requests_that_race_from_one_response_each_get_their_own_answer(client, model, racing):
    words = ["north", "south", "east"]
    model.reply(tool("lookup") if racing == "outputs" else text("Ready."))
    first = client.responses.create(model=CHAT, input="Which?", tools=[LOOKUP])
    model.fallback = lambda request: Reply(text(" ".join([*request.texts("user")[1:], *results(request)])))

    def follow(word):
        given = [output(first.output[0], word)] if racing == "outputs" else word
        return after(client, first, given, tools=[LOOKUP])

    responses = at_once(follow, words)
    assert [response.output_text for response in responses] == words
    assert len({response.session_id for response in responses}) == len(words)
