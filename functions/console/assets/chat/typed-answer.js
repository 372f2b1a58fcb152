// A turn's typed answer, as fields, lists and tables.

import { h, table } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { Numeral, parseKeeping } from "../lib/json.js";

/** @param {string} text The reply that holds the answer. @param {unknown} output The answer as the API parsed it. */
export function typedAnswer(text, output) {
  return h(
    "section",
    { class: "typed-answer", "aria-label": "Typed answer" },
    h("header", {}, icon("code"), "Typed answer"),
    valueOf(exactly(text, output)),
  );
}

/** @param {string} text @param {unknown} fallback For JSON that the model wrapped in something else. */
function exactly(text, fallback) {
  try {
    return parseKeeping(text, () => true);
  } catch {
    return fallback;
  }
}

/** @param {unknown} value @returns {value is object} */
const hasParts = (value) => typeof value === "object" && value !== null && !(value instanceof Numeral);

/** The fields that all the items have, if they are records of plain values and so make a table. @param {unknown[]} items */
function columnsOf(items) {
  const columns = Object.keys(items[0] ?? {});
  /** @param {unknown} item */
  const fits = (item) =>
    hasParts(item) &&
    !Array.isArray(item) &&
    JSON.stringify(Object.keys(item)) === JSON.stringify(columns) &&
    !Object.values(item).some(hasParts);
  return columns.length > 0 && items.every(fits) ? columns : null;
}

/** @param {unknown} value @returns {HTMLElement} */
function valueOf(value) {
  if (typeof value === "string" && value) return h("span", { dir: "auto" }, value);
  if (!hasParts(value)) return h("code", {}, value === "" ? '""' : String(value));
  if (Object.keys(value).length === 0) return h("code", {}, JSON.stringify(value));
  if (Array.isArray(value)) return listOf(value);
  const fields = Object.entries(value).map(([name, field]) =>
    h("div", { class: hasParts(field) && "nested" }, h("dt", {}, name), h("dd", {}, valueOf(field))),
  );
  return h("dl", {}, fields);
}

/** @param {any[]} items */
function listOf(items) {
  const columns = columnsOf(items);
  if (!columns) {
    const entries = items.map((item) => h("li", {}, valueOf(item)));
    return h("ol", {}, entries);
  }
  const rows = items.map((item) => Object.values(item).map(valueOf));
  return Object.assign(table(columns, rows), { tabIndex: 0 });
}
