"""A git repository that `git http-backend` serves as a site."""

import subprocess
from pathlib import Path

from harness.internet.hosts import Reply, Request
from harness.serve import bare_environment


class Repository:
    """Its `main` starts with one commit of `files`. It is at `/<the folder's name>`, and takes pushes."""

    def __init__(self, folder: Path, files: dict[str, str]) -> None:
        self.folder = folder
        folder.mkdir()
        for name, content in files.items():
            (folder / name).write_text(content)
        self.git("init", "--initial-branch=main")
        self.git("config", "http.receivepack", "true")
        self.git("add", ".")
        self.git("commit", "--message=Start")

    def git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        done = subprocess.run(
            ["git", "-c", "user.name=Owner", "-c", "user.email=owner@example.test", *arguments],
            cwd=self.folder,
            env=bare_environment(self.folder.parent) | variables,
            input=stdin,
            capture_output=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __call__(self, request: Request) -> Reply:
        path, _, query = request.path.partition("?")
        output = self.git(
            "http-backend",
            stdin=request.body,
            GIT_PROJECT_ROOT=str(self.folder.parent),
            GIT_HTTP_EXPORT_ALL="1",
            GIT_PROTOCOL=request.headers.get("Git-Protocol", ""),
            REQUEST_METHOD=request.method,
            PATH_INFO=path,
            QUERY_STRING=query,
            CONTENT_TYPE=request.headers.get("Content-Type", ""),
            HTTP_CONTENT_ENCODING=request.headers.get("Content-Encoding", ""),
        )
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        status = int(headers.pop("Status", "200").split()[0])
        return Reply(body, headers, status)
