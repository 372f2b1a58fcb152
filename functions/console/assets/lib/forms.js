// Forms that show their own errors.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { explain, isAbort } from "./errors.js";

/** @param {string} label @param {HTMLElement} control @param {string} [hint] */
export function field(label, control, hint) {
  return h("div", { class: "field" }, h("label", {}, h("span", {}, label), control), hint && h("small", {}, hint));
}

/** @param {string} label @param {HTMLInputElement} input @param {string} [hint] */
export function choice(label, input, hint) {
  return h("label", { class: "choice" }, input, h("span", {}, label, hint && h("small", {}, hint)));
}

/**
 * A checkbox for each item.
 * @param {{id: string, name: string, description?: string}[]} items @param {string[]} [checked]
 */
export function checkboxes(items, checked = []) {
  const inputs = items.map(({ id }) => h("input", { type: "checkbox", value: id, checked: checked.includes(id) }));
  return {
    elements: items.map((item, index) => choice(item.name, inputs[index], item.description)),
    chosen: () => items.filter((_, index) => inputs[index].checked),
  };
}

/** Reads names that spaces, commas or line breaks part. @param {string} text */
export function parseNames(text) {
  return [...new Set(text.split(/[\s,，、]+/).filter(Boolean))];
}

/**
 * Reads lines such as `name=value`.
 * @param {string[]} lines
 * @returns {Record<string, string>}
 */
export function parsePairs(lines) {
  const pairs = lines
    .filter((line) => line.trim())
    .map((line) => {
      // NFKC lets the full-width sign of a Chinese input method pass.
      const at = line.split("").findIndex((character) => character.normalize("NFKC") === "=");
      if (at < 1) throw new Error(`Write “${line.trim()}” as name=value.`);
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    });
  return Object.fromEntries(pairs);
}

/**
 * A form that submits once at a time and shows what `submit` throws.
 * @param {Child[]} fields @param {Child[]} buttons @param {(button: HTMLElement | null) => unknown} submit
 */
export function form(fields, buttons, submit) {
  const problem = h("p", { class: "problem", role: "alert" });
  const element = h("form", { class: "form" }, fields, problem, h("div", { class: "buttons" }, buttons));
  element.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.textContent = "";
    try {
      await submit(event.submitter);
    } catch (error) {
      if (!isAbort(error)) problem.textContent = explain(error);
      problem.scrollIntoView({ block: "nearest" });
    } finally {
      element.ariaBusy = null;
    }
  });
  return element;
}
