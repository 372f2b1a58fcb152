"""The Python client, driven by `harness.own_clients.Program`: a command on each line in, a reply on each line out."""

import functools
import json
import sys
from collections.abc import Iterable
from typing import Any

from myelin import Myelin, MyelinError, Stream, ToolRunner
from myelin.types import Event, WaitingCall

myelin = Myelin(max_retries=2)
stream: Stream | None = None
ran: list[list[str]] = []


def lookup(call: WaitingCall) -> object:
    ran.append([call["needs"], call["call_id"]])
    if "raise" in call["input"]:
        raise RuntimeError(call["input"]["raise"])
    return call["input"].get("give") or "x" * call["input"].get("size", 1)


def approve(call: WaitingCall) -> bool | str:
    ran.append([call["needs"], call["call_id"]])
    return call["input"].get("deny", True)


@functools.cache
def runner(session: str) -> ToolRunner:
    return ToolRunner(myelin, session, tools={"lookup": lookup}, approve=approve)


def read(source: Iterable[Event], until: str | None = None) -> dict[str, Any]:
    events = []
    for event in source:
        events.append(event)
        if stream and until and stream.text.endswith(until):
            break
    state = {"text": stream.text, "ended": stream.ended, "pending": stream.pending_message_id} if stream else {}
    return {"events": events, "ran": ran} | state


def obey(command: dict[str, Any]) -> dict[str, Any]:
    global stream
    if command["do"] == "run":
        return read(runner(command["session"]).run(stream))
    if command["do"] == "read":
        return read(stream or [], command["until"])
    result = getattr(myelin, command["method"])(*command["ids"], **command["fields"] or {})
    if isinstance(result, Stream):
        stream = result
        return {}
    return {"result": result}


for line in sys.stdin:
    try:
        reply = obey(json.loads(line))
    except MyelinError as error:
        reply = {"error": {name: getattr(error, name) for name in ("type", "status", "details", "request_id")}}
    except ValueError as error:
        reply = {"error": {"misuse": str(error)}}
    print(json.dumps(reply), flush=True)
