"""`store: false` on `/openai/v1` leaves nothing behind, however the response ends."""

import secrets
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest

from harness.at_rest import search
from harness.client import ok
from harness.clock import sweep
from harness.config import CHAT, FORMATS, ROOMY
from harness.openai_client import (
    LOOKUP,
    assistant,
    connect,
    data_url,
    decision,
    final,
    items_of,
    output,
    read_until,
    refusal,
    results,
    sessions,
    user,
    wait_for_sessions,
)
from harness.receiver import Receiver
from harness.replies import Gate, HttpError, Reply, bash, text, thinking, tool
from harness.versions import create_agent
from harness.waiting import until


@pytest.fixture
def own(deploy, config):
    """A deployment whose table is small enough to search."""
    return deploy(config.but(limits={"lease_seconds": 2}))


@pytest.fixture
def words():
    """Makes up a word for each label that is asked of it."""
    return defaultdict(lambda: secrets.token_hex(12))


def revealing_request(model, words):
    """Has a word in every place that holds text, as has the first reply of the model."""
    model.reply(
        thinking(words["thinking"]), text(words["blob"] + "." * 200_000), bash(f"echo {words['file']} > outputs/a")
    )
    attachment = {
        "type": "input_file",
        "filename": words["filename"],
        "file_data": data_url("text/plain", words["attachment"].encode()),
    }
    return {
        "model": ROOMY,
        "store": False,
        "input": [user(words["history"]), assistant(words["earlier answer"]), user(words["message"], attachment)],
        "instructions": words["instructions"],
        "metadata": {"key": words["metadata"]},
        "tools": [LOOKUP | {"description": words["tool"]}],
        "extra_headers": {"Idempotency-Key": secrets.token_hex(8)},
    }


def assert_nothing_stays(own, api, words):
    with suppress(AssertionError):  # The next line says what stayed.
        until(lambda: not search(own, api.id, words), "the words to go")
    assert search(own, api.id, words) == {}
    wait_for_sessions(api)
    assert api.items("/v1/files") == []
    assert [label for label, word in words.items() if word in own.logs()] == []


def test_nothing_stays_of_an_answer_a_wait_or_a_failure_and_usage_is_counted(own, new_project, model, words):
    api = new_project(own)
    client = connect(api)
    with Receiver() as receiver:
        webhook = ok(api.post("/v1/webhooks", json={"url": receiver.url}), 201)
        for ending, status in [
            (Reply(text(words["answer"])), "completed"),
            (Reply(tool("lookup", {"customer": words["arguments"]})), "completed"),
            (HttpError(401), "failed"),
        ]:
            request = revealing_request(model, words)
            model.then(ending)
            response = final(client.responses.create(stream=True, **request))
            assert (response.status, response.store) == (status, False)
            with refusal(404):
                client.responses.retrieve(response.id)
        assert client.responses.create(**revealing_request(model, words)).status == "completed"

        assert_nothing_stays(own, api, words)
        assert api.items(f"/v1/webhooks/{webhook['id']}/deliveries") == receiver.requests == []
    assert sum(row["turns"] for row in api.usage_rows()) == 4


@contextmanager
def half_answered(own, api, model, words):
    request, gate = revealing_request(model, words), Gate()
    model.reply(text(words["half an answer"]), gate)
    with connect(api).responses.create(stream=True, **request) as stream:
        read_until(stream, "response.output_text.delta")
        gate.wait_reached()
        assert {"message", "attachment", "blob"} <= set(search(own, api.id, words))
        yield
    gate.release()


def test_nothing_stays_after_the_client_leaves(own, new_project, model, words):
    api = new_project(own)
    with half_answered(own, api, model, words):
        pass
    assert_nothing_stays(own, api, words)


def test_nothing_stays_once_a_killed_request_would_have_ended(timed, clock, new_project, model, words):
    clock.shift(timedelta(minutes=-30))
    api = new_project(timed)
    with half_answered(timed, api, model, words):
        timed.kill_worker()
    clock.shift(timedelta())
    until(lambda: sweep(timed) and not sessions(api), "the sweeper")
    assert_nothing_stays(timed, api, words)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_tool_loop_needs_no_storage(api, model, model_id):
    client, history = connect(api), [user("Who?")]
    request = {"model": model_id, "tools": [LOOKUP], "store": False, "include": ["reasoning.encrypted_content"]}
    model.reply(thinking("Hm."), bash("echo ours"))
    for name in ("Ada", "Grace"):
        model.reply(thinking("Next."), text("Looking."), tool("lookup"))
        response = client.responses.create(input=history, **request)
        history += [*items_of(response), output(response.output[-1], name)]
    assert client.responses.create(input=history, **request).output_text == "Done."
    assert results(model.requests[-1]) == ["ours", "Ada", "Grace"]
    wait_for_sessions(api)


def test_it_neither_changes_nor_deletes_what_was_stored(api, model):
    client, upload = connect(api), api.upload("kept.txt", b"Kept")
    first = client.responses.create(model=CHAT, input="One")
    events, aside = api.events(first.session_id), user("Aside", {"type": "input_file", "file_id": upload["id"]})
    client.responses.create(model=CHAT, input=[aside], previous_response_id=first.id, store=False)
    client.responses.create(model=CHAT, input=[user("One"), *items_of(first), aside], store=False)

    assert [request.texts("user")[0] for request in model.requests] == ["One"] * 3
    wait_for_sessions(api, first.session_id)
    assert (api.events(first.session_id), api.download(upload["id"])) == (events, b"Kept")


def test_an_approval_needs_no_storage_and_runs_only_a_tool_that_is_offered(api, model):
    client, agent = connect(api), create_agent(api, require_approval=["bash"])
    model.reply(bash("echo $((6 * 7))"))
    first = client.responses.create(model=agent, input="Run it", store=False)
    history = [user("Run it"), *items_of(first), decision(first.output[0], True)]
    ran, _ = client.responses.create(model=agent, input=history, store=False).output
    assert (ran.approval_request_id, ran.output.strip()) == (first.output[0].id, "42")

    model.reply(bash("echo $((6 * 7))"))
    second = client.responses.create(model=agent, input="Run it", store=False)
    history = [user("Run it"), *items_of(second), decision(second.output[0], True)]
    client.responses.create(model=create_agent(api, builtin_tools=[]), input=history, store=False)
    assert results(model.requests[-1]) != ["42"]
