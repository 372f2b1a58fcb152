"""The command line, with its start."""

from bench.routes.native import USER, fork
from bench.routes.timing import TimingClient


async def visit_command_line(client: TimingClient, session: str) -> None:
    for kind in (
        "sessions",
        "files",
        "skills",
        "mcp-servers",
        "agents",
        "schedules",
        "users",
        "credentials",
        "webhooks",
        "projects",
    ):
        await client.command(kind, "list")
    await client.command("sessions", "get", session)
    await client.command("events", session)
    await client.command("notes", "list", "--user", USER)
    await client.command("usage")
    await client.command("models")
    await client.command("sessions", "create", "--model", "scripted")
    copy = await fork(client, session)
    await client.command("sessions", "rename", copy, "Renamed")
    await client.command("sessions", "fork", copy)
    await client.command("sessions", "delete", copy)
    await client.command("chat", "hello", "--model", "scripted")
