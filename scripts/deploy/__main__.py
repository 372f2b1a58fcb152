"""Checks the account, builds Myelin, deploys it with SAM, and makes it ready for a first turn."""

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from textwrap import indent
from urllib.parse import urlsplit

from botocore.exceptions import BotoCoreError, ClientError

from deploy import ROOT, SAMCONFIG, Problem, build, failure, image, microvms, provision, sizing, stack
from deploy.account import Account
from deploy.checks import Checks
from deploy.options import Options, aim_at_emulator, parse
from deploy.stack import Stack, Step


def labelled(label: str, text: object) -> str:
    return f"{label}: {indent(str(text), '  ').lstrip()}"


def checked(options: Options) -> tuple[Account, dict[str, str]]:
    """Returns the account, and the parameters that the stack will have but for the derived ones."""
    checks = Checks(options)
    checks.run()
    if checks.account:
        print(f"Stack {options.stack_name}, in account {checks.account.id} and region {checks.account.region}")
    for note in checks.notes:
        print(labelled("note", note))
    if checks.problems or not checks.account:
        problems = [labelled("error", problem) for problem in checks.problems]
        raise SystemExit("\n".join([*problems, "Nothing was compiled or changed."]))
    print("The checks passed.")
    return checks.account, checks.chosen


def derived(options: Options, account: Account, previous: Stack, guest: Path | None) -> dict[str, str]:
    """`previous` has parameters only if it is to be updated or resumed."""
    found: dict[str, str] = {}
    # Nothing says which of a failed stack's reservations were made, so it keeps the shares that it has.
    if previous.works or not previous.parameters:
        found |= sizing.concurrency(account.unreserved_concurrency(), previous.parameters, options.parameters)
    if guest:
        found["SandboxImageUri"] = account.upload_image(image.archive(guest.read_bytes()))
        found["SandboxPackages"] = image.description()
        if "SandboxBaseVersion" not in options.parameters:
            found["SandboxBaseVersion"] = microvms.base_image_version(account)
        if previous.parameters.get("Sandbox") != "microvm":
            found["SandboxZoneIds"] = microvms.zones(account)
    return found


def deploy(options: Options, account: Account, tree: Path, guest: Path | None) -> None:
    # Read again, since a build takes long.
    previous = stack.settled(account, options.stack_name)
    step = stack.next_step(account, previous)
    if step is Step.RECREATE:
        stack.remove_failed_attempt(account, previous)
    if step in (Step.CREATE, Step.RECREATE):
        previous = Stack(options.stack_name)
    account.ensure_bucket()
    parameters = derived(options, account, previous, guest) | options.parameters
    command = [
        *("sam", "deploy", "--config-file", str(SAMCONFIG), "--config-env", options.env),
        *("--template-file", str(tree / "infra/template.yaml"), "--stack-name", options.stack_name),
        *("--region", account.region, "--s3-bucket", account.bucket, "--s3-prefix", options.stack_name),
        *(("--profile", options.profile) if options.profile else ()),
        # Rolling back a new stack would delete the log that says why it failed.
        "--no-disable-rollback" if step is Step.UPDATE else "--disable-rollback",
        "--parameter-overrides",
        *(f'{name}="{value}"' for name, value in parameters.items()),
    ]
    before = failure.newest_event(account, options.stack_name)
    if subprocess.run(command, env=os.environ | {"SAM_CLI_TELEMETRY": "0"}).returncode:
        causes = failure.explain(account, options.stack_name, before) or "SAM's own message is above."
        raise Problem(
            f"The deployment failed.\n{causes}",
            "Correct that and run the same command again. It recovers from the state that the stack is in.",
        )


def make_ready(options: Options, account: Account, outputs: dict[str, str], emulator: str | None) -> str:
    """Returns the summary."""
    url = outputs["ApiUrl"]
    gateway = outputs["GatewayUrl"]
    aws = f"aws --region {account.region}" + (f" --profile {options.profile}" if options.profile else "")
    if emulator:
        parts = urlsplit(gateway)
        url = gateway = f"{emulator}/_aws/execute-api/{parts.netloc.partition('.')[0]}{parts.path}"
        aws += f" --endpoint-url {emulator}"
    admin = provision.Admin(gateway, account.secret(outputs["AdminSecretArn"]))
    models = provision.configure(options, account, admin, outputs["ProviderSecretArn"])
    key_file = options.key_file or ROOT / ".myelin" / f"{options.stack_name}.{account.id}.{account.region}.env"
    provision.first_key(admin, f"{url}/v1", key_file, sizing.first_project_limits(account.unreserved_concurrency()))

    lines = [f"\nMyelin is deployed at {url}", f"  Console:   {url}/console/"]
    if "JobsUrl" in outputs:
        lines.append(f"  Jobs API:  {outputs['JobsUrl']}")
    lines += [f"  {line}" for line in models]
    if key_file.exists():
        lines += [
            "\nThe first project's key is in a file that only you can read. To check the deployment from outside:\n",
            f"  source {shlex.quote(str(key_file.resolve()))}",
            "  make release && target/release/myelin verify",
        ]
    lines += [
        "\nFor `myelin projects`, `keys` and `config`:\n",
        f"  export MYELIN_API={url}/v1",
        f"  export MYELIN_ADMIN_KEY=$({aws} secretsmanager get-secret-value --query SecretString --output text \\",
        f"    --secret-id {outputs['AdminSecretArn']})",
    ]
    return "\n".join(lines)


def main() -> None:
    options = parse()
    emulator = aim_at_emulator(options) if options.env == "localstack" else None
    account, chosen = checked(options)
    if options.check:
        return
    wanted = build.packages(chosen["Architecture"], chosen["Sandbox"])
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch) if options.binaries else ROOT
        if options.binaries:
            build.stage(options.binaries, tree, wanted)
        else:
            build.compile_packages(wanted)
        deploy(options, account, tree, build.bootstrap(tree, build.GUEST) if build.GUEST in wanted else None)
    if options.confirms and stack.was_declined(account, options.stack_name):
        raise SystemExit("Nothing was deployed.")
    deployed = stack.describe(account, options.stack_name)
    if not deployed.works:
        raise SystemExit(f"Nothing was deployed: {deployed.name} is {deployed.status}.")
    if deployed.parameters["Sandbox"] == "microvm":
        try:
            microvms.remove_old_versions(account, deployed.name)
        except ClientError as error:
            print(labelled("note", f"Old versions of the sandbox's image are left for the next deployment: {error}"))
    print(make_ready(options, account, deployed.outputs, emulator))


try:
    main()
except subprocess.CalledProcessError as error:
    raise SystemExit(f"error: {error.cmd[0]} failed; its own message is above") from error
except (Problem, BotoCoreError, ClientError, OSError) as error:
    raise SystemExit(labelled("error", error)) from error
except KeyboardInterrupt:
    raise SystemExit("Interrupted. What CloudFormation has begun goes on, and the next run waits for it.") from None
