"""A mock of a new AWS account on loopback: all that the deploy script and SAM call, and the stack's admin API."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from harness.cloudformation import CloudFormation, Refusal
from harness.config import Json

ADMIN_KEY = "admin-key-of-the-mock-account"
PROJECT_KEY = "myk_key-of-the-mock-account"
_XML_SERVICES = ("cloudformation", "ec2", "s3", "sts")


def _xml(value: Any, item: str = "member") -> str:
    match value:
        case dict():
            return "".join(f"<{key}>{_xml(inner, item)}</{key}>" for key, inner in value.items())
        case list():
            return "".join(_xml({item: inner}, item) for inner in value)
    return escape(str(value))


class MockAccount:
    def __init__(self) -> None:
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        arns = {"AdminSecretArn": "adminsecret", "ProviderSecretArn": "providersecret"}
        self.stack = CloudFormation("myelin-dev", arns | {"ApiUrl": self.url, "GatewayUrl": self.url})
        self.secrets = {"adminsecret": ADMIN_KEY, "providersecret": "{}"}
        self.quotas = {"L-CD1C0CC4": 8, "L-F678F1CE": 5}
        self.vpcs = 1
        self.table_items = 0
        self.refused: set[str] = set()
        """Services that refuse every call."""
        self.image_versions: dict[str, str] = {}
        """Each one's state, oldest first."""
        self.running_versions: list[str] = []
        self.build_log: list[str] = []
        self.config = ""
        self.projects: list[Json] = []
        self.keys: list[Json] = []
        self.received: list[tuple[str, bytes]] = []
        """Each request's service and body."""
        self.objects: dict[str, bytes] = {}
        """By `/BUCKET/KEY`."""
        self._parts: dict[str, dict[int, bytes]] = {}
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        serve = self._serve

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                serve(self)

            do_POST = do_PUT = do_DELETE = do_HEAD = do_GET

            def log_message(self, format: str, *args: Any) -> None:
                pass

        return Handler

    def _serve(self, request: BaseHTTPRequestHandler) -> None:
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        signed_for = re.search(r"/([\w-]+)/aws4_request", request.headers["Authorization"])
        service = signed_for[1] if signed_for else "admin"
        self.received.append((service, body))
        headers = {"ETag": '"tag"'}
        try:
            if service in self.refused:
                raise Refusal("AccessDeniedException", f"You may not use {service}.", 403)
            status, reply = 200, self._answer(service, request, body)
        except Refusal as refusal:
            error = {"Code": refusal.code, "Message": refusal.message}
            status = refusal.status
            reply = _xml({"ErrorResponse": {"Error": error}}) if service in _XML_SERVICES else json.dumps(error)
            headers["x-amzn-ErrorType"] = refusal.code
        content = b"" if request.command == "HEAD" else reply.encode()
        request.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(content)

    def _answer(self, service: str, request: BaseHTTPRequestHandler, body: bytes) -> str:
        path = unquote(urlsplit(request.path).path)
        match service:
            case "s3":
                query = dict(parse_qsl(urlsplit(request.path).query, keep_blank_values=True))
                return self._s3(request.command, path, query, body)
            case "cloudformation" | "sts" | "ec2":
                return self._query(service, dict(parse_qsl(body.decode(), keep_blank_values=True)))
            case "lambda":
                return json.dumps(self._lambda(request.command, path.strip("/").split("/")[1:]))
            case "admin":
                assert request.headers["Authorization"] == f"Bearer {ADMIN_KEY}"
                return json.dumps(self._admin(request.command, path.rpartition("/")[2], json.loads(body or b"{}")))
        return json.dumps(self._call(request.headers["X-Amz-Target"].partition(".")[2], json.loads(body)))

    def _s3(self, method: str, path: str, query: dict[str, str], body: bytes) -> str:
        if "uploads" in query:
            self._parts[path] = {}
            return _xml({"InitiateMultipartUploadResult": {"UploadId": "upload"}})
        if "partNumber" in query:
            self._parts[path][int(query["partNumber"])] = body
        elif "uploadId" in query:
            self.objects[path] = b"".join(part for _, part in sorted(self._parts.pop(path).items()))
            return _xml({"CompleteMultipartUploadResult": {}})
        elif method == "PUT":
            self.objects[path] = body
        elif method == "GET":
            return _xml({"ListBucketResult": {"KeyCount": 0}})
        elif path not in self.objects:
            raise Refusal("404", "Not Found", 404)
        return ""

    def _query(self, service: str, form: dict[str, str]) -> str:
        action = form["Action"]
        if service == "ec2":
            zones = [{"zoneId": f"use1-az{number}"} for number in (3, 1, 2)]
            vpcs = [{"vpcId": f"vpc-{number}"} for number in range(self.vpcs)]
            return _xml({"Response": {"availabilityZoneInfo": zones, "vpcSet": vpcs}}, "item")
        if service == "sts":
            result = {"Account": "111122223333", "Arn": "arn:aws:iam::111122223333:user/deployer"}
        else:
            result = getattr(self.stack, re.sub(r"\B([A-Z])", r"_\1", action).lower())(form)
        return _xml({f"{action}Response": {f"{action}Result": result}})

    def _lambda(self, method: str, path: list[str]) -> Json:
        match path:
            case ["account-settings"]:
                return {"AccountLimit": {"UnreservedConcurrentExecutions": 10}}
            case ["managed-microvm-images", _, "versions"]:
                return {"items": [{"imageVersion": "1", "createdAt": 1}, {"imageVersion": "3", "createdAt": 3}]}
            case ["microvms"]:
                return {"items": [{"imageVersion": version, "state": "SUSPENDED"} for version in self.running_versions]}
        assert path[:3:2] == ["microvm-images", "versions"], path
        assert path[1] == "arn:aws:lambda:us-east-1:111122223333:microvm-image:myelin-dev-sandbox"
        if method == "DELETE":
            del self.image_versions[path[3]]
            return {}
        if path[-1] == "builds":
            return {"items": [{"buildState": "FAILED", "stateReason": "The container image build failed."}] * 2}
        versions = [
            {"imageVersion": version, "state": state, "status": "ACTIVE", "createdAt": age}
            for age, (version, state) in enumerate(self.image_versions.items())
        ]
        return {"items": versions}

    def _call(self, operation: str, request: Json) -> Json:
        match operation:
            case "GetServiceQuota":
                return {"Quota": {"Value": self.quotas[request["QuotaCode"]]}}
            case "Scan":
                return {"Count": self.table_items}
            case "GetSecretValue":
                return {"SecretString": self.secrets[request["SecretId"]]}
            case "PutSecretValue":
                self.secrets[request["SecretId"]] = request["SecretString"]
                return {}
        assert operation == "GetLogEvents", operation
        return {"events": [{"message": line} for line in self.build_log[-request["limit"] :]]}

    def _admin(self, method: str, resource: str, body: Json) -> Json:
        if resource == "config":
            self.config = body["toml"] if method == "PUT" else self.config
            return {"toml": self.config}
        items = self.keys if resource == "keys" else self.projects
        if method == "GET":
            return {"items": items}
        items.append(body | {"id": f"id_{len(items)}"})
        return items[-1] | ({"key": PROJECT_KEY} if resource == "keys" else {})
