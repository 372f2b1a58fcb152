# Generated from docs/openapi.json by `make openapi`. Do not edit.
# ruff: noqa: E501

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

Access: TypeAlias = Literal["read", "chat"]


AgentId: TypeAlias = str


class AnswerOut(TypedDict):
    call_id: str
    resumed: bool


class ApprovalIn(TypedDict):
    call_id: str
    approve: bool
    reason: NotRequired[str | None]


class ConfigText(TypedDict):
    toml: str


Content: TypeAlias = bytes


CredentialId: TypeAlias = str


class CredentialIn(TypedDict):
    name: str
    host: str
    header: str
    value: str


class CredentialPatch(TypedDict):
    value: str


DeliveryId: TypeAlias = str


DeliveryStatus: TypeAlias = Literal["pending", "delivered", "failed"]


Effort: TypeAlias = Literal["low", "medium", "high"]


class ErrorBody(TypedDict):
    type: str
    message: str
    details: dict[str, Any]
    request_id: str


class ErrorOut(TypedDict):
    error: ErrorBody


EventId: TypeAlias = str


FailureKind: TypeAlias = Literal[
    "model_error",
    "model_auth",
    "model_quota",
    "model_rejected",
    "context_overflow",
    "sandbox_error",
    "worker_lost",
    "wait_expired",
    "turn_too_long",
    "unknown_model",
    "invalid_output",
    "repeated_call",
]


FileId: TypeAlias = str


class FileRef(TypedDict):
    id: FileId
    filename: str
    mime_type: str
    size_bytes: int


class ForkIn(TypedDict):
    up_to_event_id: NotRequired[str | None]
    model_id: NotRequired[str | None]
    title: NotRequired[str | None]


class Health(TypedDict):
    status: str


IfRunning: TypeAlias = Literal["interrupt", "steer", "queue", "reject"]


KeyId: TypeAlias = str


McpServerId: TypeAlias = str


class McpServerIn(TypedDict):
    name: str
    url: str
    headers: NotRequired[dict[str, str]]


class McpServerPatch(TypedDict):
    headers: dict[str, str]
    url: NotRequired[str | None]


class Media(TypedDict):
    """
    An image or a PDF as the model is shown it. Its bytes are one of the session's objects.
    """

    name: str
    mime_type: str
    size_bytes: int


class Model(TypedDict):
    id: str
    context_window: int
    vision: bool
    pdf: bool
    tools: bool
    default: bool


Needs: TypeAlias = Literal["result", "approval"]


class NoteIn(TypedDict):
    content: str
    version: NotRequired[int | None]


class OutputFile(TypedDict):
    """
    A file that the agent delivered.
    """

    id: FileId
    filename: str
    mime_type: str
    size_bytes: int
    path: str


class PageMeta(TypedDict):
    next_cursor: str | None


class PageModel(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Model]
    meta: PageMeta


class PendingCall(TypedDict):
    call_id: str
    needs: Needs


ProjectId: TypeAlias = str


class ProjectIn(TypedDict):
    """
    What is left out keeps its value, or gets its default. Creating needs `name`.
    """

    name: NotRequired[str | None]
    max_running_turns: NotRequired[int | None]
    writes_per_minute: NotRequired[int | None]
    max_open_streams: NotRequired[int | None]
    allowed_models: NotRequired[list[str] | None]
    monthly_token_limit: NotRequired[int | None]
    monthly_token_limit_per_user: NotRequired[int | None]
    retention_days: NotRequired[int | None]
    outbound_allow: NotRequired[list[str] | None]
    allow_hosts: NotRequired[list[str] | None]
    disabled: NotRequired[bool | None]


RetryReason: TypeAlias = Literal["model_error", "worker_lost"]


class RunError(TypedDict):
    type: str
    message: str


RunId: TypeAlias = str


class SandboxSettings(TypedDict):
    allow_hosts: NotRequired[list[str]]
    credentials: NotRequired[list[str]]
    env: NotRequired[dict[str, str]]
    setup: NotRequired[str | None]
    keep_processes: NotRequired[bool]


ScheduleId: TypeAlias = str


class SchedulePatch(TypedDict):
    content: NotRequired[str | None]
    cron: NotRequired[str | None]
    timezone: NotRequired[str | None]
    paused: NotRequired[bool | None]


Scope: TypeAlias = Literal[
    "sessions:read",
    "sessions:write",
    "files:read",
    "files:write",
    "skills:read",
    "skills:write",
    "mcp_servers:read",
    "mcp_servers:write",
    "webhooks:read",
    "webhooks:write",
    "credentials:read",
    "credentials:write",
    "agents:read",
    "agents:write",
    "notes:read",
    "notes:write",
    "users:read",
    "users:write",
    "schedules:read",
    "schedules:write",
]


SessionId: TypeAlias = str


SkillId: TypeAlias = str


class SkillRef(TypedDict):
    id: SkillId
    name: str


Status: TypeAlias = Literal["IDLE", "RUNNING", "COMPLETE", "CANCELLED", "FAILED"]


StopReason: TypeAlias = Literal["end_turn", "max_output_tokens", "max_steps", "max_tokens", "refusal"]


Time: TypeAlias = str


class TokenIn(TypedDict):
    access: Access
    ttl_seconds: NotRequired[int | None]
    approve: NotRequired[bool]
    tools: NotRequired[list[str]]


class TokenOut(TypedDict):
    token: str
    expires_at: Time


class ToolResultIn(TypedDict):
    call_id: str
    content: str
    is_error: NotRequired[bool]
    files: NotRequired[list[str]]


class ToolSpec(TypedDict):
    """
    A tool that the client runs.
    """

    name: str
    description: str
    input_schema: NotRequired[dict[str, Any]]
    sub_agents: NotRequired[bool]


TurnId: TypeAlias = str


class UploadOut(TypedDict):
    id: FileId
    upload_url: str
    expires_at: Time


class Usage(TypedDict):
    input_tokens: int
    cached_input_tokens: int
    cache_write_input_tokens: int
    output_tokens: int
    cost_usd: float | None


class UsageRow(TypedDict):
    input_tokens: int
    cached_input_tokens: int
    cache_write_input_tokens: int
    output_tokens: int
    cost_usd: float | None
    date: str
    model_id: str
    turns: int


User: TypeAlias = str


class UserStatus(TypedDict):
    user: User
    erasing: bool


class UserUsage(TypedDict):
    input_tokens: int
    cached_input_tokens: int
    cache_write_input_tokens: int
    output_tokens: int
    cost_usd: float | None
    user: str
    turns: int


class WaitingCall(TypedDict):
    """
    A call that a turn waits on, with what a client needs to answer it.
    """

    call_id: str
    name: str
    input: Any
    needs: Needs


WarningCode: TypeAlias = Literal[
    "mcp_unavailable",
    "input_missing",
    "skill_missing",
    "file_not_delivered",
    "workspace_not_saved",
    "workspace_rolled_back",
    "text_withheld",
    "summary_failed",
    "no_answer",
    "tool_left_out",
    "input_not_shown",
    "setup_failed",
    "network_unavailable",
    "processes_ended",
]


WebhookEvent: TypeAlias = Literal["turn.completed", "turn.cancelled", "turn.failed", "turn.waiting"]


WebhookId: TypeAlias = str


class WebhookIn(TypedDict):
    url: str
    events: NotRequired[list[WebhookEvent] | None]


class WorkspacePart(TypedDict):
    name: str
    index_at: int | None


class ListSessionsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]
    title: NotRequired[str]
    user: NotRequired[str]
    external_id: NotRequired[str]
    agent_id: NotRequired[str]
    status: NotRequired[Status]
    waiting: NotRequired[bool]
    order: NotRequired[str]
    metadata: NotRequired[dict[str, str]]


class ListPendingMessagesQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListEventsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]
    order: NotRequired[str]
    turn_id: NotRequired[str]


class StreamEventsQuery(TypedDict):
    after: NotRequired[str]
    turn_id: NotRequired[str]
    token: NotRequired[str]


class ListModelsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


GetUsageQuery = TypedDict(
    "GetUsageQuery",
    {
        "from": NotRequired[str],
        "to": NotRequired[str],
        "user": NotRequired[str],
    },
)


class ListFilesQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]
    session_id: NotRequired[str]
    user: NotRequired[str]


class DownloadFileQuery(TypedDict):
    token: NotRequired[str]


class ListSkillsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListMcpServersQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListCredentialsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListWebhooksQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListDeliveriesQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListAgentsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListAgentVersionsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class RankUsersQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]
    month: NotRequired[str]


class ListNotesQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListSchedulesQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]
    user: NotRequired[str]


class ListRunsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListProjectsQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


class ListKeysQuery(TypedDict):
    limit: NotRequired[int]
    cursor: NotRequired[str]


GetProjectUsageQuery = TypedDict(
    "GetProjectUsageQuery",
    {
        "from": NotRequired[str],
        "to": NotRequired[str],
    },
)


ListUsageQuery = TypedDict(
    "ListUsageQuery",
    {
        "limit": NotRequired[int],
        "cursor": NotRequired[str],
        "from": NotRequired[str],
        "to": NotRequired[str],
    },
)


class Agent(TypedDict):
    model_id: str
    thinking_enabled: bool
    instruction: str | None
    mcp_servers: list[str]
    tools: list[ToolSpec]
    require_approval: list[str]
    reasoning_effort: Effort | None
    max_output_tokens: int | None
    output_schema: dict[str, Any] | None
    builtin_tools: list[str] | None
    sandbox: SandboxSettings | None
    skills: list[str]
    memory: bool
    id: AgentId
    name: str
    version: int
    created_at: Time
    updated_at: Time


class AgentIn(TypedDict):
    name: str
    model_id: str
    thinking_enabled: NotRequired[bool]
    instruction: NotRequired[str | None]
    mcp_servers: NotRequired[list[str]]
    tools: NotRequired[list[ToolSpec]]
    require_approval: NotRequired[list[str]]
    reasoning_effort: NotRequired[Effort | None]
    max_output_tokens: NotRequired[int | None]
    output_schema: NotRequired[dict[str, Any] | None]
    builtin_tools: NotRequired[list[str] | None]
    sandbox: NotRequired[SandboxSettings | None]
    skills: NotRequired[list[str]]
    memory: NotRequired[bool]


class AgentPatch(TypedDict):
    """
    Each setting that is given replaces the old one whole. Null resets it.
    """

    name: NotRequired[str]
    version: NotRequired[int | None]
    restore_version: NotRequired[int | None]
    model_id: NotRequired[str]
    thinking_enabled: NotRequired[bool]
    instruction: NotRequired[str | None]
    mcp_servers: NotRequired[list[str]]
    tools: NotRequired[list[ToolSpec]]
    require_approval: NotRequired[list[str]]
    reasoning_effort: NotRequired[Effort | None]
    max_output_tokens: NotRequired[int | None]
    output_schema: NotRequired[dict[str, Any] | None]
    builtin_tools: NotRequired[list[str] | None]
    sandbox: NotRequired[SandboxSettings | None]
    skills: NotRequired[list[str]]
    memory: NotRequired[bool]


class Attempt(TypedDict):
    at: Time
    status_code: NotRequired[int | None]
    error: NotRequired[str | None]


class Credential(TypedDict):
    id: CredentialId
    name: str
    host: str
    header: str
    created_at: Time
    updated_at: Time


class Delivery(TypedDict):
    id: DeliveryId
    event_id: EventId
    event_type: WebhookEvent
    session_id: SessionId
    status: DeliveryStatus
    attempts: list[Attempt]
    created_at: Time


class UserMessageEvent(TypedDict):
    content: str
    files: list[FileRef]
    skills: list[SkillRef]
    replaces: NotRequired[TurnId | None]
    type: Literal["user.message"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class UserSteerEvent(TypedDict):
    content: str
    files: list[FileRef]
    skills: list[SkillRef]
    type: Literal["user.steer"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class UserAnswerEvent(TypedDict):
    call_id: str
    approve: NotRequired[bool | None]
    reason: NotRequired[str | None]
    type: Literal["user.answer"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnStartedEvent(TypedDict):
    agent_version: int | None
    type: Literal["turn.started"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentStepEvent(TypedDict):
    model_id: str
    usage: Usage
    duration_ms: int
    first_token_ms: NotRequired[int | None]
    type: Literal["agent.step"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentThinkingDeltaEvent(TypedDict):
    event_id: EventId
    delta: str
    type: Literal["agent.thinking.delta"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentMessageDeltaEvent(TypedDict):
    event_id: EventId
    delta: str
    type: Literal["agent.message.delta"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentThinkingEvent(TypedDict):
    content: str
    type: Literal["agent.thinking"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentMessageEvent(TypedDict):
    content: str
    partial: bool
    type: Literal["agent.message"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentToolCallDeltaEvent(TypedDict):
    call_id: str
    name: str
    delta: str
    type: Literal["agent.tool_call.delta"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentToolOutputDeltaEvent(TypedDict):
    call_id: str
    delta: str
    type: Literal["agent.tool_output.delta"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentToolCallEvent(TypedDict):
    call_id: str
    name: str
    input: Any
    type: Literal["agent.tool_call"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentToolResultEvent(TypedDict):
    call_id: str
    content: str
    is_error: bool
    duration_ms: NotRequired[int | None]
    denied: NotRequired[bool]
    media: NotRequired[list[Media]]
    type: Literal["agent.tool_result"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class AgentFileEvent(TypedDict):
    file: OutputFile
    type: Literal["agent.file"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class ContextCompactedEvent(TypedDict):
    type: Literal["context.compacted"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnWarningEvent(TypedDict):
    code: WarningCode
    message: str
    type: Literal["turn.warning"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnRetryingEvent(TypedDict):
    reason: RetryReason
    attempt: int
    provider_status: NotRequired[int | None]
    retry_in_ms: NotRequired[int | None]
    type: Literal["turn.retrying"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnWaitingEvent(TypedDict):
    calls: list[PendingCall]
    type: Literal["turn.waiting"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class Failure(TypedDict):
    type: FailureKind
    message: str
    provider_status: NotRequired[int | None]


class File(TypedDict):
    id: FileId
    filename: str
    mime_type: str
    size_bytes: int
    session_id: NotRequired[SessionId | None]
    path: NotRequired[str | None]
    user: User | None
    created_at: Time


class FilePatch(TypedDict):
    user: User


class Key(TypedDict):
    id: KeyId
    name: NotRequired[str | None]
    scopes: list[Scope]
    created_at: Time
    key: NotRequired[str | None]


class KeyIn(TypedDict):
    name: NotRequired[str | None]
    scopes: NotRequired[list[Scope] | None]


class McpServer(TypedDict):
    id: McpServerId
    name: str
    url: str
    header_names: list[str]
    created_at: Time


class MessageIn(TypedDict):
    content: NotRequired[str]
    files: NotRequired[list[str]]
    skills: NotRequired[list[str]]
    max_steps: NotRequired[int | None]
    max_tokens: NotRequired[int | None]
    output_schema: NotRequired[dict[str, Any] | None]
    if_running: NotRequired[IfRunning | None]
    replaces: NotRequired[TurnId | None]


class Note(TypedDict):
    name: str
    content: str
    version: int
    created_at: Time
    updated_at: Time


class OwnProject(TypedDict):
    id: ProjectId
    name: str


class PageAgent(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Agent]
    meta: PageMeta


class PageCredential(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Credential]
    meta: PageMeta


class PageDelivery(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Delivery]
    meta: PageMeta


class PageFile(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[File]
    meta: PageMeta


class PageKey(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Key]
    meta: PageMeta


class PageMcpServer(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[McpServer]
    meta: PageMeta


class PageNote(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Note]
    meta: PageMeta


class PageUserUsage(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[UserUsage]
    meta: PageMeta


class PendingMessage(TypedDict):
    """
    A message that was sent during a turn, and has not been taken up.
    """

    id: EventId
    if_running: IfRunning
    content: str
    files: list[FileRef]
    skills: list[SkillRef]
    replaces: NotRequired[TurnId | None]
    created_at: Time


class Project(TypedDict):
    id: ProjectId
    name: str
    max_running_turns: int
    writes_per_minute: int
    max_open_streams: int
    allowed_models: NotRequired[list[str] | None]
    monthly_token_limit: NotRequired[int | None]
    monthly_token_limit_per_user: NotRequired[int | None]
    retention_days: NotRequired[int | None]
    outbound_allow: list[str]
    allow_hosts: list[str]
    disabled: bool
    created_at: Time


class ProjectUsage(TypedDict):
    project_id: ProjectId
    name: str
    usage: list[UsageRow]


class Run(TypedDict):
    id: RunId
    scheduled_for: Time | None
    session_id: SessionId | None
    error: RunError | None
    created_at: Time


class Schedule(TypedDict):
    id: ScheduleId
    agent_id: AgentId | None
    session_id: SessionId | None
    user: User | None
    content: str
    cron: str
    timezone: str
    paused: bool
    next_run_at: Time | None
    created_at: Time
    updated_at: Time


class ScheduleIn(TypedDict):
    agent_id: NotRequired[str | None]
    session_id: NotRequired[str | None]
    user: NotRequired[User | None]
    content: str
    cron: str
    timezone: NotRequired[str | None]
    paused: NotRequired[bool]


class Session(TypedDict):
    model_id: str
    thinking_enabled: bool
    instruction: str | None
    mcp_servers: list[str]
    tools: list[ToolSpec]
    require_approval: list[str]
    reasoning_effort: Effort | None
    max_output_tokens: int | None
    output_schema: dict[str, Any] | None
    builtin_tools: list[str] | None
    sandbox: SandboxSettings | None
    skills: list[str]
    memory: bool
    id: SessionId
    status: Status
    agent_id: AgentId | None
    agent_version: int | None
    user: User | None
    external_id: str | None
    metadata: dict[str, str]
    title: str | None
    forked_from: SessionId | None
    pending_calls: list[WaitingCall]
    created_at: Time
    updated_at: Time


class SessionIn(TypedDict):
    """
    It needs `model_id` or `agent_id`. Settings that are given beside an agent override its own.
    """

    model_id: NotRequired[str]
    thinking_enabled: NotRequired[bool]
    instruction: NotRequired[str | None]
    mcp_servers: NotRequired[list[str]]
    tools: NotRequired[list[ToolSpec]]
    require_approval: NotRequired[list[str]]
    reasoning_effort: NotRequired[Effort | None]
    max_output_tokens: NotRequired[int | None]
    output_schema: NotRequired[dict[str, Any] | None]
    builtin_tools: NotRequired[list[str] | None]
    sandbox: NotRequired[SandboxSettings | None]
    skills: NotRequired[list[str]]
    memory: NotRequired[bool]
    metadata: NotRequired[dict[str, str]]
    user: NotRequired[User | None]
    external_id: NotRequired[str | None]
    agent_id: NotRequired[str | None]
    agent_version: NotRequired[int | None]


class SessionPatch(TypedDict):
    metadata: NotRequired[dict[str, str | None]]
    title: NotRequired[str]
    user: NotRequired[User]


class Skill(TypedDict):
    id: SkillId
    name: str
    description: str
    created_at: Time


class UploadForm(TypedDict):
    file: bytes
    user: NotRequired[User]


class UploadIn(TypedDict):
    filename: str
    size_bytes: int
    user: NotRequired[User | None]


class UsageOut(TypedDict):
    items: list[UsageRow]


class Webhook(TypedDict):
    id: WebhookId
    url: str
    events: list[WebhookEvent]
    created_at: Time
    secret: NotRequired[str | None]


class Workspace(TypedDict):
    format: str | None
    parts: list[WorkspacePart]


class TurnCompletedEvent(TypedDict):
    usage: Usage
    stop_reason: StopReason
    output: NotRequired[Any]
    next_turn_id: NotRequired[TurnId | None]
    withdrawn: NotRequired[list[PendingMessage]]
    type: Literal["turn.completed"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnCancelledEvent(TypedDict):
    usage: NotRequired[Usage | None]
    next_turn_id: NotRequired[TurnId | None]
    withdrawn: NotRequired[list[PendingMessage]]
    type: Literal["turn.cancelled"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


class TurnFailedEvent(TypedDict):
    usage: Usage
    error: Failure
    next_turn_id: NotRequired[TurnId | None]
    withdrawn: NotRequired[list[PendingMessage]]
    type: Literal["turn.failed"]
    id: EventId
    turn_id: TurnId
    created_at: Time
    parent_call_id: NotRequired[str]


Event: TypeAlias = (
    UserMessageEvent
    | UserSteerEvent
    | UserAnswerEvent
    | TurnStartedEvent
    | AgentStepEvent
    | AgentThinkingDeltaEvent
    | AgentMessageDeltaEvent
    | AgentThinkingEvent
    | AgentMessageEvent
    | AgentToolCallDeltaEvent
    | AgentToolOutputDeltaEvent
    | AgentToolCallEvent
    | AgentToolResultEvent
    | AgentFileEvent
    | ContextCompactedEvent
    | TurnWarningEvent
    | TurnRetryingEvent
    | TurnWaitingEvent
    | TurnCompletedEvent
    | TurnCancelledEvent
    | TurnFailedEvent
)


class OwnKey(TypedDict):
    id: KeyId
    name: NotRequired[str | None]
    scopes: list[Scope]
    project: OwnProject


class PageEvent(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Event]
    meta: PageMeta


class PagePendingMessage(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[PendingMessage]
    meta: PageMeta


class PageProject(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Project]
    meta: PageMeta


class PageProjectUsage(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[ProjectUsage]
    meta: PageMeta


class PageRun(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Run]
    meta: PageMeta


class PageSchedule(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Schedule]
    meta: PageMeta


class PageSession(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Session]
    meta: PageMeta


class PageSkill(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Skill]
    meta: PageMeta


class PageWebhook(TypedDict):
    """
    The shape of a list, for the document. `Paging` writes it.
    """

    items: list[Webhook]
    meta: PageMeta
