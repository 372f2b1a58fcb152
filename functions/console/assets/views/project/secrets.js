// Fields for secrets, which are sent once and never shown.

import { h } from "../../lib/dom.js";
import { iconButton } from "../../lib/icons.js";
import { textButton, VERBATIM } from "./parts.js";

/**
 * Masked by the style sheet. A password field would have the browser offer to save it, or fill in the console's own key.
 * @param {string} [label] If no visible one names it.
 */
export function secretInput(label) {
  return h("input", { ...VERBATIM, class: "secret", required: true, "aria-label": label, placeholder: "Bearer …" });
}

/** Rows of a header's name and its secret value. @param {string[]} names Those to start with. @param {string} hint */
export function headersEditor(names, hint) {
  const rows = h("div", { class: "header-rows" });
  const add = textButton("plus", "Add header", () => addRow("").focus());

  /** @param {string} initial */
  function addRow(initial) {
    const attributes = { ...VERBATIM, required: true, "aria-label": "Header name", placeholder: "Authorization" };
    const name = h("input", { ...attributes, value: initial });
    const remove = iconButton("close", "Remove header", () => {
      row.remove();
      add.focus();
    });
    /** @type {HTMLElement} */
    const row = h("div", {}, name, secretInput("Header value"), remove);
    rows.append(row);
    return name;
  }

  function value() {
    const pairs = [...rows.children].map((row) => [...row.querySelectorAll("input")].map((it) => it.value.trim()));
    const lowered = pairs.map(([name]) => name.toLowerCase());
    const twice = pairs.find((_, index) => lowered.indexOf(lowered[index]) < index);
    if (twice) throw new Error(`The header ${twice[0]} is there twice. Remove one.`);
    return Object.fromEntries(pairs);
  }

  names.forEach(addRow);
  const legend = h("legend", {}, "Headers");
  return { element: h("fieldset", { class: "field" }, legend, rows, add, h("small", {}, hint)), value };
}
