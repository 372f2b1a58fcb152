"""Sub-agents that use one sandbox at the same time."""

import pytest

from harness.agent import Agent, Sleeper, delivered
from harness.parallel import AT_ONCE, Latch, crew, results_of
from harness.replies import Gate, Reply, bash, tool
from harness.waiting import until

ESCAPES = {"in the background": "{} &", "in a session of its own": "setsid env -i {} >/dev/null 2>&1 &"}


def meet(number, count):
    """Shell that goes on only when `count` commands have come this far."""
    return f"mkdir -p met; touch met/{number}; until [ $(ls met | wc -l) = {count} ]; do sleep 0.02; done"


def start_beside(agent, first, running, second):
    """Starts a sub-agent's command and, once its sleepers are `running`, another's, whose result it returns."""
    (one, other), tasks = crew(agent.model, 2)
    gate = Gate()
    one.reply(first)
    other.reply(gate, second)
    agent.start(*tasks)
    for sleeper in running:
        sleeper.wait_running()
    gate.release()
    return other.wait_for_requests(2)[1].tool_results[0].content


def test_commands_run_side_by_side_and_each_has_its_own_output_and_exit_code(api, model):
    children, tasks = crew(model, AT_ONCE)
    calls = [
        bash(f"{meet(n, AT_ONCE)}; for i in $(seq 200); do echo out{n}; echo err{n} >&2; done; exit {n}")
        for n in range(AT_ONCE)
    ]
    for child, call in zip(children, calls, strict=True):
        child.reply(call)
    results = results_of(Agent(api, model).turn(*tasks))
    for n, call in enumerate(calls):
        assert results[call.id]["content"] == f"out{n}\nerr{n}\n" * 200 + (f"[exit code {n}]" if n else "")


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_command_that_times_out_takes_its_own_processes_and_no_others(api, model, escape):
    agent, latch, spared, doomed = Agent(api, model), Latch(), Sleeper(), Sleeper()
    bystander = bash(f"{ESCAPES[escape].format(spared.command)} echo before; {latch.wait}; echo after")
    started = (
        f"{ESCAPES[escape].format(doomed.command)} until grep -qs {doomed.command[6:]} /proc/$!/cmdline; do :; done"
    )
    culprit = bash(f"{started}; sleep 100", timeout_seconds=1)
    assert "timed out" in start_beside(agent, bystander, [latch, spared], culprit)
    doomed.wait_gone()
    assert (latch.count(), spared.count()) == (1, 1)
    latch.release()
    assert results_of(agent.finish())[bystander.id]["content"] == "before\nafter\n"


@pytest.mark.parametrize("command", ["true", "kill 0", "sleep 0.1 & wait"])
def test_a_command_that_ends_leaves_anothers_running(api, model, command):
    agent, latch = Agent(api, model), Latch()
    bystander = bash(f"(sleep 0.01 &); {latch.wait}; echo after; exit 7")
    start_beside(agent, bystander, [latch], bash(command))
    assert latch.count() == 1
    latch.release()
    assert results_of(agent.finish())[bystander.id]["content"] == "after\n[exit code 7]"


def test_what_a_leftover_process_prints_goes_to_no_other_command(api, model):
    agent, latch, ((leaver, other), tasks) = Agent(api, model), Latch(), crew(model, 2)
    leaver.reply(bash(f"(trap '' PIPE; {latch.wait}; echo stray; touch printed) &"))
    gate, listening = leaver.hold(), Latch()
    listener = bash(f"{listening.wait}; until [ -e printed ]; do sleep 0.02; done; echo mine", timeout_seconds=30)
    other.reply(listener)
    agent.start(*tasks)
    gate.wait_reached()
    listening.release()
    latch.release()
    gate.release()
    assert results_of(agent.finish())[listener.id]["content"] == "mine\n"


def test_too_much_memory_kills_only_the_heaviest_command(deploy, config, new_project, model):
    agent, latch = Agent(new_project(deploy(config.but(sandbox={"memory_mib": 64}))), model), Latch()
    bystander = bash(f"{latch.wait}; echo after")
    hog = bash("for n in 1 2 3 4; do dd if=/dev/zero of=/dev/null bs=30M & done; wait", timeout_seconds=30)
    assert "memory limit" in start_beside(agent, bystander, [latch], hog)
    assert latch.count() == 1
    latch.release()
    assert results_of(agent.finish())[bystander.id]["content"] == "after\n"


def test_long_outputs_are_saved_apart_even_under_one_call_id(api, model):
    agent, (children, tasks) = Agent(api, model), crew(model, 3)
    for n, child in enumerate(children):
        child.reply(tool("bash", {"command": f"{meet(n, 3)}; yes {n} | head -c 2000000"}, id="call_0"))
    agent.results(*tasks)
    for n, child in enumerate(children):
        content = child.requests[1].tool_results[0].content
        name = content.rpartition(".tool-output/")[2].partition(".txt")[0]
        assert agent.shell(f"uniq -c .tool-output/{name}.txt").split() == ["1000000", str(n)]


def test_many_edits_of_one_file_all_land(api, model):
    agent, (children, tasks) = Agent(api, model), crew(model, AT_ONCE)
    places = [[f"<{n}.{step}>" for step in range(6)] for n in range(AT_ONCE)]
    # The padding makes each edit long enough for others to fall inside it.
    agent.shell(f"echo '{' '.join(sum(places, []))}' > sheet; yes | head -c 300000 >> sheet")
    gates = [Gate() for _ in children]
    for child, gate, own in zip(children, gates, places, strict=True):
        edits = (tool("edit_file", {"path": "sheet", "old_text": old, "new_text": old[1:-1]}) for old in own)
        child.reply(gate, *edits)
    agent.start(*tasks)
    until(lambda: all(gate.reached.is_set() for gate in gates), "every sub-agent to ask")
    for gate in gates:
        gate.release()
    assert not any(result["is_error"] for result in agent.finish().of("agent.tool_result"))
    assert agent.shell("head -1 sheet; grep -c y sheet").split() == [*(old[1:-1] for old in sum(places, [])), "150000"]


def test_a_read_never_sees_half_of_anothers_write(api, model):
    agent, (children, tasks) = Agent(api, model), crew(model, 4)
    versions = [letter * 20_000 for letter in "ab"]
    agent.result(tool("write_file", {"path": "f", "content": versions[0]}))
    for writer, content in zip(children, versions, strict=False):
        writer.reply(*(tool("write_file", {"path": "f", "content": content}) for _ in range(5)))
    reads = [tool("read_file", {"path": "f", "limit": limit}) for limit in range(1, 11)]
    for number, read in enumerate(reads):
        children[2 + number % 2].reply(read)
    results = results_of(agent.turn(*tasks))
    assert {results[read.id]["content"] for read in reads} <= set(versions)


def test_sub_agents_that_all_need_the_first_sandbox_share_it_and_it_is_saved(api, model):
    agent, (children, tasks) = Agent(api, model), crew(model, 5)
    for n, child in enumerate(children):
        child.then(Reply(bash(f"{meet(n, 5)}; echo {n} > outputs/{n}", timeout_seconds=30)))
    assert delivered(api, agent.turn(*tasks)) == {str(n): b"%d\n" % n for n in range(5)}
    assert agent.shell("cat outputs/*").split() == list("01234")
