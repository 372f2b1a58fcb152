"""Myelin against llama.cpp, an implementation of all three wire formats that we did not write.

The model is tiny, so these tests show that the wire is right and say nothing of an agent's quality.
"""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from harness.agent import SALES, warnings
from harness.client import Admin, Client, Turn, ok, refused
from harness.command import Command
from harness.config import Config
from harness.environment import ROOT, binary
from harness.waiting import until
from local_model.llama import fetch_model, llama_server

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
APIS = ("chat-completions", "anthropic-messages", "openai-responses")
THREADS = os.environ.get("LLAMA_ARG_THREADS", "1")

# The first run also downloads llama.cpp and the model.
pytestmark = pytest.mark.timeout(1800)
every_format = pytest.mark.parametrize("wire", APIS)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    options = ["--threads", THREADS, "--ctx-size", "8192", "--parallel", "1", "--temp", "0", "--reasoning-budget", "8"]
    options += ["--reasoning", "on", "--chat-template-file", str(Path(__file__).with_name("template.jinja"))]
    with llama_server(fetch_model(MODEL), tmp_path_factory.mktemp("llama") / "log", options) as server:
        yield server


@pytest.fixture
def connect(wire, llama, serve, new_project):
    """Gives a client of a server whose model `real` has these settings."""

    def start(thinking=False, extra_body=None, **settings):
        # On /v1/messages llama.cpp has no switch for thinking but its template's own.
        switch = {"chat_template_kwargs": {"enable_thinking": thinking}} if wire == "anthropic-messages" else {}
        settings["extra_body"] = switch | (extra_body or {})
        model = {"id": "real", "dialect": "llama.cpp", "api": wire, "base_url": llama.url}
        model |= {"context_window": llama.context_window, "max_output_tokens": 48}
        return new_project(serve(Config({"models": [model | settings]})))

    return start


@every_format
def test_a_conversation_streams_and_remembers(connect):
    api = connect(tools=False)
    session = api.create_session("real", thinking_enabled=False)

    api.send_message(session, "My name is Beatrice. Say hello.")
    with api.follow(session) as stream:
        frames = stream.drain()
    first = Turn([frame.data for frame in frames if not frame.is_delta])
    assert first.answer
    assert "".join(frame.data["delta"] for frame in frames if frame.is_text_delta) == first.answer
    assert first.end["usage"]["output_tokens"] > 0

    second = api.run_turn(session, "What is my name?")
    assert "Beatrice" in second.answer
    assert second.end["usage"]["input_tokens"] > first.end["usage"]["input_tokens"]
    assert second.end["usage"]["cached_input_tokens"] > 0

    ok(api.delete(f"/v1/sessions/{session}"), 204)
    refused(api.get(f"/v1/sessions/{session}"), 404, "session_not_found")


@every_format
def test_thinking_is_shown_and_its_replay_is_accepted(connect):
    api = connect(thinking=True, tools=False)
    session = api.create_session("real")

    turn = api.run_turn(session, "What is the capital of France?")

    assert turn.of("agent.thinking")[0]["content"]
    api.assert_usable(session)


@every_format
def test_cancel_stops_the_model_and_the_session_goes_on(connect):
    api = connect(tools=False, max_output_tokens=4000, extra_body={"ignore_eos": True})
    session = api.create_session("real", thinking_enabled=False)

    # llama.cpp has one slot, so the second turn could not speak soon if the first still held it.
    for message in "Write a very long story about a dragon.", "Now one about a ship.":
        api.send_message(session, message)
        with api.follow(session) as stream:
            stream.until("agent.message.delta")
            api.cancel(session)
            assert stream.drain()[-1].event == "turn.cancelled"
        assert api.session(session)["status"] == "CANCELLED"


@every_format
def test_the_models_tool_call_runs_and_its_result_goes_back(connect):
    api = connect()

    turn = api.run_turn(api.create_session("real", thinking_enabled=False), "Run this command: expr 4000 + 321")

    call, result = turn.of("agent.tool_call")[0], turn.of("agent.tool_result")[0]
    assert (call["name"], call["input"]) == ("bash", {"command": "expr 4000 + 321"})
    assert "4321" in result["content"]
    assert "4321" in turn.answer


def city(**constraints):
    properties = {"city": {"type": "string"} | constraints}
    return {"type": "object", "properties": properties, "required": ["city"], "additionalProperties": False}


@every_format
def test_a_typed_answer_is_validated(connect):
    api = connect()
    session = api.create_session("real", thinking_enabled=False, output_schema=city())

    turn = api.run_turn(session, "Give this city as JSON: Paris")

    assert turn.end.get("output") == {"city": "Paris"}, turn.events


# On /v1/messages llama.cpp has no way to hold a model to a schema.
@pytest.mark.parametrize("wire", ["chat-completions", "openai-responses"])
@pytest.mark.parametrize("tools", [True, False], ids=["in a repair", "at once"])
def test_the_server_holds_the_model_to_a_schema_that_it_would_not_keep(connect, tools):
    api = connect(tools=tools)
    session = api.create_session("real", thinking_enabled=False, output_schema=city(enum=["Lutetia"]))

    turn = api.run_turn(session, "Name a colour.")

    assert turn.end.get("output") == {"city": "Lutetia"}, turn.events


def test_a_template_without_tools_is_announced_and_fails_verification(serve, tmp_path):
    options = ["--threads", THREADS, "--ctx-size", "8192", "--parallel", "4", "--temp", "0", "--n-predict", "48"]
    with llama_server(fetch_model(MODEL), tmp_path / "log", options) as llama:
        server = serve(flags=[f"--model-url={llama.url}", "--model=tiny"])
        until(lambda: "tiny" in server.output(), "the list of models")
        assert any("tools" in line and "tiny" in line for line in server.output().splitlines())
        with closing(Client(server.url, server.server_json()["key"])) as api:
            turn = api.run_turn(api.create_session("tiny"), "Total it", files=[api.upload("sales.csv", SALES)["id"]])
        assert "tool_left_out" in warnings(turn)

        myelin = Command(tmp_path, MYELIN_DATA=str(server.data))
        printed = myelin.run("verify", "--model", "tiny", "--no-sandbox", "--json", code=1).stdout
    checks = {entry["check"]: entry for entry in map(json.loads, printed.splitlines())}
    assert not checks["a tool call and its result"]["ok"]
    assert "tools" in checks["a tool call and its result"]["problem"]


def test_run_local_model_serves_a_turn_and_leaves_nothing_running(tmp_path):
    command = [sys.executable, "-m", "local_model", "--myelin", binary("myelin"), "--model", MODEL]
    variables = {"PYTHONPATH": str(ROOT / "scripts"), "LLAMA_ARG_THREADS": THREADS, "LLAMA_ARG_N_PREDICT": "16"}
    variables["MYELIN_ADMIN_KEY"] = "an-admin-key-for-the-local-model-test"
    with subprocess.Popen(
        [*command, "--port", "0", "--data", tmp_path / "data"],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            url = re.fullmatch(r"Myelin is listening on (\S+)\n", process.stdout.readline())[1]
            children = psutil.Process(process.pid).children()
            with closing(Admin(url, variables["MYELIN_ADMIN_KEY"])) as admin, closing(admin.create_project()) as api:
                [model] = ok(api.get("/v1/models"))["items"]
                assert (model["id"], model["context_window"]) == ("smollm2-135m-instruct", 8192)
                assert api.run_turn(api.create_session(model["id"])).answer
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 0
    assert [child.is_running() for child in children] == [False, False]
