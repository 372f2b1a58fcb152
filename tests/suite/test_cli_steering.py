"""A line that is typed into `myelin chat` during a turn."""

import re
import signal

import pytest

from harness.command import Command
from harness.pending import all_turns, echo, labels, leave, messages, pending, take_back
from harness.replies import Gate, bash, text, tool
from harness.waiting import until

CTRL_D = "\x04"


@pytest.fixture
def myelin(api, model, tmp_path):
    model.fallback = echo
    return Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key)


@pytest.fixture
def session(api):
    return api.create_session(require_approval=["bash"])


@pytest.fixture
def chat(myelin, session):
    with myelin.start("chat", "--session", session, terminal=True) as running:
        yield running


def steer_held_reply(api, model, session, chat, *rest):
    """Types a message, and a steer while the model holds `rest` back. Returns the gate once the steer is pending."""
    gate = Gate()
    model.reply(text("Working.\n"), gate, *rest)
    chat.type("@first")
    chat.expect("Working.")
    chat.type("  ")
    chat.type("@steer")
    until(lambda: pending(api, session), "the steer to be sent")
    return gate


def screen(output):
    """What a terminal shows after this output, which may go up a line and erase all from there."""
    lines, row = [""], 0
    for piece in re.split(r"(\n|\x1b\[[AJ])", output.replace("\r", "")):
        if piece == "\n":
            row += 1
            lines += [""] * (row + 1 - len(lines))
        elif piece == "\x1b[A":
            row -= 1
        elif piece == "\x1b[J":
            lines[row:] = [""]
        else:
            lines[row] += piece
    return "\n".join(lines)


def wait_for_prompt(chat):
    until(lambda: chat.output().endswith("> ") or chat.process.poll() is not None, "the prompt")
    assert chat.process.poll() is None, chat.output()


def assert_goes_on(chat):
    """The next line is answered, and the end of the input ends the conversation."""
    wait_for_prompt(chat)
    chat.type("@next")
    chat.expect("@re-next")
    wait_for_prompt(chat)
    chat.type(CTRL_D)
    assert chat.exit_code() == 0, chat.output()


def test_a_typed_line_steers_the_turn(api, model, session, chat):
    steer_held_reply(api, model, session, chat, tool("unknown_tool")).release()
    chat.expect("@re-steer")
    assert [messages(turn) for turn in all_turns(api, session)] == [["@first", "@steer"]]
    assert labels(model.requests[1]) == ["first", "steer"]
    assert_goes_on(chat)


def test_a_line_typed_during_the_last_reply_is_answered(api, model, session, chat):
    steer_held_reply(api, model, session, chat, text("Finished.\n")).release()
    chat.expect("@re-steer")
    assert_goes_on(chat)
    assert labels(model.requests[-1]) == ["first", "steer", "re-steer", "next"]


def test_the_screen_keeps_the_typed_line_and_shows_the_reply_once(api, model, session, chat):
    steer_held_reply(api, model, session, chat, text("Finished.\n")).release()
    chat.expect("@re-steer")
    wait_for_prompt(chat)
    shown = screen(chat.output())
    assert [shown.count(words) for words in ("Working.", "@steer", "Finished.", "@re-steer")] == [1] * 4, shown


def test_a_line_typed_before_a_wait_is_not_taken_for_the_approval(api, model, session, chat):
    steer_held_reply(api, model, session, chat, bash("true")).release()
    chat.expect("@re-steer")
    assert_goes_on(chat)
    assert "Approve?" not in chat.output()
    assert all_turns(api, session)[0].of("agent.tool_result")[0]["is_error"]


def test_ctrl_c_says_which_line_was_not_sent(api, model, session, chat):
    steer_held_reply(api, model, session, chat)
    chat.process.send_signal(signal.SIGINT)
    chat.expect("not sent: @steer")
    assert_goes_on(chat)
    assert labels(model.requests[-1]) == ["first", "next"]


def test_a_line_that_is_refused_is_reported_and_the_turn_goes_on(api, model, session, chat):
    gate = model.hold(text("Working.\n"))
    chat.type("@first")
    chat.expect("Working.")
    queued = [leave(api, session, "queue", "@filler") for _ in range(20)]
    chat.type("@steer")
    chat.expect("not sent")
    assert all(take_back(api, session, message).is_success for message in queued)
    gate.release()
    chat.expect("Done.")
    assert_goes_on(chat)


def test_the_conversation_outlives_a_steer_that_another_client_takes_back(api, model, session, chat):
    gate = steer_held_reply(api, model, session, chat, text("Finished.\n"))
    assert take_back(api, session, pending(api, session)[0]).is_success
    gate.release()
    chat.expect("Finished.")
    assert_goes_on(chat)


def test_a_line_typed_while_another_clients_turn_follows_is_not_lost(api, model, session, chat):
    gate, queued = model.hold(text("Working.\n")), model.hold()
    chat.type("@first")
    chat.expect("Working.")
    leave(api, session, "queue", "@other")
    gate.release()
    queued.wait_reached()
    chat.expect("Done.")
    chat.type("@mine")
    until(lambda: pending(api, session) or chat.process.poll() is not None, "the line to be sent")
    queued.release()
    chat.expect("@re-mine")


def test_the_end_of_the_input_during_a_turn_ends_the_conversation_after_it(api, model, session, chat):
    gate = model.hold(text("Working.\n"))
    chat.type("@first")
    chat.expect("Working.")
    chat.type(f"@steer\n{CTRL_D}")
    until(lambda: pending(api, session), "the steer to be sent")
    gate.release()
    assert chat.exit_code() == 0, chat.output()
    assert "@re-steer" in chat.output()


def test_from_a_pipe_each_line_is_a_turn(myelin, api, session):
    myelin.run("chat", "--session", session, stdin="@one\n@two\n@three\n")
    assert [messages(turn) for turn in all_turns(api, session)] == [["@one"], ["@two"], ["@three"]]
