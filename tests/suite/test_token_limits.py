"""A token answers only the tools that it was given, and has idempotency keys of its own."""

import pytest

from harness.agent import LOOKUP, Agent
from harness.client import ok, refused
from harness.replies import tool
from harness.shapes import assert_invalid

REFUND = LOOKUP | {"name": "refund", "description": "Refund an order."}


@pytest.fixture
def agent(api, model):
    return Agent(api, model, tools=[LOOKUP, REFUND])


def mint(api, session, **fields):
    return api.post(f"/v1/sessions/{session}/tokens", json={"access": "chat"} | fields)


def page_of(api, session, **fields):
    return api.using(ok(mint(api, session, **fields), 201)["token"])


def answer(client, session, call, content):
    return client.post(f"/v1/sessions/{session}/tool_results", json={"call_id": call.id, "content": content})


def send(client, session, content):
    body, headers = {"content": content}, {"Idempotency-Key": "msg-1"}
    return client.post(f"/v1/sessions/{session}/messages", json=body, headers=headers)


@pytest.mark.parametrize("fields", [{}, {"tools": []}, {"tools": ["lookup"]}, {"approve": True}], ids=str)
def test_a_token_cannot_answer_the_backends_tool(api, model, agent, fields):
    page, call = page_of(api, agent.id, **fields), tool("refund")
    agent.turn(call)
    refused(answer(page, agent.id, call, "Refunded."), 403, "insufficient_scope")
    assert ok(answer(api, agent.id, call, "Declined."), 201)["resumed"]
    assert agent.finish().answer == "Done."
    assert model.requests[1].tool_results[0].content == "Declined."


def test_a_token_answers_the_tools_that_it_names(api, model, agent):
    page, own, other = page_of(api, agent.id, tools=["lookup"]), tool("lookup"), tool("refund")
    agent.turn(own, other)
    assert not ok(answer(page, agent.id, own, "Found."), 201)["resumed"]
    refused(answer(page, agent.id, other, "Refunded."), 403, "insufficient_scope")
    agent.answer(other, "Declined.")
    assert agent.finish().answer == "Done."
    assert [result.content for result in model.requests[1].tool_results] == ["Found.", "Declined."]


def test_a_token_cannot_guess_at_the_backends_answer_by_repeating_it(api, agent):
    page, call = page_of(api, agent.id), tool("refund")
    agent.turn(call, tool("lookup"))
    agent.answer(call, "Declined.")
    for guess in ("Declined.", "Refunded."):
        refused(answer(page, agent.id, call, guess), 403, "insufficient_scope")


@pytest.mark.parametrize("name", ["misspelt", "bash"])
def test_a_token_names_only_client_tools_of_its_session(api, agent, name):
    ok(mint(api, agent.id, tools=["lookup", "refund"]), 201)
    assert_invalid(mint(api, agent.id, tools=["lookup", name]), "tools")
    assert_invalid(mint(api, api.create_session(), tools=["lookup"]), "tools")


@pytest.mark.parametrize("second", ["Hello", "Good day"], ids=["same body", "another body"])
def test_two_visitors_may_use_the_same_idempotency_key(api, second):
    for content in ("Hello", second):
        session = api.create_session()
        sent = ok(send(page_of(api, session), session, content), 201)
        assert api.finish(session).events[0] == sent


@pytest.mark.parametrize("first", ["token", "key"])
def test_a_tokens_idempotency_keys_are_apart_from_the_projects(api, first):
    session = api.create_session()
    clients, sent = [page_of(api, session), api], []
    for client in clients if first == "token" else reversed(clients):
        sent.append(ok(send(client, session, f"Message {len(sent)}"), 201))
        api.finish(session)
    assert [event for event in api.events(session) if event["type"] == "user.message"] == sent


def test_the_tokens_of_one_session_share_their_idempotency_keys(api, model):
    session = api.create_session()
    sent = ok(send(page_of(api, session), session, "Hello"), 201)
    api.finish(session)
    renewed = page_of(api, session, ttl_seconds=600)
    assert ok(send(renewed, session, "Hello"), 201) == sent
    ok(send(renewed, session, "Good day"), 422)
    assert len(model.requests) == 1
