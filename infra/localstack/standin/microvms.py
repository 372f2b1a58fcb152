"""Lambda MicroVMs: the control API, and for each VM an endpoint in front of the real guest under bubblewrap."""

import asyncio
import json
import secrets
import shutil
import sys
import tempfile
import time
import uuid
from contextlib import AsyncExitStack, suppress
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


class MicroVm:
    def __init__(self, request: Json, port: int) -> None:
        self.id = f"microvm-{uuid.uuid4()}"
        self.request = request
        self.state = "PENDING"
        self.tokens: dict[str, list[Json]] = {}
        self.link = Link()
        self._port = port
        self._started = time.time()
        self._machine = AsyncExitStack()

    async def start(self, cleanup: AsyncExitStack, guest: Path) -> None:
        """Returns while the VM is still pending. Its endpoint outlives it, to answer 502."""
        self._url = await listen(cleanup, self._serve)
        cleanup.push_async_callback(self.terminate)
        folder = self._machine.enter_context(tempfile.TemporaryDirectory(prefix="microvm-"))
        for name, text in _ETC.items():
            Path(folder, name).write_text(text)
        process = await asyncio.create_subprocess_exec(
            *_bubblewrap(guest, self._port, folder), env={"PATH": "/usr/local/bin:/usr/bin:/bin"}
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
        self._endpoint.break_websockets()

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
            "maximumDurationInSeconds": self.request.get("maximumDurationInSeconds", 28800),
            "startedAt": self._started,
        }

    async def _serve(self, request: web.Request) -> web.StreamResponse:
        port = int(request.headers.get("X-aws-proxy-port", 8080))
        if {"port": port} not in self.tokens.get(request.headers.get("X-aws-proxy-auth", ""), []):
            raise web.HTTPForbidden
        if self.state == "SUSPENDED" and self.request["idlePolicy"]["autoResumeEnabled"]:
            self.state = "RUNNING"
        if self.state != "RUNNING" or port != self._port:
            raise web.HTTPBadGateway
        return await self._endpoint.forward(request)


class MicroVms:
    def __init__(self, cleanup: AsyncExitStack, guest: Path, image_arn: str, port: int) -> None:
        self._cleanup = cleanup
        self._guest = guest
        self._port = port
        self.image_arn = image_arn
        self.machines: dict[str, MicroVm] = {}
        self.refusals: list[str] = []
        """The errors that the next launches get."""
        self._rates: dict[str, float] = {}

    def hold_links(self, rates: dict[str, float]) -> None:
        """Gives `Link.hold` these arguments for every VM, present and future."""
        self._rates = rates
        for machine in self.machines.values():
            machine.link.hold(**rates)

    async def control(self, call: Call) -> web.Response:
        request = json.loads(call.body or b"{}")
        if call.path.endswith("/microvms"):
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
            or request.get("maximumDurationInSeconds", 1) > 28800
            or request.get("idlePolicy", {}).get("maxIdleDurationSeconds", 60) < 60
        ):
            return _error("ValidationException", "A parameter is out of range.")
        # A token answers with its first VM for ever, even once that has ended.
        for machine in self.machines.values():
            if machine.request["clientToken"] == request["clientToken"]:
                if machine.request != request:
                    return _error("ConflictException", "The client token was used with other parameters.")
                return web.json_response(machine.describe())
        machine = MicroVm(request, self._port)
        machine.link.hold(**self._rates)
        await machine.start(self._cleanup, self._guest)
        self.machines[machine.id] = machine
        return web.json_response(machine.describe())
