"""The function binaries under Lambda's share of a CPU, with TLS to the stores and the model."""

import os
from dataclasses import replace

from aiohttp import ClientSession, TCPConnector

from bench.lambdas import STORE_DELAY_MS, lambdas
from bench.report import now, progress, require
from bench.saves import OPEN_LINK
from bench.servers import Bench, scripted_model
from bench.sizing import others, sweeper, turns
from bench.sizing.rig import Rig
from bench.tls import Tls

# The sweeper is last, because it leaves turns that no worker is told of.
STEPS = {"latency": turns.latency, "largest": turns.largest, "others": others.others, "sweeper": sweeper.sweeper}


async def sizing(bench: Bench) -> None:
    """Each function's latency and worst request, at several memory sizes and with Lambda's share of a CPU."""
    require(os.access(bench.options.cgroup, os.W_OK), "this needs Linux, and a --cgroup that it may write to")
    tls = Tls(bench.folder("tls"))
    async with (
        ClientSession(connector=TCPConnector(ssl=tls.client()), timeout=bench.http.timeout) as http,
        scripted_model(bench.folder("model"), tls) as model,
    ):
        bench = replace(bench, http=http, model_origin=model, tls=tls)
        async with lambdas(bench, microvms=True, cpu_shares=True) as stack:
            rig = Rig(bench, stack)
            await rig.prepare()
            if "sweeper" in bench.options.steps:
                await sweeper.add_schedules(rig)
            await stack.control("PUT", "/faults", {"delay_ms": STORE_DELAY_MS, "link": OPEN_LINK})
            for name, step in STEPS.items():
                if name in bench.options.steps:
                    began = now()
                    await step(rig)
                    progress(f"{name} took {(now() - began) / 1000:.0f} s")
