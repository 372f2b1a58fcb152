"""The sandbox's image, as far as it can be tried without Docker.

Its packages are resolved for arm64. Its Dockerfile's steps run on this machine's processor, in a chroot of Debian 12
that has the suite's own Python in the place of the base image's.
"""

import io
import os
import re
import shlex
import shutil
import ssl
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from deploy import image
from harness.environment import ROOT, binary

pytestmark = pytest.mark.timeout(1800)

BASE = "python:3.13-slim-bookworm"
# What that image adds to Debian for Python's sake.
BASE_PACKAGES = "ca-certificates netbase tzdata libexpat1 libffi8 libncursesw6 libreadline8 libsqlite3-0 libssl3"
PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
# The guest isolates nothing itself, so it gets no part of this machine's network or processes.
AS_AGENT_IN_SANDBOX = (
    "setpriv --reuid=1000 --regid=1000 --clear-groups "
    'bwrap --unshare-all --die-with-parent --bind "$1" / --proc /proc --dev /dev --chdir /workspace'
)
TRIAL = Path(__file__).with_name("trial.py")


def mmdebstrap(*flags):
    # Without a mirror it takes Debian's own, with updates and security, as the base image does.
    command = ["mmdebstrap", "--variant=minbase", *flags, "bookworm", "/dev/null"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def test_the_system_packages_resolve_for_arm64():
    names = re.findall(r"(?m)^[^#\s]+", (ROOT / "infra/guest/system-packages.txt").read_text())
    flags = ("--simulate", "--verbose", "--architectures=arm64", "--skip=check/qemu")
    planned = mmdebstrap(*flags, f"--include={' '.join(names)}")
    assert [name for name in names if not re.search(rf"(?m)^Inst {re.escape(name)} .*\[(arm64|all)\]", planned)] == []


def test_the_python_packages_have_wheels_for_arm64():
    platform = ["--python-version=3.13", "--python-platform=aarch64-manylinux_2_36", "--only-binary=:all:"]
    resolve = ["uv", "pip", "compile", "--quiet", "--no-python-downloads", f"--python={sys.executable}"]
    subprocess.run([*resolve, *platform, ROOT / "infra/guest/python-packages.txt"], check=True)


def copy_python(to):
    """Like the base image's, it has no packages and no bytecode."""
    source = Path(sys.base_prefix)
    left_out = shutil.ignore_patterns("site-packages", "__pycache__", "test", "*.a", "EXTERNALLY-MANAGED")
    shutil.copytree(source / "lib", to / "lib", symlinks=True, ignore=left_out)
    (to / "bin").mkdir()
    shutil.copy(source / "bin/python3.13", to / "bin/python3")


def as_shell(dockerfile):
    """A script that does each instruction to the root folder in `$1`, from the build's context."""
    user = "root"
    for line in re.findall(r"(?m)^[A-Z].*", dockerfile.replace("\\\n", "")):
        instruction, _, rest = line.partition(" ")
        match instruction:
            case "FROM":
                assert rest.endswith(f"/{BASE}"), "the chroot imitates another base image"
            case "COPY":
                *sources, target = rest.split()
                yield f'mkdir -p "$1"{target.rpartition("/")[0]}; cp {" ".join(sources)} "$1"{target}'
            case "USER":
                user = rest
            case "RUN":
                yield f'chroot --userspec={user}:{user} "$1" env -i PATH={PATH} $REACH /bin/sh -c {shlex.quote(rest)}'
            case _:
                assert instruction in ("WORKDIR", "EXPOSE", "ENTRYPOINT", "CMD"), f"{instruction} is not imitated"


def test_the_dockerfiles_steps_give_a_guest_that_passes_its_hooks_and_tools_that_work(tmp_path):
    zipfile.ZipFile(io.BytesIO(image.archive(binary("myelin-guest").read_bytes()))).extractall(tmp_path)
    copy_python(tmp_path / "python")
    shutil.copy(TRIAL, tmp_path)
    shutil.copy(ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt", tmp_path / "roots.pem")
    # The build reaches the registries as this machine does.
    reach = [f"{name}={value}" for name, value in os.environ.items() if re.match("(?i).*_proxy|PIP_INDEX_URL", name)]
    steps = [
        f"set -eu; cd {shlex.quote(str(tmp_path))}",
        f"REACH={shlex.quote(' '.join([*reach, 'PIP_CERT=/opt/roots.pem']))}",
        'cp -R python/. "$1"/usr/local; cp roots.pem trial.py "$1"/opt',
        """chroot "$1" sh -c 'ldconfig && /usr/local/bin/python3 -B -m ensurepip --default-pip'""",
        *as_shell((tmp_path / "Dockerfile").read_text()),
        f"{AS_AGENT_IN_SANDBOX} env -i PATH={PATH} HOME=/tmp LANG=C.UTF-8 python3 /opt/trial.py",
        'du -sxm "$1"',
    ]
    (tmp_path / "build.sh").write_text("\n".join(steps))
    hook = f'--customize-hook=sh {shlex.quote(str(tmp_path))}/build.sh "$1"'
    print(mmdebstrap(f"--include={BASE_PACKAGES}", "--dpkgopt=force-unsafe-io", hook)[-2000:])
