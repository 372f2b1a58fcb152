// A session's metadata as rows of name and value. Only what the user changed is sent, so that others' changes stand.

import { h } from "../lib/dom.js";
import { icon, iconButton } from "../lib/icons.js";

/** @param {string} name @param {string} value @param {() => void} onRemove */
function pairRow(name, value, onRemove) {
  const nameInput = h("input", { value: name, "aria-label": "Name", placeholder: "Name", autocapitalize: "none" });
  const valueInput = h("textarea", { rows: 1, "aria-label": "Value", placeholder: "Value", dir: "auto" }, value);
  // Fields rewrite line breaks, so one that was not edited stands for the text that it was given.
  const shown = { name: nameInput.value, value: valueInput.value };
  return {
    element: h("div", {}, nameInput, valueInput, iconButton("close", `Remove ${name || "this pair"}`, onRemove)),
    focus: () => nameInput.focus(),
    name: () => (nameInput.value === shown.name ? name : nameInput.value.trim()),
    value: () => (valueInput.value === shown.value ? value : valueInput.value),
  };
}

/** @param {Record<string, string>} metadata */
export function metadataEditor(metadata) {
  const before = new Map(Object.entries(metadata));
  /** @type {Set<ReturnType<typeof pairRow>>} */
  const rows = new Set();
  const add = h(
    "button",
    { type: "button", class: "button", onclick: () => addRow("", "").focus() },
    icon("plus"),
    "Add pair",
  );
  const element = h("fieldset", { class: "pairs" }, h("legend", {}, "Metadata"), add);

  /** @param {string} name @param {string} value */
  function addRow(name, value) {
    const row = pairRow(name, value, () => {
      rows.delete(row);
      row.element.remove();
      add.focus();
    });
    rows.add(row);
    add.before(row.element);
    return row;
  }

  /** The patch that makes the user's changes, with null for a pair that is to go. */
  function changes() {
    /** @type {Map<string, string>} */
    const after = new Map();
    for (const row of rows) {
      const [name, value] = [row.name(), row.value()];
      if (!name && !value) continue;
      if (!name || after.has(name)) {
        row.focus();
        throw new Error(name ? `Two pairs are named “${name}”.` : "Give each pair a name.");
      }
      after.set(name, value);
    }
    const changed = [...new Set([...before.keys(), ...after.keys()])].filter((it) => before.get(it) !== after.get(it));
    return Object.fromEntries(changed.map((name) => [name, after.get(name) ?? null]));
  }

  for (const [name, value] of before) addRow(name, value);
  return { element, changes };
}
