"""What a turn and a project may spend, and the record of what they did."""

from datetime import date, timedelta

import pytest

from harness.agent import LOOKUP, Agent, delivered
from harness.client import ok, refused
from harness.config import CHAT, FORMATS, MESSAGES, SCRIPTED
from harness.replies import Reply, Usage, bash, text, tool
from harness.waiting import until

COUNTS = ("turns", "input_tokens", "cached_input_tokens", "output_tokens")


def never_done(_request):
    return Reply(bash("echo step >> outputs/log"), usage=Usage(90, 10))


def totals(rows, model_id=CHAT):
    """Summed over days, as a test may run across midnight."""
    return [sum(row[count] for row in rows if row["model_id"] == model_id) for count in COUNTS]


def usage(api, **params):
    return ok(api.get("/v1/usage", params=params))["items"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_max_steps_ends_a_turn_and_the_next_goes_on(api, model, model_id):
    session = api.create_session(model_id)
    model.then(*[never_done] * 3)
    turn = api.run_turn(session, max_steps=3)
    assert (turn.end["stop_reason"], len(model.requests)) == ("max_steps", 3)
    assert delivered(api, turn) == {"log": b"step\n" * 3}
    api.assert_usable(session)


def test_an_answer_on_the_last_step_is_an_ordinary_end(api, model):
    model.reply(text("Done."), usage=Usage(90, 10))
    assert api.run_turn(api.create_session(), max_steps=1, max_tokens=100).end["stop_reason"] == "end_turn"


def test_the_configured_step_limit_binds_every_turn(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"max_steps": 2, "handoff_after_seconds": 0})))
    model.fallback = never_done
    session = api.create_session()
    for budget in ({}, {"max_steps": 50}):
        assert api.run_turn(session, **budget).end["stop_reason"] == "max_steps"
    assert len(model.requests) == 4


def test_max_tokens_ends_a_turn_at_the_step_that_passes_it(api, model):
    session = api.create_session()
    model.then(*[never_done] * 3)
    end = api.run_turn(session, max_tokens=250).end
    assert (end["stop_reason"], end["usage"]["input_tokens"], end["usage"]["output_tokens"]) == ("max_tokens", 270, 30)
    api.assert_usable(session)


@pytest.mark.parametrize(
    ("limit", "amount", "reason", "steps"),
    [("max_steps", 4, "end_turn", (2, 2)), ("max_tokens", 250, "max_tokens", (1, 2))],
)
def test_a_budget_includes_sub_agents(api, model, limit, amount, reason, steps):
    """The last of `max_steps` is kept for the parent's answer."""
    child, session = model.branch(), api.create_session()
    child.fallback = never_done
    model.reply(tool("task", {"prompt": child.marker}), usage=Usage(90, 10))
    assert api.run_turn(session, **{limit: amount}).end["stop_reason"] == reason
    assert (len(model.requests), len(child.requests)) == steps
    api.assert_usable(session)


def test_a_budget_is_remembered_across_a_wait(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    model.fallback = never_done
    agent.turn(call, max_steps=2)
    agent.answer(call, "Ada")
    assert (agent.finish().end["stop_reason"], len(model.requests)) == ("max_steps", 2)


@pytest.mark.parametrize("budget", [{"max_steps": 0}, {"max_tokens": 0}, {"max_steps": -1}, {"max_tokens": "many"}])
def test_a_budget_must_be_a_positive_number(api, budget):
    error = refused(api.try_send(api.create_session(), **budget), 422, "validation_error")
    assert [field["path"] for field in error["details"]["fields"]] == list(budget)


def test_usage_counts_each_turn_once_however_it_ends(api, new_project, model):
    agent, spent = Agent(api, model, tools=[LOOKUP]), Usage(100, 10, 40)
    resumed = tool("lookup")
    model.then(Reply(resumed, usage=spent), Reply(text("Done."), usage=spent))
    api.run_turn(agent.id)
    agent.answer(resumed, "Ada")
    agent.finish()

    model.reply(tool("lookup"), usage=spent)
    api.run_turn(agent.id)
    api.cancel(agent.id)
    api.cancel(agent.id)

    model.reply(tool("unknown"), usage=spent)
    model.fail(400)
    assert api.run_turn(agent.id).end["type"] == "turn.failed"

    model.reply(text("Done."), usage=Usage(7, 3))
    api.run_turn(api.create_session(MESSAGES))
    ok(api.post(f"/v1/sessions/{agent.id}/fork", json={}), 201)
    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)

    rows = usage(api)
    assert (totals(rows), totals(rows, MESSAGES)) == ([3, 400, 160, 40], [1, 7, 0, 3])
    assert usage(new_project()) == []


def test_usage_is_filtered_by_day(api):
    day = date.fromisoformat(api.run_turn(api.create_session()).end["created_at"][:10])
    before, after = day - timedelta(1), day + timedelta(1)

    def days(start, end):
        return [row["date"] for row in usage(api, **{"from": str(start), "to": str(end)})]

    assert (days(day, day), days(before, before), days(after, after)) == ([str(day)], [], [])
    for params in ({"from": "yesterday"}, {"from": str(after), "to": str(before)}):
        refused(api.get("/v1/usage", params=params), 422, "validation_error")


def test_the_admin_sees_every_projects_usage(api, admin):
    api.run_turn(api.create_session())
    own = usage(api)
    assert totals(own)[0] == 1
    assert ok(admin.get(f"/v1/admin/projects/{api.id}/usage"))["items"] == own
    listed = (entry for page in admin.pages("/v1/admin/usage") for entry in page)
    assert next(entry for entry in listed if entry["project_id"] == api.id)["usage"] == own
    refused(api.get("/v1/admin/usage"), 401, "unauthorized")


def test_a_project_can_be_limited_to_some_models(new_project):
    api = new_project(allowed_models=[SCRIPTED, MESSAGES])
    assert {entry["id"] for entry in api.items("/v1/models")} == {SCRIPTED, MESSAGES}
    error = refused(api.post("/v1/sessions", json={"model_id": CHAT}), 422, "unknown_model")
    assert set(error["details"]["available_models"]) == {SCRIPTED, MESSAGES}
    session = api.create_session(MESSAGES)
    refused(api.post(f"/v1/sessions/{session}/fork", json={"model_id": CHAT}), 422, "unknown_model")

    api.update(allowed_models=[SCRIPTED])
    until(lambda: len(api.items("/v1/models")) == 1, "the new list of models")
    until(lambda: api.try_send(session).status_code == 422, "the session's model to be refused")
    api.update(allowed_models=None)
    until(lambda: api.post("/v1/sessions", json={"model_id": CHAT}).is_success, "every model to be allowed")


def test_a_monthly_token_limit_stops_new_turns(new_project, model):
    api = new_project(monthly_token_limit=150)
    session = api.create_session()
    for _ in range(2):
        model.reply(text("Done."), usage=Usage(90, 10))
        assert api.run_turn(session).answer == "Done."
    refused(api.try_send(session), 429, "monthly_token_limit_exceeded")
    assert api.session(session)["status"] == "COMPLETE"

    api.update(monthly_token_limit=None)
    until(lambda: api.try_send(session).is_success, "the limit to be lifted")
    assert api.finish(session).answer == "Done."


def first_refusal(client, path):
    return until(lambda: response if (response := client.get(path)).is_error else None, f"{path} to be refused")


def test_a_disabled_project_is_refused_and_keeps_its_data(api):
    session = api.create_session()
    token = ok(api.post(f"/v1/sessions/{session}/tokens", json={"access": "read"}), 201)["token"]
    api.update(disabled=True)
    for client, path in (
        (api, "/v1/sessions"),
        (api, "/v1/files"),
        (api.using(token), f"/v1/sessions/{session}/events"),
    ):
        refused(first_refusal(client, path), 403, "project_disabled")

    api.update(disabled=False)
    until(lambda: api.get(f"/v1/sessions/{session}").is_success, "the project to be enabled")
