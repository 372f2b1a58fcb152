// Joins the parts of one turn that belong together. They may come in either order, because history is read backwards.

/** @import { TerminalEvent } from "../api/types.js" */
/** @import { AgentText } from "./agent-text.js" */
import { ToolCall } from "./tool-call.js";

export class Turn {
  /** The message that began it. @type {HTMLElement | undefined} */
  prompt;
  #sessionId;
  /** @type {Map<string, ToolCall>} */
  #calls = new Map();
  /** @type {AgentText | undefined} */
  #lastReply;
  /** @type {TerminalEvent | undefined} */
  #end;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
  }

  /** @param {string} id */
  call(id) {
    let call = this.#calls.get(id);
    if (!call) {
      this.#calls.set(id, (call = new ToolCall(this.#sessionId)));
      if (this.#end) call.abandon();
    }
    return call;
  }

  /** @param {AgentText} reply @param {boolean} isNewest */
  noteReply(reply, isNewest) {
    if (this.#lastReply && !isNewest) return;
    this.#lastReply = reply;
    this.#showOutput();
  }

  /** @param {TerminalEvent} event */
  end(event) {
    this.#end = event;
    this.#calls.forEach((call) => call.abandon());
    this.#showOutput();
  }

  #showOutput() {
    if (this.#end && "output" in this.#end) this.#lastReply?.showAsTyped(this.#end.output);
  }
}
