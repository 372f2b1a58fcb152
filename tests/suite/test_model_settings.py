"""How an operator says what a model is: dialects, profiles, flags, keys, and a local server's own word."""

import json
import socket
from contextlib import closing

import httpx
import pytest

from harness.agent import LOOKUP, SALES, warnings
from harness.client import Client
from harness.command import Command
from harness.config import CHAT, NO_TOOLS, SCRIPTED, Config
from harness.media import RED, colours, documents, pdf, picture
from harness.receiver import Receiver, Reply
from harness.waiting import PATIENCE, until

HOSTED = ("openai", "anthropic", "gemini", "openrouter", "deepseek", "mistral", "groq", "xai", "kimi")


def first_project(server):
    return closing(Client(server.url, server.server_json()["key"]))


def check(folder, **entry):
    """The exit code and the words of `myelin config check` for a file with this one model."""
    (folder / "myelin.toml").write_text(Config({"models": [{"id": "mine"} | entry]}).toml())
    with Command(folder).start("config", "check", "myelin.toml") as command:
        return command.exit_code(), command.output()


@pytest.mark.parametrize("dialect", HOSTED)
def test_a_hosted_provider_needs_only_its_name(tmp_path, dialect):
    code, output = check(tmp_path, dialect=dialect)
    assert code == 0, output


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"dialect": "esperanto", "api": "chat-completions", "base_url": "http://127.0.0.1:9/v1"}, "esperanto"),
        ({"dialect": "groq", "profile": {"max_tolls": 6}}, "max_tolls"),
        ({"dialect": "groq", "profile": {"max_tools": "six"}}, "max_tools"),
        ({"dialect": "plain", "api": "chat-completions"}, "base_url"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_in_a_models_entry_is_named(tmp_path, entry, fault):
    code, output = check(tmp_path, **entry)
    assert code != 0 and fault in output


@pytest.mark.parametrize(
    ("dialect", "route"), [("openai", "responses"), ("anthropic", "messages"), ("groq", "chat/completions")]
)
def test_a_dialect_chooses_the_wire_format(deploy, new_project, model_server, model, dialect, route):
    entry = {"id": "mine", "dialect": dialect, "base_url": f"{model_server.url}/mine/v1"}
    api = new_project(deploy(Config({"models": [entry]})))
    assert api.run_turn(api.create_session("mine")).answer == "Done."
    assert model.requests[0].path == f"/mine/v1/{route}"


def test_a_profile_overrides_the_table_for_its_model_alone(deploy, config, new_project, model):
    usual = next(entry for entry in config.document["models"] if entry["id"] == CHAT)
    changed = usual | {"id": "changed", "profile": {"max_tools": 6, "stream_usage": False}}
    api = new_project(deploy(config.but(models=[usual, changed])))
    tools = [LOOKUP | {"name": f"lookup_{number}"} for number in range(4)]
    turns = [api.run_turn(api.create_session(model_id, tools=tools)) for model_id in (CHAT, "changed")]
    assert [warnings(turn) for turn in turns] == [[], ["tool_left_out"]]
    before, after = model.requests
    assert (len(before.tools) > 6, "stream_options" in before.body) == (True, True)
    assert (len(after.tools), "stream_options" in after.body) == (6, False)
    assert after.body["thinking"] == before.body["thinking"]
    assert turns[1].end["usage"]["input_tokens"] > 0


@pytest.mark.parametrize(("key", "family"), [("GEMINI_API_KEY", "gemini"), ("OPENROUTER_API_KEY", "")])
def test_a_key_for_gemini_or_openrouter_offers_models_without_calling_them(serve, key, family):
    # Whatever the server tried to reach, it would come to this listener.
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        server = serve(variables={key: "not-a-real-key", "HTTPS_PROXY": address, "HTTP_PROXY": address})
        with first_project(server) as api:
            offered = {entry["id"] for entry in api.items("/v1/models")} - {SCRIPTED}
        assert offered and all(name.startswith(family) for name in offered)
        assert "not-a-real-key" not in server.output() + server.logs()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


@pytest.mark.parametrize("wire", ["chat-completions", "anthropic-messages", "openai-responses"])
def test_model_url_takes_each_format_and_can_say_that_the_model_sees(serve, model_server, model, wire):
    server = serve(flags=[f"--model-url={model_server.url}/local/v1", f"--model-api={wire}", "--vision", "--pdf"])
    report = pdf()
    with first_project(server) as api:
        default = next(entry for entry in api.items("/v1/models") if entry["default"])
        assert (default["vision"], default["pdf"], default["tools"]) == (True, True, True)
        files = [api.upload("a.png", picture(RED))["id"], api.upload("b.pdf", report)["id"]]
        assert api.run_turn(api.create_session("listed"), files=files).answer == "Done."
    (request,) = model.requests
    assert request.path.endswith(wire.rpartition("-")[2])
    assert (colours(request), documents(request)) == ([RED], [report])


def assert_no_tools_are_promised(request):
    assert request.tools == []
    assert "sandbox" not in request.system and "/workspace" not in request.dump


def test_a_model_without_tools_is_not_told_of_a_sandbox(api, model):
    api.run_turn(api.create_session(NO_TOOLS))
    api.run_turn(api.create_session())
    assert_no_tools_are_promised(model.requests[0])
    assert "sandbox" in model.requests[1].system


@pytest.fixture
def local_server(model_server, cleanup):
    """Puts a server with this answer to `/props` in front of the model server, and gives its base URL."""
    upstream = cleanup.enter_context(httpx.Client(base_url=model_server.url, timeout=PATIENCE, trust_env=False))

    def start(props):
        def answer(request):
            if request.path == "/props":
                return props
            reply = upstream.request(request.method, f"/local{request.path}", content=request.body)
            return Reply(reply.status_code, {"Content-Type": reply.headers["content-type"]}, reply.content)

        return f"{cleanup.enter_context(Receiver(answer)).url}v1"

    return start


def supports_tools(supported):
    body = json.dumps({"chat_template_caps": {"supports_tools": supported}})
    return Reply(200, {"Content-Type": "application/json"}, body.encode())


def lines_about_tools(server):
    until(lambda: "tiny" in server.output(), "the list of models")
    return [line for line in server.output().splitlines() if "tools" in line and "tiny" in line]


@pytest.mark.parametrize("given_by", ["flags", "file"])
def test_a_local_server_that_takes_no_tools_is_believed_and_the_operator_told(serve, local_server, model, given_by):
    url = local_server(supports_tools(False))
    if given_by == "flags":
        server = serve(flags=[f"--model-url={url}", "--model=tiny"])
    else:
        server = serve(Config({"models": [{"id": "tiny", "api": "chat-completions", "base_url": url}]}))
    with first_project(server) as api:
        assert next(entry for entry in api.items("/v1/models") if entry["id"] == "tiny")["tools"] is False
        session = api.create_session("tiny")
        assert warnings(api.run_turn(session)) == []
        turn = api.run_turn(session, "Total it", files=[api.upload("sales.csv", SALES)["id"]])
    assert (turn.answer, warnings(turn)) == ("Done.", ["tool_left_out"])
    assert_no_tools_are_promised(model.requests[0])
    assert model.requests[1].tools == []
    assert lines_about_tools(server)


@pytest.mark.parametrize(
    "props", [supports_tools(True), Reply(404), Reply(200, body=b"<h1>Welcome</h1>")], ids=["yes", "404", "a web page"]
)
def test_a_local_server_that_does_not_deny_tools_is_offered_them(serve, local_server, model, props):
    server = serve(flags=[f"--model-url={local_server(props)}", "--model=tiny"])
    with first_project(server) as api:
        assert api.run_turn(api.create_session("tiny")).answer == "Done."
    assert "bash" in model.requests[0].tool_names
    assert lines_about_tools(server) == []
