"""What a deployment that the suite started has stored, read without going through its API."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import httpx
import pytest

from harness.environment import Environment
from harness.localstack import LocalStackEnvironment
from harness.serve import ServeEnvironment


def _data_folder(env: Environment) -> Path:
    if not isinstance(env, ServeEnvironment | LocalStackEnvironment):
        pytest.skip("the stores of an attached deployment are out of reach")
    return env.folder / "data"


def table_bytes(env: Environment) -> bytes:
    """The database's files, its write-ahead log included."""
    return b"".join(path.read_bytes() for path in _data_folder(env).rglob("myelin.db*"))


@dataclass(frozen=True)
class StoredObject:
    name: str
    written_at: str
    size: int


def _bucket(env: LocalStackEnvironment) -> str:
    return f"{env.details['localstack_url']}/{env.function('worker')['variables']['MYELIN_BUCKET']}"


def _objects(env: Environment, prefix: str, owner: str) -> Iterator[StoredObject]:
    """The objects under the prefix that have the owner's id in their name."""
    if isinstance(env, LocalStackEnvironment):
        listing = httpx.get(_bucket(env), params={"prefix": prefix, "max-keys": 100_000}, trust_env=False)
        for entry in ElementTree.fromstring(listing.raise_for_status().text).iterfind("{*}Contents"):
            name, time, size = (entry.findtext(f"{{*}}{field}", "") for field in ("Key", "LastModified", "Size"))
            if owner in name:
                yield StoredObject(name, time, int(size))
        return
    for path in _data_folder(env).glob(f"objects/{prefix}**"):
        with suppress(FileNotFoundError):
            if owner in str(path) and path.is_file():
                status = path.stat()
                yield StoredObject(str(path), str(status.st_mtime_ns), status.st_size)


def session_objects(env: Environment, session: str) -> set[StoredObject]:
    return set(_objects(env, "sessions/", session))


def layers(env: Environment, session: str) -> set[StoredObject]:
    """The objects that hold the session's workspace."""
    return {stored for stored in session_objects(env, session) if "/workspace/" in stored.name}


def file_objects(env: Environment, project: str) -> set[StoredObject]:
    """The contents of the project's files, whether or not a record names them."""
    return set(_objects(env, "files/", project))


def everything_kept(env: Environment, session: str) -> dict[str, bytes]:
    """The content, by name, of the deployment's logs, its table, its other files and the session's objects."""
    kept = {}
    for path in _data_folder(env).parent.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file():
                kept[str(path)] = path.read_bytes()
    if isinstance(env, LocalStackEnvironment):
        for stored in session_objects(env, session):
            kept[stored.name] = httpx.get(f"{_bucket(env)}/{stored.name}", trust_env=False).content
    return kept


def _rows(env: Environment) -> Iterator[bytes]:
    """What the database holds now, which leaves out its free pages and the past in its log."""
    (path,) = _data_folder(env).rglob("myelin.db")
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            for row in database.execute(f'SELECT * FROM "{name}"'):
                yield b" ".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in row)


def _contents(env: Environment, project: str) -> Iterator[bytes]:
    """The name and then the content of each of the project's objects."""
    for stored in _objects(env, "", project):
        with suppress(FileNotFoundError):
            if isinstance(env, LocalStackEnvironment):
                content = httpx.get(f"{_bucket(env)}/{stored.name}", trust_env=False).content
            else:
                content = Path(stored.name).read_bytes()
            yield stored.name.encode() + b" " + content


def search(env: Environment, project: str, words: dict[str, str]) -> dict[str, bytes]:
    """Looks through the table and the project's objects. By the label of each word found, how its holder begins."""
    holders = [*_rows(env), *_contents(env, project)]
    return {label: holder[:300] for label, word in words.items() for holder in holders if word.encode() in holder}
