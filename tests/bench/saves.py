"""What saving a small change costs in a large workspace, and what restoring it costs, on the stand-in MicroVM."""

from dataclasses import dataclass

from bench.capacity import Json
from bench.commands import shell
from bench.lambdas import Lambdas, lambdas
from bench.processes import MIB
from bench.report import Cell, median, require, table, verdict
from bench.servers import Bench

KIB = 1024
SMALLEST_LINK = {"bytes_per_second": 1_000_000}
OPEN_LINK = {"requests_per_second": 1_000_000}
FILE_KIB = (1, 250)
FOLDERS = 100
DIGEST = "find . -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum"


@dataclass
class Cost:
    """Of one turn. `stored` counts the workspace's objects alone."""

    output: str
    ms: float
    requests: int
    into_vm: int
    out_of_vm: int
    stored: int
    has_folded: bool


class Workspace:
    def __init__(self, bench: Bench, stack: Lambdas, session: str) -> None:
        self._bench = bench
        self._stack = stack
        self._session = session

    async def _machines(self) -> list[Json]:
        return (await self._stack.control("GET", "/microvms"))["machines"]

    async def _counts(self) -> list[int]:
        links = [machine["link"] for machine in await self._machines()]
        return [sum(link[name] for link in links) for name in ("requests", "bytes_in", "bytes_out")]

    async def run(self, command: str) -> Cost:
        before = await self._counts()
        turn, output = await shell(self._bench, self._stack.client.live(), self._session, command)
        await self._stack.idle()
        requests, into_vm, out_of_vm = (new - old for new, old in zip(await self._counts(), before, strict=True))
        calls = [record for record in self._stack.records() if "/workspace/" in record.get("path", "")]
        stored = sum(call["sent"] for call in calls)
        has_folded = any(call["operation"] == "DELETE" for call in calls)
        return Cost(output, turn.ended - turn.began, requests, into_vm, out_of_vm, stored, has_folded)

    async def end_vm(self) -> None:
        await self._stack.control("POST", f"/microvms/{(await self._machines())[-1]['microvmId']}/terminate")


def fillings(bench: Bench) -> dict[str, str]:
    """The command that makes each workspace, by its name."""
    mib, files = bench.options.workspace_mib, bench.options.workspace_files
    text = f"base64 /dev/urandom | head -c {files // FOLDERS}K | split -b 1K -a 4 - $folder/"
    return {
        f"{mib} MiB": f"head -c {mib}M /dev/urandom | split -b 10M",
        f"{files:,} files": f"for folder in $(seq {FOLDERS}); do mkdir $folder; {text}; done",
    }


def rewrite(kib: int, number: int) -> str:
    return f"head -c {kib}K /dev/urandom > changed-{kib}-{number}"


def summary(kib: int, unchanged_ms: float, costs: list[Cost]) -> list[Cell]:
    added = [cost.ms - unchanged_ms for cost in costs]
    sent = [cost.out_of_vm / KIB for cost in costs]
    stored = [cost.stored / KIB for cost in costs]
    figures = [figure for values in (added, sent, stored) for figure in (median(values), max(values))]
    folds = sum(cost.has_folded for cost in costs)
    return [kib, *figures, folds, verdict(max(added) < 1000), verdict(max(sent) < 2 * kib + 64)]


async def saves(bench: Bench) -> None:
    """One file changed in a large workspace, over the smallest MicroVM's link; and the workspace's restore."""
    numbers = range(bench.options.changes)
    changes: list[list[Cell]] = []
    restores: list[list[Cell]] = []
    async with lambdas(bench, microvms=True) as stack:
        for name, filling in fillings(bench).items():
            workspace = Workspace(bench, stack, await stack.client.create_session())
            await workspace.run("; ".join([filling, *(rewrite(kib, number) for kib in FILE_KIB for number in numbers)]))

            await stack.control("PUT", "/faults", {"link": SMALLEST_LINK})
            unchanged_ms = median([(await workspace.run("true")).ms for _ in range(1 + bench.options.rounds)])
            for kib in FILE_KIB:
                costs = [await workspace.run(rewrite(kib, number)) for number in numbers]
                require(all(cost.stored > kib * KIB for cost in costs), "a change was not saved")
                changes.append([name, unchanged_ms, *summary(kib, unchanged_ms, costs)])
            await stack.control("PUT", "/faults", {"link": OPEN_LINK})

            digest = (await workspace.run(DIGEST)).output
            await workspace.end_vm()
            restore = await workspace.run("true")
            require((await workspace.run(DIGEST)).output == digest, "the workspace came back changed")
            restores.append([name, restore.ms / 1000, restore.into_vm / MIB, restore.requests])
            await workspace.end_vm()

    measures = ("Added, ms", "Out of the VM, KiB", "To S3, KiB")
    figures = [heading for measure in measures for heading in (measure, "Worst")]
    table(
        "Saving one changed file",
        [
            "Workspace",
            "Turn with no change, ms",
            "File, KiB",
            *figures,
            "Folds",
            "Under 1 s",
            "Under 2 × file + 64 KiB",
        ],
        changes,
        f"Medians and the worst of {len(numbers)} live turns in a row, each of which rewrites another file with random "
        "bytes. The stand-in MicroVM's link is held to 1 MB a second, and answers 429 past 10 requests. "
        "The targets are judged on the worst turn, and the second on what leaves the VM.",
    )
    table(
        "Restoring a workspace",
        ["Workspace", "Seconds", "Into the VM, MiB", "Requests"],
        restores,
        "A whole turn on a new stand-in MicroVM, whose link is not held back.",
    )
