"""Both ways of installing give one binary that needs nothing from the checkout."""

import hashlib
import subprocess
import tarfile
from pathlib import Path

import pytest

from harness.environment import ROOT, binary
from harness.serve import bare_environment


@pytest.fixture
def check_installed(serve, new_project, monkeypatch, tmp_path):
    """Serves from the given `myelin` in an empty folder, and has it run a command and deliver a file."""

    def check(myelin):
        monkeypatch.setenv("MYELIN_BIN_DIR", str(myelin.parent))
        server = serve()
        folder = tmp_path / "empty"
        folder.mkdir()

        subprocess.run(
            [myelin, "chat", "/bash expr 6 \\* 7 > /workspace/outputs/answer.txt", "--output", "."],
            cwd=folder,
            env=bare_environment(folder) | {"MYELIN_DATA": str(server.data)},
            stdin=subprocess.DEVNULL,
            check=True,
        )

        assert (folder / "answer.txt").read_text() == "42\n"
        assert "<script" in new_project(server).get("/console/").text

    return check


def test_the_release_archive(check_installed, tmp_path):
    packed = subprocess.check_output([ROOT / "scripts/dist.sh", binary("myelin"), tmp_path / "dist"], text=True)
    archive = Path(packed.strip())
    assert Path(f"{archive}.sha256").read_text().split()[0] == hashlib.sha256(archive.read_bytes()).hexdigest()
    with tarfile.open(archive) as contents:
        contents.extractall(tmp_path / "unpacked", filter="data")
    [folder] = (tmp_path / "unpacked").iterdir()

    assert {path.name for path in folder.iterdir()} == {"myelin", "README.md", "LICENSE", "docs"}
    check_installed(folder / "myelin")


@pytest.mark.timeout(3600)
def test_cargo_install_from_git(check_installed, tmp_path):
    """Builds what is committed, from scratch: in a shared target folder, cargo would move the suite's binary away."""
    install = ["cargo", "install", "--locked", "--git", ROOT.as_uri(), "--root", tmp_path / "cargo", "myelin"]
    subprocess.run([*install, "--target-dir", tmp_path / "target"], cwd=tmp_path, check=True)

    check_installed(tmp_path / "cargo/bin/myelin")
