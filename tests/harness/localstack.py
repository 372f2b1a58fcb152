"""A deployment that is the real Lambda binaries on LocalStack, as `make localstack` runs them."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from harness.config import Config, Json
from harness.environment import ROOT, Environment, binary
from harness.serve import bare_environment
from harness.waiting import PATIENCE, until

RUN = [str(ROOT / ".tools/localstack/bin/python"), str(ROOT / "infra/localstack/run.py")]


class LocalStackEnvironment(Environment):
    """`flags` go to `infra/localstack/run.py`. Functions are named as their binaries, without `myelin-`.

    Closing one fails if, at any time in its life, a function overstepped its role or broke a rule of AWS.
    """

    jobs_url: str
    """The Function URL of the Jobs API."""

    def __init__(self, folder: Path, flags: Sequence[str] = ()) -> None:
        self.folder = folder
        self.flags = list(flags)
        self.process: subprocess.Popen[bytes] | None = None
        self._control: httpx.Client | None = None
        self._report: Json = {"permissions": [], "faults": []}

    def start(self, config: Config | None) -> None:
        with (self.folder / "stdout").open("wb") as out, (self.folder / "stderr").open("wb") as err:
            self.process = subprocess.Popen(
                [*RUN, "--port=0", f"--data={self.folder / 'data'}", *self.flags],
                env=bare_environment(self.folder) | {"MYELIN_BIN_DIR": str(binary("myelin").parent)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        until(self._listening, "the LocalStack set-up to listen", timeout=4 * PATIENCE)
        self.details: Json = json.loads((self.folder / "data/server.json").read_text())
        # With the stage in it, as the gateway's own URL has, so that nothing may assume an empty prefix.
        self.url = self.details["stage_url"]
        self.jobs_url = self.details["jobs_url"]
        self.admin_key = self.details["admin_key"]
        self._control = httpx.Client(base_url=self.details["control_url"], timeout=PATIENCE, trust_env=False)
        if config:
            self.configure(config)

    def _listening(self) -> bool:
        assert self.process and self.process.poll() is None, (self.folder / "stderr").read_text()[-4000:]
        return "Myelin is listening" in self.output()

    def output(self) -> str:
        """What it has printed for people."""
        return (self.folder / "stdout").read_text()

    def control(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Calls the API of `infra/localstack/standin/control.py`."""
        assert self._control
        response = self._control.request(method, path, **options)
        assert response.is_success, response.text
        return response

    def configure(self, config: Config) -> None:
        self.control("PUT", "/secrets/ProviderSecret", json=config.secrets)
        with self.admin() as admin:
            admin.push_config(config.toml())
        # Warm functions would go on with the old values for up to a minute.
        self.control("POST", "/recycle")

    def kill_worker(self) -> None:
        for name in ("live", "worker"):
            self.control("POST", f"/functions/{name}/kill")

    def function(self, name: str) -> Json:
        """What `changed` sets, its counts of `invocations` and `broken_replies`, and `processes` as `{pid, busy}`."""
        return dict(self.control("GET", f"/functions/{name}").json())

    def busy(self, name: str) -> set[int]:
        """The ids of a function's processes that are in an invocation."""
        return {process["pid"] for process in self.function(name)["processes"] if process["busy"]}

    def wait_idle(self, *names: str) -> None:
        until(lambda: not any(map(self.busy, names)), f"{' and '.join(names)} to return")

    def invoke(self, name: str, event: Json) -> bytes:
        return self.control("POST", f"/functions/{name}/invoke", json=event).content

    @contextmanager
    def changed(self, name: str, **settings: Any) -> Iterator[None]:
        """Gives a function another `timeout`, `reserved` concurrency or `variables` for a while, or a harsher Lambda:

        `freezes_after_reply` stops a process the moment that its reply's body ends, until its next invocation.
        `breaks_with_client` breaks the connection that carries its streamed reply when the client leaves.
        """
        before = self.function(name)
        self.control("PATCH", f"/functions/{name}", json=settings)
        try:
            yield
        finally:
            self.control("PATCH", f"/functions/{name}", json=before)

    @contextmanager
    def faults(self, **faults: Any) -> Iterator[None]:
        """`down` lists services that answer 500, `delay_ms` slows every call, `lose_messages` drops what is
        sent to the queues, and `launch_errors` lists the errors that the next MicroVM launches get."""
        self.control("PUT", "/faults", json=faults)
        try:
            yield
        finally:
            self.control("PUT", "/faults", json={})

    def report(self) -> Json:
        """The `permissions` that the functions have used, and their `faults` against AWS's rules."""
        if self._control:
            self._report = self.control("GET", "/report").json()
        return self._report

    def logs(self) -> str:
        return (self.folder / "data/functions.log").read_text()

    def close(self) -> None:
        if self.process is None or self.process.returncode is not None:
            return
        try:
            if self._control:
                self.report()
                self._control.close()
                self._control = None
            self.process.terminate()
            self.process.wait(PATIENCE)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        assert_within_rules(self._report)


def peak_mib(process: Json) -> int:
    """As the stand-in counts it, whose own report has only the largest of a deployment's life."""
    with open(f"/proc/{process['pid']}/status") as status:
        kib = {line.split(":")[0]: int(line.split()[1]) for line in status if line.endswith("kB\n")}
    return (kib["VmHWM"] - kib["RssFile"]) // 1024


def assert_within_rules(report: Json) -> None:
    """Fails on any call in a deployment's report that a role refused, and on any fault."""
    refused = [permission for permission in report["permissions"] if not permission["allowed"]]
    found = "\n".join(map(str, [*refused, *report["faults"]]))
    assert not found, f"this would fail on AWS, and came from this test or an earlier one:\n{found}"
