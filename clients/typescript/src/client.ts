// Generated from docs/openapi.json by `make openapi`. Do not edit.

import type * as types from "../types.js";
import { Stream } from "./stream.js";
import { Client, request, type KeyedOptions, type Options, type Upload } from "./transport.js";

/** A method for each operation of the API. Ids come first, then the body or the query. */
export class Myelin extends Client {
  /** List sessions. */
  listSessions(query: types.ListSessionsQuery = {}, options?: Options): Promise<types.PageSession> {
    return this.transport.json(request("GET", "/v1/sessions", "always", [], { ...options, query }));
  }

  /** Create a session. */
  createSession(json: types.SessionIn, options?: KeyedOptions): Promise<types.Session> {
    return this.transport.json(request("POST", "/v1/sessions", "with_key", [], { ...options, json }));
  }

  /** Get a session. */
  getSession(sessionId: string, options?: Options): Promise<types.Session> {
    return this.transport.json(request("GET", "/v1/sessions/{session_id}", "always", [sessionId], { ...options }));
  }

  /** Delete a session. */
  deleteSession(sessionId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/sessions/{session_id}", "never", [sessionId], { ...options }));
  }

  /** Update a session's metadata or title, or give it a user. */
  updateSession(sessionId: string, json: types.SessionPatch, options?: Options): Promise<types.Session> {
    return this.transport.json(request("PATCH", "/v1/sessions/{session_id}", "never", [sessionId], { ...options, json }));
  }

  /** Send a message. */
  sendMessage(sessionId: string, json: types.MessageIn, options?: KeyedOptions): Promise<types.Event | types.PendingMessage> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/messages", "with_key", [sessionId], { ...options, json }));
  }

  /** Cancel the running turn. */
  cancelTurn(sessionId: string, options?: Options): Promise<types.Session> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/cancel", "always", [sessionId], { ...options }));
  }

  /** List a session's pending messages. */
  listPendingMessages(sessionId: string, query: types.ListPendingMessagesQuery = {}, options?: Options): Promise<types.PagePendingMessage> {
    return this.transport.json(request("GET", "/v1/sessions/{session_id}/pending_messages", "always", [sessionId], { ...options, query }));
  }

  /** Take a pending message back. */
  takeBackMessage(sessionId: string, messageId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/sessions/{session_id}/pending_messages/{message_id}", "never", [sessionId, messageId], { ...options }));
  }

  /** List the parts of a session's workspace. */
  getWorkspace(sessionId: string, options?: Options): Promise<types.Workspace> {
    return this.transport.json(request("GET", "/v1/sessions/{session_id}/workspace", "always", [sessionId], { ...options }));
  }

  /** Download a part of a session's workspace. */
  downloadWorkspacePart(sessionId: string, name: string, options?: Options): Promise<Blob> {
    return this.transport.blob(request("GET", "/v1/sessions/{session_id}/workspace/{name}", "always", [sessionId, name], { ...options }));
  }

  /** Download an image or a PDF that a tool showed the model. */
  downloadMedia(sessionId: string, name: string, options?: Options): Promise<Blob> {
    return this.transport.blob(request("GET", "/v1/sessions/{session_id}/media/{name}", "always", [sessionId, name], { ...options }));
  }

  /** Fork a session. */
  forkSession(sessionId: string, json: types.ForkIn, options?: Options): Promise<types.Session> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/fork", "never", [sessionId], { ...options, json }));
  }

  /** Give the result of a tool that the client ran. */
  postToolResult(sessionId: string, json: types.ToolResultIn, options?: Options): Promise<types.AnswerOut> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/tool_results", "always", [sessionId], { ...options, json }));
  }

  /** Approve or deny a call. */
  postApproval(sessionId: string, json: types.ApprovalIn, options?: Options): Promise<types.AnswerOut> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/approvals", "always", [sessionId], { ...options, json }));
  }

  /** Create a token for one session. */
  createToken(sessionId: string, json: types.TokenIn, options?: Options): Promise<types.TokenOut> {
    return this.transport.json(request("POST", "/v1/sessions/{session_id}/tokens", "never", [sessionId], { ...options, json }));
  }

  /** Send a message and stream its turn. */
  streamMessage(sessionId: string, json: types.MessageIn, options?: KeyedOptions): Stream {
    return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/messages/stream", "with_key", [sessionId], { ...options, json }));
  }

  /** Give a tool's result and stream the rest of the turn. */
  streamToolResult(sessionId: string, json: types.ToolResultIn, options?: Options): Stream {
    return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/tool_results/stream", "always", [sessionId], { ...options, json }));
  }

  /** Approve or deny a call and stream the rest of the turn. */
  streamApproval(sessionId: string, json: types.ApprovalIn, options?: Options): Stream {
    return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/approvals/stream", "always", [sessionId], { ...options, json }));
  }

  /** List a session's events. */
  listEvents(sessionId: string, query: types.ListEventsQuery = {}, options?: Options): Promise<types.PageEvent> {
    return this.transport.json(request("GET", "/v1/sessions/{session_id}/events", "always", [sessionId], { ...options, query }));
  }

  /** Stream a session's events. */
  streamEvents(sessionId: string, query: types.StreamEventsQuery = {}, options?: Options): Stream {
    return new Stream(this.transport, request("GET", "/v1/sessions/{session_id}/events/stream", "always", [sessionId], { ...options, query }));
  }

  /** Check that the API answers. */
  getHealth(options?: Options): Promise<types.Health> {
    return this.transport.json(request("GET", "/v1/health", "always", [], { ...options }));
  }

  /** Get this document. */
  getOpenapi(options?: Options): Promise<unknown> {
    return this.transport.json(request("GET", "/v1/openapi.json", "always", [], { ...options }));
  }

  /** Get the key that makes this request. */
  getKey(options?: Options): Promise<types.OwnKey> {
    return this.transport.json(request("GET", "/v1/key", "always", [], { ...options }));
  }

  /** List the models that this project may use. */
  listModels(query: types.ListModelsQuery = {}, options?: Options): Promise<types.PageModel> {
    return this.transport.json(request("GET", "/v1/models", "always", [], { ...options, query }));
  }

  /** Get the project's usage. */
  getUsage(query: types.GetUsageQuery = {}, options?: Options): Promise<types.UsageOut> {
    return this.transport.json(request("GET", "/v1/usage", "always", [], { ...options, query }));
  }

  /** List files. */
  listFiles(query: types.ListFilesQuery = {}, options?: Options): Promise<types.PageFile> {
    return this.transport.json(request("GET", "/v1/files", "always", [], { ...options, query }));
  }

  /** Upload a file. */
  uploadFile(form: Upload<types.UploadForm>, options?: Options): Promise<types.File> {
    return this.transport.json(request("POST", "/v1/files", "never", [], { ...options, form }));
  }

  /** Get a file's details. */
  getFile(fileId: string, options?: Options): Promise<types.File> {
    return this.transport.json(request("GET", "/v1/files/{file_id}", "always", [fileId], { ...options }));
  }

  /** Delete a file. */
  deleteFile(fileId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/files/{file_id}", "never", [fileId], { ...options }));
  }

  /** Give a file a user. */
  updateFile(fileId: string, json: types.FilePatch, options?: Options): Promise<types.File> {
    return this.transport.json(request("PATCH", "/v1/files/{file_id}", "never", [fileId], { ...options, json }));
  }

  /** Download a file. */
  downloadFile(fileId: string, query: types.DownloadFileQuery = {}, options?: Options): Promise<Blob> {
    return this.transport.blob(request("GET", "/v1/files/{file_id}/content", "always", [fileId], { ...options, query }));
  }

  /** Begin a large upload. */
  beginUpload(json: types.UploadIn, options?: Options): Promise<types.UploadOut> {
    return this.transport.json(request("POST", "/v1/files/uploads", "never", [], { ...options, json }));
  }

  /** Complete a large upload. */
  completeUpload(fileId: string, options?: Options): Promise<types.File> {
    return this.transport.json(request("POST", "/v1/files/{file_id}/complete", "never", [fileId], { ...options }));
  }

  /** List skills. */
  listSkills(query: types.ListSkillsQuery = {}, options?: Options): Promise<types.PageSkill> {
    return this.transport.json(request("GET", "/v1/skills", "always", [], { ...options, query }));
  }

  /** Upload a skill. */
  createSkill(form: Upload<types.UploadForm>, options?: Options): Promise<types.Skill> {
    return this.transport.json(request("POST", "/v1/skills", "never", [], { ...options, form }));
  }

  /** Get a skill. */
  getSkill(skillId: string, options?: Options): Promise<types.Skill> {
    return this.transport.json(request("GET", "/v1/skills/{skill_id}", "always", [skillId], { ...options }));
  }

  /** Delete a skill. */
  deleteSkill(skillId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/skills/{skill_id}", "never", [skillId], { ...options }));
  }

  /** List MCP servers. */
  listMcpServers(query: types.ListMcpServersQuery = {}, options?: Options): Promise<types.PageMcpServer> {
    return this.transport.json(request("GET", "/v1/mcp_servers", "always", [], { ...options, query }));
  }

  /** Register an MCP server. */
  createMcpServer(json: types.McpServerIn, options?: Options): Promise<types.McpServer> {
    return this.transport.json(request("POST", "/v1/mcp_servers", "never", [], { ...options, json }));
  }

  /** Get an MCP server. */
  getMcpServer(mcpServerId: string, options?: Options): Promise<types.McpServer> {
    return this.transport.json(request("GET", "/v1/mcp_servers/{mcp_server_id}", "always", [mcpServerId], { ...options }));
  }

  /** Delete an MCP server. */
  deleteMcpServer(mcpServerId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/mcp_servers/{mcp_server_id}", "never", [mcpServerId], { ...options }));
  }

  /** Change an MCP server's headers, and perhaps its URL. */
  updateMcpServer(mcpServerId: string, json: types.McpServerPatch, options?: Options): Promise<types.McpServer> {
    return this.transport.json(request("PATCH", "/v1/mcp_servers/{mcp_server_id}", "never", [mcpServerId], { ...options, json }));
  }

  /** List credentials. */
  listCredentials(query: types.ListCredentialsQuery = {}, options?: Options): Promise<types.PageCredential> {
    return this.transport.json(request("GET", "/v1/credentials", "always", [], { ...options, query }));
  }

  /** Create a credential. */
  createCredential(json: types.CredentialIn, options?: Options): Promise<types.Credential> {
    return this.transport.json(request("POST", "/v1/credentials", "never", [], { ...options, json }));
  }

  /** Get a credential. */
  getCredential(credentialId: string, options?: Options): Promise<types.Credential> {
    return this.transport.json(request("GET", "/v1/credentials/{credential_id}", "always", [credentialId], { ...options }));
  }

  /** Delete a credential. */
  deleteCredential(credentialId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/credentials/{credential_id}", "never", [credentialId], { ...options }));
  }

  /** Change a credential's value. */
  updateCredential(credentialId: string, json: types.CredentialPatch, options?: Options): Promise<types.Credential> {
    return this.transport.json(request("PATCH", "/v1/credentials/{credential_id}", "never", [credentialId], { ...options, json }));
  }

  /** List webhooks. */
  listWebhooks(query: types.ListWebhooksQuery = {}, options?: Options): Promise<types.PageWebhook> {
    return this.transport.json(request("GET", "/v1/webhooks", "always", [], { ...options, query }));
  }

  /** Create a webhook. */
  createWebhook(json: types.WebhookIn, options?: Options): Promise<types.Webhook> {
    return this.transport.json(request("POST", "/v1/webhooks", "never", [], { ...options, json }));
  }

  /** Get a webhook. */
  getWebhook(webhookId: string, options?: Options): Promise<types.Webhook> {
    return this.transport.json(request("GET", "/v1/webhooks/{webhook_id}", "always", [webhookId], { ...options }));
  }

  /** Delete a webhook. */
  deleteWebhook(webhookId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/webhooks/{webhook_id}", "never", [webhookId], { ...options }));
  }

  /** List a webhook's deliveries. */
  listDeliveries(webhookId: string, query: types.ListDeliveriesQuery = {}, options?: Options): Promise<types.PageDelivery> {
    return this.transport.json(request("GET", "/v1/webhooks/{webhook_id}/deliveries", "always", [webhookId], { ...options, query }));
  }

  /** List agents. */
  listAgents(query: types.ListAgentsQuery = {}, options?: Options): Promise<types.PageAgent> {
    return this.transport.json(request("GET", "/v1/agents", "always", [], { ...options, query }));
  }

  /** Create an agent. */
  createAgent(json: types.AgentIn, options?: Options): Promise<types.Agent> {
    return this.transport.json(request("POST", "/v1/agents", "never", [], { ...options, json }));
  }

  /** Get an agent. */
  getAgent(agentId: string, options?: Options): Promise<types.Agent> {
    return this.transport.json(request("GET", "/v1/agents/{agent_id}", "always", [agentId], { ...options }));
  }

  /** Delete an agent. */
  deleteAgent(agentId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/agents/{agent_id}", "never", [agentId], { ...options }));
  }

  /** Make an agent's next version. */
  updateAgent(agentId: string, json: types.AgentPatch, options?: Options): Promise<types.Agent> {
    return this.transport.json(request("PATCH", "/v1/agents/{agent_id}", "never", [agentId], { ...options, json }));
  }

  /** List an agent's versions. */
  listAgentVersions(agentId: string, query: types.ListAgentVersionsQuery = {}, options?: Options): Promise<types.PageAgent> {
    return this.transport.json(request("GET", "/v1/agents/{agent_id}/versions", "always", [agentId], { ...options, query }));
  }

  /** Get a version of an agent. */
  getAgentVersion(agentId: string, version: number, options?: Options): Promise<types.Agent> {
    return this.transport.json(request("GET", "/v1/agents/{agent_id}/versions/{version}", "always", [agentId, version], { ...options }));
  }

  /** Rank a month's users. */
  rankUsers(query: types.RankUsersQuery = {}, options?: Options): Promise<types.PageUserUsage> {
    return this.transport.json(request("GET", "/v1/usage/users", "always", [], { ...options, query }));
  }

  /** See whether a user is being erased. */
  getUser(user: string, options?: Options): Promise<types.UserStatus> {
    return this.transport.json(request("GET", "/v1/users/{user}", "always", [user], { ...options }));
  }

  /** Erase a user. */
  eraseUser(user: string, options?: Options): Promise<types.UserStatus> {
    return this.transport.json(request("DELETE", "/v1/users/{user}", "never", [user], { ...options }));
  }

  /** List a user's notes. */
  listNotes(user: string, query: types.ListNotesQuery = {}, options?: Options): Promise<types.PageNote> {
    return this.transport.json(request("GET", "/v1/users/{user}/notes", "always", [user], { ...options, query }));
  }

  /** Get a note. */
  getNote(user: string, name: string, options?: Options): Promise<types.Note> {
    return this.transport.json(request("GET", "/v1/users/{user}/notes/{name}", "always", [user, name], { ...options }));
  }

  /** Write a note. */
  putNote(user: string, name: string, json: types.NoteIn, options?: Options): Promise<types.Note> {
    return this.transport.json(request("PUT", "/v1/users/{user}/notes/{name}", "never", [user, name], { ...options, json }));
  }

  /** Delete a note. */
  deleteNote(user: string, name: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/users/{user}/notes/{name}", "never", [user, name], { ...options }));
  }

  /** List schedules. */
  listSchedules(query: types.ListSchedulesQuery = {}, options?: Options): Promise<types.PageSchedule> {
    return this.transport.json(request("GET", "/v1/schedules", "always", [], { ...options, query }));
  }

  /** Create a schedule. */
  createSchedule(json: types.ScheduleIn, options?: Options): Promise<types.Schedule> {
    return this.transport.json(request("POST", "/v1/schedules", "never", [], { ...options, json }));
  }

  /** Get a schedule. */
  getSchedule(scheduleId: string, options?: Options): Promise<types.Schedule> {
    return this.transport.json(request("GET", "/v1/schedules/{schedule_id}", "always", [scheduleId], { ...options }));
  }

  /** Delete a schedule. */
  deleteSchedule(scheduleId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/schedules/{schedule_id}", "never", [scheduleId], { ...options }));
  }

  /** Change, pause or resume a schedule. */
  updateSchedule(scheduleId: string, json: types.SchedulePatch, options?: Options): Promise<types.Schedule> {
    return this.transport.json(request("PATCH", "/v1/schedules/{schedule_id}", "never", [scheduleId], { ...options, json }));
  }

  /** List a schedule's runs. */
  listRuns(scheduleId: string, query: types.ListRunsQuery = {}, options?: Options): Promise<types.PageRun> {
    return this.transport.json(request("GET", "/v1/schedules/{schedule_id}/runs", "always", [scheduleId], { ...options, query }));
  }

  /** Fire a schedule now. */
  runSchedule(scheduleId: string, options?: KeyedOptions): Promise<types.Run> {
    return this.transport.json(request("POST", "/v1/schedules/{schedule_id}/runs", "with_key", [scheduleId], { ...options }));
  }

  /** List projects. */
  listProjects(query: types.ListProjectsQuery = {}, options?: Options): Promise<types.PageProject> {
    return this.transport.json(request("GET", "/v1/admin/projects", "always", [], { ...options, query }));
  }

  /** Create a project. */
  createProject(json: types.ProjectIn, options?: Options): Promise<types.Project> {
    return this.transport.json(request("POST", "/v1/admin/projects", "never", [], { ...options, json }));
  }

  /** Get a project. */
  getProject(projectId: string, options?: Options): Promise<types.Project> {
    return this.transport.json(request("GET", "/v1/admin/projects/{project_id}", "always", [projectId], { ...options }));
  }

  /** Update a project. */
  updateProject(projectId: string, json: types.ProjectIn, options?: Options): Promise<types.Project> {
    return this.transport.json(request("PATCH", "/v1/admin/projects/{project_id}", "never", [projectId], { ...options, json }));
  }

  /** List a project's keys. */
  listKeys(projectId: string, query: types.ListKeysQuery = {}, options?: Options): Promise<types.PageKey> {
    return this.transport.json(request("GET", "/v1/admin/projects/{project_id}/keys", "always", [projectId], { ...options, query }));
  }

  /** Create a key. */
  createKey(projectId: string, json: types.KeyIn, options?: Options): Promise<types.Key> {
    return this.transport.json(request("POST", "/v1/admin/projects/{project_id}/keys", "never", [projectId], { ...options, json }));
  }

  /** Delete a key. */
  deleteKey(projectId: string, keyId: string, options?: Options): Promise<void> {
    return this.transport.json(request("DELETE", "/v1/admin/projects/{project_id}/keys/{key_id}", "never", [projectId, keyId], { ...options }));
  }

  /** Get a project's usage. */
  getProjectUsage(projectId: string, query: types.GetProjectUsageQuery = {}, options?: Options): Promise<types.UsageOut> {
    return this.transport.json(request("GET", "/v1/admin/projects/{project_id}/usage", "always", [projectId], { ...options, query }));
  }

  /** List every project's usage. */
  listUsage(query: types.ListUsageQuery = {}, options?: Options): Promise<types.PageProjectUsage> {
    return this.transport.json(request("GET", "/v1/admin/usage", "always", [], { ...options, query }));
  }

  /** Get the configuration that was pushed. */
  getConfig(options?: Options): Promise<types.ConfigText> {
    return this.transport.json(request("GET", "/v1/admin/config", "always", [], { ...options }));
  }

  /** Replace the configuration. */
  putConfig(json: types.ConfigText, options?: Options): Promise<types.ConfigText> {
    return this.transport.json(request("PUT", "/v1/admin/config", "never", [], { ...options, json }));
  }
}
