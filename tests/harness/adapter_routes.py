"""The routes of other vendors' protocols. No document describes them, so they are read from their routers' source."""

import re
from pathlib import Path

_SOURCE = Path(__file__).resolve().parents[2] / "functions/adapters/src"


def adapter_routes() -> set[str]:
    """Each as `METHOD /path/{parameter}`."""
    routes = set()
    for protocol in "ai_sdk", "openai", "anthropic":
        _, *declarations = (_SOURCE / f"{protocol}.rs").read_text().split(".route(")
        assert declarations, f"{protocol}.rs declares no route"
        for declaration in declarations:
            _, path, handlers = declaration.partition("\n}")[0].split('"', 2)
            methods = re.findall(r"(?<![:\w])(get|post|put|patch|delete)\(", handlers)
            assert methods, f"{path} has no method that is known here"
            routes |= {f"{method.upper()} {path}" for method in methods}
    return routes
