"""The most that the agent's own tools may bring in. `tests/infra/test_parallel_memory.py` has commands and images."""

import os

import pytest

from harness import media, users
from harness.bulk import MIB
from harness.client import ok
from harness.config import ROOMY, VISION
from harness.internet.sites import page
from harness.internet.wiring import ONLINE, add_credential, reaching
from harness.parallel import AT_ONCE
from harness.replies import bash, tool
from largest.bodies import END
from largest.routes import expect, queued

FETCH_BYTES = 20 * MIB
CONNECTIONS = 128


@pytest.fixture
def online(stack, gauge, internet, new_project):
    with internet.around(stack):
        yield new_project(stack, **ONLINE)


def assert_succeeds(sent, calls):
    expect(b"turn.completed", sent)
    assert (sent.count(b'"is_error":false'), sent.count(b'"is_error":true')) == (calls, 0)


PAGES = {
    "bytes": lambda: page(os.urandom(FETCH_BYTES), "application/zip"),
    "text that grows as UTF-8": lambda: page(b"\x80" * FETCH_BYTES, "text/plain; charset=windows-1252"),
    "dense HTML": lambda: page(("<div>" * 110 + "<a href=a>x</a>" * MIB)[:FETCH_BYTES], "text/html"),
}


@pytest.mark.parametrize("content", PAGES)
def test_eight_fetches_of_the_largest_page(gauge, online, model, hosts, content):
    host = hosts.add("www", PAGES[content]())
    session = online.create_session(ROOMY, sandbox=reaching(host))
    model.reply(
        *(tool("web_fetch", {"url": f"https://{host}/{number}/".ljust(8192, "x")}) for number in range(AT_ONCE))
    )
    with gauge.during("the turn"):
        assert_succeeds(queued(online, session), AT_ONCE)


def test_a_sandbox_downloads_on_all_of_its_connections(gauge, online, model, hosts):
    """Through tunnels, over plain HTTP, and from a host with 20 credentials, whose replies are searched for them."""
    plain, guarded = (hosts.add(name, page(bytes(MIB))) for name in ("plain", "guarded"))
    credentials = [add_credential(online, guarded, f"{number}".ljust(2000, "v"), f"X-{number}") for number in range(20)]
    session = online.create_session(ROOMY, sandbox=reaching(plain, guarded, credentials=credentials))
    crowd = f"curl --no-progress-meter -Z --parallel-immediate --parallel-max {CONNECTIONS}"
    origins = (f"https://{plain}", f"http://{plain}", f"https://{guarded}")
    model.reply(*(bash(f"{crowd} '{origin}/[1-{CONNECTIONS}]' | wc -c") for origin in origins))
    with gauge.during("the turn"):
        assert queued(online, session).count(f'"content":"{CONNECTIONS * MIB}\\n"'.encode()) == len(origins)


def test_a_message_with_20_of_the_largest_pdfs(gauge, api, model):
    content = media.pdf(padding=8 * MIB - 10_000)
    with gauge.during("the turn"):
        files = [ok(api.post(users.begin_upload(api, content + b" " * number)), 201)["id"] for number in range(20)]
        expect(b"turn.completed", queued(api, api.create_session(VISION[0]), files=files))
    assert model.requests[0].pdfs


def test_a_workspace_with_as_many_entries_as_it_may_have(gauge, api, model):
    """They are links, which take far less time to make than files."""
    session = api.create_session(ROOMY)
    link = """perl -e 'link "seed$ARGV[0]", "many/$ARGV[0]-$_" or die $! for 1..25_000'"""
    model.reply(bash(f"mkdir many; for n in {{1..18}}; do touch seed$n; {link} $n; done"))
    model.reply(bash("cd outputs; seq 25000 | xargs touch"))
    with gauge.during("the turn"):
        sent = queued(api, session, END)
        assert_succeeds(sent, 2)
        assert b"workspace_not_saved" not in sent
    with gauge.trying("its layers"):
        ok(api.get(f"/v1/sessions/{session}/workspace"))
    model.reply(bash("ls -U many | wc -l"))
    with gauge.during("a fork's turn"):
        fork = ok(api.post(f"/v1/sessions/{session}/fork", json={}), 201)["id"]
        expect(b'"content":"450000\\n"', queued(api, fork))
