// Turns a session's events into the conversation on screen.

/** @import { EventOf, SessionEvent } from "../api/types.js" */
/** @import { QuestionActions } from "./question.js" */
/** @import { TurnActions } from "./turn-end.js" */
import { isTerminal } from "../api/events.js";
import { h } from "../lib/dom.js";
import { AgentText } from "./agent-text.js";
import { Unfinished } from "./unfinished.js";
import { fileChip } from "./file-chip.js";
import { Flow } from "./flow.js";
import { noticeOf } from "./notices.js";
import { ReplacedTurns } from "./replaced-turns.js";
import { Turn } from "./turn.js";
import { turnEnd } from "./turn-end.js";
import { userMessage } from "./user-message.js";
import { Wait } from "./wait.js";

export class Transcript {
  #flow = new Flow();
  element = this.#flow.element;
  #sessionId;
  #actions;
  #unfinished = new Unfinished(this.#flow);
  /** @type {Map<string, Turn>} */
  #turns = new Map();
  #replaced = new ReplacedTurns();
  /** @type {Wait | null} */
  #wait = null;
  /** @type {string | undefined} */
  #edited;

  /** @param {string} sessionId @param {QuestionActions & TurnActions} actions */
  constructor(sessionId, actions) {
    this.#sessionId = sessionId;
    this.#actions = actions;
  }

  /** Whether a card is waiting for the user. */
  get isAsking() {
    return this.#wait?.isOpen ?? false;
  }

  /** Whether a node is in the last thing that the conversation shows. @param {Node} node */
  isLast(node) {
    return this.#flow.isLast(node);
  }

  /** Outlines the message that is being edited, if any. @param {string} [turnId] */
  markEdit(turnId) {
    if (turnId === this.#edited) return;
    this.#edited = turnId;
    for (const [id, turn] of this.#turns) turn.prompt?.classList.toggle("edited", id === turnId);
  }

  /** Adds the newest event. @param {SessionEvent} event */
  append(event) {
    switch (event.type) {
      case "agent.message.delta":
      case "agent.thinking.delta":
        return this.#unfinished.extendText(event);
      case "agent.tool_call.delta":
        return this.#unfinished.extendCall(event);
      case "agent.tool_output.delta":
        return this.#turn(event).call(event.call_id).print(event.delta);
      case "user.answer":
        if (event.approve === false) this.#turn(event).call(event.call_id).deny();
        return this.#wait?.note(event);
    }
    // Anything else after `turn.waiting` means that the wait is over.
    this.#setWait(event.type === "turn.waiting" ? event : null);
    this.#replaced.append(event);
    if (event.type === "turn.retrying" || isTerminal(event)) this.#unfinished.discard();
    if (event.type === "agent.tool_call") this.#unfinished.discardCalls();
    this.#place(event, this.#flow, "append");
  }

  /** Adds a page of history above the rest. @param {SessionEvent[]} events Oldest first. */
  prepend(events) {
    this.#replaced.prepend(events);
    const page = h("div");
    for (const event of events.toReversed()) this.#place(event, page, "prepend");
    this.#flow.prepend(page);
  }

  /** @param {EventOf<"turn.waiting"> | null} event */
  #setWait(event) {
    const ended = this.#wait;
    if (!ended && !event) return;
    this.#wait =
      event && new Wait(this.#sessionId, event.calls, (id) => this.#turn(event).call(id).call, this.#actions);
    ended?.remove();
    if (this.#wait) this.#flow.append(this.#wait.element);
    this.element.classList.toggle("waiting", Boolean(event));
  }

  /** @param {SessionEvent} event */
  #turn({ turn_id }) {
    const turn = this.#turns.get(turn_id) ?? new Turn(this.#sessionId);
    this.#turns.set(turn_id, turn);
    return turn;
  }

  /**
   * Sub-agents run side by side, so what each does goes under its own call. That call holds it even before the page of
   * history with the call itself is loaded.
   * @template {"append" | "prepend"} Side
   * @param {SessionEvent} event @param {Record<Side, (node: Node) => void>} target @param {Side} side
   */
  #place(event, target, side) {
    const node = this.#render(event, side === "append");
    if (!node) return;
    this.#replaced.own(event.turn_id, node);
    if (!event.parent_call_id) return target[side](node);
    const parent = this.#turn(event).call(event.parent_call_id);
    parent.branch()[side](node);
    if (!parent.element.parentNode) target[side](parent.element);
  }

  /** @param {SessionEvent} event @param {boolean} isNewest @returns {Element | null} What is not on the page yet. */
  #render(event, isNewest) {
    const turn = this.#turn(event);
    switch (event.type) {
      case "user.message":
        turn.prompt = userMessage(event, this.#actions);
        turn.prompt.classList.toggle("edited", event.turn_id === this.#edited);
        return turn.prompt;
      case "user.steer":
        return userMessage(event, this.#actions);
      case "agent.thinking":
      case "agent.message": {
        const draft = this.#unfinished.take(event.id);
        const text = draft ?? new AgentText(event.type);
        text.finish(event);
        if (event.type === "agent.message") turn.noteReply(text, isNewest);
        if (draft) this.#replaced.own(event.turn_id, draft.element);
        return draft ? null : text.element;
      }
      case "agent.tool_call":
        return turn.call(event.call_id).show(event);
      case "agent.tool_result":
        turn.call(event.call_id).finish(event);
        return null;
      case "agent.file":
        return fileChip(event.file);
      case "turn.completed":
      case "turn.cancelled":
      case "turn.failed":
        turn.end(event);
        return turnEnd(this.#sessionId, event, this.#replaced.badge(event.turn_id), this.#actions);
      default:
        return noticeOf(event);
    }
  }
}
