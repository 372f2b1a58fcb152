"""The limit on memory counts each page once, and holds for background processes too."""

import pytest

from harness.agent import LOOKUP, Agent, Sleeper
from harness.parallel import Latch
from harness.replies import Gate, bash, tool


@pytest.fixture
def api(deploy, config, new_project):
    return new_project(deploy(config.but(sandbox={"memory_mib": 64})))


def holding(mib, then="sleep"):
    """A command that fills this much memory, and then runs some Perl."""
    return f"""perl -e '$held = "x"; $held x= {mib} << 20; {then}'"""


PACK = f"for n in 1 2 3 4; do {holding(30)} & done; wait"
"""Over the limit together, though no one process is."""


def test_a_command_over_the_limit_is_killed_and_told_why(api, model):
    small, large = Agent(api, model).results(bash(holding(8, "exit")), bash(holding(200), timeout_seconds=30))
    assert (small["is_error"], large["is_error"]) == (False, True)
    assert "memory" in large["content"]


def test_memory_that_a_pool_of_processes_shares_counts_once(api, model):
    # The children stay long enough to be measured.
    pool = holding(30, 'fork or sleep(2), exit for 1..4; 1 while wait > 0; print "done"')
    assert Agent(api, model).shell(pool) == "done"


def test_the_heaviest_background_command_is_killed_whole_and_the_next_result_says_so(api, model):
    agent, latch, light, child = Agent(api, model), Latch(), Sleeper(), Sleeper()
    model.reply(bash(f"{light.command} &"), bash(f"({child.command} & {latch.wait}; {PACK}) &"))
    between = Gate()
    model.reply(between, bash("echo first"), bash("echo second"))
    api.send_message(agent.id)
    between.wait_reached()
    child.wait_running()
    latch.release()
    child.wait_gone()
    assert light.count() == 1
    between.release()
    *_, first, second = agent.finish().results
    assert (first["is_error"], second["content"]) == (False, "second\n")
    assert first["content"].startswith("first\n") and "memory" in first["content"].splitlines()[-1]


def test_a_light_command_is_not_killed_for_a_heavy_one_in_the_background(api, model):
    agent, latch, running, child = Agent(api, model), Latch(), Latch(), Sleeper()
    agent.start(bash(f"({child.command} & {latch.wait}; {PACK}) &"), bash(f"{running.wait}; echo after"))
    running.wait_running()
    child.wait_running()
    latch.release()
    child.wait_gone()
    running.release()
    light = agent.finish().results[-1]
    assert not light["is_error"] and light["content"].startswith("after\n")


def test_the_limit_holds_while_no_worker_has_the_turn(api, model):
    agent, latch, child = Agent(api, model, tools=[LOOKUP]), Latch(), Sleeper()
    model.reply(bash(f"({child.command} & {latch.wait}; {PACK}) &"))
    assert agent.turn(tool("lookup")).end["type"] == "turn.waiting"
    child.wait_running()
    latch.release()
    child.wait_gone()


def test_all_sandboxes_together_lose_the_idle_ones_first_and_then_the_heaviest(serve, config, new_project, model):
    server = serve(config.but(sandbox={"total_memory_mib": 100}))
    api = new_project(server)
    idle, light, heavy = (Agent(api, model) for _ in range(3))
    idle.shell("echo saved > kept; head -c 30M /dev/zero > /tmp/large")
    latch, started = Latch(), Sleeper()
    model.reply(bash(f"{started.command} & {latch.wait}; echo alive"))
    api.send_message(light.id)
    started.wait_running()
    assert heavy.result(bash(f"head -c 60M /dev/zero > /tmp/large; {holding(60)}"))["is_error"]
    assert "total_memory_mib" in server.logs()
    latch.release()
    assert light.finish().results[0]["content"] == "alive\n"
    assert idle.shell("cat kept; ls /tmp/large 2>/dev/null; true") == "saved"
    assert heavy.shell("echo again") == "again"
