"""Schemathesis on the routes that the served OpenAPI document leaves out."""

import pytest

from harness.adapter_routes import adapter_routes
from harness.config import SCRIPTED, Config
from harness.fuzzing import CONFORMANCE, IS_LONG, TIMEOUT, fuzz
from harness.receiver import Receiver
from openapi.protocols import ai_sdk, anthropic, jobs, openai
from openapi.protocols.schemas import document

PROTOCOLS = {"ai-sdk": ai_sdk, "openai": openai, "anthropic": anthropic, "jobs": jobs}
# The documents declare no 5xx but a turn's failure, so conformance rules out the others.
CHECKS = ",".join((*CONFORMANCE, "response_headers_conformance"))
# Coverage tries each boundary of each field, which is thousands of cases.
PHASES = "examples,coverage,fuzzing" if IS_LONG else "examples,fuzzing"
CONFIG = Config(
    {
        "default_model": SCRIPTED,
        "models": [{"id": SCRIPTED, "api": "scripted", "vision": True}],
        "limits": {"idle_stream_seconds": 1},
    }
)
ALWAYS_REFUSED = {"DELETE /openai/v1/conversations/{id}/items/{item}"}


@pytest.mark.timeout(TIMEOUT)
@pytest.mark.parametrize("name", PROTOCOLS)
def test_schemathesis_finds_no_5xx_and_no_error_outside_the_protocols_shape(
    deploy, new_project, cleanup, tmp_path, name
):
    deployment, protocol = deploy(CONFIG), PROTOCOLS[name]
    api, receiver = new_project(deployment, writes_per_minute=1_000_000), cleanup.enter_context(Receiver())
    operations = protocol.operations(api)
    assert {route.replace("{*", "{") for route in adapter_routes() if f" /{name}/" in route} <= operations.keys()
    options = "--checks", CHECKS, "--phases", PHASES

    cases = fuzz(tmp_path, api, document(operations, protocol.REFUSAL), {"url": receiver.url}, *options)

    assert "panicked" not in deployment.logs()
    assert operations.keys() - {case.route for case in cases if case.succeeded} <= ALWAYS_REFUSED
