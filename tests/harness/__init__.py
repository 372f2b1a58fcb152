"""What the black-box suite needs to drive Myelin from outside.

    environment     the interface to a deployment, and the attached one (`--base-url`)
    serve           a deployment that is one `myelin serve` process
    localstack      a deployment of the Lambda binaries (`--env localstack`)
    config          the configuration document and the models of the suite
    client, sse     a client of the public API, and its reader of event streams
    model           the strict model server, and the script with which a test drives it
    replies         builders of what the model says
    prompt          what the model was asked, in any wire format
    wire            how replies are encoded as Chat Completions and Messages
    responses       the same for the Responses API
    strict          what every provider of a wire format refuses
    personalities   what sets each provider apart, which `provider_rules` enforces and `manners` acts out
    tour            one conversation with all that providers disagree on
    sdk_types       a check of requests against the types of the providers' SDKs
    ai_sdk          the chat of the AI SDK, run in Node
    parallel        sub-agents, MCP calls and commands that a test holds in flight together
    bulk            text, JSON and skills that cost the most for their size
    versions        saved agents, and sessions that follow them
    managed_agents  Anthropic's SDK, pointed at `/anthropic`
    openai_client   OpenAI's SDK, pointed at `/openai/v1`
    adapter_routes  the routes of other vendors' protocols, read from their source
    fuzzing         Schemathesis, and what became of its requests
    traces          a collector of traces, which reads them with OpenTelemetry's own types
    pending         sending messages during a turn, and what became of them
    internet        hosts, names and certificates on loopback, for the sandbox's network
    users           end users' files, notes and schedules, and erasing them
    own_clients     the Python and TypeScript clients as programs, and a proxy that fails on cue
    clock           moving a deployment's time of day
    table           the table in a data folder that no server holds
    waiting         waiting on a condition

`tests/conftest.py` lists the fixtures. A typical test:

    def test_a_command_runs(api, model):
        model.reply(tool("bash", {"command": "echo hi"}))
        model.reply(text("It said hi."))
        turn = api.run_turn(api.create_session(), "Say hi")
        assert turn.answer == "It said hi."
        assert "hi" in model.requests[1].tool_results[0].content
"""
