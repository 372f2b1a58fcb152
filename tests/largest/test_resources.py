"""The largest resources, and full pages of them."""

import os

import pytest

from harness import users
from harness.bulk import CONTROL, MIB, QUOTE, dense
from harness.client import ok
from harness.config import ROOMY
from harness.replies import bash
from harness.shapes import WIDE
from largest.bodies import END, SCHEMA_VALUES, SESSIONS, SETTINGS_BYTES, post, settings, text_of
from largest.routes import body_of, expect, live, pages, queued, read_back

PAGE = 100
AGENT_BYTES = SETTINGS_BYTES - 5000
"""Less the defaults that are stored with it."""


def assert_lists(gauge, api, path, word):
    with gauge.trying(path):
        assert pages(api, path, limit=PAGE).count(word.encode()) >= PAGE


def test_the_largest_files_go_in_and_come_out(gauge, api, model):
    with gauge.during("uploading them"):
        formed = api.upload(WIDE * 255, os.urandom(4 * MIB))["id"]
        put = ok(api.post(users.begin_upload(api, os.urandom(100 * MIB))), 201)["id"]
    model.reply(bash("cp inputs/put.txt outputs/large; for n in {1..99}; do echo $n > outputs/$n; done"))
    session = api.create_session(ROOMY)
    with gauge.during("a turn that takes them, and delivers 100"):
        assert queued(api, session, END, files=[formed, put]).count(b"event: agent.file") == 100
    (large,) = (file["id"] for file in api.items("/v1/files", session_id=session) if file["filename"] == "large")
    for prefix in ("/v1", "/openai/v1", "/anthropic/v1"):
        with gauge.trying(f"{prefix}/files"):
            pages(api, f"{prefix}/files", limit=PAGE)
            assert len(body_of(api.get(f"{prefix}/files/{large}/content", follow_redirects=True))) == 100 * MIB
    read_back(gauge, api, session)


AGENTS = {
    "quotes": lambda: settings(QUOTE, [], AGENT_BYTES, name=WIDE * 128),
    "dense JSON": lambda: settings(QUOTE, dense(SCHEMA_VALUES - 500), AGENT_BYTES, name=WIDE * 128),
}


@pytest.mark.parametrize("filling", AGENTS)
def test_pages_of_the_largest_agents_and_their_versions(gauge, api, filling):
    body = AGENTS[filling]()
    with gauge.during("creating them"):
        agent, *_ = [ok(post(api, "/v1/agents", body), 201)["id"] for _ in range(PAGE)]
        for number in range(PAGE):
            body_of(api.patch(f"/v1/agents/{agent}", json={"instruction": f"Version {number}."}))
    for prefix in ("/v1", "/anthropic/v1"):
        assert_lists(gauge, api, f"{prefix}/agents", "Large.")
        assert_lists(gauge, api, f"{prefix}/agents/{agent}/versions", "Large.")
    with gauge.during("the largest session of one"):
        session = ok(post(api, "/v1/sessions", SESSIONS["quotes"](agent_id=agent)), 201)["id"]
        live(api, session, END)
    read_back(gauge, api, session)


def test_a_page_of_the_largest_mcp_servers(gauge, api, closed_port):
    url = f"http://127.0.0.1:{closed_port}/".ljust(2048, "x")
    headers = {f"X-{number:02}": "h" * (8192 if number < 15 else 1500) for number in range(20)}
    with gauge.during("creating them"):
        for number in range(PAGE):
            ok(post(api, "/v1/mcp_servers", {"name": str(number).ljust(128, "n"), "url": url, "headers": headers}), 201)
    assert_lists(gauge, api, "/v1/mcp_servers", url)


def test_a_users_notes_and_schedules_are_listed_used_and_erased(gauge, api, model):
    user, agent = WIDE * 128, ok(post(api, "/v1/agents", {"name": "a", "model_id": ROOMY, "memory": True}), 201)["id"]
    with gauge.during("creating them"):
        for number in range(PAGE):
            users.put_note(api, user, str(number).ljust(64, WIDE), text_of(CONTROL, 16_384))
            schedule = users.schedule(api, agent_id=agent, user=user, content=text_of(QUOTE, 65_536))
    assert_lists(gauge, api, f"{users.user_path(user)}/notes", END)
    assert_lists(gauge, api, "/v1/schedules", END)
    model.reply(users.memory("list"), users.memory("read", "0".ljust(64, WIDE)))
    with gauge.during("a run"):
        session = ok(api.post(f"{schedule}/runs"), 201)["session_id"]
        assert api.settled(session)["status"] == "COMPLETE"
        expect(session.encode(), pages(api, f"{schedule}/runs"))
    with gauge.trying("erasing the user"):
        users.erase(api, user)
