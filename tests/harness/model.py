"""The model server: scripted by each test, and as strict as a real provider.

The `model` fixture is a `Script`. It gets every request made during its test, answers with what
was queued by `reply` and `fail`, and then with `fallback`, which says "Done.".

Conversations that run side by side, or a sub-agent's, each take a `branch`. A branch gets the
requests that hold its `marker` in a user's message (the newest wins) or in the system prompt:

    child = model.branch()
    model.reply(tool("task", {"prompt": f"Count the rows. {child.marker}"}))
    child.reply(text("Twelve."))

Compaction requests take nothing from the queue. They are answered by `summarise` and kept in
`compactions`, apart from `requests`.

A request that `strict` finds fault with is answered 400 and fails the test. So does a prompt
beyond the model's window, unless the test sets `model.may_overflow = True`; such requests are
kept in `overflows` only. A request whose signed thinking has gone stale, which Claude's providers
refuse and a client may mend, is kept in `stale` only.
"""

import json
import re
import secrets
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness import manners, provider_rules, strict, wire
from harness.exchanges import Exchange
from harness.personalities import personality_of
from harness.prompt import Request
from harness.replies import Cut, Gate, HttpError, Part, Raw, Reply, overflow, text
from harness.waiting import until

type Answer = Reply | HttpError
type Responder = Callable[[Request], Answer]

_MARKER = re.compile(r"branch-[0-9a-f]{12}")


class Script:
    """What the model will say to one test or one branch of it, and what it was asked."""

    def __init__(self, root: "Script | None" = None) -> None:
        self.marker = f"branch-{secrets.token_hex(6)}"
        self.requests: list[Request] = []
        self.compactions: list[Request] = []
        self.overflows: list[Request] = []
        self.may_overflow = False
        self.fallback: Responder = lambda _: Reply(text("Done."))
        self.summarise: Responder = lambda _: Reply(text(f"A summary. {self.marker}"))
        self.violations: list[str] = root.violations if root else []
        self.stale: list[Request] = root.stale if root else []
        self.exchanges: list[Exchange] = root.exchanges if root else []
        self.over: threading.Event = root.over if root else threading.Event()
        """Set when the test ends, which drops the replies still held at a gate."""
        self._branches: dict[str, Script] = root._branches if root else {}
        self._queue: deque[Answer | Responder] = deque()

    def reply(self, *parts: Part, **options: Any) -> None:
        """Queues one reply. The options are those of `Reply`."""
        self._queue.append(Reply(*parts, **options))

    def fail(self, status: int, *details: Any, **options: Any) -> None:
        """Queues one refusal. The arguments are those of `HttpError`."""
        self._queue.append(HttpError(status, *details, **options))

    def then(self, *answers: Answer | Responder) -> None:
        """Queues answers, or functions that make one from the request."""
        self._queue.extend(answers)

    def hold(self, *parts: Part) -> Gate:
        """Queues a reply that stops after `parts`, and says "Done." when its gate is released."""
        gate = Gate()
        self.reply(*parts, gate, text("Done."))
        return gate

    def branch(self) -> "Script":
        script = Script(self)
        self._branches[script.marker] = script
        return script

    def wait_for_requests(self, count: int) -> list[Request]:
        until(lambda: len(self.requests) >= count, f"{count} model requests")
        return self.requests

    def route(self, request: Request) -> "Script":
        for content in [*reversed(request.texts("user")), request.system]:
            for marker in reversed(_MARKER.findall(content)):
                if marker in self._branches:
                    return self._branches[marker]
        return self

    def answer(self, request: Request) -> Answer:
        if strict.is_oversize(request):
            self.overflows.append(request)
            if not self.may_overflow:
                self.violations.append(f"a prompt of {request.prompt_tokens} tokens is oversize")
            return overflow()
        if request.is_compaction:
            self.compactions.append(request)
            return self.summarise(request)
        self.requests.append(request)
        try:
            step = self._queue.popleft()
        except IndexError:
            step = self.fallback
        return step(request) if callable(step) else step


class ModelServer(ThreadingHTTPServer):
    """Serves `chat/completions`, `messages` and `responses` under `/<model id>/v1/` on loopback."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = Script()
        self.notary = strict.Notary()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def answer(self, request: Request) -> Answer:
        script = self.script
        if faults := strict.violations(request, self.notary, script.exchanges):
            script.violations.extend(faults)
            return HttpError(400, "; ".join(faults))
        if (
            request.is_messages
            and personality_of(request)
            and provider_rules.has_stale_signature(request, script.exchanges)
        ):
            script.stale.append(request)
            return provider_rules.STALE_SIGNATURE
        try:
            answer = script.route(request).answer(request)
        except Exception as error:  # A test's own responder failed, on a thread it cannot see.
            script.violations.append(f"the script raised {error!r}")
            return HttpError(400, repr(error))
        if isinstance(answer, Reply):
            answer = manners.as_given(answer, request)
            self.notary.record(answer, request)
            script.exchanges.append(Exchange(request, answer))
        return answer

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ModelServer

    def handle(self) -> None:
        try:
            super().handle()
        except (ConnectionError, json.JSONDecodeError):
            self.close_connection = True  # The caller was cancelled or killed.

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are recorded in the script."""

    def do_GET(self) -> None:
        """The list from which `myelin serve --model-url` learns a model's name."""
        self._send_json(200, {"object": "list", "data": [{"id": "listed", "object": "model"}]}, {})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path.split("/")[1], self.path, headers, body)
        over = self.server.script.over
        answer = self.server.answer(request)
        if isinstance(answer, HttpError):
            self._send_json(answer.status, manners.error_body(answer, request), answer.headers)
        else:
            self._stream(answer, manners.encode(answer, request), over)

    def _send_json(self, status: int, body: object, headers: dict[str, str]) -> None:
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _stream(self, reply: Reply, steps: Iterable[wire.Step], over: threading.Event) -> None:
        if reply.hold:
            self._wait_at(reply.hold, over)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for step in steps:
            match step:
                case Raw(content):
                    size = reply.chunk_bytes or max(len(content), 1)
                    for start in range(0, len(content), size):
                        self._send_chunk(content[start : start + size])
                case Gate():
                    self._wait_at(step, over)
                case Cut.EOF:
                    break
                case Cut.DROP:
                    raise ConnectionAbortedError
        self._send_chunk(b"")

    def _send_chunk(self, content: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(content), content))

    def _wait_at(self, gate: Gate, over: threading.Event) -> None:
        gate.reached.set()
        while not gate.released.wait(0.02):
            if self._has_hung_up():
                gate.hung_up.set()
                raise ConnectionResetError
            if over.is_set():
                raise ConnectionAbortedError

    def _has_hung_up(self) -> bool:
        readable, _, _ = select.select([self.connection], [], [], 0)
        try:
            return bool(readable) and not self.connection.recv(1, socket.MSG_PEEK)
        except ConnectionError:
            return True
