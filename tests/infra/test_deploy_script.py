"""The deploy script and the real SAM CLI, against a mock of a new AWS account."""

import json
import stat
import subprocess
import tomllib
from contextlib import closing

import pytest

from deploy import build
from harness.account import ADMIN_KEY, PROJECT_KEY, MockAccount
from harness.cloudformation import DATA
from harness.deploying import run_deploy, sam_environment
from harness.environment import ROOT, binary

pytestmark = [
    pytest.mark.lambda_only,
    pytest.mark.skipif((ROOT / "myelin.toml").exists(), reason="the script would push this checkout's myelin.toml"),
]

ARM64_HEADER = b"\x7fELF".ljust(18, b"\0") + b"\xb7\0"
PROVIDER_KEY = "sk-key-of-the-provider"
OURS = {"Sandbox": "microvm", "SandboxImageUri": "s3://old/old.zip"}


@pytest.fixture
def aws():
    with closing(MockAccount()) as account:
        yield account


@pytest.fixture
def binaries(tmp_path):
    folder = tmp_path / "binaries"
    folder.mkdir()
    for package in build.packages("arm64", "microvm"):
        (folder / package).write_bytes(ARM64_HEADER)
    (folder / "myelin").symlink_to(binary("myelin"))
    return folder


@pytest.fixture
def run(aws, binaries, tmp_path):
    def run(*flags, status=0, **variables):
        changed = {name: value for name, value in (sam_environment(tmp_path, aws.url) | variables).items() if value}
        return run_deploy(changed, f"--binaries={binaries}", f"--key-file={tmp_path}/key.env", *flags, status=status)

    return run


def lacking(printed, *phrases):
    return [phrase for phrase in phrases if phrase not in printed]


def test_a_failed_first_deployment_shows_its_cause_and_the_next_run_ends_ready_for_a_turn(aws, run, tmp_path):
    aws.stack.failures = {"SandboxImage": "The image did not stabilize.", "Api": "Resource creation cancelled"}
    aws.image_versions = {"1.0": "FAILED"}
    aws.build_log = [f"step {number}" for number in range(100)] + ["E: Unable to locate package nosuch"]
    failed = run(status=1, DEEPSEEK_API_KEY=PROVIDER_KEY)
    assert lacking(failed, "hold 16 sandboxes", "live turns are off") == []
    cause = failed.partition("error: The deployment failed.")[2]
    assert lacking(cause, "SandboxImage (CREATE_FAILED): The image did not", "build failed", "package nosuch") == []
    assert "cancelled" not in cause and "step 1\n" not in cause

    printed = run(DEEPSEEK_API_KEY=PROVIDER_KEY)
    assert aws.stack.history == ["create without rollback", "roll back", "delete", "create without rollback"]
    assert aws.stack.left_behind == set()
    assert {"SandboxZoneIds": "use1-az1,use1-az2", "SandboxBaseVersion": "3"}.items() <= aws.stack.parameters.items()
    assert json.loads(aws.secrets["providersecret"]) == {"DEEPSEEK_API_KEY": PROVIDER_KEY}
    offered = [model["id"] for model in tomllib.loads(aws.config)["models"]]
    assert (offered[0], offered[-1]) == ("deepseek-flash", "scripted")
    (tmp_path / "pushed.toml").write_text(aws.config)
    subprocess.run([binary("myelin"), "config", "check", tmp_path / "pushed.toml"], check=True)
    assert [project["max_open_streams"] for project in aws.projects] == [3]
    key_file = tmp_path / "key.env"
    assert key_file.read_text() == f"export MYELIN_API={aws.url}/v1\nexport MYELIN_KEY={PROJECT_KEY}\n"
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600

    # Again, from a shell that has other keys.
    before = (aws.config, dict(aws.secrets), key_file.read_text())
    aws.image_versions = {"1.0": "SUCCESSFUL", "2.0": "SUCCESSFUL", "3.0": "SUCCESSFUL", "4.0": "FAILED"}
    aws.image_versions |= {"5.0": "SUCCESSFUL", "6.0": "IN_PROGRESS"}
    aws.running_versions = ["1.0"]
    again = run(DEEPSEEK_API_KEY="sk-another", ANTHROPIC_API_KEY="sk-unrelated")
    assert aws.stack.history[4:] == ["update"]
    assert (aws.config, aws.secrets, key_file.read_text()) == before
    assert (len(aws.projects), len(aws.keys)) == (1, 1)
    assert "--replace-keys" in again
    assert list(aws.image_versions) == ["1.0", "3.0", "5.0", "6.0"]

    secrets = (PROVIDER_KEY, PROJECT_KEY, ADMIN_KEY)
    assert [secret for secret in secrets if secret in failed + printed + again] == []
    told = {service for service, body in aws.received for secret in secrets if secret.encode() in body}
    assert told == {"secretsmanager"}


def test_a_failed_first_deployment_that_holds_data_is_resumed_and_gets_the_keys_that_its_file_names(aws, run, tmp_path):
    aws.stack.status = "CREATE_FAILED"
    aws.stack.parameters = OURS | {"LiveConcurrency": "7"}
    aws.stack.resources = set(DATA)
    aws.table_items = 1
    aws.projects = [{"id": "prj_1", "name": "theirs"}]
    aws.secrets["providersecret"] = '{"KEPT": "kept", "GATEWAY_KEY": "old"}'
    config = tmp_path / "myelin.toml"
    config.write_text(
        '[[models]]\nid = "a"\ndialect = "openai"\nbase_url = "https://a.example/v1"\napi_key_env = "GATEWAY_KEY"\n'
        '[[models]]\nid = "b"\ndialect = "groq"\n'
    )
    printed = run(f"--config={config}", "--replace-keys", GATEWAY_KEY="new", OPENAI_API_KEY="unused")
    assert aws.stack.history == ["update without rollback"]
    assert aws.stack.parameters["LiveConcurrency"] == "7"
    assert aws.config == config.read_text()
    assert json.loads(aws.secrets["providersecret"]) == {"KEPT": "kept", "GATEWAY_KEY": "new"}
    assert "GROQ_API_KEY is missing" in printed
    assert aws.keys == [] and not (tmp_path / "key.env").exists()


@pytest.mark.parametrize(
    ("status", "becomes", "history"),
    [
        ("REVIEW_IN_PROGRESS", None, ["create without rollback"]),
        ("ROLLBACK_IN_PROGRESS", "ROLLBACK_COMPLETE", ["delete", "create without rollback"]),
        ("UPDATE_ROLLBACK_IN_PROGRESS", "UPDATE_ROLLBACK_COMPLETE", ["update"]),
    ],
)
def test_a_run_goes_on_from_an_interrupted_one_and_explains_only_its_own_failure(aws, run, status, becomes, history):
    aws.stack.failures = {"Table": "An earlier failure."}
    aws.stack.execute_change_set({})
    aws.stack.history.clear()
    aws.stack.status = status
    aws.stack.becomes = becomes
    aws.stack.parameters = OURS if becomes else {}
    aws.stack.failures = {"SandboxEgress": "Availability zone use1-az1 is not available for compute type MicroVm"}
    cause = run(status=1).partition("error: The deployment failed.")[2]
    assert aws.stack.history == history
    assert "--parameter SandboxZoneIds=" in cause and "earlier" not in cause


@pytest.mark.parametrize(
    ("status", "parameters", "remedy"),
    [
        ("ROLLBACK_FAILED", OURS, "may hold data"),
        ("UPDATE_ROLLBACK_FAILED", OURS, "continue-update-rollback"),
        ("ROLLBACK_COMPLETE", {"Other": "stack"}, "is not Myelin's"),
    ],
)
def test_a_stack_that_needs_a_person_is_left_alone(aws, run, status, parameters, remedy):
    aws.stack.status = status
    aws.stack.parameters = parameters
    aws.stack.resources = set(DATA)
    aws.table_items = 1
    assert remedy in run(status=1)
    assert aws.stack.history == []


def test_declining_a_change_stores_no_key_either(aws, run):
    aws.stack.status = "UPDATE_COMPLETE"
    aws.stack.parameters = OURS
    printed = run("--env=prod", "--stack-name=myelin-dev", status=1, DEEPSEEK_API_KEY=PROVIDER_KEY)
    assert "Nothing was deployed." in printed
    assert (aws.stack.history, aws.config, aws.secrets["providersecret"]) == ([], "", "{}")


def test_all_problems_are_reported_together_before_anything_is_changed(aws, run, binaries, tmp_path):
    aws.quotas["L-CD1C0CC4"] = 4
    aws.vpcs = 5
    (binaries / "myelin-worker").write_text("not a program")
    (tmp_path / "bad.toml").write_text("[limits]\nmax_stepz = 3\n")
    given = ("Sandbx=off", "WorkerMemory=64", "SandboxMemory=8192", "LiveConcurrency=5", "DomainName=a.example")
    printed = run(f"--config={tmp_path}/bad.toml", *(f"--parameter={each}" for each in given), status=1)
    expected = [
        "no parameter Sandbx",
        "WorkerMemory is '64'",
        "max_stepz",
        "Lower LiveConcurrency",
        "Lower SandboxMemory",
        "VPCs per Region",
        "DomainName needs CertificateArn",
        "myelin-worker for arm64",
    ]
    assert lacking(printed, *expected) == []
    assert printed.count("\nerror: ") == len(expected)
    assert aws.stack.status is None


def test_a_missing_region_and_missing_or_refused_credentials_have_their_remedies(aws, run):
    printed = run(status=1, AWS_DEFAULT_REGION="", AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY="")
    assert lacking(printed, "Pass --region", "aws sso login") == []
    aws.refused = {"sts"}
    assert "aws sso login" in run(status=1)


def test_check_changes_nothing_and_passes_where_quotas_may_not_be_read(aws, run):
    aws.refused = {"servicequotas"}
    assert lacking(run("--check"), "was not checked", "The checks passed.") == []
    assert aws.stack.status is None
