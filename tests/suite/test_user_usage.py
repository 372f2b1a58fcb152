"""What each end user has spent, and may spend."""

import pytest

from harness.agent import LOOKUP
from harness.client import ok, refused
from harness.command import Command
from harness.config import SCRIPTED
from harness.conversation import fork
from harness.parallel import task
from harness.pending import all_turns, begin_held, leave
from harness.replies import Gate, Reply, Usage, text, tool
from harness.shapes import assert_invalid
from harness.users import erase
from harness.waiting import until

COUNTS = ("turns", "input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens", "cost_usd")
SPENT = Usage(100, 10, cached=40)


def totals(rows):
    return [round(sum(row[count] or 0 for row in rows), 9) for count in COUNTS]


def usage(api, **params):
    return totals(ok(api.get("/v1/usage", params=params))["items"])


def test_usage_by_user_adds_up_to_the_projects(deploy, config, new_project, model):
    priced = [entry | {"price": {"input": 3, "output": 15}} for entry in config.document["models"]]
    api = new_project(deploy(config.but(models=priced)))
    model.fallback = lambda _: Reply(text("Done."), usage=SPENT)

    ada, child = api.create_session(user="ada", tools=[LOOKUP]), model.branch()
    child.reply(text("Twelve."), usage=SPENT)
    model.reply(task(child), usage=SPENT)
    api.run_turn(ada)
    api.run_turn(fork(api, ada))
    model.reply(tool("lookup"), usage=SPENT)
    api.run_turn(ada)
    api.cancel(ada)
    ok(api.delete(f"/v1/sessions/{ada}"), 204)
    assert usage(api, user="ada") == [3, 500, 200, 0, 50, 0.00225]

    bob = api.create_session(user="bob")
    model.reply(tool("unknown"), usage=SPENT)
    model.fail(400)
    assert api.run_turn(bob).end["type"] == "turn.failed"
    begin_held(api, model, bob)
    api.cancel(bob)
    api.settled(bob)
    api.run_turn(api.create_session(SCRIPTED, user="bob"))

    ranked = api.items("/v1/usage/users", limit=1)
    assert all(set(row) == {"user", *COUNTS} for row in ranked)
    assert {row["user"]: totals([row]) for row in ranked} == {user: usage(api, user=user) for user in ("ada", "bob")}
    assert totals(ranked) == usage(api)

    api.run_turn(api.create_session())
    whole = usage(api)
    assert (api.items("/v1/usage/users"), whole[0]) == (ranked, 7)
    erase(api, "bob")
    assert [row["user"] for row in api.items("/v1/usage/users")] == ["ada"]
    assert (usage(api), usage(api, user="bob")) == (whole, [0] * 6)


def test_users_are_ranked_by_their_tokens_in_a_month(api, model, tmp_path):
    for user, tokens in ("ada", 9), ("bob", 1000), ("cy", 90), ("dee", 90), ("ada", 2000):
        model.reply(text("Done."), usage=Usage(tokens, 1))
        month = api.run_turn(api.create_session(user=user)).end["created_at"][:7]
    ranked = api.items("/v1/usage/users", limit=1)
    assert [(row["input_tokens"], row["cost_usd"]) for row in ranked] == [(n, None) for n in (2009, 1000, 90, 90)]
    assert len({row["user"] for row in ranked}) == 4
    assert (api.items("/v1/usage/users", month=month), api.items("/v1/usage/users", month="2020-01")) == (ranked, [])
    for wrong in ("2020-13", "2020-01-01", "May"):
        assert_invalid(api.get("/v1/usage/users", params={"month": wrong}), "month")

    myelin = Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key)
    assert (myelin.json("users", "list"), myelin.json("users", "list", "--month", "2020-01")) == (ranked, [])
    assert totals(myelin.json("usage", "--user", "bob")) == usage(api, user="bob")


def test_a_users_cap_ends_their_turn_and_refuses_the_next_but_nobody_elses(new_project, model):
    api = new_project(monthly_token_limit_per_user=250)
    model.fallback = lambda _: Reply(text("Done."), usage=Usage(90, 10))
    api.run_turn(api.create_session(user="ada"))
    for _ in range(2):
        model.reply(tool("unknown"), usage=Usage(90, 10))
    session = api.create_session(user="ada")
    assert api.run_turn(session).end["stop_reason"] == "max_tokens"
    for own in (session, fork(api, session), api.create_session(user="ada")):
        refused(api.try_send(own), 429, "user_token_limit_exceeded")

    api.assert_usable(api.create_session(user="bob"))
    nobodys = api.create_session()
    for _ in range(4):
        api.assert_usable(nobodys)

    api.update(monthly_token_limit_per_user=None)
    until(lambda: api.try_send(session).is_success, "the cap to be lifted")


def test_a_queued_message_meets_the_cap_as_it_begins(new_project, model):
    api = new_project(monthly_token_limit_per_user=100)
    session, gate = api.create_session(user="ada"), Gate()
    model.reply(gate, text("Done."), usage=Usage(90, 10))
    api.send_message(session)
    gate.wait_reached()
    leave(api, session, "queue", "More")
    gate.release()
    assert all_turns(api, session)[1].end["stop_reason"] == "max_tokens"
    assert len(model.requests) == 1


@pytest.mark.serve_only
def test_the_cap_begins_again_each_month(timed, clock, new_project, model):
    clock.set("2031-01-31T23:00Z")
    api = new_project(timed, monthly_token_limit_per_user=100)
    session = api.create_session(user="ada")
    model.reply(text("Done."), usage=Usage(90, 10))
    api.run_turn(session)
    refused(api.try_send(session), 429, "user_token_limit_exceeded")
    clock.set("2031-02-01T00:00Z")
    assert api.items("/v1/usage/users") == []
    api.assert_usable(session)
    assert [row["input_tokens"] for row in api.items("/v1/usage/users", month="2031-01")] == [90]
