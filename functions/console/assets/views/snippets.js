// How to call a session or an agent from code, with a tab for each client. The key is never part of it.

/** @import { Target } from "./snippet-code.js" */
import { BASE } from "../api/client.js";
import { copyButton } from "../lib/copy.js";
import { h } from "../lib/dom.js";
import { WRITERS } from "./snippet-code.js";

const CLIENTS = Object.keys(WRITERS);
/** Someone who works in one language sees it first each time. */
let chosen = 0;

/** @param {Target} target */
export function snippets(target) {
  const root = new URL("..", BASE).href.slice(0, -1);
  const code = h("code");
  const notes = h("small");
  const panel = h("pre", { role: "tabpanel", tabindex: 0 }, code);
  const tabs = CLIENTS.map((client, index) =>
    h("button", { type: "button", role: "tab", onclick: () => choose(index) }, client),
  );

  /** @param {number} index */
  function choose(index) {
    chosen = index;
    const snippet = WRITERS[CLIENTS[index]](root, target);
    code.textContent = snippet.code;
    notes.textContent = ["Set MYELIN_KEY to a key of this project.", ...snippet.notes].filter(Boolean).join(" ");
    panel.ariaLabel = CLIENTS[index];
    for (const tab of tabs) {
      tab.ariaSelected = String(tab === tabs[index]);
      tab.tabIndex = tab === tabs[index] ? 0 : -1;
    }
  }

  /** @param {KeyboardEvent} event */
  function move(event) {
    const at = tabs.findIndex((tab) => tab === event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    choose((to + tabs.length) % tabs.length);
    tabs[chosen].focus();
  }

  choose(chosen);
  const bar = h(
    "div",
    { class: "snippet-bar" },
    h("div", { role: "tablist", "aria-label": "Client", onkeydown: move }, tabs),
    copyButton("Copy code", () => code.textContent),
  );
  return h("div", { class: "snippets" }, h("div", { class: "card" }, bar, panel), notes);
}
