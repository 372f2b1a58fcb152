"""The served OpenAPI document in the hands of standard tools: a fuzzer, and a client generator."""

import json

import pytest

from harness.client import ok
from harness.config import SCRIPTED, Config
from harness.fuzzing import CONFORMANCE, PROGRAMS, TIMEOUT, fuzz, run_tool
from harness.internet.wiring import add_credential
from harness.media import picture
from harness.receiver import Receiver
from harness.versions import create_agent

CHECKS = ",".join(("not_a_server_error", *CONFORMANCE))
SKILL = b"---\nname: probe\ndescription: A skill to read.\n---\n"


def furnish(api, url):
    """Makes one of each resource, and gives their ids by path parameter."""
    session, agent = api.create_session(SCRIPTED), create_agent(api, model_id=SCRIPTED)
    schedule = {"agent_id": agent, "content": "Hello", "cron": "0 3 * * *"}
    ok(api.put("/v1/users/ann/notes/plan", json={"content": "A note to read."}))
    api.run_turn(api.create_session(SCRIPTED, user="ann"))
    webhook = ok(api.post("/v1/webhooks", json={"url": url}), 201)
    api.run_turn(session, "/bash echo hello > outputs/hello.txt")
    return {
        "session_id": session,
        "file_id": api.upload("sales.csv", b"region,amount\n")["id"],
        "skill_id": api.upload_skill(SKILL)["id"],
        "mcp_server_id": ok(api.post("/v1/mcp_servers", json={"name": "probe", "url": url}), 201)["id"],
        "webhook_id": webhook["id"],
        "credential_id": add_credential(api, "probe.test", "a value to hide"),
        "agent_id": agent,
        "version": 1,
        "schedule_id": ok(api.post("/v1/schedules", json=schedule), 201)["id"],
        "user": "ann",
        "name": "plan",
        "project_id": api.id,
    }


def furnish_names(api):
    """By path, the ids of a picture that a tool showed, and of a part of a workspace."""
    session, file = api.create_session(SCRIPTED), api.upload("red.png", picture())
    script = '/bash echo hello > hello.txt\n/tool read_file {"path": "inputs/red.png"}'
    (media,) = api.run_turn(session, script, files=[file["id"]]).results[-1]["media"]
    part, *_ = ok(api.get(f"/v1/sessions/{session}/workspace"))["parts"]
    return {
        f"/v1/sessions/{{session_id}}/{kind}/{{name}}": {"session_id": session, "name": found["name"]}
        for kind, found in (("media", media), ("workspace", part))
    }


def delete_schedules(api):
    """On LocalStack the deployment outlasts the test, and they would fire during others."""
    if api.get("/v1/schedules").is_success:  # The fuzzer may have disabled the project.
        for schedule in api.items("/v1/schedules"):
            api.delete(f"/v1/schedules/{schedule['id']}")


@pytest.mark.timeout(TIMEOUT)
@pytest.mark.parametrize("part", ["project", "admin"])
def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_schema(deploy, new_project, cleanup, tmp_path, part):
    deployment = deploy(Config({"models": [{"id": SCRIPTED, "api": "scripted", "vision": True}]}))
    api, receiver = new_project(deployment, writes_per_minute=1_000_000), cleanup.enter_context(Receiver())
    cleanup.callback(delete_schedules, api)
    settings = {"url": receiver.url, "ids": furnish(api, receiver.url), "ids_by_path": furnish_names(api)}
    client, paths = (api.admin, "^/v1/admin/(?!config)") if part == "admin" else (api, "^/v1/(?!admin)")
    options = "--include-path-regex", paths, "--checks", CHECKS, "--phases", "coverage,fuzzing"

    cases = fuzz(tmp_path, client, ok(api.get("/v1/openapi.json")), settings, *options)

    assert "panicked" not in deployment.logs()
    reads = [case for case in cases if case.route.startswith("GET ") and case.status != 405]
    assert {case.route for case in reads} == {case.route for case in reads if case.succeeded}
    made = api.admin.items("/v1/admin/projects") if part == "admin" else api.items("/v1/sessions")
    assert len(made) > 4, "the fuzzer created nothing"
    if part == "project":
        assert any(case.succeeded and "title" in case.query for case in reads)
        urls = {item["url"] for kind in ("webhooks", "mcp_servers") for item in api.items(f"/v1/{kind}")}
        assert urls <= {receiver.url}


def test_the_document_requires_no_more_of_a_request_than_the_server_does(api):
    schemas = ok(api.get("/v1/openapi.json"))["components"]["schemas"]
    required = {name: sorted(schemas[name].get("required", [])) for name in ("SessionIn", "AgentIn", "AgentPatch")}
    assert required == {"SessionIn": [], "AgentIn": ["model_id", "name"], "AgentPatch": []}


def test_a_generated_client_completes_a_turn(api, tmp_path):
    (tmp_path / "openapi.json").write_bytes(api.get("/v1/openapi.json").content)
    run_tool(
        tmp_path, "openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning"
    )
    printed = run_tool(
        tmp_path,
        "python",
        PROGRAMS / "complete_turn.py",
        PYTHONPATH=str(tmp_path),
        MYELIN_URL=api.url,
        MYELIN_KEY=api.key,
    )
    assert json.loads(printed) == {
        "last": "TurnCompletedEvent",
        "delivered": {"summary.csv": "region,amount\nnorth,30\n"},
    }
