"""The workspace lasts as long as its session, and what is put in `outputs` is delivered."""

import pytest

from harness.agent import SALES, Agent, Sleeper, delivered, warnings
from harness.at_rest import session_objects
from harness.client import ok, refused
from harness.config import SCRIPTED
from harness.mcp_mock import McpMock, hang_up, register
from harness.replies import Gate, Reply, bash, tool

TOTALS = """awk -F, 'NR > 1 { sum[$1] += $2 } END { for (r in sum) print r "," sum[r] }' inputs/sales.csv | sort"""


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def test_sales_are_totalled_and_the_workspace_survives_a_restart(deploy, config, new_project, model):
    own = deploy(config)
    api = new_project(own)
    agent = Agent(api, model)
    sales = api.upload("sales.csv", SALES, "text/csv")
    turn = agent.turn(
        bash(f"{TOTALS} > outputs/summary.csv"),
        content="統計 sales.csv 中各地區的銷售額，結果保存成 summary.csv 交付給我",
        files=[sales["id"]],
    )

    attached = {"id": sales["id"], "filename": "sales.csv", "mime_type": "text/csv", "size_bytes": len(SALES)}
    assert turn.events[0]["files"] == [attached]
    assert "/workspace/inputs/sales.csv" in model.requests[0].texts("user")[-1]
    assert turn.types[-2:] == ["agent.file", "turn.completed"]
    summary = turn.events[-2]["file"]
    described = {"filename": "summary.csv", "path": "summary.csv", "mime_type": "text/csv", "size_bytes": 17}
    assert summary == {"id": summary["id"], **described}
    assert api.download(summary["id"]) == b"north,30\nsouth,5\n"

    own.kill_worker()
    second = agent.turn(bash("cat inputs/sales.csv outputs/summary.csv"))
    assert second.of("agent.tool_result")[0]["content"].strip() == SALES.decode() + "north,30\nsouth,5"
    assert (second.of("agent.file"), warnings(second)) == ([], [])


def test_the_scripted_model_calls_tools_on_request(api):
    message = '/tool write_file {"path": "n", "content": "6"}\n/bash echo $(($(cat n) * 7))'
    turn = api.run_turn(api.create_session(SCRIPTED), message)
    assert [call["name"] for call in turn.of("agent.tool_call")] == ["write_file", "bash"]
    assert "42" in turn.answer


def test_the_workspace_survives_hand_offs_within_a_turn(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    model.then(*(Reply(bash(f"echo {step} >> outputs/log")) for step in range(3)))
    turn = api.run_turn(api.create_session())
    assert (len(turn.of("agent.file")), delivered(api, turn)) == (1, {"log": b"0\n1\n2\n"})


def test_a_turn_that_changes_nothing_uploads_nothing(agent, env):
    agent.shell("echo 1 > note")
    before = session_objects(env, agent.id)
    assert before
    agent.results(bash("cat note; ls -R; touch /tmp/scratch"), tool("read_file", {"path": "note"}))
    agent.api.assert_usable(agent.id)
    assert session_objects(env, agent.id) == before
    agent.shell("echo 2 > note")
    assert session_objects(env, agent.id) != before


def test_only_files_that_a_turn_made_or_changed_are_delivered(agent, api):
    first = agent.turn(bash("cd outputs; echo 1 > same; echo 1 > changed; : > empty; echo 1 > ../scratch"))
    assert delivered(api, first) == {"same": b"1\n", "changed": b"1\n", "empty": b""}
    second = agent.turn(bash("cd outputs; echo 2 > changed; mkdir charts; echo 3 > charts/圖表.svg"))
    files = {name.rpartition("/")[2]: content for name, content in delivered(api, second).items()}
    assert files == {"changed": b"2\n", "圖表.svg": b"3\n"}
    assert delivered(api, first)["changed"] == b"1\n"


def test_a_turn_delivers_at_most_100_files_and_says_so(agent):
    turn = agent.turn(bash("touch outputs/{1..103}.txt"))
    assert len(turn.of("agent.file")) == 100
    assert set(warnings(turn)) == {"file_not_delivered"}


def test_work_done_before_a_cancel_is_kept(agent, api):
    sleeper = Sleeper()
    agent.start(bash(f"echo half > outputs/draft; {sleeper.command}"))
    sleeper.wait_running()
    api.cancel(agent.id)
    turn = agent.finish()
    assert (turn.end["type"], delivered(api, turn)) == ("turn.cancelled", {"draft": b"half\n"})
    assert agent.shell("cat outputs/draft") == "half"


def test_outputs_of_a_turn_that_ended_with_no_worker_come_with_the_next(deploy, config, new_project, model):
    own = deploy(config.but(limits={"worker_attempts": 1, "lease_seconds": 2}))
    api = new_project(own)
    agent = Agent(api, model)
    agent.shell("echo old > outputs/earlier")
    model.reply(bash("echo half > outputs/draft"))
    gate = model.hold()
    api.send_message(agent.id)
    gate.wait_reached()
    own.kill_worker()
    assert api.settled(agent.id)["status"] == "FAILED"
    failed = agent.finish()
    assert (delivered(api, failed), warnings(failed)) == ({}, ["file_not_delivered"])
    assert delivered(api, api.run_turn(agent.id)) == {"draft": b"half\n"}
    assert delivered(api, agent.turn(bash("true"))) == {}


def test_delivered_files_are_listed_by_session_and_outlive_it(agent, api, model):
    (event,) = agent.turn(bash("echo mine > outputs/a")).of("agent.file")
    Agent(api, model).shell("echo other > outputs/b")
    listed = api.items("/v1/files", session_id=agent.id)
    assert [(file["id"], file["session_id"]) for file in listed] == [(event["file"]["id"], agent.id)]

    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)
    assert api.download(event["file"]["id"]) == b"mine\n"


def test_a_deleted_file_leaves_its_sessions_list(agent, api):
    (event,) = agent.turn(bash("echo mine > outputs/a")).of("agent.file")
    ok(api.delete(f"/v1/files/{event['file']['id']}"), 204)
    assert api.items("/v1/files", session_id=agent.id) == []
    refused(api.get(f"/v1/files/{event['file']['id']}/content"), 404, "file_not_found")


def test_a_link_never_delivers_a_file_from_outside(agent, api, tmp_path):
    (tmp_path / "private").write_text("the host's")
    links = f"ln -s {tmp_path}/private outputs/file; ln -s {tmp_path} outputs/folder; mkfifo outputs/pipe"
    assert delivered(api, agent.turn(bash(f"{links}; echo ok > outputs/real"))) == {"real": b"ok\n"}
    assert delivered(api, agent.turn(bash(f"rm -r outputs; ln -s {tmp_path} outputs"))) == {}
    assert agent.result(tool("read_file", {"path": "outputs/private"}))["is_error"]


def test_a_link_never_leads_an_input_outside(agent, api, tmp_path):
    agent.shell(f"rm -rf inputs; ln -s {tmp_path} inputs")
    turn = agent.turn(bash("true"), files=[api.upload("planted", b"x")["id"]])
    assert turn.end["type"] == "turn.completed"
    assert list(tmp_path.iterdir()) == []


def test_inputs_arrive_even_if_their_own_turn_used_no_tool(agent, api):
    api.run_turn(agent.id, files=[api.upload("early.txt", b"from turn one")["id"]])
    assert agent.shell("cat inputs/early.txt") == "from turn one"


def test_inputs_arrive_even_if_their_turn_was_cancelled_before_its_sandbox_started(api, model, cleanup):
    # A turn connects to its MCP servers first, so a silent one holds it back from its sandbox.
    server, gate = cleanup.enter_context(McpMock({})), Gate()
    cleanup.callback(gate.release)

    def stall(_):
        gate.reached.set()
        gate.released.wait()
        return hang_up({})

    answer, server.answer = server.answer, stall
    agent = Agent(api, model, mcp_servers=[register(api, "docs", server.url)])
    api.send_message(agent.id, files=[api.upload("early.txt", b"from turn one")["id"]])
    gate.wait_reached()
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    server.answer = answer
    assert agent.shell("cat inputs/early.txt") == "from turn one"


def test_an_input_that_the_agent_changed_is_not_put_back(agent, api):
    agent.shell("echo edited > inputs/a.txt", files=[api.upload("a.txt", b"original")["id"]])
    assert agent.shell("cat inputs/a.txt") == "edited"


def test_a_fork_starts_with_its_own_copy_of_the_workspace(agent):
    agent.shell("echo shared > note")
    assert agent.fork().shell("echo forked >> note; cat note").split() == ["shared", "forked"]
    assert agent.shell("cat note") == "shared"
