"""Erasing an end user leaves nothing of theirs in the table or the object store, and takes nothing from another."""

import secrets
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from harness.agent import LOOKUP, Agent, Sleeper
from harness.at_rest import file_objects, search
from harness.client import ok, refused
from harness.clock import sweep
from harness.command import Command
from harness.config import ROOMY, SCRIPTED
from harness.conversation import fork
from harness.parallel import task
from harness.pending import begin_held, chat_token, leave
from harness.racing import at_once
from harness.replies import bash, text, thinking, tool
from harness.users import (
    begin_erasing,
    begin_upload,
    erase,
    holdings,
    memory,
    put_note,
    schedule,
    scripted_agent,
    try_put_note,
    try_schedule,
    try_upload,
    upload,
    user_path,
    wait_erased,
)
from harness.waiting import until


@pytest.fixture
def own(deploy, config):
    """A deployment whose table is small enough to search."""
    return deploy(config.but(limits={"lease_seconds": 2}))


@pytest.fixture
def api(own, new_project):
    return new_project(own)


def new_words():
    """Makes up a word for each label that is asked of it."""
    return defaultdict(lambda: secrets.token_hex(12))


def leave_traces(api, model):
    """Makes a user with a word of their own in every place that holds text."""
    words = new_words()
    user, once = words["user"], {"Idempotency-Key": secrets.token_hex(8)}
    settings = {"user": user, "memory": True, "instruction": words["instruction"], "metadata": {"k": words["metadata"]}}
    session = ok(api.post("/v1/sessions", json={"model_id": ROOMY} | settings, headers=once), 201)["id"]
    ok(api.patch(f"/v1/sessions/{session}", json={"title": words["title"]}))

    child, halves = model.branch(), f"{words['workspace'][:12]} {words['workspace'][12:]}"
    child.reply(thinking(words["sub-agent"]), text("Done."))
    # Amid noise, which does not compress, a word is stored as it is.
    noise = "head -c 20000 /dev/urandom"
    model.reply(
        task(child),
        bash(f"({noise}; printf %s {halves}; {noise}) > plan; echo {words['delivery']} > outputs/report.txt"),
        memory("append", "learnt", text=words["memory"]),
    )
    model.reply(text(words["blob"] + "." * 200_000))
    message = {"content": words["message"], "files": [upload(api, user, words["attachment"].encode())["id"]]}
    ok(api.post(f"/v1/sessions/{session}/messages", json=message, headers=once), 201)
    assert api.finish(session).answer
    fork(api, session)

    upload(api, user, words["upload"].encode(), words["filename"])
    api.using(chat_token(api, session)).upload("page.txt", words["token's upload"].encode())
    begin_upload(api, words["unfinished upload"].encode(), user=user, filename=words["unfinished upload's name"])
    ok(api.post(begin_upload(api, words["finished upload"].encode(), user=user)), 201)
    put_note(api, user, words["note's name"], words["note"])
    schedule(api, session_id=session, content=words["session's schedule"])
    nightly = schedule(api, agent_id=scripted_agent(api), user=user, content=words["schedule"])
    api.finish(ok(api.post(f"{nightly}/runs"), 201)["session_id"])
    return dict(words)


def assert_erased(own, api, words):
    assert holdings(api, words["user"]) == {}
    assert search(own, api.id, words) == {}


def test_nothing_of_the_user_stays_and_nothing_of_another_goes(own, api, new_project, model, tmp_path):
    words, others = leave_traces(api, model), leave_traces(api, model)
    assert set(search(own, api.id, words)) == set(words)
    kept = holdings(api, others["user"])
    common = api.upload("common.txt", b"Everybody's")
    api.run_turn(api.create_session(user=words["user"]), files=[common["id"]])
    usage = ok(api.get("/v1/usage"))

    erase(new_project(own), others["user"])
    Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key).run("users", "erase", words["user"])
    assert_erased(own, api, words)
    assert holdings(api, others["user"]) == kept
    assert set(search(own, api.id, others)) == set(others)
    assert (api.download(common["id"]), ok(api.get("/v1/usage"))) == (b"Everybody's", usage)


def test_open_turns_are_stopped_and_give_their_slots_back(own, new_project, model, closed_port):
    api, words, sleeper = new_project(own, max_running_turns=3), new_words(), Sleeper()
    user = words["user"]
    ok(api.post("/v1/webhooks", json={"url": f"http://127.0.0.1:{closed_port}/"}), 201)
    waiting, answered = Agent(api, model, user=user, tools=[LOOKUP]), tool("lookup")
    waiting.turn(answered, tool("lookup", {"customer": words["call"]}))
    waiting.answer(answered, words["answer"])
    Agent(api, model, user=user).start(bash(f"echo {words['command']} > outputs/half; {sleeper.command}"))
    sleeper.wait_running()
    speaking = api.create_session(user=user)
    gate = begin_held(api, model, speaking, words["message"])
    for session in (speaking, waiting.id):
        leave(api, session, "queue", words[f"pending in {session}"])
    page, bobs = api.using(chat_token(api, speaking)), api.create_session(user="bob")
    bobs_gate = begin_held(api, model, bobs)
    asked = len(model.requests)

    erase(api, user)
    gate.wait_hung_up()
    sleeper.wait_gone()
    assert page.try_send(speaking).is_error and page.post("/v1/files", files={"file": ("a", b"x")}).is_error
    assert_erased(own, api, words)
    assert (file_objects(own, api.id), len(model.requests)) == (set(), asked)
    for _ in range(2):
        begin_held(api, model, api.create_session())
    bobs_gate.release()
    assert api.finish(bobs).answer == "Done."


def test_a_session_that_was_just_deleted_is_not_missed(own, api):
    words = new_words()
    session = api.create_session(SCRIPTED, user=words["user"])
    api.run_turn(session, words["message"])
    ok(api.delete(f"/v1/sessions/{session}"), 204)
    erase(api, words["user"])
    until(lambda: sweep(own) and not search(own, api.id, words), "the purge")


def test_the_id_is_free_afterwards_but_not_for_an_earlier_upload(api):
    unfinished = begin_upload(api, b"Before", user="ada")
    for _ in range(2):
        at_once(lambda _: begin_erasing(api, "ada"), range(3))
        wait_erased(api, "ada")
        assert api.post(unfinished).status_code in (404, 409)
        assert holdings(api, "ada") == {}
        api.run_turn(api.create_session(user="ada"))
        upload(api, "ada")
        assert put_note(api, "ada", "likes", version=0)
        assert [row["turns"] for row in holdings(api, "ada")["rank"]] == [1]


def test_a_write_that_races_the_erasure_is_refused_or_erased(own, api):
    user, agent = secrets.token_hex(12), scripted_agent(api)
    source, talker = (api.create_session(SCRIPTED, user=user, memory=True) for _ in range(2))
    api.run_turn(source, user)
    remember = '/tool memory {{"action": "append", "name": "learnt", "text": "{}"}}'.format
    writes = [
        lambda word: api.post("/v1/sessions", json={"model_id": SCRIPTED, "user": user, "instruction": word}),
        lambda word: api.post(f"/v1/sessions/{source}/fork", json={}),
        lambda word: api.try_send(talker, remember(word), if_running="interrupt"),
        lambda word: try_upload(api, user, word.encode()),
        lambda word: api.post("/v1/files/uploads", json={"filename": word, "size_bytes": 1, "user": user}),
        lambda word: try_put_note(api, user, "likes", word),
        lambda word: try_schedule(api, agent_id=agent, user=user, content=word),
    ]
    words, asking, asked = {}, threading.Event(), threading.Event()

    def keep_writing(write):
        """Keeps the words of writes that surely began before the erasure finished. Later ones may rightly stay."""
        while True:
            word = secrets.token_hex(12)
            reply = write(word)
            assert reply.status_code in (200, 201, 202, 404, 409, 429), reply.text
            was_asked = asked.is_set()
            if not asking.is_set() or ok(api.get(user_path(user)))["erasing"]:
                words[f"{reply.request.url.path} {word}"] = word
            elif was_asked:
                return

    with ThreadPoolExecutor(len(writes)) as pool:
        writers = [pool.submit(keep_writing, write) for write in writes]
        try:
            until(lambda: len(words) > 5 * len(writes), "some writes")
            asking.set()
            begin_erasing(api, user)
        finally:
            asking.set()
            asked.set()
    for writer in writers:
        writer.result()
    assert search(own, api.id, words) == {}
    assert not any(session["forked_from"] for session in api.items("/v1/sessions"))
    erase(api, user)
    assert_erased(own, api, {"user": user})


@pytest.mark.serve_only
def test_an_upload_that_began_before_the_erasure_cannot_end_after_it(own, api):
    words = new_words()
    form = api.build_request("POST", "/v1/files", files={"file": ("a", bytes(3 << 20))}, data={"user": words["user"]})
    body = form.read()

    def halves():
        yield body[:-100]
        erase(api, words["user"])
        yield body[-100:]

    refused(api.post("/v1/files", content=halves(), headers=form.headers), 409, "user_being_erased")
    assert_erased(own, api, words)
    assert file_objects(own, api.id) == set()


@pytest.mark.lambda_only
def test_writes_are_refused_until_the_sweeper_restarts_a_lost_erasure(timed, clock, new_project):
    clock.shift(timedelta(minutes=-2))
    api, words = new_project(timed), new_words()
    user, agent = words["user"], scripted_agent(api)
    session, nobodys = api.create_session(SCRIPTED, user=user), api.create_session()
    api.run_turn(session, words["message"])
    nightly, unfinished = schedule(api, agent_id=agent, user=user), begin_upload(api, b"x", user=user)
    with timed.faults(lose_messages=True):
        begin_erasing(api, user)
    for reply in (
        api.post("/v1/sessions", json={"model_id": SCRIPTED, "user": user}),
        api.post(f"/v1/sessions/{session}/fork", json={}),
        api.patch(f"/v1/sessions/{nobodys}", json={"user": user}),
        api.patch(f"/v1/files/{api.upload('a', b'x')['id']}", json={"user": user}),
        try_upload(api, user),
        api.post(unfinished),
        try_put_note(api, user, "likes"),
        try_schedule(api, agent_id=agent, user=user),
        api.post(f"{nightly}/runs"),
    ):
        refused(reply, 409, "user_being_erased")
    clock.shift(timedelta())
    until(lambda: sweep(timed) and not ok(api.get(user_path(user)))["erasing"], "the erasure to be restarted")
    assert_erased(timed, api, words)


@pytest.mark.serve_only
def test_an_erasure_cut_short_by_kills_is_finished(own, api, model):
    words = leave_traces(api, model)
    user = words["user"]
    for _ in range(60):
        api.create_session(user=user, instruction=words["instruction"])
        upload(api, user, words["upload"].encode())
    begin_held(api, model, api.create_session(user=user), words["message"])
    put_note(api, "bob", "likes")
    kept = holdings(api, "bob")

    begin_erasing(api, user)
    own.kill()
    assert search(own, api.id, words), "the erasure was over before the kill"
    own.launch()
    own.kill_worker()
    wait_erased(api, user)
    assert_erased(own, api, words)
    assert holdings(api, "bob") == kept
