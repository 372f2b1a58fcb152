"""A CloudFormation stack's state, and the way from each state to one that can be deployed."""

import time
from dataclasses import dataclass, field
from enum import Enum, auto

from botocore.exceptions import ClientError

from deploy import Problem
from deploy.account import Account

_ABSENT = "DELETE_COMPLETE"
_POLL_SECONDS = 2
_WORKING = {
    "CREATE_COMPLETE",
    "UPDATE_COMPLETE",
    "UPDATE_ROLLBACK_COMPLETE",
    "IMPORT_COMPLETE",
    "IMPORT_ROLLBACK_COMPLETE",
}
_NEVER_WORKED = {"CREATE_FAILED", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED"}


class Step(Enum):
    CREATE = auto()
    UPDATE = auto()
    RESUME = auto()
    """Goes on from a failure that was not rolled back."""
    RECREATE = auto()
    """Removes a first attempt that failed and holds no data, and creates the stack."""


@dataclass(frozen=True)
class Stack:
    name: str
    status: str = _ABSENT
    parameters: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)

    @property
    def is_busy(self) -> bool:
        # A stack in review is only a change set that nobody has executed.
        return self.status.endswith("_IN_PROGRESS") and self.status != "REVIEW_IN_PROGRESS"

    @property
    def works(self) -> bool:
        return self.status in _WORKING


def describe(account: Account, name: str) -> Stack:
    try:
        (found,) = account.client("cloudformation").describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if "does not exist" not in str(error):
            raise
        return Stack(name)
    return Stack(
        name,
        found["StackStatus"],
        {each["ParameterKey"]: each["ParameterValue"] for each in found.get("Parameters", [])},
        {each["OutputKey"]: each["OutputValue"] for each in found.get("Outputs", [])},
    )


def settled(account: Account, name: str) -> Stack:
    """Waits for the operation that is under way, if there is one."""
    stack = describe(account, name)
    if stack.is_busy:
        print(f"{name} is {stack.status}. Waiting for that to end.")
    while stack.is_busy:
        time.sleep(_POLL_SECONDS)
        stack = describe(account, name)
    return stack


def was_declined(account: Account, name: str) -> bool:
    """SAM succeeds also when its question is answered with no, and leaves the change set behind."""
    change_sets = account.listing("cloudformation", "list_change_sets", "Summaries", StackName=name)
    newest = max(change_sets, key=lambda each: each["CreationTime"], default=None)
    return newest is not None and newest["ExecutionStatus"] == "AVAILABLE"


def next_step(account: Account, stack: Stack) -> Step:
    """For a stack that is not busy."""
    if stack.status in (_ABSENT, "REVIEW_IN_PROGRESS"):
        return Step.CREATE
    if "SandboxImageUri" not in stack.parameters:
        raise Problem(f"The stack {stack.name} exists, and is not Myelin's.", "Choose another --stack-name.")
    if stack.works:
        return Step.UPDATE
    if stack.status in _NEVER_WORKED and not _holds_data(account, stack):
        return Step.RECREATE
    if stack.status in ("CREATE_FAILED", "UPDATE_FAILED"):
        return Step.RESUME
    where = f"--region {account.region} --stack-name {stack.name}"
    if stack.status == "UPDATE_ROLLBACK_FAILED":
        remedy = f"Correct the cause in its events, then run: aws cloudformation continue-update-rollback {where}"
    else:
        remedy = (
            "It may hold data, so it is left alone. Choose another --stack-name, or save what you need and run:\n"
            f"aws cloudformation delete-stack {where}"
        )
    raise Problem(f"The stack {stack.name} is {stack.status}, and cannot be updated.", remedy)


def _holds_data(account: Account, stack: Stack) -> bool:
    """A first attempt can fail late, at a domain for instance, and leave an API that somebody then uses."""
    resources = account.listing(
        "cloudformation", "list_stack_resources", "StackResourceSummaries", StackName=stack.name
    )
    present = {
        resource["LogicalResourceId"]: resource["PhysicalResourceId"]
        for resource in resources
        if resource["ResourceStatus"] not in ("CREATE_FAILED", "DELETE_COMPLETE") and "PhysicalResourceId" in resource
    }
    if table := present.get("Table"):
        items = account.client("dynamodb").scan(TableName=table, Limit=1, Select="COUNT", ConsistentRead=True)
        if items["Count"]:
            return True
    if (bucket := present.get("Bucket")) and account.client("s3").list_objects_v2(Bucket=bucket, MaxKeys=1)["KeyCount"]:
        return True
    return "ProviderSecret" in present and account.secret(present["ProviderSecret"]) != "{}"


def remove_failed_attempt(account: Account, stack: Stack) -> None:
    print(f"Removing the first attempt at {stack.name}, which failed and holds no data.")
    cloudformation = account.client("cloudformation")
    if stack.status == "CREATE_FAILED":
        # Only a rollback removes the table, the bucket, the key and the secret. A deletion would leave them behind.
        cloudformation.rollback_stack(StackName=stack.name)
        stack = settled(account, stack.name)
    if stack.status != _ABSENT:
        cloudformation.delete_stack(StackName=stack.name)
        stack = settled(account, stack.name)
    if stack.status != _ABSENT:
        raise Problem(
            f"The first attempt could not be removed: {stack.name} is {stack.status}.",
            "A new connector cannot be deleted for some minutes. Wait, run this, and deploy again:\n"
            f"aws cloudformation delete-stack --region {account.region} --stack-name {stack.name}",
        )
