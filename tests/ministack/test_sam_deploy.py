"""The deploy script and a real `sam deploy`, to MiniStack. docs/local-testing.md says what it cannot emulate."""

import os
import re
import signal
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest

from deploy import sizing
from harness.client import Admin, ok
from harness.environment import ROOT, binary
from harness.serve import bare_environment
from harness.waiting import PATIENCE, until

pytestmark = pytest.mark.timeout(1200)


@pytest.fixture
def ministack(tmp_path):
    subprocess.run([ROOT / "scripts/venv.sh", "ministack", "tests/ministack/requirements.txt"], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    variables = bare_environment(tmp_path) | {
        "AWS_ENDPOINT_URL": url,
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "GATEWAY_PORT": str(port),
        "IOT_MTLS_ENABLED": "0",
        "SFTP_ENABLED": "0",
        # It must neither use nor tidy up a Docker engine that happens to be here.
        "DOCKER_HOST": f"unix://{tmp_path}/no-docker",
        "TMPDIR": str(tmp_path),
    }
    with (tmp_path / "ministack.log").open("wb") as log:
        command = [ROOT / ".tools/ministack/bin/ministack"]
        process = subprocess.Popen(command, env=variables, cwd=tmp_path, stdout=log, stderr=log, start_new_session=True)

    def listening():
        assert process.poll() is None, (tmp_path / "ministack.log").read_text()
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listening, "MiniStack to listen")
        yield url
    finally:
        process.terminate()
        process.wait(PATIENCE)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def deploy(endpoint, *flags):
    """Returns what the script printed."""
    command = [ROOT / "scripts/deploy.sh", "--env=localstack", f"--binaries={binary('myelin').parent}", *flags]
    # MiniStack's quota ignores reservations, so derived values would move, and an update would undo fill_gaps.py.
    command += [f"--parameter={name}=10" for name in sizing.RESERVED | sizing.QUEUED]
    done = subprocess.run(command, env=os.environ | {"AWS_ENDPOINT_URL": endpoint}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_a_deployed_stack_completes_a_turn(ministack, tmp_path):
    deploy(ministack, "--keep-config")
    subprocess.run(
        [ROOT / ".tools/ministack/bin/python", ROOT / "tests/ministack/fill_gaps.py"],
        env=bare_environment(tmp_path) | {"AWS_ENDPOINT_URL": ministack, "AWS_DEFAULT_REGION": "us-east-1"},
        check=True,
    )
    config = tmp_path / "myelin.toml"
    config.write_text('[[models]]\nid = "pushed"\napi = "scripted"\n')
    printed = deploy(ministack, f"--config={config}")

    url = re.search(r"MYELIN_API=(\S+)/v1", printed)[1]
    secret = httpx.post(
        ministack,
        headers={"X-Amz-Target": "secretsmanager.GetSecretValue", "Content-Type": "application/x-amz-json-1.1"},
        json={"SecretId": re.search(r"--secret-id (\S+)\)", printed)[1]},
        trust_env=False,
    )
    with Admin(url, ok(secret)["SecretString"]) as admin, admin.create_project() as api:
        session = api.create_session("pushed")
        api.send_message(session, "Hello")
        assert api.settled(session)["status"] == "COMPLETE"
        answers = [event["content"] for event in api.events(session) if event["type"] == "agent.message"]
        assert answers == ["Scripted reply 1: Hello"]
        assert api.download(api.upload("note.txt", b"Text")["id"]) == b"Text"
