// Failures in words for people. The API's own messages are for programmers, and name headers, fields and ids.

import { ApiError } from "../api/client.js";
import { count, size } from "./format.js";

const ID = /\b[a-z]{2,5}_[0-9A-Za-z]{20,}\b/g;
const BYTES = /\b(\d{4,}) bytes\b/g;

/** @type {Record<string, string | ((details: any) => string)>} */
const WORDING = {
  unauthorized: "This key no longer works.",
  insufficient_scope: ({ required_scope }) => lacking(required_scope),
  not_found: "There is nothing at this address.",
  session_running: "The agent is still at work in this session. Wait for it to finish, or stop it.",
  version_conflict: "Someone else changed this in the meantime. Look at their version, then try again.",
  idempotency_key_reused:
    "An earlier try was received, with different content. Check what arrived before sending again.",
  payload_too_large: ({ max_bytes }) => `That is too large.${max_bytes ? ` The limit is ${size(max_bytes)}.` : ""}`,
  validation_error: ({ fields }) => fields?.map(fieldProblem).join(" "),
  unknown_model: "That model is no longer available. Choose another.",
  metadata_too_large: "That is more metadata than a session can hold. Remove some pairs.",
  rate_limited: "This key has made too many requests. Wait a minute and try again.",
  too_many_running_turns: "The project has as many sessions at work as it may. Try again when one has finished.",
  too_many_streams: "The project has too many live connections. Try again shortly.",
  too_many_pending_messages: "Too many messages are waiting in this session. Take one back, or wait for one to begin.",
  internal_error: "Something went wrong on the server. Try again.",
  unavailable: "The server is not available just now. Try again shortly.",
};

/** @param {string} name Such as `mcp_servers` or `agent_id`. */
function words(name) {
  return name
    .replace(/_id$/, "")
    .replaceAll("_", " ")
    .replace(/\b(mcp|url)\b/g, (short) => short.toUpperCase());
}

/** What to tell someone whose key is without a scope. @param {string} [scope] */
export function lacking(scope) {
  if (!scope) return "This key is not allowed to do that.";
  const [things, access] = scope.split(":");
  return `This key is not allowed to ${access === "read" ? "see" : "change"} ${words(things)}.`;
}

/** What the console's forms call the fields that the API names otherwise. @type {Record<string, string>} */
const FIELDS = {
  require_approval: "A tool that needs approval",
  output_schema: "The schema of the typed answer",
  cron: "The cron expression",
  timezone: "The time zone",
  content: "The message",
};

/** What the server's parsers say, in their place. @type {[RegExp, string][]} */
const JARGON = [
  [/ \(Invalid pattern: .*\)/, ""],
  [/is not valid under any of the schemas listed in the '\w+' keyword/, "is not allowed there"],
  [/one of `tools`/, "one of your own tools"],
  [/^SKILL\.md: it /, "its SKILL.md "],
  [/is required, since `memory` is on/, "must be named, because this agent keeps notes on each user"],
];

/** @param {{path: string, message: string}} problem */
function fieldProblem({ path, message }) {
  const numbered = path.replace(/\[(\d+)\]/g, (_, index) => ` ${Number(index) + 1}`);
  const name = FIELDS[path.replace(/\[\d+\]$/, "")] ?? words(numbered).replaceAll(".", " › ");
  const fault = JARGON.reduce((text, [jargon, plain]) => text.replace(jargon, plain), message);
  const joint = /^(is|must|has|cannot|may|needs) /.test(fault) ? " " : ": ";
  const text = name && name !== "body" ? name + joint + fault : fault;
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");
}

/** @param {ApiError} error */
function reworded({ type = "", details }) {
  const wording = WORDING[type];
  if (wording) return typeof wording === "string" ? wording : wording(details);
  const missing = /^(\w+)_not_found$/.exec(type)?.[1];
  return missing && `That ${words(missing)} is not in this project. It may have been deleted.`;
}

/** A message from the server, less its ids, code marks and byte counts. @param {string} message */
export function plainly(message) {
  return message
    .replace(ID, "…")
    .replace(BYTES, (_, bytes) => size(Number(bytes)))
    .replace(/\b\d{5,}(?= (tokens|characters))/g, (number) => count(Number(number)))
    .replace(/`([^`]*)`/g, "“$1”");
}

/** What to show for anything that was thrown. @param {unknown} error */
export function explain(error) {
  if (error instanceof ApiError) return plainly(reworded(error) || error.message);
  return error instanceof Error ? error.message : String(error);
}

/**
 * What to throw for a failed request that makes something, and has no key against repeats. Without a reply it may still
 * have made it, and sending it again would make two.
 * @param {unknown} error @param {string} advice
 */
export function unconfirmed(error, advice) {
  if (!(error instanceof ApiError && error.outage)) return error;
  return new Error(`The server did not confirm this, but it may have been saved. ${advice}`, { cause: error });
}

/** Whether it only means that the user went elsewhere. @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}
