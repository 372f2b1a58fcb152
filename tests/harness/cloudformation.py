"""One stack in a mock CloudFormation, which keeps to the documented rules of each state and makes no resources."""

from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import uuid4

from harness.config import Json

DATA = ("Table", "Bucket", "ProviderSecret")
_UPDATABLE = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", "CREATE_FAILED", "UPDATE_FAILED")
_STACK = "AWS::CloudFormation::Stack"


class Refusal(Exception):
    def __init__(self, code: str, message: str, status: int = 400) -> None:
        self.code = code
        self.message = message
        self.status = status


class CloudFormation:
    """Its public methods are the API's actions. They take the form of a request, and give the reply's fields."""

    def __init__(self, name: str, outputs: dict[str, str]) -> None:
        self.name = name
        self.status: str | None = None
        self.becomes: str | None = None
        """The status in which the operation that is under way ends, once the stack has been described."""
        self.parameters: dict[str, str] = {}
        self.failures: dict[str, str] = {}
        """The resources that fail in the next deployment, and their reasons."""
        self.history: list[str] = []
        """What was done to the stack."""
        self.resources: set[str] = set()
        self.left_behind: set[str] = set()
        self.events: list[Json] = []
        self._outputs = outputs
        self._change: dict[str, str] = {}
        self._note(name, "REVIEW_IN_PROGRESS")

    def _exists(self) -> None:
        if self.status is None:
            raise Refusal("ValidationError", f"Stack with id {self.name} does not exist")

    def _note(self, resource: str, status: str, reason: str = "") -> None:
        identity = {"StackId": "stack-id", "StackName": self.name, "PhysicalResourceId": "stack-id"}
        self.events.append(
            identity
            | {"EventId": str(uuid4()), "LogicalResourceId": resource}
            | {"ResourceType": _STACK if resource == self.name else "AWS::Mock::Resource"}
            | {"ResourceStatus": status, "ResourceStatusReason": reason}
            | {"Timestamp": (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(minutes=len(self.events))).isoformat()}
        )

    def _enter(self, status: str) -> None:
        self.status = status
        self._note(self.name, status)

    def describe_stacks(self, _: Json) -> Json:
        self._exists()
        stack: dict[str, Any] = {"StackName": self.name, "StackStatus": self.status}
        stack["Parameters"] = [{"ParameterKey": key, "ParameterValue": value} for key, value in self.parameters.items()]
        if self.status in _UPDATABLE[:3]:
            stack["Outputs"] = [{"OutputKey": key, "OutputValue": value} for key, value in self._outputs.items()]
        if self.becomes:
            self.status = None if self.becomes == "DELETE_COMPLETE" else self.becomes
            self.becomes = None
        return {"Stacks": [stack]}

    def describe_stack_events(self, _: Json) -> Json:
        self._exists()
        return {"StackEvents": self.events[::-1]}

    def list_stack_resources(self, _: Json) -> Json:
        made = [{"LogicalResourceId": name, "PhysicalResourceId": name.lower()} for name in self.resources]
        return {"StackResourceSummaries": [each | {"ResourceStatus": "CREATE_COMPLETE"} for each in made]}

    def get_template_summary(self, _: Json) -> Json:
        return {"Parameters": [{"ParameterKey": key} for key in self.parameters]}

    def create_change_set(self, form: Json) -> Json:
        allowed = (None, "REVIEW_IN_PROGRESS") if form["ChangeSetType"] == "CREATE" else _UPDATABLE
        if self.status not in allowed:
            raise Refusal("ValidationError", f"Stack:{self.name} is in {self.status} state and can not be updated.")
        if form["ChangeSetType"] == "CREATE":
            self._enter("REVIEW_IN_PROGRESS")
        self._change = {
            name: form[field]
            if (field := key.replace("ParameterKey", "ParameterValue")) in form
            else self.parameters[name]
            for key, name in form.items()
            if key.endswith(".ParameterKey")
        }
        return {"Id": "change-set", "StackId": "stack-id"}

    def list_change_sets(self, _: Json) -> Json:
        waiting = {"ExecutionStatus": "AVAILABLE", "CreationTime": "2027-01-01T00:00:00Z"}
        return {"Summaries": [waiting] if self._change else []}

    def describe_change_set(self, _: Json) -> Json:
        return {"Status": "CREATE_COMPLETE", "Changes": []}

    def execute_change_set(self, form: Json) -> Json:
        stays = form.get("DisableRollback") == "true"
        if self.status in ("CREATE_FAILED", "UPDATE_FAILED") and not stays:
            raise Refusal("ValidationError", f"This stack is currently in a non-terminal [{self.status}] state.")
        verb = "CREATE" if self.status == "REVIEW_IN_PROGRESS" else "UPDATE"
        self.history.append(verb.lower() + (" without rollback" if stays else ""))
        self._enter(f"{verb}_IN_PROGRESS")
        change = self._change
        self._change = {}
        failures = self.failures
        self.failures = {}
        for resource, reason in failures.items():
            self._note(resource, f"{verb}_FAILED", reason)
        if failures and not stays:
            self._enter("ROLLBACK_COMPLETE" if verb == "CREATE" else "UPDATE_ROLLBACK_COMPLETE")
            return {}
        self.parameters = {"Sandbox": "microvm", "SandboxImageUri": "s3://unset/unset.zip"} | change
        self.resources = set(DATA)
        self._enter(f"{verb}_FAILED" if failures else f"{verb}_COMPLETE")
        return {}

    def rollback_stack(self, _: Json) -> Json:
        if self.status != "CREATE_FAILED":
            raise Refusal("ValidationError", f"RollbackStack cannot be called from {self.status}.")
        self.history.append("roll back")
        self.resources = set()
        self._enter("ROLLBACK_IN_PROGRESS")
        self.becomes = "ROLLBACK_COMPLETE"
        return {"StackId": "stack-id"}

    def delete_stack(self, _: Json) -> Json:
        self.history.append("delete")
        self.left_behind |= self.resources
        self.resources = set()
        self.parameters = {}
        self.events = []
        self._enter("DELETE_IN_PROGRESS")
        self.becomes = "DELETE_COMPLETE"
        return {}
