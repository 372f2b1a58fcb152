"""Clients of `myelin serve` that stop sending or reading hold up nobody, and lose their places."""

import resource
import socket
import time
from urllib.parse import urlsplit

import psutil
import pytest

from harness.client import ok, refused
from harness.config import ROOMY
from harness.replies import text
from harness.sse import whole
from harness.waiting import PATIENCE, until

MIB = 1 << 20
PATIENT = {"client_stall_seconds": 600}
STRICT = {"client_stall_seconds": 1}


@pytest.fixture
def connect(cleanup):
    """Opens a socket to a client's server, and sends it this much of a request."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))

    def open_socket(api, line=None, *headers, body=b""):
        raw = cleanup.enter_context(socket.socket())
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.settimeout(PATIENCE)
        raw.connect(("127.0.0.1", urlsplit(api.url).port))
        if line:
            head = [f"{line} HTTP/1.1", "Host: myelin", f"Authorization: Bearer {api.key}", *headers]
            raw.sendall("\r\n".join([*head, "\r\n"]).encode() + body)
        return raw

    return open_socket


def until_closed(raw):
    return b"".join(iter(lambda: raw.recv(MIB), b""))


def stalled_upload(api, connect):
    slot = ok(api.post("/v1/files/uploads", json={"filename": "slow.bin", "size_bytes": MIB}), 201)
    url = urlsplit(slot["upload_url"])
    return connect(api, f"PUT {url.path}?{url.query}", f"Content-Length: {MIB}", body=b"start")


def test_uploads_that_stall_hold_up_no_other_file_work(serve, config, new_project, connect, model):
    server = serve(config.but(limits=PATIENT))
    api = new_project(server)
    for _ in range(520):
        stalled_upload(api, connect)
    until(lambda: len(list(server.data.glob("objects/partial/*"))) == 520, "every upload to have begun")
    assert api.download(api.upload("quick.txt", b"quick")["id"]) == b"quick"
    session, gate = api.create_session(), model.hold(text("Working. "))
    with api.send_live(session) as stream:
        gate.wait_reached()
        assert api.post(f"/v1/sessions/{session}/cancel").is_success
        assert whole(stream)[-1]["type"] == "turn.cancelled"


def test_a_request_that_stops_arriving_is_ended_and_leaves_nothing(serve, config, new_project, connect):
    server = serve(config.but(limits=STRICT))
    api = new_project(server)
    silent, upload = connect(api), stalled_upload(api, connect)
    half_a_head = connect(api)
    half_a_head.sendall(b"GET /v1/health HT")
    json_body = connect(api, "POST /v1/sessions", "Content-Length: 100", body=b'{"model_id"')
    form = connect(api, "POST /v1/files", "Content-Length: 100", "Content-Type: multipart/form-data; boundary=x")
    assert (until_closed(silent), until_closed(half_a_head)) == (b"", b"")
    assert b"stopped arriving" in until_closed(json_body)
    assert until_closed(form).startswith(b"HTTP/1.1 422")
    assert b"not stored" in until_closed(upload)
    assert list(server.data.glob("objects/partial/*")) == []


@pytest.mark.parametrize("line", [None, "GET /v1/health"], ids=["silent", "kept alive"])
def test_more_idle_connections_than_files_may_be_open_shut_nobody_out(serve, config, new_project, connect, model, line):
    server = serve(config.but(limits=PATIENT), wrapper=["prlimit", "--nofile=1024"])
    api = new_project(server)
    session, gate = api.create_session(), model.hold(text("Working. "))
    with api.send_live(session) as stream:
        gate.wait_reached()
        for _ in range(1030):
            connect(api, line)
        assert ok(api.using(api.key).get("/v1/health")) == {"status": "ok"}
        gate.release()
        assert whole(stream)[-1]["type"] == "turn.completed"


@pytest.mark.parametrize("limits", [PATIENT, STRICT], ids=["meanwhile", "afterwards"])
def test_a_reader_that_takes_nothing_keeps_its_permit_until_it_is_dropped(
    serve, config, new_project, connect, model, limits
):
    api = new_project(serve(config.but(limits=limits)), max_open_streams=1)
    session, idle = api.create_session(ROOMY), api.create_session()
    model.reply(text("word " * (7 * MIB // 5)))
    api.send_message(session)
    api.settled(session)
    cursor = ok(api.get(f"/v1/sessions/{session}/events", params={"limit": 1}))["items"][0]["turn_id"]
    reader = connect(api, f"GET /v1/sessions/{session}/events/stream?turn_id={cursor}")
    until(lambda: b"word" in reader.recv(4096), "the reply to be on its way")
    if limits is PATIENT:
        refused(api.get(f"/v1/sessions/{idle}/events/stream"), 429, "too_many_streams")
    else:
        until(lambda: api.get(f"/v1/sessions/{idle}/events/stream").is_success, "the reader to be dropped")
        assert b"turn.completed" not in until_closed(reader)


def long_reply(api, model):
    """The request for a page that holds a reply of 7 MiB."""
    session = api.create_session(ROOMY)
    model.reply(text("word " * (7 * MIB // 5)))
    api.send_message(session)
    api.settled(session)
    path = f"/v1/sessions/{session}/events?order=desc&limit=1"
    page = ok(api.get(path))
    while page["items"][0]["type"] != "agent.message":
        request = f"{path}&cursor={page['meta']['next_cursor']}"
        page = ok(api.get(request))
    return f"GET {request}"


def test_pages_that_nobody_reads_are_dropped_once_they_hold_too_much(serve, config, new_project, connect, model):
    api = new_project(serve(config.but(limits=PATIENT)))
    request = long_reply(api, model)
    readers = [connect(api, request, "Connection: close") for _ in range(21)]
    for reader in readers:
        assert reader.recv(12) == b"HTTP/1.1 200"
    ports = {reader.getsockname()[1] for reader in readers}

    def held():
        return [each for each in psutil.net_connections("tcp4") if each.pid and each.raddr and each.raddr.port in ports]

    until(lambda: len(held()) == 18, "all but 128 MiB to be dropped")
    kept = held()[0].raddr.port
    [reader] = [reader for reader in readers if reader.getsockname()[1] == kept]
    assert until_closed(reader).endswith(b'"}}')


def test_a_slow_reader_that_keeps_reading_gets_everything(serve, config, new_project, connect, model):
    api = new_project(serve(config.but(limits={"client_stall_seconds": 3})))
    link = connect(api, long_reply(api, model), "Connection: close").makefile("rb")
    for _ in range(50):
        assert link.read(20_000)
        time.sleep(0.1)  # The pace of the link.
    assert link.read().endswith(b'"}}')
