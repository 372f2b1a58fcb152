"""The one AWS endpoint that the functions see. It knows each by its access key and holds it to its role."""

import asyncio
import json
import re
import secrets
import ssl
from contextlib import AsyncExitStack

import aiohttp
from aiohttp import web
from yarl import URL

from standin import REGION, Json
from standin.journal import Journal
from standin.listen import end_to_end, listen
from standin.microvms import MicroVms
from standin.policy import Call, Need, Role, list_bucket, needs
from standin.services import DynamoDb, LocalStack

_CREDENTIAL = re.compile(r"(\w+)/\d{8}/[\w-]+/([\w-]+)/aws4_request")
# As the variables of the SDK name them.
_SERVICES = ("DYNAMODB", "S3", "SQS", "KMS", "SECRETS_MANAGER", "LAMBDA_MICROVMS")


class Proxy:
    url: str
    key_arn: str
    microvms: MicroVms

    def __init__(self, localstack: LocalStack, dynamodb: DynamoDb, journal: Journal) -> None:
        self._localstack = localstack
        self._dynamodb = dynamodb
        self._journal = journal
        self._callers: dict[str, tuple[str, Role]] = {}
        self._access_keys: dict[str, str] = {}
        self.down: set[str] = set()
        """Services that answer 500."""
        self.delay = 0.0
        """Seconds added to every call."""
        self.loses_messages = False

    async def start(self, cleanup: AsyncExitStack, tls: ssl.SSLContext | None) -> None:
        """With `tls` each service has an origin of its own, so that each takes a handshake, as on AWS."""
        self._http = await cleanup.enter_async_context(
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                auto_decompress=False,
                skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
            )
        )
        self.url = await listen(cleanup, self._handle)
        self._endpoints = {"AWS_ENDPOINT_URL": self.url}
        for service in _SERVICES if tls else ():
            self._endpoints[f"AWS_ENDPOINT_URL_{service}"] = await listen(cleanup, self._handle, tls=tls)

    def credentials(self, function: str, role: Role) -> dict[str, str]:
        """The variables that give a process this role."""
        access_key = self._access_keys[function] = f"TEST{secrets.token_hex(12).upper()}"
        self._callers[access_key] = (function, role)
        return {"AWS_ACCESS_KEY_ID": access_key, "AWS_SESSION_TOKEN": "test"} | self._endpoints

    async def sqs(self, function: str, operation: str, request: Json) -> Json | None:
        """Calls SQS as a function's poller. None means that the call failed."""
        scope = f"{self._access_keys[function]}/20000101/{REGION}/sqs/aws4_request"
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0",
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"AmazonSQS.{operation}",
        }
        async with self._http.post(self.url, headers=headers, data=json.dumps(request)) as response:
            return dict(json.loads(await response.read() or b"{}")) if response.ok else None

    async def _handle(self, request: web.Request) -> web.Response:
        body = await request.read()
        if request.method == "OPTIONS":
            return await self._forward(request, body, self._localstack.url)
        signed = _CREDENTIAL.search(request.query.get("X-Amz-Credential") or request.headers.get("Authorization", ""))
        if not signed or signed[1] not in self._callers:
            return _error("s3", 403, "AccessDenied", "The request is not signed by one of the functions.")
        access_key, service = signed.groups()
        function, role = self._callers[access_key]
        call = Call(service, request.method, request.rel_url.raw_path, request.query, request.headers, body)
        for need in needs(call, self.key_arn, self.microvms.image.arn):
            if not self._permits(function, role, need):
                return _error(service, 403, "AccessDenied", f"{function} is not authorized to perform {need.action}")
        if self.delay:
            await asyncio.sleep(self.delay)
        if service in self.down:
            return _error(service, 500, "InternalServerError", "The service is down.")
        if self.loses_messages and call.operation.startswith("SendMessage"):
            return web.json_response({"Successful": [], "Failed": []})
        if service == "lambda":
            response = await self.microvms.control(call)
        elif service == "dynamodb":
            authorization = request.headers["Authorization"].replace(access_key, self._dynamodb.access_key)
            response = await self._forward(request, body, self._dynamodb.url, authorization)
        else:
            response = await self._forward(request, body, self._localstack.url)
        self._trace(function, call, response)
        # S3 tells only those who may list a bucket that a key is missing.
        if service == "s3" and response.status == 404 and not self._permits(function, role, list_bucket(call)):
            return _error(service, 403, "AccessDenied", "Access Denied")
        return response

    def _permits(self, function: str, role: Role, need: Need) -> bool:
        allowed = role.allows(need)
        resource = re.sub(r"^(arn:aws:s3:::[^/]+/[^/]+/).*", r"\1*", need.resource)
        self._journal.permissions[function, need.action, resource, allowed] += 1
        if not allowed:
            self._journal.fault(f"the role of {function} does not allow {need.action} on {resource}")
        return allowed

    def _trace(self, function: str, call: Call, response: web.Response) -> None:
        if self._journal.tracing:
            bodies = {}
            if call.service in ("dynamodb", "sqs") and isinstance(response.body, bytes):
                bodies = {"request": json.loads(call.body), "response": json.loads(response.body or b"{}")}
            self._journal.trace(
                "call",
                function=function,
                service=call.service,
                operation=call.operation,
                status=response.status,
                path=call.path,
                sent=len(call.body),
                bytes=len(response.body) if isinstance(response.body, bytes) else 0,
                **bodies,
            )

    async def _forward(self, request: web.Request, body: bytes, origin: str, authorization: str = "") -> web.Response:
        # Host goes on unchanged, because a presigned URL's signature covers it.
        headers = dict(end_to_end(request.headers)) | ({"Authorization": authorization} if authorization else {})
        url = URL(origin + request.raw_path, encoded=True)
        try:
            upstream = await self._http.request(
                request.method, url, headers=headers, data=body or None, allow_redirects=False
            )
            content = await upstream.read()
        except aiohttp.ClientError:
            return web.Response(status=502)
        response = web.Response(status=upstream.status, headers=end_to_end(upstream.headers), body=content)
        if request.method == "HEAD" and "Content-Length" in upstream.headers:
            response.headers["Content-Length"] = upstream.headers["Content-Length"]
        return response


def _error(service: str, status: int, code: str, message: str) -> web.Response:
    if service == "s3":
        text = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        return web.Response(status=status, text=text, content_type="application/xml")
    return web.json_response({"__type": code, "message": message}, status=status)
