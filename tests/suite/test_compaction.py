"""Conversations that outgrow the model's context window."""

import pytest

from harness.agent import Agent
from harness.config import CHAT, FORMATS, SMALL
from harness.replies import Gate, Reply, bash, overflow, text, thinking, tool

PARAGRAPH = "lorem ipsum " * 300


@pytest.fixture(autouse=True)
def recognisable_summaries(model):
    model.summarise = lambda _: Reply(text(f"Summary number {len(model.compactions)}."))


def talk_until_compacted(api, model, session):
    turns = []
    while not model.compactions:
        turns.append(api.run_turn(session, f"Message {len(turns)}. {PARAGRAPH}"))
        assert len(turns) < 20
    return turns


@pytest.mark.parametrize("model_id", SMALL)
def test_history_is_summarised_before_the_window_fills(api, model, model_id):
    session = api.create_session(model_id, instruction="Answer in verse.")
    turns = talk_until_compacted(api, model, session)

    assert turns[-1].types[2:] == ["context.compacted", "agent.message", "turn.completed"]
    assert "Message 0." in model.compactions[0].dump
    assert model.compactions[0].tools == []
    prompt, summary = model.requests[-1], f"Summary number {len(model.compactions)}."
    assert summary in prompt.dump
    assert "Message 0." not in prompt.dump
    assert f"Message {len(turns) - 1}." in prompt.texts("user")[-1]
    assert "Answer in verse." in prompt.system
    assert turns[-1].end["usage"]["input_tokens"] == prompt.prompt_tokens + sum(
        request.prompt_tokens for request in model.compactions
    )

    api.assert_usable(session)
    assert summary in model.requests[-1].dump
    whole = [event for turn in turns for event in turn.events]
    assert api.events(session)[: len(whole)] == whole
    assert "Summary number" not in str(whole)


def test_chinese_text_is_not_taken_for_fewer_tokens_than_it_is(api, model):
    session = api.create_session(SMALL[0])
    for _ in range(6):
        assert api.run_turn(session, "銷售報表" * 500).answer == "Done."
    assert model.compactions


@pytest.mark.parametrize("model_id", SMALL)
def test_one_long_turn_is_compacted_between_its_steps(api, model, model_id):
    model.then(*(Reply(bash(f"seq {step}000 {step}700")) for step in range(1, 13)))
    turn = api.run_turn(api.create_session(model_id), "Count in thousands")
    assert (turn.answer, len(turn.of("agent.tool_result"))) == ("Done.", 12)
    assert "context.compacted" in turn.types


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_providers_overflow_error_is_answered_by_compacting(api, model, model_id):
    session = api.create_session(model_id)
    api.run_turn(session, PARAGRAPH)
    model.then(overflow())
    turn = api.run_turn(session, "The newest question")
    assert turn.answer == "Done."
    assert "context.compacted" in turn.types
    refused, retried = model.requests[-2:]
    assert retried.prompt_tokens < refused.prompt_tokens
    assert "The newest question" in retried.dump


def test_an_overflow_that_compacting_cannot_cure_fails_only_that_turn(api, model):
    session, usual = api.create_session(CHAT), model.fallback
    api.run_turn(session, PARAGRAPH)
    model.fallback = lambda _: overflow()
    assert api.run_turn(session).end["error"]["type"] == "context_overflow"
    assert len(model.requests) < 10
    model.fallback = usual
    api.assert_usable(session)


def test_a_message_larger_than_the_window_does_not_poison_the_session(api, model):
    model.may_overflow = True
    session = api.create_session(SMALL[0])
    end = api.run_turn(session, "word " * 19_000).end
    assert end["type"] == "turn.completed" or end["error"]["type"] == "context_overflow"
    api.assert_usable(session)


@pytest.mark.parametrize("summary", [Reply(text(" ")), Reply(tool("bash")), overflow()], ids=["blank", "call", "400"])
def test_a_summary_that_goes_wrong_does_not_poison_the_session(api, model, summary):
    session, usual = api.create_session(SMALL[0]), model.summarise
    model.summarise = lambda _: summary
    talk_until_compacted(api, model, session)
    model.summarise = usual
    api.assert_usable(session)


def test_a_blank_summary_never_replaces_the_conversation(api, model):
    session = api.create_session()
    api.run_turn(session, "The code word is heron.")
    model.summarise = lambda _: Reply(thinking("All of the budget went on thinking."), stop="length")
    model.then(overflow())
    api.run_turn(session)
    api.assert_usable(session)
    assert "heron" in model.requests[-1].dump


def test_cancel_works_during_a_summary(api, model):
    session, gate, usual = api.create_session(), Gate(), model.summarise
    api.run_turn(session, "The first message")
    model.summarise = lambda _: Reply(text("Half a summary"), gate)
    model.then(overflow())
    api.send_message(session)
    gate.wait_reached()
    api.cancel(session)
    assert api.finish(session).types[2:] == ["turn.cancelled"]

    model.summarise = usual
    api.assert_usable(session)
    assert "The first message" in model.requests[-1].dump
    assert "Half a summary" not in model.requests[-1].dump


@pytest.mark.parametrize("model_id", SMALL)
def test_thirty_turns_and_a_5_mb_result_fit_an_8k_window(api, model, model_id):
    model.summarise = lambda _: Reply(text("summary " * 450))
    agent = Agent(api, model, model_id)
    for number in range(30):
        if number == 15:
            agent.shell("yes 'a line of output' | head -c 5000000")
        else:
            model.reply(text(PARAGRAPH[:1500]))
            assert api.run_turn(agent.id, PARAGRAPH).end["type"] == "turn.completed"
    assert len(model.compactions) > 3
    assert model.overflows == []
    assert len([event for event in api.events(agent.id) if event["type"] == "user.message"]) == 30


def test_a_summary_request_that_overflows_is_retried_smaller(api, model):
    session = api.create_session(SMALL[0])
    model.summarise = lambda _: overflow() if len(model.compactions) == 1 else Reply(text("A summary."))
    assert talk_until_compacted(api, model, session)[-1].answer == "Done."
    first, second, *_ = model.compactions
    assert second.prompt_tokens < first.prompt_tokens
