// What the agent says or thinks, shown while it is being written.

import { copyButton } from "../lib/copy.js";
import { fold, h } from "../lib/dom.js";
import { Markdown } from "../lib/markdown.js";
import { typedAnswer } from "./typed-answer.js";

export class AgentText {
  /** @type {HTMLElement} */
  element;
  #markdown = new Markdown();
  /** Fragments that are not on the page yet. */
  #unpainted = "";
  /** @type {string | undefined} */
  #whole;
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
    this.#unpainted += delta;
    if (this.#visible) this.#frame ||= requestAnimationFrame(() => this.#paint());
  }

  /** @param {{content: string, partial?: boolean}} event */
  finish({ content, partial }) {
    this.#whole = content;
    this.#paint();
    this.element.ariaBusy = null;
    if (partial) this.element.append(h("small", {}, "Cut short"));
    if (!this.#isThinking)
      this.element.append(h("div", { class: "message-actions" }, copyButton("Copy reply", content)));
  }

  /** It turned out to be the turn's typed answer. @param {unknown} output */
  showAsTyped(output) {
    this.#markdown.element.replaceWith(typedAnswer(this.#whole ?? "", output));
  }

  #reveal() {
    this.#visible = true;
    this.#paint();
    return this.#markdown.element;
  }

  #paint() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    if (!this.#visible) return;
    if (this.#whole === undefined) this.#markdown.extend(this.#unpainted);
    else this.#markdown.show(this.#whole);
    this.#unpainted = "";
  }
}
