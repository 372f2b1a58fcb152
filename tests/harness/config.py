"""The configuration document of a deployment under test, and the models it offers.

Every model but `SCRIPTED` is answered by the model server. `FORMATS` has one model of each
wire format, for `@pytest.mark.parametrize("model_id", FORMATS)`.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import tomli_w

type Json = dict[str, Any]

CHAT = "deepseek-v4-flash"
"""The default model: Chat Completions in DeepSeek's dialect, which is the strictest."""
MESSAGES = "messages"
RESPONSES = "responses"
FORMATS = (CHAT, MESSAGES, RESPONSES)
SMALL = ("chat-small", "messages-small")
"""A window of 8,000 tokens, of which 1,000 are kept for the reply."""
VISION = ("chat-vision", "messages-vision", "responses-vision")
"""They take images and PDFs."""
ROOMY = "chat-roomy"
"""A window that megabytes of history do not fill."""
PRICED = ("chat-priced", "messages-priced", "responses-priced")
"""The only ones with a price, which is `PRICE`."""
PRICE = {"input": 3, "output": 15, "cached_input": 0.3, "cache_write": 3.75}
NO_TOOLS = "chat-no-tools"
SCRIPTED = "scripted"

UPSTREAM_MODELS = {
    "openai": "gpt-6-sol",
    "azure": "gpt-6-sol",
    "anthropic": "claude-sonnet-5-5",
    "bedrock": "anthropic.claude-sonnet-5-5",
    "gemini": "gemini-3-flash",
    "openrouter": "anthropic/claude-sonnet-5.5",
    "deepseek": "deepseek-flash",
    "mistral": "mistral-medium-latest",
    "groq": "meta-llama/llama-4-scout-17b-16e-instruct",
    "xai": "grok-4",
    "kimi": "kimi-k2.5",
    "vllm": "qwen3",
    "ollama": "qwen3",
    "llama.cpp": "qwen3",
    "plain": "house-model",
}
PROVIDERS = {name: f"at-{name}" for name in UPSTREAM_MODELS}
"""By provider, the id of a model that has no setting but that name, and is answered as that provider would."""

PROVIDER_KEY_ENV = "MOCK_PROVIDER_KEY"
PROVIDER_KEY = "provider-key-of-the-model-server"

_TEXT_ONLY = {"context_window": 128_000, "vision": False, "pdf": False}
_CHAT = _TEXT_ONLY | {"api": "chat-completions", "dialect": "deepseek"}
_MESSAGES = _TEXT_ONLY | {"api": "anthropic-messages", "dialect": "budget"}
_RESPONSES = _TEXT_ONLY | {"api": "openai-responses", "dialect": "openai", "upstream_model": "gpt-6-sol"}
_SEES = {"vision": True, "pdf": True}
_SMALL = {"context_window": 8_000, "max_output_tokens": 1_000}

MODELS: dict[str, Json] = {
    CHAT: _CHAT,
    MESSAGES: _MESSAGES,
    RESPONSES: _RESPONSES,
    SMALL[0]: _CHAT | _SMALL,
    SMALL[1]: _MESSAGES | _SMALL | {"dialect": "plain"},
    VISION[0]: _CHAT | _SEES | {"dialect": "openai"},
    VISION[1]: _MESSAGES | _SEES,
    VISION[2]: _RESPONSES | _SEES,
    ROOMY: _CHAT | {"context_window": 20_000_000},
    PRICED[0]: _CHAT | {"price": PRICE},
    PRICED[1]: _MESSAGES | {"price": PRICE},
    PRICED[2]: _RESPONSES | {"price": PRICE},
    NO_TOOLS: _CHAT | {"dialect": "openai", "tools": False},
    "chat-openai": _CHAT | {"dialect": "openai", "max_output_tokens": 4_000},
    "chat-ollama": _CHAT | {"dialect": "ollama"},
    "chat-template": _CHAT | {"dialect": "template"},
    "chat-plain": _CHAT | {"dialect": "plain"},
    "chat-renamed": _CHAT | {"upstream_model": "vendor/qwen3-max", "extra_body": {"top_p": 0.5}},
    "messages-adaptive": _MESSAGES | {"dialect": "adaptive"},
    "messages-plain": _MESSAGES | {"dialect": "plain"},
    **{PROVIDERS[name]: {"dialect": name, "upstream_model": model} for name, model in UPSTREAM_MODELS.items()},
}


@dataclass(frozen=True)
class Config:
    """A TOML document, and the values behind its `api_key_env` and `token_env` names."""

    document: Json
    secrets: dict[str, str] = field(default_factory=dict)

    def toml(self) -> str:
        return tomli_w.dumps(self.document)

    def but(self, *, secrets: dict[str, str] | None = None, **changes: Any) -> "Config":
        """A copy with top-level keys changed. Tables are merged; other values are replaced."""
        document = dict(self.document)
        for key, value in changes.items():
            document[key] = document.get(key, {}) | value if isinstance(value, dict) else value
        return replace(self, document=document, secrets=self.secrets | (secrets or {}))


def suite_config(model_server_url: str) -> Config:
    """Every model of `MODELS` and the scripted one, with all limits at their defaults."""
    models = [
        {"id": name, "base_url": f"{model_server_url}/{name}/v1", "api_key_env": PROVIDER_KEY_ENV} | settings
        for name, settings in MODELS.items()
    ]
    return Config(
        {"default_model": CHAT, "models": [*models, {"id": SCRIPTED, "api": "scripted"}]},
        {PROVIDER_KEY_ENV: PROVIDER_KEY},
    )
