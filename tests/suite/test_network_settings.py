"""Who allows which hosts: the operator's list, a session's rules, and the flags and files that set them."""

import httpx
import pytest

from harness.agent import Agent, warnings
from harness.client import Client, ok, refused
from harness.command import Command
from harness.config import CHAT
from harness.conversation import fork
from harness.internet.hosts import DOMAIN, PUBLIC
from harness.internet.sites import page
from harness.internet.wiring import ONLINE, network_note, reaching
from harness.receiver import Receiver
from harness.replies import bash, tool
from harness.shapes import assert_invalid
from harness.waiting import until

NOT_RULES = ["", "https://a.test", "a.test/path", "a.*.test", "*a.test", "a..test", "a b.test", "a.test:0"]
NOT_RULES += ["a.test:65536", "a.test:", "me@a.test", "a.test\r\nX: y", "*.127.0.0.2", "x" * 300, 7, None]


def create(api, *rules):
    return api.post("/v1/sessions", json={"model_id": CHAT, "sandbox": reaching(*rules)})


def test_by_default_no_host_may_be_named(api):
    assert "a.test" in str(refused(create(api, "a.test"), 422, "validation_error"))
    assert api.items("/v1/sessions") == []


def test_a_sessions_rule_must_be_within_the_operators(new_project):
    api = new_project(allow_hosts=["a.test", "*.b.test", "c.test:8443"])
    within = ["a.test", "a.test:443", "x.b.test", "*.b.test", "*.x.b.test", "c.test:8443"]
    assert api.session(ok(create(api, *within), 201)["id"])["sandbox"]["allow_hosts"] == within
    for beyond in ("*", "*.test", "*.a.test", "x.a.test", "a.test:22", "b.test", "xb.test", "c.test", PUBLIC):
        assert_invalid(create(api, "a.test", beyond), "allow_hosts")
    assert_invalid(create(new_project(), "a.test"), "allow_hosts")


def test_rules_are_kept_in_one_spelling(new_project):
    given, kept = ["A.Test.", "*.Bücher.test:8443"], ["a.test", "*.xn--bcher-kva.test:8443"]
    api = new_project(allow_hosts=given)
    assert ok(api.admin.get(f"/v1/admin/projects/{api.id}"))["allow_hosts"] == kept
    assert ok(create(api, *given), 201)["sandbox"]["allow_hosts"] == kept


def test_what_is_no_rule_is_refused_and_so_is_the_101st(new_project):
    api, many = new_project(allow_hosts=["*"]), [f"host{n}.test" for n in range(101)]
    for rules in (*([rule] for rule in NOT_RULES), many):
        assert_invalid(create(api, *rules), "allow_hosts")
        assert_invalid(api.admin.patch(f"/v1/admin/projects/{api.id}", json={"allow_hosts": rules}), "allow_hosts")
    ok(create(api, *many[:100]), 201)


def test_the_configurations_list_and_the_projects_add_up(deploy_online, config, new_project, model, hosts):
    common, own = hosts.add("common", page("Common.")), hosts.add("own", page("Own."))
    deployment = deploy_online(config.but(sandbox={"allow_hosts": [common]}, outbound_allow=[f"{PUBLIC}/32"]))
    favoured, other = new_project(deployment, allow_hosts=[own], outbound_allow=[]), new_project(deployment)
    agent = Agent(favoured, model, sandbox=reaching(common, own))
    assert agent.shell(f"curl -sS https://{common}/ https://{own}/") == "Common.Own."
    ok(create(other, common), 201)
    assert_invalid(create(other, own), "allow_hosts")


def test_a_host_that_the_operator_takes_back_is_refused_with_a_warning(online, model, hosts):
    kept, lost = hosts.add("kept", page("Kept.")), hosts.add("lost", page("Lost."))
    agent = Agent(online, model, sandbox=reaching(kept, lost))
    assert agent.shell(f"curl -sS https://{lost}/") == "Lost."
    online.update(allow_hosts=[kept])
    until(lambda: warnings(agent.turn(bash("true"))), "the list to shrink")

    turn = agent.turn(
        bash(f"curl -sS https://{kept}/"),
        bash(f"curl -sS https://{lost}/"),
        tool("web_fetch", {"url": f"https://{lost}/"}),
    )
    assert warnings(turn) == ["network_unavailable"] and lost in turn.of("turn.warning")[0]["message"]
    assert [result["is_error"] for result in turn.results] == [False, True, True]
    assert lost in network_note(turn.results[1]) and lost not in model.requests[-1].system
    assert len(hosts.requests_to(lost)) == 1


def test_a_fork_has_its_sources_hosts(online, model, hosts):
    docs = hosts.add("docs", page("Hello"))
    agent = Agent(online, model, sandbox=reaching(docs))
    agent.shell("true")
    agent.id = fork(online, agent.id)
    assert agent.shell(f"curl -sS https://{docs}/") == "Hello"


def test_serve_and_chat_take_hosts_as_flags(serve, config, internet, hosts, model, tmp_path):
    first, second, third = (hosts.add(name, page(f"The {name}.")) for name in ("first", "second", "third"))
    flags = ["--allow-host", first, "--allow-host", second]
    settings = config.but(sandbox={"allow_hosts": [third]}, outbound_allow=ONLINE["outbound_allow"])
    server = serve(settings, flags=flags, variables=internet.variables)
    myelin = Command(tmp_path, MYELIN_DATA=str(server.data))
    model.reply(bash(f"curl -sS https://{first}/ https://{third}/ https://{second}/"))
    myelin.run("chat", "--allow-host", first, "--allow-host", third, "Fetch them")
    (result,) = model.requests[-1].tool_results
    assert "The first.The third." in result.content and hosts.requests_to(second) == []

    assert f"other.{DOMAIN}" in myelin.run("chat", "--allow-host", f"other.{DOMAIN}", "Hello", code=1).stderr
    with Client(server.url, server.server_json()["key"]) as api:
        (session,) = api.items("/v1/sessions")
    myelin.run("chat", "--session", session["id"], "--allow-host", second, "Hello", code=2)


def test_serve_refuses_a_flag_that_is_no_rule(tmp_path):
    said = Command(tmp_path).run("serve", "--port=0", "--data=data", "--allow-host", "https://a.test", code=2).stderr
    assert "https://a.test" in said and "--allow-host" in said


def test_a_file_that_turns_the_network_on_is_refused_with_advice(config, tmp_path):
    myelin = Command(tmp_path, **config.secrets)
    for setting in (True, False):
        (tmp_path / f"{setting}.toml").write_text(config.but(sandbox={"network": setting}).toml())
    myelin.run("config", "check", "False.toml")
    for command in (["config", "check"], ["serve", "--port=0", "--data=data", "--config"]):
        with myelin.start(*command, "True.toml") as running:
            assert running.exit_code() != 0
            assert "network" in running.output() and "allow_hosts" in running.output()


def store_configuration(cloud, toml):
    """Writes it as the admin function of an earlier release did."""
    variables = cloud.function("admin")["variables"]
    scope = f"{variables['AWS_ACCESS_KEY_ID']}/20000101/{variables['AWS_REGION']}/dynamodb/aws4_request"

    def call(operation, **request):
        headers = {
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0",
            "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        }
        body = {"TableName": variables["MYELIN_TABLE"]} | request
        return ok(httpx.post(variables["AWS_ENDPOINT_URL"], headers=headers, json=body, trust_env=False))

    item = call("GetItem", Key={"pk": {"S": "DEPLOYMENT"}, "sk": {"S": "CONFIG"}})["Item"]
    call("PutItem", Item=item | {"d": {"S": toml}})
    cloud.control("POST", "/recycle")


@pytest.mark.lambda_only
def test_a_stored_configuration_that_turns_the_network_on_opens_without_it(deploy, config, new_project, model):
    cloud, released = deploy(config), config.but(sandbox={"network": True}, default_model="messages").toml()
    store_configuration(cloud, released)
    api = new_project(cloud)
    assert [entry["id"] for entry in api.items("/v1/models") if entry["default"]] == ["messages"]
    with Receiver() as listener:
        assert Agent(api, model).result(bash(f"curl -sS {listener.url}"))["is_error"]
        assert listener.requests == []
    assert ok(api.admin.get("/v1/admin/config"))["toml"] == released
    assert_invalid(api.admin.put("/v1/admin/config", json={"toml": released}), "allow_hosts")
