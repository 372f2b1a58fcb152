"""Deleting a session really removes its text. These tests read the data folder, so they need `myelin serve`."""

import secrets
import sqlite3
from contextlib import closing, suppress

import pytest

from harness.client import ok
from harness.config import CHAT, ROOMY
from harness.replies import bash, text, thinking, tool
from harness.waiting import until


def stored(server):
    """Every row of the database and every object."""
    with closing(sqlite3.connect(f"file:{server.data / 'myelin.db'}?mode=ro", uri=True)) as database:
        contents = ["\n".join(database.iterdump()).encode()]
    for path in (server.data / "objects").rglob("*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            contents.append(path.read_bytes())
    return b"\n".join(contents)


def found(server, words):
    everything = stored(server)
    return {place for place, word in words.items() if word.encode() in everything}


@pytest.fixture
def quick_sweeps(config):
    return config.but(limits={"lease_seconds": 2, "sweep_seconds": 1})


def test_every_copy_of_a_sessions_text_goes_and_its_deliveries_stay(serve, new_project, quick_sweeps, model):
    server = serve(quick_sweeps)
    api = new_project(server)
    places = ["instruction", "metadata", "title", "message", "thinking", "delta", "blob", "sub-agent", "answer"]
    words = {place: secrets.token_hex(12) for place in [*places, "workspace"]}
    keyed = {"Idempotency-Key": "once"}
    ask = {"name": "ask", "description": "Asks.", "input_schema": {"type": "object"}}
    setup = {"model_id": ROOMY, "instruction": words["instruction"], "metadata": {"k": words["metadata"]}}
    session = ok(api.post("/v1/sessions", json=setup | {"tools": [ask]}, headers=keyed), 201)["id"]
    ok(api.patch(f"/v1/sessions/{session}", json={"title": words["title"]}))

    child, halves = model.branch(), (words["workspace"][:12], words["workspace"][12:])
    child.reply(thinking(words["sub-agent"]), text("Done."))
    # Amid noise, which does not compress, a word is stored as it is.
    noise = "head -c 20000 /dev/urandom"
    model.reply(
        thinking(words["thinking"]),
        text(words["delta"]),
        tool("task", {"prompt": child.marker}),
        bash(f"({noise}; printf %s {' '.join(halves)}; {noise}) > notes; echo Delivered > outputs/report.txt"),
        tool("ask", id="call_ask"),
    )
    model.reply(text(words["blob"] + "." * 200_000))
    ok(api.post(f"/v1/sessions/{session}/messages", json={"content": words["message"]}, headers=keyed), 201)
    api.finish(session)
    ok(api.post(f"/v1/sessions/{session}/tool_results", json={"call_id": "call_ask", "content": words["answer"]}), 201)
    delivered = api.finish(session).of("agent.file")[0]["file"]["id"]
    neighbour = api.create_session(CHAT)
    history = api.run_turn(neighbour).events
    assert found(server, words) == set(words)

    ok(api.delete(f"/v1/sessions/{session}"), 204)
    until(lambda: not found(server, words), "the purge")
    assert not [path for path in (server.data / "objects").rglob("*") if session in str(path) and path.is_file()]
    assert api.download(delivered) == b"Delivered\n"
    assert api.events(neighbour) == history


def test_a_purge_cut_short_by_a_kill_is_finished(serve, new_project, quick_sweeps, model):
    server = serve(quick_sweeps)
    api = new_project(server)
    words, session = {"message": secrets.token_hex(12)}, api.create_session(ROOMY)
    for _ in range(3):
        model.reply(text(words["message"] * 4_000), *(tool("unknown_tool", words) for _ in range(40)))
        api.run_turn(session, words["message"] * 2_000)
    assert found(server, words)
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    server.kill_worker()
    assert api.get(f"/v1/sessions/{session}").status_code == 404
    until(lambda: not found(server, words), "the purge")


def test_a_fork_outlives_the_purge_of_its_source(serve, new_project, quick_sweeps, model):
    server = serve(quick_sweeps)
    api = new_project(server)
    large, words = "A large reply. " * 10_000, {"later": secrets.token_hex(12)}
    model.reply(text(large))
    source = api.create_session(ROOMY)
    api.run_turn(source)
    fork = ok(api.post(f"/v1/sessions/{source}/fork", json={}), 201)["id"]
    api.run_turn(source, words["later"])
    ok(api.delete(f"/v1/sessions/{source}"), 204)
    until(lambda: not found(server, words), "the purge")
    api.assert_usable(fork)
    assert model.requests[-1].texts("assistant") == [large]
