"""What earlier versions stored opens whole in this one. See tests/fixtures/README.md."""

import json
import re
import tarfile
from contextlib import closing

import pytest
from standardwebhooks import Webhook

from harness.client import Client, ok, refused
from harness.environment import ROOT
from harness.internet.sites import page
from harness.internet.wiring import ONLINE, add_credential
from harness.mcp_mock import McpMock
from harness.receiver import Receiver
from harness.replies import Redacted, Reply, Thinking, bash, tool
from harness.serve import ServeEnvironment
from harness.table import open_table
from harness.versions import create_agent, revise, session_on
from harness.waiting import until

pytestmark = pytest.mark.serve_only

FIXTURES = sorted((ROOT / "tests/fixtures").glob("format-*"))
FIRST_SCOPES = 10
every_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)
since_format_4 = pytest.mark.parametrize("fixture", FIXTURES[3:], ids=lambda path: path.name)
since_format_5 = pytest.mark.parametrize("fixture", FIXTURES[4:], ids=lambda path: path.name)


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def known_part(got, recorded):
    """`got` without the fields that were added to the API after `recorded`, nor the scopes that a full key gained."""
    if isinstance(got, dict) and isinstance(recorded, dict):
        if len(recorded.get("scopes", [])) >= FIRST_SCOPES:
            got = got | {"scopes": [scope for scope in got["scopes"] if scope in recorded["scopes"]]}
        return {name: known_part(value, recorded[name]) for name, value in got.items() if name in recorded}
    if isinstance(got, list) and isinstance(recorded, list) and len(got) == len(recorded):
        return [known_part(*pair) for pair in zip(got, recorded, strict=True)]
    return got


@pytest.fixture
def facts(fixture, model_server):
    facts = json.loads((fixture / "facts.json").read_bytes())
    thought = facts["thinking"]
    model_server.notary.record(Reply(Thinking(thought["content"], thought["signature"]), Redacted(thought["redacted"])))
    return facts


@pytest.fixture
def server(fixture, tmp_path, cleanup):
    """Not yet started, on the fixture's data folder."""
    with tarfile.open(fixture / "data.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return cleanup.enter_context(closing(ServeEnvironment(tmp_path)))


def replace_table(server, items):
    for path in server.data.glob("myelin.db*"):
        path.unlink()
    with open_table(server.data) as table:
        assert table.scan() == []
        table.put(items)


def check_replies(server, replies):
    assert replies
    for recorded in replies:
        with Client(server.url, recorded["key"]) as client:
            response = client.request(**recorded["request"])
        body = response.content.hex() if isinstance(recorded["body"], str) else response.json()
        got = (response.status_code, known_part(body, recorded["body"]))
        assert got == (recorded["status"], recorded["body"]), recorded["request"]


def move_urls(server, moves):
    """The ports of the recording may be anybody's by now, and the API cannot change a URL and keep its secret."""
    server.stop()
    with open_table(server.data) as table:
        stored = [json.dumps(item) for item in table.scan()]
        pattern = re.compile("|".join(map(re.escape, moves)))
        assert set(pattern.findall("".join(stored))) == set(moves)
        table.put(json.loads(pattern.sub(lambda url: moves[url[0]], item)) for item in stored if pattern.search(item))
    server.launch()


def check_waiting_turn(api, facts):
    session = facts["sessions"]["waiting"]["id"]
    for route, body in facts["waiting"]["answers"]:
        ok(api.post(f"/v1/sessions/{session}/{route}", json=body), 201)
    turn = api.finish(session)
    assert [result["content"].strip() for result in turn.of("agent.tool_result")] == facts["waiting"]["results"]
    assert turn.answer == "Done."
    return turn


def output_of(api, model, session, call, **message):
    model.reply(call)
    turn = api.run_turn(session, **message)
    assert (turn.answer, turn.of("turn.warning"), turn.of("agent.file")) == ("Done.", [], [])
    return turn.of("agent.tool_result")[0]["content"].strip()


def check_sessions(api, model, sessions):
    for name, session in sessions.items():
        api.assert_usable(session["id"])
        prompt = model.requests[-1].dump
        assert [words for words in session["remembers"] if words not in prompt] == [], name
        assert [words for words in session["forgets"] if words in prompt] == [], name
        for command, output in session["shell"].items():
            assert output_of(api, model, session["id"], bash(command)) == output, name


@every_fixture
@pytest.mark.parametrize("source", ["data folder", "table dump", "table dump after expiry"])
def test_stored_data_reads_the_same_and_goes_on_working(fixture, source, facts, server, config, model, cleanup):
    items, replies = lines(fixture / "table.jsonl"), lines(fixture / "replies.jsonl")
    if source == "table dump after expiry":
        items = [item for item in items if "expires" not in item]
        replies = [reply for reply in replies if not reply["expires"]]
    if source != "data folder":
        replace_table(server, items)
    server.start(config)
    check_replies(server, replies)
    with Client(server.url, facts["running"]["key"]) as other:
        assert other.finish(facts["running"]["id"]).answer == "Done."
        other.assert_usable(facts["running"]["id"])

    mcp = cleanup.enter_context(McpMock({"search": lambda _: "Found again."}))
    receiver = cleanup.enter_context(Receiver())
    move_urls(server, {facts["mcp"]["url"]: mcp.url, facts["webhook"]["url"]: receiver.url})
    api, sessions = cleanup.enter_context(Client(server.url, facts["key"])), facts["sessions"]

    turn = check_waiting_turn(api, facts)
    (notice,) = receiver.wait_for(1)
    assert Webhook(facts["webhook"]["secret"]).verify(notice.body, notice.headers)["data"]["event"] == turn.end

    check_sessions(api, model, sessions)
    assert output_of(api, model, sessions["mcp"]["id"], tool("mcp__docs__search")) == "Found again."
    assert {request.headers["authorization"] for request in mcp.requests} == {facts["mcp"]["authorization"]}
    read_skill = bash("cat skills/*/SKILL.md")
    skill = output_of(api, model, api.create_session(), read_skill, skills=[facts["skill"]["id"]])
    assert skill == facts["skill"]["content"].strip()


@every_fixture
def test_a_fork_of_a_stored_session_remembers_all_that_it_did(fixture, facts, server, config, model):
    server.start(config)
    forks = {name: session for name, session in facts["sessions"].items() if name not in ("mcp", "waiting")}
    with Client(server.url, facts["key"]) as api:
        # Its webhook still points at a port of the recording.
        for webhook in api.items("/v1/webhooks"):
            ok(api.delete(f"/v1/webhooks/{webhook['id']}"), 204)
        for session in forks.values():
            source = f"/v1/sessions/{session['id']}"
            session["id"] = ok(api.post(f"{source}/fork", json={}), 201)["id"]
            ok(api.delete(source), 204)
        with Client(server.url, facts["running"]["key"]) as other:
            other.finish(facts["running"]["id"])
        check_sessions(api, model, forks)


@every_fixture
def test_a_stored_workspace_keeps_its_files_through_a_change_and_a_restart(fixture, facts, server, config, model):
    server.start(config)
    sessions = {name: session for name, session in facts["sessions"].items() if session["shell"]}
    assert sessions
    with Client(server.url, facts["key"]) as api:
        for webhook in api.items("/v1/webhooks"):
            ok(api.delete(f"/v1/webhooks/{webhook['id']}"), 204)
        with Client(server.url, facts["running"]["key"]) as other:
            other.finish(facts["running"]["id"])
        check_waiting_turn(api, facts)
        for session in sessions.values():
            output_of(api, model, session["id"], bash("echo new > added"))
            session["shell"]["cat added"] = "new"
        server.restart()
        check_sessions(api, model, sessions)


@every_fixture
def test_a_stored_project_can_be_patched(fixture, facts, server, config):
    server.start(config)
    with server.admin() as admin:
        for project in admin.items("/v1/admin/projects"):
            for name in ("Renamed", "Renamed again"):
                patched = ok(admin.patch(f"/v1/admin/projects/{project['id']}", json={"name": name}))
                assert patched == project | {"name": name}


@pytest.mark.parametrize("fixture", [ROOT / "tests/fixtures/format-3"], ids=["3"])
def test_a_key_stored_with_all_ten_scopes_of_its_time_gains_the_later_ones(fixture, facts, server, config):
    server.start(config)
    with Client(server.url, facts["key"]) as api, server.admin() as admin:
        add_credential(api, "git.test", "a private value")
        assert len(api.items("/v1/credentials")) == 1
        create_agent(api)
        ok(api.put("/v1/users/ann/notes/plan", json={"content": "Tea"}))
        assert (api.items("/v1/schedules"), ok(api.get("/v1/users/ann"))["erasing"]) == ([], False)
        projects = admin.items("/v1/admin/projects")
        keys = [key for project in projects for key in admin.items(f"/v1/admin/projects/{project['id']}/keys")]
    assert ["sessions:read"] in [key["scopes"] for key in keys]


@every_fixture
def test_a_stored_session_keeps_its_settings_when_it_is_relabelled(fixture, facts, server, config):
    server.start(config)
    with Client(server.url, facts["key"]) as api:
        session = facts["sessions"]["conversation"]["id"]
        before = api.session(session)
        ok(api.patch(f"/v1/sessions/{session}", json={"title": "New"}))
        assert api.session(session) | {"updated_at": None} == before | {"title": "New", "updated_at": None}


@pytest.mark.parametrize("fixture", [ROOT / "tests/fixtures" / f"format-{n}" for n in (1, 2)], ids=["1", "2"])
def test_a_session_stored_before_tools_could_be_chosen_keeps_them_all(fixture, facts, server, config):
    server.start(config)
    with Client(server.url, facts["key"]) as api:
        session = api.session(facts["sessions"]["waiting"]["id"])
    assert ({each["sub_agents"] for each in session["tools"]}, session["builtin_tools"]) == ({True}, None)
    assert session["pending_calls"]


@pytest.mark.parametrize("fixture", [ROOT / "tests/fixtures/format-3"], ids=["3"])
def test_a_session_stored_before_there_were_users_is_listed_and_can_be_given_one(fixture, facts, server, config):
    server.start(config)
    session = facts["sessions"]["conversation"]["id"]
    with Client(server.url, facts["key"]) as api:
        assert session in [each["id"] for each in api.items("/v1/sessions", status="COMPLETE", order="updated")]
        waiting = api.items("/v1/sessions", waiting=True)
        assert [each["id"] for each in waiting] == [facts["sessions"]["waiting"]["id"]]
        adopted = ok(api.patch(f"/v1/sessions/{session}", json={"user": "ann"}))
        assert api.items("/v1/sessions", user="ann") == [adopted]
        erase(api, "ann")
        refused(api.get(f"/v1/sessions/{session}"), 404, "session_not_found")


def erase(api, user):
    ok(api.delete(f"/v1/users/{user}"), 202)
    until(lambda: not ok(api.get(f"/v1/users/{user}"))["erasing"], "the erasure")


@pytest.fixture
def reopened(facts, server, config, internet, model, cleanup):
    """A client of the started server, on the stand-in internet, with no turn running and no webhook to an old port."""
    server.variables = internet.variables
    server.start(config.but(limits={"sweep_seconds": 1}))
    with Client(server.url, facts["running"]["key"]) as other:
        other.finish(facts["running"]["id"])
    api = cleanup.enter_context(Client(server.url, facts["key"]))
    for webhook in api.items("/v1/webhooks"):
        ok(api.delete(f"/v1/webhooks/{webhook['id']}"), 204)
    return api


@since_format_4
def test_a_stored_agent_is_rolled_back_and_a_stored_user_is_recalled_and_erased(fixture, facts, reopened, model):
    api, agent, user = reopened, facts["agent"], facts["user"]
    assert revise(api, agent["id"], restore_version=1)["version"] == agent["version"] + 1
    read = tool("memory", {"action": "read", "name": "birds seen"})
    assert "A bittern." in output_of(api, model, session_on(api, agent["id"], user=user, memory=True), read)
    assert "The first wording." in model.requests[-1].system

    lists = [f"/v1/{kind}?user={user}" for kind in ("sessions", "files", "schedules")] + [f"/v1/users/{user}/notes"]
    assert all(ok(api.get(path))["items"] for path in lists)
    erase(api, user)
    assert not any(ok(api.get(path))["items"] for path in lists)


@since_format_4
def test_a_stored_credential_is_still_sent(fixture, facts, reopened, server, model, hosts):
    host = hosts.add("stored", page("Hello"))
    with server.admin() as admin:
        (project,) = (each for each in admin.items("/v1/admin/projects") if each["allow_hosts"] == [host])
        ok(admin.patch(f"/v1/admin/projects/{project['id']}", json=ONLINE))
    session = facts["sessions"]["sandbox settings"]["id"]
    assert output_of(reopened, model, session, bash(f"curl -sS https://{host}")) == "Hello"
    assert [request.headers["Authorization"] for request in hosts.requests] == [facts["credential"]["value"]]


@since_format_4
def test_a_stored_schedule_fires(fixture, facts, reopened, server):
    with Client(server.url, facts["running"]["key"]) as other:
        runs = until(lambda: other.items(f"/v1/schedules/{facts['due_schedule']}/runs"), "the firing", timeout=90)
        assert "Still due" in other.finish(runs[0]["session_id"]).answer


@since_format_5
def test_a_stored_chat_is_edited_and_a_stored_response_is_answered(fixture, facts, reopened, model):
    assert '"finishReason":"stop"' in reopened.post("/ai-sdk/chat", json=facts["protocols"]["chat"]).text
    prompt = model.requests[-1].dump
    assert ["Imported question" in prompt, "And?" in prompt, "And then?" in prompt] == [True, False, True]

    waiting = facts["protocols"]["response"]
    output = {"type": "function_call_output", "call_id": waiting["call_id"], "output": "Found later."}
    ok(reopened.post("/openai/v1/responses", json={"previous_response_id": waiting["id"], "input": [output]}))
    assert all(words in model.requests[-1].dump for words in ("The chain's wording.", "Found later."))


def test_the_format_that_this_version_writes_has_a_fixture(serve, config):
    server = serve(config)
    server.stop()
    with open_table(server.data) as table:
        (written,) = {item["fv"]["N"] for item in table.scan()}
    assert f"format-{written}" in [fixture.name for fixture in FIXTURES]


@every_fixture
@pytest.mark.parametrize("sort_key", ["STATE", "CONFIG", "E#"])
def test_an_item_of_a_later_format_is_refused_and_left_alone(fixture, sort_key, facts, server, config):
    session, items = facts["sessions"]["conversation"]["id"], lines(fixture / "table.jsonl")

    def own(items):
        return [item for item in items if item["pk"]["S"].endswith(f"#{session}")]

    for item in own(items):
        if item["sk"]["S"].startswith(sort_key):
            item["fv"] = {"N": "9999"}
    replace_table(server, items)
    server.start(config)
    with Client(server.url, facts["key"]) as api:
        path = f"/v1/sessions/{session}"
        read = api.get(f"{path}/events" if sort_key == "E#" else path)
        for response in (read, api.post(f"{path}/fork", json={})):
            assert "Stored data cannot be read" in refused(response, 500, "internal_error")["message"]
        if sort_key == "STATE":
            for response in (api.try_send(session), api.patch(path, json={"title": "New"}), api.delete(path)):
                refused(response, 500, "internal_error")
        assert api.events(facts["sessions"]["fork"]["id"])
    assert "it has format 9999, so it needs a newer Myelin" in server.logs()
    server.stop()
    with open_table(server.data) as table:
        assert own(table.scan()) == own(items)
