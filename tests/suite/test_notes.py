"""A user's notes, through the API and the command line."""

import pytest

from harness.client import ok, refused
from harness.command import Command
from harness.racing import at_once
from harness.shapes import TIME, WIDE, assert_invalid
from harness.users import note_path, notes_of, put_note, try_put_note, user_path


def test_a_note_is_written_read_listed_and_deleted(api, new_project):
    first = put_note(api, "ada", "likes", "Tea")
    assert first | {"created_at": 0, "updated_at": 0} == {
        "name": "likes",
        "content": "Tea",
        "version": 1,
        "created_at": 0,
        "updated_at": 0,
    }
    assert TIME.fullmatch(first["created_at"])
    other, second = put_note(api, "ada", "empty", ""), put_note(api, "ada", "likes", "Coffee")
    assert (second["version"], second["created_at"]) == (2, first["created_at"])
    assert second["updated_at"] > first["updated_at"]
    assert ok(api.get(note_path("ada", "likes"))) == second
    assert api.items(f"{user_path('ada')}/notes", limit=1) == [second, other]
    assert notes_of(api, "bob") == notes_of(new_project(), "ada") == {}

    ok(api.delete(note_path("ada", "likes")), 204)
    for response in (api.get(note_path("ada", "likes")), api.delete(note_path("ada", "likes"))):
        refused(response, 404, "note_not_found")
    assert notes_of(api, "ada") == {"empty": ""}


def test_names_are_kept_exactly(api):
    names = ["a", "A", "a b", "a+b", "a%2Fb", "50%", "a#b?c", "...", "好み", WIDE * 64]
    for name in names:
        assert put_note(api, "a/b", name, name)["name"] == name
    assert notes_of(api, "a/b") == {name: name for name in names}
    for name in ("a" * 65, "a/b", "a\nb"):
        assert_invalid(try_put_note(api, "a/b", name), "name")


def test_of_writers_that_name_a_version_one_wins(api):
    refused(try_put_note(api, "ada", "likes", version=1), 409, "version_conflict")
    for version in (0, 1):
        replies = at_once(lambda word, seen=version: try_put_note(api, "ada", "likes", word, version=seen), "abcdef")
        (winner,) = (reply.json() for reply in replies if reply.is_success)
        assert {reply.json()["error"]["type"] for reply in replies if reply.is_error} == {"version_conflict"}
        assert ok(api.get(note_path("ada", "likes"))) == winner
    assert sorted(at_once(lambda word: put_note(api, "ada", "likes", word)["version"], "abcd")) == [3, 4, 5, 6]


def test_content_is_limited_in_bytes(api):
    put_note(api, "ada", "full", WIDE * 4096)
    assert_invalid(try_put_note(api, "ada", "full", WIDE * 4096 + "."), "content")
    assert notes_of(api, "ada") == {"full": WIDE * 4096}


def test_the_limit_on_notes_holds_under_races(api):
    for number in range(97):
        put_note(api, "ada", f"old {number}")

    def race(label):
        replies = at_once(lambda number: try_put_note(api, "ada", f"{label} {number}"), range(8))
        assert {reply.json()["error"]["type"] for reply in replies if reply.is_error} == {"too_many_notes"}
        assert len(notes_of(api, "ada")) == 100

    race("first")
    refused(try_put_note(api, "ada", "more"), 409, "too_many_notes")
    put_note(api, "ada", "old 0", "Rewritten at the limit.")
    put_note(api, "bob", "more")
    assert sorted(at_once(lambda _: api.delete(note_path("ada", "old 1")).status_code, range(4)))[0] == 204
    race("second")


@pytest.mark.parametrize("content", ["Tea\n緑茶\n", "No newline"])
def test_the_command_line_keeps_notes(api, tmp_path, content):
    myelin, notes = Command(tmp_path, MYELIN_API=f"{api.url}/v1", MYELIN_KEY=api.key), ("notes", "--user", "a/b%")
    myelin.run(*notes, "put", "likes?", stdin=content)
    assert notes_of(api, "a/b%") == {"likes?": content}
    assert (
        myelin.json(*notes, "list")
        == [myelin.json(*notes, "get", "likes?")]
        == [ok(api.get(note_path("a/b%", "likes?")))]
    )
    assert content in myelin.run(*notes, "get", "likes?").stdout
    myelin.run(*notes, "delete", "likes?")
    myelin.run(*notes, "get", "likes?", code=1)
