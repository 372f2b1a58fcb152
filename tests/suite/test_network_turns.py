"""A network belongs to a turn and to the worker that holds it: its traffic, its waits and its hand-offs."""

import secrets
import threading

import pytest

from harness.agent import LOOKUP, Agent
from harness.internet.hosts import Reply
from harness.internet.sites import guarded, page
from harness.internet.wiring import ONLINE, add_credential, network_note, reaching
from harness.parallel import Latch
from harness.replies import Gate, bash, tool
from harness.waiting import PATIENCE

HANDS_OFF = {"handoff_after_seconds": 0}
OVER_HALF = 600 << 10
"""Of the mebibyte that `metered` allows."""


@pytest.fixture
def store(hosts):
    return hosts.add(
        "store", lambda request: Reply(b"" if request.body else b"x" * OVER_HALF, {"Content-Type": "text/plain"})
    )


@pytest.fixture
def metered(deploy_online, config, new_project, model, store):
    def make(**limits):
        api = new_project(deploy_online(config.but(sandbox={"traffic_mib": 1}, limits=limits)), **ONLINE)
        return Agent(api, model, sandbox=reaching(store), tools=[LOOKUP])

    return make


def download(host, scheme="https"):
    return bash(f"curl -fsS -o /dev/null {scheme}://{host}/")


def failures(results):
    return [result["is_error"] for result in results]


def test_all_of_a_turns_traffic_counts_and_the_next_turn_starts_afresh(metered, store):
    agent = metered()
    kinds = [
        lambda: download(store),
        lambda: download(store, "http"),
        lambda: bash(f"head -c {OVER_HALF} /dev/zero | curl -fsS --data-binary @- https://{store}/"),
        lambda: tool("web_fetch", {"url": f"https://{store}/"}),
    ]
    for kind in kinds:
        within, across, beyond, fetched = agent.results(kind(), download(store), download(store), kinds[-1]())
        assert failures([within, across, beyond, fetched]) == [False, True, True, True]
        for said in (network_note(across), network_note(beyond), fetched["content"]):
            assert "traffic" in said and "1 MiB" in said


def test_traffic_is_counted_across_hand_offs(metered, model, store):
    model.reply(download(store))
    assert failures(metered(**HANDS_OFF).results(download(store))) == [False, True]


def test_traffic_is_counted_across_a_wait(metered, model, store):
    agent, asked = metered(), tool("lookup")
    model.reply(download(store))
    assert agent.turn(asked).end["type"] == "turn.waiting"
    model.reply(download(store))
    agent.answer(asked, "Found.")
    assert failures(agent.finish().results) == [False, False, True]


@pytest.mark.parametrize("pause", ["wait", "end"])
def test_a_process_has_a_network_only_while_a_worker_holds_the_turn(
    deploy_lasting, config, new_project, model, hosts, pause
):
    hung_up = threading.Event()

    def endless():
        try:
            while not hosts.closed.wait(0.02):
                yield b"."
        finally:
            hung_up.set()

    host = hosts.add("feed", lambda request: Reply(endless() if request.path == "/endless" else request.path.encode()))
    api = new_project(deploy_lasting(config), **ONLINE)
    agent = Agent(api, model, sandbox=reaching(host, keep_processes=pause == "end"), tools=[LOOKUP])
    alone, tried, asked = Latch(), Latch(), tool("lookup")
    life = [
        f"curl -sN https://{host}/endless > /tmp/feed",
        alone.wait,
        f"curl -fsm 2 https://{host}/alone",
        tried.wait,
        f"curl -fsS https://{host}/again",
        "touch /tmp/done",
    ]
    start = bash(f"({'; '.join(life)}) &>/tmp/said & until [ -s /tmp/feed ]; do sleep 0.02; done", timeout_seconds=30)
    model.reply(start)
    first = agent.turn(asked if pause == "wait" else bash("true"))
    assert first.end["type"] == {"wait": "turn.waiting", "end": "turn.completed"}[pause]
    assert hung_up.wait(PATIENCE), "a connection outlived its worker's part of the turn"
    alone.release()
    tried.wait_running()

    running = Latch()
    model.reply(bash(f"{running.wait}; until [ -e /tmp/done ]; do sleep 0.02; done; cat /tmp/said", timeout_seconds=30))
    agent.answer(asked, "Found.") if pause == "wait" else api.send_message(agent.id)
    running.wait_running()
    tried.release()
    running.release()
    assert agent.finish().results[-1]["content"].splitlines()[0] == "/again"
    assert [request.path for request in hosts.requests] == ["/endless", "/again"]


def test_a_process_that_outlives_a_hand_off_still_trusts_the_sandboxs_authority(
    deploy_lasting, config, new_project, model, hosts
):
    value = f"Bearer {secrets.token_hex(16)}"
    host = hosts.add("private", guarded(page("Let in."), value))
    api = new_project(deploy_lasting(config.but(limits=HANDS_OFF)), **ONLINE)
    agent = Agent(api, model, sandbox=reaching(host, credentials=[add_credential(api, host, value)]))
    # It reads the roots once, and then fetches whenever it is asked to.
    daemon = f"""
import pathlib, ssl, urllib.request
context = ssl.create_default_context()
while pathlib.Path("/tmp/ask").read_text():
    try:
        said = urllib.request.urlopen("https://{host}/", context=context).read().decode()
    except OSError as error:
        said = repr(error)
    pathlib.Path("/tmp/answer").write_text(said)
"""
    ask = "echo now > /tmp/ask; cat /tmp/answer"
    model.reply(bash(f"mkfifo /tmp/ask /tmp/answer; python3 -c '{daemon}' &>/dev/null & {ask}", timeout_seconds=30))
    model.reply(bash(ask, timeout_seconds=30))
    results = agent.results(bash(ask, timeout_seconds=30))
    assert [result["content"].strip() for result in results] == ["Let in."] * 3


@pytest.mark.lambda_only
def test_the_tunnel_is_opened_again_when_the_platform_breaks_it(deploy_lasting, config, new_project, model, hosts):
    host, cloud = hosts.add("docs", page("Hello")), deploy_lasting(config)
    agent = Agent(new_project(cloud, **ONLINE), model, sandbox=reaching(host))
    gate = Gate()
    model.reply(bash(f"curl -sS https://{host}/"))
    agent.start(gate, bash(f"curl -sS https://{host}/"))
    gate.wait_reached()
    machine = cloud.control("GET", "/microvms").json()["machines"][-1]
    cloud.control("POST", f"/microvms/{machine['microvmId']}/suspend")
    gate.release()
    assert [result["content"].strip() for result in agent.finish().results] == ["Hello"] * 2
