"""`/v1/credentials`, the sessions that name one, and the commands that manage them."""

import secrets

import pytest

from harness.at_rest import table_bytes
from harness.client import ok, refused
from harness.command import Command
from harness.config import CHAT
from harness.internet.sites import echo
from harness.internet.wiring import add_credential, reaching
from harness.replies import bash
from harness.shapes import TIME, assert_invalid, is_id, unused_id

VALUE = f"Bearer {secrets.token_hex(16)}"
BODY = {"name": "forge", "host": "git.test", "header": "Authorization", "value": VALUE}
RELEASED_SCOPES = [
    f"{resource}:{access}"
    for resource in ("sessions", "files", "skills", "mcp_servers", "webhooks")
    for access in ("read", "write")
]
INVALID = {
    "name": ["", None, 1],
    "host": ["", "*", "*.git.test", "https://git.test", "git.test/path", "git.test:0", "me@git.test", None],
    "header": ["", "Two Words", "X:", "X\r\nY", "Host", "content-length", "Transfer-Encoding", "Connection", None],
    "value": ["", f"{VALUE}\r\nX-Other: 1", f"{VALUE}\n", f"{VALUE}\0", VALUE * 1000, None, 1],
}


@pytest.fixture
def api(new_project):
    return new_project(allow_hosts=["*.test", "git.test:8443"])


def create_session(client, credentials, *hosts):
    return client.post("/v1/sessions", json={"model_id": CHAT, "sandbox": reaching(*hosts, credentials=credentials)})


def test_a_credential_is_made_read_changed_and_deleted_and_its_value_never_shown(api, env):
    made = ok(api.post("/v1/credentials", json=BODY | {"host": "Git.Test."}), 201)
    assert set(made) == {"id", "name", "host", "header", "created_at", "updated_at"}
    assert is_id(made["id"], "cred") and TIME.fullmatch(made["created_at"])
    assert (made["name"], made["host"], made["header"].lower()) == ("forge", "git.test", "authorization")
    path = f"/v1/credentials/{made['id']}"
    assert [ok(api.get(path))] == api.items("/v1/credentials") == [made]

    second = secrets.token_hex(16)
    changed = ok(api.patch(path, json={"value": second}))
    assert changed == made | {"updated_at": changed["updated_at"]} == ok(api.get(path))
    assert changed["updated_at"] > made["updated_at"]
    kept = table_bytes(env) + env.logs().encode()
    assert [word for word in (made["id"], VALUE.split()[1], second) if word.encode() in kept] == [made["id"]]

    ok(api.delete(path), 204)
    for response in (api.get(path), api.patch(path, json={"value": second}), api.delete(path)):
        refused(response, 404, "credential_not_found")
    assert api.items("/v1/credentials") == []


def test_the_list_has_pages(api):
    made = [add_credential(api, "git.test", VALUE) for _ in range(3)]
    pages = [[item["id"] for item in page] for page in api.pages("/v1/credentials", limit=2)]
    assert pages == [[made[2], made[1]], [made[0]]]


@pytest.mark.parametrize("field", INVALID)
def test_an_invalid_field_is_refused_and_the_value_is_not_quoted(api, field):
    without = {name: value for name, value in BODY.items() if name != field}
    for body in (without, *(BODY | {field: bad} for bad in INVALID[field])):
        response = api.post("/v1/credentials", json=body)
        assert response.status_code == 422, str(body)[:200]
        assert_invalid(response, field)
        assert VALUE not in response.text


def test_only_the_value_can_change_so_it_cannot_be_sent_elsewhere(api):
    path = f"/v1/credentials/{add_credential(api, 'git.test', VALUE)}"
    for body in ({}, {"host": "other.test"}, {"value": VALUE, "host": "other.test"}, {"value": VALUE, "header": "X"}):
        refused(api.patch(path, json=body), 422, "validation_error")
    for bad in INVALID["value"]:
        assert_invalid(api.patch(path, json={"value": bad}), "value")


def test_a_session_names_credentials_for_hosts_that_it_may_reach(api):
    usual, other_port = add_credential(api, "git.test", VALUE), add_credential(api, "git.test:8443", VALUE)
    for rule in ("git.test", "git.test:443", "*.test"):
        assert ok(create_session(api, [usual], rule), 201)["sandbox"]["credentials"] == [usual]
    ok(create_session(api, [usual, other_port], "git.test", "git.test:8443"), 201)
    for credential, rules in (
        (usual, []),
        (usual, ["other.test"]),
        (usual, ["git.test:80"]),
        (other_port, ["git.test"]),
    ):
        assert_invalid(create_session(api, [credential], *rules), "credentials")
    refused(create_session(api, [unused_id("cred")], "git.test"), 404, "credential_not_found")


def test_a_session_names_twenty_at_most_and_one_for_each_header_of_a_host(api):
    many = [add_credential(api, "git.test", VALUE, f"X-Key-{n}") for n in range(21)]
    ok(create_session(api, many[:20], "git.test"), 201)
    rival = add_credential(api, "GIT.test:443", VALUE, "x-key-0")
    for credentials in (many, [many[0]] * 2, [many[0], rival]):
        assert_invalid(create_session(api, credentials, "git.test"), "credentials")


def test_naming_a_credential_needs_its_read_scope(api):
    credential = add_credential(api, "git.test", VALUE)
    writer = api.with_scopes("sessions:write", "credentials:write")
    error = refused(create_session(writer, [credential], "git.test"), 403, "insufficient_scope")
    assert error["details"] == {"required_scope": "credentials:read"}
    ok(create_session(writer, [], "git.test"), 201)
    ok(create_session(api.with_scopes("sessions:write", "credentials:read"), [credential], "git.test"), 201)


def test_a_new_key_with_only_the_ten_earlier_scopes_does_not_gain_these(api):
    refused(api.with_scopes(*RELEASED_SCOPES).get("/v1/credentials"), 403, "insufficient_scope")


def test_a_session_token_sees_no_credential(api):
    credential = add_credential(api, "git.test", VALUE)
    session = ok(create_session(api, [credential], "git.test"), 201)["id"]
    page = api.using(ok(api.post(f"/v1/sessions/{session}/tokens", json={"access": "chat"}), 201)["token"])
    assert page.session(session)["sandbox"] is None
    for response in (page.get("/v1/credentials"), page.get(f"/v1/credentials/{credential}")):
        assert response.status_code == 403


def test_the_command_line_manages_a_credential_and_chats_with_it(online, hosts, model, tmp_path):
    myelin, host = Command(tmp_path, MYELIN_API=online.url, MYELIN_KEY=online.key), hosts.add("api", echo)
    creation = ["credentials", "create", "forge", "--host", host, "--header", "X-Key"]
    printed = myelin.run(*creation, stdin=f"{VALUE}\n").stdout
    (made,) = online.items("/v1/credentials")
    assert myelin.json("credentials", "list") == [myelin.json("credentials", "get", made["id"])] == [made]
    table = myelin.run("credentials", "list").stdout
    assert made["id"] in printed and made["id"] in table and host in table and VALUE not in printed + table

    def sent():
        model.reply(bash(f"curl -sS https://{host}/"))
        myelin.run("chat", "--allow-host", host, "--credential", made["id"], "Call it")
        return hosts.requests[-1].headers["X-Key"]

    assert sent() == VALUE
    myelin.run("credentials", "update", made["id"], stdin="the second value")
    assert sent() == "the second value"
    myelin.run("credentials", "delete", made["id"])
    assert online.items("/v1/credentials") == []
