"""The reasons for which one provider answers 400 where another would not."""

import io
import re
from collections.abc import Iterator

from PIL import Image

from harness import schema_rules as schemas
from harness.config import Json
from harness.exchanges import Exchange, with_same_model
from harness.personalities import Personality
from harness.prompt import Request, blocks, without_marks
from harness.replies import HttpError, Redacted, Thinking
from harness.wire import call_signature

BINDING_BETA = "thinking-binding-controls-2026-08-01"
STALE_SIGNATURE = HttpError(400, "Invalid `signature` in `thinking` block. It is bound to a different conversation.")

_STRICT_SCHEMAS = (schemas.objects_are_closed, schemas.properties_are_required, schemas.no_one_of)
_MESSAGE_FIELDS = {"assistant": {"tool_calls"}, "tool": {"tool_call_id"}}
_SEALS = {"thinking": "signature", "redacted_thinking": "data"}
_MAX_IMAGE_BASE64 = 5 << 20


def violations(request: Request, provider: Personality, exchanges: list[Exchange]) -> Iterator[str]:
    if not request.path.endswith(provider.path):
        yield f"this model is served at {provider.path}"
        return
    if not request.headers.get("user-agent"):
        yield "the request has no User-Agent"
    for name in request.body:
        if name in provider.refused_fields or (provider.fields is not None and name not in provider.fields):
            yield f"unknown field {name}"
    yield from _schemas(request, provider)
    yield from _images(request, provider)
    if request.is_messages:
        yield from _thinking(request)
    if request.is_chat:
        yield from _chat_messages(request, provider)
        yield from _call_ids(request, provider, exchanges)
        yield from _replayed(request, provider, with_same_model(exchanges, request))


def _schemas(request: Request, provider: Personality) -> Iterator[str]:
    if provider.max_tools and len(request.tools) > provider.max_tools:
        yield f"{len(request.tools)} tools are more than {provider.max_tools}"
    for entry in request.tools:
        schema = entry["input_schema" if request.is_messages else "parameters"]
        strict = _STRICT_SCHEMAS if request.is_responses and entry["strict"] else ()
        for rule in provider.tool_schemas + strict:
            yield from (f"the schema of {entry['name']} {fault}" for fault in rule(schema))
    if "response_format" in request.body and request.tools and not provider.schema_with_tools:
        yield "response_format cannot be combined with tools"
    if request.output_schema is not None:
        strict = _STRICT_SCHEMAS if request.is_responses and request.body["text"]["format"].get("strict") else ()
        for rule in provider.output_schemas + strict:
            yield from (f"the output's schema {fault}" for fault in rule(request.output_schema))


def _images(request: Request, provider: Personality) -> Iterator[str]:
    images = request.images
    if provider.max_images is not None and len(images) > provider.max_images:
        yield f"{len(images)} images are more than {provider.max_images}"
    for image in images if provider.is_claude else ():
        try:
            decoded = Image.open(io.BytesIO(image.data), formats=("PNG", "JPEG", "GIF", "WEBP"))
        except OSError:
            yield "an image cannot be read"
            continue
        if decoded.get_format_mimetype() != image.mime_type:
            yield f"an image in {decoded.format} is labelled {image.mime_type}"
        if max(decoded.size) > (2_000 if len(images) > 20 else 8_000):
            yield f"an image of {decoded.size} pixels is too large in a request with {len(images)}"
        if len(image.data) * 4 / 3 > _MAX_IMAGE_BASE64:
            yield f"an image of {len(image.data)} bytes is too large"


def _thinking(request: Request) -> Iterator[str]:
    thinking = request.body.get("thinking", {})
    if found := re.search(r"claude-[a-z]+-(\d)(?:-(\d)\b)?", request.body["model"]):
        version = (int(found[1]), int(found[2] or 0))
        if version >= (5, 0) and thinking.get("type") == "enabled":
            yield "this model has no thinking type enabled"
        if version < (4, 6) and thinking.get("type") == "adaptive":
            yield "this model has no thinking type adaptive"
    if "block_binding" in thinking and BINDING_BETA not in request.headers.get("anthropic-beta", ""):
        yield f"block_binding needs the beta {BINDING_BETA}"


def _chat_messages(request: Request, provider: Personality) -> Iterator[str]:
    call_fields = {"id", "type", "function"} | ({"extra_content"} if provider.style.calls == "signed" else set())
    previous = None
    for index, message in enumerate(request.body["messages"]):
        role = message["role"]
        if (previous, role) == ("tool", "user") and not provider.user_may_follow_tool:
            yield f"message {index} is the user's, and follows a tool's"
        previous = role
        for part in blocks(message.get("content")):
            if part["type"] not in provider.parts:
                yield f"message {index} has a part of the unknown type {part['type']}"
        if provider.fields is not None:
            known = {"role", "content", "name"} | _MESSAGE_FIELDS.get(role, set())
            unknown = message.keys() - known - (provider.assistant_fields if role == "assistant" else set())
            unknown.update(*(call.keys() - call_fields for call in message.get("tool_calls", [])))
            unknown.update(*(part.keys() & {"cache_control"} for part in blocks(message.get("content"))))
            yield from (f"message {index} has the unknown field {name}" for name in sorted(unknown))


def _call_ids(request: Request, provider: Personality, exchanges: list[Exchange]) -> Iterator[str]:
    for call in request.tool_calls:
        if provider.call_ids == "nine characters" and not re.fullmatch("[A-Za-z0-9]{9}", call.id):
            yield f"the call id {call.id!r} is not nine letters and digits"
        makers = [exchange for exchange in exchanges if exchange.ids_of(call)]
        is_own = makers and all(maker.request.model_id == request.model_id for maker in makers)
        if is_own and not any(call.id in maker.ids_of(call) for maker in makers):
            yield f"the id of a call was changed to {call.id!r}"


def _replayed(request: Request, provider: Personality, own: list[Exchange]) -> Iterator[str]:
    """What came with a reply's calls must come back with them."""
    by_first_call = {exchange.calls[0].id: exchange for exchange in own if exchange.calls}
    thinks = request.body.get("thinking", {}).get("type") != "disabled"
    for message in request.messages:
        if not message.get("tool_calls"):
            continue
        call = message["tool_calls"][0]
        if provider.calls_need_reasoning and thinks and not isinstance(message.get("reasoning_content"), str):
            yield f"the message with call {call['id']} lacks reasoning_content"
        if not (exchange := by_first_call.get(call["id"])):
            continue
        if provider.style.calls == "signed" and call.get("extra_content") != call_signature(call["id"]):
            yield f"call {call['id']} lacks its thought_signature"
        if provider.style.reasoning == "reasoning_details":
            details = message.get("reasoning_details", [])
            thoughts = [part for part in exchange.reply.parts if isinstance(part, Thinking)]
            seals = [seal for detail in details if (seal := detail.get("signature") or detail.get("data"))]
            said = "".join(detail.get("text") or "" for detail in details)
            if (said, seals) != ("".join(part.content for part in thoughts), _seals(exchange)):
                yield f"the reasoning_details before call {call['id']} did not come back whole"


def _seals(exchange: Exchange) -> list[str]:
    parts = [part for part in exchange.reply.parts if isinstance(part, Thinking | Redacted)]
    return [seal for part in parts if (seal := part.signature if isinstance(part, Thinking) else part.data)]


def has_stale_signature(request: Request, exchanges: list[Exchange]) -> bool:
    """Whether something has changed ahead of a signed block, and the request does not ask to drop such blocks."""
    if request.body.get("thinking", {}).get("block_binding", {}).get("prefix_mismatch_behavior") == "drop_block":
        return False
    signed_after = {seal: exchange.request for exchange in exchanges for seal in _seals(exchange)}
    for index, message in enumerate(request.messages):
        for block in blocks(message["content"]):
            if block["type"] in _SEALS and (origin := signed_after.get(block[_SEALS[block["type"]]])):
                # A reply that continues a paused one may share its message.
                whole_turns = origin.messages[:-1] if origin.messages[-1]["role"] == "assistant" else origin.messages
                if _prefix(origin, whole_turns) != _prefix(request, request.messages[:index]):
                    return True
    return False


def _prefix(request: Request, messages: list[Json]) -> object:
    said = [[m["role"], block] for m in messages for block in blocks(m["content"]) if block["type"] not in _SEALS]
    return without_marks([request.system, request.tools, said])
