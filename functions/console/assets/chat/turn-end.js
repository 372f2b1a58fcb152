// What closes a turn: how it ended, its tokens and cost, what can be done about it, and its timeline on request.

/** @import { EventOf, TerminalEvent } from "../api/types.js" */
import { listAll } from "../api/client.js";
import { can } from "../api/identity.js";
import { copyButton } from "../lib/copy.js";
import { fold, h } from "../lib/dom.js";
import { cost } from "../lib/format.js";
import { guard } from "../lib/guard.js";
import { icon, iconButton } from "../lib/icons.js";
import { region } from "../lib/load.js";
import { describeFailure } from "./failure-words.js";
import { timeline, tokens } from "./timeline.js";

/**
 * @typedef {object} TurnActions
 * @property {(turnId: string) => unknown} retry
 * @property {(turnId: string) => unknown} edit
 * @property {(eventId: string) => unknown} fork
 */

/** @type {Record<string, string>} */
const STOP_REASONS = {
  max_output_tokens: "Reached the model's output limit",
  max_steps: "Reached the step limit",
  max_tokens: "Reached the token budget",
  refusal: "The model refused",
};

/** @param {TerminalEvent} event */
export function outcome(event) {
  if (event.type === "turn.completed") return STOP_REASONS[event.stop_reason] ?? "Completed";
  return event.type === "turn.cancelled" ? "Stopped" : "Failed";
}

/** @param {string} sessionId @param {EventOf<"turn.failed">} event @param {TurnActions} actions */
function failureCard(sessionId, { error, turn_id, created_at }, actions) {
  const { title, detail, advice } = describeFailure(error);
  // What the card leaves out is what whoever looks into the failure needs.
  const report = `${error.type}: ${error.message}\nSession ${sessionId}, turn ${turn_id}, at ${created_at}`;
  const remedies = can("sessions:write") && [
    h("button", { type: "button", class: "button", onclick: () => actions.retry(turn_id) }, icon("retry"), "Retry"),
    h("button", { type: "button", class: "button", onclick: () => actions.edit(turn_id) }, icon("rename"), "Edit"),
  ];
  return h(
    "div",
    { class: "failure" },
    h("h2", {}, icon("alert"), title),
    detail && h("p", {}, detail),
    advice && h("p", { class: "about" }, advice),
    guard(h("div", { class: "buttons" }, remedies, copyButton("Copy details", report))),
  );
}

/** @param {string} sessionId @param {TerminalEvent} event @param {HTMLElement} badge @param {TurnActions} actions */
export function turnEnd(sessionId, event, badge, actions) {
  const { usage, turn_id } = event;
  const summary = [
    h("strong", {}, outcome(event)),
    badge,
    usage?.input_tokens ? h("span", { class: "tokens" }, tokens(usage)) : null,
    usage?.cost_usd ? h("span", {}, cost(usage.cost_usd)) : null,
    h("u", {}, "Timeline"),
  ];
  // Fetched afresh: the turn's start may be on a page of history that is not loaded.
  const load = async () => timeline(await listAll(`sessions/${sessionId}/events`, { query: { turn_id } }));
  const hasFailed = event.type === "turn.failed";
  const buttons = can("sessions:write") && [
    !hasFailed && iconButton("retry", "Retry", () => actions.retry(turn_id)),
    iconButton("fork", "Fork from here", () => actions.fork(event.id)),
  ];
  return h(
    "footer",
    { class: "turn-end" },
    hasFailed && failureCard(sessionId, event, actions),
    h(
      "div",
      { class: "closing" },
      fold("", summary, () => region(new AbortController().signal, load).element),
      h("div", { class: "turn-actions" }, buttons),
    ),
  );
}
