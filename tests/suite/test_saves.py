"""Whatever commands leave in the workspace comes back the same in a new sandbox."""

import pytest

from harness.agent import LOOKUP, Agent, delivered, warnings
from harness.client import ok
from harness.conversation import told
from harness.replies import bash, tool

TREES = {
    "contents": [": > empty; head -c 600000 /dev/urandom > noise; head -c 512K /dev/zero > zeros; cp noise twin"],
    "edits": [
        "for f in grown cut patched emptied; do head -c 600000 /dev/urandom > $f; done",
        "echo more >> grown; truncate -s 256K cut; : > emptied",
        "printf x | dd of=patched bs=1 seek=300000 conv=notrunc status=none; truncate -s 300K cut",
    ],
    "an edit that keeps size and time": ["echo 1 > f; touch -d 2020-01-01 f", "echo 2 > f; touch -d 2020-01-01 f"],
    "modes": [
        "mkdir sticky fixed; touch run secret fixed/f; chmod 1777 sticky; chmod 4750 run; chmod 444 fixed/f",
        "chmod 400 secret; chmod 555 fixed",
    ],
    "times": [
        "mkdir d; touch d/f old zero; ln -s d link; touch -d @1600000000.123456789 d/f d",
        "touch -d 1960-01-01 old; touch -d @0 zero; touch -h -d 2300-01-01 link",
    ],
    "hard links": [
        "mkdir d; echo 1 > a; ln a d/b; ln a z; echo 2 > parted; ln parted other; : > empty; ln empty void",
        "echo 3 >> z; cp -p parted copy; mv copy parted",
        "rm a; ln z 0",
    ],
    "symbolic links": [
        "mkdir d; ln -s d folder; ln -s /usr/bin/env absolute; ln -s ../../.. up; ln -s loop loop; ln -s $'\\xff' odd",
        "ln -sfn nowhere folder",
    ],
    "pipes": ["mkfifo -m 640 pipe"],
    "names": [
        f"mkdir -p empty {'深' * 80}/{'d' * 255}; touch -- $'new\\nline' $'\\xff' $'\\xfe' ' ' -rf 'a\\b' A a ...",
        "rm $'\\xfe'",
    ],
    "deletions": ["mkdir -p d/e again; touch gone d/e/f again/old", "rm -r gone d again", "mkdir again"],
    "renames": [
        "mkdir -p d/e; echo 1 > d/e/f; echo 2 > a; echo 3 > b; touch -r a b",
        "mv d moved; mv a t; mv b a; mv t b",
    ],
    "swapped folders": [
        "mkdir a b; echo 1 > a/f; echo 2 > b/f; touch -r a/f b/f",
        "mv a t; mv b a; mv t b",
    ],
    "changes of type": [
        "mkdir a b; touch a/f b/f c; ln -s a d",
        "rm -r a b c d; echo 1 > a; ln -s /tmp b; mkdir c d; touch c/f d/f",
    ],
}
"""By kind, commands that are each saved before the next."""

LISTING = r"""{
    find . -type f -printf '%p %s bytes\n' -exec md5sum {} +
    find . -printf '%p %y %m %n %T@ %l\n'
} | LC_ALL=C sort | cat -v"""
LARGE = "head -c 9M /dev/urandom > large; md5sum large > sum"
"""More than is saved with the result of a call."""


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def build(agent, *commands):
    """Runs the commands in one turn, which must go without trouble, and returns the last one's output."""
    turn = agent.turn(*(bash(f"set -e; {command}") for command in commands))
    assert (turn.answer, warnings(turn)) == ("Done.", [])
    assert [result["content"] for result in turn.results if result["is_error"]] == []
    return turn.results[-1]["content"]


def inside(folder, commands):
    return [f"mkdir -p 'tree/{folder}'; cd 'tree/{folder}'; {command}" for command in commands]


@pytest.mark.parametrize("kind", TREES)
def test_a_tree_comes_back_the_same(agent, kind):
    before = build(agent, *inside(kind, TREES[kind]), f"cd tree; {LISTING}")
    assert build(agent.fork(), f"cd tree; {LISTING}") == before


def test_trees_come_back_the_same_with_a_restart_after_every_step(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model)
    for step in range(max(map(len, TREES.values()))):
        commands = [command for kind in TREES for command in inside(kind, TREES[kind][step : step + 1])]
        before = build(agent, *commands, f"cd tree; {LISTING}")
        own.kill_worker()
        assert build(agent, f"cd tree; {LISTING}") == before


def test_what_nobody_may_read_is_saved_and_stays_shut(agent):
    build(agent, "mkdir shut; echo kept > shut/f; chmod 000 shut/f shut")
    opening = "for p in shut shut/f; do stat -c %a $p; chmod u+rwx $p; done; cat shut/f"
    for each in (agent.fork(), agent):
        assert each.shell(opening).split() == ["0", "0", "kept"]


def test_a_sparse_file_larger_than_the_limit_is_saved_with_its_holes(agent):
    look = "stat -c '%s %b' x y; dd if=y bs=1M skip=5000 count=1 status=none | md5sum; cat notes.txt"
    islands = "truncate -s 1T y; echo island | dd of=y bs=1M seek=5000 conv=notrunc status=none"
    before = build(agent, f"truncate -s 600M x; {islands}; echo kept > notes.txt", look)
    assert build(agent.fork(), look) == before


def test_seventy_thousand_files_and_a_link_to_each_survive_a_restart(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model)
    build(agent, "mkdir a; seq 70000 | (cd a; split -l 1 -a 5 -d); cp -al a b")
    own.kill_worker()
    look = "find a b -type f -links 2 | wc -l; echo more >> a/x69999; cat b/x69999"
    assert build(agent, look).split() == ["140000", "70000", "more"]


def test_a_socket_is_left_out_and_the_rest_is_saved(agent):
    build(agent, """perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "s") or die'; test -S s; touch note""")
    assert agent.fork().shell("test ! -e s && ls note") == "note"


def test_a_path_too_long_for_the_system_is_saved_or_warned_of_and_costs_nothing_else(agent):
    descend = "for n in $(seq 25); do mkdir -p {0}; cd {0}; done".format("d" * 200)
    turn = agent.turn(bash(f"echo kept > note; {descend}; touch bottom"))
    note, *deep = agent.fork().shell("cat note; find . -name bottom -printf %f").split()
    assert note == "kept"
    assert (deep, set(warnings(turn))) in [(["bottom"], set()), ([], {"workspace_not_saved"})]


@pytest.mark.parametrize("wreck", ["rm -r {}", "rm -r {0}; touch {0}", "chmod 000 {}"])
def test_a_command_that_wrecks_the_standard_folders_costs_nothing_else(agent, wreck):
    commands = (f"mkdir -p {folder}; {wreck.format(folder)}" for folder in ("inputs", "outputs", "skills"))
    agent.shell(f"echo kept > note; {'; '.join(commands)}")
    for each in (agent.fork(), agent):
        assert each.shell("cat note") == "kept"


def crash_at_the_next_request(own, agent, *calls):
    """Starts a turn with these calls, and kills its worker once the model has their results."""
    agent.model.reply(*calls)
    gate = agent.model.hold()
    agent.model.reply(bash("cat note; md5sum -c sum"))
    agent.api.send_message(agent.id)
    gate.wait_reached()
    own.kill_worker()
    return agent.finish()


@pytest.fixture
def short_lease(config):
    return config.but(limits={"lease_seconds": 2})


def test_a_small_change_to_a_large_workspace_is_saved_with_its_result(deploy, short_lease, new_project, model):
    own = deploy(short_lease)
    agent = Agent(new_project(own), model)
    agent.shell(LARGE)
    turn = crash_at_the_next_request(own, agent, bash("echo kept > note"))
    assert (turn.results[-1]["content"], warnings(turn)) == ("kept\nlarge: OK\n", [])


def test_a_large_change_that_a_crash_loses_is_warned_of(deploy, short_lease, new_project, model):
    own = deploy(short_lease)
    turn = crash_at_the_next_request(own, Agent(new_project(own), model), bash("echo kept > note"), bash(LARGE))
    assert warnings(turn) == ["workspace_rolled_back"]
    assert turn.of("turn.warning")[0]["message"] in told(model.requests[-1])
    assert turn.results[-1]["is_error"] and turn.results[-1]["content"].startswith("kept\n")


def test_a_large_change_is_saved_at_a_hand_off(deploy, short_lease, new_project, model):
    own = deploy(short_lease.but(limits={"handoff_after_seconds": 0}))
    turn = crash_at_the_next_request(own, Agent(new_project(own), model), bash(f"echo kept > note; {LARGE}"))
    assert (turn.results[-1]["content"], warnings(turn)) == ("kept\nlarge: OK\n", [])


def test_a_large_change_is_saved_at_a_wait(api, model):
    agent = Agent(api, model, tools=[LOOKUP])
    model.reply(bash(LARGE))
    assert agent.turn(tool("lookup")).end["type"] == "turn.waiting"
    assert agent.fork().shell("md5sum -c sum") == "large: OK"


def test_a_write_through_a_mapping_is_saved_and_delivered(api, model):
    agent = Agent(api, model)
    agent.shell("printf AAAA > outputs/db; sleep 0.05")
    # Once a page has been read, writing it changes no time.
    patch = "import mmap; f = open('outputs/db', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0]; m[:] = b'BBBB'"
    assert delivered(api, agent.turn(bash(f'python3 -c "{patch}"'))) == {"db": b"BBBB"}
    assert agent.fork().shell("cat outputs/db") == "BBBB"


def test_a_linked_file_that_is_written_during_a_save_stays_one_file(api, model):
    agent = Agent(api, model, sandbox={"keep_processes": True})
    agent.shell("mkdir a m z; (cd m; touch $(seq 3000)); echo > a/db; ln a/db z/db; while :; do echo > a/db; done &")
    assert agent.fork().shell("stat -c %h a/db") == "2"
    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)


def test_after_a_restore_a_small_change_is_still_saved_with_its_result(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    agent = Agent(new_project(own), model)
    agent.shell("head -c 9M /dev/urandom > large")
    own.kill_worker()
    model.reply(bash("echo kept > note"))
    gate = model.hold()
    agent.start(bash("cat note"))
    gate.wait_reached()
    own.kill_worker()
    turn = agent.finish()
    assert (turn.results[-1]["content"], warnings(turn)) == ("kept\n", [])
