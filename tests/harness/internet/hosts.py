"""The hosts of one test: servers of HTTP and HTTPS that record every connection and request."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from harness.internet.authority import Authority
from harness.internet.resolver import Resolver

DOMAIN = "example.test"
PUBLIC = "127.0.0.2"
"""It plays a public address: the projects of these tests have it in `outbound_allow`."""
PRIVATE = "127.0.0.3"
"""It serves the same hosts, and no project may reach it."""


@dataclass(frozen=True)
class Request:
    host: str
    """From the `Host` header, without a port."""
    method: str
    path: str
    headers: Message
    body: bytes = field(repr=False)


@dataclass(frozen=True)
class Reply:
    body: bytes | Iterable[bytes] = b""
    """The pieces of an iterable are sent as they come, each as a chunk unless `headers` give a length."""
    headers: dict[str, str] = field(default_factory=dict)
    status: int = 200
    reason: str | None = None


type Site = Callable[[Request], Reply]


class Hosts:
    """Listens on both addresses from construction until `close`."""

    def __init__(self, authority: Authority, resolver: Resolver) -> None:
        self.authority = authority
        self.resolver = resolver
        self.connections: list[str] = []
        """The address at which each one arrived."""
        self.greetings: list[str | None] = []
        """The SNI of each TLS hello."""
        self.requests: list[Request] = []
        self.closed = threading.Event()
        """For a site that never answers to wait on."""
        self._sites: dict[str, Site] = {}
        self._identities: dict[str | None, ssl.SSLContext] = {}
        self._tls = authority.identity(PUBLIC)
        self._tls.sni_callback = self._greet
        resolver.reset()
        self._listeners = {
            (address, port): _Listener(self, address, self._tls if port == 443 else None)
            for address in (PUBLIC, PRIVATE)
            for port in (80, 443)
        }
        for address, port in self._listeners:
            resolver.forward(address, port, self.real_port(port, address))

    def add(self, label: str, site: Site, at: Sequence[str] = (PUBLIC,), identity: ssl.SSLContext | None = None) -> str:
        """Serves `site` on ports 80 and 443 of a name under `DOMAIN`, and returns the name."""
        name = f"{label}.{DOMAIN}"
        self._sites[name] = site
        self._identities[name] = identity or self.authority.identity(name)
        self.resolver.point(name, *at)
        return name

    def real_port(self, port: int, address: str = PUBLIC) -> int:
        """Where port 80 or 443 really listens. To a deployment it is one more port of each host."""
        return int(self._listeners[address, port].server_address[1])

    def requests_to(self, name: str) -> list[Request]:
        return [request for request in self.requests if request.host == name]

    def assert_untouched(self) -> None:
        """Nothing was looked up, dialled or reached."""
        assert (self.resolver.lookups, self.resolver.dials, self.connections) == (set(), set(), [])

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        site = self._sites.get(request.host)
        return site(request) if site else Reply(b"This is the default site.")

    def close(self) -> None:
        self.closed.set()
        for listener in self._listeners.values():
            listener.close()

    def _greet(self, connection: ssl.SSLSocket | ssl.SSLObject, name: str | None, _: object) -> None:
        self.greetings.append(name)
        connection.context = self._identities.get(name and name.lower(), self._tls)


class _Listener(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, hosts: Hosts, address: str, tls: ssl.SSLContext | None) -> None:
        super().__init__((address, 0), _Handler)
        self.hosts = hosts
        self._tls = tls
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.hosts.connections.append(request.getsockname()[0])
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) if self._tls else request as stream:
            super().finish_request(stream, client_address)

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Listener

    def do_GET(self) -> None:
        if self.server.hosts.closed.is_set():
            raise ConnectionAbortedError
        host = self.headers.get("Host", "").partition(":")[0].lower().removesuffix(".")
        reply = self.server.hosts.answer(Request(host, self.command, self.path, self.headers, b"".join(self._body())))
        headers = dict(reply.headers)
        if isinstance(reply.body, bytes):
            headers.setdefault("Content-Length", str(len(reply.body)))
        chunked = "Content-Length" not in headers
        self.send_response(reply.status, reply.reason)
        for name, value in (headers | ({"Transfer-Encoding": "chunked"} if chunked else {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        for piece in [reply.body] if isinstance(reply.body, bytes) else filter(None, reply.body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    do_HEAD = do_POST = do_PUT = do_TRACE = do_GET

    def _body(self) -> Iterator[bytes]:
        if self.headers.get("Transfer-Encoding") != "chunked":
            yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return
        while size := int(self.rfile.readline().strip() or b"0", 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are recorded in `Hosts`."""
