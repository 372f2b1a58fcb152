"""A save uploads only what changed, and a session's saves do not pile up."""

import pytest

from harness.agent import Agent
from harness.at_rest import layers
from harness.client import ok
from harness.replies import bash
from harness.waiting import until

KIB, MIB = 1 << 10, 1 << 20
PIECE, INDEX, LONGEST_CHAIN = 256 * KIB, 64 * KIB, 16
# The hashes of the small files alone would outweigh the allowance for an index.
FILL = "head -c 4000000 /dev/urandom > big; mkdir many; head -c 50000 /dev/urandom | (cd many; split -b 10 -a 4 -d)"
CHANGES = {
    "printf x | dd of=big bs=1 seek=2000000 conv=notrunc": PIECE + INDEX,
    "echo more >> big": PIECE + INDEX,
    "echo edited > many/x2500": INDEX,
    "chmod +x big": INDEX,
    "touch big": INDEX,
    "mv big moved": INDEX,
    "cp moved copy": INDEX,
    "ln moved link": INDEX,
    "rm many/x0001": INDEX,
    "truncate -s 1G hollow": INDEX,
}
"""The most bytes that each command's save may upload."""


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def size(objects):
    return sum(stored.size for stored in objects)


def uploaded(env, agent, command):
    before = layers(env, agent.id)
    agent.shell(command)
    return size(layers(env, agent.id) - before)


def test_a_change_uploads_little_more_than_itself(agent, env):
    assert uploaded(env, agent, FILL) > 4_000_000
    sizes = {command: uploaded(env, agent, command) for command in CHANGES}
    assert {command: sent for command, sent in sizes.items() if not 0 < sent < CHANGES[command]} == {}


def test_a_restored_workspace_is_not_uploaded_again(agent, env):
    agent.shell(FILL)
    fork = agent.fork()
    assert uploaded(env, fork, "md5sum big") == 0
    assert 0 < uploaded(env, fork, "mv big moved") < INDEX


def test_a_long_chain_is_folded_and_no_deleted_file_comes_back(agent, env):
    steps = range(2 * LONGEST_CHAIN + 3)
    agent.shell(f"head -c 1M /dev/urandom > base; md5sum base > sum; mkdir old new; touch old/{{0..{steps[-1]}}}")
    (base,) = layers(env, agent.id)
    agent.results(*(bash(f"rm old/{step}; echo {step} | tee new/{step} >> log") for step in steps))
    until(lambda: len(layers(env, agent.id)) <= LONGEST_CHAIN, "the folded layers to go")
    assert base in layers(env, agent.id), "small changes had the whole workspace written again"
    found = agent.fork().shell("md5sum --quiet -c sum; ls old; cat log; sort -n new/*")
    assert found.split() == [str(step) for step in steps] * 2


def test_a_file_that_is_written_over_and_over_is_not_stored_over_and_over(agent, env):
    agent.results(*(bash(f"head -c 2M /dev/urandom > f; md5sum f > sum # {step}") for step in range(6)))
    until(lambda: size(layers(env, agent.id)) < 2 * 2 * MIB + INDEX, "the old contents to go")
    assert agent.fork().shell("md5sum -c sum") == "f: OK"


def test_deleting_most_of_a_workspace_frees_its_storage(agent, env):
    agent.shell("head -c 6M /dev/urandom > big; echo kept > note")
    agent.shell("rm big")
    until(lambda: size(layers(env, agent.id)) < INDEX, "the deleted contents to go")
    assert agent.fork().shell("test ! -e big && cat note") == "kept"


def test_contents_that_were_folded_away_are_saved_again_when_they_return(agent):
    commands = ["head -c 4M /dev/urandom > f; md5sum f > sum", "mv f /tmp", "touch between", "mv /tmp/f ."]
    agent.results(*map(bash, commands))
    assert agent.fork().shell("md5sum -c sum") == "f: OK"


def test_a_fork_of_a_fork_outlives_the_folding_and_purge_of_both(agent, api, env):
    agent.results(bash("head -c 2M /dev/urandom > f"), bash("md5sum f > sum"))
    child = agent.fork()
    agent.shell("rm f")
    child.shell("cp f g; rm f; sed -i s/f$/g/ sum")
    grandchild = child.fork()
    for source in (agent, child):
        ok(api.delete(f"/v1/sessions/{source.id}"), 204)
    until(lambda: not layers(env, agent.id) and not layers(env, child.id), "the purges")
    assert grandchild.shell("test ! -e f && md5sum -c sum") == "g: OK"
