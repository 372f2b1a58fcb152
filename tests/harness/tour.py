"""One conversation with all that providers disagree on."""

import io
import json
from dataclasses import dataclass

from PIL import Image

from harness.agent import Sleeper
from harness.client import Client, Turn
from harness.conversation import compacting_turn, fork
from harness.model import Script
from harness.replies import Usage, bash, text, thinking

ANSWER = {"region": "north", "amounts": [10, 20]}
SCHEMA = {
    "type": "object",
    "properties": {
        "region": {"type": "string"},
        "amounts": {"type": "array", "items": {"type": "integer", "minimum": 0}},
        "remark": {"type": "string"},
    },
    "required": ["region", "amounts"],
}
"""It is open, and has a bound and an optional property, which not every provider's own mechanism takes."""


def picture() -> bytes:
    content = io.BytesIO()
    Image.new("RGB", (64, 48), "teal").save(content, "PNG")
    return content.getvalue()


@dataclass(frozen=True)
class Tour:
    """Its turns, in order."""

    opening: Turn
    cancelled: Turn
    resumed: Turn
    compacted: Turn
    typed: Turn
    forked: Turn


def open_with_an_image(api: Client, model: Script, session: str) -> Turn:
    """A turn with thinking, an attached image and two calls in one reply."""
    calls = bash("echo north-$((5 * 6))"), bash("echo south-$((2 + 3))")
    model.reply(thinking("Two ", signed=False), thinking("regions."), text("Looking."), *calls, usage=Usage(100, 10))
    model.reply(thinking("That is all."), text("North "), text("leads."), usage=Usage(200, 20))
    return _completed(api.run_turn(session, "Who leads?", files=[api.upload("chart.png", picture())["id"]]))


def take_tour(api: Client, model: Script, model_id: str, fork_to: str) -> Tour:
    session = api.create_session(model_id)
    opening = open_with_an_image(api, model, session)

    sleeper = Sleeper()
    model.reply(thinking("This takes a while."), bash(sleeper.command))
    api.send_message(session, "Count again")
    sleeper.wait_running()
    api.cancel(session)
    cancelled = api.finish(session)
    model.reply(thinking("So be it."), text("Stopped."))
    resumed = _completed(api.run_turn(session, "Never mind"))

    compacted = _completed(compacting_turn(api, model, session))

    model.reply(thinking("Check first."), bash("echo 10 20"))
    model.reply(thinking("Now as JSON."), text(json.dumps(ANSWER)))
    typed = _completed(api.run_turn(session, "Give me the figures", output_schema=SCHEMA))

    model.reply(thinking("Taking over."), bash("ls inputs"))
    model.reply(text("Still here."))
    forked = _completed(api.run_turn(fork(api, session, model_id=fork_to), "What do you have?"))
    return Tour(opening, cancelled, resumed, compacted, typed, forked)


def _completed(turn: Turn) -> Turn:
    assert turn.end["type"] == "turn.completed", turn.end
    return turn
