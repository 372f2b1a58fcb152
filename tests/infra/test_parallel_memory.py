"""Eight calls at once, each as large as it may be, fit in the worker's memory.

`-rP` shows the peaks.
"""

import base64
import io
import json
import subprocess
from contextlib import closing

import pytest
from PIL import Image

from harness import media
from harness.agent import Agent
from harness.bulk import MIB
from harness.config import VISION
from harness.localstack import RUN, LocalStackEnvironment, peak_mib
from harness.parallel import AT_ONCE, MCP_AT_ONCE, HeldTools, crew
from harness.replies import Gate, bash, tool
from harness.serve import bare_environment
from harness.waiting import PATIENCE, until

pytestmark = pytest.mark.lambda_only

EACH = range(AT_ONCE)
SLOW = 4 * PATIENCE
"""A debug build takes long over this much data."""


@pytest.fixture(scope="module")
def stack(tmp_path_factory, config):
    """Of its own, so that a worker which outgrows its memory fails no other file's tests."""
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("memory"))) as deployment:
        # Debug builds parse and scale so slowly that an ordinary lease may run out meanwhile.
        deployment.start(config.but(limits={"lease_seconds": 600}))
        yield deployment


@pytest.fixture
def api(stack, new_project):
    stack.control("POST", "/recycle")
    return new_project(stack)


@pytest.fixture(scope="module")
def worker_mib(stack):
    template = json.loads(subprocess.check_output([*RUN, "--describe"], env=bare_environment(stack.folder)))
    return int(template["WorkerFunction"]["Properties"]["MemorySize"])


@pytest.fixture
def fits(stack, worker_mib):
    """Checks that a turn completes, with no failed call and no worker over its memory."""

    def check(agent, refusal=None):
        until(lambda: agent.api.session(agent.id)["status"] != "RUNNING", "the turn to end", timeout=SLOW)
        turn = agent.finish()
        peak = max(map(peak_mib, stack.function("worker")["processes"]))
        print(f"The worker peaked at {peak} MiB.")
        assert peak <= worker_mib
        assert (turn.answer, turn.of("turn.retrying")) == ("Done.", [])
        errors = [result["content"][-300:] for result in turn.of("agent.tool_result") if result["is_error"]]
        assert [refusal in error for error in errors] == [True] * AT_ONCE if refusal else errors == []
        return turn

    return check


def release_together(gates):
    until(lambda: all(gate.reached.is_set() for gate in gates), "all to be under way", timeout=SLOW)
    for gate in gates:
        gate.release()


def read(path):
    return tool("read_file", {"path": path})


@pytest.mark.parametrize("source", ["yes", "cat /dev/urandom"], ids=["text", "binary"])
def test_commands_that_print_16_mib(api, model, fits, source):
    agent, (children, tasks), gates = Agent(api, model), crew(model, AT_ONCE), [Gate() for _ in EACH]
    for child, gate in zip(children, gates, strict=True):
        child.reply(gate, bash(f"{source} | head -c {16 * MIB}"))
    agent.start(*tasks)
    release_together(gates)
    fits(agent)
    assert all(".tool-output/" in child.requests[1].tool_results[0].content for child in children)


@pytest.mark.parametrize(("byte", "refusal"), [("x", None), ("\\377", "not UTF-8")], ids=["text", "not UTF-8"])
def test_reads_of_16_mib(api, model, fits, byte, refusal):
    agent = Agent(api, model)
    agent.start(bash(f"head -c {16 * MIB} /dev/zero | tr '\\0' '{byte}' > large"), *(read("large") for _ in EACH))
    assert len(fits(agent, refusal).of("agent.tool_result")) == 1 + AT_ONCE


def progressive_jpeg(size):
    content = io.BytesIO()
    Image.new("RGB", size).save(content, "JPEG", progressive=True, subsampling=0)
    return content.getvalue()


IMAGES = {
    "the largest PNG": lambda: media.vast(4000),
    "the largest progressive JPEG": lambda: progressive_jpeg((3840, 2160)),
    "48 megapixels": lambda: media.picture(size=(8000, 6000), kind="JPEG"),
}
"""Those that take the most to decode. The test pads each file to 16 MiB."""


def upload(api, content):
    slot = api.post("/v1/files/uploads", json={"filename": "image.bin", "size_bytes": len(content) + 1}).json()
    # The byte in front keeps it from being shown with the message.
    assert api.using(None).put(slot["upload_url"], content=b"\0" + content).is_success
    return api.post(f"/v1/files/{slot['id']}/complete").json()["id"]


UNPACK = "tail -c +2 inputs/image.bin > image"


@pytest.mark.parametrize("image", IMAGES)
def test_reads_of_large_images(api, model, fits, image):
    agent = Agent(api, model, VISION[0])
    agent.start(
        bash(f"{UNPACK}; truncate -s 16M image"), *(read("image") for _ in EACH), files=[upload(api, IMAGES[image]())]
    )
    fits(agent)
    assert model.requests[1].images


MCP_REPLIES = {
    "text": lambda: [{"type": "text", "text": "x" * (4 * MIB - 1000)}],
    "many blocks": lambda: [{"type": "text", "text": "x" * 90}] * 33_000,
    "an image": lambda: [
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(media.noise(1010)).decode()}
    ],
}


@pytest.mark.parametrize("sse", [False, True], ids=["JSON", "SSE"])
@pytest.mark.parametrize("reply", MCP_REPLIES)
def test_mcp_replies_of_almost_4_mib(api, model, fits, reply, sse):
    content = MCP_REPLIES[reply]()
    with HeldTools() as server:
        server.sse, server.content = sse, lambda _: {"content": content}
        agent = Agent(api, model, VISION[0], **server.settings(api))
        agent.start(*[server.call("look", str(number)) for number in EACH])
        for arrived in range(MCP_AT_ONCE, AT_ONCE + 1, MCP_AT_ONCE):
            until(lambda count=arrived: len(server.labels) >= count, "as many calls as may overlap", timeout=SLOW)
            server.release(*server.labels)
        assert len(fits(agent).of("agent.tool_result")) == AT_ONCE


@pytest.mark.parametrize("model_id", VISION)
def test_sub_agents_whose_prompts_are_full_of_images(api, model, fits, model_id):
    agent, (children, tasks), gates = Agent(api, model, model_id), crew(model, AT_ONCE), [Gate() for _ in EACH]
    for number, (child, gate) in enumerate(zip(children, gates, strict=True)):
        child.reply(gate, *(read(f"{number}-{copy}") for copy in range(3)))
        # Requests that are full of images go one at a time, so no gate can hold these together.
        child.reply(read("small"))
    copies = f"for n in {{0..{AT_ONCE - 1}}}-{{0..2}}; do (cat image; echo $n) > $n; done; echo x > small"
    agent.start(bash(f"{UNPACK}; {copies}"), *tasks, files=[upload(api, media.noise(990))])
    release_together(gates)
    fits(agent)
    for child in children:
        assert sum(len(image.data) for image in child.requests[2].images) > 8 * MIB
