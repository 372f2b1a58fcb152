// Small parts that the pages of agents and of schedules share.

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
import { h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { factList } from "../session-facts.js";

/** An id comes from the address, so it may hold anything. @param {"agents" | "schedules" | "sessions"} kind @param {string} id */
export function pathOf(kind, id) {
  return `${kind}/${encodeURIComponent(id)}`;
}

/** Gives a function that runs one task at a time: a list has many rows, and a new AWS account runs only ten functions at once. */
export function inTurn() {
  /** @type {Promise<unknown>} */
  let last = Promise.resolve();
  /** @template T @param {() => Promise<T>} task */
  return (task) => (last = last.then(task, task));
}

/** @param {IconName} name @param {string} label @param {string} href @param {string} [className] */
export function linkButton(name, label, href, className = "") {
  return h("a", { class: `button ${className}`, href }, icon(name), label);
}

/** @param {Record<string, Child>} pairs */
export function facts(pairs) {
  return h("div", { class: "card summary" }, factList(pairs));
}

/** @param {string | number} selected @param {[string | number, string][]} options Values and their labels. */
export function select(selected, options) {
  const drawn = options.map(([value, label]) => h("option", { value, selected: value === selected }, label));
  return h("select", {}, drawn);
}

/** @param {...Child} content */
export function callout(...content) {
  return h("div", { class: "callout" }, content);
}

/** The start of a text, on one line. @param {string} text @param {number} length */
export function opening(text, length) {
  const characters = [...text.trim().replace(/\s+/g, " ")];
  return characters.length > length ? `${characters.slice(0, length).join("").trimEnd()}…` : characters.join("");
}

/** Text that may be long, which the keyboard can scroll. @param {string} label @param {string} text @param {boolean} [code] */
export function longText(label, text, code) {
  const scrolls = text.length > 200 || text.split("\n").length > 8;
  return h(
    "div",
    {
      class: code ? "long-text mono" : "long-text",
      ...(scrolls && { tabindex: 0, role: "group", "aria-label": label }),
    },
    text,
  );
}
