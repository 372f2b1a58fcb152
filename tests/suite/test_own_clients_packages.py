"""The clients as their users get them: built packages, away from the checkout, and a page on another origin.

tests/install also installs them from git.
"""

import shutil
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from harness.agent import LOOKUP
from harness.console import browser, page
from harness.environment import ROOT
from harness.own_clients import build_tarball, build_wheel, install_with_npm, manual_program, run, variables
from harness.pending import chat_token
from harness.replies import bash, text, tool

__all__ = ["browser", "page"]

IN_THE_PAGE = """async ({url, key, session}) => {
  const {Myelin, ToolRunner} = await import("./index.js");
  const myelin = new Myelin({url, key});
  const upload = await myelin.uploadFile({file: new File(["hello"], "note.txt")});
  const stream = myelin.streamMessage(session, {content: "Shout it", files: [upload.id]});
  const runner = new ToolRunner(myelin, session, {tools: {lookup: () => "Ada"}});
  let file;
  for await (const event of runner.run(stream)) {
    if (event.type === "agent.file") file = await (await myelin.downloadFile(event.file.id)).text();
  }
  const refused = await myelin.listAgents().catch((error) => [error.type, Boolean(error.requestId)]);
  const aborted = await myelin.getSession(session, {signal: AbortSignal.abort()}).catch((error) => error.name);
  return {text: stream.text, file, refused, aborted};
}"""


def test_the_wheel_runs_the_manuals_program(api, tmp_path):
    shutil.unpack_archive(build_wheel(tmp_path), tmp_path / "site", "zip")
    assert (tmp_path / "site/myelin/py.typed").exists()
    env = variables(api.url, api.key) | {"PYTHONPATH": "site"}
    assert "Hello" in run(tmp_path, sys.executable, "-c", manual_program("python"), env=env)


def test_the_tarball_runs_the_manuals_program(api, tmp_path):
    install_with_npm(tmp_path, build_tarball(tmp_path))
    (tmp_path / "main.js").write_text(manual_program("typescript"))
    assert "Hello" in run(tmp_path, "node", "main.js", env=variables(api.url, api.key))


def test_a_page_with_a_token_uploads_runs_a_tool_and_downloads(api, model, page, cleanup):
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "clients/typescript/dist")
    site = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
    threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
    cleanup.callback(site.shutdown)
    session = api.create_session(tools=[LOOKUP])
    model.reply(tool("lookup"), bash("tr a-z A-Z < inputs/note.txt > outputs/loud.txt"))
    model.reply(text("好了 🙂"))

    page.goto(f"http://127.0.0.1:{site.server_port}/")
    given = {"url": api.url, "key": chat_token(api, session, tools=["lookup"]), "session": session}
    assert page.evaluate(IN_THE_PAGE, given) == {
        "text": "好了 🙂",
        "file": "HELLO",
        "refused": ["insufficient_scope", True],
        "aborted": "AbortError",
    }
