// Tokens and cost by day, as stacked columns.

/** @import { Figures } from "./usage-figures.js" */
import { h } from "../../lib/dom.js";
import { cost, count, shortCount } from "../../lib/format.js";

/** @typedef {Figures & {date: string}} Day */

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {{name: string, label: string, of: (day: Day) => number}[]} series From the bottom up.
 * @property {number} finest The smallest step that the scale can show.
 * @property {(value: number) => string} mark A value on the scale.
 * @property {(day: Day) => string} describe
 */

const INTERVALS = 4;

const dayName = new Intl.DateTimeFormat("en", { month: "short", day: "numeric", timeZone: "UTC" });

/** The smallest round step of which INTERVALS reach the peak. @param {number} peak @param {number} finest */
function gridStep(peak, finest) {
  const least = Math.max(peak / INTERVALS, finest);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 3, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {Day[]} days Every day of the period, in order. @param {Measure} measure */
function chart(days, { title, series, finest, mark, describe }) {
  const step = gridStep(Math.max(...days.map((day) => series.reduce((sum, { of }) => sum + of(day), 0))), finest);
  const names = days.map((day) => dayName.format(new Date(day.date)));
  const columns = days.map((day, index) =>
    h(
      "div",
      { title: `${names[index]}: ${describe(day)}`, role: "img" },
      series.map(({ name, of }) => {
        const part = h("span", { class: name });
        part.style.height = `${(100 * of(day)) / (step * INTERVALS)}%`;
        return part;
      }),
    ),
  );
  const scale = Array.from({ length: INTERVALS + 1 }, (_, index) => h("span", {}, mark(step * index)));
  const dates = [...new Set([names[0], names[Math.floor(names.length / 2)], names.at(-1)])];
  const legend = h(
    "ul",
    { class: "legend" },
    series.map(({ name, label }) => h("li", { class: name }, label)),
  );
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", {}, h("strong", {}, title), series.length > 1 && legend),
    h("div", { class: "chart-scale", "aria-hidden": "true" }, scale),
    h("div", { class: "chart-columns" }, columns),
    h(
      "div",
      { class: "chart-dates", "aria-hidden": "true" },
      dates.map((name) => h("span", {}, name)),
    ),
  );
}

/** @param {Day[]} days */
export function tokenChart(days) {
  return chart(days, {
    title: "Tokens a day (UTC)",
    series: [
      { name: "cached", label: "Cached input", of: (day) => day.cached_input_tokens },
      { name: "input", label: "Other input", of: (day) => day.input_tokens - day.cached_input_tokens },
      { name: "output", label: "Output", of: (day) => day.output_tokens },
    ],
    finest: 1,
    mark: shortCount,
    describe: (day) => `${count(day.input_tokens)} tokens in, ${count(day.output_tokens)} out`,
  });
}

/** @param {Day[]} days */
export function costChart(days) {
  return chart(days, {
    title: "Cost a day (UTC)",
    series: [{ name: "spent", label: "Cost", of: (day) => day.cost_usd ?? 0 }],
    finest: 0.001,
    mark: cost,
    describe: (day) => (day.cost_usd === null ? "no price" : cost(day.cost_usd)),
  });
}
