"""Each output is delivered once, under its path, and the answer does not wait for that."""

from contextlib import contextmanager

import pytest

from harness import jobs
from harness.agent import Agent, warnings
from harness.client import ok
from harness.command import Command
from harness.conversation import compacting_turn, told
from harness.counting import HELD, CountingTool
from harness.mcp_mock import register
from harness.replies import bash
from harness.serve import ServeEnvironment
from harness.sse import TERMINAL
from harness.waiting import until

QUARTERS = "cd outputs; mkdir q3 q4; printf three > q3/t.csv; printf four > q4/t.csv; printf top > t.csv"
PATHS = {"q3/t.csv": b"three", "q4/t.csv": b"four", "t.csv": b"top"}
HANDS_OFF = {"handoff_after_seconds": 0, "lease_seconds": 600}


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def files_of(turn):
    return [event["file"] for event in turn.of("agent.file")]


def names(*turns):
    return sorted(file["filename"] for turn in turns for file in files_of(turn))


def test_a_delivered_file_has_its_path_below_outputs(agent, api):
    files = files_of(agent.turn(bash(QUARTERS)))
    assert {file["path"]: api.download(file["id"]) for file in files} == PATHS
    assert {file["filename"] for file in files} == {"t.csv"}
    assert [ok(api.get(f"/v1/files/{file['id']}"))["path"] for file in files] == [file["path"] for file in files]
    assert {file["path"] for file in api.items("/v1/files", session_id=agent.id)} == set(PATHS)


def test_an_upload_has_no_path(api):
    assert ok(api.get(f"/v1/files/{api.upload('t.csv', b'x')['id']}"))["path"] is None


def test_chat_saves_each_file_under_its_path(api, model, tmp_path):
    model.reply(bash(QUARTERS))
    Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key).run("chat", "Split it", "--output", "results")
    folder = tmp_path / "results"
    assert {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.csv")} == PATHS


def test_chat_replaces_no_file_of_the_users_in_a_folder(api, model, tmp_path):
    (tmp_path / "q3").mkdir()
    (tmp_path / "q3/t.csv").write_text("mine")
    model.reply(bash(QUARTERS))
    Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key).run("chat", "Split it", "--output", ".")
    assert (tmp_path / "q3/t.csv").read_text() == "mine"
    assert sorted(path.read_text() for path in (tmp_path / "q3").iterdir()) == ["mine", "three"]


def test_outputs_past_the_limit_come_with_the_next_turn_though_it_uses_no_tool(agent, api, model):
    first = agent.turn(bash("touch outputs/{1..105}"))
    assert (len(names(first)), warnings(first)) == (100, ["file_not_delivered"])
    second = api.run_turn(agent.id)
    assert (len(names(second)), warnings(second)) == (5, [])
    assert names(first, second) == sorted(str(number) for number in range(1, 106))
    assert first.of("turn.warning")[0]["message"] in told(model.requests[-1])
    assert names(api.run_turn(agent.id), agent.turn(bash("true"))) == []


def test_undelivered_outputs_survive_a_compaction(agent, api, model):
    turns = [agent.turn(bash("touch outputs/{1..205}")), compacting_turn(api, model, agent.id)]
    assert "context.compacted" in turns[1].types
    turns += [api.run_turn(agent.id), agent.turn(bash("true"))]
    assert [len(names(turn)) for turn in turns] == [100, 100, 5, 0]
    assert [warnings(turn) for turn in turns] == [["file_not_delivered"]] * 2 + [[], []]
    assert len(set(names(*turns))) == 205


def test_a_file_that_is_too_large_is_warned_about_once(agent, api, model):
    first = agent.turn(bash("truncate -s 101M outputs/huge.bin; touch outputs/small"))
    assert (names(first), warnings(first)) == (["small"], ["file_not_delivered"])
    for later in (api.run_turn(agent.id), agent.turn(bash("true"))):
        assert (names(later), warnings(later)) == ([], [])
    assert told(model.requests[-1]).count(first.of("turn.warning")[0]["message"]) == 1


def test_a_flood_of_outputs_is_a_warning_and_the_sandbox_goes_on_working(agent):
    flood = agent.turn(bash("cd outputs; seq 220000 | xargs touch; echo last > report.txt"))
    assert (flood.answer, set(warnings(flood))) == ("Done.", {"file_not_delivered"})
    assert len(names(flood)) == 100 and "report.txt" in names(flood)
    cleared = agent.turn(bash("ls -U outputs | wc -l; rm -r outputs; mkdir outputs; touch outputs/only"))
    assert (cleared.results[0]["content"], names(cleared), warnings(cleared)) == ("220001\n", ["only"], [])


def assert_draft_arrives_once(agent):
    """With the cancelled turn, or else after a warning with the next."""
    cancelled = agent.finish()
    assert cancelled.end["type"] == "turn.cancelled"
    assert warnings(cancelled) == ([] if names(cancelled) else ["file_not_delivered"])
    following = agent.api.run_turn(agent.id)
    assert names(cancelled, following) == ["draft"]
    assert all(event["message"] in told(agent.model.requests[-1]) for event in cancelled.of("turn.warning"))
    assert names(agent.turn(bash("true"))) == []


def test_a_cancel_during_a_hand_off_loses_no_output(deploy, config, new_project, model, cleanup):
    api, counter = new_project(deploy(config.but(limits=HANDS_OFF))), cleanup.enter_context(CountingTool())
    agent = Agent(api, model, mcp_servers=[register(api, "counter", counter.url)])
    # The hand-off that follows the last result saves the ballast, and the cancel is aimed at that save.
    agent.start(bash("echo half > outputs/draft; head -c 32M /dev/urandom > ballast"), counter.call(HELD))
    counter.wait_held()
    resumed = model.hold()
    with api.follow(agent.id) as stream:
        stream.until("agent.tool_result")
        counter.release()
        stream.until("agent.tool_result")
        api.cancel(agent.id)
    api.settled(agent.id)
    resumed.release()
    assert_draft_arrives_once(agent)


@pytest.mark.lambda_only
def test_a_cancel_between_two_workers_loses_no_output(deploy, config, new_project, model, cleanup):
    own, counter = deploy(config.but(limits=HANDS_OFF)), cleanup.enter_context(CountingTool())
    api = new_project(own)
    agent = Agent(api, model, mcp_servers=[register(api, "counter", counter.url)])
    agent.start(bash("echo half > outputs/draft"), counter.call(HELD))
    counter.wait_held()
    with own.faults(lose_messages=True):
        counter.release()
        until(lambda: not any(process["busy"] for process in own.function("worker")["processes"]), "the hand-off")
        assert api.cancel(agent.id)["status"] == "CANCELLED"
    assert_draft_arrives_once(agent)


def test_a_cancel_after_a_hand_off_loses_no_output(deploy, config, new_project, model):
    agent = Agent(new_project(deploy(config.but(limits=HANDS_OFF))), model)
    model.reply(bash("echo half > outputs/draft"))
    resumed = model.hold()
    agent.api.send_message(agent.id)
    resumed.wait_reached()
    agent.api.cancel(agent.id)
    assert_draft_arrives_once(agent)


@contextmanager
def no_object_store(deployment):
    if not isinstance(deployment, ServeEnvironment):
        with deployment.faults(down=["s3"]):
            yield
        return
    folder = deployment.data / "objects"
    folder.mkdir(exist_ok=True)
    aside = folder.rename(deployment.folder / "objects")
    folder.touch()
    try:
        yield
    finally:
        folder.unlink()
        aside.rename(folder)


def test_the_answer_is_stored_and_streamed_before_the_last_upload(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    api = new_project(own)
    session = api.create_session()
    model.reply(bash("head -c 9M /dev/zero > ballast; echo report > outputs/report.txt"))
    gate = model.hold()
    api.send_message(session)
    gate.wait_reached()
    with no_object_store(own), api.follow(session) as stream:
        stream.until("agent.tool_result")
        gate.release()
        first = stream.until("agent.message", "agent.file", "turn.warning", "turn.retrying", *TERMINAL)
        assert first.event == "agent.message"
        assert first.data in api.events(session)
    assert api.finish(session).of("agent.message")[0] == first.data


def test_a_chat_job_lists_the_files_that_its_turn_delivered(api, model):
    model.reply(bash(QUARTERS))
    metadata = jobs.run(api, "agent_chat", message="Split it")["metadata"]
    session = metadata["session_id"]
    assert metadata["files"] == files_of(api.finish(jobs.to_v1(session)))
    assert {file["path"]: api.download(file["id"]) for file in metadata["files"]} == PATHS
    assert "files" not in jobs.run(api, "agent_chat", message="Thanks", session_id=session)["metadata"]


def test_a_streamed_chat_job_has_a_frame_for_each_file(api, model):
    model.reply(bash(QUARTERS))
    *messages, result = jobs.frames(api, "agent_chat", message="Split it")
    events = [frame["message"]["data"] for frame in messages if frame["type_name"] == "SystemMessage"]
    files = [event["file"] for event in events if event.get("type") == "agent.file"]
    assert sorted(file["path"] for file in files) == sorted(PATHS)
    assert result["metadata"]["files"] == files


def test_a_sessions_history_in_jobs_has_files_only_once_there_are_some(api, model):
    session = jobs.start(api)
    assert "files" not in jobs.read(api, session)
    model.reply(bash(QUARTERS))
    for message in ("Split it", "Thanks"):
        jobs.answer(api, "agent_chat", message=message, session_id=session)
    assert {file["path"]: api.download(file["id"]) for file in jobs.read(api, session)["files"]} == PATHS
