"""The shape of the source tree: which crates may depend on which, and no cycle of imports among files."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness.environment import ROOT

type Graph = dict[Path, set[Path]]

CRATES = sorted(
    str(manifest.parent.relative_to(ROOT))
    for pattern in ("cli", "functions/*", "shared/*", "infra/*")
    for manifest in ROOT.glob(f"{pattern}/Cargo.toml")
)

NOT_CODE = re.compile(r"""//[^\n]*|/\*.*?\*/|\bb?r(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL)
MOD = re.compile(r"((?:#\[[^\]]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(\w+)\s*[;{]")
USE = re.compile(r"(\bpub(?:\([^)]*\))?\s+)?\buse\s+([^;<]+);")
INLINE_PATH = re.compile(r"(?<!::)\b\w+(?:::\w+)+")
JS_IMPORT = re.compile(r"""\b(?:from|import)\s*\(?\s*["'](\.[^"']+)["']""")


@dataclass
class Module:
    """A Rust module. One that is written inline shares its parent's file."""

    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    exports: dict[str, list[str]] = field(default_factory=dict)
    uses: list[list[str]] = field(default_factory=list)

    def read(self, code: str, folder: Path) -> "Module":
        while found := MOD.search(code):
            attributes, name = found.groups()
            inline = found[0].endswith("{")
            end = block_end(code, found.end()) if inline else found.end()
            if "cfg(test)" in attributes or name in ("tests", "testing"):
                pass
            elif inline:
                self.children[name] = Module(self.file, self).read(code[found.end() : end], folder / name)
            else:
                (file,) = [file for file in (folder / f"{name}.rs", folder / name / "mod.rs") if file.exists()]
                self.children[name] = Module(file, self).read(code_of(file), folder / name)
            code = code[: found.start()] + code[end:]
        for public, tree in USE.findall(code):
            for name, path in leaves(tree):
                if public:
                    assert name != "*", f"{self.file}: name what is re-exported, so that it can be traced"
                    self.exports[name] = path
                else:
                    self.uses.append(path)
        self.uses += [path.split("::") for path in INLINE_PATH.findall(USE.sub("", code))]
        return self

    def resolve(self, path: list[str], entered: bool = False) -> Path | None:
        """The file that defines what `path` names, or None if that is outside the crate."""
        match path:
            case ["crate", *_] if self.parent:
                return self.parent.resolve(path)
            case ["crate" | "self", *rest]:
                return self.resolve(rest, True)
            case ["super", *rest] if self.parent:
                return self.parent.resolve(rest, True)
            case [name, *rest] if name in self.children:
                return self.children[name].resolve(rest, True)
            case [name, *rest] if entered and name in self.exports:
                return self.resolve(self.exports[name] + rest)
        return self.file if entered else None

    def edges(self) -> Iterator[tuple[Path, Path]]:
        yield from ((self.file, file) for file in map(self.resolve, self.uses) if file and file != self.file)
        for child in self.children.values():
            yield from child.edges()


def code_of(file: Path) -> str:
    return NOT_CODE.sub(" ", file.read_text())


def block_end(code: str, position: int) -> int:
    """Where the block that is open at `position` ends."""
    depth = 1
    while depth:
        depth += {"{": 1, "}": -1}.get(code[position], 0)
        position += 1
    return position


def leaves(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each name that a `use` brings in, with its path: `a::{b, c as d}` gives b and d."""
    prefixes: list[list[str]] = [[]]
    for text, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.partition(" as ")
        path = prefixes[-1] + re.findall(r"\w+|\*", written)
        if mark == "{":
            prefixes.append(path)
        elif text.strip():
            path = path[:-1] if path[-1] == "self" else path
            yield alias.strip() or path[-1], path
        if mark == "}":
            prefixes.pop()


def rust_imports(source: Path) -> Graph:
    graph: Graph = {}
    roots = [file for file in (source / "lib.rs", source / "main.rs") if file.exists()]
    assert roots, f"{source} has no crate root"
    for root in roots:
        for importer, imported in Module(root, None).read(code_of(root), source).edges():
            graph.setdefault(importer, set()).add(imported)
    return graph


def cycles(graph: Graph, folder: Path) -> list[str]:
    """The shortest cycle through each import that is on one."""
    found = set()
    for start, imported in graph.items():
        for second in imported:
            routes, seen = [[start, second]], {second}
            for route in routes:
                if route[-1] == start:
                    names = [str(file.relative_to(folder)) for file in route[1:]]
                    first = names.index(min(names))
                    found.add(" -> ".join(names[first:] + names[: first + 1]))
                    break
                routes += [[*route, file] for file in sorted(graph.get(route[-1], set()) - seen)]
                seen |= graph.get(route[-1], set())
    return sorted(found)


def local_dependencies(crate: str) -> Iterator[Path]:
    workspace = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["dependencies"]
    manifest = tomllib.loads((ROOT / crate / "Cargo.toml").read_text())
    for section in (manifest, *manifest.get("target", {}).values()):
        for kind in ("dependencies", "dev-dependencies", "build-dependencies"):
            for name, entry in section.get(kind, {}).items():
                inherited = isinstance(entry, dict) and entry.get("workspace")
                base, entry = (ROOT, workspace[name]) if inherited else (ROOT / crate, entry)
                if isinstance(entry, dict) and "path" in entry:
                    yield (base / entry["path"]).resolve().relative_to(ROOT)


def test_no_shared_crate_depends_on_a_function_the_cli_or_infra():
    upward = [
        f"{crate} -> {dependency}"
        for crate in CRATES
        for dependency in local_dependencies(crate)
        if crate.startswith("shared/") and dependency.parts[0] in ("cli", "functions", "infra")
    ]
    assert not upward, "\n".join(upward)


@pytest.mark.parametrize("crate", CRATES)
def test_the_files_of_a_crate_import_each_other_in_no_cycle(crate):
    source = ROOT / crate / "src"
    found = cycles(rust_imports(source), source)
    assert not found, "\n".join([f"cycles in {crate}/src:", *found])


def test_the_modules_of_the_console_import_each_other_in_no_cycle():
    assets = ROOT / "functions/console/assets"
    graph = {
        file: {(file.parent / target).resolve() for target in JS_IMPORT.findall(file.read_text())}
        for file in assets.rglob("*.js")
    }
    assert graph[assets / "main.js"]
    found = cycles(graph, assets)
    assert not found, "\n".join(["cycles in the console:", *found])


def test_a_cycle_is_traced_through_re_exports_but_not_through_tests_or_comments(tmp_path):
    files = {
        "lib.rs": "mod a; mod b; pub use b::{Inner as Renamed}; fn start() { a::run() }",
        "a.rs": "use crate::{Renamed, b::{self}}; // crate::start\n#[cfg(test)] mod checks { use crate::start; }",
        "b/mod.rs": "mod c; pub(crate) use c::Inner; mod inline { use super::*; }",
        "b/c.rs": 'pub struct Inner; fn f() { super::super::a::run("crate::start") }',
    }
    (tmp_path / "b").mkdir()
    for name, code in files.items():
        (tmp_path / name).write_text(code)
    assert cycles(rust_imports(tmp_path), tmp_path) == ["a.rs -> b/c.rs -> a.rs"]
