"""`myelin verify --model`, on models that can do all that it asks and on ones that cannot."""

import json

import pytest

from harness.command import Command
from harness.config import CHAT, SCRIPTED, VISION
from harness.media import RED, colours
from harness.pacing import paced
from harness.replies import HttpError, Reply, text, thinking, tool

CALLING = {"a tool call and its result", "two calls at once", "a turn after a cancel"}
CHECKS = {"text", "thinking", "an image", "a typed answer"} | CALLING


def question(request):
    """The latest message, without the platform's notes."""
    return [said for content in request.texts("user") if (said := content.partition("<myelin>")[0].strip())][-1]


def capable(request):
    asked = question(request)
    if "Count from 1" in asked:
        return Reply(*paced([text("one ")] * 20, 0.1))
    if "17 times 23" in asked:
        return Reply(thinking("17 times 20, and 51."), text("391"))
    if "What colour" in asked:
        return Reply(text("Red" if colours(request) == [RED] else "I see nothing."))
    if "capital of France" in asked:
        return Reply(text('{"city": "Paris"}'))
    if "lookup" not in asked:
        return Reply(text("ready"))
    if request.tool_results:
        return Reply(text(" ".join(result.content for result in request.tool_results)))
    return Reply(*(tool("lookup", {"key": key}) for key in (["alpha", "beta"] if "twice" in asked else ["alpha"])))


def but(words, answer):
    """A model that is capable unless it is asked something with these words."""
    return lambda request: answer if words in question(request) else capable(request)


@pytest.fixture
def verify(api, tmp_path):
    """Gives the checks by name."""

    def run(model_id, code):
        myelin = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)
        printed = myelin.run("verify", "--model", model_id, "--no-sandbox", "--json", code=code).stdout
        assert api.items("/v1/sessions") == api.items("/v1/files") == []
        return {entry["check"]: entry for entry in map(json.loads, printed.splitlines())}

    return run


def problems(checks):
    return {name: entry["problem"] for name, entry in checks.items() if not entry["ok"] and not entry["skipped"]}


@pytest.mark.parametrize("model_id", VISION)
def test_a_capable_model_passes_every_check(verify, model, model_id):
    model.fallback = capable
    checks = verify(model_id, code=0)
    for name in CHECKS:
        assert checks[name] == {"check": name, "ok": True, "skipped": False, "problem": None}


def test_the_image_is_skipped_for_a_model_without_vision(verify, model):
    model.fallback = capable
    assert [name for name, entry in verify(CHAT, code=0).items() if entry["skipped"]] == ["an image"]


def test_the_scripted_model_gets_none_of_them(verify):
    assert not CHECKS & set(verify(SCRIPTED, code=0))


def test_a_model_that_never_calls_tools_fails_and_the_setting_is_named(verify, model):
    model.fallback = but("lookup", Reply(text("It returned 42.")))
    found = problems(verify(CHAT, code=1))
    assert "a tool call and its result" in found and set(found) <= CALLING
    assert "tools" in found["a tool call and its result"]


@pytest.mark.parametrize("answer", [Reply(text("Blue")), HttpError(400, "No images here.")], ids=["guesses", "refuses"])
def test_a_model_that_cannot_see_fails_and_the_setting_is_named(verify, model, answer):
    model.fallback = but("What colour", answer)
    found = problems(verify(VISION[0], code=1))
    assert set(found) == {"an image"} and "vision" in found["an image"]


def test_a_model_that_ignores_a_result_fails(verify, model):
    model.fallback = lambda request: Reply(text("ready")) if request.tool_results else capable(request)
    assert "a tool call and its result" in problems(verify(CHAT, code=1))


def test_a_model_that_ignores_a_schema_fails(verify, model):
    model.fallback = but("capital of France", Reply(text("It is Paris.")))
    assert set(problems(verify(CHAT, code=1))) == {"a typed answer"}
