"""Every example under docs/examples runs, and prints what it promises."""

import re
import subprocess
import sys

import pytest

from harness.client import ok
from harness.command import Command
from harness.environment import ROOT
from harness.own_clients import variables
from harness.waiting import PATIENCE

EXAMPLES = ROOT / "docs/examples"
LANGUAGES = {"python": (".py", [sys.executable]), "typescript": (".ts", ["node", "--import", "tsx"])}
PRINTS = {
    "approval": r"approved: echo hello\ndenied: rm -r inputs\n.*hello.*not on the list",
    "browser_token": r"summary\.csv\n.*north,30\nsouth,5",
    "client_tool": r"shipped on Monday",
    "webhook": r"verified: turn\.completed ses_[0-9a-f]{32}",
}


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_example_is_left_out(language):
    found = {path.stem for path in (EXAMPLES / language).glob(f"*{LANGUAGES[language][0]}")}
    assert found - {"support_bot"} == set(PRINTS)


def run(api, language, name):
    extension, interpreter = LANGUAGES[language]
    done = subprocess.run(
        [*interpreter, EXAMPLES / language / (name + extension)],
        cwd=ROOT,
        env=variables(api.url, api.key),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", PRINTS)
@pytest.mark.parametrize("language", LANGUAGES)
def test_an_example_runs(api, language, name):
    printed = run(api, language, name)
    assert re.search(PRINTS[name], printed, re.DOTALL), printed


def test_the_support_bot_refunds_remembers_rolls_back_and_reports(api, tmp_path):
    printed = run(api, "python", "support_bot")
    story = (
        r"approved: refund.*A-1042.*\[version 1\].*arrived broken.*Refunded"
        r".*\[version 1\].*Prefers email"
        r".*\[version 2\].*\[version 3\]"
        r".*next summary: \d{4}-.*\[version 3\].*Prefers email"
    )
    assert re.search(story, printed, re.DOTALL), printed
    assert len((EXAMPLES / "python/support_bot.py").read_text().splitlines()) < 60

    (agent,) = api.items("/v1/agents")
    assert agent["builtin_tools"] == []
    myelin = Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)
    applied = myelin.json("agents", "apply", EXAMPLES / "python/support_bot.toml")
    assert applied == {"id": agent["id"], "name": "support", "version": 3, "changed": False}
    (schedule,) = api.items("/v1/schedules", user="ann")
    ok(api.delete(f"/v1/schedules/{schedule['id']}"), 204)
