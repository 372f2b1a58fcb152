"""What the deployment reads from, and puts in, the AWS account outside CloudFormation."""

import hashlib
import json
from functools import cache
from typing import Any

import boto3
from botocore.exceptions import ClientError

from deploy import Problem


class Account:
    def __init__(self, session: boto3.Session) -> None:
        self.client = cache(session.client)
        self.region: str = session.region_name
        identity = self.client("sts").get_caller_identity()
        self.id: str = identity["Account"]
        self.partition: str = identity["Arn"].split(":")[1]
        self.bucket = f"myelin-artifacts-{self.id}-{self.region}"

    def listing(self, service: str, operation: str, key: str, **request: Any) -> list[dict[str, Any]]:
        """The items under `key`, from every page."""
        pages = self.client(service).get_paginator(operation).paginate(**request)
        return [item for page in pages for item in page[key]]

    def unreserved_concurrency(self) -> int:
        settings = self.client("lambda").get_account_settings()
        return int(settings["AccountLimit"]["UnreservedConcurrentExecutions"])

    def quota(self, service: str, code: str) -> float | None:
        """None if Service Quotas does not give it, or not to this user."""
        try:
            reply = self.client("service-quotas").get_service_quota(ServiceCode=service, QuotaCode=code)
        except ClientError:
            return None
        return float(reply["Quota"]["Value"])

    def has_bucket(self) -> bool:
        try:
            # The name can be guessed, so a bucket of that name in another account must be an error.
            self.client("s3").head_bucket(Bucket=self.bucket, ExpectedBucketOwner=self.id)
        except ClientError as error:
            if error.response["Error"]["Code"] == "404":
                return False
            raise Problem(
                f"The bucket {self.bucket} cannot be used for build artifacts: {error}",
                "Allow yourself s3:ListBucket on it. If it is another account's, choose another --region.",
            ) from error
        return True

    def ensure_bucket(self) -> None:
        if not self.has_bucket():
            located: dict[str, Any] = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
            self.client("s3").create_bucket(Bucket=self.bucket, **({} if self.region == "us-east-1" else located))

    def upload_image(self, archive: bytes) -> str:
        key = f"sandbox/{hashlib.sha256(archive).hexdigest()}.zip"
        self.client("s3").put_object(Bucket=self.bucket, Key=key, Body=archive)
        return f"s3://{self.bucket}/{key}"

    def secret(self, arn: str) -> str:
        return str(self.client("secretsmanager").get_secret_value(SecretId=arn)["SecretString"])

    def provider_keys(self, arn: str) -> dict[str, str]:
        try:
            keys = json.loads(self.secret(arn))
        except ValueError:
            keys = None
        if not isinstance(keys, dict) or not all(isinstance(value, str) for value in keys.values()):
            raise Problem(f"The secret {arn} is not a JSON object of strings.", "Put one in it, such as {}.")
        return keys

    def put_provider_keys(self, arn: str, keys: dict[str, str]) -> None:
        self.client("secretsmanager").put_secret_value(SecretId=arn, SecretString=json.dumps(keys))
