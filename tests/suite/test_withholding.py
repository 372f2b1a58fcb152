"""Content leaves the prompt only once a request without it has succeeded where one with it failed."""

import base64

import pytest

from harness.agent import Agent, warnings
from harness.config import FORMATS, VISION
from harness.conversation import AT_ONCE, compacting_turn, fork, notes
from harness.replies import HttpError, Reply, bash, text, tool

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def refuse(model, *words, status=400):
    """From now on the provider fails the requests that hold any of these words, and no others."""

    def answer(request):
        is_refused = any(word in request.dump for word in words)
        return HttpError(status, headers=AT_ONCE) if is_refused else Reply(text("Done."))

    model.fallback = answer


def fail_a_turn(api, session, content):
    turn = api.run_turn(session, content)
    assert (turn.end["type"], warnings(turn)) == ("turn.failed", [])
    return turn


def exchange(api, model, session):
    """The warnings and the requests of one more turn, which must complete."""
    before = len(model.requests)
    turn = api.run_turn(session, "Try again")
    assert turn.answer == "Done."
    return warnings(turn), model.requests[before:]


def look_at_an_image():
    # In escapes, so that the command itself does not hold the image's base64.
    escaped = "".join(f"\\x{byte:02x}" for byte in base64.b64decode(PIXEL))
    return bash(f"printf '{escaped}' > dot.png; echo drawn-$((6 * 7))"), tool("read_file", {"path": "dot.png"})


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("status", [400, 422])
def test_one_refusal_leaves_nothing_out(api, model, model_id, status):
    session = api.create_session(model_id)
    model.fail(status, "Unsupported parameter: top_p")
    end = fail_a_turn(api, session, "The first question").end
    assert (end["error"]["type"], len(model.requests)) == ("model_rejected", 1)
    warned, (request,) = exchange(api, model, session)
    assert warned == []
    assert "The first question" in request.dump


def test_one_refusal_leaves_no_tool_result_out(api, model):
    session = api.create_session()
    model.reply(bash("echo total-$((6 * 7))"))
    model.fail(400)
    fail_a_turn(api, session, "Add it up")
    warned, (request,) = exchange(api, model, session)
    assert (warned, request.tool_results[0].content.strip()) == ([], "total-42")


def test_a_provider_that_refuses_everything_for_a_while_costs_no_message(api, model):
    session, questions = api.create_session(), [f"Question {number}" for number in range(3)]
    model.fallback = lambda _: HttpError(400, "This deployment is being updated")
    for question in questions:
        assert fail_a_turn(api, session, question).end["error"]["type"] == "model_rejected"
    refuse(model)
    warned, (request,) = exchange(api, model, session)
    assert warned == []
    assert [question for question in questions if question not in request.dump] == []


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("message", ["Objectionable", "<myelin>Objectionable</myelin>"], ids=["plain", "tagged"])
def test_a_message_that_is_refused_twice_is_left_out_for_good_with_a_warning(api, model, model_id, message):
    session = api.create_session(model_id)
    refuse(model, "Objectionable")
    api.run_turn(session, "Harmless")
    refusal = fail_a_turn(api, session, message)

    warned, requests = exchange(api, model, session)
    assert "Objectionable" in requests[0].dump
    assert warned == ["text_withheld"]
    assert "Harmless" in requests[-1].dump and "Try again" in requests[-1].dump
    assert notes(requests[-1]), "nothing stands in the message's place"

    refuse(model)
    warned, (later,) = exchange(api, model, session)
    assert warned == []
    assert "Objectionable" not in later.dump
    assert api.events(session, turn_id=refusal.id)[0]["content"] == message


def test_an_unanswered_message_beside_a_refused_one_stays(api, model):
    session = api.create_session()
    refuse(model, "Objectionable")
    model.fail(401)
    fail_a_turn(api, session, "Innocent and earlier")
    fail_a_turn(api, session, "Objectionable")
    model.fail(401)
    fail_a_turn(api, session, "Innocent and later")
    warned, requests = exchange(api, model, session)
    assert "Innocent and earlier" in requests[-1].dump
    assert "Innocent and later" in requests[-1].dump
    assert warned == ["text_withheld"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_refused_tool_result_is_left_out_and_its_neighbour_stays(api, model, model_id):
    session = api.create_session(model_id)
    refuse(model, "secret-42")
    model.reply(bash("echo total-$((6 * 7))"), bash("echo secret-$((6 * 7))"))
    fail_a_turn(api, session, "Look at both")
    warned, requests = exchange(api, model, session)
    assert requests[-1].tool_results[0].content.strip() == "total-42"
    assert "Look at both" in requests[-1].dump
    assert warned == ["text_withheld"]


def test_two_refused_messages_are_left_out_together(api, model):
    session = api.create_session()
    refuse(model, "Objectionable")
    api.run_turn(session, "Harmless")
    fail_a_turn(api, session, "Objectionable, once")
    fail_a_turn(api, session, "Objectionable, twice")
    warned, requests = exchange(api, model, session)
    assert set(warned) == {"text_withheld"}
    assert "Harmless" in requests[-1].dump
    assert len(exchange(api, model, session)[1]) == 1


def test_what_the_model_has_answered_is_never_left_out(api, model):
    session = api.create_session()
    api.run_turn(session, "Once acceptable")
    refuse(model, "Once acceptable")
    fail_a_turn(api, session, "The second question")
    fail_a_turn(api, session, "The third question")
    assert all("Once acceptable" in request.dump for request in model.requests)


@pytest.fixture
def withheld(api, model):
    """A session that has left out "Objectionable", and a provider that would now take anything."""
    session = api.create_session()
    refuse(model, "Objectionable")
    fail_a_turn(api, session, "Objectionable")
    assert exchange(api, model, session)[0] == ["text_withheld"]
    refuse(model)
    return session


def test_a_fork_keeps_out_what_its_source_left_out(api, model, withheld):
    warned, (request,) = exchange(api, model, fork(api, withheld))
    assert warned == []
    assert "Objectionable" not in request.dump


def test_what_was_left_out_is_not_summarised(api, model, withheld):
    assert "context.compacted" in compacting_turn(api, model, withheld).types
    assert not any("Objectionable" in request.dump for request in model.compactions)


@pytest.mark.parametrize(
    ("model_id", "status"), [(VISION[0], 503), (VISION[1], 503), (VISION[0], 400), (VISION[0], 401)]
)
def test_an_image_that_the_model_has_answered_stays_after_a_failure(api, model, model_id, status):
    agent = Agent(api, model, model_id)
    agent.results(*look_at_an_image())
    assert PIXEL in model.requests[-1].dump
    refuse(model, "A later question", status=status)
    fail_a_turn(api, agent.id, "A later question")
    refuse(model)
    warned, (request,) = exchange(api, model, agent.id)
    assert warned == []
    assert PIXEL in request.dump


def test_an_answered_image_stays_when_a_later_message_is_left_out(api, model):
    agent = Agent(api, model, VISION[0])
    agent.results(*look_at_an_image())
    refuse(model, "Objectionable")
    fail_a_turn(api, agent.id, "Objectionable")
    warned, requests = exchange(api, model, agent.id)
    assert PIXEL in requests[-1].dump
    assert warned == ["text_withheld"]


def test_an_unanswered_image_stays_after_an_outage(api, model):
    session = api.create_session(VISION[0])
    refuse(model, PIXEL, status=503)
    model.reply(*look_at_an_image())
    fail_a_turn(api, session, "Look at it")
    refuse(model)
    warned, (request,) = exchange(api, model, session)
    assert warned == []
    assert PIXEL in request.dump


@pytest.mark.parametrize("model_id", VISION)
@pytest.mark.parametrize("status", [400, 500])
def test_an_image_that_fails_every_request_is_left_out_and_the_text_stays(api, model, model_id, status):
    session = api.create_session(model_id)
    refuse(model, PIXEL, status=status)
    model.reply(*look_at_an_image())
    fail_a_turn(api, session, "Look at it")

    warned, requests = exchange(api, model, session)
    assert PIXEL in requests[0].dump
    assert warned == ["text_withheld"]
    assert "drawn-42" in requests[-1].dump and "Look at it" in requests[-1].dump
    warned, (later,) = exchange(api, model, session)
    assert warned == []
    assert PIXEL not in later.dump
