"""The template's defaults work within a new account's quotas: 10 functions at once, and 8 GB of MicroVMs."""

import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harness.client import Turn
from harness.config import SCRIPTED
from harness.console import browser, page, replies, send, sign_in  # noqa: F401
from harness.localstack import LocalStackEnvironment
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

QUOTAS = {"functions": 10, "microvm_mib": 8192}
SHARES = {"Live": 0, "Worker": 2, "Takeover": 2, "Watchdog": 2, "Webhook": 2}
"""What the deploy command gives out of that quota."""
HOUR = 3600
SESSIONS = 100
TOGETHER = 4


@pytest.fixture(scope="module")
def deployment(env_kind, tmp_path_factory, config):
    if env_kind != "localstack":
        pytest.skip("needs a LocalStack set-up of its own")
    flags = ["--sandbox=microvm", *(f"--parameter={name}Concurrency={share}" for name, share in SHARES.items())]
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("account"), flags)) as deployment:
        deployment.start(config)
        yield deployment


@pytest.fixture
def cloud(deployment):
    """With no VM left from another test."""
    pass_time(deployment, 8 * HOUR)
    deployment.control("PUT", "/quotas", json=QUOTAS)
    return deployment


def pass_time(cloud, seconds):
    cloud.control("POST", "/microvms/clock", json={"seconds": seconds})


def refused(cloud):
    return cloud.control("GET", "/quotas").json()


def run_an_hour(cloud, api):
    """Sessions of one command each, spread evenly. Stops at a launch that the quota refuses. Returns their ids."""
    sessions = []
    while len(sessions) < SESSIONS:
        began = time.monotonic()
        for _ in range(TOGETHER):
            sessions.append(api.create_session(SCRIPTED))
            api.send_message(sessions[-1], f"/bash echo {sessions[-1]} | tee note")
        for session in sessions[-TOGETHER:]:
            until(lambda id=session: refused(cloud)["launches"] or api.session(id)["status"] != "RUNNING", "its turn")
        if refused(cloud)["launches"]:
            break
        pass_time(cloud, HOUR * TOGETHER / SESSIONS - (time.monotonic() - began))
    return sessions


def assert_completed(api, sessions):
    for session in sessions:
        turn = Turn(api.events(session))
        assert turn.end["type"] == "turn.completed", turn.end
        assert [result["content"].strip() for result in turn.results] == [session]


def test_the_console_loads_and_chats(cloud, new_project, page):  # noqa: F811
    before = cloud.function("console")["invocations"]
    sign_in(page, new_project(cloud))
    send(page, "Hello")
    expect(replies(page)).to_have_text(["Done."])
    assert refused(cloud)["invocations"] == 0
    # The stand-in's HTTP/1.1 holds a browser to six requests at once. Over HTTP/2, all of these may come together.
    assert cloud.function("console")["invocations"] - before <= QUOTAS["functions"] // 2


def test_a_hundred_sessions_with_tools_complete_in_an_hour(cloud, new_project):
    api = new_project(cloud)
    sessions = run_an_hour(cloud, api)
    assert (len(sessions), refused(cloud)["launches"]) == (SESSIONS, 0)
    assert_completed(api, sessions)


def test_with_an_hour_of_suspension_the_seventeenth_waits_until_a_vm_ends(cloud, new_project):
    api = new_project(cloud)
    variables = cloud.function("worker")["variables"] | {"MYELIN_MICROVM_SUSPENDED_MINUTES": "60"}
    with cloud.changed("worker", variables=variables):
        sessions = run_an_hour(cloud, api)
        statuses = [api.session(session)["status"] for session in sessions]
        assert statuses == ["COMPLETE"] * 16 + ["RUNNING"] * TOGETHER
        pass_time(cloud, HOUR)
        for session in sessions[16:]:
            api.settled(session)
    assert_completed(api, sessions)
