"""One response on `/openai/v1`, plain and streamed: what it shows, and how it ends."""

import json

import openai
import pydantic
import pytest

from harness.client import ok, refused
from harness.config import CHAT, MESSAGES, NO_TOOLS
from harness.conversation import AT_ONCE
from harness.openai_client import connect, ended, final, items_of, kinds, read_until, refusal, said, sessions, user
from harness.replies import Cut, Gate, HttpError, Reply, Usage, bash, text, thinking, tool
from harness.versions import create_agent

REQUIRED_KEYS = """
    id object created_at completed_at status model output error incomplete_details usage previous_response_id
    instructions tools tool_choice truncation parallel_tool_calls text top_p temperature presence_penalty
    frequency_penalty top_logprobs reasoning max_output_tokens max_tool_calls store background service_tier metadata
    safety_identifier prompt_cache_key
"""
"""By the Open Responses schema."""


@pytest.fixture
def client(api):
    return connect(api)


@pytest.fixture(params=["plain", "streamed"])
def create(request, client):
    if request.param == "plain":
        return client.responses.create
    return lambda **fields: final(client.responses.create(stream=True, **fields))


def test_a_response_shows_the_whole_turn_and_reads_back_the_same(client, create, model):
    model.reply(thinking("Hm."), text("Looking."), bash("echo 貓"), usage=Usage(100, 10, cached=40))
    model.reply(tool("read_file", {"path": "absent"}), usage=Usage(100, 10))
    model.reply(text("Это "), text("кот 🙂"), usage=Usage(100, 10))
    response = create(model=CHAT, input="ما هذا؟", instructions="Be brief.", metadata={"ticket": "7"})

    assert set(REQUIRED_KEYS.split()) <= set(response.to_dict())
    assert (response.status, response.model, response.error) == ("completed", CHAT, None)
    assert (response.instructions, response.metadata) == ("Be brief.", {"ticket": "7"})
    assert response.created_at <= response.completed_at
    assert kinds(response.output) == ["reasoning", "message", "mcp_call", "mcp_call", "message"]
    assert said(response.output) == [("assistant", "Looking."), ("assistant", "Это кот 🙂")]
    thought, _, ran, failed, _ = response.output
    assert [part.text for part in thought.summary] == ["Hm."]
    assert (ran.server_label, ran.name, json.loads(ran.arguments)) == ("myelin", "bash", {"command": "echo 貓"})
    assert (ran.status, ran.output.strip(), ran.error) == ("completed", "貓", None)
    assert failed.status == "failed" and "absent" in failed.error.content
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, usage.total_tokens) == (300, 30, 330)
    assert usage.input_tokens_details.cached_tokens == 40

    assert model.requests[0].texts("user") == ["ما هذا؟"]
    assert client.responses.retrieve(response.id).to_dict() == response.to_dict()
    assert said(client.responses.input_items.list(response.id)) == [("user", "ما هذا؟")]


def test_text_is_streamed_as_it_is_written(client, model):
    gate = model.hold(text("Half. "))
    with client.responses.stream(model=CHAT, input="Hello") as stream:
        seen = read_until(stream, "response.output_text.delta")
        assert client.responses.retrieve(seen[0].response.id).status == "in_progress"
        gate.release()
        assert stream.get_final_response().output_text == "Half. Done."


def test_its_session_reads_continues_and_deletes_on_v1(api, client, model):
    raw = client.responses.with_raw_response.create(model=CHAT, input="Hello", instructions="Be brief.", user="ada")
    response, session = raw.parse(), raw.headers["myelin-session-id"]
    shown = api.session(session)
    assert (response.session_id, shown["model_id"], shown["user"]) == (session, CHAT, "ada")
    assert api.finish(session).answer == "Done."

    api.run_turn(session, "Again")
    assert model.requests[1].texts("user") == ["Hello", "Again"]
    assert "Be brief." in model.requests[1].system
    assert items_of(client.responses.retrieve(response.id)) == items_of(response)

    ok(api.delete(f"/v1/sessions/{session}"), 204)
    with refusal(404):
        client.responses.retrieve(response.id)


def test_model_names_a_model_its_upstream_name_or_an_agent(api, client, model):
    assert [entry.id for entry in client.models.list()] == [entry["id"] for entry in api.items("/v1/models")]
    client.responses.create(model="vendor/qwen3-max", input="Hello")
    agent = create_agent(api, model_id=MESSAGES, instruction="Speak Welsh.", builtin_tools=[])
    response = client.responses.create(model=agent, input="Hello")

    renamed, as_agent = model.requests
    assert (renamed.model_id, "bash" in renamed.tool_names) == ("chat-renamed", True)
    assert (as_agent.model_id, as_agent.tool_names, "Speak Welsh." in as_agent.system) == (MESSAGES, [], True)
    assert api.session(response.session_id)["agent_id"] == agent


def test_options_reach_the_model_and_harmless_ones_are_ignored(client, model):
    client.responses.create(
        model=NO_TOOLS,
        input="Hello",
        reasoning={"effort": "high", "summary": "auto"},
        max_output_tokens=321,
        temperature=0.2,
        top_p=0.9,
        top_logprobs=0,
        include=["reasoning.encrypted_content"],
        truncation="auto",
        service_tier="flex",
        text={"verbosity": "low", "format": {"type": "text"}},
        prompt_cache_key="one",
        tools=[],
        tool_choice="auto",
        parallel_tool_calls=True,
        extra_body={"invented_next_year": 1},
    )
    assert (model.requests[0].body["reasoning_effort"], model.requests[0].max_output_tokens) == ("high", 321)

    nullable = [*REQUIRED_KEYS.split(), "conversation", "include", "prompt", "stream", "user"]
    nulls = dict.fromkeys(name for name in nullable if name != "model")
    assert client.responses.create(model=CHAT, input="Hello", extra_body=nulls).output_text == "Done."
    for effort in ("none", "minimal", "xhigh"):
        assert client.responses.create(model=CHAT, input="Hello", reasoning={"effort": effort}).status == "completed"


@pytest.mark.parametrize(("stop", "reason"), [("length", "max_output_tokens"), ("refusal", "content_filter")])
def test_an_answer_that_is_cut_short_is_incomplete(create, model, stop, reason):
    model.fallback = lambda _: Reply(text("Half"), stop=stop)
    response = create(model=CHAT, input="Hello")
    assert (response.status, response.incomplete_details.reason) == ("incomplete", reason)
    assert response.output_text.startswith("Half")


def test_a_failed_turn_is_an_error_that_the_sdk_does_not_repeat(client, model):
    model.fallback = lambda _: HttpError(401)
    with refusal(502, "model_auth"):
        client.with_options(max_retries=2).responses.create(model=CHAT, input="Hello")
    assert len(model.requests) == 1

    failed = final(client.responses.create(model=CHAT, input="Hello", stream=True))
    assert (failed.status, failed.error.code) == ("failed", "server_error")
    assert client.responses.retrieve(failed.id).error == failed.error


def test_text_of_a_model_call_that_is_retried_is_not_in_the_answer(client, model):
    gate = Gate()
    model.reply(thinking("Hm."), text("A false start"), gate, Cut.DROP)
    model.fail(503, headers=AT_ONCE)
    with client.responses.stream(model=CHAT, input="Hello") as stream:
        read_until(stream, "response.output_text.delta")
        gate.release()
        response = stream.get_final_response()
    assert response.output_text == client.responses.retrieve(response.id).output_text == "Done."

    model.reply(text("A false start"), Cut.DROP)
    assert said(client.responses.create(model=CHAT, input="Hello").output) == [("assistant", "Done.")]


class City(pydantic.BaseModel):
    name: str
    population: int


def test_parse_gets_one_valid_message_after_words_and_a_repair(client, model):
    def script():
        model.reply(text("Let me look."), bash("true"))
        model.reply(text('{"name": "東京"}'))
        model.reply(text('```json\n{"name": "東京", "population": 14}\n```'))

    script()
    plain = client.responses.parse(model=CHAT, input="Which?", text_format=City)
    script()
    with client.responses.stream(model=CHAT, input="Which?", text_format=City) as stream:
        streamed = stream.get_final_response()

    for response in (plain, streamed, client.responses.retrieve(plain.id)):
        assert json.loads(response.output_text) == {"name": "東京", "population": 14}
        assert kinds(response.output)[:2] == ["reasoning", "mcp_call"]
        assert (response.output[0].summary[0].text, response.text.format.type) == ("Let me look.", "json_schema")
    assert plain.output_parsed == streamed.output_parsed == City(name="東京", population=14)
    assert client.responses.create(model=CHAT, input="Thanks", previous_response_id=plain.id).output_text == "Done."


def test_json_object_takes_any_object_and_fails_without_one(client, model):
    request = {"model": CHAT, "input": "In JSON", "text": {"format": {"type": "json_object"}}}
    model.reply(text("[1]"))
    model.reply(text('{"any": 1}'))
    assert json.loads(client.responses.create(**request).output_text) == {"any": 1}
    with refusal(502, "invalid_output"):
        client.responses.create(**request)


def test_cancel_ends_a_streamed_response_and_the_chain_goes_on(client, model):
    gate = model.hold(text("Half"))
    stream = client.responses.create(model=CHAT, input="Hello", stream=True)
    seen = read_until(stream, "response.output_text.delta")
    opened = seen[0].response
    assert client.responses.cancel(opened.id).status == "cancelled"
    gate.wait_hung_up()
    assert final([*seen, *stream]).status == client.responses.cancel(opened.id).status == "cancelled"

    following = client.responses.create(model=CHAT, input="Again", previous_response_id=opened.id)
    assert (following.output_text, following.session_id) == ("Done.", opened.session_id)


def test_cancelling_an_earlier_response_leaves_the_open_one_alone(client, model):
    first = client.responses.create(model=CHAT, input="Hello")
    gate = model.hold()
    second = client.responses.create(model=CHAT, input="Again", previous_response_id=first.id, background=True)
    gate.wait_reached()
    assert client.responses.cancel(first.id).status == "completed"
    gate.release()
    assert ended(client, second.id).status == "completed"


def test_a_stream_that_must_close_raises_and_the_turn_goes_on(deploy, config, new_project, model):
    client = connect(new_project(deploy(config.but(limits={"stream_seconds": 1, "max_steps": 2}))))
    gate = model.hold(text("Half. "))
    stream = client.responses.create(model=CHAT, input="Hello", stream=True)
    opened = next(stream).response
    with pytest.raises(openai.APIError) as raised:
        list(stream)
    assert not isinstance(raised.value, openai.APIConnectionError | openai.APIResponseValidationError)
    gate.release()
    assert ended(client, opened.id).output_text.endswith("Done.")

    model.hold()
    with refusal(502, "turn_too_long", naming="resp_"):
        client.responses.create(model=CHAT, input="Plainly")

    model.fallback = lambda _: Reply(tool("unknown_tool"))
    over_budget = client.responses.create(model=CHAT, input="Go on for ever", background=True)
    assert ended(client, over_budget.id).status == "incomplete"


def test_deleting_a_response_deletes_only_a_session_that_holds_nothing_else(api, client):
    alone = client.responses.create(model=CHAT, input="Hello")
    client.responses.delete(alone.id)
    refused(api.get(f"/v1/sessions/{alone.session_id}"), 404, "session_not_found")
    with refusal(404):
        client.responses.create(model=CHAT, input="Again", previous_response_id=alone.id)

    first = client.responses.create(model=CHAT, input="Hello")
    second = client.responses.create(model=CHAT, input="Again", previous_response_id=first.id)
    conversation = first.session_id.replace("ses_", "conv_")
    for response in (first, second):
        with refusal(409, naming=conversation):
            client.responses.delete(response.id)
    client.conversations.delete(conversation)
    assert sessions(api) == set()


def test_an_idempotency_key_runs_a_request_once(api, client, create, model):
    def twice(key, **fields):
        first, again = (create(model=CHAT, extra_headers={"Idempotency-Key": key}, **fields) for _ in range(2))
        assert (again.id, items_of(again)) == (first.id, items_of(first))
        return first

    first = twice("new", input="Hello")
    twice("next", input="Again", previous_response_id=first.id)
    branch = twice("branch", input="Instead", previous_response_id=first.id)
    imported = twice("import", input=[user("One"), {"role": "assistant", "content": "Two"}, user("Three")])
    assert (len(model.requests), sessions(api)) == (4, {each.session_id for each in (first, branch, imported)})
    with refusal(400, "idempotency_key_reused"):
        create(model=CHAT, input="Another", extra_headers={"Idempotency-Key": "new"})
