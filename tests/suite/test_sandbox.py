"""What a command can reach and use, and what happens where there is no sandbox."""

import secrets
import tempfile
from pathlib import Path

import pytest

from harness.agent import SKILL, Agent, Sleeper
from harness.client import refused
from harness.config import PROVIDER_KEY
from harness.receiver import Receiver
from harness.replies import bash, tool


def request_to(listener):
    connect = f"exec 3<>/dev/tcp/127.0.0.1/{listener.port}"
    return bash(rf"{connect} && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && head -1 <&3")


def test_a_command_finds_no_secret_in_any_environment(api, env, model):
    dump = r"env; for file in /proc/[0-9]*/{environ,cmdline}; do tr '\0' '\n' < $file; done 2>/dev/null; true"
    seen = Agent(api, model).shell(dump)
    assert "PATH=" in seen
    for secret in (PROVIDER_KEY, env.admin_key, "AWS_", "MYELIN_", "--data"):
        assert secret not in seen


def test_a_command_sees_only_a_read_only_system_of_the_host(api, model, tmp_path):
    (tmp_path / "private").write_text("the host's")
    probe = f"test -e {tmp_path}/private && echo host; test -w /usr/bin && echo writable; echo end"
    assert Agent(api, model).shell(probe) == "end"


@pytest.mark.serve_only
def test_a_command_cannot_see_the_data_folder(api, env, model):
    assert (env.data / "server.json").exists()
    probe = f"ls {{,/proc/*/root}}{env.data}/server.json 2>/dev/null; echo end"
    assert Agent(api, model).shell(probe) == "end"


def test_a_command_sees_nothing_of_another_session(api, model):
    name = secrets.token_hex(8)
    other, agent, sleeper = Agent(api, model), Agent(api, model), Sleeper()
    other.start(bash(f"touch {name} /tmp/{name} && {sleeper.command}"))
    sleeper.wait_running()
    search = f"find / -name {name} -print -o -path /usr -prune -o -path /proc -prune 2>/dev/null; echo end"
    assert agent.shell(search) == "end"
    assert "sleep" not in agent.shell("cat /proc/[0-9]*/comm; true").split()


def test_a_command_cannot_reach_a_listener_on_loopback(api, model):
    with Receiver() as listener:
        assert Agent(api, model).result(request_to(listener))["is_error"]
        assert listener.requests == []


def test_the_system_prompt_names_what_is_installed(api, model):
    programs = ["python3", "node", "jq", "git"]
    found = Agent(api, model).shell(f"for p in {' '.join(programs)}; do type $p &>/dev/null && echo $p; done; true")
    words = model.requests[0].system.replace(",", " ").replace(".", " ").split()
    assert [name for name in programs if name in words] == [name for name in programs if name in found.split()]


def test_a_command_that_kills_its_parent_costs_the_session_nothing(api, model):
    agent = Agent(api, model)
    agent.shell("echo kept > note")
    assert agent.turn(bash("kill -9 $PPID $$")).end["type"] == "turn.completed"
    assert agent.shell("cat note") == "kept"


def test_processes_are_limited(deploy, config, new_project, model):
    confined = Agent(new_project(deploy(config.but(sandbox={"processes": 32}))), model)
    # xargs waits for a free process, so the most that ever ran together is the limit's measure.
    crowd = "seq 60 | xargs -P 60 -I{} sh -c 'set -- /proc/[0-9]*; echo $#; exec sleep 0.5' | sort -n | tail -1"
    assert int(confined.result(bash(crowd))["content"].split()[-1]) <= 40
    assert confined.shell("echo alive") == "alive"


def check_chat_only(api, model, tmp_path):
    agent = Agent(api, model)
    trace = tmp_path / "ran"
    results = agent.results(bash(f"touch {trace}"), tool("write_file", {"path": str(trace), "content": "x"}))
    assert [result["is_error"] for result in results] == [True, True]
    assert not trace.exists()
    assert not {"bash", "read_file", "write_file", "edit_file"} & set(model.requests[0].tool_names)

    for attached in ({"files": [api.upload("a.txt", b"a")["id"]]}, {"skills": [api.upload_skill(SKILL)["id"]]}):
        assert "sandbox" in refused(api.try_send(agent.id, **attached), 422, "sandbox_unavailable")["message"]
    api.assert_usable(agent.id)


def test_with_the_sandbox_turned_off_there_is_chat_and_no_shell(deploy, config, new_project, model, tmp_path):
    check_chat_only(new_project(deploy(config.but(sandbox={"enabled": False}))), model, tmp_path)


@pytest.mark.parametrize("complaint", [None, "setting up uid map: Permission denied"], ids=["missing", "failing"])
def test_without_bubblewrap_the_server_says_why(serve, config, new_project, model, tmp_path, complaint):
    # A server that runs as root starts bubblewrap as nobody, who cannot enter `tmp_path`.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        if complaint:
            Path(folder, "bwrap").write_text(f"#!/bin/sh\necho '{complaint}' >&2\nexit 1\n")
            Path(folder, "bwrap").chmod(0o755)
        server = serve(config, variables={"PATH": folder})
        check_chat_only(new_project(server), model, tmp_path)
    assert (complaint or "bubblewrap") in server.output()
