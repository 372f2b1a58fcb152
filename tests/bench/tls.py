"""A certificate for loopback, from an authority that lasts for one run. Its keys are RSA, as AWS's are."""

import ssl
import subprocess
from pathlib import Path


class Tls:
    def __init__(self, folder: Path) -> None:
        def certify(name: str, *options: str) -> None:
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1", "-subj", f"/CN={name}"]
            files = ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
            subprocess.run([*command, *files, *options], cwd=folder, check=True, capture_output=True)

        certify("authority", "-addext", "keyUsage=critical,keyCertSign")
        leaf = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
        certify("server", "-CA", "authority.crt", "-CAkey", "authority.key", *leaf)

        self.identity = folder / "identity.pem"
        """A server's key and certificate."""
        self.identity.write_text((folder / "server.key").read_text() + (folder / "server.crt").read_text())
        self.roots = folder / "roots.pem"
        """The system's roots and this authority, so that reading them takes as long as it does on Lambda."""
        system = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
        self.roots.write_text(Path(system).read_text() + (folder / "authority.crt").read_text())

    def client(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.roots)
