"""Forking a session, through the Jobs API and through `/v1`."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from harness import jobs
from harness.at_rest import session_objects
from harness.client import ok, refused
from harness.config import CHAT, FORMATS, MESSAGES, ROOMY
from harness.replies import bash, text, thinking, tool
from harness.sse import TERMINAL
from harness.waiting import until


def try_fork(api, session, **fields):
    return api.post(f"/v1/sessions/{session}/fork", json=fields)


def fork(api, session, **fields):
    return ok(try_fork(api, session, **fields), 201)["id"]


def run(api, model, session, command):
    """The output of a command in the session's workspace."""
    model.reply(bash(command))
    return api.run_turn(session).of("agent.tool_result")[0]["content"]


def worked(api, model, model_id=CHAT):
    """A session of two turns, the first with thinking and two calls in one reply."""
    session = api.create_session(model_id)
    model.reply(thinking("Hm."), text("Looking."), bash("echo one"), bash("echo two"))
    model.reply(text("Found."))
    api.run_turn(session, "First")
    api.run_turn(session, "Second")
    return session


def content(events):
    return [{key: value for key, value in event.items() if key not in ("id", "turn_id", "usage")} for event in events]


def test_a_fork_has_the_same_history_under_new_ids(api, model):
    source = worked(api, model)
    copy = fork(api, source)
    theirs, ours = api.events(source), api.events(copy)
    assert content(ours) == content(theirs)
    assert not {event["id"] for event in ours} & {event["id"] for event in theirs}
    assert api.events(copy, turn_id=ours[-1]["turn_id"])[0]["content"] == "Second"
    assert [session["id"] for session in api.items("/v1/sessions")] == [copy, source]

    api.run_turn(copy, "Third")
    api.run_turn(source, "Third")
    forked, original = model.requests[-2:]
    # The last messages may have been sent in different minutes.
    assert forked.messages[:-1] == original.messages[:-1]
    assert forked.texts("user") == original.texts("user")


def test_a_fork_keeps_the_sources_settings(api):
    lookup = {"name": "lookup", "description": "Looks up.", "input_schema": {"type": "object"}, "sub_agents": True}
    settings = {"thinking_enabled": False, "instruction": "Be brief.", "tools": [lookup], "require_approval": ["bash"]}
    settings["builtin_tools"] = ["bash", "task"]
    source = api.create_session(MESSAGES, **settings)
    api.run_turn(source)
    copy = ok(try_fork(api, source, title="Another way"), 201)
    assert copy.items() >= (settings | {"model_id": MESSAGES, "title": "Another way"}).items()
    assert api.session(copy["id"]) == copy


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_fork_cut_at_any_event_is_closed_and_usable(api, model, model_id):
    source = worked(api, model, model_id)
    events = api.events(source)
    for count, cut in enumerate(events, 1):
        copy = fork(api, source, up_to_event_id=cut["id"])
        copied = api.events(copy)
        assert content(copied[:count]) == content(events[:count])
        added = [event["type"] for event in copied[count:] if event["type"] != "agent.tool_result"]
        # A cut at a turn's final answer leaves nothing of the turn out.
        is_answer = cut["type"] == "agent.message" and events[count]["type"] == "turn.completed"
        assert added == ([] if cut["type"] in TERMINAL else ["turn.completed" if is_answer else "turn.cancelled"]), cut
        assert api.session(copy)["status"] != "RUNNING"
        api.assert_usable(copy)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_fork_cut_at_any_message_ends_there_and_is_usable(api, model, model_id):
    source = jobs.from_v1(worked(api, model, model_id))
    messages = jobs.read(api, source)["messages"]
    said = [message["message"]["content"] for message in messages]
    for count, cut in enumerate(messages, 1):
        copy = jobs.fork(api, source, up_to_message_id=cut["uuid"])
        copied = jobs.read(api, copy)["messages"]
        assert [message["message"]["content"] for message in copied[:count]] == said[:count]
        # Only the results that close unanswered calls may follow the cut.
        assert all(message["message"]["content"][0]["is_error"] for message in copied[count:]), copied[count:]
        assert not {message["uuid"] for message in copied} & {message["uuid"] for message in messages}
        assert {message["session_id"] for message in copied} == {copy}
        assert jobs.answer(api, "agent_chat", message="Go on", session_id=copy) == "Done."
        assert ("Found." in model.requests[-1].dump) == ([{"type": "text", "text": "Found."}] in said[:count])


@pytest.mark.parametrize(("before", "after"), list(permutations(FORMATS, 2)))
def test_a_fork_may_move_to_another_model(api, model, before, after):
    copy = fork(api, worked(api, model, before), model_id=after)
    api.assert_usable(copy)
    request = model.requests[-1]
    assert (request.model_id, len(request.tool_results)) == (after, 2)


def test_a_fork_takes_the_workspace_as_it_is_now_and_then_parts_from_it(api, model):
    source = api.create_session()
    run(api, model, source, "echo early > note")
    first_end = api.events(source)[-1]["id"]
    run(api, model, source, "echo now > note")
    copy = fork(api, source, up_to_event_id=first_end)
    assert run(api, model, copy, "cat note; echo forked > note").split() == ["now"]
    assert run(api, model, source, "cat note; echo source > note").split() == ["now"]
    assert run(api, model, copy, "cat note").split() == ["forked"]


def test_a_fork_does_not_deliver_its_sources_outputs_again(api, model):
    source = api.create_session()
    run(api, model, source, "echo report > outputs/report.txt")
    model.reply(bash("true"))
    assert api.run_turn(fork(api, source)).of("agent.file") == []


def test_a_fork_keeps_its_workspace_and_large_texts_when_the_source_is_purged(api, env, model):
    source = api.create_session(instruction="界" * 90_000, model_id=ROOMY)
    long_reply = "y" * 500_000
    model.reply(bash("echo kept > first"), bash("cp first note"), bash("rm first"))
    model.reply(text(long_reply))
    api.run_turn(source)
    copy = fork(api, source)
    assert session_objects(env, source)
    ok(api.delete(f"/v1/sessions/{source}"), 204)
    until(lambda: not session_objects(env, source), "the source's objects to be purged")
    assert api.session(copy)["instruction"] == "界" * 90_000
    assert long_reply in [event.get("content") for event in api.events(copy)]
    assert run(api, model, copy, "cat note").split() == ["kept"]


def test_a_running_session_forks_without_being_disturbed(api, model):
    source = api.create_session()
    gate = model.hold(text("Half. "))
    api.send_message(source, "First")
    gate.wait_reached()
    copy = fork(api, source)
    assert api.events(copy)[-1]["type"] == "turn.cancelled"
    api.assert_usable(copy)
    gate.release()
    assert api.finish(source).answer == "Half. Done."


def test_a_fork_cut_inside_a_sub_agent_is_usable(api, model):
    child = model.branch()
    source = api.create_session()
    model.reply(tool("task", {"prompt": f"Count. {child.marker}"}))
    child.reply(bash("echo inner"))
    inner = [event for event in api.run_turn(source).events if event.get("parent_call_id")]
    assert [event["type"] for event in inner] == ["agent.step", "agent.tool_call", "agent.tool_result", "agent.step"]
    for cut in inner:
        api.assert_usable(fork(api, source, up_to_event_id=cut["id"]))
        assert [call.name for call in model.requests[-1].tool_calls] == ["task"]


def test_a_fork_that_races_a_delete_is_whole_or_absent(api, model):
    template = worked(api, model)
    history = content(api.events(template))
    made = set()
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            source = fork(api, template)
            forking = pool.submit(try_fork, api, source)
            deleting = pool.submit(api.delete, f"/v1/sessions/{source}")
            while not forking.done():
                for session in {item["id"] for item in api.items("/v1/sessions")} - made - {source}:
                    assert content(api.events(session)) == history
            ok(deleting.result(), 204)
            if forking.result().status_code == 201:
                made.add(forking.result().json()["id"])
            else:
                refused(forking.result(), 404, "session_not_found")
    assert {item["id"] for item in api.items("/v1/sessions")} == made | {template}
    assert all(content(api.events(session)) == history for session in made)


def test_a_fork_is_titled_after_its_source_and_drops_the_tag(api):
    source = jobs.start(api, "First prompt")
    jobs.answer(api, "tag_agent_session", session_id=source, tag="mine")

    def title(**arguments):
        info = jobs.read(api, jobs.fork(api, source, **arguments))["info"]
        assert (info["tag"], info["first_prompt"]) == (None, "First prompt")
        return info["custom_title"]

    assert title() == "First prompt (fork)"
    assert title(title=" 分支实验 ") == "分支实验"
    jobs.answer(api, "rename_agent_session", session_id=source, title="Named")
    assert title(title=" ") == "Named (fork)"


def test_a_fork_through_jobs_fails_in_axonxs_words(api):
    source, empty = jobs.start(api), jobs.from_v1(api.create_session())
    assert jobs.failure(api, "fork_agent_session", session_id=source, up_to_message_id=jobs.UNKNOWN) == (
        f"ValueError: Message {jobs.UNKNOWN} not found in session {source}"
    )
    assert jobs.failure(api, "fork_agent_session", session_id=empty) == (
        f"ValueError: Session {empty} has no messages to fork"
    )
    assert jobs.listed(api) == [empty, source]


def test_a_refused_fork_leaves_nothing(api, new_project):
    source, other = api.create_session(), api.create_session()
    api.run_turn(source)
    foreign_event = api.run_turn(other).end["id"]
    refused(try_fork(api, source, up_to_event_id=foreign_event), 404, "event_not_found")
    refused(try_fork(api, source, model_id="no-such-model"), 422, "unknown_model")
    refused(try_fork(api, source, surprise=True), 422, "validation_error")
    refused(try_fork(api.with_scopes("sessions:read"), source), 403, "insufficient_scope")
    refused(try_fork(new_project(), source), 404, "session_not_found")
    assert len(api.items("/v1/sessions")) == 2
