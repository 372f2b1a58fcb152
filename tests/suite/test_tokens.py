"""What a web page can do with a token for one session."""

from datetime import datetime

import pytest

from harness.agent import LOOKUP, SALES, Agent, delivered
from harness.client import ok, refused
from harness.config import CHAT, SCRIPTED
from harness.replies import bash, tool
from harness.waiting import until

ORIGIN = {"Origin": "https://app.example"}
PENDING_HEADER = "myelin-pending-message"


@pytest.fixture
def agent(api, model):
    private = {"instruction": "A private instruction.", "metadata": {"plan": "private"}}
    return Agent(api, model, tools=[LOOKUP], require_approval=["bash"], **private)


def mint(client, session, access, **fields):
    return client.post(f"/v1/sessions/{session}/tokens", json={"access": access} | fields)


def page_of(api, session, access, **fields):
    return api.using(ok(mint(api, session, access, **fields), 201)["token"])


def queue(client, session):
    """Returns the path of a message that is left pending."""
    return f"/v1/sessions/{session}/pending_messages/{ok(client.try_send(session, if_running='queue'), 202)['id']}"


def deliver(api, session):
    return api.run_turn(session, "/bash echo hi > outputs/a").of("agent.file")[0]["file"]["id"]


def test_a_chat_token_alone_uploads_sends_streams_and_downloads(api):
    session = api.create_session(SCRIPTED)
    page = page_of(api, session, "chat")
    turn = page.run_turn(session, "Totals by region", files=[page.upload("sales.csv", SALES)["id"]])
    assert b"north,30" in delivered(page, turn)["summary.csv"]
    assert page.events(session) == turn.events
    assert "summary.csv" in [file["filename"] for file in page.items("/v1/files", session_id=session)]


def test_a_chat_token_makes_presigned_uploads_for_its_own_session(api):
    session = api.create_session()
    page, other = page_of(api, session, "chat"), page_of(api, api.create_session(), "chat")
    upload = ok(page.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 1}), 201)
    assert api.using(None).put(upload["upload_url"], content=b"a").is_success
    refused(other.post(f"/v1/files/{upload['id']}/complete"), 404, "file_not_found")
    assert ok(page.post(f"/v1/files/{upload['id']}/complete"), 201)["session_id"] == session
    refused(other.post(f"/v1/files/{upload['id']}/complete"), 404, "file_not_found")


def test_a_chat_token_answers_tools_and_cancels_but_approves_only_if_made_to(api, agent):
    asked, guarded = tool("lookup"), bash("true")
    agent.api = page_of(api, agent.id, "chat", tools=["lookup"])
    agent.turn(asked, guarded)
    agent.answer(asked, "Ada")
    approval = {"call_id": guarded.id, "approve": True}
    refused(agent.api.post(f"/v1/sessions/{agent.id}/approvals", json=approval), 403, "insufficient_scope")

    ok(page_of(api, agent.id, "chat", approve=True).post(f"/v1/sessions/{agent.id}/approvals", json=approval), 201)
    assert agent.finish().answer == "Done."
    agent.turn(tool("lookup"))
    cancelled = agent.api.cancel(agent.id)
    assert cancelled["status"] == "CANCELLED"
    assert "private" not in str(cancelled)


@pytest.mark.parametrize("access", ["read", "chat"])
def test_a_token_hides_the_instruction_and_the_metadata(api, agent, access):
    shown = page_of(api, agent.id, access).session(agent.id)
    assert shown["status"] == "IDLE"
    assert "private" not in str(shown)


def test_a_read_token_changes_nothing(api, agent):
    page, path = page_of(api, agent.id, "read"), f"/v1/sessions/{agent.id}"
    for response in (
        page.try_send(agent.id),
        page.post(f"{path}/cancel"),
        page.post(f"{path}/tool_results", json={"call_id": "a", "content": "a"}),
        page.post(f"{path}/approvals", json={"call_id": "a", "approve": True}),
        page.post("/v1/files", files={"file": ("a", b"a")}),
        page.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 1}),
    ):
        refused(response, 403, "insufficient_scope")


def test_a_read_token_lists_pending_messages_and_takes_none_back(api, agent):
    agent.turn(tool("lookup"))
    message, path = queue(page_of(api, agent.id, "chat"), agent.id), f"/v1/sessions/{agent.id}/pending_messages"
    page = page_of(api, agent.id, "read")
    refused(page.delete(message), 403, "insufficient_scope")
    assert [f"{path}/{each['id']}" for each in page.items(path)] == [message]


def test_a_chat_token_takes_back_only_what_a_token_sent(api, agent):
    agent.turn(tool("lookup"))
    page, path = page_of(api, agent.id, "chat"), f"/v1/sessions/{agent.id}/pending_messages"
    backends, own = queue(api, agent.id), queue(page, agent.id)
    refused(page.delete(backends), 403, "insufficient_scope")
    ok(page.delete(own), 204)
    assert [f"{path}/{each['id']}" for each in page.items(path)] == [backends]


def test_a_token_is_refused_the_pending_messages_of_another_session(api, agent):
    agent.turn(tool("lookup"))
    message, path = queue(page_of(api, agent.id, "chat"), agent.id), f"/v1/sessions/{agent.id}/pending_messages"
    stranger = page_of(api, api.create_session(), "chat")
    for response in (stranger.get(path), stranger.delete(message), stranger.try_send(agent.id, if_running="queue")):
        refused(response, 404, "session_not_found")
    assert [f"{path}/{each['id']}" for each in api.items(path)] == [message]


def test_a_token_has_none_of_the_projects_powers(api, agent):
    page, path = page_of(api, agent.id, "chat", approve=True), f"/v1/sessions/{agent.id}"
    for response in (
        *(page.get(f"/v1/{resource}") for resource in ("sessions", "skills", "mcp_servers", "webhooks", "usage")),
        page.post("/v1/sessions", json={"model_id": CHAT}),
        page.patch(path, json={"metadata": {}}),
        page.delete(path),
        page.post(f"{path}/fork", json={}),
        mint(page, agent.id, "chat"),
        page.delete(f"/v1/files/{page.upload('a', b'a')['id']}"),
    ):
        refused(response, 403, "insufficient_scope")
    refused(page.get("/v1/admin/projects"), 401, "unauthorized")
    assert page.post("/jobs/list_sessions", json={}).status_code in (401, 403)


def test_a_token_is_refused_for_anything_of_another_session(api):
    own, other = api.create_session(SCRIPTED), api.create_session(SCRIPTED)
    files = [deliver(api, other), api.upload("the project's", b"x")["id"]]
    page, path = page_of(api, own, "chat"), f"/v1/sessions/{other}"
    for response in (
        *(page.get(path + below) for below in ("", "/events", "/events/stream")),
        page.try_send(other),
        page.post(f"{path}/cancel"),
        page.post(f"{path}/tool_results", json={"call_id": "a", "content": "a"}),
    ):
        refused(response, 404, "session_not_found")
    for file in files:
        for response in (
            page.get(f"/v1/files/{file}"),
            page.get(f"/v1/files/{file}/content"),
            page.try_send(own, files=[file]),
        ):
            refused(response, 404, "file_not_found")
    for listing in (page.get("/v1/files"), page.get("/v1/files", params={"session_id": other})):
        assert listing.is_client_error or listing.json()["items"] == []


def test_a_forks_token_downloads_the_files_in_its_history_and_no_later_ones(api):
    source, sales = api.create_session(SCRIPTED), api.upload("sales.csv", SALES)["id"]
    api.run_turn(source, "Totals by region", files=[sales])
    fork = ok(api.post(f"/v1/sessions/{source}/fork", json={}), 201)["id"]
    page = page_of(api, fork, "read")
    assert page.download(sales) == SALES
    assert b"north,30" in delivered(page, page.finish(fork))["summary.csv"]
    refused(page.get(f"/v1/files/{deliver(api, source)}/content"), 404, "file_not_found")


def test_a_read_token_works_in_the_query_and_stays_out_of_the_logs(api, env):
    session = api.create_session(SCRIPTED)
    file = deliver(api, session)
    token, browser = page_of(api, session, "read").key, api.using(None)
    with browser.follow(session, token=token) as stream:
        assert stream.drain()[-1].event == "turn.completed"
    content = browser.get(f"/v1/files/{file}/content", params={"token": token}, follow_redirects=True)
    assert content.content == b"hi\n"
    refused(browser.get(f"/v1/sessions/{session}/events", params={"token": token}), 401, "unauthorized")
    assert token[-30:] not in env.logs()


def test_keys_and_chat_tokens_are_refused_in_the_query(api, agent):
    for credential in (api.key, page_of(api, agent.id, "chat").key):
        response = api.using(None).get(f"/v1/sessions/{agent.id}/events/stream", params={"token": credential})
        refused(response, 401, "unauthorized")


def test_a_token_expires(api, agent):
    created = datetime.fromisoformat(api.session(agent.id)["created_at"])
    lasting = ok(mint(api, agent.id, "read"), 201)
    assert set(lasting) == {"token", "expires_at"}
    assert 900 <= (datetime.fromisoformat(lasting["expires_at"]) - created).total_seconds() < 1200

    brief, path = page_of(api, agent.id, "read", ttl_seconds=1), f"/v1/sessions/{agent.id}/events"
    until(lambda: brief.get(path).is_error, "the token to expire")
    refused(brief.get(path), 401, "unauthorized")
    ok(api.using(lasting["token"]).get(path))


@pytest.mark.parametrize("fields", [{"ttl_seconds": 0}, {"ttl_seconds": 86_401}, {"access": "admin"}])
def test_a_bad_token_request_is_refused(api, agent, fields):
    response = api.post(f"/v1/sessions/{agent.id}/tokens", json={"access": "read"} | fields)
    refused(response, 422, "validation_error")


def test_a_token_dies_with_the_key_that_made_it(api, admin, agent):
    key, path = admin.create_key(api.id), f"/v1/sessions/{agent.id}/events"
    page = api.using(ok(mint(api.using(key["key"]), agent.id, "chat"), 201)["token"])
    ok(page.get(path))
    ok(admin.delete(f"/v1/admin/projects/{api.id}/keys/{key['id']}"), 204)
    until(lambda: page.get(path).status_code == 401, "the token to die")


def test_a_token_can_do_no_more_than_the_key_that_made_it(api, agent):
    refused(mint(api.with_scopes("sessions:read"), agent.id, "chat"), 403, "insufficient_scope")
    page = api.using(ok(mint(api.with_scopes("sessions:read", "sessions:write"), agent.id, "chat"), 201)["token"])
    refused(page.post("/v1/files", files={"file": ("a", b"a")}), 403, "insufficient_scope")


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/v1/sessions/{}/messages"),
        ("PATCH", "/v1/sessions/{}"),
        ("GET", "/v1/sessions/{}/events/stream"),
        ("GET", "/v1/sessions/{}/pending_messages"),
        ("DELETE", "/v1/sessions/{}/pending_messages/evt_1"),
        ("POST", "/v1/files"),
    ],
)
def test_a_preflight_needs_no_key(api, agent, method, path):
    wanted = ["authorization", "content-type", "idempotency-key", "last-event-id"]
    asking = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": ",".join(wanted)}
    response = api.using(None).options(path.format(agent.id), headers=ORIGIN | asking)
    assert response.is_success
    assert response.headers["access-control-allow-origin"] == "*"
    assert method in response.headers["access-control-allow-methods"]
    # A wildcard would not cover Authorization.
    assert set(wanted) <= set(response.headers["access-control-allow-headers"].lower().replace(" ", "").split(","))


def test_a_page_can_read_replies_errors_and_streams(api, agent):
    for response in (
        api.get(f"/v1/sessions/{agent.id}", headers=ORIGIN),
        api.get(f"/v1/sessions/{agent.id}/events/stream", headers=ORIGIN),
        api.get("/v1/nowhere", headers=ORIGIN),
        api.using(None).get("/v1/files", headers=ORIGIN),
    ):
        assert response.headers["access-control-allow-origin"] == "*"
        exposed = response.headers["access-control-expose-headers"].lower()
        assert exposed == "*" or all(name in exposed for name in ("x-request-id", "retry-after", PENDING_HEADER))


def test_a_page_can_put_to_an_upload_url(api):
    url = ok(api.post("/v1/files/uploads", json={"filename": "a", "size_bytes": 1}), 201)["upload_url"]
    browser = api.using(None)
    for response in (
        browser.options(url, headers=ORIGIN | {"Access-Control-Request-Method": "PUT"}),
        browser.put(url, headers=ORIGIN, content=b"a"),
    ):
        assert response.is_success
        assert response.headers["access-control-allow-origin"] in ("*", ORIGIN["Origin"])
