"""Answering the calls that a session's turns wait for."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping

from .client import Myelin
from .stream import Stream
from .transport import MyelinError
from .types import ApprovalIn, Event, ToolResultIn, WaitingCall

TOO_LATE = ("answer_conflict", "call_not_found")
"""Another client has answered, or the wait is over."""


class ToolRunner:
    """Runs your tools and decides on approvals for one session, each call at most once.

    A tool returns a string, or a value that is sent as JSON. What it raises becomes an `is_error` result.
    `approve` returns True to approve, and False or a reason to deny. Calls with no handler are left waiting.
    """

    def __init__(
        self,
        myelin: Myelin,
        session_id: str,
        *,
        tools: Mapping[str, Callable[[WaitingCall], object]] | None = None,
        approve: Callable[[WaitingCall], bool | str] | None = None,
    ) -> None:
        self._myelin = myelin
        self._session_id = session_id
        self._tools = tools or {}
        self._approve = approve
        self._lock = threading.Lock()
        # Kept until they are delivered, so that a failure to deliver runs nothing again.
        self._results: dict[str, ToolResultIn] = {}
        self._decisions: dict[str, ApprovalIn] = {}
        self._delivered: set[tuple[str, str]] = set()

    def run(self, stream: Stream | None = None) -> Iterator[Event]:
        """Yields the stream's events until it ends, or waits for someone else. By default it joins the latest turn."""
        stream = stream or self._myelin.stream_events(self._session_id)
        while True:
            cursor = stream.cursor
            yield from stream
            if stream.ended:
                return
            # Events also tell of calls that have been answered since. The session has only those that still wait.
            waiting = self._myelin.get_session(self._session_id)["pending_calls"]
            if call := next(filter(self._is_ours, waiting), None):
                self._answer(call)
            elif waiting or stream.cursor == cursor:
                return

    def _is_ours(self, call: WaitingCall) -> bool:
        has_handler = self._approve is not None if call["needs"] == "approval" else call["name"] in self._tools
        return has_handler and (call["call_id"], call["needs"]) not in self._delivered

    def _answer(self, call: WaitingCall) -> None:
        with self._lock:
            if not self._is_ours(call):
                return
            try:
                if call["needs"] == "approval":
                    self._post_decision(call)
                else:
                    self._post_result(call)
            except MyelinError as error:
                if error.type not in TOO_LATE:
                    raise
            self._delivered.add((call["call_id"], call["needs"]))
            self._results.pop(call["call_id"], None)
            self._decisions.pop(call["call_id"], None)

    def _post_decision(self, call: WaitingCall) -> None:
        call_id = call["call_id"]
        if self._approve and call_id not in self._decisions:
            verdict = self._approve(call)
            reason = verdict if isinstance(verdict, str) else None
            self._decisions[call_id] = {"call_id": call_id, "approve": verdict is True, "reason": reason}
        self._myelin.post_approval(self._session_id, **self._decisions[call_id])

    def _post_result(self, call: WaitingCall) -> None:
        call_id = call["call_id"]
        if call_id not in self._results:
            # This stands if something like KeyboardInterrupt stops the tool halfway.
            self._results[call_id] = failure(call, "The tool was interrupted, and may have had its effect.")
            self._results[call_id] = self._run_tool(call)
        try:
            self._myelin.post_tool_result(self._session_id, **self._results[call_id])
        except MyelinError as error:
            if error.status not in (413, 422):
                raise
            refused = failure(call, f"The tool ran, but its result was refused: {error.message}")
            self._myelin.post_tool_result(self._session_id, **refused)

    def _run_tool(self, call: WaitingCall) -> ToolResultIn:
        try:
            output = self._tools[call["name"]](call)
            content = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
            return {"call_id": call["call_id"], "content": content}
        except Exception as error:
            return failure(call, f"{type(error).__name__}: {error}")


def failure(call: WaitingCall, content: str) -> ToolResultIn:
    return {"call_id": call["call_id"], "content": content, "is_error": True}
