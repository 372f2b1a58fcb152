"""The template's parameters. SAM ignores a wrong name, and CloudFormation sees a wrong value only after the build."""

import math
import re
from collections.abc import Mapping
from typing import Any

import yaml

from deploy import ROOT

# This loader reads every value as text, and passes over CloudFormation's tags.
_DECLARED: dict[str, Any] = yaml.load((ROOT / "infra/template.yaml").read_text(), yaml.BaseLoader)["Parameters"]
DEFAULTS: dict[str, str] = {name: declared["Default"] for name, declared in _DECLARED.items()}
_NEEDS = {
    "DomainName": "CertificateArn",
    "WorkerSubnetIds": "WorkerSecurityGroupIds",
    "WorkerSecurityGroupIds": "WorkerSubnetIds",
}


def fault(name: str, value: str) -> str | None:
    declared = _DECLARED.get(name)
    if declared is None:
        return f"The template has no parameter {name}."
    if value not in declared.get("AllowedValues", [value]):
        return f"{name} is {value!r}, and must be one of {', '.join(declared['AllowedValues'])}."
    if not re.fullmatch(declared.get("AllowedPattern", ".*"), value):
        return f"{name} is {value!r}, and must match {declared['AllowedPattern']}."
    if declared["Type"] == "Number":
        least = int(declared.get("MinValue", 0))
        most = float(declared.get("MaxValue", math.inf))
        if not value.isdecimal() or not least <= int(value) <= most:
            bounds = f"from {least}" if most == math.inf else f"from {least} to {most:.0f}"
            return f"{name} is {value!r}, and must be a whole number {bounds}."
    return None


def unpaired(values: Mapping[str, str]) -> list[str]:
    return [f"{name} needs {other}." for name, other in _NEEDS.items() if values[name] and not values[other]]
