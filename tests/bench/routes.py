"""Every route of both APIs, and the command line, at a usual size and at ten times that."""

import asyncio
import re
import secrets
from collections import defaultdict
from itertools import product
from typing import Any

from aiohttp import FormData

from bench.client import Turn
from bench.clients import CLIENT_TOOL, MyelinClient
from bench.growth import add_sessions, as_uuid
from bench.interfaces import interfaces
from bench.model import Script
from bench.processes import BINARIES
from bench.report import Cell, median, now, require, table
from bench.servers import ADMIN_KEY, Bench, myelin

ID = re.compile(r"\b[a-z]+_[0-9a-f]{32}\b|(?<=/versions/)\d+|(?<=/workspace/).+")
# Shaped like ids, so that their routes are filed as others are.
USER = f"user_{'0' * 32}"
NOTE = f"note_{'0' * 32}"
# Nothing listens there, and no turn is run while a webhook or an MCP session would use it.
UNUSED_URL = "http://127.0.0.1:9/unused"


class TimingClient(MyelinClient):
    """Files the time of every call under its method and path, and its `label` if it has one."""

    times: defaultdict[str, list[float]]

    async def call(self, method: str, path: str, body: object = None, label: str = "", **options: Any) -> Any:
        began = now()
        reply = await super().call(method, path, body, **options)
        self.times[f"{method} {ID.sub('{id}', path)}{label}"].append(now() - began)
        return reply

    async def command(self, *arguments: str) -> None:
        began = now()
        environment = {"MYELIN_API": self.origin, "MYELIN_KEY": self.key, "MYELIN_ADMIN_KEY": ADMIN_KEY}
        quiet = asyncio.subprocess.DEVNULL
        process = await asyncio.create_subprocess_exec(
            BINARIES / "myelin", *arguments, env=environment, stdin=quiet, stdout=quiet, stderr=asyncio.subprocess.PIPE
        )
        _, complaint = await process.communicate()
        require(process.returncode == 0, f"myelin {' '.join(arguments)} failed: {complaint.decode()}")
        self.times[ID.sub("ID", f"myelin {' '.join(arguments)}")].append(now() - began)


def multipart(filename: str, content: str) -> FormData:
    form = FormData()
    form.add_field("file", content.encode(), filename=filename)
    return form


async def create_resources(client: MyelinClient) -> dict[str, str]:
    """One file, skill, MCP server, agent and schedule; returns their paths."""
    name = f"bench-{secrets.token_hex(4)}"
    skill = f"---\nname: {name}\ndescription: Does nothing.\n---\nNothing to do.\n"
    agent = await client.call("POST", "/v1/agents", {"name": name, "model_id": "scripted"})
    nightly = {"agent_id": agent["id"], "content": "Sum up.", "cron": "0 0 29 2 *", "user": USER}
    created = {
        "files": await client.call("POST", "/v1/files", data=multipart("sales.csv", "north,12\n" * 5000)),
        "skills": await client.call("POST", "/v1/skills", data=multipart("SKILL.md", skill)),
        "mcp_servers": await client.call("POST", "/v1/mcp_servers", {"name": name, "url": UNUSED_URL}),
        "schedules": await client.call("POST", "/v1/schedules", nightly),
        "agents": agent,
    }
    return {kind: f"/v1/{kind}/{resource['id']}" for kind, resource in created.items()}


async def populate(client: MyelinClient, size: int) -> str:
    """Fills the client's project, and returns a session of `size` turns."""
    await add_sessions(client, 5 * size)
    session = await client.create_session(metadata={"user": "first"}, user=USER)
    for _ in range(size):
        await client.turn(Script(chunks=50), session)
        await create_resources(client)
        await client.call("POST", f"/v1/admin/projects/{client.project}/keys", {}, headers=client.admin)
    return session


async def visit_sessions(client: MyelinClient, source: str) -> None:
    """Works on a fork, so that every round meets a history of the same length."""
    session = (await client.call("POST", f"/v1/sessions/{source}/fork", {}))["id"]
    path = f"/v1/sessions/{session}"
    for read in "/v1/sessions", "/v1/sessions?metadata.user=first", path, f"{path}/events", f"{path}/events?order=desc":
        await client.call("GET", read)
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
    path = f"/v1/sessions/{(await client.call('POST', f'/v1/sessions/{source}/fork', {}))['id']}"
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
    for path in "/v1/models", "/v1/usage", "/v1/health", "/v1/openapi.json", "/console/":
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


async def visit_jobs(client: MyelinClient, source: str) -> None:
    session = await client.job("fork_agent_session", session_id=as_uuid(source))
    await client.job("list_agent_sessions")
    await client.job("get_agent_session", **session)
    await client.job("rename_agent_session", title="Renamed", **session)
    await client.job("tag_agent_session", tag="tagged", **session)
    await client.job("agent_chat", message=str(Script()), **session)
    await client.call("POST", "/jobs/agent_chat/events", {"arguments": {"message": str(Script()), **session}})
    await client.job("delete_agent_session", **session)

    running = Turn(await client.create_session(), Script(pause_ms=1000))
    await client.send(running)
    await client.job("cancel_agent_turn", session_id=as_uuid(running.session))
    await client.watch(running)
    await client.call("GET", "/jobs")
    await client.call("GET", "/health")


async def visit_command_line(client: TimingClient, session: str) -> None:
    for kind in "sessions", "files", "skills", "mcp-servers", "agents", "schedules", "users", "projects":
        await client.command(kind, "list")
    await client.command("sessions", "get", session)
    await client.command("events", session)
    await client.command("usage")
    await client.command("chat", "hello", "--model", "scripted")


async def measure(bench: Bench, size: int) -> dict[str, float]:
    async with myelin(bench, settings='outbound_allow = ["127.0.0.0/8"]') as server:
        client = TimingClient(bench.http, server.client.origin)
        client.times = defaultdict(list)
        await client.sign_in(ADMIN_KEY)
        session = await populate(client, size)
        client.times.clear()
        for _ in range(2 * bench.options.rounds):
            await visit_sessions(client, session)
            await visit_pending_messages(client)
            await visit_replacement(client, session)
            await visit_answers(client)
            await visit_resources(client)
            await visit_users(client)
            await visit_workspace(client)
            await visit_admin(client)
            await visit_jobs(client, session)
            await visit_command_line(client, session)
        await require_every_route(server.client, set(client.times))
    return {name: median(times) for name, times in client.times.items()}


async def require_every_route(client: MyelinClient, visited: set[str]) -> None:
    paths = (await client.call("GET", "/v1/openapi.json"))["paths"]
    documented = {f"{method.upper()} {re.sub('{[^}]*}', '{id}', path)}" for path in paths for method in paths[path]}
    # `myelin serve` takes its configuration from a file, and refuses this one.
    missing = documented - visited - {"PUT /v1/admin/config"}
    require(not missing, f"these routes are not timed: {sorted(missing)}")


async def routes(bench: Bench) -> None:
    """Every route and the command line, at a usual size and at ten times that; a live turn through each interface."""
    size = bench.options.usual
    usual, large = await measure(bench, size), await measure(bench, 10 * size)
    slowest_first = sorted(usual, key=large.__getitem__, reverse=True)
    rows: list[list[Cell]] = [
        [f"`{name}`", usual[name], large[name], large[name] / usual[name]] for name in slowest_first
    ]
    table(
        "Every route",
        ["Median, ms", "Usual", "Ten times", "Ratio"],
        rows,
        f"Usual is {5 * size} sessions, {size} turns in the one that is used, and {size} each of files, skills, "
        "MCP servers, agents, schedules and keys. Streams are read to the end of a 200-chunk turn, or after an answer "
        "of one chunk. Jobs are called without `limit`.",
    )
    await interfaces(bench)
