"""The time of day in the processes that preload `clock.c`, which a test can move while they run."""

import struct
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.environment import Environment
from harness.localstack import LocalStackEnvironment

_FUNCTIONS = (
    "sessions",
    "adapters",
    "history",
    "stream",
    "live",
    "resources",
    "admin",
    "worker",
    "watchdog",
    "webhooks",
    "sweeper",
)


class Clock:
    """It keeps ticking from wherever it is put. Keep Lambda's in the past or the present, where its deadlines hold."""

    def __init__(self, folder: Path) -> None:
        self._offset = folder / "offset"
        self._offset.touch()
        self.shift(timedelta())
        library = folder / "clock.so"
        options = ["-shared", "-fPIC", "-Wall", f'-DOFFSET="{self._offset}"']
        subprocess.run(["cc", *options, "-o", library, Path(__file__).with_suffix(".c"), "-ldl"], check=True)
        self.variables = {"LD_PRELOAD": str(library)}

    def shift(self, from_real_time: timedelta) -> None:
        # In place, because the processes have the file mapped.
        with self._offset.open("r+b") as offset:
            offset.write(struct.pack("q", from_real_time // timedelta(microseconds=1) * 1000))

    def set(self, moment: str) -> None:
        """`moment` is in ISO 8601, with its zone."""
        self.shift(datetime.fromisoformat(moment) - datetime.now(UTC))

    @contextmanager
    def around(self, cloud: LocalStackEnvironment) -> Iterator[None]:
        with ExitStack() as stack:
            for name in _FUNCTIONS:
                stack.enter_context(cloud.changed(name, variables=cloud.function(name)["variables"] | self.variables))
            yield


def sweep(deployment: Environment) -> bool:
    """For `until(lambda: sweep(own) and ...)`. On Lambda it spares the wait for the minute; a server sweeps itself."""
    if isinstance(deployment, LocalStackEnvironment):
        deployment.invoke("sweeper", {})
    return True
