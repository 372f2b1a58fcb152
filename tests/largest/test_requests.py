"""The most that a client may send to `/v1`."""

import pytest

from harness import jobs
from harness.agent import LOOKUP
from harness.bulk import CONTROL, JSON_VALUES, MIB, QUOTE, dense, largest_skill
from harness.client import ok
from harness.config import ROOMY
from harness.mcp_mock import McpMock, register
from harness.replies import Reply, bash, text, tool
from harness.shapes import WIDE
from largest.bodies import END, SESSIONS, metadata, output_schema, post, settings, size_of, text_of
from largest.routes import SENDERS, body_of, expect, finish, job, live, pages, queued, read_back, read_lists, webhooks

ANSWER = f'{{"said": "{END}"}}'


def attachments(api):
    return [api.upload(f"{number:x}".ljust(255, WIDE), b"x")["id"] for number in range(20)]


def create(api, body):
    return ok(post(api, "/v1/sessions", body), 201)["id"]


@pytest.mark.parametrize("filling", SESSIONS)
def test_a_session_with_every_field_at_its_largest(gauge, api, model, filling):
    model.fallback = lambda _: Reply(text(ANSWER))
    with gauge.during("creating it"):
        api.headers["Idempotency-Key"] = "k" * 255
        body = SESSIONS[filling](external_id=WIDE * 256)
        session = create(api, body)
        assert create(api, body) == session
        del api.headers["Idempotency-Key"]
    with gauge.during("its labels and a token"):
        ok(api.patch(f"/v1/sessions/{session}", json={"title": QUOTE * 1000, "metadata": metadata()}))
        job(api, "tag_agent_session", session_id=jobs.from_v1(session), tag=WIDE * 256)
        token = {"access": "chat", "ttl_seconds": 86_400, "tools": [each["name"] for each in body["tools"]]}
        ok(
            api.using(ok(post(api, f"/v1/sessions/{session}/tokens", token), 201)["token"]).get(
                f"/v1/sessions/{session}"
            )
        )
    for what, send in SENDERS.items():
        with gauge.trying(what):
            expect(END.encode(), send(api, session))
    read_back(gauge, api, session)


@pytest.mark.parametrize(
    "examples", [[123_456_789] * (JSON_VALUES - 500), dense(JSON_VALUES - 500)], ids=["numbers", "objects"]
)
def test_a_schema_of_2_mb_is_refused_within_memory(gauge, api, examples):
    body = settings(QUOTE, examples, 2 * MIB - 100)
    for path, fields in (("/v1/sessions", {}), ("/v1/agents", {"name": "dense"})):
        with gauge.trying(path):
            expect(b"50000 JSON values", post(api, path, body | fields).content)


def test_a_page_of_100_of_the_largest_sessions(gauge, api):
    bodies = [SESSIONS["quotes"](), SESSIONS["dense JSON"]()]
    with gauge.during("creating them"):
        for number in range(100):
            body_of(post(api, "/v1/sessions", bodies[number >= 97]))
    read_lists(gauge, api)
    with gauge.during("a filter that none passes, scaled to the 2,000 that it may look at", scale=20):
        assert api.items("/v1/sessions", status="FAILED") == []


def test_a_message_with_every_field_at_its_largest(gauge, api, model):
    with gauge.during("uploading its files and skills"):
        files = attachments(api)
        packages = (largest_skill(f"s{number}".ljust(64, "s"), WIDE * 1024) for number in range(10))
        skills = [api.upload_skill(package, "large.zip")["id"] for package in packages]
    with McpMock({"look": lambda _: "Seen."}) as server:
        headers = {f"X-{number}": "h" * 2000 for number in range(20)}
        servers = [register(api, f"s{number}", server.url, headers=headers) for number in range(10)]
        session = create(api, SESSIONS["control characters"](skills=skills, mcp_servers=servers))
        model.reply(bash("find skills -type f | wc -l"))
        model.reply(text(ANSWER))
        with webhooks(gauge, api), gauge.during("the turn"):
            sent = queued(api, session, text_of(CONTROL), files=files, skills=skills, output_schema=output_schema())
            expect(b'"content":"5000\\n"', sent)
            expect(b"turn.completed", sent)
        read_back(gauge, api, session)


def test_as_many_pending_messages_as_may_wait(gauge, api, model):
    session, gate = create(api, SESSIONS["quotes"]()), model.hold()
    message = {"content": text_of(QUOTE, MIB // 20 // 2 - 200), "if_running": "queue"}
    assert size_of(message) * 20 > 0.99 * MIB
    with webhooks(gauge, api), gauge.during("sending, listing and withdrawing them"):
        api.send_message(session)
        gate.wait_reached()
        for _ in range(20):
            body_of(post(api, f"/v1/sessions/{session}/messages", message))
        assert pages(api, f"/v1/sessions/{session}/pending_messages", limit=100).count(END.encode()) == 20
        body_of(api.post(f"/v1/sessions/{session}/cancel"))
        assert finish(api, session).count(END.encode()) == 20
    with gauge.during("the next turn"):
        live(api, session, END)
    read_back(gauge, api, session)


def test_256_calls_are_each_given_the_largest_answer(gauge, api, model):
    """The last is denied, with the longest reason."""
    session, files = api.create_session(ROOMY, tools=[LOOKUP], require_approval=["bash"]), attachments(api)
    *calls, guarded = [*(tool("lookup") for _ in range(255)), bash("true")]
    model.reply(*calls, guarded)
    with webhooks(gauge, api), gauge.during("the calls"):
        expect(b"turn.waiting", live(api, session))
    with gauge.during("the answers, and the rest of the turn"):
        denial = {"call_id": guarded.id, "approve": False, "reason": text_of(CONTROL, 10_000)}
        body_of(post(api, f"/v1/sessions/{session}/approvals", denial))
        for call in calls:
            answer = {"call_id": call.id, "content": text_of(QUOTE), "files": files if call is calls[0] else []}
            body_of(post(api, f"/v1/sessions/{session}/tool_results", answer))
        assert api.settled(session)["status"] == "COMPLETE"
    read_back(gauge, api, session)
