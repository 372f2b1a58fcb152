"""A workspace that meets a limit loses only what is over it, and the model hears of that at once."""

import pytest

from harness.agent import Agent, warnings
from harness.conversation import told
from harness.replies import bash


@pytest.fixture
def small(deploy, config, new_project, model):
    return Agent(new_project(deploy(config.but(sandbox={"workspace_mib": 4}))), model)


def test_a_workspace_that_is_filled_keeps_the_rest_and_can_be_restored_and_emptied(small, model):
    turn = small.turn(bash("echo kept > note; head -c 5M /dev/urandom > hog"))
    # Under bubblewrap the write itself fails. Other sandboxes have room, and the save leaves the file out.
    assert "No space left" in turn.results[0]["content"] or "hog" in told(model.requests[1])
    for agent in (small.fork(), small):
        freed = agent.turn(bash("rm -f hog; echo more >> note"))
        assert (freed.results[0]["is_error"], warnings(freed)) == (False, [])
        assert agent.fork().shell("cat note").split() == ["kept", "more"]


def test_a_long_output_in_a_full_workspace_still_has_its_ends(small):
    _, result = small.results(bash("head -c 5M /dev/urandom > hog"), bash("seq 100000"))
    assert not result["is_error"]
    assert result["content"].startswith("1\n2\n") and "\n100000\n" in result["content"]


def test_holes_are_free_and_hard_links_count_once(small):
    turn = small.turn(bash("head -c 3M /dev/urandom > a; ln a b; ln a c; truncate -s 1G hollow; md5sum a b c > sum"))
    assert (turn.results[0]["is_error"], warnings(turn)) == (False, [])
    assert small.fork().shell("md5sum --quiet -c sum; stat -c %s hollow") == str(1 << 30)


def test_a_workspace_that_was_saved_under_a_higher_limit_opens(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model)
    agent.shell("head -c 6M /dev/urandom > big; md5sum big > sum")
    own.configure(config.but(sandbox={"workspace_mib": 4}))
    assert agent.shell("md5sum -c sum") == "big: OK"
    assert agent.fork().shell("md5sum -c sum") == "big: OK"
    agent.shell("rm big; echo kept > note")
    assert agent.fork().shell("test ! -e big && cat note") == "kept"


def test_over_the_limit_of_entries_the_fullest_folder_is_left_out_and_the_model_is_told_at_once(api, model):
    agent = Agent(api, model)
    flood = """perl -e 'link "seed", "swarm/$_" or die $! for 1..500_000'"""
    turn = agent.turn(bash(f"mkdir swarm src; touch seed; echo kept > src/note; {flood}"))
    warning = turn.of("turn.warning")[0]
    assert (warning["code"], "swarm" in warning["message"]) == ("workspace_not_saved", True)
    assert turn.types.index("turn.warning") < turn.types.index("agent.message")
    assert warning["message"] in told(model.requests[1])
    assert agent.fork().shell("cat src/note; find . -path './swarm/*' | wc -l").split() == ["kept", "0"]
    assert warnings(agent.turn(bash("rm -rf swarm"))) == []


def test_over_the_limit_a_renamed_file_is_not_the_one_left_out(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model)
    # The sandbox then has more room than the limit, as a MicroVM does.
    agent.shell("head -c 9M /dev/urandom > pad")
    own.configure(config.but(sandbox={"workspace_mib": 4}))
    agent.shell("rm pad; head -c 3M /dev/urandom > data")
    agent.turn(bash("mv data renamed; head -c 2M /dev/urandom > junk"))
    assert "renamed" in agent.fork().shell("ls")
