"""Measures Myelin on this machine and prints Markdown tables. Run it on a quiet machine, with release builds."""

import argparse
import asyncio
import os
import platform
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import psutil
from aiohttp import ClientSession, ClientTimeout, TCPConnector

from bench import (
    adapters,
    bill,
    cold_start,
    compare,
    console,
    content,
    growth,
    history,
    live,
    network,
    parallel,
    restart,
    round_trips,
    routes,
    sandbox,
    saves,
    sizing,
    users,
)
from bench.processes import cpu_cgroup
from bench.report import now, progress
from bench.servers import Bench, scripted_model

PARTS = {
    "compare": compare.compare,
    "tool-calls": sandbox.tool_calls,
    "large-file": sandbox.large_file,
    "saves": saves.saves,
    "network": network.network,
    "attachments": content.attachments,
    "typed-answers": content.typed_answers,
    "listing": growth.listing,
    "fork": growth.fork,
    "long-session": growth.long_session,
    "many-sessions": growth.many_sessions,
    "users": users.users,
    "stream-start": growth.stream_start,
    "soak": growth.soak,
    "routes": routes.routes,
    "cold-start": cold_start.cold_start,
    "restart": restart.restart,
    "live": live.live,
    "adapters": adapters.adapters,
    "parallel": parallel.parallel,
    "round-trips": round_trips.round_trips,
    "sizing": sizing.sizing,
    "bill": bill.bill,
    "long-session-reads": bill.long_session_reads,
    "history": history.history,
    "console": console.console,
}
# Flag: full size, size under --quick, meaning.
SIZES: dict[str, tuple[int | list[int], int | list[int], str]] = {
    "rounds": (6, 1, "scales how often each measurement is repeated"),
    "file-mib": (100, 2, "large-file and network"),
    "workspace-mib": (300, 10, "saves: the large workspace"),
    "workspace-files": (20_000, 400, "saves: the workspace of many files"),
    "changes": (20, 2, "saves: changes in a row; 9 or more include a fold"),
    "listed": ([100, 10_000], [20, 60], "listing: the two counts of sessions"),
    "fork-messages": (2000, 20, "fork"),
    "turns": (1000, 150, "long-session and long-session-reads"),
    "sessions": ([1000, 100_000], [20, 60], "many-sessions: the two counts"),
    "users": ([100, 100_000], [30, 60], "users: the two counts"),
    "turn-every": (1, 2, "users: one in this many has had a turn; at least 10 must have"),
    "events": ([100, 100_000], [50, 300], "stream-start: the two counts"),
    "streams": (300, 5, "soak: turns at once"),
    "soak-seconds": (300, 2, "soak"),
    "usual": (
        20,
        2,
        "routes: turns in a session, and each other resource; five times as many sessions",
    ),
    "long-reply": (20_000, 2000, "routes and live: chunks in a long reply"),
    "read-mb": ([20, 80], [1, 4], "routes: the two sizes of a history that is read whole"),
    "resent-turns": ([20, 200], [2, 4], "adapters: the two lengths of a resent history"),
    "call-ms": (4000, 300, "parallel: the length of each call"),
    "bill-seconds": (60, 5, "bill: the length of the streaming turns"),
    "schedules": (400, 20, "sizing: how many are due for the sweeper"),
    "history-turns": ([5, 50], [1, 2], "history: the two counts of turns"),
    "samples": (12, 2, "history: one-word turns measured after each count"),
    "sub-agents": (45, 3, "history: in a turn, at most 49"),
    "outputs": (20_000, 500, "history: files in outputs/"),
    "fork-images": ([5, 55], [1, 3], "history: the two counts of images before a fork"),
    "console-events": ([500, 5000], [40, 120], "console: the two lengths of a session"),
    "console-tokens": (600, 60, "console: in a reply"),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="make bench ARGS=",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:20}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", choices=PARTS, metavar="PART", help="default: all, in the order below")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to check that the benchmark works")
    servers = list(compare.SERVERS)
    parser.add_argument("--servers", nargs="+", choices=servers, default=servers, metavar="NAME", help=f"of {servers}")
    kinds = history.KINDS
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds, metavar="KIND", help=f"history: of {kinds}")
    steps = list(sizing.STEPS)
    parser.add_argument("--steps", nargs="+", choices=steps, default=steps, metavar="STEP", help=f"sizing: of {steps}")
    parser.add_argument("--memory", nargs="+", type=int, metavar="MB", help="sizing: in place of each step's sizes")
    parser.add_argument("--functions", nargs="+", metavar="NAME", help="sizing: only these in the step `others`")
    parser.add_argument("--cgroup", type=Path, default=cpu_cgroup(), help="sizing and bill: a writable control group")
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE", help="of the template")
    for flag, (full, _, meaning) in SIZES.items():
        count = len(full) if isinstance(full, list) else None
        parser.add_argument(f"--{flag}", type=int, nargs=count, default=full, metavar="N", help=f"{meaning} ({full})")
    if parser.parse_args().quick:
        parser.set_defaults(**{flag.replace("-", "_"): quick for flag, (_, quick, _) in SIZES.items()})
    return parser.parse_args()


async def run_parts(options: argparse.Namespace, scratch: Path) -> list[str]:
    """Runs each part, whatever became of the others, and returns the names of those that failed."""
    failed = []
    timeout = ClientTimeout(total=None, sock_read=120)
    async with (
        ClientSession(connector=TCPConnector(limit=0), timeout=timeout) as http,
        scripted_model(scratch) as model,
    ):
        for name in options.parts or PARTS:
            progress(f"{name}, at a load average of {os.getloadavg()[0]:.1f}")
            began = now()
            try:
                await PARTS[name](Bench(options, http, scratch, model))
            except Exception:
                traceback.print_exc()
                failed.append(name)
            progress(f"{name} took {(now() - began) / 1000:.0f} s")
    return failed


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The soak holds more sockets than the usual soft limit allows; children inherit the new one.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    # Not /tmp, which may be held in memory and would make durable writes free.
    scratch = Path(tempfile.mkdtemp(prefix="myelin-bench-", dir="/var/tmp"))
    scratch.chmod(0o755)

    memory = psutil.virtual_memory().total / 2**30
    print(f"{platform.system()} {platform.machine()}, {os.process_cpu_count()} cores, {memory:.0f} GiB.\n", flush=True)
    if failed := asyncio.run(run_parts(options, scratch)):
        sys.exit(f"Failed: {', '.join(failed)}. The logs are in {scratch}.")
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
