"""The binaries, laid out where the template looks for them. `python -m deploy.build` makes those for arm64."""

import re
import shutil
import subprocess
from pathlib import Path

from deploy import ROOT

FUNCTIONS = sorted(re.findall(r"CodeUri: \.\./target/lambda/(\S+)", (ROOT / "infra/template.yaml").read_text()))
GUEST = "myelin-guest"
_ELF_MACHINES = {0x3E: "x86_64", 0xB7: "arm64"}


def packages(architecture: str, sandbox: str) -> dict[str, str]:
    """Each that a stack with these parameters needs, and what it is compiled for."""
    return dict.fromkeys(FUNCTIONS, architecture) | ({GUEST: "arm64"} if sandbox == "microvm" else {})


def bootstrap(tree: Path, package: str) -> Path:
    return tree / "target/lambda" / package / "bootstrap"


def compile_packages(wanted: dict[str, str]) -> None:
    command = ["cargo-lambda", "lambda", "build", "--release", "--locked", "--lambda-dir", "target/lambda"]
    functions = [package for package in wanted if package != GUEST]
    # Apart, so that the guest gets none of the features that the functions turn on in shared dependencies.
    for group in [functions, [GUEST]] if GUEST in wanted else [functions]:
        target = "--arm64" if wanted[group[0]] == "arm64" else "--x86-64"
        subprocess.run([*command, target, *(f"--package={package}" for package in group)], cwd=ROOT, check=True)


def built(binaries: Path, package: str) -> Path:
    """In a folder of cargo's, or one of cargo-lambda's."""
    path = binaries / package
    return path / "bootstrap" if path.is_dir() else path


def architecture_of(binary: Path) -> str | None:
    """None unless it is a Linux program for a processor that Lambda has."""
    if not binary.is_file():
        return None
    with binary.open("rb") as file:
        header = file.read(20)
    return _ELF_MACHINES.get(int.from_bytes(header[18:], "little")) if header.startswith(b"\x7fELF") else None


def stage(binaries: Path, tree: Path, wanted: dict[str, str]) -> None:
    """Makes `tree` look as the repository does after a build, from binaries that exist already."""
    (tree / "infra").mkdir()
    shutil.copy(ROOT / "infra/template.yaml", tree / "infra")
    for package in wanted:
        bootstrap(tree, package).parent.mkdir(parents=True)
        shutil.copy(built(binaries, package), bootstrap(tree, package))


if __name__ == "__main__":
    compile_packages(packages("arm64", "microvm"))
