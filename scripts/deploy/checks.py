"""Everything that can be found wrong before anything is compiled."""

import os
import re
import shutil
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from deploy import ROOT, Problem, build, configuration, microvms, parameters, sizing, stack
from deploy.account import Account
from deploy.options import Options
from deploy.stack import Step

_MICROVM_GIGABYTES = ("lambda", "L-CD1C0CC4")
_VPCS = ("vpc", "L-F678F1CE")
_FEW_SANDBOXES = 64
# The image is named after the stack, in at most 64 characters.
_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,55}")
_TARGETS = {"arm64": "aarch64-unknown-linux-gnu", "x86_64": "x86_64-unknown-linux-gnu"}


class Checks:
    """Runs every check that an earlier failure does not rule out, so that all problems are reported together."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.account: Account | None = None
        self._given: dict[str, str] = {}
        """The user's parameters that are valid."""
        self._deployed = stack.Stack(options.stack_name)
        """The stack, if it is to be updated or resumed."""
        self._reserved: dict[str, str] = {}
        """The parameters of a stack whose functions may hold reservations."""

    @property
    def chosen(self) -> dict[str, str]:
        # SAM keeps a stack's previous value for every parameter that it is not given.
        return parameters.DEFAULTS | self._deployed.parameters | self._given

    def run(self) -> None:
        self._parameters()
        key_names: list[str] = []
        with self._checking("the configuration"):
            key_names = self._configuration()
        with self._checking("the credentials"):
            self.account = self._sign_in()
        if self.account:
            self._in_account(self.account, key_names)
        for fault in parameters.unpaired(self.chosen):
            self.problems.append(Problem(fault, "Give both with --parameter."))
        wanted = build.packages(self.chosen["Architecture"], self.chosen["Sandbox"])
        with self._checking("the tools"):
            self._tools(wanted)
        with self._checking("the key file"):
            self._key_file()

    def _in_account(self, account: Account, key_names: list[str]) -> None:
        with self._checking("the stack"):
            self._stack(account)
        with self._checking("the artifact bucket"):
            account.has_bucket()
        with self._checking("Lambda's concurrency"):
            self._concurrency(account)
        with self._checking("the provider secret"):
            self._provider_keys(account, key_names)
        if self.chosen["Sandbox"] == "microvm":
            with self._checking("Lambda MicroVMs"):
                self._microvms(account)
            with self._checking("the VPCs"):
                self._vpcs(account)

    @contextmanager
    def _checking(self, what: str) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.problems.append(problem)
        except ClientError as error:
            self.problems.append(Problem(f"AWS refused a check of {what}: {error}", "Allow yourself that action."))
        except (BotoCoreError, OSError) as error:
            self.problems.append(Problem(f"The check of {what} failed: {error}", "Correct that, and try again."))

    def _parameters(self) -> None:
        for name, value in self.options.parameters.items():
            if fault := parameters.fault(name, value):
                self.problems.append(Problem(fault, "docs/deploying.md lists the parameters."))
            else:
                self._given[name] = value

    def _configuration(self) -> list[str]:
        """Returns the names of the keys that it needs."""
        path = self.options.config
        if path is None:
            if not self.options.keep_config and (names := configuration.key_names(configuration.of_keys())):
                self.notes.append(f"If the stack has no configuration, it gets {', '.join(names)} and their models.")
            return []
        remedy = "Correct it (see docs/configuration.md), or pass --keep-config."
        try:
            text = path.read_text()
            names = configuration.key_names(text)
        except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
            raise Problem(f"{path} cannot be read: {error}", remedy) from error
        except (AttributeError, TypeError) as error:
            raise Problem(f"{path} has `models`, `targets` or `traces` in a wrong form.", remedy) from error
        for myelin in self._current_command_lines():
            # One that was built for another machine cannot be run.
            with suppress(OSError):
                verdict = subprocess.run([myelin, "config", "check", path], capture_output=True, text=True)
                if verdict.returncode:
                    raise Problem(verdict.stderr.strip().removeprefix("error: "), remedy)
                return names
        self.notes.append(
            f"No current `myelin` is built, so the settings in {path} are checked only when it is pushed."
        )
        return names

    def _current_command_lines(self) -> list[Path]:
        """An older one would refuse newer settings."""
        if self.options.binaries:
            return [self.options.binaries.resolve() / "myelin"]
        changed = max(path.stat().st_mtime for path in (ROOT / "shared/domain/src").rglob("*"))
        found = (ROOT / os.environ.get("CARGO_TARGET_DIR", "target")).glob("*/myelin")
        return [path for path in found if path.stat().st_mtime > changed]

    def _sign_in(self) -> Account | None:
        try:
            session = boto3.Session(profile_name=self.options.profile, region_name=self.options.region)
            if session.region_name:
                return Account(session)
            self.problems.append(Problem("No AWS region is set.", "Pass --region, or set one in your AWS profile."))
            if session.get_credentials():
                return None
            cause = "none were found"
        except (BotoCoreError, ClientError) as error:
            cause = str(error)
        raise Problem(
            f"Signing in to AWS failed: {cause}",
            "Run `aws configure` or `aws sso login`, or pass --profile. Check the region's name too.",
        )

    def _stack(self, account: Account) -> None:
        name = self.options.stack_name
        if not _STACK_NAME.fullmatch(name):
            raise Problem(
                f"{name!r} cannot name a stack.",
                "Give --stack-name up to 56 letters, digits and hyphens, a letter first.",
            )
        found = stack.describe(account, name)
        if found.is_busy and (self.problems or self.options.check):
            self.notes.append(f"{name} is {found.status}. A deployment waits for that to end.")
            self._deployed = found
            self._reserved = found.parameters
            return
        found = stack.settled(account, name)
        step = stack.next_step(account, found)
        if step is Step.RECREATE:
            self.notes.append(f"{name} is {found.status} and holds no data, so it will be removed and created again.")
        elif step is Step.RESUME:
            self.notes.append(f"{name} is {found.status}. The deployment will go on from there.")
        if step in (Step.UPDATE, Step.RESUME):
            self._deployed = found
        self._reserved = found.parameters if found.status not in ("REVIEW_IN_PROGRESS", "ROLLBACK_COMPLETE") else {}

    def _concurrency(self, account: Account) -> None:
        unreserved = account.unreserved_concurrency()
        shares = sizing.concurrency(unreserved, self._reserved, self._given)
        added = sum(max(0, int(shares[name]) - int(self._reserved.get(name, 0))) for name in sizing.RESERVED)
        more = 'ask Service Quotas for more of Lambda\'s "Concurrent executions"'
        if added > max(0, unreserved - sizing.MINIMUM_UNRESERVED):
            raise Problem(
                f"The parameters reserve {added} more concurrent executions. The account has {unreserved} unreserved, "
                f"and Lambda keeps {sizing.MINIMUM_UNRESERVED} of them.",
                f"Lower {', '.join(name for name in sizing.RESERVED if name in self._given)}, or {more}.",
            )
        if shares["LiveConcurrency"] == "0" and "LiveConcurrency" not in self._given:
            self.notes.append(
                f"With {unreserved} unreserved concurrent executions, live turns are off and open streams compete "
                f"with the API.\nKeep each project's max_open_streams low, {more}, and deploy again."
            )

    def _provider_keys(self, account: Account, names: list[str]) -> None:
        arn = self._deployed.outputs.get("ProviderSecretArn")
        stored = account.provider_keys(arn) if arn and not self.options.keep_config else {}
        if missing := [name for name in names if name not in stored and not configuration.from_environment(name)]:
            self.notes.append(
                f"The configuration needs {', '.join(missing)}, which neither the environment nor the stack has.\n"
                "Export each and deploy again."
            )

    def _microvms(self, account: Account) -> None:
        if "SandboxBaseVersion" not in self._given:
            microvms.base_image_version(account)
        gigabytes = account.quota(*_MICROVM_GIGABYTES)
        if gigabytes is None:
            self.notes.append("Service Quotas did not give the quota of MicroVM memory, so it was not checked.")
            return
        fitting = int(gigabytes * 1024) // int(self.chosen["SandboxMemory"])
        room = f"The account's {gigabytes:g} GB of MicroVM memory hold {fitting} sandboxes, suspended ones included."
        more = f"Service Quotas for more of Lambda's {_MICROVM_GIGABYTES[1]}"
        if not fitting:
            raise Problem(room, f"Lower SandboxMemory, ask {more}, or {microvms.WITHOUT}")
        if fitting < _FEW_SANDBOXES:
            self.notes.append(f"{room}\nFurther sessions wait for one to end. If that is too few, ask {more}.")

    def _vpcs(self, account: Account) -> None:
        vpcs = account.listing("ec2", "describe_vpcs", "Vpcs")
        ours = {"Key": "Name", "Value": f"{self.options.stack_name}-sandbox"}
        if any(ours in vpc.get("Tags", []) for vpc in vpcs):
            return
        most = account.quota(*_VPCS)
        if most is not None and len(vpcs) >= most:
            raise Problem(
                f"The sandbox needs a VPC, and {account.region} has all {most:g} that the account may have.",
                f'Delete one, ask Service Quotas for more "VPCs per Region", or {microvms.WITHOUT}',
            )

    def _tools(self, wanted: dict[str, str]) -> None:
        if binaries := self.options.binaries:
            unfit = [
                f"{package} for {architecture}"
                for package, architecture in wanted.items()
                if build.architecture_of(build.built(binaries, package)) != architecture
            ]
            if unfit:
                raise Problem(
                    f"{binaries} lacks Linux binaries of {', '.join(unfit)}.",
                    "Build them, set --parameter Architecture to what they are, or leave out --binaries.",
                )
        elif not shutil.which("cargo") or not shutil.which("rustc"):
            raise Problem("Rust is not installed.", "Run `make deploy`, which installs it.")
        # With rustup, cargo-lambda adds a target itself.
        elif not shutil.which("rustup"):
            for target in sorted({_TARGETS[architecture] for architecture in wanted.values()}):
                asked = ["rustc", "--print", "target-libdir", "--target", target]
                if not os.path.isdir(subprocess.run(asked, capture_output=True, text=True).stdout.strip()):
                    raise Problem(f"This Rust cannot compile for {target}.", "Install Rust from https://rustup.rs.")

    def _key_file(self) -> None:
        path = self.options.key_file
        if path and (path.is_dir() or not os.access(path.parent, os.W_OK | os.X_OK)):
            raise Problem(f"{path} cannot be written.", "Give --key-file a file in a folder that exists.")
