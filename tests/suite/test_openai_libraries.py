"""Node's `openai`, `@openai/agents` and `@ai-sdk/openai` against `/openai/v1`, through tests/clients/openai.mjs."""

import json
import os
import subprocess

import pytest

from harness.config import CHAT, MESSAGES
from harness.environment import ROOT
from harness.openai_client import asked, results, sessions, wait_for_sessions
from harness.replies import Cut, Gate, Reply, bash, text, thinking, tool
from harness.versions import create_agent

either_way = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
both_loops = pytest.mark.parametrize("loop", ["agentLoop", "aiLoop"])


@pytest.fixture(scope="module")
def node():
    with subprocess.Popen(
        ["node", ROOT / "tests/clients/openai.mjs"],
        env={"PATH": os.environ["PATH"], "OPENAI_AGENTS_DISABLE_TRACING": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:

        def run(api, scenario, **options):
            command = {"scenario": scenario, "baseURL": f"{api.url}/openai/v1", "apiKey": api.key, "model": CHAT}
            print(json.dumps(command | options), file=process.stdin, flush=True)
            reply = json.loads(process.stdout.readline())
            assert "error" not in reply, reply["error"]
            return reply["result"]

        yield run
        process.kill()


def script_loop(model):
    model.reply(thinking("Hm."), text("Looking."), bash("echo ours"), tool("read_file", {"path": "absent"}))
    model.reply(tool("lookup", {"customer": "Ада"}))
    model.reply(thinking("So."), text("In "), text("東京."))


def script_second_loop(model):
    model.reply(tool("lookup", {"customer": "Grace"}), bash("echo held"))
    model.reply(text("Sure."))


@pytest.mark.parametrize("background", [False, True], ids=["live", "background"])
def test_the_stream_helper_follows_a_tool_loop(node, api, model, background):
    script_loop(model)
    assert node(api, "streamHelper", background=background) == ["In 東京."] * 2
    assert results(model.requests[-1])[-1] == "Ада is in 東京"


@both_loops
@pytest.mark.parametrize(
    ("memory", "stream"), [("history", False), ("history", True), ("previous", True), ("conversation", False)]
)
def test_two_tool_loops_stay_in_one_session(node, api, model, loop, memory, stream):
    script_loop(model)
    script_second_loop(model)
    assert node(api, loop, memory=memory, stream=stream) == ["In 東京.", "Sure."]
    request = model.requests[-1]
    assert (len(sessions(api)), request.texts("user"), request.dump.count("Be brief.")) == (1, ["Who?", "Sure?"], 1)
    ours, _, *rest = results(model.requests[-1])
    assert (ours, rest) == ("ours", ["Ада is in 東京", "Grace is in 東京", "held"])


@both_loops
@either_way
def test_two_tool_loops_complete_with_nothing_stored(node, api, model, loop, stream):
    script_loop(model)
    script_second_loop(model)
    assert node(api, loop, memory="history", stream=stream, store=False) == ["In 東京.", "Sure."]
    assert asked(model.requests[-1]) == ["Who?", "Sure?"]
    assert {"Ада is in 東京", "Grace is in 東京"} <= set(results(model.requests[-1]))
    wait_for_sessions(api)


def test_an_agent_keeps_its_memory_in_a_conversation(node, api, model):
    script_loop(model)
    script_second_loop(model)
    assert node(api, "agentLoop", memory="session") == ["In 東京.", "Sure."]
    request = model.requests[-1]
    assert (asked(request), request.texts("assistant")) == (["Who?", "Sure?"], ["Looking.", "In 東京."])
    assert {"Ада is in 東京", "Grace is in 東京"} <= set(results(model.requests[-1]))


@either_way
def test_a_handoff_changes_the_instructions_tools_and_model_within_a_session(node, api, model, stream):
    model.reply(thinking("Not mine."), tool("transfer_to_Billing"))
    model.reply(tool("lookup", {"customer": "Ada"}))
    assert node(api, "agentHandoff", nextModel=MESSAGES, stream=stream) == ["Billing", "Done."]
    assert len(sessions(api)) == 1
    assert [(each.model_id, "You refund." in each.system, "lookup" in each.tool_names) for each in model.requests] == [
        (CHAT, False, False),
        (MESSAGES, True, True),
        (MESSAGES, True, True),
    ]


@pytest.mark.parametrize("scenario", ["agentApproval", "aiApproval"])
@either_way
def test_each_library_approves_one_call_and_denies_another(node, api, model, scenario, stream):
    model.reply(bash("echo allowed"), bash("echo forbidden"))
    assert node(api, scenario, model=create_agent(api, require_approval=["bash"]), stream=stream) == "Done."
    (session,) = sessions(api)
    assert [bool(result.get("denied")) for result in api.finish(session).results] == [False, True]
    assert results(model.requests[-1])[0] == "allowed"


def test_each_library_parses_a_typed_answer_that_needed_repair(node, api, model):
    city = {"name": "東京", "population": 14}
    model.then(*[Reply(text("It is 東京.")), Reply(text(json.dumps(city)))] * 3)
    assert node(api, "typed") == [city] * 3


def test_each_library_gets_past_a_model_call_that_is_retried(node, api, model):
    failed = set()

    def fail_once(request):
        (library,) = request.texts("user")
        if library in failed:
            return Reply(text("Done."))
        failed.add(library)
        return Reply(thinking("Hm."), text("A false start"), Cut.DROP)

    model.fallback = fail_once
    helper, agent, ai = node(api, "outcomes")
    assert helper == agent == {"text": "Done."}
    assert ai["text"].endswith("Done."), "it joins the deltas, which nothing can take back"


def test_each_library_throws_when_a_stream_must_close(node, deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"stream_seconds": 1})))
    model.fallback = lambda _: Reply(text("Half"), Gate())
    assert [list(outcome) for outcome in node(api, "outcomes")] == [["threw"]] * 3
