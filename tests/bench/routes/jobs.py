"""Every job of the Jobs API."""

from bench.client import Turn
from bench.clients import MyelinClient
from bench.growth import as_uuid
from bench.model import Script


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
