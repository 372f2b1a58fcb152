"""Lambda: a pool of processes for each function, and the Runtime API that they poll."""

import asyncio
import json
import math
import re
import secrets
import shutil
import signal
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from aiohttp import web

from standin import ACCOUNT, REGION, Json
from standin.cpu import CpuShare
from standin.journal import Journal
from standin.listen import listen

MAX_PAYLOAD = 6 * 2**20
IDLE_SECONDS = 120
# How long an event waits for a process that has replied, but has not asked for the next one.
LINGER_SECONDS = 0.25
# How far a streamed reply may run ahead of its caller before the function's writes block.
UNREAD_CHUNKS = 16


class InvocationError(Exception):
    """The function failed, died, timed out or was throttled."""


class PayloadTooLarge(InvocationError):
    pass


class OverQuota(InvocationError):
    """The account has as many invocations under way as it may."""


class Invocation:
    """An event on its way to a process, and the reply as it comes back. Nothing stops it if the caller leaves."""

    def __init__(self, event: bytes) -> None:
        self.id = str(uuid.uuid4())
        self.event = event
        self.began: float | None = None
        self.streamed = False
        """Known once the first chunk has arrived."""
        self.output: asyncio.Queue[bytes | InvocationError | None] = asyncio.Queue()
        self.connection: asyncio.Transport | None = None
        """The one on which the function is writing its reply."""
        self._abandoned = False
        self._moved = asyncio.Event()

    async def write(self, chunk: bytes) -> None:
        if not self._abandoned:
            self.output.put_nowait(chunk)
        while self.streamed and self.output.qsize() > UNREAD_CHUNKS and not self._abandoned:
            self._moved.clear()
            await self._moved.wait()

    def abandon(self) -> None:
        """The caller reads no more, so the rest of the reply is dropped."""
        self._abandoned = True
        self._moved.set()

    async def chunks(self) -> AsyncIterator[bytes]:
        while (item := await self.output.get()) is not None:
            self._moved.set()
            if isinstance(item, InvocationError):
                raise item
            yield item

    async def result(self) -> bytes:
        return b"".join([chunk async for chunk in self.chunks()])


class Instance:
    """An execution environment: one process, one invocation at a time, and frozen between them."""

    def __init__(self, function: "Function") -> None:
        self.function = function
        self.id = secrets.token_hex(12)
        self.process: asyncio.subprocess.Process | None = None
        self.invocation: Invocation | None = None
        self.assigned = asyncio.Event()
        self.warm = False
        self.is_asking = False
        self.retired = False
        self.lingering_since: float | None = None
        """When its reply ended, if it has run on since without asking for the next event."""
        self._timer: asyncio.TimerHandle | None = None
        self._cpu: CpuShare | None = None
        self._born = time.time()
        self._init_seconds = 0.0
        """Until its first invocation has reported them."""
        self.life = asyncio.create_task(self._live())

    @property
    def is_free(self) -> bool:
        overdue = self.lingering_since is not None and time.monotonic() - self.lingering_since >= LINGER_SECONDS
        return self.invocation is None and not overdue

    async def _live(self) -> None:
        function, runtime = self.function, self.function.runtime
        scratch = runtime.folder / "tmp" / self.id
        scratch.mkdir(parents=True)
        variables = function.variables | {
            "AWS_LAMBDA_RUNTIME_API": f"{runtime.url}/{self.id}",
            "AWS_LAMBDA_FUNCTION_NAME": function.name,
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory),
            "TMPDIR": str(scratch),
        }
        runtime.instances[self.id] = self
        try:
            self._cpu = CpuShare(runtime.cgroup / f"myelin-{self.id}") if runtime.cgroup else None
            command = self._cpu.joining(function.binary) if self._cpu else [function.binary]
            with runtime.log.open("ab") as log:
                self.process = await asyncio.create_subprocess_exec(
                    *command, env=variables, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log
                )
            if self.retired:
                self.signal(signal.SIGKILL)
            ending = f"exited with status {await self.process.wait()}"
        except OSError as error:
            ending = f"did not start: {error}"
        if self._cpu:
            with suppress(OSError):  # A sandbox that it started may still be ending.
                self._cpu.remove()
        self.retired = True
        del runtime.instances[self.id]
        function.instances.remove(self)
        if self.invocation and self.warm and self.invocation.began is None:
            function.assign(self.invocation)
        elif self.invocation:
            self.finish(InvocationError(f"{function.name} {ending}"))
        await asyncio.to_thread(shutil.rmtree, scratch, ignore_errors=True)

    def signal(self, number: signal.Signals) -> None:
        if self.process:
            with suppress(ProcessLookupError):
                self.process.send_signal(number)

    def kill(self) -> None:
        self.retired = True
        self.signal(signal.SIGKILL)

    def _kill_after(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, self.kill)

    def _end_init(self) -> None:
        self.warm = True
        self._init_seconds = time.time() - self._born
        if self._cpu:
            self._cpu.throttle(self.function.memory)

    async def next(self) -> Invocation:
        if not self.warm:
            self._end_init()
        if self.invocation and self.invocation.began:
            self.finish(InvocationError(f"{self.function.name} asked for the next event before its reply had ended"))
        self.rest()
        if not self.assigned.is_set():
            self.signal(signal.SIGSTOP)
            self.is_asking = True
            await self.assigned.wait()
            self.is_asking = False
        self.assigned.clear()
        assert self.invocation
        if not self.retired:
            self.invocation.began = time.time()
        self._kill_after(self.function.timeout)
        return self.invocation

    def _check_memory(self) -> None:
        """Leaves out the binary's own pages, which are far more in a debug build. Needs Linux's /proc."""
        function, journal = self.function, self.function.runtime.journal
        with suppress(OSError, KeyError):
            status = Path(f"/proc/{self.process and self.process.pid}/status").read_text()
            kib = dict(re.findall(r"(\w+):\s+(\d+) kB", status))
            peak = (int(kib["VmHWM"]) - int(kib["RssFile"])) // 1024
            journal.peak_mib[function.name] = max(peak, journal.peak_mib[function.name])
            if peak > function.memory:
                journal.fault(f"{function.name} used more than its {function.memory} MB")

    def finish(self, error: InvocationError | None = None) -> None:
        invocation, self.invocation = self.invocation, None
        if invocation is None:
            return
        invocation.output.put_nowait(error)
        self._check_memory()
        self.function.runtime.journal.trace(
            "invocation",
            function=self.function.name,
            memory_mb=self.function.memory,
            seconds=time.time() - (invocation.began or time.time()),
            init_seconds=self._init_seconds,
        )
        self._init_seconds = 0
        self.lingering_since = time.monotonic()

    def rest(self) -> None:
        """Until this, a process that has replied still runs against its invocation's timeout."""
        self.lingering_since = None
        self._kill_after(0 if self.retired else IDLE_SECONDS)


class Function:
    def __init__(self, runtime: "Runtime", properties: Json, binaries: Path, variables: dict[str, str]) -> None:
        self.runtime = runtime
        self.binary = binaries / properties["Code"]["S3Key"]
        self.name = self.binary.name.removeprefix("myelin-")
        self.memory = int(properties["MemorySize"])
        self.timeout = properties["Timeout"]
        self.reserved = int(properties.get("ReservedConcurrentExecutions", 1000))
        self.variables = properties["Environment"]["Variables"] | variables
        self.instances: list[Instance] = []
        self.invocations = 0
        self.broken_replies = 0
        self.freezes_after_reply = False
        """Freezes a process as its reply's body ends, without waiting for it to ask for the next event."""
        self.breaks_with_client = False
        """Breaks the connection that carries a streamed reply when its client leaves."""

    def concurrency(self) -> int:
        return sum(not instance.is_free for instance in self.instances)

    def invoke(self, event: Json) -> Invocation:
        invocation = Invocation(json.dumps(event).encode())
        if len(invocation.event) > MAX_PAYLOAD:
            raise PayloadTooLarge(f"the event for {self.name} is over 6 MiB")
        if self.concurrency() >= self.reserved:
            raise InvocationError(f"{self.name} is at its reserved concurrency")
        if sum(function.concurrency() for function in self.runtime.functions.values()) >= self.runtime.quota:
            self.runtime.over_quota += 1
            raise OverQuota(f"the account's concurrency has no room for {self.name}")
        self.invocations += 1
        self.assign(invocation)
        return invocation

    def assign(self, invocation: Invocation) -> None:
        instance = next((each for each in self.instances if each.is_free and not each.retired), None)
        if instance is None:
            instance = Instance(self)
            self.instances.append(instance)
        instance.invocation = invocation
        instance.assigned.set()
        instance.signal(signal.SIGCONT)
        if instance.warm and not instance.is_asking:
            asyncio.get_running_loop().call_later(LINGER_SECONDS, self._reassign_untaken, instance, invocation)

    def _reassign_untaken(self, instance: Instance, invocation: Invocation) -> None:
        """Lambda gives an event only to a process that asks for one."""
        if instance.invocation is invocation and invocation.began is None and not instance.retired:
            instance.invocation = None
            instance.assigned.clear()
            instance.lingering_since = time.monotonic() - LINGER_SECONDS
            self.assign(invocation)

    def break_reply(self, invocation: Invocation) -> None:
        if invocation.connection:
            invocation.connection.abort()
            invocation.connection = None
            self.broken_replies += 1

    async def kill(self) -> None:
        instances = list(self.instances)
        for instance in instances:
            instance.kill()
        await asyncio.gather(*(instance.life for instance in instances))

    def recycle(self) -> None:
        """As after a deployment: running invocations finish, and every later one gets a new process."""
        for instance in self.instances:
            if instance.invocation is None and instance.lingering_since is None:
                instance.kill()
            elif instance.invocation is None or instance.invocation.began:
                instance.retired = True


class Runtime:
    url: str

    def __init__(self, folder: Path, journal: Journal, cgroup: Path | None) -> None:
        self.folder = folder
        self.cgroup = cgroup
        """Where each process gets a group with its share of a CPU."""
        self.quota = math.inf
        """The account's concurrency, none of which is set aside for a reservation."""
        self.over_quota = 0
        """How many invocations it has refused."""
        self.log = folder / "functions.log"
        self.journal = journal
        self.functions: dict[str, Function] = {}
        """By logical id."""
        self.instances: dict[str, Instance] = {}

    async def start(self, cleanup: AsyncExitStack) -> None:
        self.log.touch()
        prefix = "/{instance}/2018-06-01/runtime"
        routes = [
            web.get(prefix + "/invocation/next", self._next),
            web.post(prefix + "/invocation/{id}/response", self._response),
            web.post(prefix + "/invocation/{id}/error", self._error),
            web.post(prefix + "/init/error", self._error),
        ]
        self.url = await listen(cleanup, routes)
        cleanup.push_async_callback(self._stop)

    def named(self, name: str) -> Function:
        return next(function for function in self.functions.values() if function.name == name)

    async def _stop(self) -> None:
        while self.instances:
            await asyncio.gather(*(function.kill() for function in self.functions.values()))

    def _caller(self, request: web.Request) -> Instance:
        if instance := self.instances.get(request.match_info["instance"]):
            return instance
        raise web.HTTPForbidden

    async def _next(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        waiting = asyncio.create_task(instance.next())
        await asyncio.wait([waiting, instance.life], return_when=asyncio.FIRST_COMPLETED)
        if waiting.cancel():
            raise web.HTTPGone
        invocation, function = waiting.result(), instance.function
        headers = {
            "Lambda-Runtime-Aws-Request-Id": invocation.id,
            "Lambda-Runtime-Deadline-Ms": str(int((time.time() + function.timeout) * 1000)),
            "Lambda-Runtime-Invoked-Function-Arn": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{function.name}",
            "Lambda-Runtime-Trace-Id": f"Root=1-{int(time.time()):x}-{secrets.token_hex(12)};Sampled=0",
        }
        return web.Response(body=invocation.event, headers=headers, content_type="application/json")

    async def _response(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        invocation = instance.invocation
        if invocation is None:
            raise web.HTTPBadRequest
        invocation.streamed = request.headers.get("Lambda-Runtime-Function-Response-Mode") == "streaming"
        if not invocation.streamed and (request.content_length or 0) > MAX_PAYLOAD:
            self.journal.fault(f"{instance.function.name} returned a buffered reply over 6 MiB")
            instance.finish(InvocationError("the reply is over 6 MiB"))
            raise web.HTTPRequestEntityTooLarge(MAX_PAYLOAD, request.content_length or 0)
        invocation.connection = request.transport
        # After a broken connection, the invocation lasts until the process dies or asks for the next event.
        with suppress(ConnectionError):
            async for chunk in request.content.iter_any():
                await invocation.write(chunk)
            invocation.connection = None
            if instance.invocation is invocation:
                instance.finish()
                if instance.function.freezes_after_reply:
                    instance.signal(signal.SIGSTOP)
                    instance.rest()
        return web.Response(status=202)

    async def _error(self, request: web.Request) -> web.Response:
        instance = self._caller(request)
        instance.finish(InvocationError(f"{instance.function.name} failed: {await request.text()}"))
        return web.Response(status=202)
