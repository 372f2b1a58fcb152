"""Every route of the AI SDK's, OpenAI's and Anthropic's protocols. Each visit works on a fork of the long session."""

import secrets
from urllib.parse import urlsplit

from bench.client import Turn
from bench.model import Script
from bench.protocols import Anthropic
from bench.report import require
from bench.routes.native import CSV, fork
from bench.routes.timing import TimingClient, multipart

MODEL = "bench"


def chat_request(session: str, script: Script, *parts: dict[str, str]) -> dict[str, object]:
    message = {"id": secrets.token_hex(8), "role": "user", "parts": [{"type": "text", "text": str(script)}, *parts]}
    return {"id": session, "messages": [message]}


async def file_link(client: TimingClient) -> str:
    """The path at which a chat's page would fetch an attachment."""
    file = await client.call("POST", "/v1/files", data=multipart("sales.csv", CSV))
    session = await client.create_session()
    part = {"type": "file", "mediaType": "text/csv", "url": file["id"]}
    await client.call("POST", "/ai-sdk/chat", chat_request(session, Script(chunks=1), part))
    asked, _ = (await client.call("GET", f"/ai-sdk/chat/{session}/messages"))["messages"]
    return next(urlsplit(part["url"]).path for part in asked["parts"] if part["type"] == "file")


async def visit_ai_sdk(client: TimingClient, source: str) -> None:
    session = await fork(client, source)
    chat = f"/ai-sdk/chat/{session}"
    await client.call("GET", f"{chat}/messages")
    sent = await client.call("POST", "/ai-sdk/chat", chat_request(session, Script()))
    resumed = await client.call("GET", f"{chat}/stream")
    require(all(b"<199@" in stream for stream in (sent, resumed)), "a chat's stream lacks the end of its reply")
    running = Turn(session, Script(pause_ms=1000))
    await client.send(running)
    await client.call("POST", f"{chat}/stop")
    await client.watch(running)
    await client.call("DELETE", chat)


async def visit_files(client: TimingClient, files: str, **fields: str) -> None:
    file = f"{files}/{(await client.call('POST', files, data=multipart('sales.csv', CSV, **fields)))['id']}"
    for path in files, file, f"{file}/content":
        await client.call("GET", path)
    await client.call("DELETE", file)


async def visit_responses(client: TimingClient, conversation: str) -> None:
    responses = "/openai/v1/responses"

    async def create(script: Script, label: str = "", **options: object) -> str:
        response = await client.call("POST", responses, {"model": MODEL, "input": str(script), **options}, label)
        require(response["status"] in ("completed", "queued", "in_progress"), f"a response is {response['status']}")
        return f"{responses}/{response['id']}"

    latest = await create(Script(), conversation=conversation)
    await client.call("GET", latest)
    await client.call("GET", f"{latest}/input_items")
    await client.call("DELETE", await create(Script(), ", in a new session"))
    await client.call("POST", f"{await create(Script(pause_ms=1000), ', in the background', background=True)}/cancel")


async def visit_conversation(client: TimingClient, path: str) -> None:
    await client.call("GET", path)
    await client.call("POST", path, {"metadata": {"user": "second"}})
    oldest, *_ = (await client.call("GET", f"{path}/items?order=asc"))["data"]
    await client.call("GET", f"{path}/items")
    item = f"{path}/items/{oldest['id']}"
    await client.call("GET", item)
    # A conversation's log only grows, so the refusal is all that this route does.
    with client.timing("DELETE", item):
        async with client.http.delete(client.origin + item, headers=client.headers) as reply:
            require(reply.status == 400, f"deleting an item gave {reply.status}")
    await client.call("POST", f"{path}/items", {"items": [{"role": "user", "content": "One more thing."}]})
    await client.call("DELETE", path)


async def visit_openai(client: TimingClient, source: str) -> None:
    conversation = (await fork(client, source)).replace("ses_", "conv_")
    await visit_responses(client, conversation)
    await visit_conversation(client, f"/openai/v1/conversations/{conversation}")
    await client.call("POST", "/openai/v1/conversations", {})
    await client.call("GET", "/openai/v1/models")
    await client.call("GET", f"/openai/v1/models/{MODEL}")
    await visit_files(client, "/openai/v1/files", purpose="user_data")


async def visit_managed_session(client: TimingClient, session: str) -> None:
    path = f"/anthropic/v1/sessions/{session}"
    await client.call("POST", path, {"title": "Renamed"})
    for read in "/anthropic/v1/sessions", path, f"{path}/events", f"{path}/events?order=desc":
        await client.call("GET", read)
    with client.timing("GET", f"{path}/events/stream"):
        await Anthropic(client).turn(Script(), session)
    file = await client.call("POST", "/v1/files", data=multipart("sales.csv", CSV))
    await client.call("POST", f"{path}/resources", {"type": "file", "file_id": file["id"]})
    await client.call("GET", f"{path}/resources")
    running = Turn(session, Script())
    message = {"type": "user.message", "content": [{"type": "text", "text": str(running.script)}]}
    await client.call("POST", f"{path}/events", {"events": [message]})
    await client.watch(running)
    await client.call("POST", f"{path}/archive")
    await client.call("DELETE", path)


async def visit_anthropic(client: TimingClient, source: str) -> None:
    async def create(kind: str, **fields: object) -> tuple[str, str]:
        made = (await client.call("POST", f"/anthropic/v1/{kind}", fields))["id"]
        return made, f"/anthropic/v1/{kind}/{made}"

    agent_id, agent = await create("agents", name=f"bench-{secrets.token_hex(4)}", model=MODEL)
    environment_id, environment = await create("environments", name="bench")
    await create("sessions", agent=agent_id, environment_id=environment_id)
    await client.call("POST", agent, {"version": 1, "system": "Be brief."})
    await client.call("GET", f"{agent}/versions")
    await client.call("POST", environment, {"description": "For timing."})
    for path in agent, environment:
        await client.call("GET", path.rpartition("/")[0])
        await client.call("GET", path)
        await client.call("POST", f"{path}/archive")
    await client.call("DELETE", (await create("environments", name="spare"))[1])
    await visit_managed_session(client, await fork(client, source))
    await visit_files(client, "/anthropic/v1/files")
