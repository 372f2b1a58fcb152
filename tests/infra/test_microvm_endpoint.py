"""A turn outlasts the 429s and 502s of its VM's endpoint, and does nothing twice."""

from contextlib import closing

import pytest

from harness.agent import Agent, delivered, warnings
from harness.localstack import LocalStackEnvironment
from harness.replies import Gate, bash, tool
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

ATTACHMENT = bytes(range(256)) * 1000
LINKS = {
    "over its rate": {"requests_per_second": 2},
    "refused": {"fates": ["429", "502", "passes"]},
    "cut short": {"fates": ["502 once the guest has begun", "passes"]},
    "replies lost": {"fates": ["502 once the guest has finished", "passes"]},
}


@pytest.fixture(scope="module")
def cloud(env_kind, tmp_path_factory, config):
    if env_kind != "localstack":
        pytest.skip("needs a LocalStack set-up of its own")
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("endpoint"), ["--sandbox=microvm"])) as deployment:
        deployment.start(config)
        yield deployment


def machines(cloud):
    return cloud.control("GET", "/microvms").json()["machines"]


def step(name):
    """It leaves a line as it begins and as it ends, and is still running when a request is cut short."""
    return bash(f"echo {name} >> ran; echo begun; sleep 0.2; echo {name}-ended >> ran; echo ended")


@pytest.mark.parametrize("link", LINKS)
def test_commands_and_files_pass_exactly_once(cloud, new_project, model, link):
    api, earlier = new_project(cloud), len(machines(cloud))
    agent, attachment = Agent(api, model), api.upload("in.bin", ATTACHMENT)["id"]
    with cloud.faults(link=LINKS[link]):
        turn = agent.turn(
            step("first"),
            tool("write_file", {"path": "outputs/note.txt", "content": "written"}),
            tool("edit_file", {"path": "outputs/note.txt", "old_text": "written", "new_text": "written once"}),
            bash("cat inputs/* >> outputs/out.bin"),
            step("second"),
            files=[attachment],
        )
    assert (turn.answer, warnings(turn), turn.of("turn.retrying")) == ("Done.", [], [])
    assert [result["content"] for result in turn.results if result["is_error"]] == []
    assert [turn.results[index]["content"].split() for index in (0, -1)] == [["begun", "ended"]] * 2
    assert delivered(api, turn) == {"note.txt": b"written once", "out.bin": ATTACHMENT}
    assert len(turn.of("agent.file")) == 2
    (machine,) = machines(cloud)[earlier:]
    assert machine["link"]["refused"] > 0

    cloud.control("POST", f"/microvms/{machine['microvmId']}/terminate")
    with cloud.faults(link=LINKS[link]):
        restored = agent.shell("cat ran; ls inputs; cmp inputs/in.bin outputs/out.bin")
    assert restored.split() == ["first", "first-ended", "second", "second-ended", "in.bin"]


def test_a_vm_that_is_suspended_while_the_model_thinks_is_waited_for(cloud, new_project, model):
    api, earlier, gate = new_project(cloud), len(machines(cloud)), Gate()
    agent = Agent(api, model)
    model.reply(bash("echo first > /tmp/ran"))
    model.reply(gate, bash("echo second >> /tmp/ran; cat /tmp/ran"))
    api.send_message(agent.id)
    gate.wait_reached()
    idle_seconds = machines(cloud)[-1]["idlePolicy"]["maxIdleDurationSeconds"]
    cloud.control("POST", "/microvms/clock", json={"seconds": idle_seconds})
    assert machines(cloud)[-1]["state"] == "SUSPENDED"
    gate.release()
    turn = agent.finish()
    assert (turn.results[-1]["content"].split(), warnings(turn)) == (["first", "second"], [])
    assert [machine["state"] for machine in machines(cloud)[earlier:]] == ["RUNNING"]


def test_a_turn_keeps_its_vm_from_ending_while_the_model_thinks(cloud, new_project, model):
    api, gate = new_project(cloud), Gate()
    agent = Agent(api, model)
    model.reply(bash("true"))
    model.reply(gate, bash("true"))
    api.send_message(agent.id)
    gate.wait_reached()
    idle_seconds = machines(cloud)[-1]["idlePolicy"]["maxIdleDurationSeconds"]
    cloud.control("POST", "/microvms/clock", json={"seconds": idle_seconds})

    until(lambda: machines(cloud)[-1]["state"] == "RUNNING", "the worker's next sign of life")
    gate.release()
    assert warnings(agent.finish()) == []
