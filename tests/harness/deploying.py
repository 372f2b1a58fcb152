"""Running the deploy script, and with it the real SAM CLI, against an endpoint on loopback."""

import json
import subprocess
import time
from functools import cache
from pathlib import Path

from harness.environment import ROOT
from harness.serve import bare_environment

TOOLS = ROOT / ".tools/deploy/bin"


@cache
def install_tools() -> None:
    subprocess.run([ROOT / "scripts/venv.sh", "deploy", "infra/requirements.txt"], check=True)


def sam_environment(home: Path, endpoint: str) -> dict[str, str]:
    install_tools()
    # SAM would otherwise ask PyPI for a newer version of itself.
    (home / ".aws-sam").mkdir(exist_ok=True)
    (home / ".aws-sam/metadata.json").write_text(json.dumps({"lastVersionCheck": time.time()}))
    quiet = {"SAM_CLI_TELEMETRY": "0", "SAM_CLI_POLL_DELAY": "0.05"}
    return bare_environment(home) | quiet | {"AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": "us-east-1"}


def run_deploy(variables: dict[str, str], *flags: str, status: int = 0) -> str:
    """Answers no to any question. Returns all that it printed."""
    done = subprocess.run(
        [ROOT / "scripts/deploy.sh", *flags],
        env=variables,
        input="n\n",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == status and "Traceback" not in done.stdout, done.stdout[-4000:]
    return done.stdout
