"""The providers' own SDKs agree with what Myelin sends, so that the model server is not the only judge."""

import copy
import pkgutil

import pytest

from harness.config import PROVIDERS, VISION
from harness.sdk_types import mismatches
from harness.tour import open_with_an_image, take_tour

# By name, because each SDK is slow to import.
OPENAI_CHAT = "openai.types.chat.completion_create_params:CompletionCreateParamsStreaming"
OPENAI_RESPONSES = "openai.types.responses.response_create_params:ResponseCreateParamsStreaming"
ANTHROPIC = "anthropic.types.message_create_params:MessageCreateParamsStreaming"
ANTHROPIC_BETA = "anthropic.types.beta.message_create_params:MessageCreateParamsStreaming"
MISTRAL = "mistralai.client.models:ChatCompletionStreamRequestTypedDict"
GROQ = "groq.types.chat.completion_create_params:CompletionCreateParams"

CASES = {
    "openai-responses": (PROVIDERS["openai"], OPENAI_RESPONSES),
    "openai-chat": (VISION[0], OPENAI_CHAT),
    "anthropic": (PROVIDERS["anthropic"], ANTHROPIC),
    "anthropic-with-a-budget": (VISION[1], ANTHROPIC),
    "mistral": (PROVIDERS["mistral"], MISTRAL),
    "groq": (PROVIDERS["groq"], GROQ),
    "plain-as-openai": (PROVIDERS["plain"], OPENAI_CHAT),
    "plain-as-mistral": (PROVIDERS["plain"], MISTRAL),
    "plain-as-groq": (PROVIDERS["plain"], GROQ),
}


def type_of(request, name):
    return pkgutil.resolve_name(ANTHROPIC_BETA if "anthropic-beta" in request.headers else name)


@pytest.mark.parametrize("case", CASES)
def test_every_request_of_a_conversation_has_the_sdks_type(api, model, case):
    model_id, name = CASES[case]
    take_tour(api, model, model_id, fork_to=model_id)
    assert model.requests and model.compactions
    for request in model.requests + model.compactions:
        assert mismatches(request.body, type_of(request, name)) == []


def objects(value, path=()):
    """The path of every object in a request, but for those whose content is the caller's own."""
    if isinstance(value, dict):
        yield path
        for key, item in value.items():
            if key not in ("parameters", "input_schema") and (key != "input" or not path):
                yield from objects(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from objects(item, (*path, index))


def altered(body, path, **fields):
    target = body = copy.deepcopy(body)
    for step in path:
        target = target[step]
    target.update(fields)
    return body


@pytest.mark.parametrize("case", ["openai-responses", "openai-chat", "anthropic", "mistral", "groq"])
def test_the_check_finds_a_fault_at_any_depth(api, model, case):
    model_id, name = CASES[case]
    open_with_an_image(api, model, api.create_session(model_id))
    body, expected = model.requests[-1].body, type_of(model.requests[-1], name)
    assert mismatches(body, expected) == []

    paths = list(objects(body))
    assert max(map(len, paths)) >= 4
    for path in paths:
        assert mismatches(altered(body, path, surplus=1), expected), path
    assert mismatches(altered(body, (), stream="true"), expected)
    assert mismatches(altered(body, ("input" if "input" in body else "messages", 0), role="nobody"), expected)
    assert mismatches(altered(body, (), tools=[{}]), expected)
