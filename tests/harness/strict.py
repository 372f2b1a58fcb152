"""The reasons for which a real provider answers 400."""

import re
from collections.abc import Iterator

from harness import provider_rules
from harness.exchanges import Exchange, with_same_model
from harness.personalities import personality_of
from harness.prompt import Request, blocks, role_of, text_of
from harness.replies import Redacted, Reply, Text, Thinking
from harness.responses import phase_of, reasoning_id

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
MAX_CACHE_MARKS = 4
MIN_THINKING_BUDGET = 1024
MIN_OUTPUT_TOKENS = 16
ENCRYPTED = "reasoning.encrypted_content"

_INPUT_PARTS = ("input_text", "input_image", "input_file")
_OUTPUT_PARTS = ("output_text", "refusal")


class Notary:
    """Remembers the thinking that was signed and the phase of each answer, to tell when they come back altered."""

    def __init__(self) -> None:
        self._issued: set[tuple[str, str]] = set()
        self._phases: dict[tuple[str, str | None, str], str] = {}

    def record(self, reply: Reply, request: Request | None = None) -> None:
        if request and request.is_responses:
            said = "".join(part.content for part in reply.parts if isinstance(part, Text))
            self._phases[request.model_id, request.body.get("prompt_cache_key"), said] = phase_of(reply)
        content = ""
        for part in reply.parts:
            if isinstance(part, Redacted):
                self._issued.add(("", part.data))
            elif isinstance(part, Thinking):
                content += part.content
                if part.signature:
                    self._issued.add((content, part.signature))
                    content = ""

    def vouches_for(self, content: str, signature: str) -> bool:
        return (content, signature) in self._issued

    def phase(self, request: Request, said: str) -> str | None:
        """That of this model's latest answer with these words in the same conversation."""
        return self._phases.get((request.model_id, request.body.get("prompt_cache_key"), said))


def is_oversize(request: Request) -> bool:
    window: int | None = request.settings.get("context_window")
    return window is not None and request.prompt_tokens + request.max_output_tokens > window


def violations(request: Request, notary: Notary, exchanges: list[Exchange]) -> list[str]:
    """All that is wrong with a request, its size aside."""
    try:
        own = _chat(request) if request.is_chat else (_messages if request.is_messages else _responses)(request, notary)
        earlier, provider = with_same_model(exchanges, request), personality_of(request)
        particular = provider_rules.violations(request, provider, exchanges) if provider else ()
        return [*_shape(request, earlier), *_tools(request, earlier), *_pairing(request), *own, *particular]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return [f"malformed request: {error!r}"]


def _shape(request: Request, earlier: list[Exchange]) -> Iterator[str]:
    if request.body.get("stream") is not True:
        yield "the request is not streamed"
    if role_of(request.messages[0]) != "user":
        yield "the first message is not the user's"
    may_continue = request.is_messages and any(exchange.is_paused for exchange in earlier)
    if role_of(request.messages[-1]) == "assistant" and not may_continue:
        yield "the last message is the assistant's"


def _tools(request: Request, earlier: list[Exchange]) -> Iterator[str]:
    if request.body.get("tools") == []:
        yield "tools is an empty list"
    if len(set(request.tool_names)) != len(request.tool_names):
        yield f"tool names repeat: {request.tool_names}"
    for name in request.tool_names + [call.name for call in request.tool_calls]:
        if not NAME.fullmatch(name):
            yield f"bad tool name {name!r}"
    for entry in request.tools:
        if entry["input_schema" if request.is_messages else "parameters"].get("type") != "object":
            yield f"the schema of {entry['name']} is not of type object"
    ids = [call.id for call in request.tool_calls]
    if len(set(ids)) != len(ids):
        yield f"call ids repeat: {ids}"
    for call in request.tool_calls:
        # On Chat Completions a provider takes back its own ids, whatever their form.
        if not NAME.fullmatch(call.id) and not (
            request.is_chat and call.id and any(e.gave_id(call.id) for e in earlier)
        ):
            yield f"bad call id {call.id!r}"
        if not isinstance(call.input, dict):
            yield f"the input of {call.id} is not an object"


def _pairing(request: Request) -> Iterator[str]:
    unanswered: set[str] = set()
    for message in request.messages:
        for result in request.results_in(message):
            if result.call_id not in unanswered:
                yield f"result {result.call_id} has no call before it"
            unanswered.discard(result.call_id)
        if request.is_responses and role_of(message) == "assistant":
            unanswered |= {call.id for call in request.calls_in(message)}
        elif role_of(message) != "tool":
            if unanswered:
                yield f"calls without a result: {sorted(unanswered)}"
            unanswered = {call.id for call in request.calls_in(message)}
    if unanswered:
        yield f"calls without a result: {sorted(unanswered)}"


def _chat(request: Request) -> Iterator[str]:
    dialect = request.settings.get("dialect")
    thinks = request.body.get("thinking", {}).get("type") != "disabled"
    if dialect == "openai":
        for key in {"max_tokens", "thinking", "chat_template_kwargs"} & request.body.keys():
            yield f"unsupported parameter {key}"
        if request.tools and request.body.get("reasoning_effort") != "none":
            yield "tools need a reasoning_effort of none on this API"
    for index, message in enumerate(request.messages):
        content = message.get("content")
        if content or not message.get("tool_calls"):
            parts = blocks(content)
            if not parts or any(p["type"] == "text" and not p["text"].strip() for p in parts):
                yield f"message {index} has blank text"
        if message["role"] == "tool" and any(p["type"] != "text" for p in blocks(content)):
            yield f"tool message {index} holds something other than text"
        replayed = isinstance(message.get("reasoning_content"), str)
        if message["role"] == "assistant" and dialect == "deepseek" and thinks and not replayed:
            yield f"message {index} lacks reasoning_content"


def _messages(request: Request, notary: Notary) -> Iterator[str]:
    if "anthropic-version" not in request.headers:
        yield "the anthropic-version header is missing"
    budget = request.body.get("thinking", {}).get("budget_tokens")
    mode = request.body.get("thinking", {}).get("type", "adaptive")
    if request.settings.get("dialect") == "adaptive" and mode != "adaptive":
        yield f"this model has no thinking type {mode}"
    if not request.body.get("max_tokens"):
        yield "max_tokens is missing"
    elif budget is not None and not MIN_THINKING_BUDGET <= budget < request.body["max_tokens"]:
        yield f"budget_tokens {budget} is not between {MIN_THINKING_BUDGET} and max_tokens"
    every = list(blocks(request.body.get("system")))
    for index, message in enumerate(request.body["messages"]):
        content = blocks(message["content"])
        if message["role"] not in ("user", "assistant") or not content:
            yield f"message {index} has a bad role or no content"
        is_result = [block["type"] == "tool_result" for block in content]
        if is_result != sorted(is_result, reverse=True):
            yield f"message {index} has something before its tool results"
        every += content
        for block in content:
            if block["type"] == "tool_result":
                every += blocks(block.get("content"))
    if sum("cache_control" in block for block in every + request.tools) > MAX_CACHE_MARKS:
        yield f"more than {MAX_CACHE_MARKS} cache_control marks"
    for block in every:
        if block["type"] == "text" and not block["text"].strip():
            yield "a text block is blank"
        if block["type"] in ("thinking", "redacted_thinking"):
            seal = block["signature" if block["type"] == "thinking" else "data"]
            if not notary.vouches_for(block.get("thinking", ""), seal):
                yield "a thinking block or its signature was altered"
            if "cache_control" in block:
                yield "a thinking block has cache_control"


def _responses(request: Request, notary: Notary) -> Iterator[str]:
    body, items = request.body, request.messages
    for key in {"messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "response_format"} & body.keys():
        yield f"unsupported parameter {key}"
    if body.get("store") is not False or "previous_response_id" in body:
        yield "the request leaves state with the provider"
    if body.get("reasoning", {}).get("effort", "none") != "none" and ENCRYPTED not in body.get("include", []):
        yield f"the model is to reason, but include lacks {ENCRYPTED}"
    if body.get("max_output_tokens", MIN_OUTPUT_TOKENS) < MIN_OUTPUT_TOKENS:
        yield f"max_output_tokens is below {MIN_OUTPUT_TOKENS}"
    for entry in body.get("tools", []):
        if entry["type"] != "function" or "function" in entry or "strict" not in entry:
            yield "a tool is not a flat function that says whether it is strict"
    for index, item in enumerate(items):
        match item.get("type", "message"):
            case "reasoning":
                seal = item.get("encrypted_content")
                summary = "".join(part["text"] for part in item["summary"])
                if not seal:
                    yield f"reasoning item {index} has no encrypted_content, and nothing was stored"
                elif item["id"] != reasoning_id(seal) or not notary.vouches_for(summary, seal):
                    yield f"reasoning item {index} was altered"
                if index + 1 == len(items) or role_of(items[index + 1]) != "assistant":
                    yield f"reasoning item {index} lacks the item that followed it"
            case "message" | "function_call_output":
                content = item["content" if "role" in item else "output"]
                allowed = _OUTPUT_PARTS if role_of(item) == "assistant" else _INPUT_PARTS
                if isinstance(content, list) and any(part["type"] not in allowed for part in content):
                    yield f"item {index} has a part that is none of {allowed}"
                if not content or any("text" in part and not part["text"].strip() for part in blocks(content)):
                    yield f"item {index} has blank text"
            case "function_call":
                pass
            case other:
                yield f"item {index} is of the unknown type {other}"
    latest = {text_of(item["content"]): item.get("phase") for item in items if item.get("role") == "assistant"}
    for said, phase in latest.items():
        if phase is None and notary.phase(request, said):
            yield f"the message {said[:40]!r} has lost its phase"
        if phase not in (None, "commentary", "final_answer"):
            yield f"unknown phase {phase!r}"
