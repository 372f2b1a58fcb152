"""The served OpenAPI document in the hands of standard tools: a fuzzer, and a client generator.

`MYELIN_FUZZ_EXAMPLES` makes the fuzzing longer, and `MYELIN_FUZZ_SEED` makes it different.
"""

import json
import os
import subprocess

import pytest

from harness.client import ok
from harness.config import SCRIPTED, Config
from harness.environment import ROOT
from harness.internet.wiring import add_credential
from harness.receiver import Receiver
from harness.serve import bare_environment
from harness.versions import create_agent

HERE = ROOT / "tests/openapi"
EXAMPLES = os.environ.get("MYELIN_FUZZ_EXAMPLES", "5")
SEED = os.environ.get("MYELIN_FUZZ_SEED", "1")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
SKILL = b"---\nname: probe\ndescription: A skill to read.\n---\n"


@pytest.fixture(scope="session")
def tools():
    subprocess.run([ROOT / "scripts/venv.sh", "openapi", HERE / "requirements.txt"], check=True)
    return ROOT / ".tools/openapi/bin"


@pytest.fixture
def run(tools, tmp_path):
    def run(program, *arguments, **variables):
        variables = bare_environment(tmp_path) | {"PATH": str(tools)} | variables
        done = subprocess.run(
            [tools / program, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5_000:]
        return done.stdout

    return run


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


def delete_schedules(api):
    """On LocalStack the deployment outlasts the test, and they would fire during others."""
    if api.get("/v1/schedules").is_success:  # The fuzzer may have disabled the project.
        for schedule in api.items("/v1/schedules"):
            api.delete(f"/v1/schedules/{schedule['id']}")


@pytest.mark.timeout(300 + 10 * int(EXAMPLES))
@pytest.mark.parametrize("part", ["project", "admin"])
def test_schemathesis_finds_no_5xx_and_no_reply_outside_the_schema(deploy, new_project, cleanup, run, tmp_path, part):
    deployment = deploy(Config({"models": [{"id": SCRIPTED, "api": "scripted"}]}))
    api, receiver = new_project(deployment, writes_per_minute=1_000_000), cleanup.enter_context(Receiver())
    cleanup.callback(delete_schedules, api)
    settings = {"url": receiver.url, "ids": furnish(api, receiver.url)}
    if part == "admin":
        key, paths = deployment.admin_key, "^/v1/admin/(?!config)"
    else:
        key, paths = api.key, "^/v1/(?!admin)"
    (tmp_path / "openapi.json").write_bytes(api.get("/v1/openapi.json").content)

    report = run(
        "schemathesis", "run", "openapi.json", "--url", api.url, "--header", f"Authorization: Bearer {key}",
        "--include-path-regex", paths, "--checks", CHECKS, "--phases", "coverage,fuzzing",
        "--max-examples", EXAMPLES, "--seed", SEED, "--generation-database", "none", "--suppress-health-check", "all",
        SCHEMATHESIS_HOOKS=str(HERE / "hooks.py"), MYELIN_FUZZ=json.dumps(settings),
    )  # fmt: skip

    made = api.admin.items("/v1/admin/projects") if part == "admin" else api.items("/v1/sessions")
    assert len(made) > 3, f"the fuzzer created nothing:\n{report}"
    if part == "project":
        urls = {item["url"] for kind in ("webhooks", "mcp_servers") for item in api.items(f"/v1/{kind}")}
        assert urls <= {receiver.url}


def test_the_document_requires_no_more_of_a_request_than_the_server_does(api):
    schemas = ok(api.get("/v1/openapi.json"))["components"]["schemas"]
    required = {name: sorted(schemas[name].get("required", [])) for name in ("SessionIn", "AgentIn", "AgentPatch")}
    assert required == {"SessionIn": [], "AgentIn": ["model_id", "name"], "AgentPatch": []}


def test_a_generated_client_completes_a_turn(api, run, tmp_path):
    (tmp_path / "openapi.json").write_bytes(api.get("/v1/openapi.json").content)
    run("openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none", "--fail-on-warning")
    printed = run("python", HERE / "complete_turn.py", PYTHONPATH=str(tmp_path), MYELIN_URL=api.url, MYELIN_KEY=api.key)
    assert json.loads(printed) == {
        "last": "TurnCompletedEvent",
        "delivered": {"summary.csv": "region,amount\nnorth,30\n"},
    }
