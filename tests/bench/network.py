"""What the sandbox's proxy adds to a download, and how long `web_fetch` takes, against hosts on loopback."""

import asyncio
import os
import ssl
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import pairwise
from pathlib import Path

from aiohttp import web

from bench.clients import MyelinClient
from bench.commands import call_tool, shell
from bench.processes import MIB, unused_port
from bench.report import Cell, median, require, table
from bench.servers import Bench, myelin

PAGE_KIB = (10, 2000)
SECTION = '<h2>Heading</h2><p>Some <b>words</b> in a paragraph, and <a href="/next">a link</a>.</p><ul><li>One</ul>\n'


def self_signed(folder: Path) -> tuple[Path, Path]:
    """A certificate for `localhost`, and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command: list[str | Path] = [
        *("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=localhost"),
        *("-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=critical,CA:FALSE"),
        *("-out", certificate, "-keyout", key),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


@asynccontextmanager
async def hosts(certificate: Path, key: Path) -> AsyncIterator[tuple[str, str]]:
    """One site over HTTP and over HTTPS, as `host:port`. It serves `/random/MIB` and `/page/KIB`."""
    block = os.urandom(MIB)

    async def random(request: web.Request) -> web.StreamResponse:
        mib = int(request.match_info["mib"])
        response = web.StreamResponse(headers={"Content-Length": str(mib * MIB)})
        await response.prepare(request)
        for _ in range(mib):
            await response.write(block)
        return response

    async def page(request: web.Request) -> web.Response:
        sections = SECTION * (int(request.match_info["kib"]) * 1024 // len(SECTION))
        return web.Response(text=f"<!doctype html><title>Page</title>{sections}", content_type="text/html")

    application = web.Application()
    application.add_routes([web.get("/random/{mib}", random), web.get("/page/{kib}", page)])
    runner = web.AppRunner(application, access_log=None)
    await runner.setup()
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    try:
        plain = unused_port()
        await web.TCPSite(runner, "127.0.0.1", plain).start()
        secure = unused_port()
        await web.TCPSite(runner, "127.0.0.1", secure, ssl_context=tls).start()
        yield f"localhost:{plain}", f"localhost:{secure}"
    finally:
        await runner.cleanup()


def curl_loop(url: str, times: int) -> str:
    """Prints the seconds of each request, on a connection of its own. `localhost` would skip the proxy by default."""
    curl = f"curl -fsS --noproxy '' -o /dev/null -w '%{{time_total}}\\n' {url}"
    return f"for _ in $(seq {times}); do {curl} || exit; done"


async def outside(command: str, certificate: Path) -> str:
    variables = {"PATH": os.defpath, "CURL_CA_BUNDLE": str(certificate)}
    return await asyncio.to_thread(subprocess.check_output, ["bash", "-c", command], env=variables, text=True)


async def downloads(bench: Bench, client: MyelinClient, session: str, origin: str, certificate: Path) -> list[Cell]:
    """MiB a second for a large file and milliseconds for an empty one, each direct and then through the proxy."""

    async def seconds(mib: int, times: int) -> list[float]:
        command = curl_loop(f"{origin}/random/{mib}", times)
        outputs = [await outside(command, certificate), (await shell(bench, client, session, command))[1]]
        return [median(map(float, output.split())) for output in outputs]

    mib = bench.options.file_mib
    direct, proxied = await seconds(0, 5 * bench.options.rounds)
    return [*(mib / each for each in await seconds(mib, 3)), direct * 1000, (proxied - direct) * 1000]


async def fetch_ms(bench: Bench, client: MyelinClient, hosts: list[str], url: str) -> float:
    session = await client.create_session(sandbox={"allow_hosts": hosts}, builtin_tools=["web_fetch"])
    turn, content = await call_tool(bench, client, session, ("web_fetch", {"url": url}))
    require("**words**" in content, f"the page did not come as Markdown: {content[:200]}")
    ((before, after),) = pairwise(await bench.model_requests(turn.script))
    return after.arrived - before.ended


async def network(bench: Bench) -> None:
    """Downloads through the sandbox's proxy, and `web_fetch` on a small and a large page."""
    certificate, key = self_signed(bench.folder("tls"))
    settings = 'outbound_allow = ["127.0.0.0/8", "::1/128"]'
    async with hosts(certificate, key) as (plain, secure):
        allowed = [plain, secure]
        flags = [f"--allow-host={host}" for host in allowed]
        async with myelin(bench, *flags, settings=settings, variables={"SSL_CERT_FILE": str(certificate)}) as server:
            client = server.client
            secret = {"name": "bench", "host": secure, "header": "Authorization", "value": "Bearer a-token-to-mask"}
            credential = (await client.call("POST", "/v1/credentials", secret))["id"]
            cases = [
                ("HTTP", f"http://{plain}", []),
                ("HTTPS", f"https://{secure}", []),
                ("HTTPS with a credential", f"https://{secure}", [credential]),
            ]
            proxied: list[list[Cell]] = []
            for name, origin, credentials in cases:
                session = await client.create_session(sandbox={"allow_hosts": allowed, "credentials": credentials})
                proxied.append([name, *await downloads(bench, client, session, origin, certificate)])
            fetched: list[list[Cell]] = []
            for kib in PAGE_KIB:
                url = f"https://{secure}/page/{kib}"
                times = [await fetch_ms(bench, client, allowed, url) for _ in range(2 * bench.options.rounds)]
                fetched.append([kib, median(times), max(times), server.process.peak_mib()])

    table(
        "Downloads through the sandbox's proxy",
        ["", "Direct, MiB/s", "Through it, MiB/s", "Empty reply direct, ms", "Added by it, ms"],
        proxied,
        f"Medians of `curl` on a new connection to a host on loopback, outside a sandbox and inside one. "
        f"The download is {bench.options.file_mib} MiB of random bytes.",
    )
    table(
        "`web_fetch`",
        ["HTML, KiB", "Median, ms", "Slowest, ms", "Server's peak so far, MiB"],
        fetched,
        "Over HTTPS on loopback, from the end of the model's reply to its next request.",
    )
