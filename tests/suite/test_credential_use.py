"""A credential goes to its own host alone, over verified TLS, and does not come back into the sandbox."""

import base64
import gzip
import json
import secrets
import time
from urllib.parse import quote

import pytest

from harness.agent import LOOKUP, Agent, warnings
from harness.client import ok
from harness.conversation import fork
from harness.internet.authority import Authority
from harness.internet.hosts import DOMAIN, PRIVATE, Reply
from harness.internet.sites import echo, page, redirect
from harness.internet.wiring import ONLINE, add_credential, network_note, reaching
from harness.parallel import Latch
from harness.replies import bash, tool

CORE = secrets.token_hex(12)
"""What every spelling of the token has in it."""
TOKEN = f'a/b+"{CORE}"='
VALUE = f"Bearer {TOKEN}"
TEXT = {"Content-Type": "text/plain"}


@pytest.fixture
def holder(online, model, hosts):
    """Serves a site, and gives its host and an agent that has a credential for it and may reach every host."""

    def make(site, value=VALUE, **options):
        host = hosts.add("api", site, **options)
        settings = reaching(f"*.{DOMAIN}", credentials=[add_credential(online, host, value)])
        return Agent(online, model, sandbox=settings, tools=[LOOKUP]), host

    return make


def curl(arguments):
    return bash(f"curl -sS {arguments}")


def fetch(url):
    return tool("web_fetch", {"url": url})


def carried(hosts):
    """The host and the `Authorization` of each request so far."""
    return [(request.host, request.headers["Authorization"]) for request in hosts.requests]


def test_the_header_is_added_to_each_request_and_replaces_the_commands_own(holder, hosts):
    agent, host = holder(page("Hello"))
    own = "-H 'Authorization: mine' -H 'authorization: mine too' -H 'Connection: Authorization' -H 'X-Own: kept'"
    agent.results(curl(f"https://{host}/a https://{host}/b"), curl(f"{own} -d sent 'https://{host}/c?d=%2F'"))
    assert [request.headers.get_all("Authorization") for request in hosts.requests] == [[VALUE]] * 3
    last = hosts.requests[-1]
    assert (last.method, last.path, last.body) == ("POST", "/c?d=%2F", b"sent")
    assert (last.headers["X-Own"], last.headers["Host"]) == ("kept", host)


def test_two_headers_for_one_host_are_both_added_and_masked(online, model, hosts):
    host, values = hosts.add("api", echo), {"x-key": secrets.token_hex(8), "x-secret": secrets.token_hex(9)}
    credentials = [add_credential(online, host, value, header) for header, value in values.items()]
    seen = json.loads(
        Agent(online, model, sandbox=reaching(host, credentials=credentials)).shell(f"curl -s https://{host}")
    )
    for header, value in values.items():
        assert (hosts.requests[0].headers[header], seen[header]) == (value, "*" * len(value))


def test_no_other_host_port_scheme_or_session_gets_it(deploy_online, new_project, model, hosts):
    host, others = hosts.add("api", echo), [hosts.add("sub.api", echo), hosts.add("other", echo)]
    rules = [f"*.{DOMAIN}", f"{host}:{hosts.real_port(443)}"]
    api = new_project(deploy_online(), **ONLINE | {"allow_hosts": rules})
    agent = Agent(api, model, sandbox=reaching(*rules, credentials=[add_credential(api, host, VALUE)]))
    urls = [f"http://{host}/", f"https://{rules[1]}/", *(f"https://{other}/" for other in others)]
    agent.results(*map(curl, urls), *map(fetch, urls), curl(f"--proxytunnel http://{host}/"))
    Agent(api, model, sandbox=reaching(host)).results(curl(f"https://{host}/"), fetch(f"https://{host}/"))
    assert [value for _, value in carried(hosts)] == [None] * 11


def test_it_is_never_sent_in_the_clear_even_to_its_own_port(deploy_online, new_project, model, hosts):
    target = f"{hosts.add('api', echo)}:{hosts.real_port(80)}"
    api = new_project(deploy_online(), **ONLINE | {"allow_hosts": [target]})
    agent = Agent(api, model, sandbox=reaching(target, credentials=[add_credential(api, target, VALUE)]))
    agent.results(curl(f"http://{target}/"), curl(f"--proxytunnel http://{target}/"), fetch(f"http://{target}/"))
    assert {value for _, value in carried(hosts)} == {None}


def test_it_does_not_follow_a_redirect_elsewhere(holder, hosts):
    other = hosts.add("other", page("Elsewhere."))
    targets = {"/away": f"https://{other}/", "/down": f"http://api.{DOMAIN}/", "/here": "/"}
    agent, host = holder(lambda r: (redirect(targets[r.path], 307) if r.path in targets else page("Here."))(r))
    for path, then in (("/away", (other, None)), ("/down", (host, None)), ("/here", (host, VALUE))):
        for call in (curl(f"--location-trusted https://{host}{path}"), fetch(f"https://{host}{path}")):
            hosts.requests.clear()
            assert not agent.result(call)["is_error"]
            assert carried(hosts) == [(host, VALUE), then]
    assert agent.shell(f"curl -sS -w '%{{http_code}} %{{redirect_url}}' https://{host}/away") == f"307 https://{other}/"


def test_the_target_the_sni_and_the_host_header_must_all_be_its_host(holder, hosts):
    agent, host = holder(echo)
    other = hosts.add("other", echo)
    mismatches = [
        f"-H 'Host: {other}' https://{host}/",
        f"-H 'Host: {host}:8443' https://{host}/",
        f"-H 'Host:' https://{host}/",
        f"--request-target https://{other}/ https://{host}/",
        f"-k --connect-to {other}:443:{host}:443 -H 'Host: {host}' https://{other}/",
    ]
    assert [r for r in agent.results(*(curl(f"-f {each}") for each in mismatches)) if not r["is_error"]] == []
    assert hosts.requests == []

    agent.results(
        curl(f"-H 'Host: {host}' https://{other}/"), curl(f"--connect-to {host}:443:{other}:443 https://{host}/")
    )
    assert VALUE not in [value for _, value in carried(hosts)]


def test_trace_and_upgrades_are_refused(holder, hosts):
    agent, host = holder(echo)
    upgrade = "-H 'Connection: Upgrade' -H 'Upgrade: websocket'"
    traced, lower, upgraded = agent.results(
        *(curl(f"-f {options} https://{host}/") for options in ("-X TRACE", "-X trace", upgrade))
    )
    assert "403" in traced["content"] and "TRACE" in network_note(traced) and "403" in lower["content"]
    assert "403" in upgraded["content"] and host in network_note(upgraded)
    assert hosts.requests == []


@pytest.mark.parametrize("flaw", ["unknown authority", "another name", "expired"])
def test_a_host_with_a_bad_certificate_gets_no_request(holder, hosts, tmp_path, flaw):
    authority = Authority(tmp_path) if flaw == "unknown authority" else hosts.authority
    identity = authority.identity(f"{'other' if flaw == 'another name' else 'api'}.{DOMAIN}", flaw == "expired")
    agent, host = holder(echo, identity=identity)
    by_curl, by_tool = agent.results(curl(f"-fk https://{host}/"), fetch(f"https://{host}/"))
    assert "502" in by_curl["content"] and by_tool["is_error"]
    for said in (network_note(by_curl), by_tool["content"]):
        assert host in said and "certificate" in said.lower()
    assert hosts.greetings and hosts.requests == []


def test_a_credential_opens_no_private_address(holder, hosts):
    agent, host = holder(echo, at=[PRIVATE])
    result = agent.result(curl(f"-f https://{host}/"))
    assert "403" in result["content"] and "outbound_allow" in network_note(result)
    assert (hosts.resolver.dials, hosts.connections) == (set(), [])


def test_the_value_is_masked_in_each_spelling_in_the_head_and_the_body(holder, model):
    escaped = json.dumps(TOKEN)[1:-1]
    spellings = [VALUE, TOKEN, escaped, escaped.replace("/", r"\/"), quote(TOKEN, safe=""), quote(VALUE, safe="")]
    quoted = f"<{'|'.join(spellings)}>"
    agent, host = holder(lambda r: Reply(quoted.encode(), TEXT | {"X-Seen": quoted}, int(r.path[1:]), f"Seen {TOKEN}"))
    head, body, *fetched = agent.results(
        curl(f"-I https://{host}/200"), curl(f"https://{host}/401"), *(fetch(f"https://{host}/{n}") for n in (200, 401))
    )
    masked = body["content"].strip()
    assert len(masked) == len(quoted) and masked.startswith(f"<{'*' * len(VALUE)}|{'*' * len(TOKEN)}|")
    assert all(masked in result["content"] for result in (head, *fetched))
    assert CORE not in model.requests[-1].dump + str(agent.api.events(agent.id))


def test_a_basic_password_is_masked_decoded_too(holder):
    encoded = base64.b64encode(f"robot:{CORE}".encode()).decode()
    agent, host = holder(page(f"robot gave {CORE} in {encoded}"), f"Basic {encoded}")
    assert agent.shell(f"curl -sS https://{host}/") == f"robot gave {'*' * len(CORE)} in {'*' * len(encoded)}"


@pytest.mark.parametrize("framing", ["chunks", "length"])
def test_the_value_is_masked_wherever_the_reply_is_cut(holder, framing):
    pieces = [piece for cut in range(1, len(TOKEN)) for piece in (f" {TOKEN[:cut]}", TOKEN[cut:])]
    pieces += [" ", *TOKEN, TOKEN, f" {TOKEN[:5]}", TOKEN, f" ends with {TOKEN[:9]}"]
    whole = "".join(pieces)

    def trickle():
        for piece in pieces:
            yield piece.encode()
            time.sleep(0.002)  # So that each piece is read by itself.

    headers = TEXT | ({"Content-Length": str(len(whole))} if framing == "length" else {})
    agent, host = holder(lambda _: Reply(trickle(), headers))
    for result in agent.results(curl(f"https://{host}/"), fetch(f"https://{host}/")):
        assert whole.replace(TOKEN, "*" * len(TOKEN)).strip() in result["content"]


def test_masking_does_not_hold_a_stream_back(holder, hosts):
    seen = Latch()

    def events():
        yield b"first\n"
        seen.release()
        yield b"second\n"

    agent, host = holder(lambda _: Reply(events()))
    assert agent.shell(f"curl -sSN https://{host}/ | {{ read line; {seen.wait}; echo $line; cat; }}") == "first\nsecond"


def test_an_encoded_reply_is_not_asked_for_and_not_passed_on(holder, hosts, model):
    agent, host = holder(lambda _: Reply(gzip.compress(VALUE.encode()), TEXT | {"Content-Encoding": "gzip"}))
    by_curl, by_tool = agent.results(curl(f"-f --compressed https://{host}/"), fetch(f"https://{host}/"))
    assert {request.headers["Accept-Encoding"] for request in hosts.requests} == {"identity"}
    assert "502" in by_curl["content"] and host in network_note(by_curl)
    assert CORE not in by_curl["content"] + by_tool["content"]


def test_a_host_that_quotes_the_value_in_a_redirect_does_not_get_it_to_the_model(holder, hosts, model):
    other = hosts.add("other", page("Elsewhere."))
    locations = {"/on": f"https://{other}/?t={quote(TOKEN, safe='')}", "/off": f"ftp://{other}/{quote(TOKEN, safe='')}"}
    agent, host = holder(lambda request: redirect(locations[request.path])(request))
    agent.results(*(fetch(f"https://{host}{path}") for path in locations), curl(f"-iL https://{host}/on"))
    assert CORE not in model.requests[-1].dump
    assert [request.path for request in hosts.requests_to(other) if CORE in request.path] == []


def test_a_new_value_is_used_from_the_next_part_of_a_turn(holder, hosts, model):
    agent, host = holder(echo)
    (credential,) = agent.api.items("/v1/credentials")
    asked, fresh = tool("lookup"), secrets.token_hex(16)
    model.reply(curl(f"https://{host}/"))
    agent.turn(asked)
    ok(agent.api.patch(f"/v1/credentials/{credential['id']}", json={"value": fresh}))
    model.reply(curl(f"https://{host}/"))
    agent.answer(asked, "Found.")
    assert json.loads(agent.finish().results[-1]["content"])["authorization"] == "*" * len(fresh)
    assert carried(hosts) == [(host, VALUE), (host, fresh)]


def test_a_deleted_credential_warns_and_the_host_is_reached_without_it(holder, hosts):
    agent, host = holder(echo)
    agent.shell(f"curl -sS https://{host}/")
    (credential,) = agent.api.items("/v1/credentials")
    ok(agent.api.delete(f"/v1/credentials/{credential['id']}"), 204)
    turn = agent.turn(curl(f"https://{host}/"))
    assert warnings(turn) == ["network_unavailable"] and credential["id"] in turn.of("turn.warning")[0]["message"]
    assert carried(hosts) == [(host, VALUE), (host, None)]


def test_a_fork_has_the_credential_under_an_authority_of_its_own(holder, hosts):
    agent, host = holder(page("Hello"))
    agent.shell(f"curl -sS https://{host}/ && cp $SSL_CERT_FILE roots.pem && ! grep -rs 'PRIVATE KEY' roots.pem /tmp")
    agent.id = fork(agent.api, agent.id)
    own, inherited = agent.results(curl(f"https://{host}/"), curl(f"--cacert roots.pem https://{host}/"))
    assert own["content"].strip() == "Hello" and inherited["is_error"] and "(60)" in inherited["content"]
    assert carried(hosts) == [(host, VALUE)] * 2
