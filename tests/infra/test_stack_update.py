"""Updating a stack of 0.1.0 keeps every resource that holds data, or whose name clients know."""

import json
import subprocess

import pytest
import yaml

from harness.deploying import TOOLS, install_tools
from harness.environment import ROOT

pytestmark = pytest.mark.lambda_only

KEPT = ("Table", "Bucket", "Key", "ProviderSecret", "AdminSecret", "TurnQueue", "WebhookQueue", "DeadLetters", "Logs")
# CloudFormation's schemas leave these out, though neither service can change them.
ALSO_FIXED = {"Table": {"LocalSecondaryIndexes"}, "Key": {"KeySpec", "KeyUsage", "MultiRegion", "Origin"}}
READ_SCHEMAS = """
import json, sys
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER as schemas
json.dump({kind: schemas.get_resource_schema("us-east-1", kind).schema for kind in sys.argv[1:]}, sys.stdout)
"""


def resources(path):
    return yaml.load((ROOT / path).read_text(), yaml.BaseLoader)["Resources"]


def test_an_update_changes_no_property_that_would_replace_one():
    old = resources("tests/fixtures/stack-0.1.0.yaml")
    new = resources("infra/template.yaml")
    install_tools()
    kinds = {old[name]["Type"] for name in KEPT}
    schemas = json.loads(subprocess.check_output([TOOLS / "python", "-c", READ_SCHEMAS, *kinds]))

    def identities(template):
        found = {}
        for name in KEPT:
            resource = template[name]
            schema = schemas[old[name]["Type"]]
            pointers = schema.get("createOnlyProperties", []) + schema.get("conditionalCreateOnlyProperties", [])
            fixed = {pointer.split("/")[2] for pointer in pointers} | ALSO_FIXED.get(name, set())
            found[name] = {key: resource["Properties"].get(key) for key in fixed}
            found[name] |= {key: resource.get(key) for key in ("Type", "Condition")}
        return found

    assert identities(new) == identities(old)
    assert identities(old)["Table"]["KeySchema"] and "BucketName" in identities(old)["Bucket"]
    key_types = [template["Table"]["Properties"]["AttributeDefinitions"] for template in (old, new)]
    assert [each for each in key_types[0] if each not in key_types[1]] == []
    assert new["Api"]["Properties"]["StageName"] == old["Api"]["Properties"]["StageName"]
