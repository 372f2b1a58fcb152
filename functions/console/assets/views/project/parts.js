// The pieces that pages are laid out with.

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
/** @import { View } from "../view.js" */
import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";

/** For names and addresses, which a browser should neither correct nor remember. */
export const VERBATIM = { autocapitalize: "none", autocomplete: "off", autocorrect: "off", spellcheck: "false" };

/** @param {...(Child | Child[])} children @returns {View} */
export function page(...children) {
  return { element: h("div", { class: "page" }, h("div", { class: "column stack" }, ...children)) };
}

/** @param {string} title @param {Child[]} controls @param {...(Child | Child[])} children */
export function section(title, controls, ...children) {
  return h("section", { class: "section" }, h("header", {}, h("h2", {}, title), controls), ...children);
}

/** @param {IconName} name @param {string} label @param {() => unknown} onclick @param {"primary" | "danger"} [tone] */
export function textButton(name, label, onclick, tone) {
  return h("button", { type: "button", class: `button ${tone ?? ""}`, onclick }, icon(name), label);
}

/** @param {string} text @param {"good" | "warn" | "bad"} [tone] */
export function badge(text, tone) {
  return h("span", { class: `badge ${tone ?? ""}` }, text);
}

/** The way from one thing's page to the list that it is in. @param {string} href @param {string} label */
export function backLink(href, label) {
  return h("a", { class: "back-link", href }, icon("back"), label);
}
