"""The manual, held against the product.

A page's `sh` blocks run in order in one shell, as printed. A `text` block after one is what it must show, with `…` for
any text. `bash` blocks install, serve or call other hosts, and are not run here.
"""

import functools
import os
import re
import subprocess

import pytest

from harness.client import ok
from harness.environment import ROOT, binary
from harness.serve import bare_environment
from harness.waiting import PATIENCE, until

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
EXAMPLE = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.DOTALL | re.MULTILINE)
DIVIDER = "\n-- next block --\n"


def page(name):
    return (ROOT / name).read_text()


def run_shell(script, folder, **variables):
    variables = bare_environment(folder) | variables
    variables |= {"PATH": f"{binary('myelin').parent}:{os.environ['PATH']}", "TMPDIR": str(folder)}
    done = subprocess.run(
        ["bash", "-eu", "-c", script], cwd=folder, env=variables, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, f"{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


def assert_prints_what_it_shows(text, server, folder):
    until(lambda: "server.json" in server.output(), "the banner")
    variables = dict(re.findall(r"export (MYELIN_\w+)=(\S+)", server.output()))
    assert set(variables) == {"MYELIN_API", "MYELIN_KEY"}
    examples = EXAMPLE.findall(text)
    assert examples
    script = f"printf -- '{DIVIDER}'\n".join(commands for commands, _ in examples)
    outputs = run_shell(script, folder, MYELIN_ADMIN_KEY=server.admin_key, **variables).split(DIVIDER)
    for (commands, shown), output in zip(examples, outputs, strict=True):
        assert shown, f"the page shows no output for:\n{commands}"
        rest = output
        for line in shown.splitlines():
            found = re.search(".*".join(map(re.escape, line.split("…"))), rest)
            assert found, f"{line!r} is missing from the output of:\n{commands}\n{output}"
            rest = rest[found.end() :]


@pytest.mark.parametrize(
    "name",
    ["README.md", "docs/api.md", *(f"docs/{page}.md" for page in ("jobs", "cli", "agents", "users", "schedules"))],
)
def test_a_pages_commands_print_what_it_shows(serve, tmp_path, name):
    assert_prints_what_it_shows(page(name), serve(), tmp_path)


@pytest.mark.parametrize("name", ["README.md", "api.md", "cli.md", "jobs.md"])
def test_the_first_releases_commands_still_print_what_its_manual_showed(serve, tmp_path, name):
    assert_prints_what_it_shows(page(f"tests/fixtures/manual-0.1.0/{name}"), serve(), tmp_path)


def test_the_configuration_examples_are_valid(tmp_path):
    documents = [text for path in PAGES for kind, text in BLOCK.findall(path.read_text()) if kind == "toml"]
    assert documents
    for document in documents:
        (tmp_path / "example.toml").write_text(document)
        assert "default_model" in run_shell("myelin config check example.toml", tmp_path)


def test_every_event_and_outcome_in_the_openapi_document_is_explained(api):
    schemas = ok(api.get("/v1/openapi.json"))["components"]["schemas"]
    names = [name for kind in ("StopReason", "FailureKind", "WarningCode") for name in schemas[kind]["enum"]]
    names += [variant["properties"]["type"]["enum"][0] for variant in schemas["Event"]["oneOf"]]
    assert [name for name in names if f"`{name}`" not in page("docs/events.md")] == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.serve_only
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_paths_make_targets_and_tests_that_a_page_names_exist(path):
    text, missing = path.read_text(), []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        file = path.parent / target if target else path
        if not file.exists() or (anchor and anchor not in anchors(file)):
            missing.append(f"{target}#{anchor}")
    sources = re.findall(r"`((?:cli|functions|infra|scripts|shared|tests)/[\w./*-]*)`", text)
    missing += [source for source in sources if not any(ROOT.glob(source))]
    targets = re.findall(r"(?:^|`|\.\.\. )make ([a-z0-9-]+)", text, re.MULTILINE)
    missing += [target for target in targets if f"\n{target}:" not in page("Makefile")]
    missing += [name for name in re.findall(r"`(test_\w+)`", text) if name not in python_tests()]
    for module, name in re.findall(r"`([a-z]+)::([a-z_]+)`", text):
        missing += [name] if f"fn {name}(" not in page(f"tests/store/{module}.rs") else []
    assert missing == []


@functools.cache
def python_tests():
    files = (ROOT / "tests").glob("*/test_*.py")
    return {name for file in files for name in re.findall(r"^def (test_\w+)", file.read_text(), re.MULTILINE)}
