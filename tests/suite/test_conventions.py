"""What holds across `/v1`: the error envelope, keys, the order of checks, rate limits and body limits."""

import http.client
import json
import subprocess
from contextlib import closing

import pytest

from harness.client import ok, refused
from harness.config import CHAT, MODELS, SCRIPTED
from harness.environment import ROOT, binary
from harness.racing import at_once
from harness.shapes import unused_id

JSON = {"Content-Type": "application/json"}
MIB = 1 << 20


def test_health_and_the_document_need_no_key(api):
    anonymous = api.using(None)
    assert ok(anonymous.get("/v1/health")) == {"status": "ok"}
    assert (
        ok(anonymous.get("/v1/openapi.json"))["paths"] == json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
    )


@pytest.mark.serve_only
def test_the_committed_document_is_the_one_generated_from_the_code():
    generated = subprocess.run([binary("myelin"), "openapi"], capture_output=True, check=True, text=True).stdout
    assert generated == (ROOT / "docs/openapi.json").read_text(), "run `make openapi`"


def test_any_key_lists_the_models(api):
    models = api.with_scopes("webhooks:read").items("/v1/models")
    assert [entry["id"] for entry in models] == [*MODELS, SCRIPTED]
    assert models[0] == {
        "id": CHAT,
        "context_window": 128_000,
        "vision": False,
        "pdf": False,
        "tools": True,
        "default": True,
    }
    assert [entry["id"] for entry in models if entry["default"]] == [CHAT]


def test_unknown_routes_and_methods_use_the_error_envelope(api):
    for path in ("/v1/nothing", f"/v1/sessions/{api.create_session()}/nothing", "/nothing"):
        refused(api.get(path), 404, "not_found")
    refused(api.put("/v1/sessions", json={}), 405, "method_not_allowed")


def test_each_reply_has_a_request_id_of_its_own(api):
    replies = [api.get("/v1/health"), api.get("/v1/sessions"), api.get("/v1/sessions"), api.get("/v1/nothing")]
    assert len({reply.headers["x-request-id"] for reply in replies}) == len(replies)


def test_browsers_may_call_from_any_origin(api):
    origin = {"Origin": "https://app.example"}
    asking = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "authorization"}
    preflight = api.using(None).options(f"/v1/sessions/{unused_id('ses')}", headers=origin | asking)
    assert preflight.is_success
    assert "authorization" in preflight.headers["access-control-allow-headers"].lower()
    for response in (preflight, api.get("/v1/sessions", headers=origin), api.get("/v1/nothing", headers=origin)):
        assert response.headers["access-control-allow-origin"] == "*"


def test_only_a_whole_bearer_key_is_accepted(api):
    anonymous, altered = api.using(None), api.key[:-5] + ("A" if api.key[-5] != "A" else "B") + api.key[-4:]
    for header in ("Bearer", "Bearer nonsense", f"Bearer {altered}", f"Basic {api.key}", api.key):
        refused(anonymous.get("/v1/sessions", headers={"Authorization": header}), 401, "unauthorized")
    refused(anonymous.get("/v1/sessions", params={"token": api.key}), 401, "unauthorized")
    ok(anonymous.get("/v1/sessions", headers={"Authorization": f"bearer {api.key}"}))


BROKEN_BODIES = {
    "empty": b"",
    "cut": b'{"model_id": ',
    "a list": f'["{CHAT}"]'.encode(),
    "null": b"null",
    "trailing text": f'{{"model_id": "{CHAT}"}} more'.encode(),
    "not UTF-8": b'{"model_id": "\xff"}',
    "half a surrogate pair": b'{"model_id": "\\ud834"}',
    "deep": b"[" * 100_000,
}


@pytest.mark.parametrize("case", BROKEN_BODIES)
def test_broken_json_is_a_validation_error(api, case):
    refused(api.post("/v1/sessions", content=BROKEN_BODIES[case], headers=JSON), 422, "validation_error")


def test_nesting_is_limited_where_free_json_is_accepted(api):
    def create(depth):
        schema = json.loads('{"type": "object", "not": ' * depth + "{}" + "}" * depth)
        tools = [{"name": "deep", "description": "Nested.", "input_schema": schema}]
        return api.post("/v1/sessions", json={"model_id": CHAT, "tools": tools})

    api.assert_usable(ok(create(40), 201)["id"])
    refused(create(120), 422, "validation_error")


def test_a_body_may_have_two_mebibytes_and_no_more(api):
    body = json.dumps({"model_id": CHAT}).encode()
    ok(api.post("/v1/sessions", content=body.ljust(2 * MIB), headers=JSON), 201)
    error = refused(api.post("/v1/sessions", content=body.ljust(2 * MIB + 1), headers=JSON), 413, "payload_too_large")
    assert error["details"] == {"max_bytes": 2 * MIB}


def test_a_refusal_that_needs_no_body_leaves_the_connection_usable(api):
    # http.client reuses its connection unless told not to, where httpx would notice most closings in time.
    url = api.base_url
    connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    with closing(connect(url.host, url.port)) as connection:
        for _ in range(3):
            connection.request("POST", f"{url.path.rstrip('/')}/v1/sessions", b" " * MIB, JSON)
            assert json.load(connection.getresponse())["error"]["type"] == "unauthorized"


def test_checks_run_in_the_documented_order(new_project, model):
    api = new_project(max_running_turns=1, writes_per_minute=7)
    running, idle, missing = api.create_session(), api.create_session(), unused_id("ses")
    model.hold()
    api.send_message(running)
    refused(api.try_send(idle), 429, "too_many_running_turns")
    refused(api.try_send(running), 409, "session_running")
    refused(api.try_send(running, files=[unused_id("file")]), 404, "file_not_found")
    refused(api.try_send(missing, files=[unused_id("file")]), 404, "session_not_found")
    refused(api.try_send(missing, ""), 422, "validation_error")
    refused(api.try_send(missing), 404, "session_not_found")
    refused(api.try_send(missing, ""), 429, "rate_limited")
    reader = api.with_scopes("sessions:read")
    for _ in range(8):
        refused(reader.try_send(missing, ""), 403, "insufficient_scope")
    refused(api.using("nonsense").try_send(missing, ""), 401, "unauthorized")


@pytest.mark.parametrize("field", ["files", "skills", "mcp_servers"])
def test_attaching_a_resource_needs_its_read_scope(api, field):
    def attach(client, ids):
        if field == "mcp_servers":
            return client.post("/v1/sessions", json={"model_id": CHAT, field: ids})
        return client.try_send(api.create_session(), **{field: ids})

    writer = api.with_scopes("sessions:write", f"{field}:write")
    error = refused(attach(writer, ["missing"]), 403, "insufficient_scope")
    assert error["details"] == {"required_scope": f"{field}:read"}
    ok(attach(writer, []), 201)
    ok(attach(api.with_scopes("sessions:write", f"{field}:read"), ["missing"]), 404)


def test_the_61st_write_in_a_minute_is_refused_by_default(api, admin):
    project = ok(admin.post("/v1/admin/projects", json={"name": "defaults"}), 201)
    client = api.using(admin.create_key(project["id"])["key"])

    def create_nine(_):
        return [client.post("/v1/sessions", json={"model_id": CHAT}) for _ in range(9)]

    replies = [reply for batch in at_once(create_nine, range(7)) for reply in batch]
    assert sorted(reply.status_code for reply in replies) == [201] * 60 + [429] * 3
    for reply in replies:
        if reply.is_error:
            refused(reply, 429, "rate_limited")
            assert 1 <= int(reply.headers["retry-after"]) <= 60
    assert len(client.items("/v1/sessions")) == 60


def test_the_rate_is_counted_per_key_and_operation_and_spares_reads(new_project):
    api = new_project(writes_per_minute=2)

    def path():
        return f"/v1/sessions/{unused_id('ses')}"

    writes = [
        lambda client: client.post("/v1/sessions", json={}),
        lambda client: client.patch(path(), json={"metadata": {}}),
        lambda client: client.delete(path()),
        lambda client: client.post(f"{path()}/messages", json={"content": "Hello"}),
        lambda client: client.post(f"{path()}/cancel"),
    ]
    for client in (api.with_scopes("sessions:write"), api.with_scopes("sessions:write")):
        for write in writes:
            assert [write(client).status_code == 429 for _ in range(3)] == [False, False, True]
    assert [api.get("/v1/sessions").status_code for _ in range(3)] == [200] * 3
