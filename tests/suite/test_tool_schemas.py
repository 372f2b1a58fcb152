"""Tools whose schemas or number a provider would refuse, and arguments that nearly fit."""

import pytest

from harness.agent import Agent, warnings
from harness.config import CHAT, FORMATS, MESSAGES, RESPONSES
from harness.mcp_mock import McpMock, register
from harness.receiver import Receiver
from harness.replies import bash, tool

PLAIN = {"type": "object", "properties": {"query": {"type": "string"}}}


class Described(McpMock):
    """Offers a tool for each of `schemas`. One that is None has no schema."""

    def __init__(self, schemas):
        super().__init__(dict.fromkeys(schemas, lambda _: "ran"))
        self.schemas = schemas

    def _page(self, start):
        return {"tools": definitions(self.schemas, "inputSchema")}


def definitions(schemas, key):
    return [
        {"name": name, "description": "A tool."} | ({} if schema is None else {key: schema})
        for name, schema in schemas.items()
    ]


@pytest.fixture(params=["mcp", "client"])
def offer(request, api, model, cleanup):
    """Runs a turn with tools of these schemas. Gives the turn, and the schemas that the model got for them."""

    def run(schemas, model_id=CHAT):
        if request.param == "mcp":
            fields = {"mcp_servers": [register(api, "docs", cleanup.enter_context(Described(schemas)).url)]}
        else:
            fields = {"tools": definitions(schemas, "input_schema")}
        turn = api.run_turn(api.create_session(model_id, **fields))
        assert turn.answer == "Done."
        sent = {entry["name"].removeprefix("mcp__docs__"): entry for entry in model.requests[-1].tools}
        kept = [name for name in schemas if name in sent]
        return turn, {name: sent[name].get("parameters", sent[name].get("input_schema")) for name in kept}

    return run


@pytest.mark.parametrize("model_id", FORMATS)
def test_alternatives_at_the_top_of_a_schema_are_flattened(offer, model_id):
    branches = [
        {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
        {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
    ]
    keywords = ("oneOf", "anyOf", "allOf")
    turn, sent = offer({keyword: PLAIN | {keyword: branches} for keyword in keywords}, model_id)
    assert (warnings(turn), set(sent)) == ([], set(keywords))
    for keyword, schema in sent.items():
        assert schema["type"] == "object" and keyword not in schema
        types = {name: entry["type"] for name, entry in schema["properties"].items()}
        assert types == {"query": "string", "id": "integer", "name": "string"}
        assert set(schema.get("required", [])) == ({"id", "name"} if keyword == "allOf" else set())


def test_alternatives_below_the_top_are_kept(offer):
    schema = {"type": "object", "properties": {"id": {"anyOf": [{"type": "integer"}, {"type": "string"}]}}}
    assert offer({"find": schema}, MESSAGES)[1] == {"find": schema}


def test_an_array_gets_items_at_any_depth(offer):
    bare, typed = {"type": "array"}, {"type": "array", "items": {"type": "string"}}
    properties = {"bare": bare, "typed": typed, "rows": {"type": "array", "items": bare}}
    properties["nested"] = {"type": "object", "properties": {"bare": bare}}
    sent = offer({"find": {"type": "object", "properties": properties}}, RESPONSES)[1]["find"]["properties"]
    assert sent["typed"] == typed
    for array in (sent["bare"], sent["rows"]["items"], sent["nested"]["properties"]["bare"]):
        assert "items" in array


@pytest.mark.parametrize("model_id", FORMATS)
def test_a_tool_with_no_schema_gets_an_empty_one(offer, model_id):
    turn, sent = offer({"ping": None, "find": PLAIN}, model_id)
    assert (warnings(turn), sent["find"]) == ([], PLAIN)
    assert (sent["ping"]["type"], sent["ping"].get("properties", {})) == ("object", {})


def test_a_tool_with_a_remote_reference_is_left_out_and_nothing_is_fetched(offer):
    local = {"type": "object", "properties": {"id": {"$ref": "#/$defs/id"}}, "$defs": {"id": {"type": "integer"}}}
    with Receiver() as host:
        remote = {"type": "object", "properties": {"id": {"$ref": f"{host.url}id.json"}}}
        turn, sent = offer({"remote": remote, "local": local, "find": PLAIN})
        assert host.requests == []
    assert (warnings(turn), set(sent)) == (["tool_left_out"], {"local", "find"})
    assert "remote" in turn.of("turn.warning")[0]["message"]


@pytest.mark.parametrize("model_id", FORMATS)
def test_tools_past_the_providers_limit_are_left_out_with_a_warning(api, model, cleanup, model_id):
    server = cleanup.enter_context(Described({f"tool_{number:03}": PLAIN for number in range(130)}))
    agent = Agent(api, model, model_id, mcp_servers=[register(api, "docs", server.url)])
    turn = agent.turn(tool("mcp__docs__tool_000"))
    assert (turn.of("agent.tool_result")[0]["content"], turn.answer) == ("ran", "Done.")

    first, second = (request.tool_names for request in model.requests)
    assert first == second and {"bash", "read_file", "task"} <= set(first)
    if model_id == MESSAGES:
        assert (warnings(turn), len(first) > 130) == ([], True)
    else:
        assert (warnings(turn), len(first)) == (["tool_left_out"], 128)


def test_a_built_in_tool_takes_numbers_and_booleans_as_strings(api, model):
    results = Agent(api, model).results(
        bash("printf 'one\\ntwo\\nthree\\n' > lines"),
        tool("read_file", {"path": "lines", "offset": "2", "limit": "1"}),
        tool("edit_file", {"path": "lines", "old_text": "e", "new_text": "3", "replace_all": "true"}),
        bash("cat lines"),
        tool("read_file", {"path": "lines", "offset": "second"}),
    )
    assert [result["is_error"] for result in results] == [False, False, False, False, True]
    assert [word in results[1]["content"] for word in ("one", "two", "three")] == [False, True, False]
    assert results[3]["content"].split() == ["on3", "two", "thr33"]


def test_an_mcp_tools_arguments_are_converted_only_where_its_schema_says(api, model, cleanup):
    types = {"count": "integer", "ratio": "number", "exact": "boolean", "postcode": "string", "page": "integer"}
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in types.items()}}
    server = cleanup.enter_context(Described({"find": schema}))
    given = {"count": "2", "ratio": "0.5", "exact": "false", "postcode": "10115", "page": "last", "other": "7"}
    Agent(api, model, mcp_servers=[register(api, "docs", server.url)]).result(tool("mcp__docs__find", given))
    assert server.calls == [("find", given | {"count": 2, "ratio": 0.5, "exact": False})]
