// Generated from docs/openapi.json by `make openapi`. Do not edit.
import { Stream } from "./stream.js";
import { Client, request } from "./transport.js";
/** A method for each operation of the API. Ids come first, then the body or the query. */
export class Myelin extends Client {
    /** List sessions. */
    listSessions(query = {}, options) {
        return this.transport.json(request("GET", "/v1/sessions", "always", [], { ...options, query }));
    }
    /** Create a session. */
    createSession(json, options) {
        return this.transport.json(request("POST", "/v1/sessions", "with_key", [], { ...options, json }));
    }
    /** Get a session. */
    getSession(sessionId, options) {
        return this.transport.json(request("GET", "/v1/sessions/{session_id}", "always", [sessionId], { ...options }));
    }
    /** Delete a session. */
    deleteSession(sessionId, options) {
        return this.transport.json(request("DELETE", "/v1/sessions/{session_id}", "never", [sessionId], { ...options }));
    }
    /** Update a session's metadata or title, or give it a user. */
    updateSession(sessionId, json, options) {
        return this.transport.json(request("PATCH", "/v1/sessions/{session_id}", "never", [sessionId], { ...options, json }));
    }
    /** Send a message. */
    sendMessage(sessionId, json, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/messages", "with_key", [sessionId], { ...options, json }));
    }
    /** Cancel the running turn. */
    cancelTurn(sessionId, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/cancel", "always", [sessionId], { ...options }));
    }
    /** List a session's pending messages. */
    listPendingMessages(sessionId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/sessions/{session_id}/pending_messages", "always", [sessionId], { ...options, query }));
    }
    /** Take a pending message back. */
    takeBackMessage(sessionId, messageId, options) {
        return this.transport.json(request("DELETE", "/v1/sessions/{session_id}/pending_messages/{message_id}", "never", [sessionId, messageId], { ...options }));
    }
    /** List the parts of a session's workspace. */
    getWorkspace(sessionId, options) {
        return this.transport.json(request("GET", "/v1/sessions/{session_id}/workspace", "always", [sessionId], { ...options }));
    }
    /** Download a part of a session's workspace. */
    downloadWorkspacePart(sessionId, name, options) {
        return this.transport.blob(request("GET", "/v1/sessions/{session_id}/workspace/{name}", "always", [sessionId, name], { ...options }));
    }
    /** Download an image or a PDF that a tool showed the model. */
    downloadMedia(sessionId, name, options) {
        return this.transport.blob(request("GET", "/v1/sessions/{session_id}/media/{name}", "always", [sessionId, name], { ...options }));
    }
    /** Fork a session. */
    forkSession(sessionId, json, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/fork", "never", [sessionId], { ...options, json }));
    }
    /** Give the result of a tool that the client ran. */
    postToolResult(sessionId, json, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/tool_results", "always", [sessionId], { ...options, json }));
    }
    /** Approve or deny a call. */
    postApproval(sessionId, json, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/approvals", "always", [sessionId], { ...options, json }));
    }
    /** Create a token for one session. */
    createToken(sessionId, json, options) {
        return this.transport.json(request("POST", "/v1/sessions/{session_id}/tokens", "never", [sessionId], { ...options, json }));
    }
    /** Send a message and stream its turn. */
    streamMessage(sessionId, json, options) {
        return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/messages/stream", "with_key", [sessionId], { ...options, json }));
    }
    /** Give a tool's result and stream the rest of the turn. */
    streamToolResult(sessionId, json, options) {
        return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/tool_results/stream", "always", [sessionId], { ...options, json }));
    }
    /** Approve or deny a call and stream the rest of the turn. */
    streamApproval(sessionId, json, options) {
        return new Stream(this.transport, request("POST", "/v1/sessions/{session_id}/approvals/stream", "always", [sessionId], { ...options, json }));
    }
    /** List a session's events. */
    listEvents(sessionId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/sessions/{session_id}/events", "always", [sessionId], { ...options, query }));
    }
    /** Stream a session's events. */
    streamEvents(sessionId, query = {}, options) {
        return new Stream(this.transport, request("GET", "/v1/sessions/{session_id}/events/stream", "always", [sessionId], { ...options, query }));
    }
    /** Check that the API answers. */
    getHealth(options) {
        return this.transport.json(request("GET", "/v1/health", "always", [], { ...options }));
    }
    /** Get this document. */
    getOpenapi(options) {
        return this.transport.json(request("GET", "/v1/openapi.json", "always", [], { ...options }));
    }
    /** Get the key that makes this request. */
    getKey(options) {
        return this.transport.json(request("GET", "/v1/key", "always", [], { ...options }));
    }
    /** List the models that this project may use. */
    listModels(query = {}, options) {
        return this.transport.json(request("GET", "/v1/models", "always", [], { ...options, query }));
    }
    /** Get the project's usage. */
    getUsage(query = {}, options) {
        return this.transport.json(request("GET", "/v1/usage", "always", [], { ...options, query }));
    }
    /** List files. */
    listFiles(query = {}, options) {
        return this.transport.json(request("GET", "/v1/files", "always", [], { ...options, query }));
    }
    /** Upload a file. */
    uploadFile(form, options) {
        return this.transport.json(request("POST", "/v1/files", "never", [], { ...options, form }));
    }
    /** Get a file's details. */
    getFile(fileId, options) {
        return this.transport.json(request("GET", "/v1/files/{file_id}", "always", [fileId], { ...options }));
    }
    /** Delete a file. */
    deleteFile(fileId, options) {
        return this.transport.json(request("DELETE", "/v1/files/{file_id}", "never", [fileId], { ...options }));
    }
    /** Give a file a user. */
    updateFile(fileId, json, options) {
        return this.transport.json(request("PATCH", "/v1/files/{file_id}", "never", [fileId], { ...options, json }));
    }
    /** Download a file. */
    downloadFile(fileId, query = {}, options) {
        return this.transport.blob(request("GET", "/v1/files/{file_id}/content", "always", [fileId], { ...options, query }));
    }
    /** Begin a large upload. */
    beginUpload(json, options) {
        return this.transport.json(request("POST", "/v1/files/uploads", "never", [], { ...options, json }));
    }
    /** Complete a large upload. */
    completeUpload(fileId, options) {
        return this.transport.json(request("POST", "/v1/files/{file_id}/complete", "never", [fileId], { ...options }));
    }
    /** List skills. */
    listSkills(query = {}, options) {
        return this.transport.json(request("GET", "/v1/skills", "always", [], { ...options, query }));
    }
    /** Upload a skill. */
    createSkill(form, options) {
        return this.transport.json(request("POST", "/v1/skills", "never", [], { ...options, form }));
    }
    /** Get a skill. */
    getSkill(skillId, options) {
        return this.transport.json(request("GET", "/v1/skills/{skill_id}", "always", [skillId], { ...options }));
    }
    /** Delete a skill. */
    deleteSkill(skillId, options) {
        return this.transport.json(request("DELETE", "/v1/skills/{skill_id}", "never", [skillId], { ...options }));
    }
    /** List MCP servers. */
    listMcpServers(query = {}, options) {
        return this.transport.json(request("GET", "/v1/mcp_servers", "always", [], { ...options, query }));
    }
    /** Register an MCP server. */
    createMcpServer(json, options) {
        return this.transport.json(request("POST", "/v1/mcp_servers", "never", [], { ...options, json }));
    }
    /** Get an MCP server. */
    getMcpServer(mcpServerId, options) {
        return this.transport.json(request("GET", "/v1/mcp_servers/{mcp_server_id}", "always", [mcpServerId], { ...options }));
    }
    /** Delete an MCP server. */
    deleteMcpServer(mcpServerId, options) {
        return this.transport.json(request("DELETE", "/v1/mcp_servers/{mcp_server_id}", "never", [mcpServerId], { ...options }));
    }
    /** Change an MCP server's headers, and perhaps its URL. */
    updateMcpServer(mcpServerId, json, options) {
        return this.transport.json(request("PATCH", "/v1/mcp_servers/{mcp_server_id}", "never", [mcpServerId], { ...options, json }));
    }
    /** List credentials. */
    listCredentials(query = {}, options) {
        return this.transport.json(request("GET", "/v1/credentials", "always", [], { ...options, query }));
    }
    /** Create a credential. */
    createCredential(json, options) {
        return this.transport.json(request("POST", "/v1/credentials", "never", [], { ...options, json }));
    }
    /** Get a credential. */
    getCredential(credentialId, options) {
        return this.transport.json(request("GET", "/v1/credentials/{credential_id}", "always", [credentialId], { ...options }));
    }
    /** Delete a credential. */
    deleteCredential(credentialId, options) {
        return this.transport.json(request("DELETE", "/v1/credentials/{credential_id}", "never", [credentialId], { ...options }));
    }
    /** Change a credential's value. */
    updateCredential(credentialId, json, options) {
        return this.transport.json(request("PATCH", "/v1/credentials/{credential_id}", "never", [credentialId], { ...options, json }));
    }
    /** List webhooks. */
    listWebhooks(query = {}, options) {
        return this.transport.json(request("GET", "/v1/webhooks", "always", [], { ...options, query }));
    }
    /** Create a webhook. */
    createWebhook(json, options) {
        return this.transport.json(request("POST", "/v1/webhooks", "never", [], { ...options, json }));
    }
    /** Get a webhook. */
    getWebhook(webhookId, options) {
        return this.transport.json(request("GET", "/v1/webhooks/{webhook_id}", "always", [webhookId], { ...options }));
    }
    /** Delete a webhook. */
    deleteWebhook(webhookId, options) {
        return this.transport.json(request("DELETE", "/v1/webhooks/{webhook_id}", "never", [webhookId], { ...options }));
    }
    /** List a webhook's deliveries. */
    listDeliveries(webhookId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/webhooks/{webhook_id}/deliveries", "always", [webhookId], { ...options, query }));
    }
    /** List agents. */
    listAgents(query = {}, options) {
        return this.transport.json(request("GET", "/v1/agents", "always", [], { ...options, query }));
    }
    /** Create an agent. */
    createAgent(json, options) {
        return this.transport.json(request("POST", "/v1/agents", "never", [], { ...options, json }));
    }
    /** Get an agent. */
    getAgent(agentId, options) {
        return this.transport.json(request("GET", "/v1/agents/{agent_id}", "always", [agentId], { ...options }));
    }
    /** Delete an agent. */
    deleteAgent(agentId, options) {
        return this.transport.json(request("DELETE", "/v1/agents/{agent_id}", "never", [agentId], { ...options }));
    }
    /** Make an agent's next version. */
    updateAgent(agentId, json, options) {
        return this.transport.json(request("PATCH", "/v1/agents/{agent_id}", "never", [agentId], { ...options, json }));
    }
    /** List an agent's versions. */
    listAgentVersions(agentId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/agents/{agent_id}/versions", "always", [agentId], { ...options, query }));
    }
    /** Get a version of an agent. */
    getAgentVersion(agentId, version, options) {
        return this.transport.json(request("GET", "/v1/agents/{agent_id}/versions/{version}", "always", [agentId, version], { ...options }));
    }
    /** Rank a month's users. */
    rankUsers(query = {}, options) {
        return this.transport.json(request("GET", "/v1/usage/users", "always", [], { ...options, query }));
    }
    /** See whether a user is being erased. */
    getUser(user, options) {
        return this.transport.json(request("GET", "/v1/users/{user}", "always", [user], { ...options }));
    }
    /** Erase a user. */
    eraseUser(user, options) {
        return this.transport.json(request("DELETE", "/v1/users/{user}", "never", [user], { ...options }));
    }
    /** List a user's notes. */
    listNotes(user, query = {}, options) {
        return this.transport.json(request("GET", "/v1/users/{user}/notes", "always", [user], { ...options, query }));
    }
    /** Get a note. */
    getNote(user, name, options) {
        return this.transport.json(request("GET", "/v1/users/{user}/notes/{name}", "always", [user, name], { ...options }));
    }
    /** Write a note. */
    putNote(user, name, json, options) {
        return this.transport.json(request("PUT", "/v1/users/{user}/notes/{name}", "never", [user, name], { ...options, json }));
    }
    /** Delete a note. */
    deleteNote(user, name, options) {
        return this.transport.json(request("DELETE", "/v1/users/{user}/notes/{name}", "never", [user, name], { ...options }));
    }
    /** List schedules. */
    listSchedules(query = {}, options) {
        return this.transport.json(request("GET", "/v1/schedules", "always", [], { ...options, query }));
    }
    /** Create a schedule. */
    createSchedule(json, options) {
        return this.transport.json(request("POST", "/v1/schedules", "never", [], { ...options, json }));
    }
    /** Get a schedule. */
    getSchedule(scheduleId, options) {
        return this.transport.json(request("GET", "/v1/schedules/{schedule_id}", "always", [scheduleId], { ...options }));
    }
    /** Delete a schedule. */
    deleteSchedule(scheduleId, options) {
        return this.transport.json(request("DELETE", "/v1/schedules/{schedule_id}", "never", [scheduleId], { ...options }));
    }
    /** Change, pause or resume a schedule. */
    updateSchedule(scheduleId, json, options) {
        return this.transport.json(request("PATCH", "/v1/schedules/{schedule_id}", "never", [scheduleId], { ...options, json }));
    }
    /** List a schedule's runs. */
    listRuns(scheduleId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/schedules/{schedule_id}/runs", "always", [scheduleId], { ...options, query }));
    }
    /** Fire a schedule now. */
    runSchedule(scheduleId, options) {
        return this.transport.json(request("POST", "/v1/schedules/{schedule_id}/runs", "with_key", [scheduleId], { ...options }));
    }
    /** List projects. */
    listProjects(query = {}, options) {
        return this.transport.json(request("GET", "/v1/admin/projects", "always", [], { ...options, query }));
    }
    /** Create a project. */
    createProject(json, options) {
        return this.transport.json(request("POST", "/v1/admin/projects", "never", [], { ...options, json }));
    }
    /** Get a project. */
    getProject(projectId, options) {
        return this.transport.json(request("GET", "/v1/admin/projects/{project_id}", "always", [projectId], { ...options }));
    }
    /** Update a project. */
    updateProject(projectId, json, options) {
        return this.transport.json(request("PATCH", "/v1/admin/projects/{project_id}", "never", [projectId], { ...options, json }));
    }
    /** List a project's keys. */
    listKeys(projectId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/admin/projects/{project_id}/keys", "always", [projectId], { ...options, query }));
    }
    /** Create a key. */
    createKey(projectId, json, options) {
        return this.transport.json(request("POST", "/v1/admin/projects/{project_id}/keys", "never", [projectId], { ...options, json }));
    }
    /** Delete a key. */
    deleteKey(projectId, keyId, options) {
        return this.transport.json(request("DELETE", "/v1/admin/projects/{project_id}/keys/{key_id}", "never", [projectId, keyId], { ...options }));
    }
    /** Get a project's usage. */
    getProjectUsage(projectId, query = {}, options) {
        return this.transport.json(request("GET", "/v1/admin/projects/{project_id}/usage", "always", [projectId], { ...options, query }));
    }
    /** List every project's usage. */
    listUsage(query = {}, options) {
        return this.transport.json(request("GET", "/v1/admin/usage", "always", [], { ...options, query }));
    }
    /** Get the configuration that was pushed. */
    getConfig(options) {
        return this.transport.json(request("GET", "/v1/admin/config", "always", [], { ...options }));
    }
    /** Replace the configuration. */
    putConfig(json, options) {
        return this.transport.json(request("PUT", "/v1/admin/config", "never", [], { ...options, json }));
    }
}
