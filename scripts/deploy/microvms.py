"""What the deployment asks of Lambda MicroVMs outside CloudFormation."""

from typing import Any

from botocore.exceptions import ClientError

from deploy import Problem
from deploy.account import Account

WITHOUT = "deploy without a sandbox: --parameter Sandbox=off"
KEPT_VERSIONS = 2
_SERVICE = "lambda-microvms"
# Zones that refuse a MicroVM connector. AWS publishes no list; these are the ones that users have reported.
_NO_MICROVMS = {"use1-az3", "use1-az5", "usw2-az4"}


def base_image_version(account: Account) -> str:
    image = f"arn:{account.partition}:lambda:{account.region}:aws:microvm-image:al2023-1"
    try:
        versions = account.listing(_SERVICE, "list_managed_microvm_image_versions", "items", imageIdentifier=image)
    except ClientError as error:
        raise Problem(
            f"Lambda MicroVMs are not offered in {account.region}, or you may not use them ({error}).",
            f"Choose another --region, or {WITHOUT}",
        ) from error
    available = [version for version in versions if version.get("status", "AVAILABLE") == "AVAILABLE"]
    if not available:
        raise Problem(f"No version of {image} is available.", "Name one: --parameter SandboxBaseVersion=VERSION")
    return str(max(available, key=lambda version: version["createdAt"])["imageVersion"])


def zones(account: Account) -> str:
    ordinary = [{"Name": "zone-type", "Values": ["availability-zone"]}]
    found = account.client("ec2").describe_availability_zones(Filters=ordinary)["AvailabilityZones"]
    return ",".join(sorted({zone["ZoneId"] for zone in found} - _NO_MICROVMS)[:2])


def _image(account: Account, stack_name: str) -> str:
    return f"arn:{account.partition}:lambda:{account.region}:{account.id}:microvm-image:{stack_name}-sandbox"


def _newest_versions(account: Account, image: str) -> list[dict[str, Any]]:
    versions = account.listing(_SERVICE, "list_microvm_image_versions", "items", imageIdentifier=image)
    return sorted(versions, key=lambda version: version["createdAt"], reverse=True)


def why_builds_failed(account: Account, stack_name: str) -> list[str]:
    """Neither the image nor its version gives a reason. Its builds do, one for each generation of processor."""
    image = _image(account, stack_name)
    failed = [version for version in _newest_versions(account, image) if version["state"] == "FAILED"]
    if not failed:
        return []
    builds = account.listing(
        _SERVICE, "list_microvm_image_builds", "items", imageIdentifier=image, imageVersion=failed[0]["imageVersion"]
    )
    return sorted({build["stateReason"] for build in builds if build.get("stateReason")})


def remove_old_versions(account: Account, stack_name: str) -> None:
    """An image holds at most 50, and each is billed. Those that a MicroVM still runs are left for the next time."""
    image = _image(account, stack_name)
    versions = _newest_versions(account, image)
    usable = [each["imageVersion"] for each in versions if (each["state"], each["status"]) == ("SUCCESSFUL", "ACTIVE")]
    machines = account.listing(_SERVICE, "list_microvms", "items", imageIdentifier=image)
    kept = {*usable[:KEPT_VERSIONS], *(each["imageVersion"] for each in machines if each["state"] != "TERMINATED")}
    for version in versions:
        if version["state"] in ("SUCCESSFUL", "FAILED", "DELETE_FAILED") and version["imageVersion"] not in kept:
            account.client(_SERVICE).delete_microvm_image_version(
                imageIdentifier=image, imageVersion=version["imageVersion"]
            )
            print(f"Removed version {version['imageVersion']} of the sandbox's image.")
