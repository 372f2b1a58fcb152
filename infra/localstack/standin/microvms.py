"""Lambda MicroVMs: the control API, and for each VM an endpoint in front of the real guest under bubblewrap."""

import asyncio
import json
import math
import secrets
import shutil
import ssl
import sys
import tempfile
import time
import uuid
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web

from standin import Json
from standin.endpoint import Endpoint
from standin.link import Link
from standin.listen import listen
from standin.policy import Call
from standin.services import stop

_HOOKS = "http://guest/aws/lambda-microvms/runtime/v1"
_LONGEST_LIFE_SECONDS = 8 * 3600
_RESUME_SECONDS = 1
# AWS allows 40 requests a second to a VM of 2 GB. The smaller sizes are taken to be in proportion.
_REQUESTS_PER_SECOND_PER_GB = 20
_STATUS = {
    "ValidationException": 400,
    "ServiceQuotaExceededException": 402,
    "ResourceNotFoundException": 404,
    "ConflictException": 409,
    "ThrottlingException": 429,
    "InsufficientCapacityException": 500,
}
# What programs need of the image's /etc.
_ETC = {
    "passwd": "root:x:0:0:root:/root:/bin/bash\nagent:x:1000:1000:Agent:/home/agent:/bin/sh\n",
    "group": "root:x:0:\nagent:x:1000:\n",
    "hosts": "127.0.0.1 localhost\n::1 localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def _error(code: str, message: str) -> web.Response:
    return web.json_response({"message": message}, status=_STATUS[code], headers={"x-amzn-ErrorType": code})


def _bubblewrap(guest: Path, port: int, folder: str) -> list[str]:
    """A fresh disk, an unprivileged user, and no network but its own loopback."""
    python = Path(sys.executable).resolve()
    system = ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ssl/certs", str(python.parents[1])]
    return [
        shutil.which("bwrap") or "bwrap",
        *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000", "--die-with-parent", "--new-session"),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/workspace", "--chdir", "/workspace"),
        *(argument for path in system for argument in ("--ro-bind-try", path, path)),
        *(argument for name in _ETC for argument in ("--ro-bind", f"{folder}/{name}", f"/etc/{name}")),
        *("--ro-bind", str(guest), "/opt/guest", "--bind", folder, "/run/vm"),
        *("--ro-bind", str(Path(__file__).with_name("relay.py")), "/opt/relay.py"),
        *(str(python), "-I", "/opt/relay.py", "/run/vm/socket", str(port), "/opt/guest"),
    ]


@dataclass(frozen=True)
class Image:
    arn: str
    guest: Path
    port: int
    memory_mib: int


class Clock:
    """The time by which VMs idle and age. Tests put it forward."""

    def __init__(self) -> None:
        self.ahead = 0.0

    def now(self) -> float:
        return time.monotonic() + self.ahead


class MicroVm:
    def __init__(self, request: Json, image: Image, clock: Clock) -> None:
        self.id = f"microvm-{uuid.uuid4()}"
        self.request = request
        self.state = "PENDING"
        self.tokens: dict[str, list[Json]] = {}
        self.link = Link(_REQUESTS_PER_SECOND_PER_GB * image.memory_mib // 1024)
        self._image = image
        self._clock = clock
        self._started = time.time()
        self._life = request.get("maximumDurationInSeconds", _LONGEST_LIFE_SECONDS)
        self._ends_at = clock.now() + self._life
        self._last_request = self._suspended_at = clock.now()
        self._resumed_at: float | None = None
        self._machine = AsyncExitStack()

    async def start(self, cleanup: AsyncExitStack, tls: ssl.SSLContext | None) -> None:
        """Returns while the VM is still pending. Its endpoint outlives it, to answer 502."""
        self._url = await listen(cleanup, self._serve, tls=tls)
        cleanup.push_async_callback(self.terminate)
        folder = self._machine.enter_context(tempfile.TemporaryDirectory(prefix="microvm-"))
        for name, text in _ETC.items():
            Path(folder, name).write_text(text)
        process = await asyncio.create_subprocess_exec(
            *_bubblewrap(self._image.guest, self._image.port, folder), env={"PATH": "/usr/local/bin:/usr/bin:/bin"}
        )
        self._machine.push_async_callback(stop, process)
        connector = aiohttp.UnixConnector(f"{folder}/socket")
        self._http = await self._machine.enter_async_context(
            aiohttp.ClientSession(connector=connector, auto_decompress=False, timeout=aiohttp.ClientTimeout())
        )
        self._endpoint = Endpoint(self._http, self.link)
        self._machine.callback(asyncio.create_task(self._boot(process)).cancel)

    async def _boot(self, process: asyncio.subprocess.Process) -> None:
        while process.returncode is None and not await self._hook("ready", None):
            await asyncio.sleep(0.05)
        payload = {"microvmId": self.id, "runHookPayload": self.request.get("runHookPayload")}
        if await self._hook("run", payload):
            self.state = "RUNNING"
            await process.wait()
        self.state = "TERMINATED"

    async def _hook(self, name: str, body: Json | None) -> bool:
        with suppress(aiohttp.ClientError):
            async with self._http.post(f"{_HOOKS}/{name}", json=body) as response:
                return bool(response.status == 200)
        return False

    def suspend(self) -> None:
        """Its processes run on, but no WebSocket lasts."""
        self.state = "SUSPENDED"
        self._suspended_at = self._clock.now()
        self._resumed_at = None
        self._endpoint.break_websockets()

    async def catch_up(self) -> None:
        """Does what has fallen due. Only a request's arrival counts as traffic, so a silent command is idle."""
        now, policy = self._clock.now(), self.request.get("idlePolicy", {})
        if self.state == "SUSPENDED" and self._resumed_at is not None and now >= self._resumed_at:
            self.state = "RUNNING"
        idle_at = self._last_request + policy.get("maxIdleDurationSeconds", math.inf)
        if self.state == "RUNNING" and now >= idle_at:
            self.suspend()
            self._suspended_at = idle_at
        is_forgotten = now >= self._suspended_at + policy.get("suspendedDurationSeconds", math.inf)
        if now >= self._ends_at or (self.state == "SUSPENDED" and self._resumed_at is None and is_forgotten):
            await self.terminate()

    async def terminate(self) -> None:
        self.state = "TERMINATED"
        await self._machine.aclose()

    def describe(self) -> Json:
        echoed = ("idlePolicy", "executionRoleArn", "ingressNetworkConnectors", "egressNetworkConnectors")
        return {key: self.request[key] for key in echoed if key in self.request} | {
            "microvmId": self.id,
            "state": self.state,
            "endpoint": self._url,
            "imageArn": self.request["imageIdentifier"],
            "imageVersion": "1.0",
            "maximumDurationInSeconds": self._life,
            "startedAt": self._started,
        }

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        port = int(request.headers.get("X-aws-proxy-port", 8080))
        if {"port": port} not in self.tokens.get(request.headers.get("X-aws-proxy-auth", ""), []):
            raise web.HTTPForbidden
        await self.catch_up()
        self._last_request = self._clock.now()
        if self.state == "SUSPENDED" and self.request["idlePolicy"]["autoResumeEnabled"]:
            self._resumed_at = self._resumed_at or self._last_request + _RESUME_SECONDS
        if self.state != "RUNNING" or port != self._image.port:
            raise web.HTTPBadGateway
        return await self._endpoint.forward(request)


class MicroVms:
    def __init__(self, cleanup: AsyncExitStack, image: Image, tls: ssl.SSLContext | None) -> None:
        self._cleanup = cleanup
        self._tls = tls
        self._launching = asyncio.Lock()
        self.image = image
        self.clock = Clock()
        self.quota_mib = math.inf
        """For running and suspended VMs together."""
        self.over_quota = 0
        """How many launches it has refused."""
        self.machines: dict[str, MicroVm] = {}
        self.refusals: list[str] = []
        """The errors that the next launches get."""
        self._rates: Json = {}

    async def catch_up(self) -> None:
        for machine in self._alive():
            await machine.catch_up()

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self.catch_up()

    def _alive(self) -> list[MicroVm]:
        return [machine for machine in self.machines.values() if machine.state != "TERMINATED"]

    def hold_links(self, rates: Json) -> None:
        """Gives `Link.hold` these arguments for every VM, present and future."""
        self._rates = rates
        for machine in self.machines.values():
            machine.link.hold(**rates)

    async def control(self, call: Call) -> web.Response:
        request = json.loads(call.body or b"{}")
        if call.path.endswith("/microvms"):
            async with self._launching:
                return await self._run(request)
        machine = self.machines.get(call.path.split("/")[3])
        if machine is None:
            return _error("ResourceNotFoundException", "No such MicroVM.")
        if call.method == "GET":
            return web.json_response(machine.describe())
        if call.method == "DELETE":
            await machine.terminate()
            return web.json_response({})
        if machine.state == "TERMINATED":
            return _error("ConflictException", "The MicroVM is terminated.")
        if not 1 <= request["expirationInMinutes"] <= 60:
            return _error("ValidationException", "expirationInMinutes must be 1 to 60.")
        token = secrets.token_urlsafe()
        machine.tokens[token] = request["allowedPorts"]
        return web.json_response({"authToken": {"X-aws-proxy-auth": token}})

    async def _run(self, request: Json) -> web.Response:
        if self.refusals:
            return _error(self.refusals.pop(0), "The launch was refused.")
        if (
            len(request.get("runHookPayload", "")) > 4096
            or len(request["clientToken"]) > 128
            or request.get("maximumDurationInSeconds", 1) > _LONGEST_LIFE_SECONDS
            or request.get("idlePolicy", {}).get("maxIdleDurationSeconds", 60) < 60
        ):
            return _error("ValidationException", "A parameter is out of range.")
        # A token answers with its first VM for ever, even once that has ended.
        for machine in self.machines.values():
            if machine.request["clientToken"] == request["clientToken"]:
                if machine.request != request:
                    return _error("ConflictException", "The client token was used with other parameters.")
                return web.json_response(machine.describe())
        if (len(self._alive()) + 1) * self.image.memory_mib > self.quota_mib:
            self.over_quota += 1
            return _error("ServiceQuotaExceededException", "The account's MicroVM memory is used up.")
        machine = MicroVm(request, self.image, self.clock)
        machine.link.hold(**self._rates)
        await machine.start(self._cleanup, self._tls)
        self.machines[machine.id] = machine
        return web.json_response(machine.describe())
