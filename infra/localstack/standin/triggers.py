"""SQS event source mappings and schedules."""

import asyncio
import json
import sys
from itertools import batched

from standin import Json, payloads
from standin.proxy import Proxy
from standin.runtime import Function, InvocationError, OverQuota


class QueueMapping:
    """Polls with the function's own role, as Lambda does. A failed message waits out its visibility timeout."""

    def __init__(self, properties: Json, queue_url: str, function: Function, proxy: Proxy) -> None:
        self._properties = properties
        self._queue_url = queue_url
        self._function = function
        self._proxy = proxy

    async def run(self) -> None:
        batch_size = self._properties.get("BatchSize", 10)
        concurrency = int(self._properties.get("ScalingConfig", {}).get("MaximumConcurrency", 1000))
        running: set[asyncio.Task[None]] = set()
        while True:
            while len(running) >= concurrency:
                await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            received = await self._sqs(
                "ReceiveMessage",
                MaxNumberOfMessages=min(10, batch_size * (concurrency - len(running))),
                WaitTimeSeconds=20,
                MessageSystemAttributeNames=["All"],
            )
            for batch in batched(received.get("Messages", []), batch_size, strict=False):
                task = asyncio.create_task(self._deliver(list(batch)))
                running.add(task)
                task.add_done_callback(running.discard)

    async def _deliver(self, messages: list[Json]) -> None:
        try:
            output = await self._invoke(payloads.sqs(messages, self._properties["EventSourceArn"]))
        except InvocationError as error:
            print(error, file=sys.stderr)
            return
        failed = set()
        if "ReportBatchItemFailures" in self._properties.get("FunctionResponseTypes", []):
            failed = {item["itemIdentifier"] for item in (json.loads(output) or {}).get("batchItemFailures", [])}
        done = [
            {"Id": message["MessageId"], "ReceiptHandle": message["ReceiptHandle"]}
            for message in messages
            if message["MessageId"] not in failed
        ]
        if done:
            await self._sqs("DeleteMessageBatch", Entries=done)

    async def _invoke(self, event: Json) -> bytes:
        """Lambda backs off when the account throttles it, and tries the same batch again."""
        while True:
            try:
                return await self._function.invoke(event).result()
            except OverQuota:
                await asyncio.sleep(1)

    async def _sqs(self, operation: str, **request: object) -> Json:
        while True:
            reply = await self._proxy.sqs(self._function.name, operation, {"QueueUrl": self._queue_url} | request)
            if reply is not None:
                return reply
            await asyncio.sleep(1)


async def run_schedule(rule: str, properties: Json, function: Function) -> None:
    count, unit = properties["ScheduleExpression"].removeprefix("rate(").removesuffix(")").split()
    seconds = int(count) * {"minute": 60, "hour": 3600, "day": 86400}[unit.removesuffix("s")]
    while True:
        await asyncio.sleep(seconds)
        try:
            await function.invoke(payloads.schedule(rule)).result()
        except InvocationError as error:
            print(error, file=sys.stderr)
