"""On `/v1`, a query parameter or form field that a route does not take is refused, and never ignored."""

import json
import re

import pytest

from harness import jobs
from harness.agent import SKILL
from harness.client import ok
from harness.config import CHAT
from harness.environment import ROOT
from harness.shapes import assert_invalid, unused_id

PATHS = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
ROUTES = [(method.upper(), path) for path in PATHS if path.startswith("/v1/") for method in PATHS[path]]
PUBLIC = [(method, path) for method, path in ROUTES if PATHS[path][method.lower()].get("security") == [{}]]
PREFIXES = {"session": "ses", "project": "prj", "mcp_server": "mcp", "webhook": "wh", "schedule": "sched"}


def call(client, method, path, name):
    """Ids name nothing, since a request is validated before anything is looked up."""
    path = path.replace("{version}", "1")
    path = re.sub(r"\{(\w+?)(_id)?\}", lambda found: unused_id(PREFIXES.get(found[1], found[1])), path)
    return client.request(method, path, params={name: "1"})


def is_refused_by_name(response, name):
    error = response.json()["error"] if response.status_code == 422 else {}
    return error.get("type") == "validation_error" and name in str(error["details"]["fields"])


def routes_that_take(api, name):
    def client(path):
        return api.admin if path.startswith("/v1/admin/") else api

    return [route for route in ROUTES if not is_refused_by_name(call(client(route[1]), *route, name), name)]


def test_every_route_refuses_an_unknown_parameter_by_name(api):
    assert len(ROUTES) > 40
    assert routes_that_take(api, "surprise") == []


def test_only_the_list_of_sessions_is_searched_by_metadata(api):
    assert routes_that_take(api, "metadata.user") == [("GET", "/v1/sessions")]


def test_a_missing_key_is_reported_before_an_unknown_parameter(api):
    anonymous = api.using(None)
    assert [route for route in ROUTES if call(anonymous, *route, "surprise").status_code != 401] == PUBLIC


@pytest.mark.parametrize(
    ("path", "query", "name"),
    [
        ("/v1/files", "metadata.user=ann", "metadata.user"),
        ("/v1/files", "limit=5&sessionId=1", "sessionId"),
        ("/v1/sessions", "session_id=1", "session_id"),
        ("/v1/sessions", "metadata=ann", "metadata"),
        ("/v1/sessions", "metadata%5Buser%5D=ann", "metadata[user]"),
        ("/v1/sessions", "Limit=5", "Limit"),
        ("/v1/sessions", "surprise", "surprise"),
    ],
)
def test_a_filter_that_a_list_does_not_have_is_refused(api, path, query, name):
    assert_invalid(api.get(f"{path}?{query}"), name)


def test_a_token_is_refused_an_unknown_parameter_too(api):
    path = f"/v1/sessions/{api.create_session()}"
    token = ok(api.post(f"{path}/tokens", json={"access": "read"}), 201)["token"]
    assert_invalid(api.using(token).get(f"{path}/events", params={"surprise": 1}), "surprise")
    assert_invalid(api.using(None).get(f"{path}/events/stream", params={"token": token, "surprise": 1}), "surprise")


def test_a_write_with_an_unknown_parameter_changes_nothing(api):
    session, params = api.create_session(), {"dry_run": "true"}
    path = f"/v1/sessions/{session}"
    assert_invalid(api.post("/v1/sessions", json={"model_id": CHAT}, params=params), "dry_run")
    assert_invalid(api.post(f"{path}/messages", json={"content": "Hello"}, params=params), "dry_run")
    assert_invalid(api.delete(path, params=params), "dry_run")
    assert [(item["id"], item["status"]) for item in api.items("/v1/sessions")] == [(session, "IDLE")]


@pytest.mark.parametrize("path", ["/v1/files", "/v1/skills"])
@pytest.mark.parametrize("position", [0, 1], ids=["before the file", "after the file"])
@pytest.mark.parametrize("filename", [None, "more.txt"], ids=["text", "file"])
def test_an_unknown_form_field_is_refused_and_nothing_is_kept(api, path, position, filename):
    parts = [("file", ("SKILL.md", SKILL))]
    parts.insert(position, ("surprise", (filename, b"1")))
    assert_invalid(api.post(path, files=parts), "surprise")
    assert api.items(path) == []


def test_the_jobs_api_ignores_unknown_parameters(api):
    session = jobs.start(api)
    envelope = ok(api.post("/jobs/list_agent_sessions", json={"arguments": {}}, params={"surprise": 1}))
    assert [item["session_id"] for item in envelope["answer"]] == [session]
