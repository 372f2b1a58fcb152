"""Sessions and files belong to an end user, by whom they are found."""

import json

import pytest

from harness.agent import LOOKUP, Agent
from harness.client import ok, refused
from harness.command import Command
from harness.config import CHAT, SCRIPTED
from harness.conversation import fork
from harness.pending import begin_held, chat_token
from harness.racing import at_once
from harness.replies import bash, tool
from harness.shapes import WIDE, assert_invalid
from harness.users import (
    begin_upload,
    erase,
    holdings,
    ids,
    notes_of,
    put_note,
    scripted_agent,
    try_schedule,
    try_upload,
    upload,
    user_path,
)

# Each has a neighbour that one decoding too many, a normalisation or a careless key would make of it.
ODD_USERS = [
    *("a", "A", " a", "a/notes", "a#1", "a?b=c&d"),
    *("a/b", "a%2Fb", "a%252Fb", "a\\b", "x/../a", "a/"),
    *("a b", "a+b", "50%", "%2E%2E", "..."),
    *("\u00e9", "e\u0301", "用户", "مستخدم", WIDE * 128),
]


@pytest.fixture
def myelin(api, tmp_path):
    return Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key)


def listed(api, **params):
    return ids(api.items("/v1/sessions", **params))


def give(api, path, user):
    return api.patch(f"/v1/{path}", json={"user": user})


def test_forks_deliveries_and_a_tokens_uploads_inherit_the_user(api, model):
    agent = Agent(api, model, user="ada")
    (delivery,) = agent.turn(bash("echo hi > outputs/hi.txt")).of("agent.file")
    forked = fork(api, agent.id)
    page = api.using(chat_token(api, agent.id))
    files = [
        ok(api.get(f"/v1/files/{delivery['file']['id']}")),
        page.upload("form.txt", b"x"),
        ok(page.post(begin_upload(page, b"x")), 201),
        upload(api, "ada"),
        ok(api.post(begin_upload(api, b"x", user="ada")), 201),
    ]
    assert [file["user"] for file in files] == ["ada"] * 5
    assert (api.session(api.create_session())["user"], api.upload("common.txt", b"x")["user"]) == (None, None)
    assert ids(api.items("/v1/files", user="ada", limit=2)) == ids(files)[::-1]
    assert listed(api, user="ada") == [forked, agent.id]
    assert api.session(forked)["user"] == "ada"


def test_a_token_cannot_name_a_user(api):
    session = api.create_session(user="ada")
    page = api.using(chat_token(api, session))
    for response in (
        try_upload(page, "bob"),
        page.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 1, "user": "bob"}),
        page.get("/v1/files", params={"user": "bob"}),
        page.get("/v1/sessions", params={"user": "bob"}),
        give(page, f"sessions/{session}", "bob"),
        give(page, f"files/{page.upload('a', b'x')['id']}", "bob"),
    ):
        refused(response, 403, "insufficient_scope")


def test_users_are_compared_exactly_and_survive_a_path(api, new_project):
    sessions = {user: api.create_session(user=user) for user in ODD_USERS}
    files = {user: upload(api, user)["id"] for user in ODD_USERS}
    for user in ODD_USERS:
        put_note(api, user, "who", user)
    gone = ["a/b", "a", WIDE * 128]
    for user in gone:
        erase(api, user)
        assert holdings(api, user) == {}
    for user in set(ODD_USERS) - set(gone):
        assert ok(api.get(user_path(user))) == {"user": user, "erasing": False}
        assert [(each["id"], each["user"]) for each in api.items("/v1/sessions", user=user)] == [(sessions[user], user)]
        assert ids(api.items("/v1/files", user=user)) == [files[user]]
        assert notes_of(api, user) == {"who": user}
    assert holdings(new_project(), "A") == {}


@pytest.mark.parametrize("user", ["", "a" * 129, "a\nb", "a\x7f", "a\x85", ".", ".."], ids=lambda user: repr(user[:4]))
def test_an_invalid_user_is_refused_everywhere(api, user):
    responses = [
        api.post("/v1/sessions", json={"model_id": CHAT, "user": user}),
        give(api, f"sessions/{api.create_session()}", user),
        try_upload(api, user),
        api.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 1, "user": user}),
        try_schedule(api, agent_id=scripted_agent(api), user=user),
        *(api.get(f"/v1/{kind}", params={"user": user}) for kind in ("sessions", "files", "schedules", "usage")),
    ]
    if user.strip("."):
        responses += [api.delete(user_path(user)), api.get(f"{user_path(user)}/notes")]
    for response in responses:
        assert_invalid(response, "user")


def test_filters_and_orders_combine(api, model, myelin):
    agent = scripted_agent(api)
    done = ok(api.post("/v1/sessions", json={"agent_id": agent, "user": "ada", "metadata": {"k": "v"}}), 201)["id"]
    waiting = Agent(api, model, user="ada", tools=[LOOKUP])
    running = api.create_session(user="ada", metadata={"k": "v"})
    other = api.create_session(SCRIPTED, user="bob", metadata={"k": "v"})
    api.run_turn(other)
    begin_held(api, model, running)
    waiting.turn(tool("lookup"))
    api.run_turn(done)

    for params, expected in [
        ({"user": "ada"}, [running, waiting.id, done]),
        ({"user": "ada", "order": "created"}, [running, waiting.id, done]),
        ({"user": "ada", "order": "updated"}, [done, waiting.id, running]),
        ({"order": "updated"}, [done, waiting.id, running, other]),
        ({"order": "updated", "metadata.k": "v"}, [done, running, other]),
        ({"status": "complete"}, [other, done]),
        ({"status": "RUNNING", "waiting": "false"}, [running]),
        ({"waiting": "true"}, [waiting.id]),
        ({"agent_id": agent}, [done]),
        ({"user": "ada", "metadata.k": "v"}, [running, done]),
        ({"user": "ada", "metadata.k": "v", "status": "Complete", "agent_id": agent, "order": "updated"}, [done]),
        ({"user": "bob", "waiting": "true"}, []),
    ]:
        assert listed(api, **params) == listed(api, **params, limit=1) == expected, params
    for name in ("status", "waiting", "order", "agent_id"):
        assert_invalid(api.get("/v1/sessions", params={name: "other"}), name)

    for flags, expected in [
        (["--user", "ada", "--order", "updated"], [done, waiting.id, running]),
        (["--agent", agent, "--status", "complete"], [done]),
        (["--waiting"], [waiting.id]),
    ]:
        assert ids(myelin.json("sessions", "list", *flags)) == expected

    ok(api.patch(f"/v1/sessions/{running}", json={"title": "Edited"}))
    ok(api.delete(f"/v1/sessions/{done}"), 204)
    assert listed(api, user="ada", order="updated") == [running, waiting.id]


def test_a_user_is_set_once_and_not_during_a_turn(api, model):
    session, file = api.create_session(), api.upload("a.txt", b"x")["id"]
    gate = begin_held(api, model, session)
    refused(give(api, f"sessions/{session}", "ada"), 409, "session_running")
    gate.release()
    api.finish(session)

    for kind, owned in ("sessions", session), ("files", file):
        path = f"{kind}/{owned}"
        replies = at_once(lambda user, path=path: give(api, path, user), ["ada", "bob", "cy"])
        (winner,) = (reply.json()["user"] for reply in replies if reply.is_success)
        assert {reply.json()["error"]["type"] for reply in replies if reply.is_error} == {"user_fixed"}
        assert ok(give(api, path, winner))["user"] == winner
        refused(give(api, path, "dee"), 409, "user_fixed")
        assert [user for user in ("ada", "bob", "cy") if ids(api.items(f"/v1/{kind}", user=user))] == [winner]
        erase(api, winner)
        assert api.get(f"/v1/{path}").status_code == 404


def test_a_metadata_key_is_adopted(api, model, myelin):
    agent = Agent(api, model, metadata={"customer": "a/b"})
    attached = api.upload("attached.txt", b"x")["id"]
    (delivery,) = agent.turn(bash("echo hi > outputs/hi.txt"), files=[attached]).of("agent.file")
    unmarked, common = api.create_session(metadata={"other": "x"}), api.upload("common.txt", b"x")
    invalid = api.create_session(metadata={"customer": ".."})
    taken = api.create_session(metadata={"customer": "a/b"}, user="bob")
    busy = api.create_session(metadata={"customer": "cy"})
    gate = begin_held(api, model, busy)

    def adopt(*flags, code):
        report = json.loads(myelin.run("users", "adopt", "customer", "--json", *flags, code=code).stdout)
        assert all(skipped["reason"] for skipped in report["skipped"])
        return report["sessions"], report["files"], set(ids(report["skipped"]))

    assert adopt("--dry-run", code=1)[2] >= {invalid, taken}
    assert holdings(api, "a/b") == {}
    assert adopt(code=1) == (1, 2, {invalid, taken, busy})
    adopted = holdings(api, "a/b")
    assert (ids(adopted["sessions"]), ids(adopted["files"])) == ([agent.id], [delivery["file"]["id"], attached])
    assert "usage" not in adopted

    gate.release()
    api.finish(busy)
    for session in (invalid, taken):
        ok(api.delete(f"/v1/sessions/{session}"), 204)
    assert adopt(code=0) == (1, 0, set())
    assert adopt(code=0) == (0, 0, set())
    assert (api.session(unmarked)["user"], ok(api.get(f"/v1/files/{common['id']}"))["user"]) == (None, None)

    (later,) = agent.turn(bash("echo more > outputs/more.txt")).of("agent.file")
    assert ids(api.items("/v1/files", user="a/b"))[0] == later["file"]["id"]
    assert [row["turns"] for row in holdings(api, "a/b")["rank"]] == [1]


@pytest.mark.parametrize("size", [10, 5 << 20], ids=["multipart", "presigned"])
def test_the_command_line_uploads_and_lists_for_a_user(api, myelin, tmp_path, size):
    (tmp_path / "own.bin").write_bytes(bytes(size))
    api.upload("common.txt", b"x")
    file = myelin.json("files", "upload", "own.bin", "--user", "a/b&c")
    assert file["user"] == "a/b&c"
    assert myelin.json("files", "list", "--user", "a/b&c") == [file]
