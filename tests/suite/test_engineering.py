"""A coding agent's whole job, from a private repository to a patch, with a token that it never sees."""

import base64
import secrets
import subprocess
import sys

import pytest

from harness.agent import Agent, delivered, warnings
from harness.at_rest import everything_kept
from harness.conversation import told
from harness.internet.git import Repository
from harness.internet.indexes import python_index
from harness.internet.sites import echo, guarded
from harness.internet.wiring import ONLINE, add_credential, reaching
from harness.replies import bash, tool

SHOP = {
    ".gitignore": "vendor\n__pycache__\n",
    "shop.py": """\
from cents import show


def total(prices):
    return show(sum(prices[1:]))
""",
    "test_shop.py": """\
import unittest

import shop


class Total(unittest.TestCase):
    def test_every_price_counts(self):
        self.assertEqual(shop.total([150, 275]), "4.25")
""",
    "serve.py": """\
import http.server, importlib, shop


class Till(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(importlib.reload(shop).total([150, 275]).encode())


http.server.HTTPServer(("localhost", 8000), Till).serve_forever()
""",
}
CENTS = 'def show(cents):\n    return f"{cents / 100:.2f}"\n'
RUN_TESTS = "cd shop && python3 -m unittest"
ASK_SERVER = "curl -sS http://localhost:8000/"


def search_the_sandbox(*words):
    """Lists the files, environments and command lines that hold a word. The brackets keep it out of this command."""
    patterns = " ".join(f"-e '[{word[0]}]{word[1:]}'" for word in words)
    folders = "$(ls -d /* | grep -vxE '/(usr|s?bin|lib.*|opt|proc|sys|dev)') /dev/shm"
    return bash(f"grep -rlas -D skip {patterns} {folders} /proc/[0-9]*/{{environ,cmdline}}; true")


@pytest.mark.parametrize("sandbox", ["bubblewrap", pytest.param("microvm", marks=pytest.mark.lambda_only)])
def test_a_private_repository_is_cloned_fixed_and_delivered_as_a_patch(
    deploy_online, deploy_lasting, config, new_project, hosts, model, env_kind, tmp_path, sandbox
):
    deployment = (deploy_lasting if sandbox == "microvm" else deploy_online)(config)
    api = new_project(deployment, **ONLINE)
    token = f"token{secrets.token_hex(16)}"
    basic = base64.b64encode(f"robot:{token}".encode()).decode()
    origin = Repository(tmp_path / "shop", SHOP)
    forge = hosts.add("git", guarded(lambda r: echo(r) if r.path == "/me" else origin(r), f"Basic {basic}"))
    index = hosts.add("pypi", python_index("cents", CENTS))
    variables = {"PYTHONPATH": "/workspace/shop/vendor", "PIP_INDEX_URL": f"https://{index}/simple"}
    settings = reaching(forge, index, credentials=[add_credential(api, forge, f"Basic {basic}")], env=variables)
    agent = Agent(api, model, sandbox=settings, require_approval=["edit_file"])

    # The first turn fetches the code and its dependency, and finds the failure.
    cloned, installed, quoted, tested = agent.results(
        bash(f"git clone https://{forge}/shop"),
        bash("pip install --target shop/vendor cents"),
        bash(f"curl -fsS https://{forge}/me | tee me.json"),
        bash(RUN_TESTS),
    )
    assert [result for result in (cloned, installed, quoted) if result["is_error"]] == []
    assert '"authorization": "***' in quoted["content"]
    assert tested["is_error"] and "'2.75' != '4.25'" in tested["content"]

    # The second starts a server, and waits for leave to make the fix.
    start = f"cd shop; python3 serve.py &>/tmp/log & until {ASK_SERVER} 2>/dev/null; do sleep 0.05; done"
    fix = tool("edit_file", {"path": "shop/shop.py", "old_text": "prices[1:]", "new_text": "prices"})
    model.reply(bash(start, timeout_seconds=30))
    assert agent.turn(fix).end["type"] == "turn.waiting"
    model.reply(bash(ASK_SERVER), search_the_sandbox(token, basic))
    agent.decide(fix, True)
    second = agent.finish()
    assert (second.answer, warnings(second)) == ("Done.", [])
    before, edited, after, found = second.results
    assert (before["content"].strip(), edited["is_error"]) == ("2.75", False)
    if after["is_error"] and (env_kind, sandbox) == ("localstack", "bubblewrap"):
        # There a sandbox is one process's own, and another process may have got the approval.
        assert "background processes" in told(model.requests[-1])
    else:
        assert after["content"].strip() == "4.25"
    assert "/" not in found["content"]

    deployment.kill_worker()
    if sandbox == "microvm":
        machine = deployment.control("GET", "/microvms").json()["machines"][-1]
        deployment.control("POST", f"/microvms/{machine['microvmId']}/terminate")

    # The third, in a new sandbox, catches up with the origin and delivers.
    origin.git("commit", "--allow-empty", "--message=Meanwhile")
    publish = (
        "git commit -qam 'Count every price' && git pull -q --rebase && git format-patch -o ../outputs origin/main"
    )
    third = agent.turn(
        bash(f"test ! -e /tmp/log && {RUN_TESTS}"),
        bash(f"cd shop && {publish} && git log --format=%s"),
        search_the_sandbox(token, basic),
        search_the_sandbox("shop/vendor", "def total"),
    )
    assert (third.answer, warnings(third)) == ("Done.", [])
    tested, published, found, control = third.results
    assert not tested["is_error"] and "Ran 1 test" in tested["content"]
    assert "Count every price\nMeanwhile\nStart" in published["content"]
    assert "/" not in found["content"]
    assert "/workspace/shop/shop.py" in control["content"] and "/environ" in control["content"]

    (patch,) = delivered(api, third).values()
    origin.git("am", stdin=patch)
    (origin.folder / "cents.py").write_text(CENTS)
    subprocess.run([sys.executable, "-m", "unittest"], cwd=origin.folder, check=True)

    assert hosts.resolver.lookups == {forge, index}
    assert {request.headers["Authorization"] for request in hosts.requests_to(index)} == {None}
    shown = [api.events(agent.id), api.session(agent.id), api.items("/v1/credentials")]
    places = everything_kept(deployment, agent.id) | {
        "replies of the API": str(shown).encode(),
        "prompts": "".join(request.dump for request in model.requests).encode(),
        "the patch": patch,
    }
    assert [place for place, content in places.items() if token.encode() in content or basic.encode() in content] == []
    assert any(agent.id.encode() in content for place, content in places.items() if "myelin.db" in place)
