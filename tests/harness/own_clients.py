"""Myelin's own clients as programs that take commands, and a proxy that fails on cue between them and a deployment."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness.config import Json
from harness.environment import ROOT
from harness.waiting import PATIENCE

PROGRAMS = {
    "python": [sys.executable, str(ROOT / "tests/clients/own_client.py")],
    "typescript": ["node", str(ROOT / "tests/clients/own_client.js")],
}


def variables(url: str, key: str) -> dict[str, str]:
    """The environment of a program that uses either client from this checkout."""
    path = str(ROOT / "clients/python")
    return {"PATH": os.environ["PATH"], "PYTHONPATH": path, "MYELIN_API": url, "MYELIN_KEY": key}


def run(folder: Path, *command: str | Path, env: dict[str, str] | None = None) -> str:
    """What a command printed. It must succeed."""
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_wheel(folder: Path) -> Path:
    run(ROOT / "clients/python", sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    (wheel,) = folder.glob("*.whl")
    return wheel


def build_tarball(folder: Path) -> Path:
    run(ROOT, "npm", "pack", "--offline", "--pack-destination", folder)
    (tarball,) = folder.glob("*.tgz")
    return tarball


def install_with_npm(folder: Path, source: str | Path) -> None:
    """Offline, which shows that it needs no other package."""
    (folder / "package.json").write_text('{"type": "module"}')
    run(folder, "npm", "install", "--offline", "--no-audit", "--cache", folder / ".npm", source)
    assert [path.name for path in folder.glob("node_modules/[!.]*")] == ["myelin-client"]


def manual_program(language: str) -> str:
    """The first program of docs/clients.md in this language, which prints the scripted model's reply."""
    return (ROOT / "docs/clients.md").read_text().split(f"```{language}\n")[1].partition("```")[0]


class Program:
    """One client. Methods go by their Python names, and a reply has `error` if the client raised one."""

    def __init__(self, language: str, url: str, key: str) -> None:
        self._process = subprocess.Popen(
            PROGRAMS[language], env=variables(url, key), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def _ask(self, **command: Any) -> Json:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(command), file=self._process.stdin, flush=True)
        reply: Json = json.loads(self._process.stdout.readline())
        return reply

    def call(self, method: str, /, *ids: str, **fields: Any) -> Json:
        """Gives `result`. A stream is kept for `read` and `run`."""
        return self._ask(do="call", method=method, ids=ids, fields=fields or None)

    def read(self, until: str | None = None) -> Json:
        """Iterates over the stream, or only `until` its text ends so. Gives `events`, `text`, `ended` and `pending`."""
        return self._ask(do="read", until=until)

    def run(self, session: str) -> Json:
        """The same through the session's runner, which joins if no stream is kept. `ran` has all that it was asked.

        The tool `lookup` gives back its input's `give`, raises its `raise`, or writes `size` characters.
        Approval is given unless the input has `deny`, the reason.
        """
        return self._ask(do="run", session=session)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


@dataclass(frozen=True)
class Lose:
    """The request takes effect, and the connection closes with no reply."""


@dataclass(frozen=True)
class CutAfter:
    """The connection closes inside the frame that follows the one with this text."""

    text: str


@dataclass(frozen=True)
class Canned:
    """The proxy replies itself."""

    status: int
    body: str = "A gateway's page"
    retry_after: int | None = None


@dataclass(frozen=True)
class Seen:
    route: str
    """The method, and the last part of the path: `POST messages`."""
    key: str | None
    at: float


class Proxy(ThreadingHTTPServer):
    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen: list[Seen] = []
        self.faults: defaultdict[str, deque[Lose | CutAfter | Canned]] = defaultdict(deque)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def fail(self, route: str, *faults: Lose | CutAfter | Canned) -> None:
        """Each fault meets one request."""
        self.faults[route].extend(faults)

    def of(self, route: str) -> list[Seen]:
        return [seen for seen in self.seen if seen.route == route]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Speaks HTTP/1.0, so a body ends when its connection does."""

    server: Proxy

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are recorded in `seen`."""

    def _relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = f"{self.command} {urlsplit(self.path).path.rpartition('/')[2]}"
        self.server.seen.append(Seen(route, self.headers["Idempotency-Key"], time.monotonic()))
        fault = self.server.faults[route].popleft() if self.server.faults[route] else None
        if isinstance(fault, Canned):
            self._begin(fault.status, [("Retry-After", str(fault.retry_after))] if fault.retry_after else [])
            self.wfile.write(fault.body.encode())
            return
        upstream = HTTPConnection(self.server.upstream.netloc, timeout=PATIENCE)
        try:
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            upstream.request(self.command, self.server.upstream.path + self.path, body, headers)
            reply = upstream.getresponse()
            if isinstance(fault, Lose):
                return
            self._begin(reply.status, reply.getheaders())
            for line in reply:
                self.wfile.write(line)
                if fault and line.startswith(b"data:") and fault.text.encode() in line:
                    self.wfile.write(b'\nid: torn\ndata: {"type": "agent.mess')
                    return
        except ConnectionError:
            pass  # The client has read all that it wanted.
        finally:
            upstream.close()

    def _begin(self, status: int, headers: list[tuple[str, str]]) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _relay
