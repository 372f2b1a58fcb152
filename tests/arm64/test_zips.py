"""The very zips that the deploy script uploads, run under qemu on the LocalStack set-up.

`$MYELIN_ARM64_DIR` holds what `cargo lambda build --arm64` made.
"""

import io
import os
import re
import subprocess
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from deploy import build
from harness.account import MockAccount
from harness.client import ok
from harness.deploying import run_deploy, sam_environment
from harness.environment import ROOT, binary
from harness.localstack import LocalStackEnvironment
from harness.receiver import Receiver
from harness.replies import bash
from harness.sse import whole

pytestmark = pytest.mark.timeout(900)

PREFIX = (ROOT / ".tools/conda/qemu-execve-aarch64").resolve()
QEMU = PREFIX / "bin/qemu-execve-aarch64"
SYSROOT = PREFIX / "aarch64-conda-linux-gnu/sysroot"
LAMBDAS_ZIP_LIMIT = 250 * 2**20
# qemu's own memory counts as the function's.
ROOMY = [f"--parameter={name}Memory=2048" for name in ("Worker", "Sessions", "Api", "Stream", "Background")]


@pytest.fixture(scope="module")
def uploaded(tmp_path_factory):
    """Each package's zip, as a deployment puts it in S3."""
    home = tmp_path_factory.mktemp("deployer")
    flags = [f"--binaries={os.environ['MYELIN_ARM64_DIR']}", f"--key-file={home}/key.env", "--keep-config"]
    with closing(MockAccount()) as aws:
        run_deploy(sam_environment(home, aws.url), *flags)
    (template,) = [content for key, content in aws.objects.items() if key.endswith(".template")]
    packaged = yaml.load(template, yaml.BaseLoader)["Resources"]
    source = yaml.load((ROOT / "infra/template.yaml").read_text(), yaml.BaseLoader)["Resources"]
    uris = {
        Path(resource["Properties"]["CodeUri"]).name: packaged[name]["Properties"]["CodeUri"]
        for name, resource in source.items()
        if resource["Type"] == "AWS::Serverless::Function"
    }
    uris[build.GUEST] = aws.stack.parameters["SandboxImageUri"]
    return {
        package: zipfile.ZipFile(io.BytesIO(aws.objects[uri.removeprefix("s3:/")])) for package, uri in uris.items()
    }


def write_program(path, content):
    path.write_bytes(content)
    path.chmod(0o755)


def with_its_emulator(guest):
    """One file, which is all that a stand-in MicroVM is given. It unpacks the guest, qemu and their libraries."""
    linked = subprocess.check_output(["ldd", QEMU], text=True)
    own = [Path(os.path.normpath(path)) for path in re.findall(rf"=> ({re.escape(str(PREFIX))}\S+)", linked)]
    libraries = [
        path for name in ("ld-linux*", "lib[cm]", "libdl", "libpthread") for path in SYSROOT.glob(f"lib/{name}.so.*")
    ]
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for path in (QEMU, *own, *libraries):
            archive.add(path, path.relative_to(PREFIX))
        archive.add(guest, "guest")
    qemu = f"/run/vm/{QEMU.relative_to(PREFIX)} -L /run/vm/{SYSROOT.relative_to(PREFIX)} -E LD_LIBRARY_PATH=/lib"
    return (
        f'#!/bin/sh\ntail -n +4 "$0" | tar -xC /run/vm\nexec {qemu} /run/vm/guest "$@"\n'.encode() + packed.getvalue()
    )


@pytest.fixture(scope="module")
def cloud(uploaded, tmp_path_factory, config):
    unpacked = tmp_path_factory.mktemp("unpacked")
    wrappers = tmp_path_factory.mktemp("wrappers")
    # The table is served by this machine's own command line.
    (wrappers / "myelin").symlink_to(binary("myelin"))
    for package, archive in uploaded.items():
        program = unpacked / package
        write_program(program, archive.read(build.GUEST if package == build.GUEST else "bootstrap"))
        assert build.architecture_of(program) == "arm64"
        script = f'#!/bin/sh\nexec "{QEMU}" -L "{SYSROOT}" "{program}" "$@"\n'.encode()
        write_program(wrappers / package, with_its_emulator(program) if package == build.GUEST else script)
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("cloud"), ["--sandbox=microvm", *ROOMY])) as deployment:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MYELIN_BIN_DIR", str(wrappers))
            deployment.start(config)
        yield deployment


def test_each_zip_is_one_that_lambda_can_start(uploaded):
    for package in build.FUNCTIONS:
        (entry,) = uploaded[package].infolist()
        assert entry.filename == "bootstrap" and entry.file_size < LAMBDAS_ZIP_LIMIT
        assert entry.external_attr >> 16 & 0o005 == 0o005, "Lambda's user may not run it"


def test_queued_and_live_turns_run_commands_in_the_guest(cloud, new_project, model):
    api = new_project(cloud)
    with Receiver() as receiver:
        ok(api.post("/v1/webhooks", json={"url": receiver.url}), 201)
        session = api.create_session()
        model.reply(bash("echo $((6 * 7)) | tee outputs/answer.txt"))
        turn = api.run_turn(session)
        assert (turn.results[0]["content"], turn.answer) == ("42\n", "Done.")
        assert api.download(turn.of("agent.file")[0]["file"]["id"]) == b"42\n"
        receiver.wait_for(1)

    model.reply(bash("cat outputs/answer.txt"))
    with api.send_live(session) as stream:
        events = whole(stream)
    assert [event["content"] for event in events if event["type"] == "agent.tool_result"] == ["42\n"]
    assert events[-1]["type"] == "turn.completed"


def test_every_other_function_answers(cloud, new_project):
    api = new_project(cloud)
    for path in ("/console/", "/jobs", "/openai/v1/models", f"/v1/sessions/{api.create_session()}/events"):
        assert api.get(path).status_code == 200, path
    assert b"error" not in cloud.invoke("sweeper", {})
    assert b"error" not in cloud.invoke("watchdog", {"Records": []})
