import type * as types from "../types.js";
import { Stream } from "./stream.js";
import { Client, type KeyedOptions, type Options, type Upload } from "./transport.js";
/** A method for each operation of the API. Ids come first, then the body or the query. */
export declare class Myelin extends Client {
    /** List sessions. */
    listSessions(query?: types.ListSessionsQuery, options?: Options): Promise<types.PageSession>;
    /** Create a session. */
    createSession(json: types.SessionIn, options?: KeyedOptions): Promise<types.Session>;
    /** Get a session. */
    getSession(sessionId: string, options?: Options): Promise<types.Session>;
    /** Delete a session. */
    deleteSession(sessionId: string, options?: Options): Promise<void>;
    /** Update a session's metadata or title, or give it a user. */
    updateSession(sessionId: string, json: types.SessionPatch, options?: Options): Promise<types.Session>;
    /** Send a message. */
    sendMessage(sessionId: string, json: types.MessageIn, options?: KeyedOptions): Promise<types.Event | types.PendingMessage>;
    /** Cancel the running turn. */
    cancelTurn(sessionId: string, options?: Options): Promise<types.Session>;
    /** List a session's pending messages. */
    listPendingMessages(sessionId: string, query?: types.ListPendingMessagesQuery, options?: Options): Promise<types.PagePendingMessage>;
    /** Take a pending message back. */
    takeBackMessage(sessionId: string, messageId: string, options?: Options): Promise<void>;
    /** List the parts of a session's workspace. */
    getWorkspace(sessionId: string, options?: Options): Promise<types.Workspace>;
    /** Download a part of a session's workspace. */
    downloadWorkspacePart(sessionId: string, name: string, options?: Options): Promise<Blob>;
    /** Download an image or a PDF that a tool showed the model. */
    downloadMedia(sessionId: string, name: string, options?: Options): Promise<Blob>;
    /** Fork a session. */
    forkSession(sessionId: string, json: types.ForkIn, options?: Options): Promise<types.Session>;
    /** Give the result of a tool that the client ran. */
    postToolResult(sessionId: string, json: types.ToolResultIn, options?: Options): Promise<types.AnswerOut>;
    /** Approve or deny a call. */
    postApproval(sessionId: string, json: types.ApprovalIn, options?: Options): Promise<types.AnswerOut>;
    /** Create a token for one session. */
    createToken(sessionId: string, json: types.TokenIn, options?: Options): Promise<types.TokenOut>;
    /** Send a message and stream its turn. */
    streamMessage(sessionId: string, json: types.MessageIn, options?: KeyedOptions): Stream;
    /** Give a tool's result and stream the rest of the turn. */
    streamToolResult(sessionId: string, json: types.ToolResultIn, options?: Options): Stream;
    /** Approve or deny a call and stream the rest of the turn. */
    streamApproval(sessionId: string, json: types.ApprovalIn, options?: Options): Stream;
    /** List a session's events. */
    listEvents(sessionId: string, query?: types.ListEventsQuery, options?: Options): Promise<types.PageEvent>;
    /** Stream a session's events. */
    streamEvents(sessionId: string, query?: types.StreamEventsQuery, options?: Options): Stream;
    /** Check that the API answers. */
    getHealth(options?: Options): Promise<types.Health>;
    /** Get this document. */
    getOpenapi(options?: Options): Promise<unknown>;
    /** Get the key that makes this request. */
    getKey(options?: Options): Promise<types.OwnKey>;
    /** List the models that this project may use. */
    listModels(query?: types.ListModelsQuery, options?: Options): Promise<types.PageModel>;
    /** Get the project's usage. */
    getUsage(query?: types.GetUsageQuery, options?: Options): Promise<types.UsageOut>;
    /** List files. */
    listFiles(query?: types.ListFilesQuery, options?: Options): Promise<types.PageFile>;
    /** Upload a file. */
    uploadFile(form: Upload<types.UploadForm>, options?: Options): Promise<types.File>;
    /** Get a file's details. */
    getFile(fileId: string, options?: Options): Promise<types.File>;
    /** Delete a file. */
    deleteFile(fileId: string, options?: Options): Promise<void>;
    /** Give a file a user. */
    updateFile(fileId: string, json: types.FilePatch, options?: Options): Promise<types.File>;
    /** Download a file. */
    downloadFile(fileId: string, query?: types.DownloadFileQuery, options?: Options): Promise<Blob>;
    /** Begin a large upload. */
    beginUpload(json: types.UploadIn, options?: Options): Promise<types.UploadOut>;
    /** Complete a large upload. */
    completeUpload(fileId: string, options?: Options): Promise<types.File>;
    /** List skills. */
    listSkills(query?: types.ListSkillsQuery, options?: Options): Promise<types.PageSkill>;
    /** Upload a skill. */
    createSkill(form: Upload<types.UploadForm>, options?: Options): Promise<types.Skill>;
    /** Get a skill. */
    getSkill(skillId: string, options?: Options): Promise<types.Skill>;
    /** Delete a skill. */
    deleteSkill(skillId: string, options?: Options): Promise<void>;
    /** List MCP servers. */
    listMcpServers(query?: types.ListMcpServersQuery, options?: Options): Promise<types.PageMcpServer>;
    /** Register an MCP server. */
    createMcpServer(json: types.McpServerIn, options?: Options): Promise<types.McpServer>;
    /** Get an MCP server. */
    getMcpServer(mcpServerId: string, options?: Options): Promise<types.McpServer>;
    /** Delete an MCP server. */
    deleteMcpServer(mcpServerId: string, options?: Options): Promise<void>;
    /** Change an MCP server's headers, and perhaps its URL. */
    updateMcpServer(mcpServerId: string, json: types.McpServerPatch, options?: Options): Promise<types.McpServer>;
    /** List credentials. */
    listCredentials(query?: types.ListCredentialsQuery, options?: Options): Promise<types.PageCredential>;
    /** Create a credential. */
    createCredential(json: types.CredentialIn, options?: Options): Promise<types.Credential>;
    /** Get a credential. */
    getCredential(credentialId: string, options?: Options): Promise<types.Credential>;
    /** Delete a credential. */
    deleteCredential(credentialId: string, options?: Options): Promise<void>;
    /** Change a credential's value. */
    updateCredential(credentialId: string, json: types.CredentialPatch, options?: Options): Promise<types.Credential>;
    /** List webhooks. */
    listWebhooks(query?: types.ListWebhooksQuery, options?: Options): Promise<types.PageWebhook>;
    /** Create a webhook. */
    createWebhook(json: types.WebhookIn, options?: Options): Promise<types.Webhook>;
    /** Get a webhook. */
    getWebhook(webhookId: string, options?: Options): Promise<types.Webhook>;
    /** Delete a webhook. */
    deleteWebhook(webhookId: string, options?: Options): Promise<void>;
    /** List a webhook's deliveries. */
    listDeliveries(webhookId: string, query?: types.ListDeliveriesQuery, options?: Options): Promise<types.PageDelivery>;
    /** List agents. */
    listAgents(query?: types.ListAgentsQuery, options?: Options): Promise<types.PageAgent>;
    /** Create an agent. */
    createAgent(json: types.AgentIn, options?: Options): Promise<types.Agent>;
    /** Get an agent. */
    getAgent(agentId: string, options?: Options): Promise<types.Agent>;
    /** Delete an agent. */
    deleteAgent(agentId: string, options?: Options): Promise<void>;
    /** Make an agent's next version. */
    updateAgent(agentId: string, json: types.AgentPatch, options?: Options): Promise<types.Agent>;
    /** List an agent's versions. */
    listAgentVersions(agentId: string, query?: types.ListAgentVersionsQuery, options?: Options): Promise<types.PageAgent>;
    /** Get a version of an agent. */
    getAgentVersion(agentId: string, version: number, options?: Options): Promise<types.Agent>;
    /** Rank a month's users. */
    rankUsers(query?: types.RankUsersQuery, options?: Options): Promise<types.PageUserUsage>;
    /** See whether a user is being erased. */
    getUser(user: string, options?: Options): Promise<types.UserStatus>;
    /** Erase a user. */
    eraseUser(user: string, options?: Options): Promise<types.UserStatus>;
    /** List a user's notes. */
    listNotes(user: string, query?: types.ListNotesQuery, options?: Options): Promise<types.PageNote>;
    /** Get a note. */
    getNote(user: string, name: string, options?: Options): Promise<types.Note>;
    /** Write a note. */
    putNote(user: string, name: string, json: types.NoteIn, options?: Options): Promise<types.Note>;
    /** Delete a note. */
    deleteNote(user: string, name: string, options?: Options): Promise<void>;
    /** List schedules. */
    listSchedules(query?: types.ListSchedulesQuery, options?: Options): Promise<types.PageSchedule>;
    /** Create a schedule. */
    createSchedule(json: types.ScheduleIn, options?: Options): Promise<types.Schedule>;
    /** Get a schedule. */
    getSchedule(scheduleId: string, options?: Options): Promise<types.Schedule>;
    /** Delete a schedule. */
    deleteSchedule(scheduleId: string, options?: Options): Promise<void>;
    /** Change, pause or resume a schedule. */
    updateSchedule(scheduleId: string, json: types.SchedulePatch, options?: Options): Promise<types.Schedule>;
    /** List a schedule's runs. */
    listRuns(scheduleId: string, query?: types.ListRunsQuery, options?: Options): Promise<types.PageRun>;
    /** Fire a schedule now. */
    runSchedule(scheduleId: string, options?: KeyedOptions): Promise<types.Run>;
    /** List projects. */
    listProjects(query?: types.ListProjectsQuery, options?: Options): Promise<types.PageProject>;
    /** Create a project. */
    createProject(json: types.ProjectIn, options?: Options): Promise<types.Project>;
    /** Get a project. */
    getProject(projectId: string, options?: Options): Promise<types.Project>;
    /** Update a project. */
    updateProject(projectId: string, json: types.ProjectIn, options?: Options): Promise<types.Project>;
    /** List a project's keys. */
    listKeys(projectId: string, query?: types.ListKeysQuery, options?: Options): Promise<types.PageKey>;
    /** Create a key. */
    createKey(projectId: string, json: types.KeyIn, options?: Options): Promise<types.Key>;
    /** Delete a key. */
    deleteKey(projectId: string, keyId: string, options?: Options): Promise<void>;
    /** Get a project's usage. */
    getProjectUsage(projectId: string, query?: types.GetProjectUsageQuery, options?: Options): Promise<types.UsageOut>;
    /** List every project's usage. */
    listUsage(query?: types.ListUsageQuery, options?: Options): Promise<types.PageProjectUsage>;
    /** Get the configuration that was pushed. */
    getConfig(options?: Options): Promise<types.ConfigText>;
    /** Replace the configuration. */
    putConfig(json: types.ConfigText, options?: Options): Promise<types.ConfigText>;
}
