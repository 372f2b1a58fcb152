"""The AI SDK's chat."""

from urllib.parse import urlsplit

from harness.client import Project, ok
from harness.config import SCRIPTED, Json
from harness.media import picture
from harness.openai_client import data_url
from harness.versions import create_agent
from openapi.protocols.schemas import (
    ANYTHING,
    COUNT,
    FLAG,
    JSON_SCHEMA,
    MESSAGE,
    METADATA,
    NAME,
    TEXT,
    Operation,
    either,
    fields,
    one_of,
    several,
    tagged,
)

REFUSAL = {
    "description": "",
    "content": {"text/plain": {"schema": MESSAGE}},
    "headers": {"myelin-error-type": {"required": True, "schema": MESSAGE}},
}
_STATES = "input-available", "output-available", "output-error", "output-denied", "approval-responded"


def _message(file: str, call: str) -> Json:
    words = tagged("text", {"text": MESSAGE})
    url = one_of(file, data_url("image/png", picture()), "data:text/plain,hello", "data:;base64,", "elsewhere")
    tool = fields(
        {"type": one_of("tool-lookup", "dynamic-tool"), "toolCallId": one_of(call, "other"), "state": one_of(*_STATES)},
        toolName=NAME,
        input=ANYTHING,
        output=ANYTHING,
        errorText=TEXT,
        approval=fields(approved=FLAG, reason=TEXT),
    )
    parts = several(words, tagged("file", {"url": url}, filename=TEXT), tool)
    return fields({"id": NAME, "role": one_of("user", "assistant"), "parts": parts})


def operations(api: Project) -> dict[str, Operation]:
    file, chat = api.upload("sales.csv", b"region,amount\n")["id"], api.create_session(SCRIPTED)
    turn = api.run_turn(chat, files=[file])
    asked, _ = ok(api.get(f"/ai-sdk/chat/{chat}/messages"))["messages"]
    link = next(urlsplit(part["url"]).path.rpartition("/")[2] for part in asked["parts"] if part["type"] == "file")
    waiting = api.create_session(
        SCRIPTED, tools=[{"name": "lookup", "description": "Looks up.", "input_schema": {"type": "object"}}]
    )
    (call,) = api.run_turn(waiting, "/tool lookup {}").end["calls"]
    post = fields(
        {"id": either(NAME, one_of(chat, waiting)), "messages": several(_message(file, call["call_id"]))},
        trigger=one_of("submit-message", "regenerate-message"),
        messageId=one_of(turn.id, asked["id"], "other"),
        agent_id=one_of(create_agent(api, model_id=SCRIPTED)),
        instruction=TEXT,
        tools=several(fields({"name": NAME, "description": TEXT, "input_schema": JSON_SCHEMA})),
        user=NAME,
        metadata=METADATA,
        max_steps=COUNT,
        max_tokens=COUNT,
    )
    return {
        "POST /ai-sdk/chat": Operation(body=post),
        "GET /ai-sdk/chat/{id}/stream": Operation((chat,)),
        "GET /ai-sdk/chat/{id}/messages": Operation((chat,), {"cursor": either(COUNT, TEXT), "limit": COUNT}),
        "POST /ai-sdk/chat/{id}/stop": Operation((chat,)),
        "DELETE /ai-sdk/chat/{id}": Operation((api.create_session(SCRIPTED),)),
        "GET /ai-sdk/files/{link}": Operation((link,)),
    }
