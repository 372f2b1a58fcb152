"""How the account's Lambda concurrency is shared out."""

from collections.abc import Mapping

# Lambda refuses a reservation that leaves the account less than this.
MINIMUM_UNRESERVED = 100
# With less than this to reserve, the caps would be too low to be of use.
MINIMUM_SPARE = 64

# For each parameter, its share as a divisor, and the most that it gets.
RESERVED = {"StreamConcurrency": (6, 200), "JobsConcurrency": (16, 50), "LiveConcurrency": (3, 1000)}
QUEUED = {
    "WorkerConcurrency": (4, 1000),
    "TakeoverConcurrency": (10, 200),
    "WatchdogConcurrency": (50, 20),
    "WebhookConcurrency": (20, 20),
}


def concurrency(unreserved: int, deployed: Mapping[str, str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Template parameters, given the account's unreserved concurrency, the stack's parameters and the user's own.

    What clients hold open gets caps of its own where the quota allows any. The queues take less than half of
    the rest, or the two each that Lambda demands, and the remainder is the API's.
    """
    held = {name: int(deployed.get(name, 0)) for name in RESERVED}
    available = unreserved + sum(held.values())
    spare = available - MINIMUM_UNRESERVED
    reserved = {name: int(chosen[name]) for name in RESERVED if name in chosen}
    # CloudFormation may raise one reservation before it lowers another, so only what is free now can be added.
    free = unreserved - MINIMUM_UNRESERVED - sum(max(0, value - held[name]) for name, value in reserved.items())
    for name, (divisor, most) in RESERVED.items():
        if name not in chosen:
            share = min(spare // divisor, most) if spare >= MINIMUM_SPARE else 0
            reserved[name] = min(share, held[name] + max(0, free))
            free -= max(0, reserved[name] - held[name])
    shared = available - sum(reserved.values())
    queued = {name: chosen.get(name, max(2, min(shared // divisor, most))) for name, (divisor, most) in QUEUED.items()}
    return {name: str(value) for name, value in (reserved | queued).items()}


def first_project_limits(unreserved: int) -> dict[str, int]:
    """Where nothing can be reserved, streams must leave room for the workers that they wait for."""
    is_small = unreserved < MINIMUM_UNRESERVED + MINIMUM_SPARE
    return {"max_open_streams": max(2, unreserved // 3)} if is_small else {}
