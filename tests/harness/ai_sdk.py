"""The AI SDK's own `Chat`, which is what `useChat` wraps, run by `tests/clients/ai-sdk.mjs`.

A test file imports the fixtures `node` and `open_chat`:

    chat = open_chat(api, body={"tools": [LOOKUP]}, outputs={"lookup": "Found."})
    chat.send("Who is Ann?")
    assert chat.story == ["tool-lookup: output-available", "text: Done."]
"""

import base64
import functools
import json
import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import httpx
import pytest

from harness.client import Client, ok
from harness.config import Json
from harness.environment import ROOT
from harness.replies import ToolCall
from harness.waiting import until

type Node = Callable[..., Any]


@pytest.fixture(scope="module")
def node() -> Iterator[Node]:
    """Sends the driver one command, and returns its result."""
    program = ["node", str(ROOT / "tests/clients/ai-sdk.mjs")]
    variables = {"PATH": os.environ["PATH"]}
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables) as driver:

        def ask(command: str, **options: Any) -> Any:
            assert driver.stdin and driver.stdout
            print(json.dumps({"command": command} | options), file=driver.stdin, flush=True)
            reply = json.loads(driver.stdout.readline())
            assert "failure" not in reply, reply["failure"]
            return reply["result"]

        yield ask
        driver.kill()


@pytest.fixture
def open_chat(node: Node) -> Iterator[Callable[..., "Chat"]]:
    yield functools.partial(Chat, node)
    node("closeAll")


class Chat:
    """One tab. `body` is the transport's, and `outputs` holds what `onToolCall` answers, by tool name."""

    def __init__(
        self,
        node: Node,
        api: Client,
        id: str | None = None,
        *,
        body: Json | None = None,
        outputs: Json | None = None,
        messages: list[Json] | None = None,
    ) -> None:
        self.id = id or f"chat-{secrets.token_hex(6)}"
        self.path = f"/ai-sdk/chat/{quote(self.id, safe='')}"
        self._node = node
        self._api = api
        self._options = {"body": body or {}, "outputs": outputs or {}}
        address = {"api": f"{api.url}/ai-sdk/chat", "key": api.key, "id": self.id}
        self._tab = node("open", messages=messages or [], **address, **self._options)

    def start(self, method: str, *args: Json) -> None:
        """Calls a method of the SDK's chat, and does not wait for it."""
        self._node("start", tab=self._tab, method=method, args=args)

    def settle(self) -> str | None:
        """Waits until the chat has nothing more to read or send, and returns the message of its error."""
        self._node("settle", tab=self._tab)
        error: str | None = self.view["error"]
        return error

    def attempt(self, method: str, *args: Json) -> str | None:
        self.start(method, *args)
        return self.settle()

    def do(self, method: str, *args: Json) -> None:
        assert self.attempt(method, *args) is None

    def send(self, text: str = "Hello", **fields: Any) -> None:
        self.do("sendMessage", {"text": text} | fields)

    def send_until(self, shown: str, text: str = "Hello") -> None:
        """Returns in mid-answer, once the story has this line."""
        self.start("sendMessage", {"text": text})
        self.wait_for(shown)

    def wait_for(self, shown: str) -> None:
        until(lambda: shown in self.story or self.view["error"], f"the chat to show {shown!r}")
        assert self.view["error"] is None

    def decide(self, call: ToolCall, approved: bool = True, **fields: str) -> None:
        self.do("addToolApprovalResponse", {"id": call.id, "approved": approved} | fields)

    def answer(self, call: ToolCall, **fields: Any) -> None:
        self.do("addToolOutput", {"toolCallId": call.id} | fields)

    def stop(self) -> None:
        """Myelin's stop. The SDK's own is `do("stop")`."""
        assert self._api.post(f"{self.path}/stop").is_success

    def load(self) -> list[Json]:
        """The stored messages, which the SDK must find valid."""
        messages: list[Json] = ok(self._api.get(f"{self.path}/messages"))["messages"]
        if messages:
            self._node("validate", messages=messages)
        return messages

    def reload(self) -> "Chat":
        """Leaves, and opens a new tab with the stored messages, which begins to resume."""
        self.attempt("stop")
        tab = Chat(self._node, self._api, self.id, messages=self.load(), **self._options)
        tab.start("resumeStream")
        return tab

    def assert_stored(self) -> None:
        """Loading the chat gives what its streams built."""
        assert list(map(comparable, self.load())) == list(map(comparable, self.messages))

    @property
    def view(self) -> Json:
        """`messages`, `error`, `finishReason`, the `statuses` of its requests, and the `toolCalls` it was to run."""
        view: Json = self._node("view", tab=self._tab)
        return view

    @property
    def messages(self) -> list[Json]:
        return list(self.view["messages"])

    @property
    def story(self) -> list[str]:
        """That of the last message."""
        return [line for message in self.messages[-1:] for line in story(message)]

    def parts(self, kind: str) -> list[Json]:
        """Those of the last message that have this type."""
        return [part for part in self.messages[-1]["parts"] if part["type"] == kind]

    @property
    def session(self) -> str:
        (session,) = self._api.items("/v1/sessions", external_id=self.id)
        return str(session["id"])


def story(message: Json) -> list[str]:
    """A line for each part: its type, and its text or state."""
    parts = [part for part in message["parts"] if part["type"] != "step-start"]
    details = [part.get("text") or part.get("state") for part in parts]
    return [
        f"{part['type']}: {detail}" if detail else part["type"] for part, detail in zip(parts, details, strict=True)
    ]


def comparable(message: Json) -> Json:
    """Without what may differ.

    A file's URL is signed anew, and a call that was answered counts as the server's. The SDK does not show an empty
    last step, and the version under `useChat` drops a streamed file's name, which `providerMetadata` has too.
    """
    parts = message["parts"][:-1] if message["parts"][-1:] == [{"type": "step-start"}] else message["parts"]
    loose = ["url", "providerExecuted", "filename" if message["role"] == "assistant" else "providerMetadata"]
    return message | {"parts": [{key: part[key] for key in part if key not in loose} for part in parts]}


def said(role: str, *parts: str | Json, id: str | None = None) -> Json:
    """A UIMessage. A string stands for a text part."""
    whole = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    return {"id": id or secrets.token_hex(8), "role": role, "parts": whole}


def inline(filename: str, content: bytes, media_type: str) -> Json:
    """A file part, as the SDK makes it from a file input."""
    url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"type": "file", "filename": filename, "mediaType": media_type, "url": url}


def post(api: Client, id: str, *messages: Json, **body: Any) -> httpx.Response:
    """What the transport posts, for a test of the status and the headers."""
    body = {"id": id, "messages": list(messages or [said("user", "Hello")]), "trigger": "submit-message"} | body
    return api.post("/ai-sdk/chat", json=body)


def refusal(response: httpx.Response, status: int, error_type: str) -> str:
    """The message of a reply that must be this error, in the form that `useChat` shows as it is."""
    assert (response.status_code, response.headers.get("myelin-error-type")) == (status, error_type), response.text
    assert response.headers["content-type"].startswith("text/plain")
    assert response.text
    return response.text
