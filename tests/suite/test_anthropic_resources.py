"""Managed Agents: agents, environments, sessions and files, and what each is on `/v1`."""

import base64

import pytest

from harness import media
from harness.agent import SALES, SKILL
from harness.client import ok, refused
from harness.config import CHAT, MESSAGES, PROVIDERS, VISION
from harness.managed_agents import (
    ALLOW,
    ASK,
    CUSTOM,
    GUARDED_BASH,
    TOOLSET,
    Claude,
    answers,
    awaited,
    message,
    of,
    refusal,
    result,
    words,
)
from harness.replies import bash, tool

HOSTS = ["packages.test", "*.example.test"]


@pytest.fixture
def claude(api):
    with Claude(api) as client:
        yield client


def ids(page):
    return [item.id for item in page]


def limited(*hosts, **fields):
    return {"type": "cloud", "networking": {"type": "limited", "allowed_hosts": list(hosts)} | fields}


def test_an_agent_has_versions_and_is_the_same_agent_on_v1(api, claude):
    skill = api.upload_skill(SKILL)["id"]
    first = claude.agent(
        {"id": CHAT, "effort": "low"},
        system="Be brief.",
        description="销售",
        metadata={"team": "sales", "tier": "1"},
        tools=[GUARDED_BASH, CUSTOM],
        skills=[{"type": "custom", "skill_id": skill}],
    )
    assert (first.version, first.system, first.description) == (1, "Be brief.", "销售")
    assert (first.model.id, first.model.effort.type, first.skills[0].skill_id) == (CHAT, "low", skill)
    toolset, custom = first.to_dict()["tools"]
    assert toolset["default_config"] == {"enabled": True} | ALLOW and custom.items() >= CUSTOM.items()
    assert {"type": "bash", "name": "bash", "enabled": True} | ASK in toolset["configs"]
    ours = ok(api.get(f"/v1/agents/{first.id}"))
    assert (ours["instruction"], ours["reasoning_effort"], ours["skills"]) == ("Be brief.", "low", [skill])
    assert (ours["require_approval"], ours["tools"][0]["name"]) == (["bash"], "lookup")

    second = claude.agents.update(first.id, version=1, system=None, metadata={"tier": None, "new": "x"})
    assert (second.version, second.system, second.metadata) == (2, None, {"team": "sales", "new": "x"})
    assert (second.tools, second.description) == (first.tools, "销售")
    with refusal(409):
        claude.agents.update(first.id, version=1, name="Stale")
    assert claude.agents.update(first.id, version=2, tools=second.to_dict()["tools"]) == second, "nothing changed"
    assert claude.agents.retrieve(first.id) == second and claude.agents.retrieve(first.id, version=1) == first
    assert list(claude.agents.versions.list(first.id, limit=1)) == [second, first]

    ok(api.patch(f"/v1/agents/{first.id}", json={"instruction": "From /v1", "tools": [], "require_approval": []}))
    third = claude.agents.retrieve(first.id)
    assert (third.system, third.description) == ("From /v1", "销售")
    assert [each.type for each in third.tools] == [TOOLSET["type"]] and "always_ask" not in third.to_json()
    native = ok(api.post("/v1/agents", json={"name": "Native", "model_id": MESSAGES}), 201)["id"]
    assert ids(claude.agents.list(limit=1)) == [native, first.id]

    session = claude.session(first.id).id
    assert claude.agents.archive(first.id).archived_at and ids(claude.agents.list()) == [native]
    refused(api.get(f"/v1/agents/{first.id}"), 404, "agent_not_found")
    assert claude.sessions.retrieve(session).agent.version == 3
    assert answers(claude.exchange(session, message())) == ["Done."]


def test_claudes_names_find_a_model_that_the_project_may_use(env, new_project, model, cleanup):
    for provider in "anthropic", "bedrock", "openrouter":
        claude = cleanup.enter_context(Claude(new_project(env, allowed_models=[CHAT, PROVIDERS[provider]])))
        assert answers(claude.exchange(claude.start("claude-sonnet-5-5"), message())) == ["Done."]
        assert model.requests[-1].model_id == PROVIDERS[provider]
    for name in "claude-sonnet-5", "claude-opus-5-5", PROVIDERS["anthropic"]:
        with refusal(400, CHAT):
            claude.agent(name)


def test_a_session_keeps_its_agents_version_and_may_override_it(claude, model):
    agent = claude.agent(system="First.", tools=[CUSTOM])
    pinned = claude.session(agent.id)
    claude.agents.update(agent.id, version=1, system="Second.")
    chosen = claude.session({"type": "agent", "id": agent.id, "version": 1})
    overridden = claude.session({"type": "agent_with_overrides", "id": agent.id, "model": MESSAGES, "tools": []})
    for session, expected in (
        (pinned, (1, "First.", CHAT, ["lookup"])),
        (chosen, (1, "First.", CHAT, ["lookup"])),
        (overridden, (2, "Second.", MESSAGES, [])),
    ):
        claude.exchange(session.id, message())
        shown, request = claude.sessions.retrieve(session.id).agent, model.requests[-1]
        assert shown == session.agent and shown.id == agent.id and shown.system in request.system
        assert (shown.version, shown.system, shown.model.id, [each.name for each in shown.tools]) == expected
        assert (request.model_id, request.tool_names) == expected[2:]


def test_sessions_are_started_listed_changed_archived_and_deleted(api, claude, model):
    agent = claude.agent().id
    first = claude.session(agent, title="One", metadata={"a": "1", "b": "2"}, initial_events=[message("Begin")])
    assert (first.title, first.environment_id, api.finish(first.id).answer) == ("One", claude.environment, "Done.")
    changed = claude.sessions.update(first.id, title="Uno", metadata={"a": None, "c": "3"})
    assert (changed.title, changed.metadata) == ("Uno", {"b": "2", "c": "3"})
    assert api.session(first.id)["metadata"] == changed.metadata

    other, native, gate = claude.start(), api.create_session(), model.hold()
    claude.send(native, message())
    assert ids(claude.sessions.list(limit=2)) == [native, other, first.id]
    assert ids(claude.sessions.list(agent_id=agent)) == [first.id]
    assert ids(claude.sessions.list(statuses=["running"])) == [native]
    gate.release()

    archived = claude.sessions.archive(first.id)
    assert archived.status == "terminated" and archived.archived_at
    assert answers(claude.history(first.id)) == ["Done."]
    with refusal(400, "archived"):
        claude.send(first.id, message())
    assert first.id not in ids(claude.sessions.list()) and first.id in ids(claude.sessions.list(include_archived=True))
    assert claude.sessions.delete(first.id).id == first.id
    refused(api.get(f"/v1/sessions/{first.id}"), 404, "session_not_found")


def test_an_environment_is_its_sessions_sandbox(deploy, config, new_project, cleanup):
    own = deploy(config.but(sandbox={"package_hosts": ["packages.test", "not-allowed.test"]}))
    api = new_project(own, allow_hosts=HOSTS)
    claude = cleanup.enter_context(Claude(api))
    agent = claude.agent(tools=[TOOLSET]).id

    def sandbox_in(environment):
        return api.session(claude.session(agent, environment_id=environment.id).id)["sandbox"]

    wide = claude.environments.create(name="wide", config={"type": "cloud", "networking": {"type": "unrestricted"}})
    assert sorted(sandbox_in(wide)["allow_hosts"]) == sorted(HOSTS)
    pandas = limited("docs.example.test", allow_package_managers=True) | {"packages": {"pip": ["pandas>=2"]}}
    narrow = claude.environments.create(name="narrow", description="Data", metadata={"a": "1"}, config=pandas)
    assert (narrow.config.networking.allowed_hosts, narrow.config.packages.pip) == (
        ["docs.example.test"],
        ["pandas>=2"],
    )
    sandbox = sandbox_in(narrow)
    assert sorted(sandbox["allow_hosts"]) == ["docs.example.test", "packages.test"]
    assert "pip install" in sandbox["setup"] and "'pandas>=2'" in sandbox["setup"]
    with refusal(400, "elsewhere.test"):
        claude.environments.create(name="beyond", config=limited("elsewhere.test"))

    closed = claude.environments.update(narrow.id, config=limited(allow_package_managers=False), metadata={"b": "2"})
    assert (closed.name, closed.description, closed.metadata) == ("narrow", "Data", {"a": "1", "b": "2"})
    assert sandbox_in(closed)["allow_hosts"] == []
    assert claude.environments.retrieve(narrow.id) == closed
    assert list(claude.environments.list(limit=1)) == [closed, wide]
    session = claude.session(agent, environment_id=wide.id).id
    assert claude.environments.delete(wide.id).id == claude.sessions.retrieve(session).environment_id == wide.id
    with refusal(404, wide.id):
        sandbox_in(wide)
    assert claude.environments.archive(narrow.id).archived_at and list(claude.environments.list()) == []


def test_resources_reach_the_sandbox_and_outputs_are_listed_by_session(api, claude, model):
    sales = claude.files.upload(file=("销售.csv", SALES, "text/csv"))
    assert (sales.filename, sales.mime_type, sales.size_bytes) == ("销售.csv", "text/csv", len(SALES))
    assert claude.files.retrieve_metadata(sales.id) == sales and api.download(sales.id) == SALES
    resource = {"type": "file", "file_id": sales.id, "mount_path": "/data/sales.csv"}
    session = claude.session(claude.agent(tools=[TOOLSET]).id, resources=[resource])
    assert [(each.file_id, each.mount_path) for each in session.resources] == [
        (sales.id, "/workspace/inputs/sales.csv")
    ]
    model.reply(bash("cat inputs/sales.csv > outputs/copy.csv"))
    events = claude.exchange(session.id, message("Copy it to /mnt/session/outputs"))
    assert events[0]["content"][1:] == [{"type": "document", "source": {"type": "file", "file_id": sales.id}}]
    assert "inputs/sales.csv" in model.requests[0].dump and "/mnt/session/outputs" in model.requests[0].system

    notes = claude.files.upload(file=("notes.txt", b"Added later."))
    added = claude.sessions.resources.add(session.id, type="file", file_id=notes.id)
    assert list(claude.sessions.resources.list(session.id)) == [*session.resources, added]
    model.reply(bash("cat inputs/notes.txt; ls inputs | wc -l"))
    (outcome,) = of(claude.exchange(session.id, message()), "agent.tool_result")
    assert words(outcome).strip() == "Added later.2"

    (copy,) = (file for file in claude.files.list(scope_id=session.id) if file.filename == "copy.csv")
    assert (copy.scope.id, copy.downloadable, claude.files.download(copy.id).read()) == (session.id, True, SALES)
    assert list(claude.files.list(scope_id=claude.start())) == []
    assert claude.files.delete(notes.id).id == notes.id
    assert sorted(ids(claude.files.list(limit=1))) == sorted([sales.id, copy.id])


def test_images_and_documents_in_a_message_or_a_result_reach_the_model(claude, model):
    def inline(kind, mime_type, content):
        source = {"type": "base64", "media_type": mime_type, "data": base64.b64encode(content).decode()}
        return {"type": kind, "source": source}

    session, pdf = claude.start(VISION[1], tools=[CUSTOM]), media.pdf()
    uploaded = {"type": "file", "file_id": claude.files.upload(file=("a.png", media.picture(media.GREEN))).id}
    blocks = [
        inline("image", "image/png", media.picture(media.RED)),
        {"type": "image", "source": uploaded},
        inline("document", "application/pdf", pdf),
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "A plain document."}},
    ]
    model.reply(tool("lookup"))
    events = claude.exchange(session, {"type": "user.message", "content": blocks})
    assert [block["type"] for block in events[0]["content"]] == ["text", "image", "image", "document"]
    (request,) = model.requests
    assert (media.colours(request), media.documents(request)) == ([media.RED, media.GREEN], [pdf])
    assert "A plain document." in request.dump

    screenshot = result(*awaited(events), "") | {"content": [inline("image", "image/png", media.picture(media.BLUE))]}
    answer = claude.exchange(session, screenshot)[0]
    assert [block["type"] for block in answer["content"]] == ["image"] and answer in claude.history(session)
    assert media.colours(model.requests[1])[-1] == media.BLUE
