// Turns, tokens and cost over a period, of the project or of one user.

/** @import { UsageOut } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { region } from "../../lib/load.js";
import { page } from "./parts.js";
import { costChart, tokenChart } from "./usage-chart.js";
import { figuresTable, tiles, total } from "./usage-figures.js";

const DAY_MS = 86_400_000;
const DEFAULT_PERIOD = "30";
const PERIODS = [
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["90", "Last 90 days"],
  ["this-month", "This month"],
  ["last-month", "Last month"],
];

/** The starts of a period's first and last day, in UTC. @param {string} period */
function bounds(period) {
  const now = new Date();
  const [year, month] = [now.getUTCFullYear(), now.getUTCMonth()];
  const today = Date.UTC(year, month, now.getUTCDate());
  if (period === "this-month") return [Date.UTC(year, month), today];
  if (period === "last-month") return [Date.UTC(year, month - 1), Date.UTC(year, month) - DAY_MS];
  return [today - (Number(period) - 1) * DAY_MS, today];
}

/** @param {string} period */
function datesOf(period) {
  const [first, last] = bounds(period);
  const length = (last - first) / DAY_MS + 1;
  return Array.from({ length }, (_, index) => new Date(first + index * DAY_MS).toISOString().split("T")[0]);
}

/** @param {string[]} dates @param {string | undefined} user @param {AbortSignal} signal */
async function report(dates, user, signal) {
  /** @type {UsageOut} */
  const { items } = await api("GET", "usage", { query: { from: dates[0], to: dates.at(-1), user }, signal });
  const days = dates.map((date) => ({ date, ...total(items.filter((row) => row.date === date)) }));
  const models = [...new Set(items.map((row) => row.model_id))]
    .sort()
    .map((id) => ({ id, ...total(items.filter((row) => row.model_id === id)) }));
  const sums = total(items);
  const caveat = items.some((row) => row.cost_usd === null) ? " Calls to models without a price are not in it." : "";
  return [
    tiles(sums),
    tokenChart(days),
    Boolean(sums.cost_usd) && costChart(days),
    models.length > 0 && figuresTable("Model", models, ({ id }) => id),
    h("small", {}, `Cost is that of tokens at this deployment's prices, and is not the provider's bill.${caveat}`),
  ];
}

/** The report, and the control that chooses its period. @param {AbortSignal} signal @param {string} [user] */
export function usageReport(signal, user) {
  const options = PERIODS.map(([value, label]) => h("option", { value, selected: value === DEFAULT_PERIOD }, label));
  const period = h("select", { "aria-label": "Period" }, options);
  const { element, reload } = region(signal, (own) => report(datesOf(period.value), user, own), "stack");
  period.addEventListener("change", reload);
  return { period, element };
}

/** @param {Context} context */
export function usageView({ signal, setHeader }) {
  const { period, element } = usageReport(signal);
  setHeader("Usage", period);
  return page(element);
}
