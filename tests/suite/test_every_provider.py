"""Each provider works with no setting but its name."""

import pytest

from harness.agent import warnings
from harness.config import NO_TOOLS, PROVIDERS, UPSTREAM_MODELS
from harness.conversation import fork, told
from harness.personalities import PERSONALITIES
from harness.prompt import Attachment
from harness.replies import text, thinking, tool
from harness.shapes import usage_of
from harness.tour import ANSWER, open_with_an_image, picture, take_tour

FORKS = dict(zip(PROVIDERS, [*list(PROVIDERS)[3:], *list(PROVIDERS)[:3]], strict=True))


@pytest.mark.parametrize("name", PROVIDERS)
def test_one_conversation_completes(api, model, name):
    provider = PERSONALITIES[name]
    tour = take_tour(api, model, PROVIDERS[name], PROVIDERS[FORKS[name]])
    first, second, *_, last = model.requests

    assert (first.body["model"], tour.opening.answer) == (UPSTREAM_MODELS[name], "North leads.")
    thoughts = [event["content"] for event in tour.opening.of("agent.thinking")]
    assert thoughts == (["Two regions.", "That is all."] if provider.style.reasoning else [])
    assert [result.content.strip() for result in second.tool_results] == ["north-30", "south-5"]
    assert first.images == second.images == ([Attachment("image/png", picture())] if provider.sees else [])
    assert provider.sees or "cannot see" in told(first)
    assert tour.opening.end["usage"] == usage_of(300, 30)

    assert (tour.cancelled.end["type"], tour.resumed.answer) == ("turn.cancelled", "Stopped.")
    assert "context.compacted" in tour.compacted.types
    assert tour.typed.end["output"] == ANSWER

    assert (last.model_id, tour.forked.answer) == (PROVIDERS[FORKS[name]], "Still here.")
    assert [result.content.strip() for result in last.tool_results[-2:]] == ["10 20", "chart.png"]

    assert [warnings(turn) for turn in (tour.resumed, tour.compacted, tour.typed, tour.forked)] == [[]] * 4
    assert not any(turn.of("turn.retrying") for turn in vars(tour).values())
    assert model.stale == []


@pytest.mark.parametrize("name", PROVIDERS)
def test_a_history_goes_on_with_every_other_provider(api, model, name):
    session = api.create_session(PROVIDERS[name])
    open_with_an_image(api, model, session)
    for other, model_id in PROVIDERS.items():
        api.assert_usable(fork(api, session, model_id=model_id))
        request = model.requests[-1]
        assert (request.model_id, len(request.tool_results)) == (model_id, 2)
        assert request.texts("assistant") == ["Looking.", "North leads."], other


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize("settings", [{"thinking_enabled": False}, {"reasoning_effort": "low"}], ids=["off", "low"])
def test_no_setting_of_thinking_is_refused(api, model, name, settings):
    model.reply(tool("unknown_tool"))
    assert api.run_turn(api.create_session(PROVIDERS[name], **settings)).answer == "Done."
    assert len(model.requests) == 2


EFFORTS = {
    PROVIDERS["openai"]: lambda body: body["reasoning"]["effort"],
    PROVIDERS["anthropic"]: lambda body: body["output_config"]["effort"],
    PROVIDERS["gemini"]: lambda body: body["reasoning_effort"],
    NO_TOOLS: lambda body: body["reasoning_effort"],
}


@pytest.mark.parametrize("model_id", EFFORTS)
def test_reasoning_effort_reaches_each_wire_format(api, model, model_id):
    efforts = ["low", "medium", "high"]
    for effort in efforts:
        assert api.run_turn(api.create_session(model_id, reasoning_effort=effort)).answer == "Done."
    assert [EFFORTS[model_id](request.body) for request in model.requests] == efforts


@pytest.mark.parametrize("name", ["openai", "azure"])
def test_openai_reasons_while_it_has_tools(api, model, name):
    model.reply(thinking("Hm."), text("Hello."))
    turn = api.run_turn(api.create_session(PROVIDERS[name]))
    (request,) = model.requests
    assert request.tools
    assert request.body["reasoning"]["effort"] in ("low", "medium", "high")
    assert [event["content"] for event in turn.of("agent.thinking")] == ["Hm."]
