"""On-demand prices in US dollars for us-east-1 and arm64, with no free tier, and what a record of use comes to."""

import math
from collections.abc import Iterable, Mapping

from bench.capacity import Json

WRITES = "DynamoDB write units"
READS = "DynamoDB read units"
COMPUTE = "Lambda GB-seconds"
SCRATCH = "Lambda GB-seconds of /tmp over 512 MB"
INVOCATIONS = "Lambda invocations"
GATEWAY = "API Gateway requests"
QUEUE = "SQS requests, with fair queuing"
S3_WRITES = "S3 writes and lists"
S3_READS = "S3 reads"
KEY_CALLS = "KMS requests"
SECRET_CALLS = "Secrets Manager requests"
LOGS = "Log kilobytes"

PER_MILLION = {
    WRITES: 0.625,
    READS: 0.125,
    COMPUTE: 13.3334,
    SCRATCH: 0.0309,
    INVOCATIONS: 0.20,
    GATEWAY: 3.50,
    QUEUE: 0.50,
    S3_WRITES: 5.00,
    S3_READS: 0.40,
    KEY_CALLS: 3.00,
    SECRET_CALLS: 5.00,
    LOGS: 0.50,
}
EMPTY_RECEIVES_PER_MILLION = 0.40
PER_MONTH = {
    "AWS::KMS::Key": 1.00,
    "AWS::SecretsManager::Secret": 0.40,
    "AWS::CloudWatch::Alarm": 0.10,
    "AWS::CloudWatch::Dashboard": 3.00,
}
FREE_WHILE_IDLE = (
    *("AWS::ApiGateway::", "AWS::DynamoDB::Table", "AWS::Events::Rule", "AWS::IAM::", "AWS::Lambda::"),
    *("AWS::EC2::SecurityGroup", "AWS::EC2::Subnet", "AWS::EC2::VPC", "AWS::Logs::LogGroup", "AWS::S3::", "AWS::SNS::"),
    *("AWS::Route53::RecordSet", "AWS::SQS::"),
)
"""The starts of the resource types that cost nothing but their use and what they store."""
HOURS_A_MONTH = 730

# A third party's reading of the MicroVM prices. A VM has a vCPU for every 2 GB.
VM_GB_SECOND = 0.0000036667 + 0.0000276944 / 2
SNAPSHOT_READ_GB = 0.00155
SNAPSHOT_WRITE_GB = 0.0038
SNAPSHOT_GB_SECOND = 0.08 / (HOURS_A_MONTH * 3600)
# Lambda's own START, END and REPORT lines.
PLATFORM_LOG_KILOBYTES = 0.3


def times_charged(resource: Json) -> int:
    """How often a resource pays its monthly price: an alarm on an expression pays for each metric in it."""
    return max(1, sum("MetricStat" in metric for metric in resource.get("Metrics", [])))


def use_of(record: Json, functions: Mapping[str, Json]) -> Mapping[str, float]:
    match record:
        case {"kind": "request"}:
            return {GATEWAY: 1}
        case {"kind": "invocation"}:
            seconds = math.ceil((record["init_seconds"] + record["seconds"]) * 1000) / 1000
            scratch_mb = functions[record["function"]].get("EphemeralStorage", {}).get("Size", 512) - 512
            memory = {COMPUTE: seconds * record["memory_mb"] / 1024, SCRATCH: seconds * scratch_mb / 1024}
            return {INVOCATIONS: 1, LOGS: PLATFORM_LOG_KILOBYTES, **memory}
        case {"service": "dynamodb"}:
            return {READS: record["reads"], WRITES: record["writes"]}
        case {"service": "sqs", "operation": "ReceiveMessage"} if not record["response"].get("Messages"):
            return {}  # Polling an empty queue belongs to the idle month.
        case {"service": "lambda"}:
            return {}  # A MicroVM is priced by its life.
        case {"service": "s3"}:
            return {S3_WRITES if record["operation"] in ("PUT", "POST") else S3_READS: 1}
    return {{"sqs": QUEUE, "kms": KEY_CALLS, "secretsmanager": SECRET_CALLS}[record["service"]]: 1}


def total_use(records: Iterable[Json], functions: Mapping[str, Json]) -> dict[str, float]:
    total = dict.fromkeys(PER_MILLION, 0.0)
    for record in records:
        for meter, amount in use_of(record, functions).items():
            total[meter] += amount
    return total


def dollars(use: Mapping[str, float]) -> float:
    return sum(amount * PER_MILLION[meter] for meter, amount in use.items()) / 1e6
