"""Why a deployment failed: the resources, their reasons, and the end of the image's build log."""

from collections.abc import Iterator
from datetime import datetime
from itertools import takewhile
from textwrap import indent
from typing import Any

from botocore.exceptions import ClientError

from deploy import microvms
from deploy.account import Account

BUILD_STREAM = "sandbox-build"
_TAIL_LINES = 40
# By words of CloudFormation's reason.
_REMEDIES = {
    "not available for compute type": "Choose two other zones, as in --parameter SandboxZoneIds=use1-az4,use1-az6",
    "UnreservedConcurrentExecution": "Other functions have reserved more meanwhile. Deploy again to share the rest.",
    "MemorySize": "A new account's functions may have at most 3,008 MB. Lower the memory parameters.",
    "already exists": "An earlier stack of this name left it behind. Delete it, or choose another --stack-name.",
    "not authorized": "Give the credentials that deploy this permission.",
}


def _events(account: Account, name: str) -> Iterator[dict[str, Any]]:
    """Newest first."""
    try:
        for page in account.client("cloudformation").get_paginator("describe_stack_events").paginate(StackName=name):
            yield from page["StackEvents"]
    except ClientError as error:
        if "does not exist" not in str(error):
            raise


def newest_event(account: Account, name: str) -> str | None:
    return next((event["EventId"] for event in _events(account, name)), None)


def explain(account: Account, name: str, after: str | None) -> str:
    """`after` is the stack's newest event from before the deployment. Empty if no resource failed since."""
    events = list(takewhile(lambda event: event["EventId"] != after, _events(account, name)))[::-1]
    lines = []
    for event in events:
        resource = event["LogicalResourceId"]
        reason = event.get("ResourceStatusReason", "")
        # One failure cancels whatever else is under way.
        if not event["ResourceStatus"].endswith("_FAILED") or resource == name or reason.endswith("cancelled"):
            continue
        lines.append(f"{resource} ({event['ResourceStatus']}): {reason}")
        lines += [f"  {remedy}" for words, remedy in _REMEDIES.items() if words in reason]
        if resource == "SandboxImage":
            lines += [indent(line, "  ") for line in _build(account, name, events[0]["Timestamp"], event["Timestamp"])]
    return "\n".join(lines)


def _build(account: Account, name: str, began: datetime, failed: datetime) -> Iterator[str]:
    try:
        yield from microvms.why_builds_failed(account, name)
    except ClientError as error:
        yield f"Its builds cannot be listed: {error}"
    group = f"/myelin/{name}"
    try:
        # The rollback of an update builds the old image again, into the same stream.
        log = account.client("logs").get_log_events(
            logGroupName=group,
            logStreamName=BUILD_STREAM,
            startTime=int(began.timestamp() * 1000),
            endTime=int(failed.timestamp() * 1000) + 1,
            limit=_TAIL_LINES,
        )
    except ClientError as error:
        yield f"Its log in {group} cannot be read: {error}"
        return
    yield f"The end of its log, from the stream {BUILD_STREAM} of {group}:"
    yield from (indent(event["message"].rstrip(), "  | ") for event in log["events"])
