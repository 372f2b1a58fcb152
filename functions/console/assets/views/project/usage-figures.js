// Turns, tokens and cost: their sums, and the tiles and tables that show them.

/** @import { UsageRow } from "../../api/types.js" */
/** @import { Child } from "../../lib/dom.js" */
import { h, table } from "../../lib/dom.js";
import { cost, count } from "../../lib/format.js";

/** @typedef {Pick<UsageRow, "turns" | "input_tokens" | "cached_input_tokens" | "output_tokens" | "cost_usd">} Figures */

/** @type {{label: string, of: (figures: Figures) => string}[]} */
const MEASURES = [
  // What has no price is not free, so it is never shown as $0.
  { label: "Cost", of: ({ cost_usd }) => (cost_usd === null ? "No price" : cost(cost_usd)) },
  { label: "Turns", of: ({ turns }) => count(turns) },
  { label: "Input tokens", of: ({ input_tokens }) => count(input_tokens) },
  { label: "Of which cached", of: ({ cached_input_tokens }) => count(cached_input_tokens) },
  { label: "Output tokens", of: ({ output_tokens }) => count(output_tokens) },
];

/** @param {Figures[]} rows @returns {Figures} */
export function total(rows) {
  const sum = (/** @type {keyof Figures} */ name) => rows.reduce((sum, row) => sum + (row[name] ?? 0), 0);
  const unpriced = rows.length > 0 && rows.every((row) => row.cost_usd === null);
  return {
    turns: sum("turns"),
    input_tokens: sum("input_tokens"),
    cached_input_tokens: sum("cached_input_tokens"),
    output_tokens: sum("output_tokens"),
    cost_usd: unpriced ? null : sum("cost_usd"),
  };
}

/** @param {Figures} figures */
export function tiles(figures) {
  return h(
    "dl",
    { class: "tiles" },
    MEASURES.map(({ label, of }) => h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, of(figures)))),
  );
}

/** @template {Figures} T @param {string} heading Of the first column. @param {T[]} rows @param {(row: T) => Child} name */
export function figuresTable(heading, rows, name) {
  const element = table(
    [heading, ...MEASURES.map(({ label }) => label)],
    rows.map((row) => [name(row), ...MEASURES.map(({ of }) => of(row))]),
    "figures",
  );
  // On a narrow screen it scrolls sideways, which the keyboard must be able to do too.
  element.tabIndex = 0;
  return element;
}
