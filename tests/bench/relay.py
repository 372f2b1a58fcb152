"""The least that a streaming function can do: it passes the model's bytes on to the Runtime API as they come.

It stands where `myelin-live` does, so what a token loses on the way through it is the stand-in's doing. It blocks on
plain sockets and parses no frame, so that Python adds little. Its argument is the model's origin.
"""

import base64
import json
import os
import sys
from collections.abc import Iterator
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

PRELUDE = json.dumps({"statusCode": 200, "headers": {"content-type": "text/event-stream"}}).encode() + bytes(8)


def reply(model: HTTPConnection, event: dict[str, Any]) -> Iterator[bytes]:
    message = json.loads(base64.b64decode(event["body"]) if event["isBase64Encoded"] else event["body"])
    model.request("POST", "/v1/chat/completions", json.dumps({"messages": [{"role": "user", **message}]}).encode())
    yield PRELUDE
    with model.getresponse() as answer:
        yield from iter(answer.read1, b"")


def main() -> None:
    api = urlsplit(os.environ["AWS_LAMBDA_RUNTIME_API"])
    invocations = f"{api.path}/2018-06-01/runtime/invocation"
    runtime, model = HTTPConnection(api.netloc), HTTPConnection(urlsplit(sys.argv[1]).netloc)
    while True:
        runtime.request("GET", f"{invocations}/next")
        invocation = runtime.getresponse()
        path = f"{invocations}/{invocation.headers['Lambda-Runtime-Aws-Request-Id']}/response"
        streaming = {"Lambda-Runtime-Function-Response-Mode": "streaming"}
        runtime.request("POST", path, reply(model, json.load(invocation)), streaming)
        runtime.getresponse().read()


if __name__ == "__main__":
    main()
