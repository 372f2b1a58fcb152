"""The benchmark's child processes: starting them on loopback, metering them, and stopping them."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.report import require

ROOT = Path(__file__).resolve().parents[2]
BINARIES = Path(os.environ.get("MYELIN_BIN_DIR", ROOT / "target/release")).resolve()
MIB = 2**20
NO_AWS = {
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# PostgreSQL will not run as root.
POSTGRES_USER = "nobody" if os.geteuid() == 0 else None


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def install(need: str) -> None:
    subprocess.run([ROOT / "scripts/install.sh", need], check=True)


def python_environment(name: str, requirements: str) -> Path:
    """The `bin` folder of .tools/NAME, installed if need be."""
    subprocess.run([ROOT / "scripts/venv.sh", name, requirements], check=True)
    return ROOT / ".tools" / name / "bin"


def peak_mib(pid: int) -> float:
    """The most that a process has held. Only Linux keeps that; elsewhere, what it holds now."""
    with suppress(FileNotFoundError):
        status = Path(f"/proc/{pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024
    return psutil.Process(pid).memory_info().rss / MIB


def cpu_ms(pid: int) -> float:
    """What a running process has used, by Linux's clock for it, whose id is made as `clock_getcpuclockid` does."""
    return time.clock_gettime(~pid << 3 | 2) * 1000


def cpu_cgroup() -> Path:
    """The root of the CPU controller, of version 1 or 2."""
    version_1 = Path("/sys/fs/cgroup/cpu")
    return version_1 if version_1.exists() else version_1.parent


class Child:
    """A process and its descendants. It inherits none of the caller's keys or proxies."""

    def __init__(
        self,
        command: Sequence[object],
        folder: Path,
        environment: Mapping[str, str] | None = None,
        user: str | None = None,
    ) -> None:
        self.folder = folder
        self.log = folder / f"{Path(str(command[0])).name}.log"
        inherited = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
        with self.log.open("ab") as log:
            self.process = psutil.Popen(
                list(map(str, command)),
                cwd=folder,
                env={**inherited, **NO_AWS, **(environment or {})},
                user=user,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def check_alive(self) -> None:
        require(self.process.poll() is None, f"a process exited; see {self.log}")

    async def listening(self, port: int) -> None:
        while True:
            self.check_alive()
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return
            await asyncio.sleep(0.002)

    async def printed(self, text: str) -> None:
        while text not in self.log.read_text():
            self.check_alive()
            await asyncio.sleep(0.1)

    def total(self, measure: Callable[[psutil.Process], float]) -> float:
        total = 0.0
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
        return total

    def cpu_ms(self) -> float:
        """User and system time, with that of descendants that have ended."""
        return 1000 * self.total(lambda process: sum(process.cpu_times()[:4]))

    def resident_mib(self) -> float:
        return self.total(lambda process: process.memory_info().rss) / MIB

    def stop(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGINT)
            try:
                self.process.wait(15)
            except psutil.TimeoutExpired:
                self.kill()

    def kill(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def peak_mib(self) -> float:
        """Of the main process alone."""
        return peak_mib(self.process.pid)


@contextmanager
def stopping(child: Child) -> Iterator[Child]:
    try:
        yield child
    finally:
        child.stop()


def start_postgres(folder: Path, port: int) -> Child:
    """A new cluster with PostgreSQL's default settings, durable commits among them."""
    initdb = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb")))
    data = folder / "postgres"
    data.mkdir()
    if POSTGRES_USER:
        shutil.chown(data, POSTGRES_USER)
    create = [str(initdb), f"--pgdata={data}", "--username=bench", "--auth=trust", "--encoding=UTF8", "--no-sync"]
    subprocess.run(create, cwd=folder, user=POSTGRES_USER, check=True, stdout=subprocess.DEVNULL)
    settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories="]
    return Child([initdb.with_name("postgres"), "-D", data, *settings], folder, user=POSTGRES_USER)


def start_redis(folder: Path, port: int) -> Child:
    return Child(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], folder)
