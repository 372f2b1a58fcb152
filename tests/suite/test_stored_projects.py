"""A project can be changed however the version that stored it spelt its JSON."""

import json

import pytest

from harness.client import ok
from harness.table import open_table

SPELLINGS = {
    "without a defaulted field": lambda stored: json.dumps(
        {name: value for name, value in stored.items() if name != "allowed_models"}, separators=(",", ":")
    ),
    "in another order": lambda stored: json.dumps(dict(reversed(stored.items())), separators=(",", ":")),
    "with spaces": lambda stored: json.dumps(stored, indent=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_stored_project_can_be_patched(serve, config, new_project, spelling):
    server = serve(config)
    api = new_project(server, max_running_turns=7)
    path = f"/v1/admin/projects/{api.id}"
    before = ok(api.admin.get(path))
    server.stop()
    with open_table(server.data) as table:
        (item,) = (
            item for item in table.scan() if (item["pk"]["S"], item["sk"]["S"]) == ("DEPLOYMENT#PROJECT", api.id)
        )
        table.put([item | {"d": {"S": SPELLINGS[spelling](json.loads(item["d"]["S"]))}}])
    server.launch()

    assert ok(api.admin.get(path)) == before
    assert api.update(name="renamed") == before | {"name": "renamed"} == ok(api.admin.get(path))
