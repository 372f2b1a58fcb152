// The line under the conversation that says what the turn is doing. Screen readers hear this, not each fragment.

/** @import { SessionEvent } from "../api/types.js" */
import { isTerminal } from "../api/events.js";
import { h } from "../lib/dom.js";
import { outcome } from "./turn-end.js";

/** @typedef {{event?: SessionEvent, asking: boolean, stopping: boolean, connected: boolean}} State */

/** @param {State} state @returns {[look: string, text: string]} */
function describe({ event, asking, stopping, connected }) {
  if (!connected) return ["busy", "Reconnecting…"];
  if (!event) return ["", "No messages yet."];
  if (isTerminal(event)) return ["visually-hidden", outcome(event)];
  if (stopping) return ["busy", "Stopping…"];
  if (asking) return ["visually-hidden", "Waiting for your answer"];
  if (event.type === "turn.retrying") return ["busy", "Trying again…"];
  return ["busy", event.type === "user.message" ? "Queued…" : "Working…"];
}

export class TurnStatus {
  element = h("p", { role: "status" });
  /** @type {State} */
  #state = { asking: false, stopping: false, connected: true };

  constructor() {
    this.update({});
  }

  /** @param {Partial<State>} change */
  update(change) {
    Object.assign(this.#state, change);
    if (change.event && isTerminal(change.event)) this.#state.stopping = false;
    const [look, text] = describe(this.#state);
    if (text === this.element.textContent) return;
    this.element.className = `turn-status ${look}`;
    this.element.textContent = text;
  }
}
