"""The calls to AWS in sequence between a warm send and the model's request, as docs/performance.md has them."""

import json
import time
from contextlib import closing

import pytest

from harness.localstack import LocalStackEnvironment
from harness.replies import Reply, text
from harness.versions import create_agent, revise, session_on

pytestmark = pytest.mark.lambda_only

ROUND_TRIPS = {"live": 2, "queued": 5}
DELAY_SECONDS = 0.2
ON_THE_WAY = ("live", "sessions", "worker")
OF_THE_POLLER = ("ReceiveMessage", "DeleteMessageBatch")


def in_sequence(calls):
    """Each call is delayed, so one that waited for another is answered at least that much later."""
    steps = []
    for call in calls:
        if not steps or call["at"] - steps[-1][0]["at"] > 0.75 * DELAY_SECONDS:
            steps.append([])
        steps[-1].append(call)
    return [[f"{call['function']} {call['operation']}" for call in step] for step in steps]


def round_trips(own, api, model, session, way):
    def send():
        if way == "live":
            with api.send_live(session) as stream:
                stream.drain()
        else:
            api.run_turn(session)
        own.wait_idle(*ON_THE_WAY)

    times = []
    send()
    model.then(lambda _: times.append(time.time()) or Reply(text("Done.")))
    with own.faults(delay_ms=DELAY_SECONDS * 1000):
        times.append(time.time())
        send()
    sent, asked = times
    records = map(json.loads, (own.folder / "trace").read_text().split("\n")[:-1])
    calls = [record for record in records if record["kind"] == "call" and sent < record["at"] < asked]
    return in_sequence(c for c in calls if c["function"] in ON_THE_WAY and c["operation"] not in OF_THE_POLLER)


def test_an_agent_adds_no_round_trip_to_a_warm_send(env_kind, tmp_path, cleanup, config, new_project, model):
    if env_kind != "localstack":
        pytest.skip("only the LocalStack set-up sees the functions' calls")
    own = cleanup.enter_context(closing(LocalStackEnvironment(tmp_path, [f"--trace={tmp_path / 'trace'}"])))
    own.start(config)
    api = new_project(own)
    agent = create_agent(api)
    sessions = {"no agent": api.create_session(), "an agent": session_on(api, agent)}
    sessions["a pinned version"] = session_on(api, agent, agent_version=1)
    revise(api, agent, instruction="Be brief.")
    for way, documented in ROUND_TRIPS.items():
        for kind, session in sessions.items():
            # A busy machine, a cold process or an expired cache can only add to the count, so the least is true.
            for _ in range(6):
                steps = round_trips(own, api, model, session, way)
                if len(steps) <= documented:
                    break
            assert len(steps) == documented, (way, kind, steps)
