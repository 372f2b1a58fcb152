"""Every route of `/v1`."""

import asyncio
import secrets
from itertools import product
from typing import Any

from bench.client import Turn
from bench.clients import CLIENT_TOOL, MyelinClient
from bench.content import picture
from bench.growth import add_sessions
from bench.model import Script
from bench.report import require
from bench.routes.timing import TimingClient, multipart
from bench.servers import Bench

CSV = b"north,12\n" * 5000
USER = "ann"
NOTE = "tastes"
# Nothing listens there, and no turn is run while a webhook or an MCP session would use it.
UNUSED_URL = "http://127.0.0.1:9/unused"


async def create_resources(client: MyelinClient) -> dict[str, str]:
    """One file, skill, MCP server, agent and schedule; returns their paths."""
    name = f"bench-{secrets.token_hex(4)}"
    skill = f"---\nname: {name}\ndescription: Does nothing.\n---\nNothing to do.\n"
    agent = await client.call("POST", "/v1/agents", {"name": name, "model_id": "scripted"})
    nightly = {"agent_id": agent["id"], "content": "Sum up.", "cron": "0 0 29 2 *", "user": USER}
    created = {
        "files": await client.call("POST", "/v1/files", data=multipart("sales.csv", CSV)),
        "skills": await client.call("POST", "/v1/skills", data=multipart("SKILL.md", skill.encode())),
        "mcp_servers": await client.call("POST", "/v1/mcp_servers", {"name": name, "url": UNUSED_URL}),
        "schedules": await client.call("POST", "/v1/schedules", nightly),
        "agents": agent,
    }
    return {kind: f"/v1/{kind}/{resource['id']}" for kind, resource in created.items()}


async def populate(client: MyelinClient, size: int) -> str:
    """Fills the client's project, and returns a session of `size` turns."""
    await add_sessions(client, 5 * size)
    session = await client.create_session(metadata={"user": "first"}, user=USER)
    await client.call("PATCH", f"/v1/sessions/{session}", {"title": "Quarterly sales"})
    for _ in range(size):
        await client.turn(Script(chunks=50), session)
        await create_resources(client)
        await client.call("POST", f"/v1/admin/projects/{client.project}/keys", {}, headers=client.admin)
    return session


async def fork(client: MyelinClient, source: str) -> str:
    """Visits work on forks, so that every round meets a history of the same length."""
    return (await client.call("POST", f"/v1/sessions/{source}/fork", {}))["id"]


async def visit_sessions(client: MyelinClient, source: str) -> None:
    session = await fork(client, source)
    path = f"/v1/sessions/{session}"
    for read in "/v1/sessions", "/v1/sessions?metadata.user=first", path, f"{path}/events", f"{path}/events?order=desc":
        await client.call("GET", read)
    require((await client.call("GET", "/v1/sessions?title=sales"))["items"], "no session was found by its title")
    await client.call("GET", "/v1/sessions?title=nowhere")
    await client.call("PATCH", path, {"metadata": {"user": "second"}})
    await client.call("POST", f"{path}/tokens", {"access": "read"})
    await client.send(Turn(session, Script()))
    await client.call("GET", f"{path}/events/stream")
    await client.call("POST", f"{path}/messages/stream", {"content": str(Script())})
    await client.call("POST", f"{path}/cancel")
    await client.call("DELETE", path)


async def visit_pending_messages(client: TimingClient) -> None:
    running = Turn(await client.create_session(), Script(pause_ms=1000))
    path = f"/v1/sessions/{running.session}"
    await client.send(running)
    message = {"content": str(Script()), "if_running": "queue"}
    pending = [await client.call("POST", f"{path}/messages", message, label=", left pending") for _ in range(5)]
    await client.call("GET", f"{path}/pending_messages")
    await client.call("DELETE", f"{path}/pending_messages/{pending[0]['id']}")
    await client.call("POST", f"{path}/cancel", label=", with pending messages")
    await client.watch(running)


async def visit_replacement(client: TimingClient, source: str) -> None:
    path = f"/v1/sessions/{await fork(client, source)}"
    (latest,) = (await client.call("GET", f"{path}/events?order=desc&limit=1"))["items"]
    await client.call("POST", f"{path}/messages/stream", {"replaces": latest["turn_id"]}, label=", with replaces")
    await client.call("DELETE", path)


async def visit_answers(client: MyelinClient) -> None:
    answers: list[tuple[str, str, dict[str, object]]] = [
        ("lookup", "tool_results", {"content": "found"}),
        ("bash", "approvals", {"approve": False}),
    ]
    for (tool, route, answer), suffix in product(answers, ["", "/stream"]):
        session = await client.create_session(tools=[CLIENT_TOOL], require_approval=["bash"])
        turn = Turn(session, Script(chunks=1, steps=1, tool=tool))
        call = await client.waiting_call(session, turn.script)
        await client.call("POST", f"/v1/sessions/{session}/{route}{suffix}", {"call_id": call, **answer})
        await client.watch(turn)
        require("turn.completed" in turn.events, "the turn did not resume")


async def visit_resources(client: TimingClient) -> None:
    paths = await create_resources(client)
    await client.call("GET", f"{paths['files']}/content")
    await client.call("PATCH", paths["files"], {"user": USER})
    await client.call("PATCH", paths["mcp_servers"], {"headers": {"Authorization": "Bearer rotated"}})
    await client.call("PATCH", paths["agents"], {"instruction": "Be brief."})
    await client.call("GET", f"{paths['agents']}/versions")
    await client.call("GET", f"{paths['agents']}/versions/1")
    await client.call("PATCH", paths["schedules"], {"content": "Sum up briefly."})
    run = await client.call("POST", f"{paths['schedules']}/runs")
    await client.call("GET", f"/v1/sessions/{run['session_id']}/events/stream", label=", of a schedule's turn")
    await client.call("GET", f"{paths['schedules']}/runs")
    secret = {"name": "bench", "host": "example.com", "header": "Authorization", "value": "Bearer first"}
    credential = f"/v1/credentials/{(await client.call('POST', '/v1/credentials', secret))['id']}"
    await client.call("PATCH", credential, {"value": "Bearer second"})
    webhook = f"/v1/webhooks/{(await client.call('POST', '/v1/webhooks', {'url': UNUSED_URL}))['id']}"
    await client.call("GET", f"{webhook}/deliveries")
    for path in *paths.values(), credential, webhook:
        await client.call("GET", path.rpartition("/")[0])
        await client.call("GET", path)
        await client.call("DELETE", path)
    slot = await client.call("POST", "/v1/files/uploads", {"filename": "one.txt", "size_bytes": 1})
    async with client.http.put(slot["upload_url"], data=b"1", raise_for_status=True):
        pass
    await client.call("POST", f"/v1/files/{slot['id']}/complete")
    for path in "/v1/key", "/v1/models", "/v1/usage", "/v1/health", "/v1/openapi.json", "/console/":
        await client.call("GET", path)


async def visit_users(client: MyelinClient) -> None:
    for kind in "sessions", "files", "schedules", "usage":
        await client.call("GET", f"/v1/{kind}?user={USER}")
    for path in "/v1/sessions?order=updated", "/v1/sessions?waiting=true", "/v1/usage/users":
        await client.call("GET", path)

    leaver = f"user_{secrets.token_hex(16)}"
    user = f"/v1/users/{leaver}"
    await client.turn(Script(), await client.create_session(user=leaver))
    await client.call("PUT", f"{user}/notes/{NOTE}", {"content": "Likes tea."})
    await client.call("GET", f"{user}/notes")
    await client.call("GET", f"{user}/notes/{NOTE}")
    await client.call("DELETE", f"{user}/notes/{NOTE}")
    await client.call("DELETE", user)
    async with asyncio.timeout(60):
        while (await client.call("GET", user))["erasing"]:
            await asyncio.sleep(0.01)


async def visit_workspace(client: TimingClient) -> None:
    path = f"/v1/sessions/{await client.create_session('scripted')}"
    await client.call("POST", f"{path}/messages", {"content": "/bash seq 10000 > numbers"})
    await client.call("GET", f"{path}/events/stream", label=", of a turn with a command")
    for part in (await client.call("GET", f"{path}/workspace"))["parts"]:
        await client.call("GET", f"{path}/workspace/{part['name']}")
    await client.call("DELETE", path)


async def visit_admin(client: MyelinClient) -> None:
    async def call(method: str, path: str, body: object = None) -> Any:
        return await client.call(method, f"/v1/admin{path}", body, headers=client.admin)

    project = f"/projects/{client.project}"
    await call("POST", "/projects", {"name": "another"})
    await call("PATCH", project, {"name": "bench"})
    await call("DELETE", f"{project}/keys/{(await call('POST', f'{project}/keys', {}))['id']}")
    for path in "/projects", project, f"{project}/keys", f"{project}/usage", "/usage", "/config":
        await call("GET", path)


async def shown_picture(bench: Bench, client: MyelinClient) -> str:
    """The path of a picture that a tool showed the model."""
    source = bench.folder("picture") / "noise.png"
    picture(640, 400)(source)
    file = await client.call("POST", "/v1/files", data=multipart(source.name, source.read_bytes()))
    script = await bench.calling([("read_file", {"path": "inputs/noise.png"})])
    path = f"/v1/sessions/{await client.create_session('vast')}"
    await client.call("POST", f"{path}/messages/stream", {"content": str(script), "files": [file["id"]]})
    events = (await client.call("GET", f"{path}/events"))["items"]
    (media,) = next(event["media"] for event in events if event["type"] == "agent.tool_result")
    return f"{path}/media/{media['name']}"
