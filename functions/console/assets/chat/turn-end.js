// The line that closes a turn: how it ended, its tokens, and its timeline on request.

/** @import { TerminalEvent, Usage } from "../api/types.js" */
import { listAll } from "../api/client.js";
import { fold, h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { iconButton } from "../lib/icons.js";
import { timeline } from "./timeline.js";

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

/** @param {Usage} usage */
function tokens({ input_tokens, cached_input_tokens, output_tokens }) {
  const cached = cached_input_tokens ? ` (${count(cached_input_tokens)} cached)` : "";
  return `${count(input_tokens)} tokens in${cached}, ${count(output_tokens)} out`;
}

/**
 * @param {string} sessionId @param {TerminalEvent} event
 * @param {HTMLElement} badge @param {(eventId: string) => void} fork
 */
export function turnEnd(sessionId, event, badge, fork) {
  const summary = [
    h("strong", {}, outcome(event)),
    badge,
    event.usage && h("span", {}, tokens(event.usage)),
    h("u", {}, "Timeline"),
  ];
  // Fetched afresh: the turn's start may be on a page of history that is not loaded.
  const body = async () =>
    timeline(await listAll(`sessions/${sessionId}/events`, { query: { turn_id: event.turn_id } }));
  return h(
    "footer",
    { class: "turn-end" },
    event.type === "turn.failed" &&
      h("p", { class: "problem" }, h("code", {}, event.error.type), " ", event.error.message),
    h(
      "div",
      {},
      fold("", summary, body),
      iconButton("fork", "Fork from here", () => fork(event.id)),
    ),
  );
}
