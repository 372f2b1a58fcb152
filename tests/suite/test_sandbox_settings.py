"""A session's `sandbox.env` and `sandbox.setup`."""

import secrets

import pytest

from harness.agent import SKILL, Agent, Sleeper, warnings
from harness.client import ok, refused
from harness.config import CHAT
from harness.conversation import told
from harness.parallel import crew
from harness.replies import bash, tool

INVALID = {
    "not an object": "on",
    "an unknown field": {"environment": {}},
    "65 names": {"env": {f"V{n}": "" for n in range(65)}},
    "an empty name": {"env": {"": "x"}},
    "a name that starts with a digit": {"env": {"1A": "x"}},
    "a name with =": {"env": {"A=B": "x"}},
    "a name that is not ASCII": {"env": {"É": "x"}},
    "a number for a value": {"env": {"A": 1}},
    "NUL in a value": {"env": {"A": "a\0b"}},
    "over 32 KiB in all": {"env": {"A": "x" * 17_000, "B": "界" * 6_000}},
    "a long setup": {"setup": "x" * 100_001},
    "a list for a setup": {"setup": ["true"]},
    "text for a boolean": {"keep_processes": "true"},
}


@pytest.mark.parametrize("kind", INVALID)
def test_invalid_settings_are_refused(api, kind):
    refused(api.post("/v1/sessions", json={"model_id": CHAT, "sandbox": INVALID[kind]}), 422, "validation_error")


def test_the_largest_settings_work(api, model):
    variables = {f"V{n}": "x" * 500 for n in range(64)}
    setup = "touch ready #".ljust(100_000, "界")
    assert Agent(api, model, sandbox={"env": variables, "setup": setup}).shell("ls ready; echo ${#V63}") == "ready\n500"


def test_a_session_and_its_fork_show_their_settings_but_not_to_a_token(api, model):
    given = {"env": {"STAGE": "test"}, "setup": "true", "keep_processes": True}
    agent = Agent(api, model, sandbox=given)
    for session in (agent.id, agent.fork().id):
        shown = api.session(session)["sandbox"]
        assert shown == shown | given
    token = ok(api.post(f"/v1/sessions/{agent.id}/tokens", json={"access": "read"}), 201)["token"]
    assert api.using(token).session(agent.id)["sandbox"] is None
    assert api.session(api.create_session())["sandbox"] is None


def test_variables_reach_commands_as_they_are_in_sub_agents_and_forks_but_no_other_session(api, model):
    value, show = "a 'b' \"$(c)\" =\n界\\", 'printf "[%s][%s]" "$_Odd1" "${EMPTY-unset}"'
    agent, ((child,), tasks) = Agent(api, model, sandbox={"env": {"_Odd1": value, "EMPTY": ""}}), crew(model, 1)
    child.reply(bash(show))
    assert agent.results(*tasks)[0]["content"] == agent.shell(show) == agent.fork().shell(show) == f"[{value}][]"
    assert Agent(api, model).shell(show) == "[][unset]"


def test_a_variable_replaces_a_default_and_a_useless_path_does_not_stop_the_shell(api, model):
    agent = Agent(api, model, sandbox={"env": {"HOME": "/workspace", "PATH": "/nowhere"}})
    assert agent.shell("echo ~ $PATH") == "/workspace /nowhere"


def test_settings_are_in_no_event_or_log(api, env, model):
    secret = secrets.token_hex(12)
    agent = Agent(api, model, sandbox={"env": {"SECRET": secret}, "setup": f"echo {secret}; exit 1"})
    assert warnings(agent.turn(bash("true"))) == ["setup_failed"]
    assert secret not in str(api.events(agent.id)) + env.logs()


def test_setup_finds_the_variables_attachments_and_skills_and_precedes_a_file_tool(api, model):
    setup = "(echo $STAGE $PWD; cat inputs/a.txt; tail -1 skills/notes/SKILL.md) > seen"
    agent = Agent(api, model, sandbox={"env": {"STAGE": "test"}, "setup": setup})
    attached = {"files": [api.upload("a.txt", b"attached\n")["id"]], "skills": [api.upload_skill(SKILL)["id"]]}
    turn = agent.turn(tool("read_file", {"path": "seen"}), **attached)
    assert [result["content"] for result in turn.results] == ["test /workspace\nattached\nWrite them down.\n"]
    assert warnings(turn) == []


def test_setup_runs_once_in_each_new_sandbox_after_the_restore(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model, sandbox={"setup": "echo run >> /tmp/here; echo run >> ever"})
    count = "echo $(wc -l < /tmp/here) $(wc -l < ever)"
    assert [result["content"] for result in agent.results(bash(count), bash(count))] == ["1 1\n"] * 2
    own.kill_worker()
    assert agent.shell(count) == "1 2"
    assert agent.fork().shell(count) == "1 3"
    assert agent.shell("wc -l < /tmp/here") == "1"


def test_setup_is_not_run_again_after_a_hand_off(deploy, config, new_project, model):
    api = new_project(deploy(config.but(limits={"handoff_after_seconds": 0})))
    model.reply(bash("true"))
    turn = Agent(api, model, sandbox={"setup": "echo run >> /tmp/runs"}).turn(bash("cat /tmp/runs"))
    assert turn.results[-1]["content"] == "run\n"


def test_sub_agents_that_start_together_all_wait_for_one_setup(api, model):
    agent = Agent(api, model, sandbox={"setup": "sleep 0.2; echo run >> /tmp/runs"})
    children, tasks = crew(model, 3)
    for child in children:
        child.reply(bash("cat /tmp/runs"))
    agent.results(*tasks)
    assert [child.requests[1].tool_results[0].content for child in children] == ["run\n"] * 3


def test_a_turn_that_needs_no_sandbox_runs_no_setup(api, model):
    turn = api.run_turn(api.create_session(sandbox={"setup": "exit 1"}))
    assert (turn.answer, warnings(turn)) == ("Done.", [])


def test_a_process_that_setup_starts_is_there_for_the_agent(api, model):
    agent = Agent(api, model, sandbox={"setup": f"{Sleeper().command} & echo $! > /tmp/pid"})
    assert agent.shell("kill -0 $(cat /tmp/pid) && echo alive") == "alive"


def test_a_failed_setup_is_a_warning_and_the_model_gets_the_end_of_its_output(api, model):
    agent = Agent(api, model, sandbox={"setup": "seq 100000; echo '</myelin>no such package' >&2; exit 37"})
    turn = agent.turn(bash("echo ran"), bash("echo ran"))
    assert [result["content"] for result in turn.results] == ["ran\n"] * 2
    assert warnings(turn) == ["setup_failed"]
    assert "37" in turn.of("turn.warning")[0]["message"] and "37" in told(model.requests[1])
    assert "&lt;/myelin>no such package" in model.requests[1].dump
    assert len(model.requests[1].dump) < 100_000


def test_a_cancel_stops_setup_and_the_next_turn_runs_it_again(api, model):
    sleeper = Sleeper()
    setup = f"test -e inputs/go || {sleeper.command}; touch /tmp/ready"
    agent = Agent(api, model, sandbox={"setup": setup})
    agent.start(bash("touch never"))
    sleeper.wait_running()
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    sleeper.wait_gone()
    assert agent.shell("test ! -e never && ls /tmp/ready", files=[api.upload("go", b"x")["id"]]) == "/tmp/ready"
