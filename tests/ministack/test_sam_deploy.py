"""The deploy script and a real `sam deploy`, to MiniStack. docs/local-testing.md says what it cannot emulate."""

import json
import os
import platform
import re
import shlex
import signal
import socket
import subprocess
import tarfile
from contextlib import suppress

import pytest

from deploy import build
from harness.client import Client, ok
from harness.config import CHAT, PROVIDER_KEY, PROVIDER_KEY_ENV
from harness.deploying import TOOLS, run_deploy, sam_environment
from harness.environment import ROOT, binary
from harness.replies import text
from harness.serve import bare_environment
from harness.waiting import PATIENCE, until

pytestmark = pytest.mark.timeout(1200)

PYTHON = ROOT / ".tools/ministack/bin/python"
HERE = ROOT / "tests/ministack"
FIXTURES = ROOT / "tests/fixtures"
ARCHITECTURE = "x86_64" if platform.machine() == "x86_64" else "arm64"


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


@pytest.fixture
def variables(ministack, tmp_path):
    return sam_environment(tmp_path, ministack)


@pytest.fixture
def deploy(variables, config, tmp_path):
    """Runs the script once, with the model server's key in its environment. Returns the stack's URL."""

    def run(status):
        (tmp_path / "myelin.toml").write_text(config.toml())
        flags = [f"--binaries={binary('myelin').parent}", f"--config={tmp_path}/myelin.toml"]
        flags += ["--env=localstack", f"--key-file={tmp_path}/key.env"]
        # The script tries the API again for a minute, which is time enough for this.
        with subprocess.Popen([PYTHON, HERE / "fill_gaps.py", status], env=variables) as filling:
            try:
                printed = run_deploy(variables | {PROVIDER_KEY_ENV: PROVIDER_KEY}, *flags)
                assert filling.wait(PATIENCE) == 0
            finally:
                filling.kill()
        assert PROVIDER_KEY not in printed
        return re.search(r"deployed at (\S+)", printed)[1]

    return run


def assert_answers(api, session, model):
    """MiniStack serves no streamed route, as the list of events is. So the stored answer is read in the next prompt."""
    answer = "The answer to keep."
    model.reply(text(answer))
    for _ in range(2):
        api.send_message(session, "Hello")
        assert api.settled(session)["status"] == "COMPLETE"
    assert answer in model.requests[-1].dump


def test_one_run_gives_a_key_that_completes_a_turn_with_the_providers_model(deploy, model, tmp_path):
    url = deploy("CREATE_COMPLETE")
    saved = dict(word.split("=", 1) for word in shlex.split((tmp_path / "key.env").read_text()) if word != "export")
    assert saved["MYELIN_API"] == f"{url}/v1"
    with Client(url, saved["MYELIN_KEY"]) as api:
        assert_answers(api, api.create_session(CHAT), model)
        assert api.download(api.upload("note.txt", b"Text")["id"]) == b"Text"


def create_first_release(variables, folder):
    """Its template, with today's binaries, which nothing calls before the update."""
    build.stage(binary("myelin").parent, folder, build.packages(ARCHITECTURE, "off"))
    (folder / "infra/template.yaml").write_bytes((FIXTURES / "stack-0.1.0.yaml").read_bytes())
    command = [TOOLS / "sam", "deploy", "--template-file=infra/template.yaml", "--stack-name=myelin-localstack"]
    command += ["--s3-bucket=first-release", "--capabilities=CAPABILITY_IAM"]
    command += ["--parameter-overrides", "Sandbox=off", f"Architecture={ARCHITECTURE}"]
    make_bucket = "import boto3; boto3.client('s3').create_bucket(Bucket='first-release')"
    subprocess.run([PYTHON, "-c", make_bucket], env=variables, check=True)
    subprocess.run(command, env=variables, cwd=folder, check=True)


def test_an_update_of_the_first_releases_stack_goes_on_with_its_data(deploy, variables, model, tmp_path):
    stored = FIXTURES / "format-1"
    facts = json.loads((stored / "facts.json").read_bytes())
    with tarfile.open(stored / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    create_first_release(variables, tmp_path)
    subprocess.run(
        [PYTHON, HERE / "load.py", stored / "table.jsonl", tmp_path / "data/objects"], env=variables, check=True
    )

    with Client(deploy("UPDATE_COMPLETE"), facts["key"]) as api:
        # Its port may be anybody's by now.
        (webhook,) = api.items("/v1/webhooks")
        ok(api.delete(f"/v1/webhooks/{webhook['id']}"), 204)
        session = facts["sessions"]["jobs"]
        assert_answers(api, session["id"], model)
        assert any(all(words in request.dump for words in session["remembers"]) for request in model.requests)
        (sales,) = [file for file in api.items("/v1/files") if file["filename"] == "sales.csv"]
        assert api.download(sales["id"]).startswith(b"region,amount")
