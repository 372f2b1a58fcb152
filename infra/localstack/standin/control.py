"""The loopback API through which tests reach into the set-up. Its paths start with a random secret."""

import asyncio
import json
import math
import secrets
from contextlib import AsyncExitStack

from aiohttp import web

from standin.listen import listen
from standin.runtime import InvocationError
from standin.stack import Stack

_SETTINGS = ("memory", "timeout", "reserved", "variables", "freezes_after_reply", "breaks_with_client")


class Control:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack

    async def start(self, cleanup: AsyncExitStack) -> str:
        prefix = f"/{secrets.token_hex(16)}"
        routes = [
            web.get(prefix + "/report", self._report),
            web.put(prefix + "/faults", self._faults),
            web.get(prefix + "/quotas", self._refusals),
            web.put(prefix + "/quotas", self._quotas),
            web.put(prefix + "/secrets/{id}", self._secret),
            web.post(prefix + "/recycle", self._recycle),
            web.get(prefix + "/functions/{name}", self._function),
            web.patch(prefix + "/functions/{name}", self._update),
            web.post(prefix + "/functions/{name}/invoke", self._invoke),
            web.post(prefix + "/functions/{name}/kill", self._kill),
            web.get(prefix + "/microvms", self._microvms),
            web.post(prefix + "/microvms/clock", self._pass_time),
            web.post(prefix + "/microvms/{id}/{action:suspend|terminate}", self._microvm),
        ]
        return await listen(cleanup, routes) + prefix

    async def _report(self, _: web.Request) -> web.Response:
        return web.json_response(self._stack.journal.report())

    async def _faults(self, request: web.Request) -> web.Response:
        """Replaces all injected faults. `link` has the arguments of `Link.hold`, for every MicroVM."""
        faults, proxy = await request.json(), self._stack.proxy
        proxy.down = set(faults.get("down", []))
        proxy.delay = faults.get("delay_ms", 0) / 1000
        proxy.loses_messages = faults.get("lose_messages", False)
        proxy.microvms.refusals = faults.get("launch_errors", [])
        proxy.microvms.hold_links(faults.get("link", {}))
        return web.json_response({})

    async def _quotas(self, request: web.Request) -> web.Response:
        """Replaces the account's quotas: `functions` at once, and `microvm_mib`."""
        quotas = await request.json()
        self._stack.runtime.quota = quotas.get("functions", math.inf)
        self._stack.proxy.microvms.quota_mib = quotas.get("microvm_mib", math.inf)
        self._stack.runtime.over_quota = self._stack.proxy.microvms.over_quota = 0
        return web.json_response({})

    async def _refusals(self, _: web.Request) -> web.Response:
        """What the quotas have refused since they were set."""
        refused = {"invocations": self._stack.runtime.over_quota, "launches": self._stack.proxy.microvms.over_quota}
        return web.json_response(refused)

    async def _secret(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._stack.put_secret, request.match_info["id"], await request.text())
        return web.json_response({})

    async def _recycle(self, _: web.Request) -> web.Response:
        for function in self._stack.runtime.functions.values():
            function.recycle()
        return web.json_response({})

    async def _function(self, request: web.Request) -> web.Response:
        function = self._stack.runtime.named(request.match_info["name"])
        processes = [
            {"pid": each.process.pid, "busy": bool(each.invocation or each.lingering_since)}
            for each in function.instances
            if each.process
        ]
        known = {name: getattr(function, name) for name in (*_SETTINGS, "invocations", "broken_replies")}
        return web.json_response(known | {"processes": processes})

    async def _update(self, request: web.Request) -> web.Response:
        function, changes = self._stack.runtime.named(request.match_info["name"]), await request.json()
        for name in changes.keys() & _SETTINGS:
            setattr(function, name, changes[name])
        function.recycle()
        return web.json_response({})

    async def _invoke(self, request: web.Request) -> web.Response:
        """Answers with the function's own output. A streamed one keeps its prelude."""
        function = self._stack.runtime.named(request.match_info["name"])
        try:
            return web.Response(body=await function.invoke(json.loads(await request.read())).result())
        except InvocationError as error:
            return web.Response(status=502, text=str(error))

    async def _kill(self, request: web.Request) -> web.Response:
        await self._stack.runtime.named(request.match_info["name"]).kill()
        return web.json_response({})

    async def _microvms(self, _: web.Request) -> web.Response:
        microvms = self._stack.proxy.microvms
        machines = [
            machine.describe() | {"request": machine.request, "link": machine.link.counts()}
            for machine in microvms.machines.values()
        ]
        return web.json_response({"machines": machines, "launch_errors": microvms.refusals})

    async def _pass_time(self, request: web.Request) -> web.Response:
        """Makes every VM `seconds` older. The functions' clocks stay."""
        microvms = self._stack.proxy.microvms
        microvms.clock.ahead += (await request.json())["seconds"]
        await microvms.catch_up()
        return web.json_response({})

    async def _microvm(self, request: web.Request) -> web.Response:
        """Does what the platform does to an idle or an old VM."""
        machine = self._stack.proxy.microvms.machines[request.match_info["id"]]
        if request.match_info["action"] == "suspend":
            machine.suspend()
        else:
            await machine.terminate()
        return web.json_response({})
