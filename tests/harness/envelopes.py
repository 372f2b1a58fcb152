"""How each provider wraps an error."""

import json
from collections.abc import Callable

from harness.replies import HttpError

type Envelope = Callable[[HttpError], object]


def _kind(error: HttpError) -> str:
    return "invalid_request_error" if error.status == 400 else error.code


def openai(error: HttpError) -> object:
    return {"error": {"message": error.message, "type": _kind(error), "code": error.code}}


def anthropic(error: HttpError) -> object:
    return {"type": "error", "error": {"type": _kind(error), "message": error.message}}


def gemini(error: HttpError) -> object:
    statuses = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
    status = statuses.get(error.status, "UNAVAILABLE")
    return [{"error": {"code": error.status, "message": error.message, "status": status}}]


def openrouter(error: HttpError) -> object:
    metadata = {"raw": json.dumps(anthropic(error)), "provider_name": "Anthropic"}
    return {"error": {"message": "Provider returned error", "code": error.status, "metadata": metadata}}


def mistral(error: HttpError) -> object:
    return {"object": "error", "message": error.message, "type": _kind(error), "param": None, "code": None}


def xai(error: HttpError) -> object:
    return {"code": "Client specified an invalid argument", "error": error.message}


def numbered(error: HttpError) -> object:
    """That of vLLM and llama.cpp, whose `code` is the status."""
    return {"error": {"code": error.status, "message": error.message, "type": error.code}}
