"""What programs take for granted on an ordinary machine is there in the sandbox."""

import io
import zipfile

import pytest

from harness.agent import Agent

EXPECTED = {
    "whoami": "agent",
    "id -gn >/dev/null && echo named": "named",
    "echo ~ ~agent": "/tmp /tmp",
    "getent ahosts localhost | grep -om1 127.0.0.1": "127.0.0.1",
    "getent hosts $HOSTNAME >/dev/null && echo resolves": "resolves",
    """perl -MIO::Socket::INET -e 'print IO::Socket::INET->new(LocalAddr => "localhost")->sockhost'""": "127.0.0.1",
    "mkdir -p ~/.local/bin; ln -s /bin/bash ~/.local/bin/mine; command -v mine": "/tmp/.local/bin/mine",
}


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def require(agent, program):
    """A local sandbox has the host's programs."""
    if agent.shell(f"command -v {program} || echo absent") == "absent":
        pytest.skip(f"the sandbox has no {program}")


@pytest.mark.parametrize("command", EXPECTED)
def test_the_user_the_host_and_the_home_are_known(agent, command):
    assert agent.shell(command) == EXPECTED[command]


def test_git_commits_with_no_identity_set_and_with_a_repositorys_own(agent):
    require(agent, "git")
    commit = "git commit -q --allow-empty -m Change && git log -1 --format=%an"
    assert agent.shell(f"git init -q 2>/dev/null && {commit}")
    assert agent.fork().shell(f"git config user.name Ada && {commit}") == "Ada"


def wheel():
    """A package whose program `greet` prints a word."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("greet.py", "def main(): print('hello')\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"greet-1.dist-info/{name}", text)
    return content.getvalue()


def test_pip_installs_a_program_onto_the_path_or_into_a_virtual_environment(agent, api):
    require(agent, "pip")
    install = "install -q --no-index inputs/*.whl >/dev/null"
    files = [api.upload("greet-1-py3-none-any.whl", wheel())["id"]]
    found = agent.shell(f"pip {install} && command -v greet && greet", files=files)
    assert found.splitlines()[-2:] == ["/tmp/.local/bin/greet", "hello"]
    # This one borrows the system's pip, since not every system can give a virtual environment its own.
    create = "python3 -m venv --without-pip --system-site-packages /tmp/v"
    found = agent.shell(f"{create} && /tmp/v/bin/python -m pip {install} --ignore-installed && /tmp/v/bin/greet")
    assert found.splitlines()[-1] == "hello"


def test_npm_installs_a_program_onto_the_path(agent):
    require(agent, "npm")
    package = """mkdir p; echo '{"name": "greet", "version": "1.0.0", "bin": "run"}' > p/package.json
        printf '#!/bin/sh\\necho hello' > p/run"""
    found = agent.shell(f"{package}; npm install -g --offline --silent ./p && command -v greet && greet")
    assert found.split() == ["/tmp/.local/bin/greet", "hello"]
