"""The configuration that a stack gets, and the providers' keys that it names."""

import json
import os
import tomllib
from typing import Any

from deploy import ROOT

_TABLE = tomllib.loads((ROOT / "shared/domain/src/providers.toml").read_text())
PROVIDERS: dict[str, dict[str, Any]] = {provider["dialect"]: provider for provider in _TABLE["providers"]}
# As in cli/src/serve/models.rs.
_HOSTED_WINDOW = 200_000


def from_environment(name: str) -> str:
    return os.environ.get(name, "").strip()


def of_keys() -> str:
    """The models that `myelin serve` would offer for the keys in the environment. Empty if there are none."""
    tables = [
        f'[[models]]\nid = {json.dumps(model)}\ndialect = "{dialect}"\ncontext_window = {_HOSTED_WINDOW}\n'
        for dialect, provider in PROVIDERS.items()
        for model in provider.get("offered", [])
        if from_environment(provider["key_env"])
    ]
    # `myelin verify` uses the scripted model, and so may the sessions of a stack that had no configuration.
    return "\n".join([*tables, '[[models]]\nid = "scripted"\napi = "scripted"\n']) if tables else ""


def models(text: str) -> list[dict[str, Any]]:
    return list(tomllib.loads(text).get("models", [{"id": "scripted"}]))


def key_names(text: str) -> list[str]:
    """The fields of the provider secret that a configuration needs."""
    document = tomllib.loads(text)
    names = [
        *map(_key_name, models(text)),
        *(target.get("token_env") for target in document.get("targets", [])),
        document.get("traces", {}).get("headers_env"),
    ]
    return sorted({name for name in names if name})


def _key_name(model: dict[str, Any]) -> str | None:
    # A provider's usual key goes only to its usual address.
    is_usual = "base_url" not in model and model.get("api") != "scripted"
    usual = PROVIDERS.get(model.get("dialect", ""), {}).get("key_env") if is_usual else None
    return model.get("api_key_env") or usual
