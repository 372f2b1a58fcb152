"""What sets each provider apart, as its documentation, its SDK and its error messages have it.

The model `PROVIDERS[name]` is answered by `PERSONALITIES[name]`: `provider_rules` refuses what that provider
refuses, and `manners` gives a scripted reply, or `overflow()`, that provider's form.
"""

from dataclasses import dataclass, replace
from typing import Literal

from harness import envelopes
from harness import schema_rules as schemas
from harness.config import PROVIDERS
from harness.prompt import Request
from harness.replies import HttpError
from harness.wire import ChatStyle

type Names = frozenset[str]


def _names(words: str) -> Names:
    return frozenset(words.split())


@dataclass(frozen=True)
class Personality:
    overflow: str
    """Its words for a prompt that is too long."""
    overflow_code: str = "invalid_request_error"
    envelope: envelopes.Envelope = envelopes.openai
    path: str = "/chat/completions"
    style: ChatStyle = ChatStyle()
    call_ids: Literal["any", "nine characters", "numbered"] = "any"
    """Those that it makes. One that makes them of nine characters takes no others."""

    fields: Names | None = None
    """All that a request may have. With None, unknown fields are ignored, in messages too."""
    refused_fields: Names = frozenset()
    assistant_fields: Names = frozenset()
    """Those that its own messages may have besides the standard ones."""
    parts: Names = _names("text image_url")
    """The types of content that it takes on Chat Completions."""
    user_may_follow_tool: bool = True
    calls_need_reasoning: bool = False
    schema_with_tools: bool = True
    """Whether a `response_format` may come with tools."""
    max_tools: int | None = None
    max_images: int | None = None
    tool_schemas: tuple[schemas.SchemaRule, ...] = ()
    output_schemas: tuple[schemas.SchemaRule, ...] = ()
    is_claude: bool = False
    """Claude's limits on images hold wherever it is served."""

    @property
    def sees(self) -> bool:
        return self.max_images != 0

    @property
    def overflow_error(self) -> HttpError:
        return HttpError(400, self.overflow, self.overflow_code)


_COMMON = _names("model messages stream tools tool_choice max_tokens temperature top_p stop response_format")

_OPENAI = Personality(
    "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "context_length_exceeded",
    path="/responses",
    fields=_names(
        "model input instructions stream store include tools tool_choice parallel_tool_calls max_output_tokens "
        "reasoning text prompt_cache_key prompt_cache_retention metadata service_tier safety_identifier truncation "
        "temperature top_p user"
    ),
    max_tools=128,
    max_images=500,
    tool_schemas=(schemas.arrays_have_items, schemas.no_choice_at_the_top),
    output_schemas=(schemas.arrays_have_items, schemas.no_choice_at_the_top),
)
_ANTHROPIC = Personality(
    "prompt is too long: 1000417 tokens > 1000000 maximum",
    envelope=envelopes.anthropic,
    path="/messages",
    fields=_names(
        "model messages system stream max_tokens tools tool_choice thinking output_config cache_control metadata "
        "service_tier stop_sequences"
    ),
    max_images=100,
    tool_schemas=(schemas.no_choice_at_the_top,),
    output_schemas=(schemas.objects_are_closed, schemas.no_bounds, schemas.no_one_of),
    is_claude=True,
)

PERSONALITIES = {
    "openai": _OPENAI,
    "azure": replace(_OPENAI, max_images=50),
    "anthropic": _ANTHROPIC,
    "bedrock": replace(_ANTHROPIC, overflow="Input is too long for requested model."),
    "gemini": Personality(
        "The input token count (1048931) exceeds the maximum number of tokens allowed (1048576).",
        envelope=envelopes.gemini,
        style=ChatStyle(reasoning=None, calls="signed"),
        fields=_COMMON | _names("stream_options max_completion_tokens reasoning_effort extra_body n"),
        tool_schemas=(schemas.references_stand_alone, schemas.arrays_have_items),
    ),
    "openrouter": Personality(
        _ANTHROPIC.overflow,
        envelope=envelopes.openrouter,
        style=ChatStyle(reasoning="reasoning_details", usage="always", greeting=": OPENROUTER PROCESSING\n\n"),
        parts=_names("text image_url file"),
        max_images=100,
        tool_schemas=_ANTHROPIC.tool_schemas,
        is_claude=True,
    ),
    "deepseek": Personality(
        "This model's maximum context length is 1048576 tokens. However, you requested 1050012 tokens.",
        style=ChatStyle(greeting=": keep-alive\n\n"),
        calls_need_reasoning=True,
        max_tools=128,
    ),
    "mistral": Personality(
        "Prompt contains 131544 tokens and 0 draft tokens, too large for model with 131072 maximum context length",
        envelope=envelopes.mistral,
        style=ChatStyle(reasoning="parts", calls="whole", usage="always"),
        call_ids="nine characters",
        fields=_COMMON | _names("parallel_tool_calls reasoning_effort prompt_mode prompt_cache_key random_seed n"),
        assistant_fields=_names("prefix"),
        parts=_names("text image_url document_url thinking"),
        user_may_follow_tool=False,
        max_tools=128,
        max_images=8,
    ),
    # Its model here does not reason, and so takes none of the fields for that.
    "groq": Personality(
        "Please reduce the length of the messages or completion.",
        "context_length_exceeded",
        style=ChatStyle(reasoning=None, calls="whole", usage="x_groq"),
        fields=_COMMON | _names("max_completion_tokens parallel_tool_calls seed service_tier user n"),
        assistant_fields=_names("reasoning"),
        schema_with_tools=False,
        max_tools=128,
        max_images=5,
    ),
    "xai": Personality(
        "This model's maximum prompt length is 256000 but the request contains 256731 tokens.",
        envelope=envelopes.xai,
        style=ChatStyle(calls="whole"),
        refused_fields=_names("reasoning_effort stop presence_penalty frequency_penalty"),
        max_tools=200,
    ),
    "kimi": Personality(
        "Invalid request: Your request exceeded model token limit: 262144",
        call_ids="numbered",
        calls_need_reasoning=True,
        max_tools=128,
        tool_schemas=(schemas.references_stay_in_defs,),
    ),
    "vllm": Personality(
        "This model's maximum context length is 32768 tokens. However, your request has 33102 input tokens.",
        "BadRequestError",
        envelope=envelopes.numbered,
        style=ChatStyle(reasoning="reasoning"),
        max_images=0,
    ),
    "ollama": Personality(
        "the input length exceeds the context length",
        style=ChatStyle(reasoning="reasoning", calls="whole"),
        max_images=0,
    ),
    "llama.cpp": Personality(
        "request (33102 tokens) exceeds the available context size (32768 tokens), try increasing it",
        "exceed_context_size_error",
        envelope=envelopes.numbered,
        max_images=0,
    ),
    # Whatever any other refuses. They disagree on the name of the maximum, so it takes both.
    "plain": Personality(
        "This model's maximum context length is 32768 tokens.",
        style=ChatStyle(usage="always"),
        call_ids="nine characters",
        fields=_COMMON | _names("max_completion_tokens"),
        user_may_follow_tool=False,
        schema_with_tools=False,
        max_tools=128,
        max_images=0,
        tool_schemas=(
            schemas.arrays_have_items,
            schemas.no_choice_at_the_top,
            schemas.references_stand_alone,
            schemas.references_stay_in_defs,
        ),
    ),
}

_BY_MODEL = {model_id: PERSONALITIES[name] for name, model_id in PROVIDERS.items()}


def personality_of(request: Request) -> Personality | None:
    """None for the suite's other models, which keep only the rules of their wire format."""
    return _BY_MODEL.get(request.model_id)
