"""A deployment that is one `myelin serve` process, with a data folder of its own."""

import json
import re
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.config import Config, Json
from harness.environment import Environment, binary
from harness.waiting import PATIENCE, until

SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def bare_environment(home: Path) -> dict[str, str]:
    """Process variables with nothing of the developer's: no provider key, proxy or AWS profile."""
    return {
        "PATH": SYSTEM_PATH,
        "HOME": str(home),
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class ServeEnvironment(Environment):
    """`flags` and `variables` are added to the process's own, and may change between launches.

    `wrapper` is a command that the server's own is appended to, and that must replace itself with it.
    """

    def __init__(
        self,
        folder: Path,
        flags: Sequence[str] = (),
        variables: dict[str, str] | None = None,
        wrapper: Sequence[str] = (),
    ) -> None:
        self.folder = folder
        self.data = folder / "data"
        self.wrapper = wrapper
        self.flags = list(flags)
        self.variables = variables or {}
        self.config: Config | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self._port = 0
        self._reservation: socket.socket | None = None

    def start(self, config: Config | None) -> None:
        """With no configuration the server is given no `--config`."""
        self.config = config
        self.launch()

    def configure(self, config: Config) -> None:
        self.stop()
        self.start(config)

    def launch(self) -> None:
        """Starts the process, on the port and data of its last run if it had one."""
        command = [*self.wrapper, str(binary("myelin")), "serve", f"--port={self._port}", f"--data={self.data}"]
        variables = bare_environment(self.folder) | self.variables
        if self.config:
            (self.folder / "config.toml").write_text(self.config.toml())
            command.append(f"--config={self.folder / 'config.toml'}")
            variables |= self.config.secrets
        with (self.folder / "stdout").open("wb") as out, (self.folder / "stderr").open("ab") as err:
            self.process = subprocess.Popen(
                command + self.flags,
                cwd=self.folder,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        self._port = int(until(self._announcement, "myelin serve to listen")[1])
        self.url = f"http://127.0.0.1:{self._port}"
        until(self.server_file.exists, "server.json")
        self.admin_key = variables.get("MYELIN_ADMIN_KEY") or self.server_json()["admin_key"]

    def _announcement(self) -> re.Match[str] | None:
        assert self.process and self.process.poll() is None, f"serve exited:\n{self.logs()[-4000:]}"
        return re.match(r"Myelin is listening on http://127\.0\.0\.1:(\d+)\n", self.output())

    def send_signal(self, number: signal.Signals) -> None:
        """For SIGSTOP and SIGCONT."""
        assert self.process
        self.process.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> int:
        """Signals the process and returns its exit status."""
        assert self.process
        self.send_signal(number)
        status = self.process.wait(PATIENCE)
        self._reserve_port()
        return status

    def _reserve_port(self) -> None:
        """Keeps the port from other tests until the next launch. Only Linux lets the server bind beside this."""
        if self._port and not self._reservation and sys.platform == "linux":
            self._reservation = socket.socket()
            self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):  # Already taken, which matters only to a launch, and that will say so.
                self._reservation.bind(("127.0.0.1", self._port))

    def kill(self) -> None:
        self.stop(signal.SIGKILL)

    def restart(self) -> None:
        """A clean stop, then a start."""
        self.stop()
        self.launch()

    def kill_worker(self) -> None:
        self.kill()
        self.launch()

    def output(self) -> str:
        """What the latest launch has printed for people."""
        return (self.folder / "stdout").read_text()

    def logs(self) -> str:
        return (self.folder / "stderr").read_text()

    @property
    def server_file(self) -> Path:
        return self.data / "server.json"

    def server_json(self) -> Json:
        content: Json = json.loads(self.server_file.read_text())
        return content

    def close(self) -> None:
        if self.process and self.process.poll() is None:
            self.send_signal(signal.SIGCONT)
            try:
                self.stop()
            finally:
                self.kill()
        if self._reservation:
            self._reservation.close()
