"""Cache writes and dollars, wherever usage is shown."""

import pytest

from harness import jobs
from harness.agent import LOOKUP, Agent
from harness.client import ok
from harness.command import Command
from harness.config import CHAT, PRICE, PRICED, Config
from harness.conversation import compacting_turn, fork
from harness.replies import Reply, Usage, text, tool
from harness.shapes import usage_of

CALL = Usage(1_000, 100, cached=600, written=300)
COST = 0.003105
"""Of one `CALL` at `PRICE`: 100 plain tokens at 3, 600 at 0.3, 300 at 3.75 and 100 at 15."""


def of_calls(count):
    return usage_of(1_000 * count, 100 * count, 600 * count, 300 * count, round(COST * count, 9))


def repriced(config, price):
    models = [each | {"price": price} if each["id"] == PRICED[0] else each for each in config.document["models"]]
    return config.but(models=models)


@pytest.mark.parametrize("model_id", PRICED)
def test_each_kind_of_token_has_its_price_in_steps_turns_and_totals(api, model, model_id):
    model.reply(tool("unknown_tool"), usage=CALL)
    model.reply(text("Done."), usage=CALL)
    turn = api.run_turn(api.create_session(model_id))
    assert [step["usage"] for step in turn.of("agent.step")] == [of_calls(1)] * 2
    assert turn.end["usage"] == of_calls(2)
    (row,) = api.usage_rows()
    assert row == row | of_calls(2)
    assert ok(api.admin.get(f"/v1/admin/projects/{api.id}/usage"))["items"] == [row]


def test_a_model_without_a_price_counts_writes_and_has_no_cost(api, model):
    model.reply(text("Done."), usage=CALL)
    unpriced = of_calls(1) | {"cost_usd": None}
    assert api.run_turn(api.create_session(CHAT)).end["usage"] == unpriced
    (row,) = api.usage_rows()
    assert row == row | unpriced


def test_sub_agents_summaries_and_turns_that_end_badly_are_paid_for_and_forks_are_not(api, model):
    agent, child = Agent(api, model, PRICED[0], tools=[LOOKUP]), model.branch()
    model.fallback = child.fallback = child.summarise = lambda _: Reply(text("Done."), usage=CALL)
    model.reply(tool("task", {"prompt": child.marker}), usage=CALL)
    assert api.run_turn(agent.id).end["usage"] == of_calls(3)
    assert compacting_turn(api, model, agent.id).end["usage"] == of_calls(2)

    model.reply(tool("lookup"), usage=CALL)
    api.run_turn(agent.id)
    api.cancel(agent.id)
    assert agent.finish().end["usage"] == of_calls(1)
    model.reply(tool("unknown_tool"), usage=CALL)
    model.fail(401)
    failed = api.run_turn(agent.id).end
    assert (failed["type"], failed["usage"]) == ("turn.failed", of_calls(1))

    copied = [event["usage"] for event in api.events(fork(api, agent.id)) if event["type"].startswith("turn.c")]
    assert len(copied) == 3 and not any(any(usage.values()) for usage in copied)
    (row,) = api.usage_rows()
    assert row == row | of_calls(7)


def test_a_call_keeps_the_price_of_its_moment_and_cache_prices_default_to_the_inputs(
    deploy, config, new_project, model
):
    own = deploy(config)
    api = new_project(own)
    agent, lookup = Agent(api, model, PRICED[0], tools=[LOOKUP]), tool("lookup")
    model.reply(lookup, usage=CALL)
    api.run_turn(agent.id)
    own.configure(repriced(config, {"input": 0.001, "output": 0}))
    model.reply(text("Done."), usage=CALL)
    agent.answer(lookup, "Ada")
    turn = agent.finish()
    assert [step["usage"]["cost_usd"] for step in turn.of("agent.step")] == [COST, 0.000001]
    assert turn.end["usage"]["cost_usd"] == api.usage_rows()[0]["cost_usd"] == 0.003106


def test_a_jobs_result_has_the_cost_and_keeps_the_cache_apart_from_the_input(api, model):
    session = jobs.from_v1(api.create_session(PRICED[1]))
    model.reply(text("Done."), usage=CALL)
    metadata = jobs.run(api, "agent_chat", message="Hello", session_id=session)["metadata"]
    tokens = {"input_tokens": 100, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}
    assert (metadata["total_cost_usd"], metadata["usage"]) == (COST, tokens | {"output_tokens": 100})
    of_model = metadata["model_usage"][PRICED[1]]
    assert (of_model["costUSD"], of_model["cacheCreationInputTokens"]) == (COST, 300)


@pytest.mark.serve_only
@pytest.mark.parametrize(
    ("price", "cause"),
    [
        ({"input": 3}, "output"),
        (PRICE | {"output": -1}, "price"),
        (PRICE | {"input": float("nan")}, "price"),
        (PRICE | {"cachd": 1}, "cachd"),
    ],
    ids=["no output", "negative", "no number", "misspelt"],
)
def test_a_bad_price_is_refused(tmp_path, price, cause):
    (tmp_path / "bad.toml").write_text(Config({"models": [{"id": "m", "api": "scripted", "price": price}]}).toml())
    assert cause in Command(tmp_path).run("config", "check", "bad.toml", code=1).stderr
