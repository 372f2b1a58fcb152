"""The shell and the file tools."""

import base64
import re

import pytest

from harness.agent import Agent, Sleeper
from harness.config import FORMATS, NO_TOOLS, VISION
from harness.replies import bash, text, tool

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_command_runs_and_its_result_goes_back_to_the_model(api, model, model_id):
    call = bash("echo $((6 * 7)) in $PWD")
    model.reply(text("Let me see."), call)
    model.reply(text("It is 42."))
    turn = api.run_turn(api.create_session(model_id))

    assert turn.types[2:] == [
        "agent.message",
        "agent.tool_call",
        "agent.tool_result",
        "agent.message",
        "turn.completed",
    ]
    (called,), (result,) = turn.of("agent.tool_call"), turn.of("agent.tool_result")
    assert (called["call_id"], called["name"]) == (call.id, "bash")
    assert called["input"] == {"command": "echo $((6 * 7)) in $PWD"}
    assert (result["call_id"], result["content"].strip(), result["is_error"]) == (call.id, "42 in /workspace", False)
    assert [(sent.call_id, sent.content) for sent in model.requests[1].tool_results] == [(call.id, result["content"])]
    assert set(model.requests[0].tool_names) == {"bash", "read_file", "write_file", "edit_file", "task"}


def test_a_model_without_tool_support_is_offered_none(api, model):
    assert api.run_turn(api.create_session(NO_TOOLS)).answer == "Done."
    assert "tools" not in model.requests[0].body


def test_a_failing_command_reports_both_streams_and_its_status(agent):
    result = agent.result(bash("echo to-out; echo to-err >&2; exit 37"))
    assert result["is_error"]
    assert re.search(r"to-out.*to-err.*37", result["content"], re.DOTALL)


def test_a_command_that_reads_its_input_finds_it_empty(agent):
    assert agent.shell("cat; echo went on") == "went on"


def test_output_that_is_not_text_does_not_break_the_turn(agent):
    assert re.fullmatch(r"before.+after", agent.shell(r"printf 'before\xff\xfe\x00after'"))


def test_a_command_may_be_longer_than_one_argument_of_a_process(agent):
    assert agent.shell(f"wc -c <<'END'\n{'x' * 150_000}\nEND") == "150001"


def test_a_command_is_stopped_at_its_timeout_and_keeps_its_output(agent):
    sleeper = Sleeper()
    late, following = agent.results(bash(f"echo so far; {sleeper.command}", timeout_seconds=1), bash("echo next"))
    assert late["is_error"]
    assert "so far" in late["content"]
    assert following["content"].strip() == "next"
    sleeper.wait_gone()


def test_long_output_keeps_its_head_and_tail_and_is_saved_whole(agent):
    shown = agent.shell("seq 100000")
    assert len(shown) < 31_000
    assert shown.startswith("1\n2\n3\n")
    assert "\n99999\n100000" in shown
    saved = re.search(r"/workspace/\.tool-output/[\w.-]*\w", shown)[0]
    assert agent.shell(f"seq 100000 | cmp - {saved} && echo same") == "same"


@pytest.mark.parametrize("printer", ["seq 4000000", "seq 4000000 | tr -d '\\n' >&2"], ids=["lines", "one line"])
def test_a_command_that_prints_tens_of_megabytes_runs_on_and_both_ends_are_kept(agent, printer):
    whole = f"({printer}; echo finished) 2>&1"
    shown = agent.shell(f"{printer}; echo finished")
    assert len(shown) < 31_000
    assert shown.startswith("1") and re.search(r"4000000\s?finished", shown)
    assert "left out" in shown
    saved = re.search(r"/workspace/\.tool-output/[\w.-]*\w", shown)[0]
    ends = "; ".join(f"cmp <({whole} | {end} -c 8M) <({end} -c 8M {saved})" for end in ("head", "tail"))
    assert 16 << 20 <= int(agent.shell(f"set -e; {ends}; stat -c %s {saved}")) < (16 << 20) + 1000


def test_endless_output_ends_at_the_timeout_with_a_short_result(agent):
    result = agent.result(bash("yes", timeout_seconds=1))
    assert result["is_error"] and "timed out" in result["content"]
    assert len(result["content"]) < 31_000
    assert agent.shell("echo still here > note; cat note") == "still here"


def test_a_file_is_written_edited_and_read(agent):
    results = agent.results(
        tool("write_file", {"path": "notes/計畫.txt", "content": "one\r\ntwo\r\nthree 🙂"}),
        tool("edit_file", {"path": "/workspace/notes/計畫.txt", "old_text": "two", "new_text": "$1 二"}),
        tool("read_file", {"path": "notes/計畫.txt"}),
        bash("base64 notes/計畫.txt"),
    )
    assert [result["is_error"] for result in results] == [False] * 4
    assert "three 🙂" in results[2]["content"]
    assert base64.b64decode(results[3]["content"]).decode() == "one\r\n$1 二\r\nthree 🙂"


def test_read_file_takes_a_range_of_lines(agent):
    _, result = agent.results(
        bash("seq -f 'row-%g' 50000 > rows"), tool("read_file", {"path": "rows", "offset": 40_000, "limit": 2})
    )
    assert re.findall(r"row-\d+", result["content"]) == ["row-40000", "row-40001"]


def test_an_edit_must_match_once_unless_told_to_replace_all(agent):
    edit = {"path": "f", "old_text": "cat", "new_text": "dog"}
    _, ambiguous, absent, unchanged, everywhere, changed = agent.results(
        bash("echo cat cat > f"),
        tool("edit_file", edit),
        tool("edit_file", edit | {"old_text": "bird"}),
        bash("cat f"),
        tool("edit_file", edit | {"replace_all": True}),
        bash("cat f"),
    )
    assert (ambiguous["is_error"], absent["is_error"], everywhere["is_error"]) == (True, True, False)
    assert (unchanged["content"].strip(), changed["content"].strip()) == ("cat cat", "dog dog")


def test_an_edit_keeps_a_script_executable_and_never_mangles_another_encoding(agent):
    *_, ran, latin = agent.results(
        bash(r"echo 'echo old' > run; chmod +x run; printf 'caf\xe9 old' > latin"),
        tool("edit_file", {"path": "run", "old_text": "old", "new_text": "new"}),
        tool("edit_file", {"path": "latin", "old_text": "old", "new_text": "new"}),
        bash("./run"),
        bash("head -c 5 latin | base64"),
    )
    assert ran["content"].strip() == "new"
    assert base64.b64decode(latin["content"]) == b"caf\xe9 "


def test_mistakes_go_back_to_the_model_as_results(agent):
    mistakes = {
        "missing.txt": tool("read_file", {"path": "missing.txt"}),
        "folder": tool("read_file", {"path": "folder"}),
        "pipe": tool("read_file", {"path": "pipe"}),
        "content": tool("write_file", {"path": "a.txt"}),
        "command": tool("bash", {"cmd": "true"}),
        "teleport": tool("teleport"),
    }
    _, *results = agent.results(bash("mkdir folder; mkfifo pipe"), *mistakes.values())
    for named, result in zip(mistakes, results, strict=True):
        assert result["is_error"], result
        assert named in result["content"]


def test_the_file_tools_stay_inside_the_workspace(agent):
    _, *results, outside = agent.results(
        bash("mkdir /tmp/outside; echo hidden > /tmp/outside/f; ln -s /tmp/outside link"),
        tool("read_file", {"path": "/tmp/outside/f"}),
        tool("read_file", {"path": "../tmp/outside/f"}),
        tool("read_file", {"path": "link/f"}),
        tool("write_file", {"path": "link/new", "content": "x"}),
        tool("edit_file", {"path": "link/f", "old_text": "hidden", "new_text": "changed"}),
        bash("cat /tmp/outside/*"),
    )
    assert [result["is_error"] for result in results] == [True] * 5
    assert outside["content"].strip() == "hidden"


@pytest.mark.parametrize("model_id", VISION)
def test_a_vision_model_sees_an_image_that_it_reads(api, model, model_id):
    agent = Agent(api, model, model_id)
    image = api.upload("dot.png", base64.b64decode(PIXEL))
    seen, _ = agent.results(tool("read_file", {"path": "inputs/dot.png"}), bash("true"), files=[image["id"]])
    assert not seen["is_error"]
    assert PIXEL in model.requests[1].dump
    assert "image/png" in model.requests[1].dump
    api.assert_usable(agent.id)


def test_a_model_without_vision_is_never_sent_an_image(agent, api, model):
    image = api.upload("dot.png", base64.b64decode(PIXEL))
    result = agent.result(tool("read_file", {"path": "inputs/dot.png"}), files=[image["id"]])
    assert "image" in result["content"]
    assert PIXEL not in model.requests[1].dump


def test_text_under_an_images_name_is_not_sent_as_an_image(api, model):
    agent = Agent(api, model, VISION[0])
    agent.results(bash("echo '<html>404</html>' > chart.png"), tool("read_file", {"path": "chart.png"}))
    assert "image_url" not in model.requests[1].dump


@pytest.mark.parametrize("model_id", VISION)
def test_an_image_that_cannot_be_decoded_is_never_sent(api, model, model_id):
    damaged = PIXEL[:60] + "AAAA" + PIXEL[64:]
    agent = Agent(api, model, model_id)
    image = api.upload("damaged.png", base64.b64decode(damaged))
    agent.results(tool("read_file", {"path": "inputs/damaged.png"}), files=[image["id"]])
    api.assert_usable(agent.id)
    assert [request.images for request in model.requests] == [[]] * 3


def test_a_background_child_does_not_hold_the_shell(agent):
    assert agent.shell(f"{Sleeper().command} & echo done") == "done"


def test_cancel_ends_children_that_ignore_sigterm_or_leave_the_group(agent, api):
    sleeper = Sleeper()
    agent.start(bash(f"trap '' TERM; {sleeper.command} & setsid {sleeper.command} & {sleeper.command}"))
    sleeper.wait_running(3)
    api.cancel(agent.id)
    assert agent.finish().end["type"] == "turn.cancelled"
    sleeper.wait_gone()
    assert agent.shell("echo again") == "again"
