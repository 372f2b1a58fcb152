# Generated from docs/openapi.json by `make openapi`. Do not edit.

from typing import Any, Unpack

from . import types
from .stream import Stream
from .transport import Client, Request


class Myelin(Client):
    """A method for each operation of the API. Ids are positional, and the body or the query is keywords."""

    def list_sessions(self, /, **fields: Unpack[types.ListSessionsQuery]) -> types.PageSession:
        """List sessions."""
        return self._transport.send(Request("GET", "/v1/sessions", "always", [], query=fields)).json()

    def create_session(
        self, /, *, idempotency_key: str | None = None, **fields: Unpack[types.SessionIn]
    ) -> types.Session:
        """Create a session."""
        return self._transport.send(
            Request("POST", "/v1/sessions", "with_key", [], key=idempotency_key, json=fields)
        ).json()

    def get_session(self, session_id: str, /) -> types.Session:
        """Get a session."""
        return self._transport.send(Request("GET", "/v1/sessions/{session_id}", "always", [session_id])).json()

    def delete_session(self, session_id: str, /) -> None:
        """Delete a session."""
        self._transport.send(Request("DELETE", "/v1/sessions/{session_id}", "never", [session_id]))

    def update_session(self, session_id: str, /, **fields: Unpack[types.SessionPatch]) -> types.Session:
        """Update a session's metadata or title, or give it a user."""
        return self._transport.send(
            Request("PATCH", "/v1/sessions/{session_id}", "never", [session_id], json=fields)
        ).json()

    def send_message(
        self, session_id: str, /, *, idempotency_key: str | None = None, **fields: Unpack[types.MessageIn]
    ) -> types.Event | types.PendingMessage:
        """Send a message."""
        return self._transport.send(
            Request(
                "POST", "/v1/sessions/{session_id}/messages", "with_key", [session_id], key=idempotency_key, json=fields
            )
        ).json()

    def cancel_turn(self, session_id: str, /) -> types.Session:
        """Cancel the running turn."""
        return self._transport.send(Request("POST", "/v1/sessions/{session_id}/cancel", "always", [session_id])).json()

    def list_pending_messages(
        self, session_id: str, /, **fields: Unpack[types.ListPendingMessagesQuery]
    ) -> types.PagePendingMessage:
        """List a session's pending messages."""
        return self._transport.send(
            Request("GET", "/v1/sessions/{session_id}/pending_messages", "always", [session_id], query=fields)
        ).json()

    def take_back_message(self, session_id: str, message_id: str, /) -> None:
        """Take a pending message back."""
        self._transport.send(
            Request(
                "DELETE", "/v1/sessions/{session_id}/pending_messages/{message_id}", "never", [session_id, message_id]
            )
        )

    def get_workspace(self, session_id: str, /) -> types.Workspace:
        """List the parts of a session's workspace."""
        return self._transport.send(
            Request("GET", "/v1/sessions/{session_id}/workspace", "always", [session_id])
        ).json()

    def download_workspace_part(self, session_id: str, name: str, /) -> bytes:
        """Download a part of a session's workspace."""
        return self._transport.send(
            Request("GET", "/v1/sessions/{session_id}/workspace/{name}", "always", [session_id, name])
        ).content

    def download_media(self, session_id: str, name: str, /) -> bytes:
        """Download an image or a PDF that a tool showed the model."""
        return self._transport.send(
            Request("GET", "/v1/sessions/{session_id}/media/{name}", "always", [session_id, name])
        ).content

    def fork_session(self, session_id: str, /, **fields: Unpack[types.ForkIn]) -> types.Session:
        """Fork a session."""
        return self._transport.send(
            Request("POST", "/v1/sessions/{session_id}/fork", "never", [session_id], json=fields)
        ).json()

    def post_tool_result(self, session_id: str, /, **fields: Unpack[types.ToolResultIn]) -> types.AnswerOut:
        """Give the result of a tool that the client ran."""
        return self._transport.send(
            Request("POST", "/v1/sessions/{session_id}/tool_results", "always", [session_id], json=fields)
        ).json()

    def post_approval(self, session_id: str, /, **fields: Unpack[types.ApprovalIn]) -> types.AnswerOut:
        """Approve or deny a call."""
        return self._transport.send(
            Request("POST", "/v1/sessions/{session_id}/approvals", "always", [session_id], json=fields)
        ).json()

    def create_token(self, session_id: str, /, **fields: Unpack[types.TokenIn]) -> types.TokenOut:
        """Create a token for one session."""
        return self._transport.send(
            Request("POST", "/v1/sessions/{session_id}/tokens", "never", [session_id], json=fields)
        ).json()

    def stream_message(
        self, session_id: str, /, *, idempotency_key: str | None = None, **fields: Unpack[types.MessageIn]
    ) -> Stream:
        """Send a message and stream its turn."""
        return Stream(
            self._transport,
            Request(
                "POST",
                "/v1/sessions/{session_id}/messages/stream",
                "with_key",
                [session_id],
                key=idempotency_key,
                json=fields,
            ),
        )

    def stream_tool_result(self, session_id: str, /, **fields: Unpack[types.ToolResultIn]) -> Stream:
        """Give a tool's result and stream the rest of the turn."""
        return Stream(
            self._transport,
            Request("POST", "/v1/sessions/{session_id}/tool_results/stream", "always", [session_id], json=fields),
        )

    def stream_approval(self, session_id: str, /, **fields: Unpack[types.ApprovalIn]) -> Stream:
        """Approve or deny a call and stream the rest of the turn."""
        return Stream(
            self._transport,
            Request("POST", "/v1/sessions/{session_id}/approvals/stream", "always", [session_id], json=fields),
        )

    def list_events(self, session_id: str, /, **fields: Unpack[types.ListEventsQuery]) -> types.PageEvent:
        """List a session's events."""
        return self._transport.send(
            Request("GET", "/v1/sessions/{session_id}/events", "always", [session_id], query=fields)
        ).json()

    def stream_events(self, session_id: str, /, **fields: Unpack[types.StreamEventsQuery]) -> Stream:
        """Stream a session's events."""
        return Stream(
            self._transport,
            Request("GET", "/v1/sessions/{session_id}/events/stream", "always", [session_id], query=fields),
        )

    def get_health(self, /) -> types.Health:
        """Check that the API answers."""
        return self._transport.send(Request("GET", "/v1/health", "always", [])).json()

    def get_openapi(self, /) -> Any:
        """Get this document."""
        return self._transport.send(Request("GET", "/v1/openapi.json", "always", [])).json()

    def get_key(self, /) -> types.OwnKey:
        """Get the key that makes this request."""
        return self._transport.send(Request("GET", "/v1/key", "always", [])).json()

    def list_models(self, /, **fields: Unpack[types.ListModelsQuery]) -> types.PageModel:
        """List the models that this project may use."""
        return self._transport.send(Request("GET", "/v1/models", "always", [], query=fields)).json()

    def get_usage(self, /, **fields: Unpack[types.GetUsageQuery]) -> types.UsageOut:
        """Get the project's usage."""
        return self._transport.send(Request("GET", "/v1/usage", "always", [], query=fields)).json()

    def list_files(self, /, **fields: Unpack[types.ListFilesQuery]) -> types.PageFile:
        """List files."""
        return self._transport.send(Request("GET", "/v1/files", "always", [], query=fields)).json()

    def upload_file(self, filename: str, /, **fields: Unpack[types.UploadForm]) -> types.File:
        """Upload a file."""
        return self._transport.send(Request("POST", "/v1/files", "never", [], filename=filename, form=fields)).json()

    def get_file(self, file_id: str, /) -> types.File:
        """Get a file's details."""
        return self._transport.send(Request("GET", "/v1/files/{file_id}", "always", [file_id])).json()

    def delete_file(self, file_id: str, /) -> None:
        """Delete a file."""
        self._transport.send(Request("DELETE", "/v1/files/{file_id}", "never", [file_id]))

    def update_file(self, file_id: str, /, **fields: Unpack[types.FilePatch]) -> types.File:
        """Give a file a user."""
        return self._transport.send(Request("PATCH", "/v1/files/{file_id}", "never", [file_id], json=fields)).json()

    def download_file(self, file_id: str, /, **fields: Unpack[types.DownloadFileQuery]) -> bytes:
        """Download a file."""
        return self._transport.send(
            Request("GET", "/v1/files/{file_id}/content", "always", [file_id], query=fields)
        ).content

    def begin_upload(self, /, **fields: Unpack[types.UploadIn]) -> types.UploadOut:
        """Begin a large upload."""
        return self._transport.send(Request("POST", "/v1/files/uploads", "never", [], json=fields)).json()

    def complete_upload(self, file_id: str, /) -> types.File:
        """Complete a large upload."""
        return self._transport.send(Request("POST", "/v1/files/{file_id}/complete", "never", [file_id])).json()

    def list_skills(self, /, **fields: Unpack[types.ListSkillsQuery]) -> types.PageSkill:
        """List skills."""
        return self._transport.send(Request("GET", "/v1/skills", "always", [], query=fields)).json()

    def create_skill(self, filename: str, /, **fields: Unpack[types.UploadForm]) -> types.Skill:
        """Upload a skill."""
        return self._transport.send(Request("POST", "/v1/skills", "never", [], filename=filename, form=fields)).json()

    def get_skill(self, skill_id: str, /) -> types.Skill:
        """Get a skill."""
        return self._transport.send(Request("GET", "/v1/skills/{skill_id}", "always", [skill_id])).json()

    def delete_skill(self, skill_id: str, /) -> None:
        """Delete a skill."""
        self._transport.send(Request("DELETE", "/v1/skills/{skill_id}", "never", [skill_id]))

    def list_mcp_servers(self, /, **fields: Unpack[types.ListMcpServersQuery]) -> types.PageMcpServer:
        """List MCP servers."""
        return self._transport.send(Request("GET", "/v1/mcp_servers", "always", [], query=fields)).json()

    def create_mcp_server(self, /, **fields: Unpack[types.McpServerIn]) -> types.McpServer:
        """Register an MCP server."""
        return self._transport.send(Request("POST", "/v1/mcp_servers", "never", [], json=fields)).json()

    def get_mcp_server(self, mcp_server_id: str, /) -> types.McpServer:
        """Get an MCP server."""
        return self._transport.send(Request("GET", "/v1/mcp_servers/{mcp_server_id}", "always", [mcp_server_id])).json()

    def delete_mcp_server(self, mcp_server_id: str, /) -> None:
        """Delete an MCP server."""
        self._transport.send(Request("DELETE", "/v1/mcp_servers/{mcp_server_id}", "never", [mcp_server_id]))

    def update_mcp_server(self, mcp_server_id: str, /, **fields: Unpack[types.McpServerPatch]) -> types.McpServer:
        """Change an MCP server's headers, and perhaps its URL."""
        return self._transport.send(
            Request("PATCH", "/v1/mcp_servers/{mcp_server_id}", "never", [mcp_server_id], json=fields)
        ).json()

    def list_credentials(self, /, **fields: Unpack[types.ListCredentialsQuery]) -> types.PageCredential:
        """List credentials."""
        return self._transport.send(Request("GET", "/v1/credentials", "always", [], query=fields)).json()

    def create_credential(self, /, **fields: Unpack[types.CredentialIn]) -> types.Credential:
        """Create a credential."""
        return self._transport.send(Request("POST", "/v1/credentials", "never", [], json=fields)).json()

    def get_credential(self, credential_id: str, /) -> types.Credential:
        """Get a credential."""
        return self._transport.send(Request("GET", "/v1/credentials/{credential_id}", "always", [credential_id])).json()

    def delete_credential(self, credential_id: str, /) -> None:
        """Delete a credential."""
        self._transport.send(Request("DELETE", "/v1/credentials/{credential_id}", "never", [credential_id]))

    def update_credential(self, credential_id: str, /, **fields: Unpack[types.CredentialPatch]) -> types.Credential:
        """Change a credential's value."""
        return self._transport.send(
            Request("PATCH", "/v1/credentials/{credential_id}", "never", [credential_id], json=fields)
        ).json()

    def list_webhooks(self, /, **fields: Unpack[types.ListWebhooksQuery]) -> types.PageWebhook:
        """List webhooks."""
        return self._transport.send(Request("GET", "/v1/webhooks", "always", [], query=fields)).json()

    def create_webhook(self, /, **fields: Unpack[types.WebhookIn]) -> types.Webhook:
        """Create a webhook."""
        return self._transport.send(Request("POST", "/v1/webhooks", "never", [], json=fields)).json()

    def get_webhook(self, webhook_id: str, /) -> types.Webhook:
        """Get a webhook."""
        return self._transport.send(Request("GET", "/v1/webhooks/{webhook_id}", "always", [webhook_id])).json()

    def delete_webhook(self, webhook_id: str, /) -> None:
        """Delete a webhook."""
        self._transport.send(Request("DELETE", "/v1/webhooks/{webhook_id}", "never", [webhook_id]))

    def list_deliveries(self, webhook_id: str, /, **fields: Unpack[types.ListDeliveriesQuery]) -> types.PageDelivery:
        """List a webhook's deliveries."""
        return self._transport.send(
            Request("GET", "/v1/webhooks/{webhook_id}/deliveries", "always", [webhook_id], query=fields)
        ).json()

    def list_agents(self, /, **fields: Unpack[types.ListAgentsQuery]) -> types.PageAgent:
        """List agents."""
        return self._transport.send(Request("GET", "/v1/agents", "always", [], query=fields)).json()

    def create_agent(self, /, **fields: Unpack[types.AgentIn]) -> types.Agent:
        """Create an agent."""
        return self._transport.send(Request("POST", "/v1/agents", "never", [], json=fields)).json()

    def get_agent(self, agent_id: str, /) -> types.Agent:
        """Get an agent."""
        return self._transport.send(Request("GET", "/v1/agents/{agent_id}", "always", [agent_id])).json()

    def delete_agent(self, agent_id: str, /) -> None:
        """Delete an agent."""
        self._transport.send(Request("DELETE", "/v1/agents/{agent_id}", "never", [agent_id]))

    def update_agent(self, agent_id: str, /, **fields: Unpack[types.AgentPatch]) -> types.Agent:
        """Make an agent's next version."""
        return self._transport.send(Request("PATCH", "/v1/agents/{agent_id}", "never", [agent_id], json=fields)).json()

    def list_agent_versions(self, agent_id: str, /, **fields: Unpack[types.ListAgentVersionsQuery]) -> types.PageAgent:
        """List an agent's versions."""
        return self._transport.send(
            Request("GET", "/v1/agents/{agent_id}/versions", "always", [agent_id], query=fields)
        ).json()

    def get_agent_version(self, agent_id: str, version: int, /) -> types.Agent:
        """Get a version of an agent."""
        return self._transport.send(
            Request("GET", "/v1/agents/{agent_id}/versions/{version}", "always", [agent_id, version])
        ).json()

    def rank_users(self, /, **fields: Unpack[types.RankUsersQuery]) -> types.PageUserUsage:
        """Rank a month's users."""
        return self._transport.send(Request("GET", "/v1/usage/users", "always", [], query=fields)).json()

    def get_user(self, user: str, /) -> types.UserStatus:
        """See whether a user is being erased."""
        return self._transport.send(Request("GET", "/v1/users/{user}", "always", [user])).json()

    def erase_user(self, user: str, /) -> types.UserStatus:
        """Erase a user."""
        return self._transport.send(Request("DELETE", "/v1/users/{user}", "never", [user])).json()

    def list_notes(self, user: str, /, **fields: Unpack[types.ListNotesQuery]) -> types.PageNote:
        """List a user's notes."""
        return self._transport.send(Request("GET", "/v1/users/{user}/notes", "always", [user], query=fields)).json()

    def get_note(self, user: str, name: str, /) -> types.Note:
        """Get a note."""
        return self._transport.send(Request("GET", "/v1/users/{user}/notes/{name}", "always", [user, name])).json()

    def put_note(self, user: str, name: str, /, **fields: Unpack[types.NoteIn]) -> types.Note:
        """Write a note."""
        return self._transport.send(
            Request("PUT", "/v1/users/{user}/notes/{name}", "never", [user, name], json=fields)
        ).json()

    def delete_note(self, user: str, name: str, /) -> None:
        """Delete a note."""
        self._transport.send(Request("DELETE", "/v1/users/{user}/notes/{name}", "never", [user, name]))

    def list_schedules(self, /, **fields: Unpack[types.ListSchedulesQuery]) -> types.PageSchedule:
        """List schedules."""
        return self._transport.send(Request("GET", "/v1/schedules", "always", [], query=fields)).json()

    def create_schedule(self, /, **fields: Unpack[types.ScheduleIn]) -> types.Schedule:
        """Create a schedule."""
        return self._transport.send(Request("POST", "/v1/schedules", "never", [], json=fields)).json()

    def get_schedule(self, schedule_id: str, /) -> types.Schedule:
        """Get a schedule."""
        return self._transport.send(Request("GET", "/v1/schedules/{schedule_id}", "always", [schedule_id])).json()

    def delete_schedule(self, schedule_id: str, /) -> None:
        """Delete a schedule."""
        self._transport.send(Request("DELETE", "/v1/schedules/{schedule_id}", "never", [schedule_id]))

    def update_schedule(self, schedule_id: str, /, **fields: Unpack[types.SchedulePatch]) -> types.Schedule:
        """Change, pause or resume a schedule."""
        return self._transport.send(
            Request("PATCH", "/v1/schedules/{schedule_id}", "never", [schedule_id], json=fields)
        ).json()

    def list_runs(self, schedule_id: str, /, **fields: Unpack[types.ListRunsQuery]) -> types.PageRun:
        """List a schedule's runs."""
        return self._transport.send(
            Request("GET", "/v1/schedules/{schedule_id}/runs", "always", [schedule_id], query=fields)
        ).json()

    def run_schedule(self, schedule_id: str, /, *, idempotency_key: str | None = None) -> types.Run:
        """Fire a schedule now."""
        return self._transport.send(
            Request("POST", "/v1/schedules/{schedule_id}/runs", "with_key", [schedule_id], key=idempotency_key)
        ).json()

    def list_projects(self, /, **fields: Unpack[types.ListProjectsQuery]) -> types.PageProject:
        """List projects."""
        return self._transport.send(Request("GET", "/v1/admin/projects", "always", [], query=fields)).json()

    def create_project(self, /, **fields: Unpack[types.ProjectIn]) -> types.Project:
        """Create a project."""
        return self._transport.send(Request("POST", "/v1/admin/projects", "never", [], json=fields)).json()

    def get_project(self, project_id: str, /) -> types.Project:
        """Get a project."""
        return self._transport.send(Request("GET", "/v1/admin/projects/{project_id}", "always", [project_id])).json()

    def update_project(self, project_id: str, /, **fields: Unpack[types.ProjectIn]) -> types.Project:
        """Update a project."""
        return self._transport.send(
            Request("PATCH", "/v1/admin/projects/{project_id}", "never", [project_id], json=fields)
        ).json()

    def list_keys(self, project_id: str, /, **fields: Unpack[types.ListKeysQuery]) -> types.PageKey:
        """List a project's keys."""
        return self._transport.send(
            Request("GET", "/v1/admin/projects/{project_id}/keys", "always", [project_id], query=fields)
        ).json()

    def create_key(self, project_id: str, /, **fields: Unpack[types.KeyIn]) -> types.Key:
        """Create a key."""
        return self._transport.send(
            Request("POST", "/v1/admin/projects/{project_id}/keys", "never", [project_id], json=fields)
        ).json()

    def delete_key(self, project_id: str, key_id: str, /) -> None:
        """Delete a key."""
        self._transport.send(
            Request("DELETE", "/v1/admin/projects/{project_id}/keys/{key_id}", "never", [project_id, key_id])
        )

    def get_project_usage(self, project_id: str, /, **fields: Unpack[types.GetProjectUsageQuery]) -> types.UsageOut:
        """Get a project's usage."""
        return self._transport.send(
            Request("GET", "/v1/admin/projects/{project_id}/usage", "always", [project_id], query=fields)
        ).json()

    def list_usage(self, /, **fields: Unpack[types.ListUsageQuery]) -> types.PageProjectUsage:
        """List every project's usage."""
        return self._transport.send(Request("GET", "/v1/admin/usage", "always", [], query=fields)).json()

    def get_config(self, /) -> types.ConfigText:
        """Get the configuration that was pushed."""
        return self._transport.send(Request("GET", "/v1/admin/config", "always", [])).json()

    def put_config(self, /, **fields: Unpack[types.ConfigText]) -> types.ConfigText:
        """Replace the configuration."""
        return self._transport.send(Request("PUT", "/v1/admin/config", "never", [], json=fields)).json()
