"""Every attached file reaches `inputs/`, replaces nothing there, and is named to the model by its real path."""

import re

import pytest

from harness.agent import Agent
from harness.client import ok
from harness.conversation import compacting_turn, fork, told
from harness.mcp_mock import McpMock, hang_up, register
from harness.replies import Gate


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def named(request):
    """The files in `inputs/` that the notes name, in order."""
    return re.findall(r'"/workspace/inputs/([^"]+)"', told(request))


def attach(agent, *contents, name="report.txt"):
    """Sends files of one name in a turn that uses no tool."""
    files = [agent.api.upload(name, content)["id"] for content in contents]
    assert agent.api.run_turn(agent.id, files=files).answer == "Done."


def inputs(agent):
    """The one line in each file of `inputs/`, by name."""
    return dict(line.split(":") for line in agent.shell("cd inputs; grep -rH '' -- *").splitlines())


def test_the_note_gives_each_path_in_quotes(agent, model):
    attach(agent, b"one", name="Q3 report, final.txt")
    assert '"/workspace/inputs/Q3 report, final.txt"' in told(model.requests[0])


def test_a_name_that_an_earlier_message_took_is_numbered(agent, model):
    for content in (b"one", b"two", b"three"):
        attach(agent, content)
    assert inputs(agent) == {"report.txt": "one", "report (2).txt": "two", "report (3).txt": "three"}
    assert named(model.requests[1]) == ["report.txt", "report (2).txt"]
    assert named(model.requests[-1]) == ["report.txt", "report (2).txt", "report (3).txt"]


def test_numbers_go_on_within_a_message(agent, model):
    attach(agent, b"one")
    attach(agent, b"two", b"three")
    assert inputs(agent) == {"report.txt": "one", "report (2).txt": "two", "report (3).txt": "three"}
    assert named(model.requests[1]) == ["report.txt", "report (2).txt", "report (3).txt"]


def test_the_same_bytes_again_keep_their_path(agent, model):
    for content in (b"one", b"two", b"one", b"two"):
        attach(agent, content)
    assert inputs(agent) == {"report.txt": "one", "report (2).txt": "two"}
    assert named(model.requests[3]) == ["report.txt", "report (2).txt"] * 2


def test_a_file_that_the_agent_wrote_is_not_replaced(agent, model):
    agent.shell("mkdir -p inputs; echo mine > inputs/report.txt")
    attach(agent, b"theirs")
    assert inputs(agent) == {"report.txt": "mine", "report (2).txt": "theirs"}
    assert named(model.requests[-1]) == ["report (2).txt"]


def test_a_file_that_the_agent_edited_is_not_replaced_by_its_original(agent, api, model):
    file = api.upload("report.txt", b"draft")["id"]
    agent.shell("printf final > inputs/report.txt", files=[file])
    api.run_turn(agent.id, files=[file])
    assert inputs(agent) == {"report.txt": "final", "report (2).txt": "draft"}
    assert named(model.requests[-1]) == ["report.txt", "report (2).txt"]


@pytest.mark.parametrize("between", ["compaction", "fork"])
def test_a_name_stays_taken_after(agent, api, model, between):
    attach(agent, b"one")
    if between == "fork":
        agent.id = fork(api, agent.id)
    else:
        assert "context.compacted" in compacting_turn(api, model, agent.id).types
    attach(agent, b"two")
    assert inputs(agent) == {"report.txt": "one", "report (2).txt": "two"}
    assert named(model.requests[-1])[-1] == "report (2).txt"


@pytest.fixture
def unplaced(api, model, cleanup):
    """A session whose only turn had `report.txt`, and was cancelled before its sandbox started."""
    # A turn connects to its MCP servers first, so a silent one holds it back from its sandbox.
    server, gate = cleanup.enter_context(McpMock({})), Gate()
    cleanup.callback(gate.release)

    def stall(_):
        gate.reached.set()
        gate.released.wait()
        return hang_up({})

    answer, server.answer = server.answer, stall
    agent = Agent(api, model, mcp_servers=[register(api, "docs", server.url)])
    api.send_message(agent.id, files=[api.upload("report.txt", b"one")["id"]])
    gate.wait_reached()
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    server.answer = answer
    return agent


def test_an_unplaced_file_is_not_replaced_by_the_next_of_its_name(unplaced, model):
    attach(unplaced, b"two")
    assert inputs(unplaced) == {"report.txt": "one", "report (2).txt": "two"}
    assert named(model.requests[-1]) == ["report.txt", "report (2).txt"]


def test_an_unplaced_file_survives_a_compaction(unplaced, api, model):
    assert "context.compacted" in compacting_turn(api, model, unplaced.id).types
    assert inputs(unplaced) == {"report.txt": "one"}


def test_an_unplaced_file_survives_a_fork(unplaced, api):
    unplaced.id = fork(api, unplaced.id)
    assert inputs(unplaced) == {"report.txt": "one"}


def test_a_fork_of_a_running_turn_has_the_large_file_that_it_was_sent(agent, api, model):
    content = bytes(9 << 20)
    upload = ok(api.post("/v1/files/uploads", json={"filename": "large.bin", "size_bytes": len(content)}), 201)
    assert api.using(None).put(upload["upload_url"], content=content).is_success
    file = ok(api.post(f"/v1/files/{upload['id']}/complete"), 201)
    gate = model.hold()
    api.send_message(agent.id, files=[file["id"]])
    gate.wait_reached()
    agent.id = fork(api, agent.id)
    assert agent.shell("stat -c '%n %s' inputs/*") == f"inputs/large.bin {len(content)}"
