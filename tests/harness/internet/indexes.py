"""Package indexes of one package each, at version 1.0.0, in the formats that pip, npm and cargo read."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile

from harness.internet.hosts import Reply, Request, Site
from harness.internet.sites import page, paths

_BYTES = "application/octet-stream"


def _tarball(folder: str, files: dict[str, str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size, entry.mode = len(content.encode()), 0o755
            archive.addfile(entry, io.BytesIO(content.encode()))
    return packed.getvalue()


def _json(document: object) -> Reply:
    return Reply(json.dumps(document).encode(), {"Content-Type": "application/json"})


def python_index(name: str, source: str) -> Site:
    """At `/simple`. The package is one module, whose `main` is also a command of its name."""
    details = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[console_scripts]\n{name} = {name}:main\n",
        "RECORD": "",
    }
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(f"{name}.py", source)
        for file, content in details.items():
            archive.writestr(f"{name}-1.0.0.dist-info/{file}", content)
    path = f"/{name}-1.0.0-py3-none-any.whl"
    link = f'<!DOCTYPE html><a href="{path}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}">{path[1:]}</a>'
    return paths({f"/simple/{name}/": page(link, "text/html"), path: page(wheel.getvalue(), _BYTES)})


def npm_registry(name: str, source: str) -> Site:
    """The package is one script, which is also a command of its name."""
    manifest = {"name": name, "version": "1.0.0", "bin": {name: "index.js"}}
    tarball = _tarball("package", {"package.json": json.dumps(manifest), "index.js": f"#!/usr/bin/env node\n{source}"})
    path = f"/{name}/-/{name}-1.0.0.tgz"
    integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"

    def describe(request: Request) -> Reply:
        version = manifest | {"dist": {"tarball": f"https://{request.host}{path}", "integrity": integrity}}
        return _json({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}})

    return paths({f"/{name}": describe, path: page(tarball, _BYTES)})


def cargo_registry(name: str, source: str) -> Site:
    """A sparse index. The crate is a library, and its name has four letters or more."""
    manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
    crate = _tarball(f"{name}-1.0.0", {"Cargo.toml": manifest, "src/lib.rs": source})
    entry = {"name": name, "vers": "1.0.0", "deps": [], "features": {}, "cksum": hashlib.sha256(crate).hexdigest()}
    return paths(
        {
            "/config.json": lambda request: _json({"dl": f"https://{request.host}/crates"}),
            f"/{name[:2]}/{name[2:4]}/{name}": lambda _: _json(entry),
            f"/crates/{name}/1.0.0/download": page(crate, _BYTES),
        }
    )
