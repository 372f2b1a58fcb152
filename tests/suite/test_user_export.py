"""`myelin users export` writes all that is held on one user, and nothing of another."""

import json
import os

import pytest

from harness.agent import Agent
from harness.client import ok
from harness.command import Command
from harness.pending import begin_held, leave, pending
from harness.users import holdings, ids, put_note, schedule, scripted_agent, upload

USER = "acme/ada 用户"


@pytest.fixture
def myelin(api, tmp_path):
    return Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key)


def tree(folder):
    """The content of each file and the target of each link."""
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def test_an_export_has_everything_of_the_user(api, model, myelin, tmp_path):
    agent = Agent(api, model, user=USER)
    agent.shell("echo draft > plan.txt; echo delivered > outputs/report.txt")
    busy = api.create_session(user=USER)
    begin_held(api, model, busy)
    leave(api, busy, "queue", "And then")
    for content in (b"first", b"second"):
        upload(api, USER, content, "same name.txt")
    for user in (USER, "bob"):
        put_note(api, user, "likes", f"{user} likes tea.")
        schedule(api, agent_id=scripted_agent(api), user=user)
    upload(api, "bob", b"bob's")
    api.create_session(user="bob")

    myelin.run("users", "export", USER, "out")
    out, held = tmp_path / "out", holdings(api, USER)
    summary = json.loads((out / "user.json").read_text())
    assert summary == {"user": USER} | {kind: held[kind] for kind in ("usage", "notes", "schedules", "files")}
    assert tree(out / "files") == {
        f"{file['id']}/{file['filename']}": api.download(file["id"]) for file in held["files"]
    }
    assert {path.name for path in (out / "sessions").iterdir()} == set(ids(held["sessions"])) == {agent.id, busy}
    for session in (agent.id, busy):
        folder = out / "sessions" / session
        assert json.loads((folder / "session.json").read_text()) == api.session(session)
        assert list(map(json.loads, (folder / "events.jsonl").read_text().splitlines())) == api.events(session)
        assert json.loads((folder / "pending_messages.json").read_text()) == pending(api, session)
    workspace = tree(out / "sessions" / agent.id / "workspace")
    assert workspace == {"plan.txt": b"draft\n", "outputs/report.txt": b"delivered\n"}

    written = tree(out)
    myelin.run("users", "export", "bob", "out", code=1)
    assert tree(out) == written


def test_a_workspace_is_written_as_its_last_save_left_it(api, model, myelin, tmp_path):
    agent = Agent(api, model)
    assert ok(api.get(f"/v1/sessions/{agent.id}/workspace")) == {"format": None, "parts": []}
    agent.shell(
        "mkdir -p a/b old; seq 200000 > a/b/報告; echo 1 | tee changed gone old/x; echo true > run; chmod +x run"
    )
    agent.shell("echo 2 > changed; rm -r gone old; echo file > old; ln -s a/b/報告 link")
    expected = {
        "a/b/報告": "".join(f"{n}\n" for n in range(1, 200_001)).encode(),
        "changed": b"2\n",
        "old": b"file\n",
        "run": b"true\n",
        "link": "a/b/報告",
    }
    for session in (agent.id, agent.fork().id):
        myelin.run("sessions", "workspace", session, session)
        assert tree(tmp_path / session) == expected
        assert os.access(tmp_path / session / "run", os.X_OK)


def test_an_export_writes_nothing_outside_its_folder(api, model, myelin, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    agent = Agent(api, model, user=USER)
    agent.shell(f"ln -s {outside} door")
    agent.shell("rm door; mkdir door; echo inside > door/file")
    for name in ("../../../outside/file", ".."):
        api.post("/v1/files", files={"file": (name, b"x")}, data={"user": USER})
    myelin.run("users", "export", USER, "out")
    assert tree(outside) == {}
    assert tree(tmp_path / "out/sessions" / agent.id / "workspace") == {"door/file": b"inside\n"}
    assert len(tree(tmp_path / "out/files")) == len(api.items("/v1/files", user=USER))
