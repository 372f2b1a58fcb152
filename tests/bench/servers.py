"""Starts the servers under test, each with its own stores and folder, in front of the scripted model."""

import asyncio
import secrets
import shutil
import sys
import tempfile
from argparse import Namespace
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import ClientSession

from bench import processes
from bench.client import Client
from bench.clients import AegraClient, AgnoClient, AgnoQueueClient, MyelinClient
from bench.model import Call, Request, Script
from bench.processes import BINARIES, ROOT, Child, stopping, unused_port
from bench.report import now, require
from bench.tls import Tls

ADMIN_KEY = secrets.token_hex(32)
PEERS = Path(__file__).with_name("peers")
NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "LOG_LEVEL": "WARNING",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass
class Bench:
    """What every part is given."""

    options: Namespace
    http: ClientSession
    scratch: Path
    model_origin: str
    tls: Tls | None = None

    def folder(self, name: str) -> Path:
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.scratch))
        folder.chmod(0o755)
        return folder

    async def model_requests(self, script: Script) -> list[Request]:
        async with self.http.get(f"{self.model_origin}/requests/{script.name}") as reply:
            return [Request(**request) for request in await reply.json()]

    async def model_request(self, script: Script, index: int = 0, finished: bool = False) -> Request:
        """Waits for one of the script's requests to arrive, or to be answered in full. It asks only the model."""
        async with asyncio.timeout(60 + script.chunks * script.pause_ms / 1000):
            while not (found := (await self.model_requests(script))[index:]) or (finished and not found[0].ended):
                await asyncio.sleep(0.1)
        require(found[0].finished or not finished, "the model was hung up on")
        return found[0]

    async def calling(self, calls: Sequence[Call], chunks: int = 1) -> Script:
        """A script that makes these calls in one step, and then answers."""
        script = Script(chunks=chunks, steps=1, stamped=False)
        async with self.http.put(f"{self.model_origin}/calls/{script.name}", json=calls, raise_for_status=True):
            return script

    def configuration(self, settings: str = "") -> str:
        """`bench` has the default context window; `small` compacts often, which makes long histories quick to build.

        `vast` never compacts, and sees images.
        """
        upstream = f'api = "chat-completions"\nbase_url = "{self.model_origin}/v1"'
        return f"""{settings}
[[models]]
id = "bench"
{upstream}
[[models]]
id = "small"
{upstream}
context_window = 16000
[[models]]
id = "vast"
{upstream}
context_window = 100_000_000
vision = true
[[models]]
id = "scripted"
api = "scripted"
"""


@asynccontextmanager
async def scripted_model(scratch: Path, tls: Tls | None = None) -> AsyncIterator[str]:
    port = unused_port()
    command = [sys.executable, "-m", "bench.model", port, *([tls.identity] if tls else [])]
    with stopping(Child(command, scratch, {"PYTHONPATH": str(ROOT / "tests")})) as model:
        await model.listening(port)
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"


@dataclass
class Server[C: Client]:
    client: C
    port: int
    spawn: Callable[[], Child]
    stores: Sequence[Child] = ()
    process: Child = field(init=False)

    async def start(self) -> None:
        self.process = self.spawn()
        await self.process.listening(self.port)

    async def restart(self) -> float:
        """Milliseconds from starting the process, on stores that have their tables, to a created session."""
        self.process.stop()
        began = now()
        await self.start()
        await self.client.create_session()
        return now() - began

    def cpu_ms(self) -> float:
        return sum(child.cpu_ms() for child in [self.process, *self.stores])

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            await self.start()
            yield
        finally:
            self.process.stop()


@asynccontextmanager
async def myelin(
    bench: Bench, *flags: str, settings: str = "", live: bool = False, variables: Mapping[str, str] | None = None
) -> AsyncIterator[Server[MyelinClient]]:
    folder, port = bench.folder("myelin"), unused_port()
    (folder / "myelin.toml").write_text(bench.configuration(settings))
    command = [BINARIES / "myelin", "serve", "--port", port, "--data", "data", "--config", "myelin.toml", *flags]
    client = MyelinClient(bench.http, f"http://127.0.0.1:{port}")
    client.is_live = live
    server = Server(client, port, lambda: Child(command, folder, {"MYELIN_ADMIN_KEY": ADMIN_KEY, **(variables or {})}))
    async with server.running():
        await client.sign_in(ADMIN_KEY)
        yield server


@asynccontextmanager
async def peer(bench: Bench, name: str, durable: bool) -> AsyncIterator[Server[Client]]:
    """Agno or Aegra under uvicorn. `durable` is Agno's PostgreSQL job queue, or Aegra's Redis broker."""
    processes.install("peer-stores")
    programs = processes.python_environment(f"bench-{name}", f"tests/bench/peers/{name}.txt")
    folder, port, postgres_port, redis_port = bench.folder(name), unused_port(), unused_port(), unused_port()
    for source in PEERS.glob(f"{name}*"):
        shutil.copy(source, folder)
    database = f"bench@127.0.0.1:{postgres_port}/postgres"
    environment = NO_TELEMETRY | {"MODEL": f"{bench.model_origin}/v1"}
    origin = f"http://127.0.0.1:{port}"

    with ExitStack() as stack:
        stores = [stack.enter_context(stopping(processes.start_postgres(folder, postgres_port)))]
        await stores[0].listening(postgres_port)
        client: Client
        if name == "agno":
            app, client = "agno_app:app", (AgnoQueueClient if durable else AgnoClient)(bench.http, origin)
            environment |= {"POSTGRES": database, "DURABLE": str(durable).lower()}
        else:
            app, client = "aegra_api.main:app", AegraClient(bench.http, origin)
            environment |= {"DATABASE_URL": f"postgresql://{database}", "AEGRA_CONFIG": "aegra.json"}
            if durable:
                stores.append(stack.enter_context(stopping(processes.start_redis(folder, redis_port))))
                await stores[1].listening(redis_port)
                environment |= {"REDIS_BROKER_ENABLED": "true", "REDIS_URL": f"redis://127.0.0.1:{redis_port}"}

        command = [programs / "uvicorn", app, "--host", "127.0.0.1", "--port", port, "--no-access-log"]
        server = Server[Client](client, port, lambda: Child(command, folder, environment), stores)
        async with server.running():
            yield server
