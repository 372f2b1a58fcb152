"""The manual's React page, in Chromium, on an origin of its own and with only a session's token."""

import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from harness.client import ok
from harness.console import browser, button, link, message_box, page
from harness.environment import ROOT
from harness.replies import bash, text

__all__ = ["browser", "page"]

SOURCE = ROOT / "docs/examples/react/chat.tsx"
INDEX = '<!doctype html><meta charset="utf-8"><div id="root"></div><script type="module" src="chat.js"></script>'


@pytest.fixture
def site(tmp_path):
    esbuild = ROOT / "node_modules/.bin/esbuild"
    subprocess.run([esbuild, SOURCE, "--bundle", "--format=esm", f"--outdir={tmp_path}"], check=True)
    (tmp_path / "index.html").write_text(INDEX)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def send(page, content):
    message_box(page).fill(content)
    button(page, "Send").click()


def test_the_page_chats_approves_and_stops_and_loses_nothing_to_reloads(site, page, api, model):
    assert len(SOURCE.read_text().splitlines()) < 50
    session = api.create_session(require_approval=["bash"])
    token = ok(api.post(f"/v1/sessions/{session}/tokens", json={"access": "chat", "approve": True}), 201)["token"]
    page.goto(f"{site}#" + urlencode({"api": f"{api.url}/ai-sdk/chat", "session": session, "token": token}))
    said = page.locator("article p")

    model.reply(text("May I?"), bash("echo 42 > outputs/answer.txt"))
    gate = model.hold(text("半分. "))
    send(page, "Work it out")
    expect(button(page, "Approve")).to_be_visible()
    with page.expect_response("**/stream"):
        page.reload()
    expect(button(page, "Send")).to_be_enabled()
    button(page, "Approve").click()
    expect(said).to_have_text(["Work it out", "May I?", "半分."])
    page.reload()
    expect(said).to_have_text(["Work it out", "May I?", "半分."])
    gate.release()
    expect(said).to_have_text(["Work it out", "May I?", "半分. Done."])
    with page.expect_download() as download:
        link(page, "answer.txt").click()
    assert download.value.path().read_text() == "42\n"

    gate = model.hold(text("On and on"))
    send(page, "More")
    expect(said.last).to_have_text("On and on")
    button(page, "Stop").click()
    gate.wait_hung_up()
    expect(button(page, "Send")).to_be_enabled()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.reload()
    expect(said).to_have_text(["Work it out", "May I?", "半分. Done.", "More", "On and on"])
    expect(page.locator("pre")).to_have_text(['bash {"command":"echo 42 > outputs/answer.txt"} output-available'])
    assert len(model.requests) == 3

    ok(api.delete(f"/v1/sessions/{api.settled(session)['id']}"), 204)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("session")
