"""Puts a deployment on the stand-in internet, and says how its projects and sessions use it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.client import Client, ok
from harness.config import Json
from harness.internet.authority import Authority
from harness.internet.hosts import DOMAIN, PUBLIC
from harness.internet.resolver import Resolver
from harness.localstack import LocalStackEnvironment

ONLINE = {"allow_hosts": [f"*.{DOMAIN}"], "outbound_allow": [f"{PUBLIC}/32"]}
"""The settings of a project whose sessions may name any of the test's hosts."""


class Internet:
    """What outlasts a test. `variables` are those that a process needs to be on it."""

    def __init__(self, folder: Path) -> None:
        self.authority = Authority(folder)
        self.resolver = Resolver(folder)
        self.variables = {"SSL_CERT_FILE": str(self.authority.file), "LD_PRELOAD": str(self.resolver.library)}

    @contextmanager
    def around(self, cloud: LocalStackEnvironment) -> Iterator[None]:
        """Gives the variables to the functions that run turns."""
        with ExitStack() as stack:
            for name in ("live", "worker"):
                stack.enter_context(cloud.changed(name, variables=cloud.function(name)["variables"] | self.variables))
            yield


def add_credential(api: Client, host: str, value: str, header: str = "Authorization") -> str:
    """Returns its id."""
    body = {"name": "test", "host": host, "header": header, "value": value}
    return str(ok(api.post("/v1/credentials", json=body), 201)["id"])


def reaching(*hosts: str, **settings: object) -> Json:
    """A session's `sandbox`."""
    return {"allow_hosts": list(hosts), **settings}


def network_note(result: Json) -> str:
    """The platform's line at the end of a command's result, which must have one."""
    last: str = result["content"].strip().splitlines()[-1]
    assert last.startswith("[Network: ") and last.endswith("]"), result["content"]
    return last
