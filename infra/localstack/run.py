"""Serves Myelin's Lambda binaries behind one URL, on LocalStack, without Docker."""

import argparse
import asyncio
import json
import os
import shutil
import signal
import ssl
import sys
import tempfile
import tomllib
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp

from standin import Json
from standin.control import Control
from standin.journal import Journal
from standin.services import DUMMY_AWS
from standin.stack import Stack
from standin.template import Template

ROOT = Path(__file__).resolve().parents[2]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8081, help="0 picks one (default: %(default)s)")
    parser.add_argument("--config", type=Path, help="a configuration to push; its keys are read from the environment")
    parser.add_argument("--data", type=Path, help="an empty folder for logs and state (default: a temporary one)")
    parser.add_argument(
        "--sandbox",
        choices=("bubblewrap", "microvm", "off"),
        default="bubblewrap" if shutil.which("bwrap") else "off",
        help="microvm runs the AWS launcher against a stand-in of its service (default: %(default)s)",
    )
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE", help="of the template")
    parser.add_argument("--trace", type=Path, help="write each request, invocation and AWS call here as a JSON line")
    parser.add_argument("--cgroup", type=Path, help="a control group, under which each function gets its CPU share")
    parser.add_argument("--tls", type=Path, help="a key and certificate, with which AWS's services speak TLS")
    parser.add_argument("--describe", action="store_true", help="print the template's resolved resources and exit")
    return parser.parse_args()


def server_tls(identity: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    return context


async def first_key(stack: Stack, admin_key: str, config: Path | None) -> str:
    """Pushes the configuration and makes a project, through the functions as on AWS."""
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {admin_key}"}) as http:

        async def admin(method: str, path: str, body: Json) -> Json:
            async with http.request(method, f"{stack.url}/v1/admin{path}", json=body) as response:
                if not response.ok:
                    log = stack.runtime.log.read_text()
                    raise SystemExit(f"error: {method} /v1/admin{path}: {await response.text()}\n{log}")
                return dict(await response.json())

        if config:
            await admin("PUT", "/config", {"toml": config.read_text()})
            document = tomllib.loads(config.read_text())
            entries = [*document.get("models", []), *document.get("targets", [])]
            names = {entry.get("api_key_env") or entry.get("token_env") for entry in entries}
            stack.put_secret("ProviderSecret", json.dumps({name: os.environ[name] for name in names & set(os.environ)}))
        project = await admin("POST", "/projects", {"name": "default"})
        return str((await admin("POST", f"/projects/{project['id']}/keys", {}))["key"])


async def serve(options: argparse.Namespace, template: Template) -> None:
    binaries = ROOT / os.environ.get("MYELIN_BIN_DIR", "target/debug")
    if not (binaries / "myelin").exists():
        raise SystemExit(f"error: {binaries} has no binaries: build them, or set MYELIN_BIN_DIR")
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with AsyncExitStack() as cleanup:
        folder = Path(options.data or cleanup.enter_context(tempfile.TemporaryDirectory(prefix="myelin-"))).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if (folder / "dynamodb").exists():
            raise SystemExit(f"error: {folder} was used before. LocalStack keeps nothing, so each run needs a new one")
        journal = Journal(cleanup.enter_context(options.trace.open("w")) if options.trace else None)
        stack = Stack(folder, binaries, options.sandbox, journal, options.cgroup)
        print("Starting LocalStack...", file=sys.stderr)
        await stack.start(cleanup, template, options.port, server_tls(options.tls) if options.tls else None)
        admin_key = stack.secret("AdminSecret")
        key = await first_key(stack, admin_key, options.config)
        details = {
            "api": f"{stack.url}/v1",
            "key": key,
            "admin_key": admin_key,
            "stage_url": f"{stack.url}/{stack.stage}",
            "jobs_url": stack.jobs_url,
            "localstack_url": stack.localstack.url,
            "control_url": await Control(stack).start(cleanup),
        }
        (folder / "server.json").touch(mode=0o600)
        (folder / "server.json").write_text(json.dumps(details))
        print(
            f"Myelin is listening on {stack.url}\n"
            f"  Console:     {stack.url}/console/\n"
            f"  Models:      {options.config or 'scripted (--config FILE adds real ones)'}\n"
            f"  Sandbox:     {options.sandbox}\n"
            f"  LocalStack:  {stack.localstack.url}\n"
            f"  Logs:        {stack.runtime.log}\n"
            "Nothing is kept when it stops. In another terminal:\n\n"
            f"  export MYELIN_API={stack.url}/v1 MYELIN_KEY={key} MYELIN_ADMIN_KEY={admin_key}\n"
            f"  {binaries / 'myelin'} chat Hello\n",
            flush=True,
        )
        await asyncio.Event().wait()


def main() -> None:
    options = arguments()
    # SAM's transform asks for a region. Nothing here may use the developer's own AWS settings.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(DUMMY_AWS)
    parameters = dict(pair.partition("=")[::2] for pair in options.parameter)
    if options.describe:
        json.dump(Template(parameters).resources(), sys.stdout, indent=2)
        return
    # The template's defaults are sized for a new account's quota, which does not bind here.
    shares = {"Live": 200, "Worker": 100, "Takeover": 100, "Watchdog": 20, "Webhook": 20}
    local = {f"{name}Concurrency": str(share) for name, share in shares.items()}
    local["Sandbox"] = "microvm" if options.sandbox == "microvm" else "off"
    with suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(serve(options, Template(local | parameters)))


if __name__ == "__main__":
    main()
