"""Lambda's share of a CPU for a function's memory, as a Linux control group of version 1 or 2."""

from pathlib import Path

MB_PER_CPU = 1769
# AWS does not document the period. A short one is the harsher: it lets less of a request run in one burst.
PERIOD_MICROSECONDS = 20_000


class CpuShare:
    """A group for one process. It has no limit until `throttle`, as Lambda's init has none."""

    def __init__(self, group: Path) -> None:
        group.mkdir()
        self._group = group
        self._is_version_1 = (group / "cpu.cfs_quota_us").exists()

    def joining(self, binary: Path) -> list[str | Path]:
        """The command that runs a binary in the group. Moving a process there from outside would slow its start."""
        members = self._group / ("tasks" if self._is_version_1 else "cgroup.procs")
        return ["/bin/sh", "-c", 'echo 0 > "$0" && exec "$1"', members, binary]

    def throttle(self, memory_mb: int) -> None:
        quota = PERIOD_MICROSECONDS * memory_mb // MB_PER_CPU
        if self._is_version_1:
            (self._group / "cpu.cfs_period_us").write_text(str(PERIOD_MICROSECONDS))
            (self._group / "cpu.cfs_quota_us").write_text(str(quota))
        else:
            (self._group / "cpu.max").write_text(f"{quota} {PERIOD_MICROSECONDS}")

    def remove(self) -> None:
        self._group.rmdir()
