"""The files of `myelin serve`: what is deleted leaves them, and a full disk can be got out of."""

import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness.at_rest import table_bytes
from harness.client import ok, refused
from harness.serve import ServeEnvironment
from harness.waiting import until

pytestmark = pytest.mark.serve_only

MIB = 1 << 20
SECRET = "the-words-that-must-go"


def test_deleted_text_is_in_no_file_after_a_clean_stop(serve, config, new_project):
    server = serve(config)
    api = new_project(server)
    gone, kept = api.create_session(instruction=SECRET), api.create_session()
    api.run_turn(gone, f"{SECRET} " * 500)
    api.run_turn(kept, "the-words-that-stay")
    for content in (SECRET, "overwritten"):
        assert api.put("/v1/users/ann/notes/plan", json={"content": content}).is_success
    assert SECRET.encode() in table_bytes(server)
    ok(api.delete(f"/v1/sessions/{gone}"), 204)
    server.stop()
    assert SECRET.encode() not in table_bytes(server)
    assert b"the-words-that-stay" in table_bytes(server)


def test_what_an_earlier_build_left_in_free_pages_goes_at_the_next_start(serve, config):
    server = serve(config)
    server.stop()
    with closing(sqlite3.connect(server.data / "myelin.db")) as database:
        database.executescript(f"""
            PRAGMA secure_delete = OFF; PRAGMA application_id = 0;
            CREATE TABLE old AS SELECT '{SECRET * 5000}'; DROP TABLE old;
        """)
    assert SECRET.encode() in table_bytes(server)
    server.launch()
    server.stop()
    assert SECRET.encode() not in table_bytes(server)


def test_a_backup_that_is_reading_the_database_only_puts_off_its_clearing(serve, config, new_project):
    server = serve(config)
    api = new_project(server)
    session = api.create_session(instruction=SECRET)
    with closing(sqlite3.connect(server.data / "myelin.db")) as backup:
        backup.executescript("BEGIN; SELECT * FROM sqlite_schema")
        ok(api.delete(f"/v1/sessions/{session}"), 204)
        server.restart()
        until(lambda: "while another program reads" in server.logs(), "the warning")
        assert api.run_turn(api.create_session()).end["type"] == "turn.completed"
    server.stop()
    assert SECRET.encode() not in table_bytes(server)


class OnSmallDisk(ServeEnvironment):
    """Its data is on a file system of 48 MiB, in a mount namespace that `holder` keeps."""

    def __init__(self, folder, holder):
        enter = ["nsenter", f"--target={holder}", "--user", "--mount", "--preserve-credentials"]
        super().__init__(folder, wrapper=enter)
        self.disk = Path(f"/proc/{holder}/root{folder}/disk")
        self.data = folder / "disk/data"

    @property
    def server_file(self):
        return self.disk / "data/server.json"

    def fill(self):
        """As another program would."""
        with suppress(OSError), (self.disk / "other").open("ab", buffering=0) as other:
            while True:
                other.write(bytes(4096))


@pytest.fixture
def small(tmp_path, config, cleanup):
    if sys.platform != "linux":
        pytest.skip("needs a mount namespace")
    (tmp_path / "disk").mkdir()
    hold = 'mount -t tmpfs -o size=48m small "$0" && echo mounted && exec cat'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", hold, tmp_path / "disk"]
    holder = cleanup.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    assert holder.stdout.readline() == b"mounted\n"
    server = cleanup.enter_context(closing(OnSmallDisk(tmp_path, holder.pid)))
    server.start(config.but(sandbox={"enabled": False}))
    until(lambda: (server.disk / "data/reserve").stat().st_size == 32 * MIB, "the reserve")
    return server


def try_to_create(api):
    """A session whose settings lie in the database itself."""
    return api.post("/v1/sessions", json={"model_id": "scripted", "instruction": secrets.token_hex(12_000)})


def create_until_refused(api):
    made = []
    while (reply := try_to_create(api)).is_success:
        made.append(reply.json()["id"])
    assert "disk is full" in refused(reply, 503, "unavailable")["message"]
    return made


def test_on_a_disk_that_it_filled_the_owner_can_restart_delete_and_go_on(small, new_project):
    api = new_project(small)
    file = api.upload("large.bin", secrets.token_bytes(3 * MIB))["id"]
    sessions = create_until_refused(api)
    refusal = refused(api.post("/v1/files", files={"file": ("more.bin", bytes(3 * MIB))}), 503, "unavailable")
    assert "disk is full" in refusal["message"]
    small.restart()
    assert len(api.items("/v1/sessions")) == len(sessions)
    create_until_refused(api)
    ok(api.delete(f"/v1/files/{file}"), 204)
    for session in sessions:
        ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert api.run_turn(ok(try_to_create(api), 201)["id"]).end["type"] == "turn.completed"


def test_on_a_disk_that_another_program_keeps_full_every_delete_works(small, new_project):
    api = new_project(small)
    sessions = [ok(try_to_create(api), 201)["id"] for _ in range(20)]
    users = api.create_session(user="ann")
    small.fill()
    create_until_refused(api)
    small.kill_worker()
    for session in sessions:
        small.fill()
        create_until_refused(api)
        ok(api.delete(f"/v1/sessions/{session}"), 204)
    ok(api.delete("/v1/users/ann"), 202)
    until(lambda: api.get(f"/v1/sessions/{users}").status_code == 404, "the erasure")
    (small.disk / "other").unlink()
    for _ in range(100):
        ok(try_to_create(api), 201)


def test_an_earlier_builds_folder_opens_on_a_disk_with_no_room_to_compact_it(small, new_project, tmp_path):
    api = new_project(small)
    session = api.create_session()
    small.stop()
    (small.disk / "data/reserve").unlink()
    shutil.copy(small.disk / "data/myelin.db", tmp_path / "old.db")
    with closing(sqlite3.connect(tmp_path / "old.db")) as database:
        database.executescript(f"PRAGMA application_id = 0; CREATE TABLE old AS SELECT randomblob({30 * MIB})")
    shutil.copy(tmp_path / "old.db", small.disk / "data/myelin.db")
    small.launch()
    assert ok(api.get(f"/v1/sessions/{session}"))["id"] == session
