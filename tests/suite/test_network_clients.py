"""pip, npm, cargo, git and curl work in the sandbox with no set-up beyond the name of the test's index."""

import secrets

import pytest

from harness.agent import Agent
from harness.internet.git import Repository
from harness.internet.indexes import cargo_registry, npm_registry, python_index
from harness.internet.sites import guarded, page
from harness.internet.wiring import add_credential, network_note, reaching
from harness.replies import bash

GREETER = "def main():\n    print('Hello from Python')\n"


@pytest.fixture(params=["public", "private"])
def client_of(request, online, model, hosts):
    """Serves a site, and gives an agent and the host. A private one is seen under the sandbox's own authority."""

    def make(site):
        if request.param == "public":
            host, credentials = hosts.add("index", site), []
        else:
            value = f"Bearer {secrets.token_hex(16)}"
            host = hosts.add("index", guarded(site, value))
            credentials = [add_credential(online, host, value)]
        return Agent(online, model, sandbox=reaching(host, credentials=credentials)), host

    return make


def test_pip_installs_a_module_and_its_command(client_of):
    agent, host = client_of(python_index("greeter", GREETER))
    install = f"pip install -q --index-url https://{host}/simple greeter"
    said = agent.shell(f"{install} && greeter && python3 -c 'import greeter; greeter.main()'")
    assert said.splitlines()[-2:] == ["Hello from Python"] * 2


def test_pip_installs_into_a_virtual_environment(online, model, hosts):
    host = hosts.add("index", python_index("greeter", GREETER))
    install = f"python3 -m venv /tmp/own && /tmp/own/bin/pip install -q --index-url https://{host}/simple greeter"
    said = Agent(online, model, sandbox=reaching(host)).shell(f"{install} && /tmp/own/bin/greeter")
    assert said.splitlines()[-1] == "Hello from Python"


def test_npm_installs_into_a_project_and_globally(client_of):
    agent, host = client_of(npm_registry("greeter", "console.log('Hello from Node')"))
    install = f"npm install --silent --registry https://{host}/ greeter"
    said = agent.shell(f"{install} && node -e 'require(\"greeter\")' && {install} -g && greeter")
    assert said.splitlines() == ["Hello from Node"] * 2


def test_cargo_builds_with_a_crate_from_a_sparse_registry(client_of):
    agent, host = client_of(cargo_registry("greeter", 'pub fn greet() { println!("Hello from Rust") }'))
    steps = [
        f"export CARGO_REGISTRIES_OWN_INDEX=sparse+https://{host}/",
        "cargo new -q /tmp/app && cd /tmp/app",
        "echo 'fn main() { greeter::greet() }' > src/main.rs",
        "cargo add -q --registry own greeter",
        "cargo run -q",
    ]
    assert agent.shell(" && ".join(steps)) == "Hello from Rust"


def test_git_clones_and_pushes(client_of, tmp_path):
    origin = Repository(tmp_path / "notes", {"README": "Hello from git"})
    agent, host = client_of(origin)
    # Over a mebibyte, git sends a push in chunks.
    change = "head -c 1200K /dev/urandom > noise && git add . && git commit -qm 'Add noise'"
    said = agent.shell(f"git clone -q https://{host}/notes && cd notes && {change} && git push -q origin HEAD:noisy")
    assert origin.git("log", "--format=%s", "noisy") == b"Add noise\nStart\n", said


def test_curl_and_a_strict_python_trust_the_host(client_of):
    agent, host = client_of(page("Hello\n"))
    # Python verifies this strictly from 3.13 on.
    script = f"""
import ssl, urllib.request
context = ssl.create_default_context()
context.verify_flags |= ssl.VERIFY_X509_STRICT
print(urllib.request.urlopen("https://{host}/", context=context).read().decode())
"""
    assert agent.shell(f"curl -sS https://{host}/ && python3 -c '{script}'").split() == ["Hello"] * 2


def test_each_client_fails_on_a_refused_host_and_the_result_says_why(online, model, hosts):
    listed, other = hosts.add("listed", page("")), hosts.add("other", page(""))
    registry = f"CARGO_REGISTRIES_OWN_INDEX=sparse+https://{other}/ CARGO_NET_RETRY=0"
    commands = [
        f"pip install --retries 0 --index-url https://{other}/simple greeter",
        f"npm install --fetch-retries 0 --registry https://{other}/ greeter",
        f"cargo new -q /tmp/app && cd /tmp/app && {registry} cargo add --registry own greeter",
        f"git clone https://{other}/notes",
    ]
    for result in Agent(online, model, sandbox=reaching(listed)).results(*map(bash, commands)):
        assert result["is_error"] and other in network_note(result)
    hosts.assert_untouched()
