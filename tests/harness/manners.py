"""Turns what a test scripted into what the provider of a request would send."""

import copy
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import replace

from harness import envelopes, wire
from harness.personalities import personality_of
from harness.prompt import Request, count_tokens
from harness.replies import Cut, Gate, HttpError, Part, Raw, Reply, Thinking, ToolCall, Usage, overflow
from harness.responses import encode_responses

_UNCHOSEN_ID = re.compile(r"call_[0-9a-f]{16}")


def error_body(error: HttpError, request: Request) -> object:
    if provider := personality_of(request):
        return provider.envelope(provider.overflow_error if error == overflow() else error)
    return envelopes.anthropic(error) if request.is_messages else envelopes.openai(error)


def as_given(reply: Reply, request: Request) -> Reply:
    """With the provider's kind of call ids, where the test chose none, and without thinking that it would hide."""
    given = copy.copy(reply)
    given.parts = tuple(_given_parts(reply, request))
    return given


def _given_parts(reply: Reply, request: Request) -> Iterator[Part]:
    provider = personality_of(request)
    ids = provider.call_ids if provider else "any"
    numbers = [int(found[1]) for call in request.tool_calls if (found := re.search(r":(\d+)$", call.id))]
    number = max([len(request.tool_calls) - 1, *numbers])
    for part in reply.parts:
        if isinstance(part, Thinking) and not _shows_thinking(request):
            yield replace(part, content="")
        elif isinstance(part, ToolCall) and ids != "any" and _UNCHOSEN_ID.fullmatch(part.id):
            number += 1
            yield replace(part, id=f"functions.{part.name}:{number}" if ids == "numbered" else secrets.token_hex(5)[:9])
        else:
            yield part


def _shows_thinking(request: Request) -> bool:
    """OpenAI's models and the current Claude give a summary only to those who ask for one."""
    if request.is_responses:
        return bool(request.body.get("reasoning", {}).get("summary"))
    if request.is_messages and personality_of(request):
        thinking = request.body.get("thinking", {})
        return bool(thinking.get("type") == "enabled" or thinking.get("display") == "summarized")
    return True


def encode(reply: Reply, request: Request) -> Iterable[wire.Step]:
    steps = [part for part in reply.parts if isinstance(part, Raw | Cut | Gate)]
    if len(steps) == len(reply.parts) and any(isinstance(step, Raw) for step in steps):
        return steps
    said = count_tokens([vars(part) for part in reply.parts if not isinstance(part, Cut | Gate)])
    usage = reply.usage or Usage(request.prompt_tokens, max(said, 1))
    if request.is_responses:
        return encode_responses(reply, usage)
    if request.is_messages:
        return wire.encode_messages(reply, usage)
    if provider := personality_of(request):
        style = provider.style
    else:
        style = wire.ChatStyle("reasoning" if request.settings.get("dialect") == "ollama" else "reasoning_content")
    is_wanted = style.usage != "if asked" or request.body.get("stream_options", {}).get("include_usage")
    return wire.encode_chat(reply, usage if is_wanted else None, style)
