"""A summary replaces the conversation only if the model finished it, and then all of it is kept."""

import pytest

from harness.agent import warnings
from harness.config import FORMATS
from harness.conversation import compacting_turn
from harness.replies import HttpError, Reply, text, thinking

UNUSABLE = {
    "cut off": Reply(text("The user wa"), stop="length"),
    "refused": Reply(text("The user wa"), stop="refusal"),
    "blank": Reply(text(" ")),
    "only thinking": Reply(thinking("Where to begin?")),
}


def begin(api, *model_id):
    session = api.create_session(*model_id)
    api.run_turn(session, "The code word is heron.")
    return session


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_summary_is_asked_for_once_more(api, model, model_id, case):
    model.summarise = lambda _: UNUSABLE[case] if len(model.compactions) == 1 else Reply(text("A whole summary."))
    turn = compacting_turn(api, model, begin(api, model_id))
    assert (turn.answer, warnings(turn), len(model.compactions)) == ("Done.", [], 2)
    assert "heron" in model.compactions[1].dump
    assert "A whole summary." in model.requests[-1].dump
    assert "The user wa" not in model.requests[-1].dump


@pytest.mark.parametrize("case", UNUSABLE)
def test_two_unusable_summaries_leave_an_excerpt_and_a_warning(api, model, case):
    model.summarise, session = lambda _: UNUSABLE[case], begin(api)
    turn = compacting_turn(api, model, session)
    assert "heron" in model.requests[-1].dump
    assert (turn.answer, warnings(turn), len(model.compactions)) == ("Done.", ["summary_failed"], 2)
    assert warnings(api.run_turn(session)) == []
    assert "heron" in model.requests[-1].dump


def long_summary(size):
    return " ".join(f"fact{number:05}" for number in range(size // 10))


def test_a_running_summary_is_passed_on_whole_between_parts(api, model):
    session, summary = api.create_session(), long_summary(16_000)
    model.summarise = lambda _: Reply(text(summary))
    for _ in range(3):
        api.run_turn(session, "lorem ipsum " * 6_500)
    assert compacting_turn(api, model, session).answer == "Done."
    holds_it = [summary in request.dump for request in model.compactions[1:]]
    assert holds_it and all(holds_it)


def test_a_long_summary_is_kept_whole(api, model):
    session, summary = begin(api), long_summary(20_000)
    model.summarise = lambda _: Reply(text(summary))
    compacting_turn(api, model, session)
    api.assert_usable(session)
    assert [summary in request.dump for request in model.requests[-2:]] == [True, True]


def test_a_refused_summary_request_fails_the_turn_and_loses_nothing(api, model):
    model.summarise, session = lambda _: HttpError(400, "Unsupported parameter: top_p"), begin(api)
    turn = compacting_turn(api, model, session, "The newest question")
    assert (turn.end["type"], turn.end["error"]["type"]) == ("turn.failed", "model_rejected")
    assert "context.compacted" not in turn.types
    api.assert_usable(session)
    assert "heron" in model.requests[-1].dump
    assert "The newest question" in model.requests[-1].dump
