"""The tables and logs of `resolver.c`, which takes the place of DNS in the processes that preload `library`."""

import subprocess
from pathlib import Path


class Resolver:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.library = folder / "resolver.so"
        source = Path(__file__).with_suffix(".c")
        options = ["-shared", "-fPIC", "-Wall", f'-DFOLDER="{folder}"']
        subprocess.run(["cc", *options, "-o", self.library, source, "-ldl"], check=True)
        self.reset()

    def reset(self) -> None:
        for name in ("names", "ports", "lookups", "dials"):
            (self._folder / name).write_text("")

    def point(self, name: str, *addresses: str) -> None:
        """Replaces what `name` resolves to."""
        table = self._folder / "names"
        others = [line for line in table.read_text().splitlines() if line.split()[0] != name]
        table.write_text("\n".join([*others, *(f"{name} {address}" for address in addresses)]))

    def forward(self, address: str, port: int, stand_in: int) -> None:
        """Connections to `port` arrive at `stand_in`, so that a test needs no privilege to serve 80 and 443."""
        with (self._folder / "ports").open("a") as table:
            table.write(f"{address} {port} {stand_in}\n")

    @property
    def lookups(self) -> set[str]:
        """The names that were asked for, known or not."""
        return {name.removesuffix(".") for name in (self._folder / "lookups").read_text().split()}

    @property
    def dials(self) -> set[str]:
        """Each `address:port` to which a connection was tried, but for those on 127.0.0.1."""
        return set((self._folder / "dials").read_text().split())
