"""`replaces`: retrying and editing a turn, judged by what the model is sent."""

import pytest

from harness.agent import LOOKUP, SALES, SKILL, Agent
from harness.client import ok, refused
from harness.config import FORMATS
from harness.conversation import compacting_turn, fork, told
from harness.pending import all_turns, begin_held, chat_token, echo, labels, leave, messages
from harness.replies import Reply, bash, text, thinking, tool
from harness.shapes import assert_invalid, unused_id
from harness.sse import whole


@pytest.fixture(autouse=True)
def labelled_answers(model):
    model.fallback = echo
    model.summarise = lambda _: Reply(text(f"@summary{len(model.compactions)}"))


@pytest.fixture
def session(api):
    return api.create_session()


def talk(client, session, *said):
    """Runs a turn for each label, and returns their ids."""
    return [client.run_turn(session, f"@{label}").id for label in said]


def exchanges(*said):
    return [label for asked in said for label in (asked, f"re-{asked}")]


def resend(client, session, turn, **fields):
    return client.post(f"/v1/sessions/{session}/messages", json={"replaces": turn} | fields)


def replace(api, model, session, turn, label, *, keeps):
    """Replaces the turn. The model must see only `keeps` before the new message, then and in the turn after."""
    new = api.run_turn(session, f"@{label}", replaces=turn)
    assert (new.events[0]["replaces"], new.answer) == (turn, f"@re-{label}")
    assert labels(model.requests[-1]) == [*keeps, label]
    talk(api, session, f"after-{label}")
    assert labels(model.requests[-1]) == [*keeps, *exchanges(label), f"after-{label}"]
    return new.id


@pytest.mark.parametrize("position", [0, 1, 2], ids=["first", "earlier", "latest"])
def test_the_turn_and_all_later_ones_leave_the_models_view_but_not_the_history(api, model, session, position):
    said = ["a", "b", "c"]
    turns = talk(api, session, *said)
    before = api.events(session)
    replace(api, model, session, turns[position], "edit", keeps=exchanges(*said[:position]))
    assert api.events(session)[: len(before)] == before


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_turn_goes_with_its_calls_and_steers_in_every_format(api, model, model_id):
    agent, kept = Agent(api, model, model_id, tools=[LOOKUP]), tool("lookup")
    agent.turn(thinking("One."), kept, content="@a")
    agent.answer(kept, "@found")
    agent.finish()
    turn = agent.turn(thinking("Two."), tool("lookup"), content="@b")
    leave(api, agent.id, "steer", "@steer")
    api.settled(agent.id)
    ok(resend(api, agent.id, turn.id), 201)
    agent.finish()
    assert labels(model.requests[-1]) == ["a", "found", "re-found", "b"]
    assert ([call.id for call in model.requests[-1].tool_calls], model.stale) == ([kept.id], [])


def test_a_turn_that_was_replaced_can_be_replaced_again(api, model, session):
    _, b, c = talk(api, session, "a", "b", "c")
    edit = replace(api, model, session, b, "edit", keeps=exchanges("a"))
    replace(api, model, session, edit, "edit2", keeps=exchanges("a"))
    replace(api, model, session, b, "edit3", keeps=exchanges("a"))
    # The view is the one that the named turn began with.
    replace(api, model, session, c, "edit4", keeps=exchanges("a", "b"))
    replace(api, model, session, edit, "edit5", keeps=exchanges("a"))


@pytest.mark.parametrize("in_a_fork", [False, True], ids=["in place", "in a fork"])
@pytest.mark.parametrize(
    ("replaced", "keeps"),
    [
        ("a", []),
        ("b", exchanges("a")),
        ("c", exchanges("a", "b")),
        ("d", ["summary1", *exchanges("c")]),
        ("e", ["summary1", *exchanges("c", "d")]),
        ("f", ["summary2", *exchanges("e")]),
    ],
    ids=list("abcdef"),
)
def test_a_summary_goes_if_it_was_made_since(api, model, session, replaced, keeps, in_a_fork):
    for label in "abcdef":
        if label in "ce":
            compacting_turn(api, model, session, f"@{label}")
        else:
            talk(api, session, label)
    target = fork(api, session) if in_a_fork else session
    turn = all_turns(api, target)["abcdef".index(replaced)]
    replace(api, model, target, turn.id, "edit", keeps=keeps)


def test_a_later_summary_is_made_without_what_was_replaced(api, model, session):
    _, b = talk(api, session, "a", "b")
    compacting_turn(api, model, session, "@c")
    edit = replace(api, model, session, b, "edit", keeps=exchanges("a"))
    compacting_turn(api, model, session, "@d")
    assert labels(model.compactions[-1])[:6] == exchanges("a", "edit", "after-edit")
    assert labels(model.requests[-1]) == ["summary2", "d"]
    replace(api, model, session, edit, "edit2", keeps=exchanges("a"))


def test_a_fork_keeps_a_replacement_and_replaces_on_its_own(api, model, session):
    _, b = talk(api, session, "a", "b")
    compacting_turn(api, model, session, "@c")
    replace(api, model, session, b, "edit", keeps=exchanges("a"))
    copy, before_edit = fork(api, session), fork(api, session, up_to_event_id=all_turns(api, session)[1].end["id"])
    talk(api, before_edit, "early")
    assert labels(model.requests[-1]) == [*exchanges("a", "b"), "early"]
    talk(api, copy, "forked")
    assert labels(model.requests[-1]) == [*exchanges("a", "edit", "after-edit"), "forked"]

    _, copied_b, copied_c, copied_edit, *_ = all_turns(api, copy)
    assert copied_edit.events[0]["replaces"] == copied_b.id
    replace(api, model, copy, copied_c.id, "edit2", keeps=exchanges("a", "b"))
    talk(api, session, "original")
    assert labels(model.requests[-1]) == [*exchanges("a", "edit", "after-edit"), "original"]


def test_without_content_the_message_is_sent_again_with_all_that_it_had(api, model, session):
    attached = {"files": [api.upload("sales.csv", SALES)["id"]], "skills": [api.upload_skill(SKILL)["id"]]}
    model.fail(400)
    failed = api.run_turn(session, "@a", output_schema={"type": "object"}, **attached)
    model.then(Reply(bash("ls inputs")), Reply(text('{"total": 35}')))
    with api.live(session, "messages", {"replaces": failed.id}) as stream:
        again, *_, end = whole(stream.drain())
    for field in ("content", "files", "skills"):
        assert again[field] == failed.events[0][field]
    assert (again["replaces"], end["output"]) == (failed.id, {"total": 35})
    assert labels(model.requests[-1]) == ["a"] and "Takes notes." in model.requests[-1].dump
    assert model.requests[-1].tool_results[0].content.split() == ["sales.csv"]


def test_an_edit_has_only_its_own_files_and_schema(api, model, session):
    model.reply(text("{}"))
    first = api.run_turn(session, "@a", files=[api.upload("sales.csv", SALES)["id"]], output_schema={"type": "object"})
    edit = api.run_turn(session, "@edit", replaces=first.id)
    assert (edit.events[0]["files"], edit.answer) == ([], "@re-edit")
    assert "sales.csv" not in model.requests[-1].dump


def test_the_model_is_told_only_if_the_workspace_has_changed_since(api, model):
    agent = Agent(api, model)
    wrote = agent.turn(bash("echo kept > note"), content="@a")
    (talked,) = talk(api, agent.id, "b")
    api.run_turn(agent.id, "@edit", replaces=talked)
    assert "workspace" not in told(model.requests[-1])
    assert agent.shell("cat note", content="@edit2", replaces=wrote.id) == "kept"
    assert "workspace" in told(model.requests[-1])


def test_the_model_is_told_of_the_workspace_again_when_an_edit_is_retried(api, model):
    agent = Agent(api, model)
    edit = api.run_turn(agent.id, "@edit", replaces=agent.turn(bash("echo kept > note"), content="@a").id)
    api.run_turn(agent.id, "@edit", replaces=edit.id)
    assert "workspace" in told(model.requests[-1])


def test_what_cannot_be_replaced_is_refused(api, model, session):
    file, skill = api.upload("sales.csv", SALES), api.upload_skill(SKILL)
    turn = api.run_turn(session, "@a", files=[file["id"]]).id
    (elsewhere,) = talk(api, api.create_session(), "other")
    for unknown in (unused_id("turn"), elsewhere):
        refused(api.try_send(session, replaces=unknown), 404, "turn_not_found")
    assert_invalid(api.try_send(session, replaces="nonsense"), "replaces")
    assert_invalid(resend(api, session, None), "content")
    assert_invalid(resend(api, session, turn, content=""), "content")
    assert_invalid(resend(api, session, turn, files=[file["id"]]), "content")
    assert_invalid(resend(api, session, turn, skills=[skill["id"]]), "content")
    ok(api.delete(f"/v1/files/{file['id']}"), 204)
    refused(resend(api, session, turn), 404, "file_not_found")
    begin_held(api, model, session)
    refused(api.try_send(session, replaces=turn), 409, "session_running")
    assert_invalid(api.try_send(session, replaces=turn, if_running="steer"), "replaces")


@pytest.mark.parametrize("mode", ["queue", "interrupt"])
def test_the_running_turn_can_be_replaced(api, model, session, mode):
    talk(api, session, "a")
    gate = begin_held(api, model, session, "@typo")
    running = api.events(session)[-1]["turn_id"]
    assert leave(api, session, mode, "@edit", replaces=running)["replaces"] == running
    gate.release()
    assert all_turns(api, session)[-1].events[0]["replaces"] == running
    assert labels(model.requests[-1]) == [*exchanges("a"), "edit"]


def test_a_queued_replacement_also_drops_the_turns_that_ran_while_it_waited(api, model, session):
    _, b = talk(api, session, "a", "b")
    gate = begin_held(api, model, session)
    leave(api, session, "queue", "@before")
    assert ok(resend(api, session, b, if_running="queue"), 202)["content"] == "@b"
    leave(api, session, "queue", "@behind")
    gate.release()
    assert [messages(turn) for turn in all_turns(api, session)[-3:]] == [["@before"], ["@b"], ["@behind"]]
    assert labels(model.requests[-1]) == [*exchanges("a", "b"), "behind"]


def test_a_replacement_across_a_summary_outlives_a_kill(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    session = api.create_session()
    _, b = talk(api, session, "a", "b")
    compacting_turn(api, model, session, "@c")
    begin_held(api, model, session, "@edit", replaces=b)
    own.kill_worker()
    assert all_turns(api, session)[-1].answer == "@re-edit"
    assert labels(model.requests[-1]) == [*exchanges("a"), "edit"]


def test_a_token_replaces_only_what_tokens_sent_since_the_backend_did(api, model, session):
    page = api.using(chat_token(api, session))
    before, backends, mine = *talk(page, session, "a"), *talk(api, session, "b"), *talk(page, session, "c")
    for turn in (before, backends):
        refused(page.try_send(session, replaces=turn), 403, "insufficient_scope")
        refused(resend(page, session, turn), 403, "insufficient_scope")
    replace(page, model, session, mine, "edit", keeps=exchanges("a", "b"))
    begin_held(page, model, session)
    for mode in ("queue", "interrupt"):
        refused(page.try_send(session, replaces=mine, if_running=mode), 409, "session_running")


@pytest.mark.parametrize("by_token", [False, True], ids=["by the backend", "by a token"])
@pytest.mark.parametrize("part", ["result", "approval", "steer"])
def test_a_token_cannot_undo_the_backends_part_in_its_turn(api, model, part, by_token):
    session = api.create_session(tools=[LOOKUP], require_approval=["bash"])
    page = api.using(chat_token(api, session, tools=["lookup"], approve=True))
    (earlier,) = talk(page, session, "a")
    call = bash("true") if part == "approval" else tool("lookup")
    model.reply(call)
    waited = page.run_turn(session, "@b").id
    route, body = {
        "result": ("tool_results", {"call_id": call.id, "content": "Declined."}),
        "approval": ("approvals", {"call_id": call.id, "approve": False}),
        "steer": ("messages", {"content": "@steer", "if_running": "steer"}),
    }[part]
    assert (page if by_token else api).post(f"/v1/sessions/{session}/{route}", json=body).is_success
    api.settled(session)
    for turn in (waited, earlier):
        assert resend(page, session, turn).status_code == (201 if by_token else 403)
        api.settled(session)


def test_a_token_cannot_undo_an_answer_of_the_backend_by_cancelling_first(api, model):
    agent, answered = Agent(api, model, tools=[LOOKUP]), tool("lookup")
    page = api.using(chat_token(api, agent.id))
    model.reply(answered, tool("lookup"))
    turn = page.run_turn(agent.id)
    agent.answer(answered, "Declined.")
    page.cancel(agent.id)
    refused(resend(page, agent.id, turn.id), 403, "insufficient_scope")


def test_a_token_cannot_replace_a_forks_copied_history(api, model, session):
    talk(api.using(chat_token(api, session)), session, "a")
    copy = fork(api, session)
    page = api.using(chat_token(api, copy))
    refused(resend(page, copy, all_turns(api, copy)[0].id), 403, "insufficient_scope")
    (mine,) = talk(page, copy, "b")
    replace(page, model, copy, mine, "edit", keeps=exchanges("a"))
