"""`output_schema`: answers that the server has validated."""

import json

import pytest

from harness import jobs
from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.command import Command
from harness.config import CHAT, FORMATS, MESSAGES, RESPONSES, SCRIPTED
from harness.conversation import compacting_turn, fork, notes
from harness.receiver import Receiver
from harness.replies import HttpError, Reply, Usage, bash, text, tool
from harness.shapes import assert_invalid

OPEN = {"type": "object", "properties": {"city": {"type": "string"}, "population": {"type": "integer"}}}
CITY = OPEN | {"required": ["city", "population"], "additionalProperties": False}
PARIS = {"city": "Paris", "population": 2_100_000}
COUNT = {"type": "object", "properties": {"tally": {"type": "integer"}}, "required": ["tally"]}


def says(value):
    return Reply(text(json.dumps(value)))


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_valid_answer_is_the_turns_output(api, model, model_id):
    model.then(Reply(text("Let me look."), bash("true")), says(PARIS))
    session = api.create_session(model_id, output_schema=CITY)
    turn = api.run_turn(session)
    assert (turn.end["output"], turn.end["stop_reason"], len(model.requests)) == (PARIS, "end_turn", 2)
    assert json.loads(turn.answer) == PARIS
    assert api.events(session)[-1] == turn.end
    assert api.session(session)["output_schema"] == CITY


def test_a_turn_without_a_schema_has_no_output(api, model):
    model.then(says(PARIS))
    assert "output" not in api.run_turn(api.create_session()).end


@pytest.mark.parametrize("model_id", [*FORMATS, "chat-plain"])
def test_the_model_is_told_the_schema(api, model, model_id):
    model.then(says(PARIS))
    api.run_turn(api.create_session(model_id, output_schema=CITY))
    assert "population" in "".join([model.requests[0].system, *model.requests[0].texts("user")])


def test_a_messages_schema_wins_for_its_turn_alone(api, model):
    typed, untyped = api.create_session(output_schema=CITY), api.create_session()
    model.then(says({"tally": 3}), says(PARIS), says({"tally": 4}))
    assert api.run_turn(typed, output_schema=COUNT).end["output"] == {"tally": 3}
    assert api.run_turn(typed).end["output"] == PARIS
    assert api.run_turn(untyped, output_schema=COUNT).end["output"] == {"tally": 4}
    following = api.run_turn(untyped)
    assert (following.answer, "output" in following.end, len(model.requests)) == ("Done.", False, 4)


@pytest.mark.parametrize("model_id", [*FORMATS, "chat-openai"])
@pytest.mark.parametrize(("schema", "value"), [({"type": "array"}, [1, "貓"]), ({"type": "boolean"}, False)], ids=str)
def test_an_answer_need_not_be_an_object(api, model, model_id, schema, value):
    model.then(says(value))
    assert api.run_turn(api.create_session(model_id, output_schema=schema)).end["output"] == value


@pytest.mark.parametrize("wrapping", ["```json\n{}\n```", "```\n{}\n```\n", "\n {} \n"])
def test_an_answer_in_a_fence_is_accepted(api, model, wrapping):
    model.reply(text(wrapping.format(json.dumps(PARIS))))
    assert (api.run_turn(api.create_session(output_schema=CITY)).end["output"], len(model.requests)) == (PARIS, 1)


BAD_SCHEMAS = {
    "not a schema": "an object, please",
    "an unknown type": {"type": "town"},
    "a broken pattern": {"type": "string", "pattern": "("},
    "a dangling reference": {"$ref": "#/$defs/absent"},
    "over 64 KiB": CITY | {"description": "x" * (64 << 10)},
}


def assert_refused_everywhere(api, schema):
    assert_invalid(api.post("/v1/sessions", json={"model_id": CHAT, "output_schema": schema}), "output_schema")
    session = api.create_session()
    assert_invalid(api.try_send(session, output_schema=schema), "output_schema")
    assert api.events(session) == []


@pytest.mark.parametrize("case", BAD_SCHEMAS)
def test_a_bad_schema_is_refused(api, case):
    assert_refused_everywhere(api, BAD_SCHEMAS[case])


def test_a_schema_that_refers_elsewhere_is_refused_and_nothing_is_fetched(api, tmp_path):
    (tmp_path / "city.json").write_text(json.dumps(CITY))
    with Receiver() as host:
        for schema in (
            {"$ref": f"{host.url}city.json"},
            {"type": "object", "properties": {"city": {"$ref": f"{host.url}city.json#/properties/city"}}},
            {"$id": host.url, "$ref": "city.json"},
            {"$ref": (tmp_path / "city.json").as_uri()},
        ):
            assert_refused_everywhere(api, schema)
        api.post("/v1/sessions", json={"model_id": CHAT, "output_schema": CITY | {"$schema": f"{host.url}draft"}})
        assert host.requests == []


def test_a_schema_may_refer_to_its_own_parts(api, model):
    schema = {"type": "object", "properties": {"capital": {"$ref": "#/$defs/city"}}, "$defs": {"city": CITY}}
    model.then(says({"capital": "Paris"}), says({"capital": PARIS}))
    assert api.run_turn(api.create_session(output_schema=schema)).end["output"] == {"capital": PARIS}


def test_a_token_gives_no_schema_and_is_held_to_the_sessions(api, model):
    session = api.create_session(output_schema=CITY)
    page = api.using(ok(api.post(f"/v1/sessions/{session}/tokens", json={"access": "chat"}), 201)["token"])
    ok(page.try_send(session, output_schema=COUNT), 403)
    model.then(says(PARIS))
    assert page.run_turn(session).end["output"] == PARIS
    assert page.session(session)["output_schema"] is None


OPEN_WITHIN = CITY | {"properties": CITY["properties"] | {"city": {"anyOf": [{"type": "string"}, OPEN]}}}
MECHANISMS = {
    "OpenAI's responses, closed": (RESPONSES, CITY, True),
    "OpenAI's responses, open": (RESPONSES, OPEN, True),
    "OpenAI's chat, closed": ("chat-openai", CITY, True),
    "OpenAI's chat, open": ("chat-openai", OPEN, True),
    "Anthropic, closed": ("messages-adaptive", CITY, True),
    "Anthropic, open": ("messages-adaptive", OPEN | {"required": CITY["required"]}, False),
    "Anthropic, with an optional property": ("messages-adaptive", CITY | {"required": ["city"]}, False),
    "Anthropic, open within": ("messages-adaptive", OPEN_WITHIN, False),
    "an unknown provider": ("chat-plain", CITY, False),
}


@pytest.mark.parametrize("case", MECHANISMS)
def test_the_providers_own_mechanism_is_used_where_it_takes_the_schema(api, model, case):
    model_id, schema, used = MECHANISMS[case]
    model.then(says(PARIS))
    assert api.run_turn(api.create_session(model_id, output_schema=schema)).end["output"] == PARIS
    assert model.requests[0].output_schema == (schema if used else None)
    assert model.requests[0].tools


def test_a_local_server_is_given_the_schema_only_in_a_repair_which_has_no_tools(api, model):
    model.then(Reply(text("It is Paris.")), says(PARIS))
    assert api.run_turn(api.create_session("chat-template", output_schema=CITY)).end["output"] == PARIS
    assert [(bool(request.tools), request.output_schema) for request in model.requests] == [(True, None), (False, CITY)]


@pytest.mark.parametrize(
    ("model_id", "complaint"),
    [
        ("chat-openai", "Invalid schema for response_format 'answer': 'format' is not permitted."),
        (RESPONSES, "Invalid parameter: 'text.format' of type 'json_schema' is not supported with this model."),
        ("messages-adaptive", "output_config.format.schema: For 'integer' type, 'minimum' is not supported"),
    ],
)
def test_a_mechanism_that_the_provider_refuses_is_dropped(api, model, model_id, complaint):
    steps = iter([Reply(bash("true")), says(PARIS)])
    model.fallback = lambda request: HttpError(400, complaint) if request.output_schema else next(steps)
    assert api.run_turn(api.create_session(model_id, output_schema=CITY)).end["output"] == PARIS
    assert [request.output_schema for request in model.requests] == [CITY, None, None]


@pytest.mark.parametrize("model_id", FORMATS)
def test_an_invalid_answer_is_repaired_with_a_note_that_names_the_fault(api, model, model_id):
    model.then(Reply(text("It is Paris.")), says(PARIS | {"population": "millions"}), says(PARIS))
    turn = api.run_turn(api.create_session(model_id, output_schema=CITY))
    assert (turn.end["output"], json.loads(turn.answer)) == (PARIS, PARIS)
    _, first, second = (notes(request)[-1] if notes(request) else "" for request in model.requests)
    assert "JSON" in first
    assert "population" in second and "integer" in second


@pytest.mark.parametrize("handing_off", [False, True], ids=["one worker", "hand-offs"])
def test_the_turn_fails_after_two_failed_repairs(deploy, config, new_project, model, handing_off):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})) if handing_off else None)
    session = api.create_session(output_schema=CITY)
    model.fallback = lambda _: says({"city": "Paris"})
    end = api.run_turn(session).end
    assert (end["type"], end["error"]["type"], len(model.requests)) == ("turn.failed", "invalid_output", 3)
    assert "population" in end["error"]["message"]

    model.then(says({}), says({}), says(PARIS))
    assert api.run_turn(session).end["output"] == PARIS


def test_blank_replies_never_complete_a_typed_turn(api, model):
    model.fallback = lambda _: Reply()
    end = api.run_turn(api.create_session(output_schema=CITY)).end
    assert (end["type"], end["error"]["type"]) == ("turn.failed", "invalid_output")


STOPS = {
    "length": (Reply(text(json.dumps(PARIS)), stop="length"), {}, "max_output_tokens"),
    "a refusal": (Reply(text("I cannot."), stop="refusal"), {}, "refusal"),
    "steps, in a call": (Reply(text(json.dumps(PARIS)), bash("true")), {"max_steps": 1}, "max_steps"),
    "steps, before a repair": (says({}), {"max_steps": 1}, "max_steps"),
    "tokens, before a repair": (Reply(text("{}"), usage=Usage(90, 20)), {"max_tokens": 100}, "max_tokens"),
}


@pytest.mark.parametrize("case", STOPS)
def test_a_turn_that_was_stopped_has_no_output(api, model, case):
    reply, budget, reason = STOPS[case]
    model.then(reply)
    end = api.run_turn(api.create_session(output_schema=CITY), **budget).end
    assert (end["type"], end["stop_reason"], len(model.requests)) == ("turn.completed", reason, 1)
    assert "output" not in end


def test_a_sub_agent_is_not_held_to_the_schema(api, model):
    child = model.branch()
    child.reply(text("It is Paris."))
    model.then(Reply(tool("task", {"prompt": child.marker})), says(PARIS))
    turn = api.run_turn(api.create_session(RESPONSES, output_schema=CITY))
    assert (turn.end["output"], turn.of("agent.tool_result")[0]["content"]) == (PARIS, "It is Paris.")
    (request,) = child.requests
    assert "population" not in request.dump


def test_a_summary_is_not_held_to_the_schema_and_the_turn_still_is(api, model):
    model.fallback = lambda _: says(PARIS)
    session = api.create_session(RESPONSES, output_schema=CITY)
    api.run_turn(session)
    assert compacting_turn(api, model, session).end["output"] == PARIS
    assert model.compactions[0].output_schema is None
    assert "population" in "".join([model.requests[-1].system, *model.requests[-1].texts("user")])


def test_a_fork_keeps_the_schema_and_the_outputs(api, model):
    model.fallback = lambda _: says(PARIS)
    session = api.create_session(output_schema=CITY)
    api.run_turn(session)
    copy = fork(api, session, model_id=MESSAGES)
    assert api.events(copy)[-1]["output"] == api.run_turn(copy).end["output"] == PARIS


def test_a_messages_schema_survives_a_wait(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    agent.turn(call, output_schema=CITY)
    model.then(says({}), says(PARIS))
    agent.answer(call, "Paris")
    assert agent.finish().end["output"] == PARIS


def test_a_messages_schema_and_its_repairs_survive_a_kill(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    model.then(says({}))
    gate, session = model.hold(), api.create_session()
    model.then(says({}), says(PARIS))
    api.send_message(session, output_schema=CITY)
    gate.wait_reached()
    own.kill_worker()
    assert api.finish(session).end["output"] == PARIS
    assert notes(model.requests[2]) == notes(model.requests[1])


def test_a_large_output_is_whole(api, model):
    value = PARIS | {"city": "巴黎" * 100_000}
    model.then(says(value))
    session = api.create_session("chat-roomy", output_schema=CITY)
    assert api.run_turn(session).end["output"] == api.events(session)[-1]["output"] == value


def test_the_webhook_has_the_output(api, model):
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url}), 201)
        model.then(says(PARIS))
        api.run_turn(api.create_session(output_schema=CITY))
        assert receiver.wait_for(1)[0].json()["data"]["event"]["output"] == PARIS


def test_jobs_give_the_output_as_structured_output(api, model):
    model.then(says(PARIS))
    session = jobs.from_v1(api.create_session(output_schema=CITY))
    envelope = jobs.run(api, "agent_chat", message="Hello", session_id=session)
    assert (envelope["success"], envelope["metadata"]["structured_output"]) == (True, PARIS)


def test_chat_takes_a_schema_and_an_effort(api, model, tmp_path):
    (tmp_path / "city.json").write_text(json.dumps(CITY))
    myelin = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)
    model.then(says(PARIS))
    done = myelin.run(
        "chat", "Which?", "--model", RESPONSES, "--output-schema", "city.json", "--reasoning-effort", "low"
    )
    assert json.loads(done.stdout) == PARIS
    (request,) = model.requests
    assert (request.output_schema, request.body["reasoning"]["effort"]) == (CITY, "low")


@pytest.mark.parametrize("name", ["absent.json", "broken.json"])
def test_chat_names_a_schema_file_that_it_cannot_use(api, tmp_path, name):
    (tmp_path / "broken.json").write_text("{")
    with Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key).start("chat", "Hi", "--output-schema", name) as chat:
        assert chat.exit_code() != 0
        assert name in chat.output()
    assert api.items("/v1/sessions") == []


def test_an_answer_too_deep_to_store_is_repaired(api, model):
    model.then(Reply(text("[" * 126 + "]" * 126)), says([]))
    session = api.create_session(output_schema={"type": "array"})
    assert api.run_turn(session).end["output"] == api.events(session)[-1]["output"] == []


def test_the_scripted_model_can_be_given_a_typed_answer_to_say(api):
    turn = api.run_turn(api.create_session(SCRIPTED, output_schema=CITY), f"/say {json.dumps(PARIS)}")
    assert turn.end["output"] == PARIS
