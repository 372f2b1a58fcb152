// The project's turns and tokens over a period.

/** @import { UsageRow } from "../../api/types.js" */
/** @import { Context, View } from "../view.js" */
import { api } from "../../api/client.js";
import { h, table } from "../../lib/dom.js";
import { count } from "../../lib/format.js";
import { usageChart } from "./usage-chart.js";

const PERIODS = [7, 30, 90];
const DEFAULT_PERIOD = 30;
const DAY_MS = 86_400_000;
const MEASURES = /** @type {const} */ ([
  ["turns", "Turns"],
  ["input_tokens", "Input tokens"],
  ["cached_input_tokens", "Of which cached"],
  ["output_tokens", "Output tokens"],
]);

/** @param {UsageRow[]} rows */
function total(rows) {
  const sums = { turns: 0, input_tokens: 0, cached_input_tokens: 0, output_tokens: 0 };
  for (const row of rows) for (const [name] of MEASURES) sums[name] += row[name];
  return sums;
}

/** @param {number} length In days, ending today. @param {AbortSignal} signal */
async function report(length, signal) {
  const dates = Array.from(
    { length },
    (_, index) => new Date(Date.now() - (length - 1 - index) * DAY_MS).toISOString().split("T")[0],
  );
  /** @type {{items: UsageRow[]}} */
  const { items } = await api("GET", "usage", { query: { from: dates[0], to: dates.at(-1) }, signal });
  const sums = total(items);
  const tiles = MEASURES.map(([name, label]) =>
    h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, count(sums[name]))),
  );
  const byModel = [...new Set(items.map((row) => row.model_id))].sort().map((model) => {
    const own = total(items.filter((row) => row.model_id === model));
    return [model, ...MEASURES.map(([name]) => count(own[name]))];
  });
  return h(
    "div",
    { class: "column stack" },
    h("dl", { class: "tiles" }, tiles),
    usageChart(dates.map((date) => ({ date, ...total(items.filter((row) => row.date === date)) }))),
    byModel.length > 0 && table(["Model", ...MEASURES.map(([, label]) => label)], byModel, "figures"),
  );
}

/** @param {Context} context @returns {Promise<View>} */
export async function usageView({ signal, setHeader }) {
  const options = PERIODS.map((days) =>
    h("option", { value: days, selected: days === DEFAULT_PERIOD }, `Last ${days} days`),
  );
  const period = h("select", { "aria-label": "Period", onchange: show }, options);
  const element = h("div", { class: "page" });

  async function show() {
    const chosen = period.value;
    const content = await report(Number(chosen), signal);
    if (chosen === period.value) element.replaceChildren(content);
  }

  setHeader("Usage", period);
  await show();
  return { element };
}
