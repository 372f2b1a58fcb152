"""The command line, laid over a section of samconfig.toml."""

import argparse
import os
import platform
import tomllib
from dataclasses import dataclass
from pathlib import Path

from deploy import ROOT, SAMCONFIG


@dataclass
class Options:
    env: str
    stack_name: str
    region: str | None
    profile: str | None
    parameters: dict[str, str]
    config: Path | None
    keep_config: bool
    replace_keys: bool
    key_file: Path | None
    binaries: Path | None
    check: bool
    confirms: bool
    """Whether SAM asks before it changes the stack."""


def _parser(environments: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="scripts/deploy.sh", description="Checks, builds and deploys Myelin.")
    parser.add_argument("--env", choices=environments, default="dev", help="of samconfig.toml (default: %(default)s)")
    parser.add_argument("--stack-name")
    parser.add_argument("--region")
    parser.add_argument("--profile")
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE", help="of the template")
    config = parser.add_mutually_exclusive_group()
    config.add_argument("--keep-config", action="store_true", help="store no configuration and no provider's key")
    config.add_argument("--config", type=Path, help="the configuration to push (default: myelin.toml, if it exists)")
    parser.add_argument("--replace-keys", action="store_true", help="let the environment's keys replace stored ones")
    parser.add_argument("--key-file", type=Path, help="where to save the first project's key (default: in .myelin/)")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="deploy these Linux binaries, compiling nothing")
    parser.add_argument("--check", action="store_true", help="run the checks, and change nothing")
    return parser


def parse() -> Options:
    environments = tomllib.loads(SAMCONFIG.read_text())
    del environments["version"]
    parser = _parser(list(environments))
    given = vars(parser.parse_args())
    saved = environments[given["env"]]["deploy"]["parameters"]
    for name in ("stack_name", "region", "profile"):
        given[name] = given[name] or saved.get(name)
    # The AWS CLI reads this variable, and boto3 does not.
    given["region"] = given["region"] or os.environ.get("AWS_REGION")
    pairs = [*saved.get("parameter_overrides", []), *given.pop("parameter")]
    if malformed := [pair for pair in pairs if "=" not in pair]:
        parser.error(f"a parameter is NAME=VALUE, which {malformed[0]!r} is not")
    parameters = dict(pair.split("=", 1) for pair in pairs)
    options = Options(**given, parameters=parameters, confirms=saved.get("confirm_changeset", False))
    if not options.config and not options.keep_config and (ROOT / "myelin.toml").is_file():
        options.config = ROOT / "myelin.toml"
    return options


def aim_at_emulator(options: Options) -> str:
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
