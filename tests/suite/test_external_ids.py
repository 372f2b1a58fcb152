"""What /v1 shares with other people's clients: a client's own id for a session, and a cap on each reply."""

import pytest

from harness.client import ok, refused
from harness.config import CHAT, FORMATS
from harness.conversation import fork
from harness.racing import at_once
from harness.shapes import WIDE, assert_invalid
from harness.users import erase, ids
from harness.versions import create_agent, session_on


def create(api, **fields):
    return api.post("/v1/sessions", json={"model_id": CHAT} | fields)


def named(api, external_id, **filters):
    return ids(api.items("/v1/sessions", external_id=external_id, **filters))


@pytest.mark.parametrize("name", ["ticket #7/a&b", WIDE * 256], ids=["punctuation", "longest"])
def test_an_external_id_names_one_session_of_a_project_until_it_is_deleted(api, new_project, name):
    other, unnamed = new_project(), api.create_session()
    session = api.create_session(external_id=name)
    assert (api.session(session)["external_id"], api.session(unnamed)["external_id"]) == (name, None)
    assert (named(api, name), named(api, name[:-1]), named(other, name)) == ([session], [], [])
    refused(create(api, external_id=name), 409, "external_id_taken")
    ok(create(other, external_id=name), 201)

    ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert named(api, name) == []
    successor = api.create_session(external_id=name)
    assert named(api, name) == [successor]


def test_of_requests_that_race_for_an_external_id_one_wins(api):
    replies = at_once(lambda _: create(api, external_id="chat"), range(4))
    assert sorted(reply.status_code for reply in replies) == [201, 409, 409, 409]
    assert len(api.items("/v1/sessions")) == 1


def test_a_repeated_creation_finds_its_own_session(api):
    request = {"json": {"model_id": CHAT, "external_id": "chat"}, "headers": {"Idempotency-Key": "once"}}
    assert ok(api.post("/v1/sessions", **request), 201) == ok(api.post("/v1/sessions", **request), 201)


def test_other_filters_apply_a_fork_has_no_external_id_and_an_erasure_frees_it(api):
    session = api.create_session(external_id="chat", user="ann")
    assert (named(api, "chat", user="ann"), named(api, "chat", user="bob")) == ([session], [])
    forked = fork(api, session)
    assert api.session(forked)["external_id"] is None
    ok(api.delete(f"/v1/sessions/{forked}"), 204)
    assert named(api, "chat") == [session]
    erase(api, "ann")
    ok(create(api, external_id="chat"), 201)


@pytest.mark.parametrize(
    ("field", "value"), [("external_id", ""), ("external_id", "x" * 257), ("max_output_tokens", 0)]
)
def test_a_value_out_of_range_is_refused(api, field, value):
    assert_invalid(create(api, **{field: value}), field)


@pytest.mark.parametrize("model_id", FORMATS)
def test_max_output_tokens_caps_each_model_call(api, model, model_id):
    session = api.create_session(model_id, max_output_tokens=300)
    assert api.session(session)["max_output_tokens"] == 300
    assert api.run_turn(session).answer == "Done."
    assert model.requests[0].max_output_tokens == 300


def test_an_agents_max_output_tokens_can_be_overridden_but_never_passes_the_models(api, model):
    agent = create_agent(api, model_id="chat-openai", max_output_tokens=300)
    api.run_turn(session_on(api, agent))
    api.run_turn(session_on(api, agent, max_output_tokens=100_000))
    assert [request.max_output_tokens for request in model.requests] == [300, 4_000]
