"""What a MicroVM's endpoint does with a request that it has admitted: pass it to the guest, over the VM's link."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType, web
from yarl import URL

from standin.link import Direction, Fate, Link
from standin.listen import end_to_end

type _Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Endpoint:
    def __init__(self, guest: aiohttp.ClientSession, link: Link) -> None:
        self._guest = guest
        self._link = link
        self._sockets: set[asyncio.Transport] = set()

    async def forward(self, request: web.Request) -> web.StreamResponse:
        route = f"{request.method} {request.path}"
        fate = self._link.admit(route)
        if fate == Fate.THROTTLED:
            raise web.HTTPTooManyRequests
        if fate == Fate.UNSENT or self._guest.closed:
            raise web.HTTPBadGateway
        url = URL(f"http://guest{request.raw_path}", encoded=True)
        if request.headers.get("Upgrade", "").lower() == "websocket":
            if fate != Fate.PASSES:
                raise web.HTTPBadGateway
            return await self._websocket(request, route, url)
        return await self._http(request, route, url, fate)

    def break_websockets(self) -> None:
        for transport in list(self._sockets):
            transport.abort()

    async def _http(self, request: web.Request, route: str, url: URL, fate: Fate) -> web.StreamResponse:
        headers = _headers(request)
        if request.content_length is not None:
            headers.append(("Content-Length", str(request.content_length)))
        body = self._link.stream(route, "bytes_in", request.content) if request.body_exists else None
        response = web.StreamResponse(status=502)
        try:
            async with self._guest.request(request.method, url, headers=headers, data=body) as reply:
                if fate == Fate.REPLY_LOST:
                    await reply.read()
                if fate != Fate.PASSES:
                    return response
                response = web.StreamResponse(status=reply.status, headers=end_to_end(reply.headers))
                await response.prepare(request)
                async for chunk in self._link.stream(route, "bytes_out", reply.content):
                    await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError):
            if response.prepared and request.transport:
                request.transport.abort()
        return response

    async def _websocket(self, request: web.Request, route: str, url: URL) -> web.StreamResponse:
        headers = _headers(request, "upgrade", "sec-websocket-")
        try:
            inner = await self._guest.ws_connect(url, headers=headers, autoping=False, max_msg_size=0)
        except aiohttp.WSServerHandshakeError as refusal:
            return web.Response(status=refusal.status if refusal.status >= 400 else 502)
        except (aiohttp.ClientError, ConnectionError):
            return web.Response(status=502)
        outer = web.WebSocketResponse(autoping=False, max_msg_size=0, compress=False)
        async with inner:
            if not (transport := request.transport):
                return web.Response(status=502)
            await outer.prepare(request)
            self._sockets.add(transport)
            try:
                await asyncio.gather(
                    self._pump(route, "bytes_in", outer, inner), self._pump(route, "bytes_out", inner, outer)
                )
            finally:
                self._sockets.discard(transport)
        return outer

    async def _pump(self, route: str, direction: Direction, source: _Socket, sink: _Socket) -> None:
        with suppress(aiohttp.ClientError, ConnectionError):
            async for message in source:
                if message.type == WSMsgType.ERROR:
                    break
                data = message.data.encode() if message.type == WSMsgType.TEXT else bytes(message.data)
                await self._link.carry(route, direction, len(data))
                await sink.send_frame(data, message.type)
        await sink.close()


def _headers(request: web.Request, *without: str) -> list[tuple[str, str]]:
    """Those that reach the guest. `without` has more prefixes to leave out."""
    return [pair for pair in end_to_end(request.headers) if not pair[0].lower().startswith(("x-aws-proxy-", *without))]
