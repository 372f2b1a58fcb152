// Tokens by day, as stacked columns.

/** @import { Usage } from "../../api/types.js" */
import { h } from "../../lib/dom.js";
import { count, shortCount } from "../../lib/format.js";

/** @type {{name: string, label: string, of: (usage: Usage) => number}[]} */
const SERIES = [
  { name: "cached", label: "Cached input", of: (usage) => usage.cached_input_tokens },
  { name: "input", label: "Other input", of: (usage) => usage.input_tokens - usage.cached_input_tokens },
  { name: "output", label: "Output", of: (usage) => usage.output_tokens },
];
const INTERVALS = 4;

const dayName = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** The smallest round step of which INTERVALS reach the peak. @param {number} peak */
function gridStep(peak) {
  const least = Math.max(peak / INTERVALS, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 3, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {(Usage & {date: string})[]} days Every day of the period, in order. */
export function usageChart(days) {
  const step = gridStep(Math.max(...days.map((day) => day.input_tokens + day.output_tokens)));
  const names = days.map((day) => dayName.format(new Date(day.date)));
  const columns = days.map((day, index) => {
    const title = `${names[index]}: ${count(day.input_tokens)} tokens in, ${count(day.output_tokens)} out`;
    return h(
      "div",
      { title, role: "img" },
      SERIES.map((series) => {
        const part = h("span", { class: series.name });
        part.style.height = `${(100 * series.of(day)) / (step * INTERVALS)}%`;
        return part;
      }),
    );
  });
  const scale = Array.from({ length: INTERVALS + 1 }, (_, index) => h("span", {}, shortCount(step * index)));
  const dates = [names[0], names[Math.floor(names.length / 2)], names.at(-1)].map((name) => h("span", {}, name));
  const legend = h(
    "ul",
    { class: "legend" },
    SERIES.map((series) => h("li", { class: series.name }, series.label)),
  );
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, h("strong", {}, "Tokens a day (UTC)"), legend),
    h("div", { class: "chart-scale", "aria-hidden": "true" }, scale),
    h("div", { class: "chart-columns" }, columns),
    h("div", { class: "chart-dates", "aria-hidden": "true" }, dates),
  );
}
