"""A background process lives as long as the model has been led to expect, or the model is told that it is gone."""

import pytest

from harness.agent import LOOKUP, Agent, Sleeper, delivered
from harness.client import ok
from harness.conversation import notes
from harness.parallel import Latch, task
from harness.replies import bash, tool

KEEP = {"keep_processes": True}
ASK = "read -r answer < /dev/tcp/localhost/8000 && echo $answer"
SERVE = f"""perl -MIO::Socket::INET -e '
    $server = IO::Socket::INET->new(LocalAddr => "localhost:8000", Listen => 5) or die $@;
    while ($client = $server->accept) {{ warn "a request\\n"; print $client "here\\n"; close $client }}' &
until ({ASK}) &>/dev/null; do kill -0 $! || exit; sleep 0.01; done"""
"""Starts a server that, like most, logs to the output of a command that has long ended."""


def times_told(request):
    return sum("background processes" in note for note in notes(request))


def answered(turn):
    """Whether the server answered the turn's last call, which must be `ASK`."""
    assert turn.answer == "Done."
    return turn.results[-1]["content"] == "here\n"


@pytest.fixture
def assert_lives(model, env_kind):
    """On LocalStack a sandbox belongs to one of a function's processes, and the next invocation may get another."""

    def check(turn):
        outcome = (answered(turn), times_told(model.requests[-1]))
        assert outcome == (True, 0) or (env_kind != "serve" and outcome == (False, 1)), outcome

    return check


def assert_gone_and_told(turn, model):
    assert (answered(turn), times_told(model.requests[-1])) == (False, 1)


def test_a_server_answers_later_calls_and_sub_agents(api, model):
    child = model.branch()
    child.reply(bash(ASK))
    turn = Agent(api, model).turn(bash(SERVE), bash(ASK), task(child), bash(ASK))
    assert [result["content"] for result in turn.results[1:]] == ["here\n", "here\n", "Done.", "here\n"]
    assert times_told(model.requests[-1]) == 0


def test_a_server_outlives_a_wait_for_approval(api, model, assert_lives):
    agent, start, ask = Agent(api, model, require_approval=["bash"]), bash(SERVE), bash(ASK)
    agent.turn(start)
    model.reply(ask)
    agent.decide(start, True)
    assert agent.finish().end["type"] == "turn.waiting"
    agent.decide(ask, True)
    assert_lives(agent.finish())


def waiting_after(api, model, command, **fields):
    """An agent that has run the command and waits for the client, and the call that it waits on."""
    agent, asked = Agent(api, model, tools=[LOOKUP], **fields), tool("lookup")
    model.reply(bash(command))
    assert agent.turn(asked).end["type"] == "turn.waiting"
    return agent, asked


def test_a_server_outlives_a_wait_for_a_clients_tool(api, model, assert_lives):
    agent, asked = waiting_after(api, model, SERVE)
    model.reply(bash(ASK))
    agent.answer(asked, "Ada")
    assert_lives(agent.finish())


def test_a_server_outlives_hand_offs(deploy, config, new_project, model, assert_lives):
    agent = Agent(new_project(deploy(config.but(limits={"handoff_after_seconds": 0}))), model)
    model.reply(bash(SERVE))
    model.reply(tool("unknown_tool"))
    assert_lives(agent.turn(bash(ASK)))


@pytest.mark.serve_only
def test_what_a_process_writes_during_a_wait_is_kept_and_delivered(api, model):
    latch, written = Latch(), Sleeper()
    agent, asked = waiting_after(api, model, f"({latch.wait}; echo late > outputs/log; {written.command}) &")
    latch.release()
    written.wait_running()
    agent.answer(asked, "Ada")
    assert delivered(api, agent.finish()) == {"log": b"late\n"}
    written.wait_gone()
    assert agent.fork().shell("cat outputs/log") == "late"


def test_a_turn_that_waited_ends_its_processes_though_it_uses_no_tool_again(api, model):
    agent, asked = waiting_after(api, model, SERVE)
    agent.answer(asked, "Ada")
    assert agent.finish().answer == "Done."
    assert_gone_and_told(agent.turn(bash(ASK)), model)


@pytest.mark.parametrize("start", ["{} &", "(setsid env -i nohup {} >/dev/null 2>&1 &)"], ids=["child", "daemon"])
@pytest.mark.parametrize("ending", ["completed", "cancelled", "failed"])
def test_processes_end_with_their_turn_and_the_next_is_told_once(api, model, ending, start):
    agent, sleeper, latch = Agent(api, model), Sleeper(), Latch()
    agent.start(bash(start.format(sleeper.command)), bash(latch.wait))
    sleeper.wait_running()
    latch.wait_running()
    if ending == "failed":
        model.fail(401)
    if ending == "cancelled":
        api.cancel(agent.id)
    else:
        latch.release()
    assert agent.finish().end["type"] == f"turn.{ending}"
    sleeper.wait_gone()
    for _ in range(2):
        api.assert_usable(agent.id)
        assert times_told(model.requests[-1]) == 1


def test_the_model_is_told_nothing_when_no_process_was_left(api, model):
    agent, latch = Agent(api, model), Latch()
    agent.start(bash(f"{latch.wait} & echo $! > /tmp/pid"), bash("tail -s 0.02 --pid $(cat /tmp/pid) -f /dev/null"))
    latch.release()
    assert agent.finish().answer == "Done."
    agent.shell("true")
    assert times_told(model.requests[-1]) == 0


def test_processes_do_not_outlive_a_turn_that_is_cancelled_while_it_waits(api, model):
    agent, _ = waiting_after(api, model, SERVE)
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    assert_gone_and_told(agent.turn(bash(ASK)), model)


def test_the_model_is_told_of_processes_that_a_crash_took(deploy, config, new_project, model):
    own = deploy(config.but(limits={"lease_seconds": 2}))
    agent = Agent(new_project(own), model)
    model.reply(bash(SERVE))
    gate = model.hold()
    agent.start(bash(ASK))
    gate.wait_reached()
    own.kill_worker()
    assert_gone_and_told(agent.finish(), model)


def test_the_model_is_told_of_processes_that_a_clean_restart_took(serve, config, new_project, model):
    server = serve(config)
    agent = Agent(new_project(server), model)
    model.reply(bash(SERVE))
    gate = model.hold()
    agent.start(bash(ASK))
    gate.wait_reached()
    server.restart()
    assert_gone_and_told(agent.finish(), model)


def test_the_model_is_told_of_processes_that_were_lost_during_a_wait(deploy, config, new_project, model):
    own = deploy(config)
    agent, asked = waiting_after(new_project(own), model, SERVE)
    own.kill_worker()
    model.reply(bash(ASK))
    agent.answer(asked, "Ada")
    assert_gone_and_told(agent.finish(), model)


def test_a_kept_server_outlives_its_turn_and_one_without_tools(api, model, assert_lives):
    agent = Agent(api, model, sandbox=KEEP)
    agent.shell(SERVE)
    api.assert_usable(agent.id)
    assert_lives(agent.turn(bash(ASK)))


def test_a_cancel_ends_the_running_command_and_spares_a_kept_server(api, model, assert_lives):
    agent, sleeper = Agent(api, model, sandbox=KEEP), Sleeper()
    agent.start(bash(SERVE), bash(f"setsid {sleeper.command} & {sleeper.command}"))
    sleeper.wait_running(2)
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    sleeper.wait_gone()
    assert_lives(agent.turn(bash(ASK)))


def test_the_model_is_told_of_kept_processes_that_went_with_their_sandbox(deploy, config, new_project, model):
    own = deploy(config)
    agent = Agent(new_project(own), model, sandbox=KEEP)
    agent.shell(SERVE)
    own.kill_worker()
    assert_gone_and_told(agent.turn(bash(ASK)), model)


def test_a_fork_is_told_that_it_lacks_its_sources_processes(api, model, assert_lives):
    agent = Agent(api, model, sandbox=KEEP)
    agent.shell(SERVE)
    assert_gone_and_told(agent.fork().turn(bash(ASK)), model)
    assert_lives(agent.turn(bash(ASK)))


@pytest.mark.serve_only
def test_what_a_kept_process_writes_between_turns_is_not_wiped(api, model):
    agent, latch, written = Agent(api, model, sandbox=KEEP), Latch(), Sleeper()
    agent.shell(f"echo early > log; ({latch.wait}; echo late >> log; {written.command}) &")
    latch.release()
    written.wait_running()
    assert agent.shell("cat log").split() == agent.fork().shell("cat log").split() == ["early", "late"]


@pytest.mark.serve_only
def test_deleting_a_session_ends_its_kept_processes(api, model):
    agent, sleeper = Agent(api, model, sandbox=KEEP), Sleeper()
    agent.shell(f"{sleeper.command} &")
    sleeper.wait_running()
    ok(api.delete(f"/v1/sessions/{agent.id}"), 204)
    sleeper.wait_gone()
