"""What a command can reach, and what it is told about the rest. Every address here is that of the test's own server."""

import secrets
import socket

import pytest

from harness.agent import Agent
from harness.internet.hosts import DOMAIN, PRIVATE, PUBLIC, Reply
from harness.internet.sites import page, redirect
from harness.internet.wiring import ONLINE, network_note, reaching
from harness.parallel import task
from harness.receiver import Receiver
from harness.replies import bash, tool

BOTH = ("http", "https")


@pytest.fixture
def listed(hosts):
    return hosts.add("listed", page("Listed."))


@pytest.fixture
def unlisted(hosts):
    """The operator allows it, and the session does not name it."""
    return hosts.add("unlisted", page("Unlisted."))


@pytest.fixture
def agent(online, model, listed):
    return Agent(online, model, sandbox=reaching(listed))


@pytest.fixture
def project_allowing(deploy_online, new_project):
    return lambda *rules: new_project(deploy_online(), **ONLINE | {"allow_hosts": rules})


def get(url, options=""):
    """Goes through the proxy even to the sandbox's own loopback."""
    return bash(f"curl -fsSg --noproxy '' {options} '{url}'")


def fetch(url):
    return tool("web_fetch", {"url": url})


def bypasses(hosts, name, datagrams):
    """Commands that leave the proxy out, and aim at ports on which the test listens."""
    plain, secure = hosts.real_port(80), hosts.real_port(443)
    return [
        bash(f"curl -sS --noproxy '*' http://{PUBLIC}:{plain}/"),
        bash(f"curl -sS --noproxy '*' --resolve {name}:{secure}:{PUBLIC} https://{name}:{secure}/"),
        bash(f"exec 3<>/dev/tcp/{PUBLIC}/{plain}"),
        bash(f"exec 3<>/dev/udp/{PUBLIC}/{datagrams.getsockname()[1]} && echo query >&3 && read -t 5 <&3"),
    ]


@pytest.fixture
def datagrams():
    """Stands for a name server."""
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind((PUBLIC, 0))
        listener.setblocking(False)
        yield listener


def assert_sealed(agent, hosts, name, datagrams):
    *tried, interfaces = agent.results(*bypasses(hosts, name, datagrams), bash("grep -o '[a-z0-9]*:' /proc/net/dev"))
    assert [result["is_error"] for result in tried] == [True] * len(tried)
    assert interfaces["content"].split() == ["lo:"]
    hosts.assert_untouched()
    with pytest.raises(BlockingIOError):
        datagrams.recv(1)


def test_a_listed_host_is_reached_over_http_and_https(agent, hosts, listed):
    results = agent.results(*(get(f"{scheme}://{listed}/a%20b?c=d") for scheme in BOTH))
    assert [result["content"].strip() for result in results] == ["Listed."] * 2
    assert [request.path for request in hosts.requests] == ["/a%20b?c=d"] * 2
    assert [name for name in hosts.requests[0].headers if name.lower().startswith("proxy-")] == []
    assert (hosts.resolver.lookups, hosts.resolver.dials) == ({listed}, {f"{PUBLIC}:80", f"{PUBLIC}:443"})


def test_an_unlisted_host_is_not_dialled_by_name(agent, hosts, unlisted):
    for result in agent.results(*(get(f"{scheme}://{unlisted}/") for scheme in BOTH)):
        assert result["is_error"] and "403" in result["content"]
        assert unlisted in network_note(result) and "allow" in network_note(result)
    hosts.assert_untouched()


def test_a_name_that_only_looks_like_a_listed_one_is_not_dialled(agent, hosts, listed, unlisted):
    alike = [f"sub.{listed}", f"x{listed}", f"{listed}.{DOMAIN}", DOMAIN, f"{listed}@{unlisted}"]
    urls = [f"{scheme}://{name}/" for name in alike for scheme in BOTH]
    assert all(result["is_error"] for result in agent.results(*map(get, urls), *map(fetch, urls)))
    hosts.assert_untouched()


def test_a_listed_host_is_not_dialled_by_its_address(agent, hosts, listed):
    spellings = [PUBLIC, "127.2", "2130706434", "0x7f.0.0.2", f"[::ffff:{PUBLIC}]"]
    urls = [f"{scheme}://{address}/" for address in spellings for scheme in BOTH]
    results = agent.results(*(get(url, f"-H 'Host: {listed}'") for url in urls), *map(fetch, urls))
    assert all(result["is_error"] for result in results)
    assert PUBLIC in network_note(results[0])
    hosts.assert_untouched()


def test_an_unlisted_host_is_not_dialled_by_redirect(online, model, hosts, unlisted):
    by_name = hosts.add("to-name", redirect(f"https://{unlisted}/"))
    by_address = hosts.add("to-address", redirect(f"http://{PUBLIC}/"))
    agent = Agent(online, model, sandbox=reaching(by_name, by_address))
    for start, target in ((by_name, unlisted), (by_address, PUBLIC)):
        by_curl, by_tool = agent.results(get(f"https://{start}/", "-L"), fetch(f"https://{start}/"))
        assert by_curl["is_error"] and target in network_note(by_curl)
        assert by_tool["is_error"] and target in by_tool["content"]
    assert (hosts.resolver.lookups, hosts.resolver.dials) == ({by_name, by_address}, {f"{PUBLIC}:443"})
    assert {request.host for request in hosts.requests} == {by_name, by_address}


@pytest.mark.parametrize("address", [PRIVATE, f"::ffff:{PRIVATE}"])
def test_a_listed_name_that_resolves_to_a_private_address_is_not_dialled(online, model, hosts, address):
    inner = hosts.add("inner", page("Inner."), at=[address])
    agent = Agent(online, model, sandbox=reaching(inner))
    *commands, fetched = agent.results(*(get(f"{scheme}://{inner}/") for scheme in BOTH), fetch(f"https://{inner}/"))
    for said in (*map(network_note, commands), fetched["content"]):
        assert inner in said and "outbound_allow" in said
    assert all("403" in result["content"] for result in commands) and fetched["is_error"]
    assert (hosts.resolver.dials, hosts.connections) == (set(), [])


def test_a_name_that_turns_private_or_has_a_private_address_too_does_not_lead_there(agent, hosts, listed):
    calls = get(f"https://{listed}/"), get(f"http://{listed}/"), fetch(f"https://{listed}/")
    assert not any(result["is_error"] for result in agent.results(*calls))
    for addresses in ([PRIVATE], [PRIVATE, PUBLIC]):
        hosts.resolver.point(listed, *addresses)
        agent.results(get(f"https://{listed}/"), get(f"http://{listed}/"), fetch(f"https://{listed}/"))
    assert set(hosts.connections) == {PUBLIC}
    assert hosts.resolver.dials == {f"{PUBLIC}:80", f"{PUBLIC}:443"}


def test_the_rule_for_any_host_opens_no_private_address(project_allowing, model, hosts, listed):
    with Receiver() as local:
        rules = ["*", f"*:{local.port}"]
        agent = Agent(project_allowing(*rules), model, sandbox=reaching(*rules))
        urls = [f"http://{PRIVATE}/", f"https://[::ffff:{PRIVATE}]/", local.url, f"http://localhost:{local.port}/"]
        for result in agent.results(*map(get, urls), *map(fetch, urls)):
            assert result["is_error"] and "outbound_allow" in result["content"]
        assert local.requests == []
    hosts.assert_untouched()
    assert agent.shell(f"curl -sS https://{listed}/") == "Listed."


def test_nothing_is_dialled_with_the_proxy_bypassed(agent, hosts, listed, datagrams):
    assert_sealed(agent, hosts, listed, datagrams)


@pytest.mark.parametrize("settings", [{}, {"sandbox": {}}, {"sandbox": reaching()}], ids=str)
def test_a_session_that_names_no_host_has_no_network(online, model, hosts, listed, datagrams, settings):
    agent = Agent(online, model, **settings)
    variables, listening, fetched = agent.results(
        bash("env"), bash("echo ports: $(awk '$4 == \"0A\"' /proc/net/tcp{,6} | wc -l)"), fetch(f"https://{listed}/")
    )
    assert [word for word in ("proxy", "cert", "ca_bundle") if word in variables["content"].lower()] == []
    assert listening["content"].strip() == "ports: 0"
    assert fetched["is_error"] and "web_fetch" not in model.requests[0].tool_names
    assert_sealed(agent, hosts, listed, datagrams)


def test_a_tunnel_to_a_listed_host_does_not_carry_a_hello_for_another(agent, hosts, listed, unlisted):
    assert agent.result(get(f"https://{unlisted}/", f"--connect-to {unlisted}:443:{listed}:443"))["is_error"]
    assert (hosts.greetings, hosts.requests) == ([], [])


def test_a_plain_request_to_a_listed_host_does_not_carry_the_name_of_another(agent, hosts, listed, unlisted):
    agent.results(get(f"http://{listed}/", f"-H 'Host: {unlisted}'"))
    assert hosts.requests_to(unlisted) == []


def test_each_request_on_one_connection_to_the_proxy_is_checked(agent, hosts, listed, unlisted):
    result = agent.result(bash(f"curl -sS http://{listed}/ http://{unlisted}/"))
    assert result["content"].startswith("Listed.") and unlisted in network_note(result)
    assert hosts.resolver.lookups == {request.host for request in hosts.requests} == {listed}


def test_a_rule_opens_its_own_port_or_else_80_and_443(project_allowing, model, hosts, listed):
    port = hosts.real_port(443)
    api = project_allowing(listed, f"{listed}:{port}")
    urls = [f"http://{listed}/", f"https://{listed}/", f"https://{listed}:{port}/"]
    for rule, reached in ((listed, [True, True, False]), (f"{listed}:{port}", [False, False, True])):
        results = Agent(api, model, sandbox=reaching(rule)).results(*map(get, urls))
        assert [not result["is_error"] for result in results] == reached
    assert len(hosts.connections) == 3


def test_a_wildcard_covers_subdomains_at_any_depth_and_not_the_apex(online, model, hosts):
    names = [hosts.add(label, page("Here.")) for label in ("a.zone", "b.a.zone", "zone", "ozone")]
    agent = Agent(online, model, sandbox=reaching(f"*.zone.{DOMAIN}"))
    results = agent.results(*(get(f"https://{name}/") for name in names))
    assert [result["is_error"] for result in results] == [False, False, True, True]
    assert hosts.resolver.lookups == set(names[:2])


def test_a_name_matches_however_it_is_spelled(online, model, hosts, listed):
    books = hosts.add("xn--bcher-kva", page("Books."))
    agent = Agent(online, model, sandbox=reaching(f"{listed.upper()}.", f"Bücher.{DOMAIN}"))
    names = [listed, listed.title(), f"{listed}.", books]
    results = agent.results(*(get(f"https://{name}/") for name in names), fetch(f"https://bücher.{DOMAIN}/"))
    assert [result for result in results if result["is_error"]] == []


def test_an_address_may_be_listed(project_allowing, model, hosts):
    agent = Agent(project_allowing(PUBLIC), model, sandbox=reaching(PUBLIC))
    assert agent.shell(f"curl -sS https://{PUBLIC}/") == "This is the default site."


def test_a_refusal_names_the_host_in_its_reason_and_its_body(agent, unlisted):
    plain, tunnel, later = agent.results(
        bash(f"curl -si http://{unlisted}/"),
        bash(f"python3 -c 'import urllib.request as u; u.urlopen(\"https://{unlisted}/\")' 2>&1 | tail -1"),
        bash("echo later"),
    )
    head, _, body = plain["content"].replace("\r", "").rpartition("[Network: ")[0].partition("\n\n")
    for said in (head.splitlines()[0], tunnel["content"].splitlines()[0]):
        assert "403" in said and unlisted in said and "allow" in said
    assert unlisted in body and "allow" in body
    assert later["content"].strip() == "later"


def test_many_refusals_make_one_short_note(agent, hosts):
    result = agent.result(bash(f"curl -s -o /dev/null 'https://host[1-200].{DOMAIN}/'; echo end"))
    assert f"host1.{DOMAIN}" in result["content"] and len(result["content"]) < 3000
    assert network_note(result)
    hosts.assert_untouched()


def test_a_host_that_cannot_be_reached_is_a_502_that_names_it(project_allowing, model, hosts, listed):
    with socket.socket() as closed:
        closed.bind((PUBLIC, 0))
        targets = [f"unknown.{DOMAIN}", f"{listed}:{closed.getsockname()[1]}"]
        agent = Agent(project_allowing(*targets), model, sandbox=reaching(*targets))
        for target in targets:
            for result in agent.results(*(get(f"{scheme}://{target}/") for scheme in BOTH)):
                assert "502" in result["content"] and target.partition(":")[0] in network_note(result)


def test_nonsense_sent_to_the_proxy_costs_the_session_nothing(agent, hosts, listed):
    lines = ["\\x16\\x03\\x01junk", "GET / HTTP/1.1", "CONNECT  HTTP/1.1", f"CONNECT {listed}:99999 HTTP/1.1"]
    lines += [f"GET ftp://{listed}/ HTTP/1.1", f"CONNECT {'a' * 5000}:443 HTTP/1.1"]
    send = 'at=${http_proxy#http://}; at=${at%/}; exec 3<>/dev/tcp/${at/://}; printf "%b\\r\\n\\r\\n" "$1" >&3'
    script = f"try() {{ {send}; head -c 12 <&3; echo; }}; " + "; ".join(f"try '{line}'" for line in lines)
    assert "HTTP/1.1 2" not in agent.result(bash(script, timeout_seconds=30))["content"]
    hosts.assert_untouched()
    assert agent.shell(f"curl -sS https://{listed}/") == "Listed."


def test_the_system_prompt_lists_the_sessions_hosts_and_no_others(online, model, listed):
    online.run_turn(online.create_session(sandbox=reaching(listed, f"*.zone.{DOMAIN}")))
    online.run_turn(online.create_session())
    connected, sealed = (request.system for request in model.requests)
    assert listed in connected and f"*.zone.{DOMAIN}" in connected and f"*.{DOMAIN}" not in connected
    assert "no network" not in connected.lower()
    assert "no network" in sealed.lower() and DOMAIN not in sealed


def test_a_sub_agent_and_the_setup_have_the_sessions_network(online, model, hosts, listed, unlisted):
    agent = Agent(online, model, sandbox=reaching(listed, setup=f"curl -fsS https://{listed}/ > /tmp/fetched"))
    child = model.branch()
    child.reply(bash("cat /tmp/fetched"), get(f"https://{listed}/"), get(f"https://{unlisted}/"))
    prepared, allowed, denied, _ = agent.results(task(child))
    assert (prepared["content"].strip(), allowed["content"].strip()) == ("Listed.", "Listed.")
    assert unlisted in network_note(denied) and listed in child.requests[0].system


def test_megabytes_go_both_ways_unchanged(online, model, hosts):
    mirror = hosts.add("mirror", lambda request: Reply(request.body))
    agent = Agent(online, model, sandbox=reaching(mirror))
    trips = [f"curl -fsS --data-binary @/tmp/sent {scheme}://{mirror}/ | cmp - /tmp/sent" for scheme in BOTH]
    assert agent.shell(" && ".join(["head -c 5M /dev/urandom > /tmp/sent", *trips, "echo same"])) == "same"


def test_more_connections_than_are_carried_at_once_all_get_their_turn(online, model, hosts):
    word = secrets.token_hex(8)
    busy = hosts.add("busy", page(f"{word}\n"))
    agent = Agent(online, model, sandbox=reaching(busy))
    crowd = f"curl --no-progress-meter -Z --parallel-immediate --parallel-max 200 -H 'Connection: close' 'http://{busy}/[1-300]'"
    assert agent.shell(f"{crowd} | grep -c {word}") == "300"


def test_connections_that_commands_have_left_make_room_for_others(online, model, hosts):
    host = hosts.add("slow", lambda request: Reply(b"Here." if request.path == "/" or hosts.closed.wait() else b""))
    leave = f"for round in 1 2 3 4; do curl -s -Z --parallel-immediate -m 1 'https://{host}/[1-33]' &>/dev/null; done"
    assert Agent(online, model, sandbox=reaching(host)).shell(f"{leave}; curl -sS -m 30 https://{host}/") == "Here."


def test_a_tunnel_to_port_80_carries_requests_for_its_own_host_alone(agent, hosts, listed, unlisted):
    own, other = agent.results(get(f"http://{listed}/", "-p"), get(f"http://{listed}/", f"-p -H 'Host: {unlisted}'"))
    assert (own["content"].strip(), other["is_error"], hosts.requests_to(unlisted)) == ("Listed.", True, [])
