"""Finding the session of a resent history costs the same however long the history is."""

import json
import time
from contextlib import closing

import pytest

from harness.config import CHAT
from harness.localstack import LocalStackEnvironment
from harness.openai_client import assistant, connect, ended, items_of, user

pytestmark = pytest.mark.lambda_only

READS = ("GetItem", "BatchGetItem", "Query", "Scan", "GetObject", "HeadObject", "ListObjectsV2")


def reads_since(own, moment):
    """The calls that the function behind `POST /responses` made to read, and the items that its queries went over."""
    own.wait_idle("live")
    records = map(json.loads, (own.folder / "trace").read_text().split("\n")[:-1])
    calls = [record for record in records if record["kind"] == "call" and record["at"] > moment]
    reads = [call for call in calls if call["function"] == "live" and call["operation"] in READS]
    return len(reads), sum(call.get("response", {}).get("ScannedCount", 0) for call in reads)


def least_reads(own, client, turns):
    """In the background, so that the worker reads for the turn. The least of a few, because caches expire."""
    history = [item for turn in range(turns - 1) for item in (user(f"Question {turn}"), assistant(f"Answer {turn}"))]
    counts, sessions = [], set()
    for _ in range(4):
        history.append(user("One more"))
        began = time.time()
        opened = client.responses.create(model=CHAT, input=history, background=True)
        counts.append(reads_since(own, began))
        sessions.add(opened.session_id)
        history += items_of(ended(client, opened.id))
    assert len(sessions) == 1
    return min(counts[1:])


def test_200_turns_take_no_more_reads_than_20(env_kind, tmp_path, cleanup, config, new_project):
    if env_kind != "localstack":
        pytest.skip("only the LocalStack set-up sees the functions' calls")
    own = cleanup.enter_context(closing(LocalStackEnvironment(tmp_path, [f"--trace={tmp_path / 'trace'}"])))
    own.start(config)
    client = connect(new_project(own))
    (short_calls, short_items), (long_calls, long_items) = (least_reads(own, client, turns) for turns in (20, 200))
    assert 0 < long_calls <= short_calls
    assert long_items <= short_items
