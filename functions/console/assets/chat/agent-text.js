// What the agent says or thinks, shown while it is being written.

import { fold, h } from "../lib/dom.js";
import { copyButton } from "../lib/copy.js";
import { Markdown } from "../lib/markdown.js";

export class AgentText {
  /** @type {HTMLElement} */
  element;
  #text = "";
  #markdown = new Markdown();
  #isThinking;
  #visible;
  #frame = 0;

  /** @param {string} type The type of the whole event, or of its deltas. */
  constructor(type) {
    this.#isThinking = type.startsWith("agent.thinking");
    this.#visible = !this.#isThinking;
    this.element = this.#isThinking
      ? fold("thinking", ["Thinking"], () => this.#reveal())
      : h("article", { class: "reply", "aria-label": "Agent" }, this.#markdown.element);
    this.element.ariaBusy = "true";
  }

  /** Paints at most once a frame, however fast fragments come. @param {string} delta */
  extend(delta) {
    this.#text += delta;
    this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  /** @param {{content: string, partial?: boolean}} event */
  finish({ content, partial }) {
    this.#text = content;
    this.#paint();
    this.element.ariaBusy = null;
    if (partial) this.element.append(h("small", {}, "Cut short"));
    if (!this.#isThinking) this.element.append(copyButton("Copy reply", content));
  }

  #reveal() {
    this.#visible = true;
    this.#paint();
    return this.#markdown.element;
  }

  #paint() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    if (this.#visible) this.#markdown.show(this.#text);
  }
}
