// The parts of the public API's objects that the console reads.

/**
 * @template T
 * @typedef {{items: T[], meta: {next_cursor: string | null}}} Page
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string | null} title
 * @property {"IDLE" | "RUNNING" | "COMPLETE" | "CANCELLED" | "FAILED"} status
 * @property {string} model_id
 * @property {boolean} thinking_enabled
 * @property {string | null} instruction
 * @property {string[]} mcp_servers
 * @property {string[]} require_approval
 * @property {(PendingCall & Call)[]} pending_calls
 * @property {Record<string, string>} metadata
 * @property {string} created_at
 * @property {string} updated_at
 */

/**
 * @typedef {{id: string, default: boolean}} Model
 * @typedef {{id: string, filename: string, mime_type: string, size_bytes: number, path?: string | null}} StoredFile
 * @typedef {{id: string, name: string, description: string, created_at: string}} Skill
 * @typedef {{id: string, name: string, url: string, header_names: string[], created_at: string}} McpServer
 * @typedef {{input_tokens: number, cached_input_tokens: number, output_tokens: number}} Usage
 * @typedef {Usage & {date: string, model_id: string, turns: number}} UsageRow
 * @typedef {{content: string, files: string[], skills: string[]}} MessageIn
 * @typedef {{call_id: string, needs: "result" | "approval"}} PendingCall
 * @typedef {{name: string, input: unknown}} Call
 */

/**
 * @typedef {{id: string, turn_id: string, created_at: string, parent_call_id?: string | null} & (
 *   | {type: "user.message", content: string, files: StoredFile[], skills: (Skill | string)[], replaces?: string}
 *   | {type: "user.steer", content: string, files: StoredFile[], skills: Skill[]}
 *   | {type: "user.answer", call_id: string, approve?: boolean}
 *   | {type: "turn.started"}
 *   | {type: "agent.step"}
 *   | {type: "agent.thinking.delta" | "agent.message.delta", event_id: string, delta: string}
 *   | {type: "agent.thinking", content: string}
 *   | {type: "agent.message", content: string, partial: boolean}
 *   | {type: "agent.tool_call", call_id: string, name: string, input: unknown}
 *   | {type: "agent.tool_result", call_id: string, content: string, is_error: boolean, duration_ms?: number}
 *   | {type: "agent.file", file: StoredFile}
 *   | {type: "context.compacted"}
 *   | {type: "turn.warning", message: string}
 *   | {type: "turn.retrying", reason: "model_error" | "worker_lost", attempt: number}
 *   | {type: "turn.waiting", calls: PendingCall[]}
 *   | {type: "turn.completed", usage: Usage, stop_reason: string, next_turn_id?: string}
 *   | {type: "turn.cancelled", usage: Usage | null, next_turn_id?: string}
 *   | {type: "turn.failed", usage: Usage | null, error: {type: string, message: string}, next_turn_id?: string}
 * )} SessionEvent
 */

/**
 * @template {SessionEvent["type"]} T
 * @typedef {Extract<SessionEvent, {type: T}>} EventOf
 */

/**
 * @typedef {EventOf<"agent.thinking.delta" | "agent.message.delta">} Delta
 * @typedef {EventOf<"turn.completed" | "turn.cancelled" | "turn.failed">} TerminalEvent
 */

export {};
