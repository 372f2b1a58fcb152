// What the model is still writing: fragments that have no whole event yet.

/** @import { Delta, EventOf } from "../api/types.js" */
/** @import { Flow } from "./flow.js" */
import { h } from "../lib/dom.js";
import { AgentText } from "./agent-text.js";

const SHOWN_ARGUMENT_CHARACTERS = 60;

export class Unfinished {
  #flow;
  /** By the id of the whole event to come. @type {Map<string, AgentText>} */
  #texts = new Map();
  /** By call. @type {Map<string, {element: HTMLElement, latest: Text}>} */
  #calls = new Map();

  /** @param {Flow} flow */
  constructor(flow) {
    this.#flow = flow;
  }

  /** @param {Delta} event */
  extendText({ event_id, type, delta }) {
    let text = this.#texts.get(event_id);
    if (!text) {
      this.#texts.set(event_id, (text = new AgentText(type)));
      this.#flow.append(text.element);
    }
    text.extend(delta);
  }

  /** Shows the end of a call's arguments, as a sign of progress. @param {EventOf<"agent.tool_call.delta">} event */
  extendCall({ call_id, name, delta }) {
    let call = this.#calls.get(call_id);
    if (!call) {
      const latest = new Text();
      const mark = h("span", { class: "mark spinner", role: "img", "aria-label": "Being written" });
      const line = [h("strong", { class: "clip" }, name), h("code", { class: "clip" }, latest), mark];
      this.#calls.set(call_id, (call = { element: h("p", { class: "call-draft" }, line), latest }));
      this.#flow.append(call.element);
    }
    call.latest.data = (call.latest.data + delta).slice(-SHOWN_ARGUMENT_CHARACTERS);
  }

  /** Hands over the text that a whole event completes, if it was begun. @param {string} eventId */
  take(eventId) {
    const text = this.#texts.get(eventId);
    this.#texts.delete(eventId);
    return text;
  }

  /** A reply's calls become whole together. */
  discardCalls() {
    for (const { element } of this.#calls.values()) element.remove();
    this.#calls.clear();
  }

  discard() {
    for (const { element } of this.#texts.values()) element.remove();
    this.#texts.clear();
    this.discardCalls();
  }
}
