"""Replies that take their time, for the tests whose subject is time."""

import threading
import time
from collections.abc import Iterable

from harness.replies import Gate, Part
from harness.waiting import PATIENCE


def paced(parts: Iterable[Part], seconds: float) -> list[Part]:
    """These parts with a pause after each. The pauses end with the reply, or when its caller hangs up."""
    pairs = [(part, Gate()) for part in parts]

    def release_in_turn() -> None:
        for _, gate in pairs:
            if not gate.reached.wait(PATIENCE):
                return
            time.sleep(seconds)
            gate.release()

    threading.Thread(target=release_in_turn, daemon=True).start()
    return [part for pair in pairs for part in pair]
