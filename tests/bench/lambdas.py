"""The function binaries as `make localstack` runs them, with a record of everything that AWS would bill."""

import asyncio
import json
import sqlite3
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import cache
from pathlib import Path
from typing import Any

from bench.capacity import Json, Meter
from bench.clients import MyelinClient
from bench.processes import BINARIES, ROOT, Child, python_environment, stopping
from bench.servers import Bench

RUN = ROOT / "infra/localstack/run.py"
# What a call to a store is taken to cost on AWS.
STORE_DELAY_MS = 5


class Lambdas:
    def __init__(self, client: MyelinClient, control_url: str, data: Path, template: Json) -> None:
        self.client = client
        self._control_url = control_url
        self._data = data
        self._template = template
        self._meter = Meter(*self.resources("AWS::DynamoDB::Table"))
        self._traced = 0
        self._queued: set[str] = set()
        self._consumed: set[str] = set()

    def resources(self, kind: str) -> list[Json]:
        """The properties of the template's resources of one type, with no parameter set but by `--parameter`."""
        return [resource["Properties"] for resource in self._template.values() if resource["Type"] == kind]

    def kinds(self) -> set[str]:
        return {resource["Type"] for resource in self._template.values()}

    def functions(self) -> dict[str, Json]:
        functions = self.resources("AWS::Lambda::Function")
        return {function["Code"]["S3Key"].removeprefix("myelin-"): function for function in functions}

    async def control(self, method: str, path: str, body: object = None) -> Any:
        async with self.client.http.request(method, self._control_url + path, json=body) as reply:
            reply.raise_for_status()
            return await reply.json(content_type=None)

    async def delay(self, milliseconds: int) -> None:
        """Adds this to every call that a function makes to an AWS service."""
        await self.control("PUT", "/faults", {"delay_ms": milliseconds})

    async def change(self, function: str, **settings: object) -> None:
        """Such as its `memory`. Its next invocation gets a new process."""
        await self.control("PATCH", f"/functions/{function}", settings)

    async def processes(self, function: str) -> dict[int, bool]:
        """The id of each of a function's processes, and whether it is in an invocation."""
        found = (await self.control("GET", f"/functions/{function}"))["processes"]
        return {process["pid"]: process["busy"] for process in found}

    async def is_busy(self) -> bool:
        return any([any((await self.processes(function)).values()) for function in self.functions()])

    async def idle(self) -> None:
        """Waits until no function is in an invocation."""
        async with asyncio.timeout(60):
            while await self.is_busy():
                await asyncio.sleep(0.01)

    async def settled(self) -> list[Json]:
        """The records, once every queue message has been consumed, delayed ones included, and nothing runs."""
        records = []
        async with asyncio.timeout(60):
            while True:
                await self.idle()
                records += self.records()
                if self._queued <= self._consumed:
                    return records
                await asyncio.sleep(0.25)

    def load_table(self, database: Path) -> None:
        """Replaces the table with a server's. Its objects do not come along, so this serves only to meter lists."""
        own = self._data / "dynamodb" / database.name
        with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(own)) as target:
            source.backup(target)

    def logged_bytes(self) -> int:
        return (self._data / "functions.log").stat().st_size

    def records(self) -> list[Json]:
        """The requests, invocations and calls since it was last asked.

        DynamoDB's have `reads` and `writes`, and the `key` of their item, which is empty unless they name just one.
        `sets_lease` marks those that claim, renew or end a lease.
        """
        with (self._data / "trace").open("rb") as trace:
            trace.seek(self._traced)
            lines = [line for line in trace if line.endswith(b"\n")]
        self._traced += sum(map(len, lines))
        records = [json.loads(line) for line in lines]
        for record in records:
            if record.get("service") == "dynamodb":
                record["key"] = {name: value["S"] for name, value in record["request"].get("Key", {}).items()}
                record["sets_lease"] = record["status"] == 200 and "lease_until =" in str(record["request"])
                charged = self._meter.charge(record["operation"], record.pop("request"), record.pop("response"))
                record["reads"], record["writes"] = charged
            elif record.get("service") == "sqs":
                self._track_messages(record)
        return records

    def _track_messages(self, call: Json) -> None:
        match call["operation"]:
            case "SendMessage" if call["status"] == 200:
                self._queued.add(call["response"]["MessageId"])
            case "SendMessageBatch":
                self._queued.update(sent["MessageId"] for sent in call["response"].get("Successful", []))
            case "DeleteMessageBatch":
                # The stand-in's poller names each entry after its message.
                self._consumed.update(entry["Id"] for entry in call["request"]["Entries"])


@cache
def described(python: Path, *flags: str) -> Json:
    return json.loads(subprocess.check_output([python, RUN, "--describe", *flags]))


@asynccontextmanager
async def lambdas(
    bench: Bench,
    *parameters: str,
    trace: bool = True,
    binaries: Path = BINARIES,
    microvms: bool = False,
    cpu_shares: bool = False,
) -> AsyncIterator[Lambdas]:
    """`parameters` are the template's, as NAME=VALUE. The stores speak TLS if the model does."""
    python = python_environment("localstack", "infra/localstack/requirements.txt") / "python"
    chosen = [f"--parameter={parameter}" for parameter in bench.options.parameter]
    template = described(python, *chosen)
    data = bench.folder("localstack")
    (data / "myelin.toml").write_text(bench.configuration())
    command = [python, RUN, "--port=0", f"--data={data}", "--config=myelin.toml", *["--trace=trace"] * trace]
    command += [f"--parameter={parameter}" for parameter in parameters] + ["--sandbox=microvm"] * microvms
    command += chosen + [f"--cgroup={bench.options.cgroup}"] * cpu_shares
    variables = {"MYELIN_BIN_DIR": str(binaries)}
    if bench.tls:
        command.append(f"--tls={bench.tls.identity}")
        variables["SSL_CERT_FILE"] = str(bench.tls.roots)
    with stopping(Child(command, data, variables)) as process:
        await process.printed("Myelin is listening")
        details = json.loads((data / "server.json").read_bytes())
        client = MyelinClient(bench.http, details["api"].removesuffix("/v1"))
        await client.sign_in(details["admin_key"])
        yield Lambdas(client, details["control_url"], data, template)
