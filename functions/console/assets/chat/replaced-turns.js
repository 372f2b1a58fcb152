// Marks the turns that a later message took out of the model's view: the one that it names, and all from there on.

/** @import { SessionEvent } from "../api/types.js" */
import { isTerminal } from "../api/events.js";
import { h } from "../lib/dom.js";

/** @param {SessionEvent} event */
const replacedBy = (event) => (event.type === "user.message" ? event.replaces : undefined);
/** @param {SessionEvent} event */
const matters = (event) => isTerminal(event) || replacedBy(event) !== undefined;

export class ReplacedTurns {
  /** The ends of turns, and the messages that replace some. Newest first. @type {SessionEvent[]} */
  #events = [];
  /** @type {Map<string, HTMLElement>} */
  #badges = new Map();

  /** What is on the page of each turn. @type {Map<string, Element[]>} */
  #parts = new Map();

  /** Has an element look replaced whenever its turn is. @param {string} turnId @param {Element} element */
  own(turnId, element) {
    const parts = this.#parts.get(turnId) ?? [];
    this.#parts.set(turnId, parts);
    parts.push(element);
    if (!this.badge(turnId).hidden) element.classList.add("replaced");
  }

  /** Hidden unless the turn is replaced. @param {string} turnId */
  badge(turnId) {
    const title = "The model no longer sees this turn.";
    const badge = this.#badges.get(turnId) ?? h("span", { class: "badge", title, hidden: true }, "Replaced");
    this.#badges.set(turnId, badge);
    return badge;
  }

  /** @param {SessionEvent} event */
  append(event) {
    if (matters(event)) this.#events.unshift(event);
    if (replacedBy(event)) this.#mark();
  }

  /** @param {SessionEvent[]} events Oldest first. */
  prepend(events) {
    this.#events.push(...events.filter(matters).reverse());
    this.#mark();
  }

  /** @param {string} turnId */
  #markTurn(turnId) {
    this.badge(turnId).hidden = false;
    for (const part of this.#parts.get(turnId) ?? []) part.classList.add("replaced");
  }

  #mark() {
    const notReached = new Set();
    for (const event of this.#events) {
      if (isTerminal(event)) {
        if (notReached.size > 0) this.#markTurn(event.turn_id);
        notReached.delete(event.turn_id);
      } else {
        notReached.add(replacedBy(event));
      }
    }
  }
}
