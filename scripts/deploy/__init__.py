"""Builds Myelin and deploys it with SAM."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAMCONFIG = ROOT / "samconfig.toml"


class Problem(Exception):
    """What stops a deployment, and what the user can do about it."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}\n{remedy}")
