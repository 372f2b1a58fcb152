// Where a turn's time went, worked out from the times of its events.

/** @import { SessionEvent } from "../api/types.js" */
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";

const KINDS = { queue: "Queue", model: "Model", tools: "Tools", waiting: "Waiting", other: "Saving" };
const MAX_ROWS = 200;

/**
 * Spans overlap where calls ran together. `share` counts each moment once, for the span that ended next.
 * @typedef {{kind: keyof typeof KINDS, label: string, start: number, end: number, share: number}} Span
 */

/**
 * What went on between two neighbouring events, if the turn was not waiting.
 * @param {SessionEvent} before @param {SessionEvent} after @param {number} openCalls Calls with no result at `before`.
 * @returns {Span["kind"]}
 */
function kindOf(before, after, openCalls) {
  if (before.type === "user.message") return "queue";
  switch (after.type) {
    case "turn.started":
      return "queue";
    case "agent.tool_result":
      return "tools";
    case "agent.file":
    case "turn.completed":
    case "turn.warning":
      return "other";
    case "turn.cancelled":
    case "turn.failed":
      return openCalls ? "tools" : "model";
    default:
      return "model";
  }
}

/** @param {SessionEvent[]} events */
function spansOf(events) {
  /** @type {Span[]} */
  const spans = [];
  /** The names of the calls that have no result yet. @type {Map<string, string>} */
  const open = new Map();
  let unanswered = 0;
  for (const [index, after] of events.slice(1).entries()) {
    const before = events[index];
    if (before.type === "turn.waiting") unanswered = before.calls.length;
    else unanswered = before.type === "user.answer" ? unanswered - 1 : 0;
    const kind = unanswered > 0 ? "waiting" : kindOf(before, after, open.size);
    const end = Date.parse(after.created_at);
    const share = Math.max(0, end - Date.parse(before.created_at));
    const last = spans.at(-1);
    if (kind === "tools" && after.type === "agent.tool_result") {
      const start = end - Math.max(share, after.duration_ms ?? 0);
      spans.push({ kind, label: open.get(after.call_id) ?? KINDS.tools, start, end, share });
    } else if (last?.kind === kind && kind !== "tools") {
      last.end += share;
      last.share += share;
    } else {
      spans.push({ kind, label: KINDS[kind], start: end - share, end, share });
    }
    if (after.type === "agent.tool_call") open.set(after.call_id, after.name);
    if (after.type === "agent.tool_result") open.delete(after.call_id);
  }
  return spans.sort((one, other) => one.start - other.start);
}

/** @param {Span[]} spans */
function legend(spans) {
  return h(
    "ul",
    { class: "legend" },
    Object.entries(KINDS).map(([kind, label]) => {
      const own = spans.filter((span) => span.kind === kind);
      const total = own.reduce((sum, span) => sum + span.share, 0);
      return own.length > 0 && h("li", { class: kind }, `${label} ${duration(total)}`);
    }),
  );
}

/** @param {SessionEvent[]} events One whole turn, oldest first. */
export function timeline(events) {
  const spans = spansOf(events);
  const origin = spans[0]?.start ?? 0;
  const total = spans.reduce((latest, span) => Math.max(latest, span.end), origin) - origin;
  const rows = spans.slice(0, MAX_ROWS).map((span) => {
    const bar = h("span", { class: `bar ${span.kind}` });
    bar.style.left = `${(100 * (span.start - origin)) / (total || 1)}%`;
    bar.style.width = `${(100 * (span.end - span.start)) / (total || 1)}%`;
    return h(
      "li",
      {},
      h("span", { class: "clip" }, span.label),
      h("span", { class: "track" }, bar),
      h("span", {}, duration(span.end - span.start)),
    );
  });
  return h(
    "section",
    { class: "timeline", "aria-label": "Timeline" },
    h("header", {}, h("strong", {}, `${duration(total)} in all`), legend(spans)),
    h("ol", {}, rows),
    spans.length > MAX_ROWS && h("small", {}, `The first ${MAX_ROWS} of ${spans.length} steps.`),
  );
}
