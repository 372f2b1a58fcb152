"""Which tools a session offers, to whom, and which of the client's need an approval first."""

import pytest

from harness import media
from harness.agent import LOOKUP, SKILL, Agent
from harness.client import ok, refused
from harness.config import CHAT, FORMATS, VISION
from harness.conversation import fork
from harness.parallel import task
from harness.replies import bash, tool

BUILT_IN = ["bash", "edit_file", "read_file", "task", "write_file"]


def offered(script):
    return sorted(script.requests[-1].tool_names)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize("chosen", [None, [], ["task"], ["read_file", "bash"]], ids=str)
def test_only_the_chosen_built_in_tools_are_offered(api, model, model_id, chosen):
    session = api.create_session(model_id, builtin_tools=chosen)
    assert api.run_turn(session).answer == "Done."
    assert offered(model) == (BUILT_IN if chosen is None else sorted(chosen))
    assert api.session(session)["builtin_tools"] == chosen


@pytest.mark.parametrize("chosen", [["Bash"], ["bash", "bash"], ["lookup"], "bash"], ids=str)
def test_a_choice_of_anything_else_is_refused(api, chosen):
    body = {"model_id": CHAT, "tools": [LOOKUP], "builtin_tools": chosen}
    error = refused(api.post("/v1/sessions", json=body), 422, "validation_error")
    assert error["details"]["fields"][0]["path"].startswith("builtin_tools")


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_tool_that_is_not_offered_does_not_run_for_the_agent_or_its_sub_agent(api, model, model_id):
    agent, child = Agent(api, model, model_id, builtin_tools=["read_file", "task"]), model.branch()
    child.reply(bash("touch ran"), tool("write_file", {"path": "ran", "content": "x"}))
    delegated = task(child)
    results = agent.results(delegated, bash("touch ran"), tool("read_file", {"path": "ran"}))
    assert [result["call_id"] for result in results if not result["is_error"]] == [delegated.id]
    assert offered(child) == ["read_file", "task"]


def test_a_fork_keeps_the_choice(api, model):
    session = api.create_session(builtin_tools=["read_file"])
    api.run_turn(session)
    api.run_turn(fork(api, session))
    assert (len(model.requests), offered(model)) == (2, ["read_file"])


@pytest.mark.parametrize("chosen", [[], ["task"]], ids=str)
def test_with_no_tool_for_the_sandbox_only_images_and_pdfs_are_attached(api, model, chosen):
    session = api.create_session(VISION[0], builtin_tools=chosen)
    for attached in {"files": [api.upload("a.txt", b"a")["id"]]}, {"skills": [api.upload_skill(SKILL)["id"]]}:
        refused(api.try_send(session, **attached), 422, "sandbox_unavailable")
    files = [api.upload("a.png", media.picture())["id"], api.upload("a.pdf", media.pdf())["id"]]
    assert api.run_turn(session, files=files).answer == "Done."
    (request,) = model.requests
    assert (media.colours(request), len(request.pdfs)) == ([media.RED], 1)
    assert "/workspace" not in request.system + str(request.texts("user"))


@pytest.mark.lambda_only
def test_with_no_tool_for_the_sandbox_none_is_launched(env, api, model):
    agent = Agent(api, model, VISION[0], builtin_tools=["task"])
    with env.faults(launch_errors=["ValidationException"]):
        agent.results(bash("true"), task(model.branch()), files=[api.upload("a.png", media.picture())["id"]])
        assert env.control("GET", "/microvms").json()["launch_errors"], "a launch has taken the error"


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_sub_agent_has_only_the_clients_tools_that_are_marked_for_it(api, model, model_id):
    tools = [LOOKUP, LOOKUP | {"name": "shared", "sub_agents": True}]
    agent, child = Agent(api, model, model_id, builtin_tools=["task"], tools=tools), model.branch()
    unmarked, marked = tool("lookup"), tool("shared")
    child.reply(unmarked, marked)
    assert agent.turn(task(child)).end["calls"] == [{"call_id": marked.id, "needs": "result"}]
    assert (offered(model), offered(child)) == (["lookup", "shared", "task"], ["shared", "task"])
    assert [entry["sub_agents"] for entry in api.session(agent.id)["tools"]] == [False, True]
    assert "sub_agents" not in model.requests[0].dump
    agent.answer(marked, "Ada")
    errors = {result["call_id"]: result["is_error"] for result in agent.finish().of("agent.tool_result")}
    assert (errors[unmarked.id], errors[marked.id]) == (True, False)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_clients_tool_that_needs_approval_waits_for_that_and_then_for_its_result(api, model, model_id):
    agent, call = Agent(api, model, model_id, tools=[LOOKUP], require_approval=["lookup"]), tool("lookup", {"n": 1})
    pending = {"call_id": call.id, "name": "lookup", "input": {"n": 1}}
    assert agent.turn(call).end["calls"] == [{"call_id": call.id, "needs": "approval"}]
    assert api.session(agent.id)["pending_calls"] == [pending | {"needs": "approval"}]
    early = api.post(f"/v1/sessions/{agent.id}/tool_results", json={"call_id": call.id, "content": "Unapproved"})
    assert early.is_client_error

    agent.decide(call, True)
    assert agent.finish().end["calls"] == [{"call_id": call.id, "needs": "result"}]
    assert api.session(agent.id)["pending_calls"] == [pending | {"needs": "result"}]
    agent.decide(call, True)
    assert agent.answer(call, "Ada")["resumed"]
    turn = agent.finish()
    assert [answer.get("approve") for answer in turn.of("user.answer")] == [True, None]
    assert [result.content for result in model.requests[1].tool_results] == ["Ada"]
    assert (turn.answer, api.session(agent.id)["pending_calls"]) == ("Done.", [])


def test_a_denied_call_of_the_clients_is_never_asked_for_and_its_neighbours_are(api, model):
    agent = Agent(api, model, tools=[LOOKUP, LOOKUP | {"name": "free"}], require_approval=["lookup"])
    denied, approved, free = tool("lookup"), tool("lookup"), tool("free")
    assert [call["needs"] for call in agent.turn(denied, approved, free).end["calls"]] == ["approval"] * 2 + ["result"]
    agent.answer(free, "Bob")
    agent.decide(denied, False, reason="Not that customer.")
    agent.decide(approved, True)
    assert agent.finish().end["calls"] == [{"call_id": approved.id, "needs": "result"}]
    assert api.post(
        f"/v1/sessions/{agent.id}/tool_results", json={"call_id": denied.id, "content": "x"}
    ).is_client_error
    agent.answer(approved, "Ada")
    assert agent.finish().answer == "Done."
    refusal, *contents = (result.content for result in model.requests[1].tool_results)
    assert ("Not that customer." in refusal, contents) == (True, ["Ada", "Bob"])


def test_a_token_cannot_approve_a_tool_that_it_may_answer(api, model):
    agent, call = Agent(api, model, tools=[LOOKUP], require_approval=["lookup"]), tool("lookup")
    path = f"/v1/sessions/{agent.id}"
    browser = api.using(ok(api.post(f"{path}/tokens", json={"access": "chat", "tools": ["lookup"]}), 201)["token"])
    agent.turn(call)
    assert browser.post(f"{path}/approvals", json={"call_id": call.id, "approve": True}).status_code == 403
    agent.decide(call, True)
    agent.finish()
    ok(browser.post(f"{path}/tool_results", json={"call_id": call.id, "content": "Ada"}), 201)
    assert agent.finish().answer == "Done."
