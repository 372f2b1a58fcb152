"""OpenAI's Responses, Conversations, models and files."""

from harness.client import Project, ok
from harness.config import SCRIPTED, Json
from harness.media import picture
from harness.openai_client import LOOKUP, data_url
from openapi.protocols import schemas
from openapi.protocols.schemas import (
    COUNT,
    FLAG,
    MESSAGE,
    METADATA,
    NAME,
    ORDER,
    TEXT,
    Operation,
    closed,
    either,
    fields,
    json_reply,
    one_of,
    several,
    tagged,
)

_BASE = "/openai/v1"


def _error(kinds: Json, code: Json) -> Json:
    return json_reply(closed(error=closed(message=MESSAGE, type=kinds, code=code, param={"type": ["string", "null"]})))


REFUSAL = _error(one_of("invalid_request_error", "authentication_error", "permission_error"), MESSAGE)
# The scripted model does not answer in JSON, so its turn fails if a format is asked for.
_NOT_JSON = {"502": _error(one_of("server_error"), one_of("invalid_output"))}

_APPROVALS = either(one_of("always", "never"), fields(always=fields(tool_names=several(one_of("bash"), NAME))))
_TOOLS = several(
    tagged("function", {"name": NAME}, description=TEXT, parameters=schemas.JSON_SCHEMA),
    tagged("mcp", {"server_label": one_of("myelin")}, require_approval=_APPROVALS),
)
_FORMAT = either(tagged("text"), tagged("json_object"), tagged("json_schema", {"schema": schemas.JSON_SCHEMA}))
_OPTIONS = {
    "instructions": TEXT,
    "tools": _TOOLS,
    "reasoning": fields(effort=one_of("none", "low", "high")),
    "max_output_tokens": COUNT,
    "stream": FLAG,
    "background": FLAG,
    "metadata": METADATA,
    "user": NAME,
}


def _items(file: str, item: str, call: str) -> Json:
    inline = one_of(data_url("image/png", picture()), "data:image/png;base64,AAAA", "data:,", "elsewhere")
    parts = several(
        fields({"type": one_of("input_text", "output_text"), "text": MESSAGE}),
        tagged("input_image", {"image_url": inline}),
        tagged("input_file", {"file_id": one_of(file)}),
        tagged("input_file", {"file_data": either(inline, TEXT)}, filename=TEXT),
    )
    content, call_id = either(MESSAGE, parts), one_of(call, "other")
    return several(
        fields({"role": one_of("user", "assistant", "system", "developer"), "content": content}, id=one_of(item)),
        tagged("reasoning"),
        tagged("item_reference", {"id": one_of(item)}),
        tagged("function_call", {"call_id": call_id, "name": NAME, "arguments": TEXT}),
        tagged("function_call_output", {"call_id": call_id, "output": content}),
        tagged("mcp_call", {"name": NAME}, server_label=NAME, arguments=TEXT, output=TEXT),
        tagged("mcp_approval_request", {"id": call_id, "name": NAME}),
        tagged("mcp_approval_response", {"approval_request_id": call_id, "approve": FLAG}, reason=TEXT),
    )


def operations(api: Project) -> dict[str, Operation]:
    def respond(words: str = "Hello", **options: object) -> Json:
        return ok(api.post(f"{_BASE}/responses", json={"model": SCRIPTED, "input": words, **options}))

    conversation, spare_conversation = (ok(api.post(f"{_BASE}/conversations", json={}))["id"] for _ in range(2))
    file, spare_file = (api.upload("sales.csv", b"region,amount\n")["id"] for _ in range(2))
    item = respond(conversation=conversation)["output"][-1]["id"]
    response, waiting = respond(background=True)["id"], respond("/tool lookup {}", tools=[LOOKUP])
    items = _items(file, item, waiting["output"][-1]["call_id"])
    asked = {"model": one_of(SCRIPTED), "input": MESSAGE}
    # Options that exclude each other are kept apart, or few requests would get past that check.
    create = either(
        fields(asked, **_OPTIONS),
        fields(asked | {"input": items}, previous_response_id=one_of(waiting["id"], response)),
        fields(asked, conversation=either(one_of(conversation), fields({"id": one_of(conversation)})), user=NAME),
        fields(asked, store=FLAG, stream=FLAG, text=fields(format=_FORMAT)),
    )
    page = {"limit": COUNT, "order": ORDER, "after": one_of(item, file)}
    upload = fields({"file": schemas.UPLOAD, "purpose": one_of("user_data")})
    return {
        f"POST {_BASE}/responses": Operation(body=create, replies=_NOT_JSON),
        f"GET {_BASE}/responses/{{id}}": Operation((response,), {"stream": FLAG, "starting_after": COUNT}),
        f"DELETE {_BASE}/responses/{{id}}": Operation((respond()["id"],)),
        f"POST {_BASE}/responses/{{id}}/cancel": Operation((respond("/sleep 60000", background=True)["id"],)),
        f"GET {_BASE}/responses/{{id}}/input_items": Operation((response,), page),
        f"POST {_BASE}/conversations": Operation(body=fields(items=items, metadata=METADATA)),
        f"GET {_BASE}/conversations/{{id}}": Operation((conversation,)),
        f"POST {_BASE}/conversations/{{id}}": Operation((conversation,), body=fields(metadata=METADATA)),
        f"DELETE {_BASE}/conversations/{{id}}": Operation((spare_conversation,)),
        f"GET {_BASE}/conversations/{{id}}/items": Operation((conversation,), page),
        f"POST {_BASE}/conversations/{{id}}/items": Operation((conversation,), body=fields({"items": items})),
        f"GET {_BASE}/conversations/{{id}}/items/{{item}}": Operation((conversation, item)),
        f"DELETE {_BASE}/conversations/{{id}}/items/{{item}}": Operation((conversation, item)),
        f"GET {_BASE}/models": Operation(),
        f"GET {_BASE}/models/{{id}}": Operation((SCRIPTED,)),
        f"GET {_BASE}/files": Operation(query=page),
        f"POST {_BASE}/files": Operation(form=upload),
        f"GET {_BASE}/files/{{id}}": Operation((file,)),
        f"DELETE {_BASE}/files/{{id}}": Operation((spare_file,)),
        f"GET {_BASE}/files/{{id}}/content": Operation((file,)),
    }
