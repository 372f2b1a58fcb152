// The conversation's nodes, kept in boxes so that the browser can pass over all but those in view.

import { h } from "../lib/dom.js";

const NODES_IN_A_BOX = 40;

export class Flow {
  #last = h("div", { class: "stretch" });
  element = h("div", { class: "transcript" }, this.#last);

  /** @param {Node} node */
  append(node) {
    if (this.#last.childElementCount >= NODES_IN_A_BOX) {
      retire(this.#last);
      this.#last = this.element.appendChild(h("div", { class: "stretch" }));
    }
    this.#last.append(node);
  }

  /** @param {HTMLElement} box Older nodes. */
  prepend(box) {
    box.className = "stretch";
    this.element.prepend(box);
    retire(box);
  }

  /** @param {Node} node */
  isLast(node) {
    return this.#last.lastElementChild?.contains(node) ?? false;
  }
}

/**
 * Lets the browser skip a box while it is out of view. It is laid out once first, so that it keeps its true height
 * and scrolling back to it does not jump.
 * @param {HTMLElement} box
 */
function retire(box) {
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    observer.disconnect();
    requestAnimationFrame(() => box.classList.add("past"));
  });
  observer.observe(box);
}
