"""The MicroVM launcher, through the real SDK, against a stand-in of the service that starts the real guest."""

from contextlib import closing

import pytest

from harness.agent import Agent, warnings
from harness.at_rest import session_objects
from harness.config import SCRIPTED
from harness.localstack import LocalStackEnvironment
from harness.receiver import Receiver, Reply
from harness.replies import Gate, bash
from harness.waiting import until

pytestmark = pytest.mark.lambda_only

MIB = 2**20
WORKSPACE_MIB = 32
RESTORE_REQUEST_BYTES = 4 * MIB
MOST_LAYERS = 16
SHORT_INVOCATION_SECONDS = 8


@pytest.fixture(scope="module")
def cloud(env_kind, tmp_path_factory, config):
    if env_kind != "localstack":
        pytest.skip("needs a LocalStack set-up of its own")
    flags = ["--sandbox=microvm", "--parameter=SandboxPackages=python3 with rare-package"]
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("microvms"), flags)) as deployment:
        deployment.start(config.but(sandbox={"workspace_mib": WORKSPACE_MIB}))
        yield deployment


@pytest.fixture
def api(cloud, new_project):
    return new_project(cloud)


@pytest.fixture
def machines(cloud):
    """The VMs launched since the test began."""

    def all_of_them():
        return cloud.control("GET", "/microvms").json()["machines"]

    earlier = len(all_of_them())
    return lambda: all_of_them()[earlier:]


def shell(api, session, command):
    (result,) = api.run_turn(session, f"/bash {command}").of("agent.tool_result")
    assert not result["is_error"], result
    return result["content"]


def end_vm(cloud, machine):
    cloud.control("POST", f"/microvms/{machine['microvmId']}/terminate")


def test_chat_launches_nothing_and_knows_the_packages(api, model, machines):
    assert api.run_turn(api.create_session()).answer == "Done."
    assert "rare-package" in model.requests[0].system
    assert machines() == []


def test_a_vm_has_no_role_a_sealed_network_and_a_bounded_life(api, machines):
    variables = shell(api, api.create_session(SCRIPTED), "env")
    (request,) = [machine["request"] for machine in machines()]
    assert "executionRoleArn" not in request
    assert [arn.rpartition(":")[2] for arn in request["egressNetworkConnectors"]] == ["SandboxEgress"]
    assert [arn.rpartition(":")[2] for arn in request["ingressNetworkConnectors"]] == ["HTTP_INGRESS"]
    assert request["idlePolicy"]["autoResumeEnabled"] and request["maximumDurationInSeconds"] <= 8 * 3600
    assert "AWS_" not in variables and request["runHookPayload"] not in variables


def test_a_session_keeps_its_vm_across_workers_and_suspension(cloud, api, machines):
    session = api.create_session(SCRIPTED)
    shell(api, session, "echo still-here > /tmp/outside-the-workspace")
    cloud.control("POST", "/recycle")
    cloud.control("POST", f"/microvms/{machines()[0]['microvmId']}/suspend")
    assert "still-here" in shell(api, session, "cat /tmp/outside-the-workspace")
    assert [machine["state"] for machine in machines()] == ["RUNNING"]


def test_sessions_share_no_vm(api, machines):
    shell(api, api.create_session(SCRIPTED), "touch mine /tmp/mine")
    assert "mine" not in shell(api, api.create_session(SCRIPTED), "ls . /tmp")
    assert len({machine["request"]["runHookPayload"] for machine in machines()}) == 2


def test_the_workspace_is_restored_from_s3_when_the_vm_is_gone(cloud, api, machines):
    session = api.create_session(SCRIPTED)
    digest = shell(api, session, "head -c 3000000 /dev/urandom > data.bin; sha256sum data.bin")
    end_vm(cloud, machines()[0])
    assert shell(api, session, "sha256sum data.bin") == digest
    assert [machine["state"] for machine in machines()] == ["TERMINATED", "RUNNING"]


def test_a_restore_that_outlasts_an_invocation_goes_on_where_it_stopped(cloud, api, machines):
    size = 20 * MIB
    session = api.create_session(SCRIPTED)
    digest = shell(api, session, f"head -c {size} /dev/urandom > data.bin; sha256sum data.bin")
    end_vm(cloud, machines()[0])
    too_slow = {"bytes_per_second": size / (SHORT_INVOCATION_SECONDS + 1)}
    with cloud.changed("worker", timeout=SHORT_INVOCATION_SECONDS), cloud.faults(link=too_slow):
        before = cloud.function("worker")["invocations"]
        turn = api.run_turn(session, "/bash sha256sum data.bin")
        hand_offs = cloud.function("worker")["invocations"] - before - 1
    assert [result["content"] for result in turn.results] == [digest]
    assert hand_offs > 0 and warnings(turn) == []
    _, restored = machines()
    assert size <= restored["link"]["bytes_in"] < size + hand_offs * RESTORE_REQUEST_BYTES + MIB // 4


def test_a_file_over_the_limit_is_named_at_once_and_the_rest_is_saved(cloud, api, model, machines):
    agent = Agent(api, model)
    model.reply(bash(f"echo kept > notes.txt; head -c {WORKSPACE_MIB + 1}M /dev/urandom > large.bin"))
    gate = model.hold()
    api.send_message(agent.id)
    gate.wait_reached()
    assert "large.bin" in "".join(model.requests[-1].texts("user")), "the model is told in its very next request"
    gate.release()
    warning = agent.finish().of("turn.warning")[0]
    assert warning["code"] == "workspace_not_saved"
    assert "large.bin" in warning["message"] and "notes.txt" not in warning["message"]
    assert machines()[0]["link"]["bytes_out"] < MIB
    end_vm(cloud, machines()[0])
    assert agent.shell("cat notes.txt; find . -name '*.bin'") == "kept"


def test_layers_are_folded_without_passing_through_the_vm(cloud, api, machines):
    session = api.create_session(SCRIPTED)
    shell(api, session, "head -c 2M /dev/urandom > base.bin")
    before = machines()[0]["link"]
    saves, size = MOST_LAYERS + 2, 100_000
    steps = [f"/bash head -c {size} /dev/urandom > {number}.bin" for number in range(saves)]
    digests = api.run_turn(session, "\n".join([*steps, "/bash sha256sum *.bin"])).results[-1]["content"]
    after = machines()[0]["link"]
    assert 0 < sum(kept.name.endswith(".layer") for kept in session_objects(cloud, session)) <= MOST_LAYERS
    assert saves * size < after["bytes_out"] - before["bytes_out"] < (saves + 2) * size
    assert after["bytes_in"] - before["bytes_in"] < size
    end_vm(cloud, machines()[0])
    assert shell(api, session, "sha256sum *.bin") == digests


def test_a_hand_off_stops_the_running_command_and_spares_the_background(cloud, api):
    steps = [
        "/bash sleep 300 >/dev/null 2>&1 & echo $! > /tmp/background",
        "/bash echo $$ > /tmp/running; exec sleep 300",
        "/bash cd /tmp; for name in background running; do kill -0 $(cat $name) 2>/dev/null && echo $name; done; true",
    ]
    with cloud.changed("worker", timeout=SHORT_INVOCATION_SECONDS):
        _, interrupted, alive = api.run_turn(api.create_session(SCRIPTED), "\n".join(steps)).results
    assert interrupted["is_error"]
    assert alive["content"].split() == ["background"]


def test_the_network_comes_back_when_the_endpoint_has_dropped_its_websocket(cloud, new_project, model, machines):
    with Receiver(lambda _: Reply(200, body=b"reached")) as host:
        allowed = [f"127.0.0.1:{host.port}"]
        api = new_project(cloud, allow_hosts=allowed, outbound_allow=["127.0.0.1/32"])
        agent, gate = Agent(api, model, sandbox={"allow_hosts": allowed}), Gate()
        fetch = f"curl -sS --noproxy '' {host.url}"
        model.reply(bash(fetch))
        model.reply(gate, bash(fetch))
        api.send_message(agent.id)
        gate.wait_reached()
        cloud.control("POST", f"/microvms/{machines()[0]['microvmId']}/suspend")
        gate.release()
        assert [result["content"].strip() for result in agent.finish().results] == ["reached"] * 2
    assert machines()[0]["link"]["routes"]["GET /tunnel"]["requests"] == 2


def test_files_go_in_and_come_out(api):
    content = bytes(range(256)) * 1000
    command = "/bash cp inputs/in.bin outputs/out.bin"
    turn = api.run_turn(api.create_session(SCRIPTED), command, files=[api.upload("in.bin", content)["id"]])
    (delivered,) = turn.of("agent.file")
    assert api.download(delivered["file"]["id"]) == content


def test_a_vm_that_ends_under_a_command_is_replaced(cloud, api, machines):
    session = api.create_session(SCRIPTED)
    shell(api, session, "echo saved > note")
    api.send_message(session, "/bash sleep 600")
    with api.follow(session) as stream:
        stream.until("agent.tool_call")
        end_vm(cloud, machines()[0])
    if api.session(session)["status"] == "RUNNING":
        # The worker may have found the VM gone before the command began, and be running it on a new one.
        api.post(f"/v1/sessions/{session}/cancel")
    api.settled(session)
    assert "saved" in shell(api, session, "cat note")


@pytest.mark.parametrize(
    "errors",
    [
        ["ServiceQuotaExceededException"] * 2,
        ["ThrottlingException"] * 6,
        ["InsufficientCapacityException"] * 6,
    ],
    ids=lambda errors: errors[0],
)
def test_launch_quotas_are_waited_out(cloud, api, machines, errors):
    with cloud.faults(launch_errors=errors):
        assert "launched" in shell(api, api.create_session(SCRIPTED), "echo launched")
        assert cloud.control("GET", "/microvms").json()["launch_errors"] == []
    assert len(machines()) == 1


def test_a_refused_launch_fails_the_turn_and_not_the_session(cloud, api):
    session = api.create_session(SCRIPTED)
    with cloud.faults(launch_errors=["ValidationException"] * 20):
        end = api.run_turn(session, "/bash true").end
    assert (end["type"], end["error"]["type"]) == ("turn.failed", "sandbox_error")
    assert "launched" in shell(api, session, "echo launched")


def test_deleting_a_session_ends_its_vm(api, machines):
    session = api.create_session(SCRIPTED)
    shell(api, session, "true")
    assert api.delete(f"/v1/sessions/{session}").status_code == 204
    until(lambda: [machine["state"] for machine in machines()] == ["TERMINATED"], "the VM to end")
