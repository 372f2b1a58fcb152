"""The template, transformed by SAM and resolved as CloudFormation would."""

import json
import re
import subprocess
from functools import cache

import pytest

from deploy import sizing
from harness.environment import ROOT, binary
from harness.localstack import RUN
from harness.serve import bare_environment
from standin import of_type
from standin.policy import Need, Role
from standin.routes import Routes

pytestmark = pytest.mark.lambda_only

STREAMING = {"StreamFunction", "HistoryFunction", "AdaptersFunction", "JobsFunction", "LiveFunction"}
ACCOUNT_SIZED = ("StreamConcurrency=200", "JobsConcurrency=50", "LiveConcurrency=300", "WorkerConcurrency=250")
RUN_TURNS = {"WorkerFunction", "LiveFunction"}
QUEUES = ("TurnQueue", "TakeoverQueue", "WatchdogQueue", "WebhookQueue")
ADAPTED = (
    *("/ai-sdk/chat/x", "/ai-sdk/chat/x/messages", "/ai-sdk/files/x"),
    *("/openai/v1/models", "/openai/v1/responses/x/cancel", "/openai/v1/conversations/x/items"),
    *("/anthropic/v1/agents", "/anthropic/v1/sessions/x/events", "/anthropic/v1/sessions/x/resources"),
)
SENDS = ("messages", "tool_results", "approvals")


@cache
def resolved(*parameters):
    flags = [f"--parameter={each}" for each in parameters]
    return json.loads(subprocess.check_output([*RUN, "--describe", *flags], env=bare_environment(ROOT / ".tools")))


def properties(name, *parameters):
    return resolved(*parameters)[name]["Properties"]


def functions(*parameters):
    return of_type(resolved(*parameters), "AWS::Lambda::Function")


def role(function):
    return Role(properties(functions()[function]["Role"].removesuffix(".Arn")))


def routed(method, path):
    route = Routes(properties("Api")["Body"]).find(method, re.sub(r"\{\w+\}", "x_1", path))
    assert route, f"the gateway itself would refuse {method} {path}"
    assert route.streams == (route.function in STREAMING), f"{method} {path}"
    assert route.timeout >= functions()[route.function]["Timeout"], f"the gateway gives up on {path} first"
    return route.function


def test_every_openapi_route_reaches_its_function():
    paths = json.loads((ROOT / "docs/openapi.json").read_text())["paths"]
    reached = set()
    for path, operations in paths.items():
        if path.endswith("/events/stream"):
            expected = "StreamFunction"
        elif path.endswith("/events"):
            expected = "HistoryFunction"
        elif path.endswith("/stream"):
            expected = "LiveFunction"
        else:
            expected = {"sessions": "SessionsFunction", "admin": "AdminFunction"}.get(
                path.split("/")[2], "ResourcesFunction"
            )
        for method in [*operations.keys() - {"parameters"}, "options"]:
            assert routed(method, path) == expected, f"{method} {path}"
        reached.add(expected)
    assert len(reached) == 6


@pytest.mark.parametrize(
    ("method", "path", "function"),
    [
        ("GET", "/jobs", "JobsFunction"),
        ("POST", "/jobs/agent_chat", "LiveFunction"),
        ("POST", "/jobs/agent_chat/events", "LiveFunction"),
        ("POST", "/jobs/agent_chat/unknown", "JobsFunction"),
        ("POST", "/jobs/agent_chat/events/unknown", "JobsFunction"),
        ("POST", "/jobs/cancel_agent_turn", "JobsFunction"),
        ("POST", "/jobs/cancel_agent_turn/events", "JobsFunction"),
        *(("POST", f"/v1/sessions/x/{send}/unknown", "SessionsFunction") for send in SENDS),
        ("GET", "/health", "JobsFunction"),
        *(("POST", path, "LiveFunction") for path in ("/ai-sdk/chat", "/openai/v1/responses")),
        *(("GET", path, "LiveFunction") for path in ("/ai-sdk/chat/x/stream", "/openai/v1/responses/x")),
        ("GET", "/anthropic/v1/sessions/x/events/stream", "LiveFunction"),
        *(("GET", path, "AdaptersFunction") for path in ADAPTED),
        ("GET", "/console", "ConsoleFunction"),
        ("GET", "/console/", "ConsoleFunction"),
        ("GET", "/console/lib/app.js", "ConsoleFunction"),
        ("GET", "/", "ResourcesFunction"),
        ("GET", "/v1", "ResourcesFunction"),
        ("GET", "/v2/sessions", "ResourcesFunction"),
    ],
)
def test_routes_outside_the_openapi_document_reach_their_function(method, path, function):
    assert routed(method, path) == function


def test_the_gateway_may_invoke_every_function_it_routes_to():
    permissions = of_type(resolved(), "AWS::Lambda::Permission").values()
    granted = {(each["FunctionName"], each.get("SourceArn", "").partition("/*/*")[2]) for each in permissions}
    for path in properties("Api")["Body"]["paths"]:
        assert (routed("GET", path), re.sub(r"\{.+?\}", "*", path)) in granted


def test_the_function_url_leads_to_a_function_that_runs_no_turn():
    assert properties("JobsFunctionUrl")["TargetFunctionArn"].endswith(":JobsFunction")


def test_the_api_is_regional_throttled_and_passes_bytes():
    assert properties("Api")["EndpointConfiguration"] == {"Types": ["REGIONAL"]}
    assert properties("Api")["Body"]["x-amazon-apigateway-binary-media-types"] == ["*/*"]
    (stage,) = of_type(resolved(), "AWS::ApiGateway::Stage").values()
    assert int(stage["MethodSettings"][0]["ThrottlingRateLimit"]) > 0


def test_every_function_crate_is_deployed():
    crates = {f"myelin-{path.name}" for path in (ROOT / "functions").iterdir()}
    assert {function["Code"]["S3Key"] for function in functions().values()} == crates


def test_the_table_is_the_one_that_the_code_defines():
    schema = json.loads(subprocess.check_output([binary("myelin"), "dynamodb", "--schema"]))
    del schema["TableName"]
    table = properties("Table")
    assert {key: table[key] for key in schema} == schema
    assert table.keys() - schema.keys() == {
        "TimeToLiveSpecification",
        "PointInTimeRecoverySpecification",
        "SSESpecification",
    }
    assert table["TimeToLiveSpecification"] == {"AttributeName": "expires", "Enabled": True}


@pytest.mark.parametrize("name", ["Table", "Bucket", "Key", "ProviderSecret"])
def test_data_outlives_the_stack(name):
    assert resolved()[name]["DeletionPolicy"].startswith("Retain")
    assert resolved()[name]["UpdateReplacePolicy"] == "Retain"


@pytest.mark.parametrize(
    "mapping",
    ["WorkerFunctionTurns", "WorkerFunctionTakeovers", "WatchdogFunctionChecks", "WebhooksFunctionDeliveries"],
)
def test_a_queue_and_its_function_agree(mapping):
    source = properties(mapping)
    function = functions()[source["FunctionName"]]
    queue = properties(source["EventSourceArn"].removesuffix(".Arn"))
    assert queue["VisibilityTimeout"] >= function["Timeout"], "Lambda refuses the mapping otherwise"
    assert queue["RedrivePolicy"]["deadLetterTargetArn"] == "DeadLetters.Arn"
    assert source["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
    assert function["RecursiveLoop"] == "Allow", "Lambda cuts a chain of invocations at 16"
    for action in ("ReceiveMessage", "DeleteMessage", "GetQueueAttributes"):
        assert role(source["FunctionName"]).allows(Need(f"sqs:{action}", source["EventSourceArn"]))


def test_a_worker_takes_one_turn_at_a_time():
    assert properties("WorkerFunctionTurns")["BatchSize"] == properties("WorkerFunctionTakeovers")["BatchSize"] == 1


def test_each_queue_has_a_concurrency_of_its_own():
    shares = {"Worker": "11", "Takeover": "12", "Watchdog": "13", "Webhook": "14"}
    resources = resolved(*(f"{name}Concurrency={share}" for name, share in shares.items()))
    mappings = of_type(resources, "AWS::Lambda::EventSourceMapping").values()
    found = {each["EventSourceArn"]: each["ScalingConfig"]["MaximumConcurrency"] for each in mappings}
    assert found == {
        "TurnQueue.Arn": "11",
        "TakeoverQueue.Arn": "12",
        "WatchdogQueue.Arn": "13",
        "WebhookQueue.Arn": "14",
    }


@pytest.mark.parametrize("parameters", [(), ("Sandbox=off", "WorkerSubnetIds=subnet-1", "WorkerSecurityGroupIds=sg-1")])
def test_live_runs_a_turn_with_all_that_the_worker_has(parameters):
    live, worker = (properties(name, *parameters) for name in ("LiveFunction", "WorkerFunction"))
    for key in ("Role", "MemorySize", "Timeout", "EphemeralStorage", "VpcConfig"):
        assert live.get(key) == worker.get(key), key
    assert live["Environment"]["Variables"] == worker["Environment"]["Variables"] | {"MYELIN_LIVE_TURNS": "off"}


def test_a_workers_disk_holds_the_largest_save_beside_the_largest_delivery():
    def constant(path, name):
        return int(re.search(rf"{name}: \w+ = ([\d_]+)", (ROOT / path).read_text())[1])

    workspace = constant("shared/domain/src/config.rs", "MOST_WORKSPACE_MIB")
    layer = workspace + workspace // 8 + constant("functions/worker/src/layers.rs", "INDEX_BYTES")
    delivery = constant("shared/domain/src/limits.rs", " FILE_BYTES")
    assert properties("WorkerFunction")["EphemeralStorage"]["Size"] >= layer + delivery


def test_every_function_but_the_console_is_sized_by_a_parameter():
    sized = functions(*(f"{name}Memory=1769" for name in ("Worker", "Sessions", "Api", "Stream", "Background")))
    assert [name for name, function in sized.items() if int(function["MemorySize"]) != 1769] == ["ConsoleFunction"]


def test_live_turns_are_on_where_they_are_capped():
    assert properties("LiveFunction", *ACCOUNT_SIZED)["Environment"]["Variables"]["MYELIN_LIVE_TURNS"] == "on"


def test_the_default_concurrency_is_that_of_the_smallest_quota():
    derived = (f"{name}={value}" for name, value in sizing.concurrency(10, {}, {}).items())
    assert resolved(*derived) == resolved()


def test_concurrency_is_reserved_only_when_asked_for():
    def reserved(*parameters):
        key = "ReservedConcurrentExecutions"
        return {name: function[key] for name, function in functions(*parameters).items() if key in function}

    assert reserved() == {}
    assert reserved(*ACCOUNT_SIZED) == {"StreamFunction": "200", "JobsFunction": "50", "LiveFunction": "300"}


@pytest.mark.parametrize(
    ("action", "resource", "holders"),
    [
        ("secretsmanager:GetSecretValue", "AdminSecret", {"AdminFunction"}),
        ("secretsmanager:GetSecretValue", "ProviderSecret", RUN_TURNS | {"JobsFunction", "WebhooksFunction"}),
        ("kms:GenerateDataKey", "Key.Arn", RUN_TURNS | {"ResourcesFunction"}),
        ("kms:Decrypt", "Key.Arn", RUN_TURNS | {"WebhooksFunction"}),
        ("bedrock:InvokeModelWithResponseStream", "arn:aws:bedrock:eu-west-1::foundation-model/m", RUN_TURNS),
        ("bedrock:GetInferenceProfile", "arn:aws:bedrock:us-east-1:000000000000:inference-profile/us.m", RUN_TURNS),
        ("sqs:SendMessage", "TakeoverQueue.Arn", {"WatchdogFunction"}),
        ("dynamodb:Scan", "arn:aws:dynamodb:us-east-1:000000000000:table/myelin", set()),
        ("iam:PassRole", "SandboxBuildRole.Arn", set()),
        (
            "lambda:PassNetworkConnector",
            "arn:aws:lambda:us-east-1:aws:network-connector:aws-network-connector:INTERNET_EGRESS",
            set(),
        ),
    ],
)
def test_a_sensitive_permission_is_held_only_where_it_is_used(action, resource, holders):
    assert {name for name in functions() if role(name).allows(Need(action, resource))} == holders


@pytest.mark.parametrize(
    ("prefix", "holders"),
    [
        ("files", RUN_TURNS | {"ResourcesFunction", "AdaptersFunction", "SweeperFunction"}),
        ("uploads", RUN_TURNS | {"ResourcesFunction"}),
        ("sessions", RUN_TURNS | {"SessionsFunction", "AdaptersFunction", "JobsFunction", "SweeperFunction"}),
        ("skills", {"ResourcesFunction", "SweeperFunction"}),
    ],
)
def test_objects_are_deleted_only_by_what_stores_sweeps_or_erases_them(prefix, holders):
    need = Need("s3:DeleteObject", f"Bucket.Arn/{prefix}/x")
    assert {name for name in functions() if role(name).allows(need)} == holders


def test_no_secret_value_is_resolved_into_the_stack():
    assert "{{resolve:" not in json.dumps(resolved())


def test_the_sandbox_network_leads_nowhere():
    network = {body["Type"] for body in resolved().values() if body["Type"].startswith("AWS::EC2::")}
    assert network == {"AWS::EC2::VPC", "AWS::EC2::Subnet", "AWS::EC2::SecurityGroup"}
    assert properties("SandboxVpc")["EnableDnsSupport"] is False
    assert properties("SandboxSecurityGroup")["SecurityGroupEgress"] == [{"IpProtocol": "-1", "CidrIp": "127.0.0.1/32"}]
    variables = functions()["WorkerFunction"]["Environment"]["Variables"]
    assert variables["MYELIN_MICROVM_EGRESS"].endswith(":SandboxEgress")


def test_the_image_is_validated_and_the_connector_waits_for_it():
    assert properties("SandboxImage")["Hooks"]["MicrovmImageHooks"]["Validate"] == "ENABLED"
    assert resolved()["SandboxEgress"]["DependsOn"] == "SandboxImage"
    assert "DependsOn" not in resolved()["SandboxEgressOperatorRole"], "the role would have no time to spread"


def test_the_functions_that_carry_a_sandboxs_traffic_are_outside_its_sealed_network():
    assert [name for name in RUN_TURNS if "VpcConfig" in functions()[name]] == []


def test_a_stack_without_a_sandbox_has_no_trace_of_microvms():
    resources = resolved("Sandbox=off")
    assert not [name for name in resources if name.startswith("Sandbox")]
    assert not re.search("SandboxImage|SandboxEgress|RunMicrovm", json.dumps(resources))
    assert {each["Environment"]["Variables"]["MYELIN_SANDBOX"] for each in functions("Sandbox=off").values()} == {"off"}


def test_optional_parts_appear_with_their_parameters():
    options = (
        *("DomainName=agents.example.com", "CertificateArn=arn:certificate", "HostedZoneId=Z1"),
        *("WorkerSubnetIds=subnet-1,subnet-2", "WorkerSecurityGroupIds=sg-1"),
        *("AlarmEmail=ops@example.com", "Dashboard=on"),
    )
    added = resolved(*options).keys() - resolved().keys()
    assert added == {"Domain", "DomainMapping", "DomainRecord", "AlarmSubscription", "Overview"}
    in_vpc = {name: each["VpcConfig"] for name, each in functions(*options).items() if "VpcConfig" in each}
    assert in_vpc == dict.fromkeys(RUN_TURNS, {"SubnetIds": ["subnet-1", "subnet-2"], "SecurityGroupIds": ["sg-1"]})
    assert "ec2:CreateNetworkInterface" in json.dumps(properties("WorkerRole", *options))
    assert "ec2:" not in json.dumps(properties("WorkerRole"))


def test_the_dashboard_and_alarms_name_metrics_that_the_code_emits():
    resources = resolved("Dashboard=on")
    widgets = json.loads(resources["Overview"]["Properties"]["DashboardBody"])["widgets"]
    metrics = [metric[:2] for widget in widgets for metric in widget["properties"]["metrics"]]
    metrics += [
        [each["Namespace"], each["MetricName"]] for each in of_type(resources, "AWS::CloudWatch::Alarm").values()
    ]
    ours = {name for namespace, name in metrics if namespace == "Myelin"}
    source = "".join(path.read_text() for top in ("functions", "shared") for path in (ROOT / top).rglob("*.rs"))
    assert len(ours) == 11
    assert {name for name in ours if f'"{name}"' not in source} == set()


def test_a_backlog_in_any_queue_raises_an_alarm():
    alarms = of_type(resolved(), "AWS::CloudWatch::Alarm")
    watched = {each["Dimensions"][0]["Value"] for each in alarms.values() if each["Namespace"] == "AWS/SQS"}
    assert watched == {f"{name}.QueueName" for name in (*QUEUES, "DeadLetters")}
    page = (ROOT / "docs/operating.md").read_text()
    assert [name for name in alarms if f"`{name}`" not in page] == []


def test_every_parameter_is_documented():
    section = (ROOT / "infra/template.yaml").read_text().partition("\nParameters:\n")[2].partition("\nRules:")[0]
    page = (ROOT / "docs/deploying.md").read_text()
    assert [name for name in re.findall(r"(?m)^  (\w+):$", section) if f"`{name}`" not in page] == []
