"""Managed Agents: the built-in tools, custom tools, confirmations, MCP, and the SDK's tool runner."""

import asyncio

import pytest
from anthropic import beta_async_tool

from harness.client import ok
from harness.managed_agents import (
    ALLOW,
    ASK,
    CUSTOM,
    END_TURN,
    GUARDED_BASH,
    IDLE,
    INTERRUPT,
    RUNNING,
    TOOLSET,
    Claude,
    answers,
    awaited,
    confirmation,
    kinds,
    message,
    of,
    refusal,
    result,
    words,
)
from harness.mcp_mock import McpMock
from harness.replies import bash, tool
from harness.waiting import PATIENCE, until


@pytest.fixture
def claude(api):
    with Claude(api) as client:
        yield client


def lookup(customer):
    return tool("lookup", {"customer": customer})


def told(model):
    """The results in the model's latest request."""
    return [each.content for each in model.requests[-1].tool_results]


def run_tools(claude, session, meanwhile=lambda _: None):
    """Runs the SDK's tool runner until the turn has ended, and returns the customers that it looked up."""
    looked_up = []

    @beta_async_tool
    async def lookup(customer: str) -> str:
        """Look a customer up."""
        looked_up.append(customer)
        return f"Found {customer}."

    @beta_async_tool
    async def greet() -> str:
        """Greet the customer."""
        return "Hello."

    async def run():
        async with claude.asynchronous() as client, asyncio.timeout(PATIENCE):
            runner = client.beta.sessions.events.tool_runner(session, tools=[lookup, greet], max_idle=0)
            await asyncio.gather(runner.until_done(), asyncio.to_thread(meanwhile, looked_up))

    asyncio.run(run())
    return looked_up


def test_built_in_tools_go_by_anthropics_names_and_only_those_enabled_are_offered(claude, model):
    model.reply(
        tool("write_file", {"path": "a.txt", "content": "one"}),
        tool("edit_file", {"path": "a.txt", "old_text": "one", "new_text": "two"}),
        tool("read_file", {"path": "a.txt"}),
        tool("read_file", {"path": "missing.txt"}),
    )
    session = claude.start(tools=[TOOLSET | {"configs": [{"name": "bash", "enabled": False}]}])
    events = claude.exchange(session, message())
    uses, outcomes = (
        of(events, "agent.tool_use"),
        {each["tool_use_id"]: each for each in of(events, "agent.tool_result")},
    )
    assert [(use["name"], use["input"], outcomes[use["id"]]["is_error"]) for use in uses] == [
        ("write", {"file_path": "a.txt", "content": "one"}, False),
        ("edit", {"file_path": "a.txt", "old_string": "one", "new_string": "two"}, False),
        ("read", {"file_path": "a.txt"}, False),
        ("read", {"file_path": "missing.txt"}, True),
    ]
    assert "two" in words(outcomes[uses[2]["id"]]) and "bash" not in model.requests[0].tool_names

    only_read = TOOLSET | {"default_config": {"enabled": False}, "configs": [{"name": "read", "enabled": True}]}
    for tools, offered in ([only_read], ["read_file"]), ([], []):
        claude.exchange(claude.start(tools=tools), message())
        assert model.requests[-1].tool_names == offered


def test_custom_tools_are_answered_one_by_one_and_each_idle_names_the_rest(api, claude, model):
    session = claude.start(tools=[CUSTOM])
    model.reply(lookup("Ada"), lookup("张伟"), lookup("Eve"))
    with claude.listen(session) as stream:
        claude.send(session, message())
        events = stream.until_idle()
        uses = of(events, "agent.custom_tool_use")
        ada, wei, eve = awaited(events)
        assert [(use["id"], use["name"], use["input"]["customer"]) for use in uses] == [
            *((ada, "lookup", "Ada"), (wei, "lookup", "张伟"), (eve, "lookup", "Eve"))
        ]
        assert claude.sessions.retrieve(session).status == "idle"

        (sent,) = claude.send(session, result(wei, "找到了"))
        events = stream.until_idle()
        assert (events[0]["id"], kinds(events), awaited(events)) == (sent["id"], [sent["type"], IDLE], [ada, eve])
        # The tool runner would send again, for ever, what got a 409.
        for wrong in result(wei, "Another answer"), result("sevt_unknown", "Ada"), confirmation(ada):
            with refusal(400):
                claude.send(session, wrong)

        claude.send(session, result(eve, "No such customer.", is_error=True), result(ada, "Found."))
        events = stream.until("agent.message") + stream.until_idle()
    assert kinds(events)[-4:] == ["user.custom_tool_result", RUNNING, "agent.message", IDLE]
    assert [event["is_error"] for event in of(events, "user.custom_tool_result")] == [True, False]
    assert told(model)[:2] == ["Found.", "找到了"] and "No such customer." in told(model)[2]
    assert claude.history(session) == stream.stored and api.finish(session).answer == "Done."


def test_a_custom_tool_may_have_the_name_of_a_built_in_one(claude, model):
    session = claude.start(tools=[CUSTOM | {"name": "bash"}])
    model.reply(tool("own-bash", {"customer": "Ada"}))
    (use,) = of(claude.exchange(session, message()), "agent.custom_tool_use")
    assert use["name"] == claude.sessions.retrieve(session).agent.tools[0].name == "bash"
    assert answers(claude.exchange(session, result(use["id"], "Mine."))) == ["Done."] and told(model) == ["Mine."]


def test_a_call_that_asks_runs_only_if_it_is_allowed(claude, model):
    session = claude.start(tools=[GUARDED_BASH])
    model.reply(bash("touch denied"), bash("touch allowed; ls"), tool("read_file", {"path": "allowed"}))
    with claude.listen(session) as stream:
        claude.send(session, message())
        events = stream.until_idle()
        denied, allowed = awaited(events)
        asked = [(use["id"], use["evaluated_permission"]) for use in of(events, "agent.tool_use")]
        assert asked == [(denied, "ask"), (allowed, "ask")]
        with refusal(400):
            claude.send(session, result(allowed, "I ran it myself."))
        sent = claude.send(session, confirmation(denied, "deny", deny_message="Not that one."))
        assert awaited(stream.until_idle()) == [allowed]
        sent += claude.send(session, confirmation(allowed))
        assert answers(stream.until_idle()) == ["Done."]
    events = stream.stored
    confirmed = [(event["id"], event["deny_message"]) for event in of(events, "user.tool_confirmation")]
    assert confirmed == [(sent[0]["id"], "Not that one."), (sent[1]["id"], None)]
    assert [use["name"] for use in of(events, "agent.tool_use")] == ["bash", "bash", "read"], "each shows once"
    outcomes = {event["tool_use_id"]: event for event in of(events, "agent.tool_result")}
    assert outcomes[denied]["is_error"] and "Not that one." in told(model)[0]
    assert "allowed" in words(outcomes[allowed]) and "denied" not in words(outcomes[allowed])
    assert claude.history(session) == events


def test_mcp_calls_ask_unless_they_are_allowed(api, claude, model, cleanup):
    crm = cleanup.enter_context(McpMock({"find": lambda _: "Ada", "erase": lambda _: "Erased."}))
    servers = [{"type": "url", "name": "crm", "url": crm.url}]
    toolset = {"type": "mcp_toolset", "mcp_server_name": "crm"}
    only_erase_asks = toolset | {"default_config": ALLOW, "configs": [{"name": "erase"} | ASK]}
    agents = [claude.agent(mcp_servers=servers, tools=[each]) for each in (toolset, only_erase_asks)]
    assert [server["name"] for server in api.items("/v1/mcp_servers")] == ["crm"]
    assert agents[0].to_dict()["mcp_servers"] == servers
    model.reply(tool("mcp__crm__find"))
    assert awaited(claude.exchange(claude.session(agents[0].id).id, message()))

    with refusal(400, "crm"):
        claude.agents.update(agents[0].id, version=1, tools=[])
    with refusal(400, "crm"):
        claude.session({"type": "agent_with_overrides", "id": agents[0].id, "tools": []})

    session = claude.session(agents[1].id).id
    model.reply(tool("mcp__crm__find", {"query": "A"}))
    model.reply(tool("mcp__crm__erase", {"query": "Ada"}))
    events = claude.exchange(session, message())
    (find, erase), (found,) = of(events, "agent.mcp_tool_use"), of(events, "agent.mcp_tool_result")
    assert (find["mcp_server_name"], find["name"], find["input"]) == ("crm", "find", {"query": "A"})
    assert (found["mcp_tool_use_id"], words(found)) == (find["id"], "Ada")
    assert (awaited(events), erase["evaluated_permission"], len(crm.calls)) == ([erase["id"]], "ask", 1)
    (erased,) = of(claude.exchange(session, confirmation(erase["id"])), "agent.mcp_tool_result")
    assert (erased["mcp_tool_use_id"], words(erased)) == (erase["id"], "Erased.")


def test_a_warning_is_a_system_message(claude, closed_port):
    servers = [{"type": "url", "name": "crm", "url": f"http://127.0.0.1:{closed_port}/mcp"}]
    session = claude.start(mcp_servers=servers, tools=[{"type": "mcp_toolset", "mcp_server_name": "crm"}])
    events = claude.exchange(session, message())
    assert "crm" in words(of(events, "system.message")[0]) and answers(events) == ["Done."]


def test_a_message_may_follow_a_result_and_an_interrupt_ends_a_wait(claude, model):
    session = claude.start(tools=[CUSTOM])
    model.reply(lookup("Bob"))
    (call,) = awaited(claude.exchange(session, message()))
    with claude.listen(session) as stream:
        claude.send(session, result(call, "Found."), message("And then?"))
        stream.until("user.message")
        stream.until_idle()
    assert told(model) == ["Found."] and model.requests[-1].texts("user")[-1] == "And then?"

    model.reply(lookup("Ada"))
    (call,) = awaited(claude.exchange(session, message()))
    assert claude.exchange(session, INTERRUPT)[-1]["stop_reason"] == END_TURN
    with refusal(400):
        claude.send(session, result(call, "Too late."))
    assert answers(claude.exchange(session, message())) == ["Done."]


def test_a_runner_that_joins_late_runs_only_the_calls_that_still_wait(api, claude, model):
    session = claude.start(tools=[CUSTOM])
    model.reply(lookup("abandoned"))
    claude.exchange(session, message())
    on_v1 = lookup("answered on /v1")
    model.reply(lookup("answered"), on_v1, lookup("Ada"))
    model.reply(lookup("Bob"), lookup("Cy"))
    answered, *_ = awaited(claude.exchange(session, message("Never mind. Look these up.")))
    claude.send(session, result(answered, "By hand."))
    ok(api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": on_v1.id, "content": "By /v1."}), 201)
    assert run_tools(claude, session) == ["Ada", "Bob", "Cy"]
    assert told(model)[1:] == ["By hand.", "By /v1.", "Found Ada.", "Found Bob.", "Found Cy."]
    assert run_tools(claude, session) == []


def test_a_runner_holds_a_custom_tool_that_asks_until_it_is_confirmed(claude, model):
    session = claude.start(tools=[CUSTOM | ASK, CUSTOM | {"name": "greet"}, GUARDED_BASH])
    model.reply(lookup("denied"), lookup("Ada"), bash("echo ran"), tool("greet"))
    events = claude.exchange(session, message())
    denied, ada, command, *_ = awaited(events)
    assert [use["evaluated_permission"] for use in of(events, "agent.custom_tool_use")[:2]] == ["ask", "ask"]
    with refusal(400):
        claude.send(session, result(ada, "Nobody has confirmed this."))

    def confirm(looked_up):
        claude.send(session, confirmation(denied, "deny"), confirmation(ada))
        until(lambda: looked_up, "the runner to run the confirmed call")
        claude.send(session, confirmation(command))

    assert run_tools(claude, session, confirm) == ["Ada"]
    assert [content.strip() for content in told(model)[1:]] == ["Found Ada.", "ran", "Hello."]
    assert len(claude.history(session, types=["agent.custom_tool_use"])) == 3


def test_a_runner_connects_again_after_the_idle_bound(deploy, config, new_project, model, cleanup, caplog):
    claude = cleanup.enter_context(Claude(new_project(deploy(config.but(limits={"idle_stream_seconds": 1})))))
    session = claude.start(tools=[CUSTOM])
    model.reply(lookup("Ada"))

    def ask_after_the_bound(_):
        until(lambda: "reconnecting" in caplog.text, "the runner to lose its stream")
        claude.send(session, message())

    assert run_tools(claude, session, ask_after_the_bound) == ["Ada"]
    assert answers(claude.history(session)) == ["Done."]


def test_a_stream_ends_with_its_session_in_the_way_that_stops_a_runner(claude):
    session = claude.start()
    with claude.listen(session) as stream:
        claude.sessions.delete(session)
        assert kinds(stream) == ["session.deleted"]
