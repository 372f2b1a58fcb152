"""Schemathesis and the client generator, run from an environment of their own.

`MYELIN_FUZZ_EXAMPLES` makes the fuzzing longer, and `MYELIN_FUZZ_SEED` makes it different.
"""

import json
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.client import Client
from harness.config import Json
from harness.environment import ROOT
from harness.serve import bare_environment

PROGRAMS = ROOT / "tests/openapi"
EXAMPLES = int(os.environ.get("MYELIN_FUZZ_EXAMPLES", "5"))
IS_LONG = "MYELIN_FUZZ_EXAMPLES" in os.environ
SEED = os.environ.get("MYELIN_FUZZ_SEED", "1")
TIMEOUT = 300 + 10 * EXAMPLES
CONFORMANCE = ("status_code_conformance", "content_type_conformance", "response_schema_conformance")


@cache
def _tools() -> Path:
    subprocess.run([ROOT / "scripts/venv.sh", "openapi", PROGRAMS / "requirements.txt"], check=True)
    return ROOT / ".tools/openapi/bin"


def run_tool(folder: Path, program: str, *arguments: str | Path, **variables: str) -> str:
    """What a program that must succeed prints."""
    variables = bare_environment(folder) | {"PATH": str(_tools())} | variables
    done = subprocess.run([_tools() / program, *arguments], cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5_000:]
    return done.stdout


@dataclass(frozen=True)
class Case:
    """One generated request, and the status of its reply."""

    route: str
    query: list[str]
    status: int

    @property
    def succeeded(self) -> bool:
        return self.status < 400


def fuzz(folder: Path, client: Client, document: Json, settings: Json, *options: str) -> list[Case]:
    """Fails if one of Schemathesis's checks does. `settings` are those of tests/openapi/hooks.py."""
    (folder / "openapi.json").write_text(json.dumps(document))
    record = folder / "cases.jsonl"
    run_tool(
        folder, "schemathesis", "run", "openapi.json", "--url", client.url,
        "--header", f"Authorization: Bearer {client.key}", "--max-examples", str(EXAMPLES), "--seed", SEED,
        "--generation-database", "none", "--suppress-health-check", "all", *options,
        SCHEMATHESIS_HOOKS=str(PROGRAMS / "hooks.py"), MYELIN_FUZZ=json.dumps(settings | {"record": str(record)}),
    )  # fmt: skip
    cases = [Case(**json.loads(line)) for line in record.read_text().splitlines()]
    print(f"{len(cases):,} cases, of which {sum(case.succeeded for case in cases):,} succeeded")
    return cases
