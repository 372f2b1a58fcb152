// What a command prints.

import { h } from "../lib/dom.js";
import { patch } from "../lib/patch.js";

/** Colours and cursor movements, the last of which may not have arrived whole. */
// eslint-disable-next-line no-control-regex
const CONTROL_SEQUENCE = /\x1b(\[[\d;?]*([a-z]|$)|$)/gi;

/** As a terminal would leave it: no colour codes, and of a progress bar only its latest state. @param {string} output */
export function terminalText(output) {
  const lines = output.replace(CONTROL_SEQUENCE, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** The output of a command that is still running. The server sends at most 64 KiB of it. */
export class LiveOutput {
  #text = h("pre");
  element = h("div", { class: "live-output", role: "group", "aria-label": "Output so far", tabindex: 0 }, this.#text);
  #output = "";

  /** @param {string} more */
  extend(more) {
    this.#output += more;
    patch(this.#text, this.#text.firstChild, [new Text(terminalText(this.#output))]);
  }
}
