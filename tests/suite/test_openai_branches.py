"""What holds on `/openai/v1` when a request makes a new session out of an old response or a history."""

import pytest

from harness.client import ok
from harness.config import CHAT
from harness.openai_client import (
    LOOKUP,
    asked,
    connect,
    decision,
    items_of,
    output,
    refusal,
    sessions,
    user,
    wait_for_sessions,
)
from harness.replies import Gate, bash, text, tool
from harness.versions import create_agent


@pytest.fixture
def client(api):
    return connect(api)


def test_each_user_gets_a_branch_of_a_response_that_is_nobodys(api, client):
    shared = client.responses.create(model=CHAT, input="Read the handbook")

    for name in ("ada", "bob"):
        own = client.responses.create(model=CHAT, input="Mine", previous_response_id=shared.id, user=name)
        assert ok(api.get(f"/v1/sessions/{own.session_id}"))["user"] == name

    assert ok(api.get(f"/v1/sessions/{shared.session_id}"))["user"] is None
    assert len(sessions(api)) == 3


def test_an_approval_in_a_branch_runs_its_call_once(api, client, model):
    agent = create_agent(api, require_approval=["bash"])
    model.reply(bash("echo $RANDOM $RANDOM"))
    first = client.responses.create(model=agent, input="Go")
    request = first.output[-1]

    def decide(approve, *more):
        answers = [decision(request, approve), *more]
        return client.responses.create(model=agent, previous_response_id=first.id, input=answers)

    decide(False)
    branch = decide(True)

    assert items_of(decide(True)) == items_of(branch)
    with refusal(409, "answer_conflict"):
        decide(True, user("And more"))
    assert len(sessions(api)) == 2


def test_an_approval_that_is_not_stored_runs_its_call_once(api, client, model):
    agent = create_agent(api, require_approval=["bash"])
    model.reply(bash("echo ran"))
    first = client.responses.create(model=agent, input="Go", store=False)
    history = [user("Go"), *items_of(first), decision(first.output[-1], True)]

    assert client.responses.create(model=agent, input=history, store=False).output[0].output.strip() == "ran"
    with refusal(409, "answer_conflict"):
        client.responses.create(model=agent, input=history, store=False)


def test_a_history_that_ends_in_an_output_needs_room_under_the_cap_on_turns(new_project, model):
    api, gate = new_project(max_running_turns=1), Gate()
    client = connect(api)
    model.reply(gate, text("Done."))
    held = client.responses.create(model=CHAT, input="Hold", background=True)
    gate.wait_reached()
    call = {"type": "function_call", "call_id": "c", "name": "lookup", "arguments": "{}"}
    history = [user("Who?"), call, {"type": "function_call_output", "call_id": "c", "output": "Ada"}]

    with refusal(429, "too_many_running_turns"):
        client.responses.create(model=CHAT, input=history, tools=[LOOKUP])
    wait_for_sessions(api, held.session_id)
    gate.release()


@pytest.mark.parametrize(("words", "heard"), [("Who?", ["Who?"]), ("And her town", ["Who?", "And her town"])])
def test_a_message_before_an_output_is_heard_unless_it_is_the_turns_own(client, model, words, heard):
    model.reply(tool("lookup"))
    first = client.responses.create(model=CHAT, input="Who?", tools=[LOOKUP])
    items = [user(words), output(first.output[-1], "Ada")]

    client.responses.create(model=CHAT, input=items, tools=[LOOKUP], previous_response_id=first.id)

    assert asked(model.requests[-1]) == heard


def test_a_response_that_is_not_stored_warns_of_a_call_that_it_leaves_unrun(client, model):
    model.reply(bash("echo ours"), tool("lookup"))

    response = client.responses.create(model=CHAT, input="Go", tools=[LOOKUP], store=False)

    assert [warning["code"] for warning in response.warnings] == ["call_not_run"]


def test_a_session_keeps_the_version_that_it_was_pinned_to(api, client, model):
    agent = create_agent(api, instruction="Version one.")
    session = ok(api.post("/v1/sessions", json={"agent_id": agent, "agent_version": 1}), 201)["id"]
    ok(api.patch(f"/v1/agents/{agent}", json={"instruction": "Version two."}))

    client.responses.create(model=agent, conversation=session, input="Hello")

    assert "Version one." in model.requests[-1].system


def test_tools_that_never_need_approval_leave_the_others_needing_it(client, model):
    ours = {"type": "mcp", "server_label": "myelin"}
    model.reply(bash("echo ran"))

    exempting = ours | {"require_approval": {"never": {"tool_names": ["read_file"]}}}
    assert client.responses.create(model=CHAT, input="Go", tools=[exempting]).output[-1].type == "mcp_approval_request"
    with refusal(400, naming="allowed_tools"):
        client.responses.create(model=CHAT, input="Go", tools=[ours | {"allowed_tools": ["read_file"]}])


def test_a_small_request_cannot_stand_for_a_huge_history(client, model):
    model.reply(text("word " * 4_000))
    reference = {"id": client.responses.create(model=CHAT, input="Write").output[-1].id}
    file = {"type": "input_file", "filename": "a.txt", "file_data": "aGk="}

    with refusal(400, naming="may refer to at most"):
        client.responses.create(model=CHAT, input=[*[reference] * 300, user("More")])
    with refusal(400, naming="at most 100 files"):
        client.responses.create(
            model=CHAT, input=[*[user(*[file] * 20), {"role": "assistant", "content": "Seen."}] * 6, user("More")]
        )
