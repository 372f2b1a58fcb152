"""A worker holds its turn while it loads the session's history."""

import secrets

import pytest

from harness.config import ROOMY
from harness.replies import text, tool


@pytest.mark.lambda_only
def test_a_history_that_takes_longer_to_load_than_a_lease_lasts_loses_no_worker(deploy, config, new_project, model):
    own = deploy(config)
    api = new_project(own)
    session = api.create_session(ROOMY)
    # Each of these steps is too large for the table, so that loading it is a call of its own.
    for step in range(48):
        model.reply(text(secrets.token_hex(35_000)), tool(f"unknown_tool_{step}"))
    assert api.run_turn(session).answer == "Done."

    own.configure(config.but(limits={"lease_seconds": 1}))
    with own.faults(delay_ms=150):
        turn = api.run_turn(session, "hi")
    assert (turn.answer, turn.of("turn.retrying")) == ("Done.", [])
    assert len(model.requests[-1].tool_results) == 48
