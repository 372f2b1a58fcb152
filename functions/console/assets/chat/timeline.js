// A turn's steps on a common axis of time, with what each cost.

/** @import { SessionEvent, Usage } from "../api/types.js" */
/** @import { Span } from "./timeline-spans.js" */
import { h } from "../lib/dom.js";
import { cost, count, duration } from "../lib/format.js";
import { covered, spansOf, timeOf } from "./timeline-spans.js";

const KINDS = { queue: "Queue", model: "Model", tools: "Tools", waiting: "Waiting", retry: "Retries" };
const MAX_ROWS = 500;

/** @param {Usage} usage */
export function tokens({ input_tokens, cached_input_tokens, output_tokens }) {
  const cached = cached_input_tokens ? ` (${count(cached_input_tokens)} cached)` : "";
  return `${count(input_tokens)} tokens in${cached}, ${count(output_tokens)} out`;
}

/** @param {Span[]} spans @param {number} total */
function legend(spans, total) {
  const parents = new Set(spans.map((span) => span.parent));
  // A sub-agent's time is that of its own steps and calls.
  const leaves = spans.filter((span) => !span.callId || !parents.has(span.callId));
  const entries = Object.entries(KINDS).map(([kind, label]) => {
    const own = leaves.filter((span) => span.kind === kind);
    return own.length > 0 && h("li", { class: kind }, `${label} ${duration(covered(own))}`);
  });
  const rest = total - covered(leaves);
  const title = "Between steps, as when the sandbox starts or is saved";
  return h(
    "ul",
    { class: "legend" },
    entries,
    rest >= 1 && h("li", { class: "other", title }, `Other ${duration(rest)}`),
  );
}

/** @param {Span} span @param {number} origin @param {number} total @param {boolean} isPriced */
function row({ kind, label, start, end, depth = 0, step }, origin, total, isPriced) {
  const share = (/** @type {number} */ milliseconds) => `${(100 * Math.max(0, milliseconds)) / (total || 1)}%`;
  const bar = h("span", { class: `bar ${kind}` });
  bar.style.left = share(start - origin);
  bar.style.width = share(end - Math.max(start, origin));
  const name = h("span", { class: "clip", title: label }, label);
  name.style.paddingLeft = `${depth}em`;
  const firstToken = typeof step?.first_token_ms === "number" && `first token after ${duration(step.first_token_ms)}`;
  return h(
    "li",
    {},
    name,
    h("span", { class: "track" }, bar),
    h("span", { class: "figure" }, duration(end - start)),
    isPriced && h("span", { class: "figure" }, step?.usage.cost_usd ? cost(step.usage.cost_usd) : ""),
    step && h("small", {}, [tokens(step.usage), firstToken].filter(Boolean).join(" · ")),
  );
}

/** @param {SessionEvent[]} events One whole turn, oldest first. */
export function timeline(events) {
  const spans = spansOf(events);
  const [first, last] = [events[0], events[events.length - 1]];
  const total = timeOf(last) - timeOf(first);
  const spent = "usage" in last && last.usage?.cost_usd;
  const rows = spans.slice(0, MAX_ROWS).map((span) => row(span, timeOf(first), total, Boolean(spent)));
  const totals = spent ? `${duration(total)} and ${cost(spent)}` : duration(total);
  return h(
    "section",
    { class: "timeline", "aria-label": "Timeline" },
    h("header", {}, h("strong", {}, `${totals} in all`), legend(spans, total)),
    h("ol", { tabindex: 0 }, rows),
    spans.length > MAX_ROWS && h("small", {}, `The first ${MAX_ROWS} of ${count(spans.length)} steps.`),
  );
}
