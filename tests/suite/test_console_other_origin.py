"""A page that is not the console, on an origin of its own, holding tokens and no key."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.client import ok
from harness.console import browser, page
from harness.replies import Gate, bash, text

__all__ = ["browser", "page"]

APPLICATION = """<!doctype html>
<meta charset="utf-8">
<output></output>
<script>
async function call(url, token, options = {}) {
  const response = await fetch(url, {...options, headers: {authorization: `Bearer ${token}`, ...options.headers}});
  if (!response.ok) throw new Error(`${response.status} ${(await response.json()).error.type}`);
  return response;
}

async function start({api, session, token}) {
  const form = new FormData();
  form.append("file", new File(["hello"], "note.txt"));
  const file = await (await call(`${api}/files`, token, {method: "POST", body: form})).json();
  await call(`${api}/sessions/${session}/messages`, token, {
    method: "POST",
    headers: {"content-type": "application/json", "idempotency-key": crypto.randomUUID()},
    body: JSON.stringify({content: "Shout it", files: [file.id]}),
  });
}

async function streamByFetch({api, session, token}) {
  const body = await (await call(`${api}/sessions/${session}/events/stream`, token)).text();
  return [...body.matchAll(/^data: ?(.*)$/gm)].map(([, data]) => JSON.parse(data));
}

function streamByEventSource({api, session, token}) {
  const source = new EventSource(`${api}/sessions/${session}/events/stream?token=${encodeURIComponent(token)}`);
  const on = (type, handle) => source.addEventListener(type, ({data}) => handle(JSON.parse(data)));
  on("agent.message.delta", ({delta}) => document.querySelector("output").append(delta));
  on("agent.file", ({file}) => window.delivered = file.id);
  window.completed = new Promise((resolve) => on("turn.completed", resolve)).then(() => source.close());
}

async function download({api, file, token}) {
  return (await call(`${api}/files/${file}/content`, token)).text();
}
</script>
"""
SHOUT = "tr a-z A-Z < inputs/note.txt > outputs/loud.txt"


@pytest.fixture
def application(page, tmp_path):
    (tmp_path / "index.html").write_text(APPLICATION)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield page
        server.shutdown()


def grant(api, session, access):
    token = ok(api.post(f"/v1/sessions/{session}/tokens", json={"access": access}), 201)["token"]
    return {"api": f"{api.url}/v1", "session": session, "token": token}


def test_with_a_chat_token_alone_a_page_uploads_sends_streams_and_downloads(application, api, model):
    model.reply(bash(SHOUT))
    chat = grant(api, api.create_session(), "chat")
    application.evaluate("grant => start(grant)", chat)
    events = application.evaluate("grant => streamByFetch(grant)", chat)
    assert events[-1]["type"] == "turn.completed"
    [file] = [event["file"]["id"] for event in events if event["type"] == "agent.file"]
    assert application.evaluate("grant => download(grant)", chat | {"file": file}) == "HELLO"


def test_event_source_streams_live_with_a_read_token(application, api, model):
    gate = Gate()
    model.reply(text("你好"), gate, bash(SHOUT))
    session = api.create_session()
    read = grant(api, session, "read")
    application.evaluate("grant => start(grant)", grant(api, session, "chat"))
    application.evaluate("grant => streamByEventSource(grant)", read)
    application.get_by_text("你好").wait_for()
    gate.release()
    file = application.evaluate("completed.then(() => delivered)")
    assert application.evaluate("grant => download(grant)", read | {"file": file}) == "HELLO"


def test_the_page_can_read_why_it_was_refused(application, api):
    session = api.create_session()
    stray = grant(api, session, "chat") | {"session": api.create_session()}
    attempt = "grant => start(grant).catch(error => error.message)"
    assert application.evaluate(attempt, stray) == "404 session_not_found"
    assert application.evaluate(attempt, grant(api, session, "read")) == "403 insufficient_scope"
