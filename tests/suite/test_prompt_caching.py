"""Each request begins with the whole of the one before, which is what a provider's cache needs."""

from itertools import pairwise

import pytest

from harness.agent import LOOKUP, SALES, Agent, Sleeper, warnings
from harness.config import FORMATS, PROVIDERS, VISION
from harness.conversation import told
from harness.mcp_mock import register
from harness.prompt import TIME_NOTE, without_marks
from harness.replies import bash, text, thinking, tool
from harness.tour import open_with_an_image, picture

MODELS = [*VISION, *(PROVIDERS[name] for name in ("anthropic", "gemini", "openrouter", "mistral", "kimi", "plain"))]


def pieces(request):
    """The prompt in the order that a provider reads it. A note may join the user's last message, at its end."""
    said = []
    for message in request.messages:
        if message.get("role") != "user":
            said.append(message)
        elif isinstance(message["content"], str):
            said += message["content"].split("\n\n")
        else:
            said += message["content"]
    return without_marks([request.tools, request.system, *said])


def assert_each_extends_the_last(requests):
    assert len(requests) > 1
    for number, (earlier, later) in enumerate(pairwise(map(pieces, requests)), 1):
        assert later[: len(earlier)] == earlier, f"request {number} changes the one before"
        assert len(later) > len(earlier)
    for earlier, later in pairwise(without_marks(request.messages) for request in requests):
        assert later[: len(earlier) - 1] == earlier[:-1]


@pytest.mark.parametrize("model_id", MODELS)
def test_tools_and_attachments_only_add_to_the_prompt(api, model, model_id):
    agent = Agent(api, model, model_id, instruction="Be brief.", tools=[LOOKUP])
    open_with_an_image(api, model, agent.id)
    files = [api.upload("sales.csv", SALES)["id"], api.upload("chart.png", picture())["id"]]
    agent.results(tool("read_file", {"path": "inputs/chart.png"}), tool("unknown_tool", {"b": 1, "a": 2}), files=files)
    asked = tool("lookup", {"customer": "Ada"})
    (call,) = agent.turn(asked).of("agent.tool_call")
    agent.answer(tool("lookup", id=call["call_id"]), "A good customer.")
    assert agent.finish().answer == "Done."
    api.assert_usable(agent.id)
    assert_each_extends_the_last(model.requests)
    assert model.stale == []


@pytest.mark.parametrize("model_id", MODELS)
def test_warnings_and_notes_only_add_to_the_prompt(api, model, model_id, closed_port):
    agent = Agent(api, model, model_id, mcp_servers=[register(api, "docs", f"http://127.0.0.1:{closed_port}/")])
    warned = agent.turn(bash("truncate -s 101M outputs/huge.bin"))
    assert warnings(warned) == ["mcp_unavailable", "file_not_delivered"]

    model.reply(thinking("Nothing to say."))
    assert api.run_turn(agent.id, "Say something").answer == "Done."

    model.reply(thinking("One."), bash("echo one"))
    model.reply(text("Two."), bash("echo two"))
    assert api.run_turn(agent.id, "Take two steps", max_steps=2).end["stop_reason"] == "max_steps"

    sleeper = Sleeper()
    agent.start(bash(sleeper.command))
    sleeper.wait_running()
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"

    api.assert_usable(agent.id)
    assert all(event["message"] in told(model.requests[-1]) for event in warned.of("turn.warning"))
    assert_each_extends_the_last(model.requests)
    assert model.stale == []


@pytest.mark.parametrize("model_id", FORMATS)
def test_the_time_goes_with_each_message_and_not_in_the_system_prompt(api, model, model_id):
    session = api.create_session(model_id)
    sent = [api.run_turn(session, content).events[0]["created_at"] for content in ("First", "Second")]
    request = model.requests[-1]
    assert request.texts("user") == ["First", "Second"]
    for content, time in zip(request.texts_as_sent("user"), sent, strict=True):
        (note,) = TIME_NOTE.findall(content)
        assert f"{time[:10]} at {time[11:16]} UTC" in note
        assert time[:10] not in request.system
    assert_each_extends_the_last(model.requests)
