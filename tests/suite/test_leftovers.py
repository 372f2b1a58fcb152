"""A process that is killed while it moves a file leaves no copy that deleting everything would miss."""

import random
import tempfile
from pathlib import Path

import httpx
import pytest

from harness.agent import Agent
from harness.at_rest import file_objects, session_objects
from harness.client import ok
from harness.replies import bash
from harness.waiting import until

MIB = 1 << 20


@pytest.fixture
def quick_sweeps(config):
    return config.but(limits={"lease_seconds": 2, "sweep_seconds": 1})


@pytest.fixture
def scratch(cleanup):
    """A TMPDIR. `tmp_path` is too long for the sockets that a server keeps there."""
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def kill_during_delivery_and_delete_everything(own, api, model):
    agent = Agent(api, model)
    # Deliveries go newest first, so the large file keeps the worker busy once the first object is there.
    agent.start(bash("cd outputs; head -c 30M /dev/zero > large; touch -d 2020-01-01 large; seq 20 | split -l 1"))
    until(lambda: file_objects(own, api.id), "the delivery to begin")
    own.kill_worker()
    api.settled(agent.id)
    files = api.items("/v1/files")
    assert len(files) == len({file["path"] for file in files}) == 21
    assert sum(len(api.download(file["id"])) for file in files) == 30 * MIB + 51
    for file in files:
        ok(api.delete(f"/v1/files/{file['id']}"), 204)
    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)
    until(lambda: not file_objects(own, api.id) and not session_objects(own, agent.id), "every object to go")


@pytest.mark.lambda_only
def test_a_worker_that_is_killed_during_a_delivery_leaves_no_object(deploy, quick_sweeps, new_project, model):
    own = deploy(quick_sweeps)
    kill_during_delivery_and_delete_everything(own, new_project(own), model)


def test_a_server_that_is_killed_during_a_delivery_leaves_no_copy(serve, quick_sweeps, new_project, model, scratch):
    server = serve(quick_sweeps, variables={"TMPDIR": str(scratch)})
    kill_during_delivery_and_delete_everything(server, new_project(server), model)
    assert files_in(scratch) + files_in(server.data / "objects") == []


def test_a_server_that_is_killed_during_an_upload_leaves_no_copy(serve, quick_sweeps, new_project, scratch):
    server = serve(quick_sweeps, variables={"TMPDIR": str(scratch)})
    api = new_project(server)
    upload = ok(api.post("/v1/files/uploads", json={"filename": "large", "size_bytes": 40 * MIB}), 201)

    def halves():
        yield random.randbytes(20 * MIB)  # More than the sockets' buffers hold.
        server.kill()
        yield bytes(20 * MIB)

    with pytest.raises(httpx.TransportError):
        api.using(None).put(upload["upload_url"], content=halves(), headers={"Content-Length": str(40 * MIB)})
    server.launch()
    until(lambda: not files_in(scratch) + files_in(server.data / "objects"), "the half to go")
