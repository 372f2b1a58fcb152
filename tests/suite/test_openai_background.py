"""Background responses on `/openai/v1`: they outlast their request, and every replay is numbered the same."""

import pytest

from harness.config import CHAT
from harness.openai_client import LOOKUP, connect, ended, final, kinds, output, read_until, refusal
from harness.replies import Cut, Gate, bash, text, thinking, tool

LONG = "Ünïcödé 貓🙂 " * 100


@pytest.fixture
def client(api):
    return connect(api)


def dumps(events):
    return [event.to_dict() for event in events]


def test_a_background_response_is_polled_through_a_tool_loop(client, model):
    gate, request = Gate(), {"model": CHAT, "tools": [LOOKUP], "background": True}
    model.reply(gate, tool("lookup"))
    opened = client.responses.create(input="Who?", **request)
    assert opened.status in ("queued", "in_progress")
    assert (opened.background, opened.output) == (True, [])
    gate.wait_reached()
    assert client.responses.retrieve(opened.id).status == "in_progress"
    gate.release()

    (call,) = ended(client, opened.id).output
    second = client.responses.create(input=[output(call, "Ada")], previous_response_id=opened.id, **request)
    assert ended(client, second.id).output_text == "Done."
    assert kinds(final(client.responses.retrieve(opened.id, stream=True)).output) == ["function_call"]
    assert kinds(final(client.responses.retrieve(second.id, stream=True)).output) == ["message"]


def test_a_reader_that_drops_resumes_and_every_replay_is_the_same(client, model):
    stumble, gate = Gate(), Gate()
    model.reply(text("A false start, which the reader sees."), stumble, Cut.DROP)
    model.reply(thinking("Hm."), text("Looking."), bash("echo hi"))
    model.reply(*map(text, LONG.partition("貓")), gate, text(LONG))
    with client.responses.create(model=CHAT, input="Hello", background=True, stream=True) as stream:
        before = read_until(stream, "response.output_text.delta")
    response_id = before[0].response.id
    stumble.release()
    gate.wait_reached()
    resumed = client.responses.retrieve(response_id, stream=True, starting_after=before[-1].sequence_number)
    gate.release()
    live = [*before, *resumed]
    assert final(live).output_text == f"Looking.{LONG}{LONG}"

    client.responses.create(model=CHAT, input="A later turn", previous_response_id=response_id)
    assert dumps(client.responses.retrieve(response_id, stream=True)) == dumps(live)
    for cursor in (0, len(live) // 2, len(live) - 2, len(live) - 1):
        rest = client.responses.retrieve(response_id, stream=True, starting_after=cursor)
        assert dumps(rest) == dumps(live[cursor + 1 :])
    with client.responses.stream(response_id=response_id, starting_after=3) as helper:
        assert [event.sequence_number for event in helper] == list(range(4, len(live)))
        assert helper.get_final_response().output_text == final(live).output_text


def test_a_cancelled_one_ends_its_stream_and_replays_the_same(client, model):
    gate = model.hold(text(LONG))
    stream = client.responses.create(model=CHAT, input="Hello", background=True, stream=True)
    created = next(stream)
    gate.wait_reached()
    assert client.responses.cancel(created.response.id).status == "cancelled"
    live = [created, *stream]
    assert final(live).status == "cancelled"
    assert dumps(client.responses.retrieve(created.response.id, stream=True)) == dumps(live)


def test_a_failed_one_is_read_without_an_http_error(client, model):
    model.fail(401)
    failed = ended(client, client.responses.create(model=CHAT, input="Hello", background=True).id)
    assert (failed.status, failed.error.code) == ("failed", "server_error")


def test_only_a_background_response_is_streamed_again(client):
    response = client.responses.create(model=CHAT, input="Hello")
    with refusal(400, naming="background"):
        client.responses.retrieve(response.id, stream=True)
