"""Holds each function to the memory and the timeout that the template gives it."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

import httpx
import psutil

from harness.localstack import LocalStackEnvironment, peak_mib

MB_PER_CPU = 1769
"""Lambda gives a function this share of a core for its memory."""


@dataclass(frozen=True)
class Reading:
    function: str
    during: str
    mib: int
    seconds: float
    """Of its longest invocation: as long as it took here, or as its CPU time would take at Lambda's share."""


class Gauge:
    """Of one test. It reads on after a breach, so that one run names them all."""

    def __init__(self, stack: LocalStackEnvironment, trace: BinaryIO, test: str) -> None:
        self._stack = stack
        self._trace = trace
        self._test = test
        self._cpu_seconds: dict[int, float] = {}
        self.readings: list[Reading] = []
        self.breaches: list[str] = []
        self._invocations()

    @contextmanager
    def during(self, what: str, scale: int = 1) -> Iterator[None]:
        """Measures the block, and the turns and deliveries that it began. Its time counts `scale` times."""
        try:
            yield
        finally:
            self._stack.wait_idle("worker", "webhooks")
            for function, seconds in self._invocations().items():
                self._read(function, seconds, what, scale)

    @contextmanager
    def trying(self, what: str) -> Iterator[None]:
        """The same for a block that the rest of the test does not need, whose failure is one more breach."""
        with self.during(what):
            try:
                yield
            except (AssertionError, httpx.TransportError) as error:
                self.breaches.append(f"{what}: {type(error).__name__} {str(error)[:300]!r}")

    def _invocations(self) -> dict[str, list[float]]:
        """By function, how long each took that has ended since the last call."""
        # A stream of `live` can outlast its reader.
        ended = defaultdict[str, list[float]](list, live=[])
        while (line := self._trace.readline()).endswith(b"\n"):
            if (record := json.loads(line))["kind"] == "invocation":
                ended[record["function"]].append(record["seconds"])
        self._trace.seek(-len(line), 1)
        return ended

    def _read(self, name: str, seconds: list[float], what: str, scale: int) -> None:
        function, mib, cpu = self._stack.function(name), 0, 0.0
        for process in function["processes"]:
            with suppress(OSError, KeyError, psutil.NoSuchProcess):
                mib = max(mib, peak_mib(process))
                total = sum(psutil.Process(process["pid"]).cpu_times()[:2])
                cpu += total - self._cpu_seconds.get(process["pid"], 0)
                self._cpu_seconds[process["pid"]] = total
        # The CPU time is known only for all the invocations together, so each is charged by its length.
        slowdown = cpu * MB_PER_CPU / function["memory"] / sum(seconds) if seconds else 0
        longest = max(seconds, default=0) * max(1, slowdown) * scale
        self.readings.append(Reading(name, f"{self._test}: {what}", mib, longest))
        if longest >= function["timeout"]:
            self.breaches.append(f"{what}: {name} would take {longest:.0f} s of its {function['timeout']}")
        if mib > function["memory"]:
            self.breaches.append(f"{what}: {name} took {mib} MiB of its {function['memory']}")
            # As Lambda would, which also keeps this peak from being blamed on the next request.
            self._stack.control("POST", f"/functions/{name}/kill")
