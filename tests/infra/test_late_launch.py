"""An attachment does not make the model's first request wait for a sandbox."""

from contextlib import closing

import pytest

from harness.agent import SALES, Agent
from harness.config import VISION
from harness.localstack import LocalStackEnvironment
from harness.media import RED, colours, picture
from harness.replies import Gate, bash, text

pytestmark = pytest.mark.lambda_only


@pytest.fixture(scope="module")
def cloud(env_kind, tmp_path_factory, config):
    if env_kind != "localstack":
        pytest.skip("needs a LocalStack set-up of its own")
    with closing(LocalStackEnvironment(tmp_path_factory.mktemp("late"), ["--sandbox=microvm"])) as deployment:
        deployment.start(config)
        yield deployment


@pytest.mark.parametrize("placed_at", ["the first call", "the turn's end"])
def test_the_model_is_asked_before_any_launch_and_the_files_still_arrive(cloud, new_project, model, placed_at):
    def launches():
        return len(cloud.control("GET", "/microvms").json()["machines"])

    api, earlier, gate = new_project(cloud), launches(), Gate()
    agent, reading = Agent(api, model, VISION[0]), "cat inputs/sales.csv"
    files = [api.upload("sales.csv", SALES)["id"], api.upload("chart.png", picture(RED))["id"]]
    model.reply(gate, bash(reading) if placed_at == "the first call" else text("Done."))
    api.send_message(agent.id, files=files)
    gate.wait_reached()
    assert (launches(), colours(model.requests[0])) == (earlier, [RED])

    gate.release()
    results = agent.finish().of("agent.tool_result")
    assert launches() == earlier + 1
    content = results[0]["content"] if results else agent.shell(reading)
    assert content.strip() == SALES.decode().strip()
