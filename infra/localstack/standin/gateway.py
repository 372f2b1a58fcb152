"""API Gateway's REST API and Lambda's Function URL."""

import asyncio
import base64
import json
import sys
import uuid
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase

from aiohttp import web
from multidict import CIMultiDict

from standin import Json, of_type, payloads
from standin.listen import end_to_end
from standin.routes import Routes
from standin.runtime import Function, Invocation, InvocationError, PayloadTooLarge, Runtime

_DELIMITER = bytes(8)


class RestApi:
    """Answers under the stage's name, as the execute-api host does, and without it, as a custom domain does."""

    def __init__(self, resources: dict[str, Json], runtime: Runtime) -> None:
        (api,) = of_type(resources, "AWS::ApiGateway::RestApi").values()
        (stage,) = of_type(resources, "AWS::ApiGateway::Stage").values()
        self.stage = stage["StageName"]
        self._runtime = runtime
        self._routes = Routes(api["Body"])
        self._binary_types = api["Body"].get("x-amazon-apigateway-binary-media-types", [])
        self._own_responses = api["Body"].get("x-amazon-apigateway-gateway-responses", {})

    async def handle(self, request: web.Request) -> web.StreamResponse:
        path = request.rel_url.raw_path
        if f"{path}/".startswith(f"/{self.stage}/"):
            path = path.removeprefix(f"/{self.stage}") or "/"
        content = await request.read()
        self._runtime.journal.trace("request", method=request.method, path=path)
        route = self._routes.find(request.method, path)
        if route is None:
            return self._refuse("MISSING_AUTHENTICATION_TOKEN", 403, "Missing Authentication Token")
        function = self._runtime.functions[route.function]
        event = payloads.rest(request, path, self.stage, route, content, self._is_binary(request.content_type))
        try:
            if route.streams:
                return await _streamed(request, function, event, route.timeout)
            accepted = request.headers.get("Accept", "*/*").split(",")[0].strip()
            return await _buffered(function, event, route.timeout, self._is_binary(accepted))
        except PayloadTooLarge:
            return self._refuse("REQUEST_TOO_LARGE", 413, "Request Too Long")
        except (InvocationError, TimeoutError) as error:
            print(f"{request.method} {path}: {error!r}", file=sys.stderr)
            return self._refuse("DEFAULT_5XX", 502, "Internal server error")

    def _is_binary(self, media_type: str) -> bool:
        return any(fnmatchcase(media_type, pattern) or pattern == "*/*" for pattern in self._binary_types)

    def _refuse(self, kind: str, status: int, message: str) -> web.Response:
        custom = self._own_responses.get(kind)
        if custom is None:
            return web.json_response({"message": message}, status=status)
        request_id = str(uuid.uuid4())
        headers = {
            name.removeprefix("gatewayresponse.header."): request_id if value == "context.requestId" else value[1:-1]
            for name, value in custom["responseParameters"].items()
        }
        body = custom["responseTemplates"]["application/json"].replace("$context.requestId", request_id)
        return web.json_response(text=body, status=int(custom["statusCode"]), headers=headers)


class FunctionUrl:
    def __init__(self, properties: Json, runtime: Runtime) -> None:
        assert properties["InvokeMode"] == "RESPONSE_STREAM", "only streaming Function URLs are emulated"
        self._function = runtime.functions[properties["TargetFunctionArn"].rpartition(":")[2]]

    async def handle(self, request: web.Request) -> web.StreamResponse:
        event = payloads.function_url(request, await request.read())
        try:
            return await _streamed(request, self._function, event, self._function.timeout)
        except (InvocationError, TimeoutError) as error:
            return web.json_response({"Message": str(error)}, status=413 if isinstance(error, PayloadTooLarge) else 502)


def _malformed(function: Function, what: str) -> InvocationError:
    function.runtime.journal.fault(f"{function.name} {what}")
    return InvocationError(f"{function.name} {what}")


def _reply_headers(function: Function, reply: Json) -> list[tuple[str, str]]:
    headers: CIMultiDict[str] = CIMultiDict()
    for name, value in (reply.get("headers") or {}).items():
        if not isinstance(value, str):
            raise _malformed(function, f"put several values of {name} in `headers`")
        headers.add(name, value)
    for name, values in (reply.get("multiValueHeaders") or {}).items():
        headers.extend([(name, value) for value in values])
    for value in headers.popall("WWW-Authenticate", []):
        headers.add("x-amzn-Remapped-WWW-Authenticate", value)
    headers.setdefault("Content-Type", "application/json")
    return end_to_end(headers)


async def _buffered(function: Function, event: Json, timeout: float, accepts_binary: bool) -> web.Response:
    invocation = function.invoke(event)
    output = await asyncio.wait_for(invocation.result(), timeout)
    if invocation.streamed:
        raise _malformed(function, f"streamed its reply to {event['resource']}, which is buffered")
    reply = json.loads(output)
    body = (reply.get("body") or "").encode()
    if reply.get("isBase64Encoded") and accepts_binary:
        body = base64.b64decode(body)
    return web.Response(status=reply["statusCode"], headers=_reply_headers(function, reply), body=body)


async def _streamed(request: web.Request, function: Function, event: Json, timeout: float) -> web.StreamResponse:
    invocation = function.invoke(event)
    with ExitStack() as ending:
        ending.callback(invocation.abandon)
        if function.breaks_with_client:
            ending.callback(asyncio.create_task(_break_with_client(request, function, invocation)).cancel)
        return await _relay(request, function, invocation, timeout)


def _has_left(request: web.Request) -> bool:
    return request.transport is None or request.transport.is_closing()


async def _break_with_client(request: web.Request, function: Function, invocation: Invocation) -> None:
    """Polls, because aiohttp tells a handler that its client has left only when it next writes."""
    try:
        while not _has_left(request):
            await asyncio.sleep(0.01)
    finally:
        if _has_left(request):
            function.break_reply(invocation)


async def _relay(
    request: web.Request, function: Function, invocation: Invocation, timeout: float
) -> web.StreamResponse:
    deadline = asyncio.get_running_loop().time() + timeout
    chunks = invocation.chunks()
    head = b""
    async with asyncio.timeout_at(deadline):
        while _DELIMITER not in head:
            if not (chunk := await anext(chunks, b"")):
                raise _malformed(function, "gave a buffered reply on a streaming route")
            head += chunk
        prelude, _, first = head.partition(_DELIMITER)
        reply = json.loads(prelude)
        # On AWS, too, the headers leave with the body's first byte.
        if not (first := first or await anext(chunks, b"")):
            function.runtime.journal.fault(f"{function.name} streamed an empty {reply['statusCode']}, which can hang")
    response = web.StreamResponse(status=reply["statusCode"], headers=_reply_headers(function, reply))
    with suppress(ConnectionError):
        await response.prepare(request)
        try:
            async with asyncio.timeout_at(deadline):
                while first and request.method != "HEAD" and response.status != 204:
                    await response.write(first)
                    first = await anext(chunks, b"")
        except (InvocationError, TimeoutError):
            if request.transport:
                request.transport.abort()
    return response
