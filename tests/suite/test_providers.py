"""What Myelin asks of each provider, and what it makes of the answer."""

from pathlib import Path

import pytest

from harness.config import CHAT, FORMATS, MESSAGES, NO_TOOLS, PROVIDER_KEY, RESPONSES
from harness.replies import Raw, Usage, sse, text, thinking, tool
from harness.shapes import usage_of
from harness.wire import chat_chunk, messages_event

RECORDED = Path(__file__).with_name("recorded")
SWITCHES = ("thinking", "reasoning_effort", "chat_template_kwargs")


@pytest.mark.parametrize("model_id", FORMATS)
def test_the_instruction_follows_the_system_prompt(api, model, model_id):
    api.run_turn(api.create_session(model_id))
    api.run_turn(api.create_session(model_id, instruction="回答簡潔，結論先行。"))
    plain, instructed = (request.system for request in model.requests)
    assert plain and instructed.startswith(plain)
    assert "回答簡潔，結論先行。" in instructed.removeprefix(plain)


def test_each_format_gets_its_path_and_its_kind_of_key(api, model, env_kind):
    if env_kind == "attached":
        pytest.skip("its models have no key")
    for model_id in FORMATS:
        api.run_turn(api.create_session(model_id))
    chat, messages, responses = model.requests
    assert (chat.path, chat.headers["authorization"]) == (f"/{CHAT}/v1/chat/completions", f"Bearer {PROVIDER_KEY}")
    assert (messages.path, messages.headers["x-api-key"]) == (f"/{MESSAGES}/v1/messages", PROVIDER_KEY)
    assert responses.path == f"/{RESPONSES}/v1/responses"
    assert responses.headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert api.key not in str([(request.headers, request.dump) for request in model.requests])


def test_a_model_entry_sets_the_upstream_name_extra_fields_and_tools(api, model):
    for model_id in (CHAT, "chat-renamed", NO_TOOLS, "chat-openai"):
        api.run_turn(api.create_session(model_id))
    default, renamed, toolless, openai = (request.body for request in model.requests)
    assert default["model"] == CHAT and default["tools"]
    assert (renamed["model"], renamed["top_p"]) == ("vendor/qwen3-max", 0.5)
    assert "tools" not in toolless
    assert openai["max_completion_tokens"] == 4_000


@pytest.mark.parametrize(
    ("model_id", "on", "off"),
    [
        (CHAT, {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
        ("chat-openai", {"reasoning_effort": "none"}, {"reasoning_effort": "none"}),
        (NO_TOOLS, {"reasoning_effort": "medium"}, {"reasoning_effort": "none"}),
        ("chat-ollama", {}, {"reasoning_effort": "none"}),
        ("chat-template", *({"chat_template_kwargs": {"enable_thinking": flag}} for flag in (True, False))),
        ("chat-plain", {}, {}),
        ("messages-plain", {}, {}),
    ],
)
def test_thinking_is_switched_in_each_providers_way(api, model, model_id, on, off):
    for enabled in (True, False):
        api.run_turn(api.create_session(model_id, thinking_enabled=enabled))
    sent = [{key: request.body[key] for key in SWITCHES if key in request.body} for request in model.requests]
    assert sent == [on, off]


@pytest.mark.parametrize(("model_id", "mode"), [(MESSAGES, "enabled"), ("messages-adaptive", "adaptive")])
def test_anthropic_thinking_has_a_budget_or_adapts(api, model, model_id, mode):
    for enabled in (True, False):
        api.run_turn(api.create_session(model_id, thinking_enabled=enabled))
    on, off = (request.body.get("thinking", {"type": "disabled"}) for request in model.requests)
    assert (on["type"], "budget_tokens" in on) == (mode, mode == "enabled")
    assert off == {"type": "disabled"}


@pytest.mark.parametrize("model_id", FORMATS)
def test_thinking_is_never_shown_when_it_is_off(api, model, model_id):
    model.reply(thinking("Unasked."), text("Hello."))
    session = api.create_session(model_id, thinking_enabled=False)
    api.send_message(session)
    with api.follow(session) as stream:
        assert "Unasked" not in str(stream.drain())
    assert "agent.thinking" not in [event["type"] for event in api.events(session)]
    api.assert_usable(session)


@pytest.mark.parametrize(
    ("model_id", "replayed"),
    [
        (CHAT, {"reasoning_content": "Hm."}),
        ("chat-template", {"reasoning_content": "Hm.", "reasoning": "Hm."}),
        ("chat-ollama", {"reasoning": "Hm."}),
        ("chat-openai", {}),
    ],
)
def test_reasoning_is_read_and_replayed_in_each_providers_field(api, model, model_id, replayed):
    model.reply(thinking("Hm."), text("Hello."))
    session = api.create_session(model_id)
    assert api.run_turn(session).of("agent.thinking")[0]["content"] == "Hm."
    api.assert_usable(session)
    assert model.requests[1].messages[1] == {"role": "assistant", "content": "Hello."} | replayed


def test_anthropic_prompts_mark_the_system_prompt_and_the_last_block(api, model):
    model.reply(tool("unknown_tool"))
    session = api.create_session(MESSAGES)
    for _ in range(5):
        api.run_turn(session)
    for request in model.requests:
        assert request.body["system"][-1]["cache_control"] == {"type": "ephemeral"}
        assert request.messages[-1]["content"][-1]["cache_control"] == {"type": "ephemeral"}


def test_openai_gets_one_cache_key_a_session(api, model):
    first, second = api.create_session("chat-openai"), api.create_session("chat-openai")
    for session in (first, first, second):
        api.run_turn(session)
    keys = [request.body["prompt_cache_key"] for request in model.requests]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("model_id", FORMATS)
def test_usage_adds_up_over_a_turn_and_includes_cached_tokens(api, model, model_id):
    model.reply(tool("unknown_tool"), usage=Usage(100, 10))
    model.reply(text("First."), usage=Usage(150, 20, cached=90))
    model.reply(text("Second."), usage=Usage(200, 5, cached=170))
    session = api.create_session(model_id)
    assert api.run_turn(session).end["usage"] == usage_of(250, 30, cached=90)
    assert api.run_turn(session).end["usage"] == usage_of(200, 5, cached=170)


def test_deepseeks_own_count_of_cache_hits_is_read(api, model):
    counts = {"prompt_tokens": 50, "completion_tokens": 2, "prompt_cache_hit_tokens": 32}
    model.reply(chat_chunk({"content": "Hi."}, "stop"), sse({"choices": [], "usage": counts}), sse("[DONE]"))
    assert api.run_turn(api.create_session()).end["usage"] == usage_of(50, 2, cached=32)


def test_tokens_written_to_anthropics_cache_count_as_input(api, model):
    counts = {"input_tokens": 3, "cache_creation_input_tokens": 40, "cache_read_input_tokens": 500, "output_tokens": 1}
    model.reply(
        messages_event("message_start", message={"role": "assistant", "content": [], "usage": counts}),
        messages_event("an_event_of_the_future"),
        messages_event("content_block_start", index=0, content_block={"type": "text", "text": "Hi."}),
        messages_event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 7}),
        messages_event("message_stop"),
    )
    assert api.run_turn(api.create_session(MESSAGES)).end["usage"] == usage_of(543, 7, cached=500, written=40)


@pytest.mark.parametrize("model_id", FORMATS)
@pytest.mark.parametrize(("stop", "reason"), [("length", "max_output_tokens"), ("refusal", "refusal")])
def test_the_providers_reason_for_stopping_ends_the_turn(api, model, model_id, stop, reason):
    model.reply(text("As far as"), stop=stop)
    session = api.create_session(model_id)
    turn = api.run_turn(session)
    assert (turn.answer, turn.end["stop_reason"]) == ("As far as", reason)
    assert turn.of("agent.message")[0]["partial"] or stop == "refusal"
    api.assert_usable(session)


@pytest.mark.parametrize("model_id", FORMATS)
def test_characters_split_across_chunks_arrive_whole(api, model, model_id):
    said = "銷售額 📈 naïve 𝄞"
    model.reply(thinking(said), text(said), tool("unknown_tool", {"query": said}), chunk_bytes=1)
    session = api.create_session(model_id)
    turn = api.run_turn(session)
    assert turn.of("agent.thinking")[0]["content"] == turn.of("agent.message")[0]["content"] == said
    assert turn.of("agent.tool_call")[0]["input"] == model.requests[1].tool_calls[0].input == {"query": said}
    api.assert_usable(session)


def test_tool_output_is_clipped_between_characters(api, model):
    lengths = range(30_000 - 3, 30_000 + 4)
    commands = [f"(printf %{n % 4}s; yes 𝄞 | tr -d '\\n' | head -c {n - n % 4}) 2>/dev/null" for n in lengths]
    model.reply(*(tool("bash", {"command": command}) for command in commands))
    session = api.create_session("chat-roomy")
    results = api.run_turn(session).of("agent.tool_result")
    assert len(results) == len(lengths)
    for result in results:
        assert "𝄞" * 1000 in result["content"] and "\ufffd" not in result["content"]
    api.assert_usable(session)


def test_comments_and_crlf_in_a_providers_stream_are_harmless(api, model):
    frames = [chat_chunk({"content": "Hello."}), chat_chunk({}, "stop"), sse("[DONE]")]
    model.reply(Raw(b": keep-alive\r\n\r\n"), *(Raw(frame.content.replace(b"\n", b"\r\n")) for frame in frames))
    assert api.run_turn(api.create_session()).answer == "Hello."


@pytest.mark.parametrize(("model_id", "name"), [("chat-template", "chat"), (MESSAGES, "messages")])
def test_a_tool_call_recorded_from_llama_cpp_is_understood(api, model, model_id, name):
    model.reply(Raw((RECORDED / f"{name}-tool.sse").read_bytes()), chunk_bytes=97)
    turn = api.run_turn(api.create_session(model_id))
    assert [(call["name"], call["input"]) for call in turn.of("agent.tool_call")] == [
        ("get_weather", {"city": "Paris"})
    ]
    assert turn.answer == "Done."
