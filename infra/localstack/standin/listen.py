"""Loopback HTTP servers."""

import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack

from aiohttp import web

type Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

_HOP_BY_HOP = {"connection", "content-length", "expect", "keep-alive", "transfer-encoding"}


async def listen(
    cleanup: AsyncExitStack, routes: Handler | list[web.RouteDef], port: int = 0, tls: ssl.SSLContext | None = None
) -> str:
    """Serves one handler for every request, or a list of routes. Returns the origin."""
    application = web.Application(client_max_size=2**33)
    application.add_routes(routes if isinstance(routes, list) else [web.route("*", r"/{path:[\s\S]*}", routes)])
    runner = web.AppRunner(application, access_log=None, auto_decompress=False, shutdown_timeout=0.1)
    await runner.setup()
    cleanup.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, "127.0.0.1", port, backlog=1024, ssl_context=tls).start()
    return f"{'https' if tls else 'http'}://127.0.0.1:{runner.addresses[0][1]}"


def free_port() -> int:
    """A port for a server that is slow to start. It is left in TIME_WAIT, so for a minute nobody else is given it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """The headers that a proxy passes on."""
    return [(name, value) for name, value in headers.items() if name.lower() not in _HOP_BY_HOP]
