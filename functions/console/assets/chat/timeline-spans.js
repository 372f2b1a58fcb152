// Where a turn's time went: the durations that its steps and calls report, and the times of its other events.

/** @import { EventOf, SessionEvent } from "../api/types.js" */

/**
 * @typedef {object} Span
 * @property {"queue" | "model" | "tools" | "waiting" | "retry"} kind
 * @property {string} label
 * @property {number} start
 * @property {number} end
 * @property {string} [parent] The call of the sub-agent that it belongs to.
 * @property {number} [depth] How many sub-agents down that is.
 * @property {string} [callId]
 * @property {EventOf<"agent.step">} [step]
 */

/** @param {SessionEvent} event */
export const timeOf = (event) => Date.parse(event.created_at);

/** In order of their start, with a sub-agent's after its call. @param {SessionEvent[]} events One turn, oldest first. */
export function spansOf(events) {
  /** @type {Span[]} */
  const spans = [];
  /** @type {Map<string, EventOf<"agent.tool_call">>} */
  const calls = new Map();
  /** When the main agent was last free to ask the model. */
  let ready = timeOf(events[0]);
  /** @type {Span | null} */
  let wait = null;
  for (const [index, event] of events.entries()) {
    const end = timeOf(event);
    const parent = event.parent_call_id;
    // A wait lasts until its last answer, or until whatever ends it in place of one.
    if (wait && (event.type === "user.answer" || events[index - 1].type === "turn.waiting")) wait.end = end;
    else wait = null;

    if (event.type === "turn.started" && spans.length === 0) {
      spans.push({ kind: "queue", label: "Queue", start: ready, end });
    } else if (event.type === "agent.step") {
      spans.push({ kind: "model", label: "Model", start: end - event.duration_ms, end, parent, step: event });
    } else if (event.type === "agent.tool_call") {
      calls.set(event.call_id, event);
    } else if (event.type === "agent.tool_result") {
      const call = calls.get(event.call_id);
      const label = call?.name === "task" ? "Sub-agent" : (call?.name ?? "Tool");
      // One that was interrupted, or outlasted a worker, reports no duration.
      const start = end - (event.duration_ms ?? end - Math.max(timeOf(call ?? event), lastAnswer(spans)));
      if (!event.denied) spans.push({ kind: "tools", label, start, end, parent, callId: event.call_id });
    } else if (event.type === "turn.waiting") {
      spans.push((wait = { kind: "waiting", label: "Waiting", start: end, end }));
    } else if (event.type === "turn.retrying" || (event.type === "turn.failed" && isModels(event))) {
      const pause = "retry_in_ms" in event && event.retry_in_ms;
      spans.push({ kind: "retry", label: "Failed try", start: Math.min(ready, end), end });
      if (pause)
        spans.push({ kind: "retry", label: "Pause", start: end, end: Math.min(end + pause, next(events, index)) });
    }
    if (!parent) ready = Math.max(end, spans.at(-1)?.end ?? end);
  }
  return asTree(spans.sort((one, other) => one.start - other.start));
}

/** @param {EventOf<"turn.failed">} event */
const isModels = (event) => event.error.type.startsWith("model_");

/** @param {SessionEvent[]} events @param {number} index */
const next = (events, index) => timeOf(events[index + 1] ?? events[index]);

/** @param {Span[]} spans */
const lastAnswer = (spans) => spans.findLast((span) => span.kind === "waiting")?.end ?? 0;

/** @param {Span[]} spans @returns {Span[]} */
function asTree(spans) {
  const calls = new Set(spans.map((span) => span.callId));
  const parentOf = (/** @type {Span} */ { parent }) => (calls.has(parent) && parent) || "";
  /** @type {(parent: string, depth: number) => Span[]} */
  const below = (parent, depth) =>
    spans
      .filter((span) => parentOf(span) === parent)
      .flatMap((span) => [{ ...span, depth }, ...(span.callId ? below(span.callId, depth + 1) : [])]);
  return below("", 0);
}

/** The time that spans take up, with what overlaps counted once. @param {Span[]} spans */
export function covered(spans) {
  let [total, reached] = [0, -Infinity];
  for (const { start, end } of spans.toSorted((one, other) => one.start - other.start)) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}
