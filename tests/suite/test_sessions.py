"""Creating, listing, reading, patching and deleting sessions."""

import json
import subprocess

import pytest

from harness.client import ok, refused
from harness.config import CHAT, MESSAGES, MODELS, SCRIPTED
from harness.racing import at_once
from harness.shapes import TIME, WIDE, assert_invalid, is_id, unused_id
from harness.waiting import PATIENCE


def pairs(count, value="v"):
    return {f"k{n}": value for n in range(count)}


def patch(api, session, metadata):
    return api.patch(f"/v1/sessions/{session}", json={"metadata": metadata})


def test_a_new_session_has_the_documented_defaults(api):
    session = ok(api.post("/v1/sessions", json={"model_id": CHAT}), 201)
    assert is_id(session["id"], "ses")
    assert TIME.fullmatch(session["created_at"])
    assert session == session | {
        "status": "IDLE",
        "model_id": CHAT,
        "thinking_enabled": True,
        "instruction": None,
        "mcp_servers": [],
        "skills": [],
        "memory": False,
        "agent_id": None,
        "agent_version": None,
        "user": None,
        "metadata": {},
        "title": None,
        "updated_at": session["created_at"],
    }
    assert api.session(session["id"]) == session


def test_a_session_keeps_what_it_was_given(api):
    given = {
        "model_id": MESSAGES,
        "thinking_enabled": False,
        "instruction": " 你是一名數據分析助手\n",
        "metadata": {"user": "u_42", "empty": "", "a.b #:": "\u0000"},
    }
    session = api.session(api.create_session(**given))
    assert {key: session[key] for key in given} == given


def test_limits_count_characters_and_include_their_bound(api):
    metadata = {WIDE * 63 + chr(ord("a") + n): WIDE * 512 for n in range(16)}
    session = api.session(api.create_session(instruction=WIDE * 100_000, metadata=metadata))
    assert (session["instruction"], session["metadata"]) == (WIDE * 100_000, metadata)


INVALID_SESSIONS = {
    "null model": {"model_id": None},
    "numeric model": {"model_id": 4},
    "text for a boolean": {"thinking_enabled": "true"},
    "null for a boolean": {"thinking_enabled": None},
    "long instruction": {"instruction": "x" * 100_001},
    "numeric instruction": {"instruction": 1},
    "17 pairs": {"metadata": pairs(17)},
    "empty key": {"metadata": {"": "v"}},
    "long key": {"metadata": {"k" * 65: "v"}},
    "long value": {"metadata": {"k": "v" * 513}},
    "numeric value": {"metadata": {"k": 1}},
    "null value": {"metadata": {"k": None}},
    "metadata as a list": {"metadata": []},
    "11 servers": {"mcp_servers": [unused_id("mcp") for _ in range(11)]},
    "a server twice": {"mcp_servers": [unused_id("mcp")] * 2},
    "undefined field": {"temperature": 1},
}


@pytest.mark.parametrize("case", INVALID_SESSIONS)
def test_an_invalid_session_is_refused_with_the_field_named(api, case):
    fields = INVALID_SESSIONS[case]
    assert_invalid(api.post("/v1/sessions", json={"model_id": CHAT} | fields), next(iter(fields)))
    assert api.items("/v1/sessions") == []


def test_the_model_is_required(api):
    assert_invalid(api.post("/v1/sessions", json={}), "model_id")


def test_an_unknown_model_is_refused_with_those_available(api):
    error = refused(api.post("/v1/sessions", json={"model_id": "no-such-model"}), 422, "unknown_model")
    assert sorted(error["details"]["available_models"]) == sorted([*MODELS, SCRIPTED])


def test_every_missing_mcp_server_is_listed(api):
    real, deleted = (
        ok(api.post("/v1/mcp_servers", json={"name": name, "url": "http://127.0.0.1:9/mcp"}), 201)["id"]
        for name in ("real", "deleted")
    )
    ok(api.delete(f"/v1/mcp_servers/{deleted}"), 204)
    missing = [deleted, *(unused_id("mcp") for _ in range(8))]
    response = api.post("/v1/sessions", json={"model_id": CHAT, "mcp_servers": [real, *missing]})
    assert refused(response, 404, "mcp_server_not_found")["details"]["missing_ids"] == missing
    assert api.session(api.create_session(mcp_servers=[real]))["mcp_servers"] == [real]


def test_the_list_is_newest_first_in_pages_of_twenty(api):
    newest_first = [api.create_session() for _ in range(21)][::-1]
    pages = [[session["id"] for session in page] for page in api.pages("/v1/sessions")]
    assert pages == [newest_first[:20], newest_first[20:]]
    for limit in (1, 7, 21, 100):
        pages = [page for page in api.pages("/v1/sessions", limit=limit) if page]
        assert [session["id"] for page in pages for session in page] == newest_first
        assert len(pages) == -(-21 // limit)


def test_an_empty_list_has_a_null_cursor(api):
    assert ok(api.get("/v1/sessions")) == {"items": [], "meta": {"next_cursor": None}}


def test_a_cursor_outlives_changes_to_the_list(api):
    oldest, middle, newest = (api.create_session() for _ in range(3))
    cursor = ok(api.get("/v1/sessions", params={"limit": 1}))["meta"]["next_cursor"]
    ok(api.delete(f"/v1/sessions/{newest}"), 204)
    api.create_session()
    assert [session["id"] for session in api.items("/v1/sessions", cursor=cursor)] == [middle, oldest]


@pytest.mark.parametrize(("name", "value"), [("limit", 0), ("limit", 101), ("limit", "ten"), ("cursor", "?!")])
def test_bad_paging_is_refused(api, name, value):
    assert_invalid(api.get("/v1/sessions", params={name: value}), name)


def test_the_list_shows_current_sessions(api):
    session = api.create_session()
    api.run_turn(session)
    ok(patch(api, session, {"k": "v"}))
    assert api.items("/v1/sessions") == [api.session(session)]


def test_a_patch_sets_keeps_and_removes_keys(api):
    before = api.session(api.create_session(metadata={"user": "u_42", "ticket": "T-1024", "kept": "yes"}))
    after = ok(patch(api, before["id"], {"ticket": "T-2048", "user": None, "absent": None, "new": ""}))
    assert after["updated_at"] > before["updated_at"]
    merged = {"ticket": "T-2048", "kept": "yes", "new": ""}
    assert after == before | {"metadata": merged, "updated_at": after["updated_at"]}
    assert api.session(before["id"]) == after
    assert ok(patch(api, before["id"], {}))["metadata"] == merged


def test_a_patch_of_32_keys_can_replace_all_16(api):
    session = api.create_session(metadata=pairs(16))
    fresh = {f"new{n}": "v" for n in range(16)}
    assert ok(patch(api, session, pairs(16, None) | fresh))["metadata"] == fresh


def test_a_patch_that_leaves_17_pairs_changes_nothing(api):
    before = api.session(api.create_session(metadata=pairs(16)))
    refused(patch(api, before["id"], {"k0": "changed", "extra": "v"}), 422, "metadata_too_large")
    assert api.session(before["id"]) == before


INVALID_PATCHES = {
    "null metadata": {"metadata": None},
    "no metadata": {},
    "33 keys": {"metadata": pairs(33, None)},
    "empty key": {"metadata": {"": "v"}},
    "long key": {"metadata": {"k" * 65: None}},
    "long value": {"metadata": {"k": "v" * 513}},
    "nested value": {"metadata": {"k": {"a": "b"}}},
    "instruction": {"instruction": "new", "metadata": {}},
    "model": {"model_id": MESSAGES, "metadata": {}},
    "thinking": {"thinking_enabled": False, "metadata": {}},
    "servers": {"mcp_servers": [], "metadata": {}},
}


@pytest.mark.parametrize("case", INVALID_PATCHES)
def test_an_invalid_patch_is_refused(api, case):
    body = INVALID_PATCHES[case]
    assert_invalid(api.patch(f"/v1/sessions/{api.create_session()}", json=body), next(iter(body), "metadata"))


def test_a_patch_may_use_the_merge_patch_media_type(api):
    body, headers = json.dumps({"metadata": {"k": "v"}}), {"Content-Type": "application/merge-patch+json"}
    response = api.patch(f"/v1/sessions/{api.create_session()}", content=body, headers=headers)
    assert ok(response)["metadata"] == {"k": "v"}


def test_simultaneous_patches_lose_no_key_and_keep_the_bound(api):
    session = api.create_session(metadata=pairs(10))
    replies = at_once(lambda n: patch(api, session, {f"new{n}": "v"}), range(8))
    assert sorted(reply.status_code for reply in replies) == [200] * 6 + [422] * 2
    accepted = {f"new{n}": "v" for n, reply in enumerate(replies) if reply.is_success}
    assert api.session(session)["metadata"] == pairs(10) | accepted


def test_a_patch_during_a_turn_survives_its_end(api, model):
    gate, session = model.hold(), api.create_session()
    api.send_message(session)
    gate.wait_reached()
    assert ok(patch(api, session, {"k": "v"}))["status"] == "RUNNING"
    gate.release()
    assert api.finish(session).answer == "Done."
    assert api.session(session)["metadata"] == {"k": "v"}


def test_the_title_is_the_first_message_until_it_is_set(api):
    session = api.create_session()
    api.run_turn(session, "Totals by region")
    api.run_turn(session, "And by month")
    assert api.session(session)["title"] == "Totals by region"
    assert ok(api.patch(f"/v1/sessions/{session}", json={"title": "Sales"}))["title"] == "Sales"
    assert_invalid(api.patch(f"/v1/sessions/{session}", json={"title": "x" * 1001}), "title")


def assert_gone(api, session):
    path = f"/v1/sessions/{session}"
    for response in (
        api.get(path),
        api.get(f"{path}/events"),
        api.get(f"{path}/events/stream"),
        patch(api, session, {}),
        api.try_send(session),
        api.post(f"{path}/cancel"),
        api.post(f"{path}/fork", json={}),
        api.delete(path),
    ):
        refused(response, 404, "session_not_found")


def test_a_deleted_session_is_gone_from_every_route_at_once(api):
    session, kept = api.create_session(), api.create_session()
    api.run_turn(session)
    response = api.delete(f"/v1/sessions/{session}")
    assert (response.status_code, response.content) == (204, b"")
    assert [listed["id"] for listed in api.items("/v1/sessions")] == [kept]
    assert_gone(api, session)


@pytest.mark.parametrize("session", ["ses_" + "0" * 32, "ses_short", "file_" + "0" * 32, "會話"])
def test_an_unknown_or_malformed_id_is_not_found(api, session):
    assert_gone(api, session)


def test_a_running_session_can_be_deleted_only_after_a_cancel(api, model):
    model.hold()
    session = api.create_session()
    api.send_message(session)
    refused(api.delete(f"/v1/sessions/{session}"), 409, "session_running")
    api.cancel(session)
    api.finish(session)
    ok(api.delete(f"/v1/sessions/{session}"), 204)


def test_curl_can_run_a_session_from_creation_to_deletion(env, api, model):
    def curl(path, *options):
        command = ["curl", "-sf", "--noproxy", "*", f"{env.url}/v1{path}", "-H", f"Authorization: Bearer {api.key}"]
        output = subprocess.run([*command, *options], capture_output=True, check=True, timeout=PATIENCE).stdout
        return json.loads(output) if output else None

    def body(**fields):
        return "-H", "Content-Type: application/json", "-d", json.dumps(fields, ensure_ascii=False, indent=2)

    model.hold()
    file = api.upload("sales.csv", b"region,amount\n")["id"]
    setup = body(model_id=CHAT, thinking_enabled=True, instruction="回答簡潔。", metadata={"user": "u_42"})
    session = curl("/sessions", *setup)
    path = f"/sessions/{session['id']}"
    assert curl("/sessions?limit=20")["items"] == [curl(path)] == [session]
    patched = curl(path, "-X", "PATCH", *body(metadata={"ticket": "T-2048", "user": None}))
    assert patched["metadata"] == {"ticket": "T-2048"}
    assert curl(f"{path}/messages", *body(content="統計銷售額", files=[file]))["files"][0]["id"] == file
    assert curl(f"{path}/cancel", "-X", "POST")["status"] in ("RUNNING", "CANCELLED")
    api.finish(session["id"])
    assert curl(path, "-X", "DELETE") is None
    assert ok(api.get("/v1/sessions"))["items"] == []
