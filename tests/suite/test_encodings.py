"""Line endings, encodings and names that are not the usual ones are kept, or named as the cause of an error."""

import base64
import os

import pytest

from harness.agent import Agent, delivered, warnings
from harness.client import ok
from harness.command import Command
from harness.media import pdf
from harness.replies import bash, tool

EDITS = {
    "a line added to CRLF": (b"one\r\ntwo\r\n", "two", "two\nextra", b"one\r\ntwo\r\nextra\r\n"),
    "lines of CRLF given as LF": (b"one\r\ntwo\r\n", "one\ntwo", "1\n2", b"1\r\n2\r\n"),
    "lines of CRLF given as CRLF": (b"one\r\ntwo\r\n", "one\r\ntwo", "1\r\n2\n3", b"1\r\n2\r\n3\r\n"),
    "a match that starts with its line ending": (b"one\r\ntwo\r\n", "\ntwo", "\n2\n3", b"one\r\n2\r\n3\r\n"),
    "a line taken out of CRLF": (b"one\r\ntwo\r\n", "\ntwo", "", b"one\r\n"),
    "every match in CRLF": (b"a\r\na\r\n", "a", "b\nc", b"b\r\nc\r\nb\r\nc\r\n"),
    "a byte order mark": (b"\xef\xbb\xbfone\r\n", "one", "1\n2", b"\xef\xbb\xbf1\r\n2\r\n"),
    "LF": (b"one\ntwo\n", "two", "two\nextra", b"one\ntwo\nextra\n"),
    "LF with one stray CRLF": (b"a\r\nb\nc\nd\n", "c\nd", "3\n4", b"a\r\nb\n3\n4\n"),
}
"""The file, the old text, the new text, and the file afterwards."""

TEXT = "地區,銷售額\n北區,10\n"
READABLE = {
    "UTF-8 with a mark": TEXT.encode("utf-8-sig"),
    "UTF-16, little-endian": f"\ufeff{TEXT}".encode("utf-16-le"),
    "UTF-16, big-endian": f"\ufeff{TEXT}".encode("utf-16-be"),
}
UNREADABLE = {
    "GBK": TEXT.encode("gbk"),
    "Latin-1, far into the file": b"plain\n" * 100 + b"caf\xe9\n",
    "UTF-16 with no mark": "plain\n".encode("utf-16-le"),
    "UTF-16 with half a pair": b"\xff\xfea\x00\x00\xd8b\x00",
    "UTF-32": TEXT.encode("utf-32"),
    "binary": bytes(range(256)),
}


@pytest.fixture
def agent(api, model):
    return Agent(api, model)


def put(content):
    return bash(f"base64 -d <<< {base64.b64encode(content).decode()} > f")


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_keeps_the_files_line_endings(agent, kind):
    before, old, new, after = EDITS[kind]
    edit = tool("edit_file", {"path": "f", "old_text": old, "new_text": new, "replace_all": True})
    *_, shown = agent.results(put(before), edit, bash("base64 f"))
    assert base64.b64decode(shown["content"]) == after


@pytest.mark.parametrize("kind", READABLE)
def test_text_with_a_byte_order_mark_is_read(agent, kind):
    _, result = agent.results(put(READABLE[kind]), tool("read_file", {"path": "f"}))
    assert (result["content"].removeprefix("\ufeff"), result["is_error"]) == (TEXT, False)


@pytest.mark.parametrize("kind", UNREADABLE)
def test_other_bytes_are_an_error_that_gives_the_cause(agent, kind):
    _, result = agent.results(put(UNREADABLE[kind]), tool("read_file", {"path": "f"}))
    assert result["is_error"] and "not UTF-8" in result["content"]


def test_a_pdf_is_an_error_that_gives_the_cause_to_a_model_that_takes_none(agent):
    _, result = agent.results(put(pdf()), tool("read_file", {"path": "f"}))
    assert result["is_error"] and "PDF" in result["content"]


def test_outputs_whose_names_are_not_utf_8_arrive_once_with_their_extensions(agent, api):
    make = r"printf 1 > $'caf\xe9.csv'; printf 2 > $'caf\xe8.csv'; mkdir $'\xff'; printf 3 > $'\xff/圖\xe5.csv'"
    turn = agent.turn(bash(f"cd outputs; {make}"))
    files = [event["file"] for event in turn.of("agent.file")]
    contents = {file["path"]: api.download(file["id"]) for file in files}
    assert contents == {"caf%E9.csv": b"1", "caf%E8.csv": b"2", "%FF/圖%E5.csv": b"3"}
    assert ({file["mime_type"] for file in files}, warnings(turn)) == ({"text/csv"}, [])
    assert delivered(api, agent.fork().turn(bash(r"printf 4 > outputs/$'caf\xe9.csv'"))) == {"caf%E9.csv": b"4"}


def test_an_output_arrives_beside_one_that_is_named_as_its_escape(agent, api):
    turn = agent.turn(bash(r"cd outputs; printf 1 > $'\xe9.txt'; printf 2 > %E9.txt"))
    assert sorted(api.download(event["file"]["id"]) for event in turn.of("agent.file")) == [b"1", b"2"]
    assert agent.turn(bash("true")).of("agent.file") == []


def test_an_upload_whose_name_is_not_utf_8_keeps_its_extension(agent, api):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="caf\xe9.csv"\r\n\r\na,b\r\n--b--\r\n'
    file = ok(api.post("/v1/files", content=body, headers={"Content-Type": "multipart/form-data; boundary=b"}), 201)
    assert agent.shell("cat inputs/caf*.csv", files=[file["id"]]) == "a,b"


def test_chat_sends_a_file_whose_name_is_not_utf_8_with_its_extension(api, model, tmp_path):
    name = os.fsdecode(b"caf\xe9.csv")
    try:
        (tmp_path / name).write_text("a,b")
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    model.reply(bash("cat inputs/caf*.csv"))
    Command(tmp_path, MYELIN_API=api.url, MYELIN_KEY=api.key).run("chat", "--file", name, "Read it")
    assert model.requests[1].tool_results[0].content == "a,b"
