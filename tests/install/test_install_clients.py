"""Each client installs in an empty folder, from what is committed and from a built package, with its types."""

import sys

import pytest

from harness.environment import ROOT
from harness.own_clients import build_tarball, build_wheel, install_with_npm, manual_program, run, variables

GIT = f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("way", ["git", "wheel"])
def test_pip_installs_the_python_client(api, tmp_path, way):
    python = tmp_path / "venv/bin/python"
    run(tmp_path, sys.executable, "-m", "venv", "venv")
    source = f"{GIT}#subdirectory=clients/python" if way == "git" else build_wheel(tmp_path)
    run(tmp_path, python, "-m", "pip", "install", source)

    program = manual_program("python")
    assert "Hello" in run(tmp_path, python, "-c", program, env=variables(api.url, api.key) | {"PYTHONPATH": ""})
    # --strict reports an `ignore` that is not needed, so the misspelling must be found.
    misspelt = 'myelin.create_session(model="scripted")  # type: ignore[call-arg]\n'
    run(tmp_path, sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "-c", program + misspelt)


@pytest.mark.parametrize("way", ["git", "tarball"])
def test_npm_installs_the_typescript_client(api, tmp_path, way):
    install_with_npm(tmp_path, GIT if way == "git" else build_tarball(tmp_path))

    program = manual_program("typescript")
    (tmp_path / "main.js").write_text(program)
    assert "Hello" in run(tmp_path, "node", "main.js", env=variables(api.url, api.key))
    (tmp_path / "typed.ts").write_text(program + '// @ts-expect-error\nmyelin.createSession({ model: "scripted" });\n')
    run(tmp_path, ROOT / "node_modules/.bin/tsc", "--strict", "--noEmit", "--module", "nodenext", "typed.ts")
