"""Puts stored data into the stack's table and bucket.

Usage: load.py TABLE.jsonl OBJECTS_FOLDER
"""

import json
import sys
from base64 import b64decode
from pathlib import Path
from typing import Any

import boto3


def with_bytes(value: dict[str, Any]) -> dict[str, Any]:
    """boto3 encodes binary values itself."""
    return {"B": b64decode(value["B"])} if isinstance(value.get("B"), str) else value


items, objects = map(Path, sys.argv[1:])
(stack,) = boto3.client("cloudformation").describe_stacks(StackName="myelin-localstack")["Stacks"]
outputs = {each["OutputKey"]: each["OutputValue"] for each in stack["Outputs"]}

dynamodb = boto3.client("dynamodb")
for line in items.read_bytes().splitlines():
    dynamodb.put_item(TableName=outputs["TableName"], Item=json.loads(line, object_hook=with_bytes))

s3 = boto3.client("s3")
for path in objects.rglob("*"):
    if path.is_file():
        s3.put_object(Bucket=outputs["BucketName"], Key=str(path.relative_to(objects)), Body=path.read_bytes())
