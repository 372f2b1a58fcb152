"""Does the steps of own_clients.py with the Python client, and prints the milliseconds of each call."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

from myelin import Myelin, types

myelin = Myelin()


def create(model: str) -> str:
    return myelin.create_session(model_id=model)["status"]


def turn(content: str) -> int:
    """Gives the number of chunks in the reply."""
    stream = myelin.stream_message(myelin.create_session(model_id="bench")["id"], content=content)
    for _ in stream:
        pass
    return stream.text.count("@")


def list_events(session: str) -> int:
    """Gives the number of completed turns."""
    turns = 0
    query: types.ListEventsQuery = {"limit": 100}
    while True:
        page = myelin.list_events(session, **query)
        turns += sum(event["type"] == "turn.completed" for event in page["items"])
        if not (cursor := page["meta"]["next_cursor"]):
            return turns
        query["cursor"] = cursor


CALLS: dict[str, Callable[[str], object]] = {"create": create, "turn": turn, "list": list_events}


def timed(step: dict[str, Any]) -> float:
    began = time.perf_counter()
    result = CALLS[step["call"]](step["argument"])
    elapsed = time.perf_counter() - began
    assert result == step["expected"], f"{step} gave {result}"
    return 1000 * elapsed


print(json.dumps([[timed(step) for _ in range(step["count"])] for step in json.loads(sys.argv[1])]))
