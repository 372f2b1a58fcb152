// The inputs of the agent's form. What one holds is plain JSON, valid or not, so that a draft can keep it.

import { h } from "../../lib/dom.js";
import { keepFocus } from "../../lib/focus.js";
import { choice, field, parseNames } from "../../lib/forms.js";
import { icon, iconButton } from "../../lib/icons.js";
import { parseJson } from "../../lib/json.js";
import { region } from "../../lib/load.js";
import { select } from "./parts.js";

/**
 * @typedef {object} Control
 * @property {HTMLElement} element
 * @property {() => any} read What it holds.
 * @property {(held: any) => void} write
 * @property {(held: any) => unknown} parse Gives the setting's value, or throws what is wrong.
 * @property {(signal: AbortSignal) => void} [reveal] Called when it first comes into view.
 *
 * @typedef {{label: string, hint?: string}} Caption
 * @typedef {{id: string, name: string, description?: string}} Option
 */

const CODE = { class: "mono", spellcheck: "false", autocapitalize: "none" };

/**
 * @param {Caption} caption @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} input
 * @param {string} text @param {(text: string) => unknown} parse @returns {Control}
 */
function written({ label, hint }, input, text, parse) {
  input.value = text;
  return { element: field(label, input, hint), read: () => input.value, write: (held) => (input.value = held), parse };
}

/** @param {Caption} caption @param {...(Node | Node[])} content */
function group({ label, hint }, ...content) {
  return h("fieldset", {}, h("legend", {}, label), ...content, hint && h("small", {}, hint));
}

/** @param {Caption} caption @param {string} value */
export function line(caption, value) {
  return written(caption, h("input", { required: true }), value, (text) => text.trim());
}

/** @param {Caption} caption @param {string | null} value @param {{code?: boolean}} [options] */
export function paragraphs(caption, value, { code } = {}) {
  const input = h("textarea", code ? { ...CODE, rows: 2 } : { class: "prose", rows: 8 });
  return written(caption, input, value ?? "", (text) => (text.trim() ? text : null));
}

/** @param {Caption} caption @param {number | null} value */
export function whole(caption, value) {
  return written(caption, h("input", { inputmode: "numeric" }), String(value ?? ""), (text) => {
    const digits = text.normalize("NFKC").trim();
    if (!/^([1-9]\d{0,8})?$/.test(digits)) throw new Error("write a whole number such as 4096, or leave it empty.");
    return digits ? Number(digits) : null;
  });
}

/** @param {Caption} caption @param {string | null} value @param {[string, string][]} options */
export function oneOf(caption, value, options) {
  return written(caption, select("", options), value ?? "", (text) => text || null);
}

/** @param {Caption} caption @param {string[]} value */
export function names(caption, value) {
  return written(caption, h("textarea", { ...CODE, rows: 2 }), value.join("\n"), parseNames);
}

/** @param {Caption} caption @param {unknown} value @param {[] | null} none @param {string} placeholder */
export function json(caption, value, none, placeholder) {
  const text = JSON.stringify(value) === JSON.stringify(none) ? "" : JSON.stringify(value, null, 2);
  return written(caption, h("textarea", { ...CODE, rows: 3, placeholder }), text, (held) => {
    try {
      return held.trim() ? parseJson(held) : none;
    } catch (error) {
      throw new Error(`this is not JSON. ${/** @type {Error} */ (error).message}.`, { cause: error });
    }
  });
}

/** @param {Caption} caption @param {boolean} value @returns {Control} */
export function toggle({ label, hint }, value) {
  const input = h("input", { type: "checkbox", checked: value });
  return {
    element: choice(label, input, hint),
    read: () => input.checked,
    write: (held) => (input.checked = held),
    parse: (held) => held,
  };
}

/** @param {Caption} caption @param {string[]} value @param {Option[]} options @returns {Control} */
export function someOf(caption, value, options) {
  const inputs = options.map(({ id }) => h("input", { type: "checkbox", value: id, checked: value.includes(id) }));
  const boxes = options.map(({ name, description }, index) => choice(name, inputs[index], description));
  return {
    element: group(caption, h("div", { class: "ticks" }, boxes)),
    read: () => inputs.filter((input) => input.checked).map((input) => input.value),
    write: (held) => inputs.forEach((input) => (input.checked = held.includes(input.value))),
    // Those that were there keep their order.
    parse: (held) => [...new Set([...value.filter((id) => held.includes(id)), ...held])],
  };
}

/**
 * Ticks for options that are fetched only once they are in view. Until then it holds what it was given.
 * @param {Caption} caption @param {string[]} value
 * @param {(wanted: string[], signal: AbortSignal) => Promise<{options: Option[], hint?: string}>} load Offers all of `wanted`.
 * @returns {Control}
 */
export function someOfFetched({ label }, value, load) {
  const element = h("div");
  let held = value;

  /** @param {AbortSignal} signal */
  async function ticks(signal) {
    const { options, hint } = await load([...new Set([...value, ...held])], signal);
    const control = someOf({ label, hint }, value, options);
    control.write(held);
    control.element.addEventListener("input", () => (held = /** @type {string[]} */ (control.parse(control.read()))));
    return control.element;
  }

  return {
    element,
    read: () => held,
    write: (ids) => (held = ids),
    parse: (ids) => ids,
    reveal: (signal) => element.append(region(signal, ticks, "field-sized").element),
  };
}

/**
 * Ticks for the options, and a box for any other names.
 * @param {Caption} caption @param {Caption} othersCaption @param {string[]} value @param {Option[]} options
 * @returns {Control}
 */
export function someOfOrOthers(caption, othersCaption, value, options) {
  const unlisted = value.filter((name) => !options.some(({ id }) => id === name));
  const parts = [someOf(caption, value, options), names(othersCaption, unlisted)];
  return {
    element: h("div", { class: "form" }, ...parts.map((part) => part.element)),
    read: () => parts.map((part) => part.read()),
    write: (held) => parts.forEach((part, index) => part.write(held[index])),
    parse: (held) => [...new Set(parts.flatMap((part, index) => part.parse(held[index])))],
  };
}

/** A row for each variable, since a value may hold line breaks. @param {Caption} caption @param {Record<string, string>} value @returns {Control} */
export function variables(caption, value) {
  const rows = h("div", { class: "variables" });
  const add = h("button", { type: "button", class: "button", onclick: addRow }, icon("plus"), "Add variable");

  /** @param {string[]} pair */
  function row([name, text]) {
    const element = h(
      "div",
      {},
      h("input", { ...CODE, "aria-label": "Variable's name", placeholder: "NAME", value: name }),
      h("textarea", { ...CODE, "aria-label": "Variable's value", placeholder: "value", rows: 1 }, text),
      iconButton("close", "Remove variable", () => {
        keepFocus(rows, () => element.remove());
        if (!rows.firstChild) add.focus();
        rows.dispatchEvent(new Event("input", { bubbles: true }));
      }),
    );
    return element;
  }

  function addRow() {
    rows
      .appendChild(row(["", ""]))
      .querySelector("input")
      ?.focus();
  }

  /** @param {string[][]} held */
  const write = (held) => rows.replaceChildren(...held.map(row));
  write(Object.entries(value));
  return {
    element: group(caption, rows, add),
    read: () =>
      [...rows.children]
        .map((each) => [each.querySelector("input")?.value, each.querySelector("textarea")?.value])
        .filter((pair) => pair.some(Boolean)),
    write,
    parse(/** @type {string[][]} */ held) {
      const pairs = held.map(([name, text]) => [name.trim(), text]);
      const repeated = pairs.find(([name], index) => pairs.findIndex(([other]) => other === name) < index);
      if (repeated) throw new Error(`“${repeated[0]}” is there twice.`);
      // A text box gives every line break as \n, which must not rewrite a value that nobody touched.
      const kept = pairs.map(([name, text]) => {
        const untouched = Object.hasOwn(value, name) && value[name].replace(/\r\n?/g, "\n") === text;
        return [name, untouched ? value[name] : text];
      });
      return Object.fromEntries(kept);
    },
  };
}
