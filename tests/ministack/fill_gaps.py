"""Finishes, through AWS's own APIs, the two things that MiniStack's CloudFormation leaves undone.

It waits until the stack has the status that is its argument, so it can run beside the deploy script.
"""

import re
import sys
import time

import boto3

STACK = "myelin-localstack"

cloudformation, gateway, functions = (boto3.client(name) for name in ("cloudformation", "apigateway", "lambda"))
while sys.argv[1] not in [stack["StackStatus"] for stack in cloudformation.list_stacks()["StackSummaries"]]:
    time.sleep(0.2)
template = cloudformation.get_template(StackName=STACK, TemplateStage="Processed")["TemplateBody"]
resources = cloudformation.describe_stack_resources(StackName=STACK)["StackResources"]
physical = {resource["LogicalResourceId"]: resource["PhysicalResourceId"] for resource in resources}
api, body = physical["Api"], template["Resources"]["Api"]["Properties"]["Body"]

# It leaves a Number parameter as text, on which its queue poller fails.
for mapping in functions.list_event_source_mappings()["EventSourceMappings"]:
    scaling = {"MaximumConcurrency": int(mapping["ScalingConfig"]["MaximumConcurrency"])}
    functions.update_event_source_mapping(UUID=mapping["UUID"], ScalingConfig=scaling)

# Its import of an OpenAPI body makes the resources, and skips their ANY methods.
for resource in gateway.get_resources(restApiId=api, limit=500)["items"]:
    integration = body["paths"][resource["path"]]["x-amazon-apigateway-any-method"]["x-amazon-apigateway-integration"]
    uri = re.sub(
        r"\$\{(\w+)\.Arn\}",
        lambda found: functions.get_function_configuration(FunctionName=physical[found[1]])["FunctionArn"],
        integration["uri"]["Fn::Sub"].replace("${AWS::Region}", "us-east-1"),
    )
    method = {"restApiId": api, "resourceId": resource["id"], "httpMethod": "ANY"}
    gateway.put_method(**method, authorizationType="NONE")
    gateway.put_integration(**method, type="AWS_PROXY", integrationHttpMethod="POST", uri=uri)
