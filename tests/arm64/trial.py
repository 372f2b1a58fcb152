"""Runs inside the built image, as the agent: uses its tools, and calls the guest's hooks as AWS's build does."""

import subprocess
import time
import urllib.error
import urllib.request

DATA_TOOLS = """
import bs4, docx, matplotlib.pyplot, openpyxl, pandas, PIL, pypdf, scipy.stats, yaml
pandas.DataFrame({"a": [1, 2]}).plot(title="總計").figure.savefig("plot.pdf")
"""
SYSTEM_TOOLS = """
pdftotext plot.pdf
git init -q repository; npm --version; node -e 1; jq -n 1; rg --version; sqlite3 :memory: .quit
cargo new --quiet --vcs none program; cd program; cargo run --quiet --offline
"""


def call_hook(name: str) -> None:
    """AWS asks again while a hook cannot be reached, or answers 503."""
    url = f"http://127.0.0.1:8080/aws/lambda-microvms/runtime/v1/{name}"
    for _ in range(600):
        try:
            urllib.request.urlopen(url, b"{}", timeout=300).close()
            return
        except urllib.error.URLError as error:
            if getattr(error, "code", 503) != 503:
                raise
        time.sleep(0.1)
    raise SystemExit(f"the {name} hook never answered")


# A glyph that no font has is only a warning, and the model would read any warning in every result.
printed = subprocess.run(["python3", "-c", DATA_TOOLS], capture_output=True, text=True)
assert (printed.returncode, printed.stderr) == (0, ""), printed.stderr
subprocess.run(["bash", "-ec", SYSTEM_TOOLS], check=True)
with subprocess.Popen(["myelin-guest", "--port", "8080"]) as guest:
    try:
        call_hook("ready")
        call_hook("validate")
    finally:
        guest.kill()
