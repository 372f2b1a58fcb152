"""Builds Myelin, deploys it with SAM, pushes its configuration and says how to get the first key."""

import argparse
import os
import platform
import subprocess
import tempfile
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import requests
from botocore.exceptions import BotoCoreError, ClientError
from requests.adapters import HTTPAdapter, Retry

from deploy import ROOT, build, image, sizing
from deploy.account import Account

SAMCONFIG = ROOT / "samconfig.toml"


def arguments() -> argparse.Namespace:
    environments = tomllib.loads(SAMCONFIG.read_text())
    del environments["version"]
    parser = argparse.ArgumentParser(prog="scripts/deploy.sh", description=__doc__)
    parser.add_argument("--env", choices=environments, default="dev", help="of samconfig.toml (default: %(default)s)")
    parser.add_argument("--stack-name")
    parser.add_argument("--region")
    parser.add_argument("--profile")
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE", help="of the template")
    config = parser.add_mutually_exclusive_group()
    config.add_argument("--keep-config", action="store_true", help="push no configuration")
    config.add_argument("--config", type=Path, help="the configuration to push (default: myelin.toml, if it exists)")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="deploy these Linux binaries, compiling nothing")
    options = parser.parse_args()
    saved = environments[options.env]["deploy"]["parameters"]
    for name in ("stack_name", "region", "profile"):
        setattr(options, name, getattr(options, name) or saved.get(name))
    pairs = [*saved.get("parameter_overrides", []), *options.parameter]
    if malformed := [pair for pair in pairs if "=" not in pair]:
        parser.error(f"a parameter is NAME=VALUE, which {malformed[0]!r} is not")
    options.parameters = dict(pair.split("=", 1) for pair in pairs)
    for name in sizing.RESERVED | sizing.QUEUED:
        if not options.parameters.get(name, "0").isdecimal():
            parser.error(f"{name} is a whole number, which {options.parameters[name]!r} is not")
    if options.config and not options.config.is_file():
        parser.error(f"{options.config} does not exist")
    if not options.config and not options.keep_config and (ROOT / "myelin.toml").is_file():
        options.config = ROOT / "myelin.toml"
    return options


def aim_at_emulator(options: argparse.Namespace) -> str:
    """Makes sure that no call can reach a real account. Returns the endpoint."""
    endpoint = os.environ.get("AWS_ENDPOINT_URL", "http://127.0.0.1:4566")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_EC2_METADATA_DISABLED="true",
    )
    options.profile = None
    options.parameters.setdefault("Architecture", "x86_64" if platform.machine() == "x86_64" else "arm64")
    return endpoint


def deploy(options: argparse.Namespace, account: Account, scratch: Path) -> None:
    # SAM keeps a stack's previous value for every parameter that it is not given.
    previous, outputs = account.stack(options.stack_name)
    chosen = {"Architecture": "arm64", "Sandbox": "microvm"} | previous | options.parameters
    sandbox = chosen["Sandbox"] == "microvm"
    # A stack without outputs was rolled back, and has reserved nothing.
    parameters = sizing.concurrency(account.unreserved_concurrency(), previous if outputs else {}, options.parameters)
    if sandbox:
        parameters["SandboxPackages"] = image.description()
        if "SandboxBaseVersion" not in options.parameters:
            parameters["SandboxBaseVersion"] = account.base_image_version()
        if not outputs or previous["Sandbox"] != "microvm":
            parameters["SandboxZoneIds"] = account.sandbox_zones()

    tree = scratch if options.binaries else ROOT
    if options.binaries:
        build.stage(options.binaries, tree, [*build.FUNCTIONS, build.GUEST] if sandbox else build.FUNCTIONS)
    else:
        build.compile_packages(build.FUNCTIONS, chosen["Architecture"])
        if sandbox:
            build.compile_packages([build.GUEST], "arm64")
    account.ensure_bucket()
    if sandbox:
        archive = image.archive(build.bootstrap(tree, build.GUEST).read_bytes())
        parameters["SandboxImageUri"] = account.upload_image(archive)

    command = [
        *("sam", "deploy", "--config-file", str(SAMCONFIG), "--config-env", options.env),
        *("--template-file", str(tree / "infra/template.yaml"), "--stack-name", options.stack_name),
        *("--region", account.region, "--s3-bucket", account.bucket, "--s3-prefix", options.stack_name),
        *(("--profile", options.profile) if options.profile else ()),
        "--parameter-overrides",
        *(f'{name}="{value}"' for name, value in (parameters | options.parameters).items()),
    ]
    subprocess.run(command, env=os.environ | {"SAM_CLI_TELEMETRY": "0"}, check=True)


def push_config(url: str, admin_key: str, config: Path) -> None:
    with requests.Session() as http:
        # A new stage and new permissions take some seconds to spread.
        retry = Retry(6, backoff_factor=1, status_forcelist=(403, 500, 502, 503), raise_on_status=False)
        http.mount(url, HTTPAdapter(max_retries=retry))
        response = http.put(
            f"{url}/v1/admin/config",
            json={"toml": config.read_text()},
            headers={"Authorization": f"Bearer {admin_key}"},
            timeout=30,
        )
    if not response.ok:
        raise SystemExit(f"error: the stack is deployed, but it refused {config}: {response.text}")


def summary(options: argparse.Namespace, aws: str, parameters: dict[str, str], outputs: dict[str, str]) -> str:
    url = outputs["ApiUrl"]
    lines = [f"\nMyelin is deployed at {url}", f"  Console:   {url}/console/"]
    if "JobsUrl" in outputs:
        lines.append(f"  Jobs API:  {outputs['JobsUrl']}")
    lines += [
        f"  Models:    {options.config or 'unchanged; a new stack has only `scripted` (see docs/deploying.md)'}",
        "\nTo get the first key:\n",
        f"  export MYELIN_API={url}/v1",
        f"  export MYELIN_ADMIN_KEY=$({aws} secretsmanager get-secret-value --query SecretString --output text \\",
        f"    --secret-id {outputs['AdminSecretArn']})",
        "  myelin projects create default",
        "  myelin keys create --project PROJECT_ID",
        "\nThen, with that key in MYELIN_KEY, `myelin verify` checks the deployment from outside.",
    ]
    if parameters["StreamConcurrency"] == "0":
        lines.append(
            "\nNo concurrency is reserved for streams, so open ones compete with the API. On a small Lambda quota,\n"
            "keep each project's max_open_streams low, ask AWS for more, and deploy again."
        )
    if parameters["LiveConcurrency"] == "0":
        lines.append("\nNo concurrency is reserved for live turns, so they are off: every turn goes through the queue.")
    return "\n".join(lines)


def main() -> None:
    options = arguments()
    emulator = aim_at_emulator(options) if options.env == "localstack" else None
    account = Account(options.profile, options.region)
    print(f"Deploying {options.stack_name} to account {account.id} in {account.region}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        deploy(options, account, Path(scratch))
    parameters, outputs = account.stack(options.stack_name)
    if not outputs:
        raise SystemExit("Nothing was deployed.")
    aws = f"aws --region {account.region}" + (f" --profile {options.profile}" if options.profile else "")
    if emulator:
        gateway = urlsplit(outputs["GatewayUrl"])
        api_id = gateway.netloc.partition(".")[0]
        outputs["ApiUrl"] = outputs["GatewayUrl"] = f"{emulator}/_aws/execute-api/{api_id}{gateway.path}"
        aws += f" --endpoint-url {emulator}"
    if options.config:
        push_config(outputs["GatewayUrl"], account.secret(outputs["AdminSecretArn"]), options.config)
    print(summary(options, aws, parameters, outputs))


try:
    main()
except subprocess.CalledProcessError as error:
    raise SystemExit(f"error: {error.cmd[0]} failed; its own message is above") from error
except (BotoCoreError, ClientError, OSError) as error:
    raise SystemExit(f"error: {error}") from error
