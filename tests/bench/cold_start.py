"""Each function binary from the start of its process to its first reply."""

import json
import uuid

import psutil

from bench.client import Turn
from bench.growth import Operations
from bench.lambdas import Lambdas, lambdas
from bench.model import Script
from bench.processes import MIB
from bench.report import Cell, median, require, table, timed, verdict
from bench.servers import Bench


async def first_requests(stack: Lambdas) -> Operations:
    """Something for each function to do. All but the console must read the table for it, and none runs a turn."""
    client = stack.client
    turn = Turn(await client.create_session(), Script(chunks=1), idempotency_key="cold-start")
    await client.run(turn)

    async def ring(function: str, **bell: object) -> None:
        record = {"messageId": "bench", "body": json.dumps({"project": client.project, **bell})}
        reply = await stack.control("POST", f"/functions/{function}/invoke", {"Records": [record]})
        require(not reply["batchItemFailures"], f"{function} failed its message")

    async def send_again() -> None:
        again = Turn(turn.session, turn.script, idempotency_key=turn.idempotency_key)
        await client.live().run(again)
        again.require_intact()

    unknown = uuid.uuid4().hex
    return {
        "sessions": lambda: client.call("GET", f"/v1/sessions/{turn.session}"),
        "history": lambda: client.call("GET", f"/v1/sessions/{turn.session}/events"),
        "stream": lambda: client.call("GET", f"/v1/sessions/{turn.session}/events/stream"),
        "live": send_again,
        "resources": lambda: client.call("GET", "/v1/files"),
        "adapters": lambda: client.call("GET", f"/ai-sdk/chat/{turn.session}/messages"),
        "admin": lambda: client.call("GET", f"/v1/admin/projects/{client.project}", headers=client.admin),
        "jobs": lambda: client.job("list_agent_sessions", limit=20),
        "console": lambda: client.call("GET", "/console/"),
        "worker": lambda: ring("worker", kind="turn", session=turn.session, turn=turn.id),
        "watchdog": lambda: ring("watchdog", kind="watchdog", session=turn.session, turn=turn.id),
        "webhooks": lambda: ring("webhooks", kind="webhook", webhook=f"wh_{unknown}", delivery=f"dlv_{unknown}"),
        "sweeper": lambda: stack.control("POST", "/functions/sweeper/invoke", {}),
    }


async def cold_start(bench: Bench) -> None:
    """Each Lambda function from process start to first reply, and its memory."""
    rows: list[list[Cell]] = []
    async with lambdas(bench, trace=False) as stack:
        requests = await first_requests(stack)
        for name in stack.functions():
            cold, warm = [], []
            for _ in range(2 * bench.options.rounds):
                await stack.control("POST", f"/functions/{name}/kill")
                cold.append(await timed(requests[name]()))
                await stack.idle()
                warm.append(await timed(requests[name]()))
            processes = (await stack.control("GET", f"/functions/{name}"))["processes"]
            resident = max(psutil.Process(process["pid"]).memory_info().rss for process in processes) / MIB
            rows.append([name, median(cold), median(warm), resident, verdict(median(cold) < 30 and resident < 30)])
    table(
        "Cold starts",
        ["Function", "Start to first reply, ms", "Next reply, ms", "Resident, MiB", "Under 30 ms and 30 MiB"],
        rows,
        "Timed from outside, so the local gateway, Runtime API and stores are included. They speak plain HTTP: "
        "on AWS add Lambda's own start and a TLS handshake for each service.",
    )
