"""The functions keep to their roles and to the rules of AWS.

Every LocalStack deployment is held to this as it closes, for all that it did, on whichever worker. These tests show
that the judgement sees the functions' calls, and that it can fail.
"""

from contextlib import closing

import pytest

from harness.config import SCRIPTED
from harness.localstack import LocalStackEnvironment, assert_within_rules

pytestmark = pytest.mark.lambda_only


@pytest.fixture(autouse=True)
def on_localstack(env_kind):
    if env_kind != "localstack":
        pytest.skip("only the LocalStack set-up sees the functions' calls")


@pytest.fixture
def report(env, api):
    api.run_turn(api.create_session(SCRIPTED), files=[api.upload("a.txt", b"text")["id"]])
    return env.report()


def test_every_aws_call_was_allowed_by_its_functions_role(report):
    used = report["permissions"]
    assert [permission for permission in used if not permission["allowed"]] == []
    assert {"admin", "resources", "sessions", "stream", "worker"} <= {permission["function"] for permission in used}


def test_no_function_broke_a_limit_or_a_format_of_aws(report):
    assert report["faults"] == []


def test_a_fault_fails_the_judgement_though_every_call_was_allowed():
    with pytest.raises(AssertionError, match="too large"):
        assert_within_rules({"permissions": [{"allowed": True}], "faults": ["a reply was too large"]})


def test_a_call_outside_a_role_fails_the_closing_of_its_deployment(tmp_path):
    with closing(LocalStackEnvironment(tmp_path, ["--sandbox=off"])) as own:
        own.start(None)
        narrower = {"AWS_ACCESS_KEY_ID": own.function("stream")["variables"]["AWS_ACCESS_KEY_ID"]}
        with own.changed("admin", variables=own.function("admin")["variables"] | narrower), own.admin() as admin:
            assert admin.get("/v1/admin/projects").is_error
        with pytest.raises(AssertionError, match="the role of stream does not allow"):
            own.close()
