// Turns a session's events into the conversation on screen.

/** @import { EventOf, SessionEvent } from "../api/types.js" */
/** @import { QuestionActions } from "./question.js" */
import { isDelta, isTerminal } from "../api/events.js";
import { h } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { AgentText } from "./agent-text.js";
import { fileChip } from "./file-chip.js";
import { ReplacedTurns } from "./replaced-turns.js";
import { ToolCall } from "./tool-call.js";
import { turnEnd } from "./turn-end.js";
import { Wait } from "./wait.js";

const RETRY_REASONS = { model_error: "The model failed", worker_lost: "The worker was lost" };

export class Transcript {
  element = h("div", { class: "transcript" });
  #sessionId;
  #actions;
  /** Text being written, by the id of the whole event to come. @type {Map<string, AgentText>} */
  #drafts = new Map();
  /** By turn, then by call. @type {Map<string, Map<string, ToolCall>>} */
  #calls = new Map();
  /** @type {Set<string>} */
  #endedTurns = new Set();
  #replaced = new ReplacedTurns();
  /** @type {Wait | null} */
  #wait = null;

  /** @param {string} sessionId @param {QuestionActions & {fork: (eventId: string) => void}} actions */
  constructor(sessionId, actions) {
    this.#sessionId = sessionId;
    this.#actions = actions;
  }

  /** Whether a card is waiting for the user. */
  get isAsking() {
    return this.#wait?.isOpen ?? false;
  }

  /** Adds the newest event. @param {SessionEvent} event */
  append(event) {
    if (event.type === "user.answer") {
      this.#wait?.note(event);
      return;
    }
    // Anything else after `turn.waiting` means that the wait is over.
    this.#wait?.element.remove();
    this.#wait = null;
    this.#replaced.append(event);
    if (event.type === "turn.retrying" || isTerminal(event)) this.#voidDrafts();
    if (event.type === "turn.waiting") this.#ask(event);
    const draft = this.#drafts.get(isDelta(event) ? event.event_id : event.id);
    if (isDelta(event)) {
      (draft ?? this.#startDraft(event.event_id, event.type)).extend(event.delta);
    } else if (draft && "content" in event) {
      draft.finish(event);
      this.#drafts.delete(event.id);
    } else {
      const node = this.#render(event);
      if (node) this.element.append(node);
    }
  }

  /** Adds a page of history above the rest. @param {SessionEvent[]} events Oldest first. */
  prepend(events) {
    this.#replaced.prepend(events);
    // Each page is a box of its own, so that laying out the live end passes over it in one step.
    this.element.prepend(
      h(
        "div",
        { class: "history" },
        events.map((event) => this.#render(event)),
      ),
    );
  }

  /** @param {string} id @param {string} type */
  #startDraft(id, type) {
    const draft = new AgentText(type);
    this.#drafts.set(id, draft);
    this.element.append(draft.element);
    return draft;
  }

  #voidDrafts() {
    for (const draft of this.#drafts.values()) draft.element.remove();
    this.#drafts.clear();
  }

  /** @param {EventOf<"turn.waiting">} event */
  #ask(event) {
    const find = (/** @type {string} */ callId) => this.#call(event.turn_id, callId).call;
    this.#wait = new Wait(this.#sessionId, event.calls, find, this.#actions);
    this.element.append(this.#wait.element);
  }

  /** @param {string} turnId @param {string} callId */
  #call(turnId, callId) {
    const calls = this.#calls.get(turnId) ?? new Map();
    /** @type {ToolCall} */
    const call = calls.get(callId) ?? new ToolCall();
    this.#calls.set(turnId, calls.set(callId, call));
    return call;
  }

  /** @param {SessionEvent} event @returns {Node | null} */
  #render(event) {
    switch (event.type) {
      case "user.message":
      case "user.steer":
        return userMessage(event);
      case "agent.thinking":
      case "agent.message": {
        const text = new AgentText(event.type);
        text.finish(event);
        return text.element;
      }
      case "agent.tool_call": {
        const call = this.#call(event.turn_id, event.call_id);
        if (this.#endedTurns.has(event.turn_id)) call.abandon();
        const node = call.render(event);
        // Sub-agents run side by side, so each one's calls are kept under its `task`, if that is loaded.
        const siblings = event.parent_call_id && this.#call(event.turn_id, event.parent_call_id).delegated;
        if (!siblings) return node;
        siblings.append(node);
        return null;
      }
      case "agent.tool_result":
        this.#call(event.turn_id, event.call_id).finish(event);
        return null;
      case "agent.file":
        return fileChip(event.file);
      case "context.compacted":
        return notice("info", "Earlier messages were summarised to fit the model's context.");
      case "turn.warning":
        return notice("alert", event.message);
      case "turn.retrying":
        return notice("alert", `${RETRY_REASONS[event.reason]}. Trying again (attempt ${event.attempt}).`);
      case "turn.completed":
      case "turn.cancelled":
      case "turn.failed":
        this.#endedTurns.add(event.turn_id);
        this.#calls.get(event.turn_id)?.forEach((call) => call.abandon());
        return turnEnd(this.#sessionId, event, this.#replaced.badge(event.turn_id), this.#actions.fork);
      default:
        return null;
    }
  }
}

/** @param {EventOf<"user.message" | "user.steer">} event */
function userMessage(event) {
  const skills = event.skills.map((skill) =>
    h("span", { class: "chip" }, icon("skill"), typeof skill === "string" ? skill : skill.name),
  );
  const extras = [...event.files.map(fileChip), ...skills];
  return h(
    "article",
    { class: "prompt", "aria-label": "You" },
    h("p", { dir: "auto", title: dateTime(event.created_at) }, event.content),
    extras.length > 0 && h("div", { class: "chips" }, extras),
  );
}

/** @param {"info" | "alert"} kind @param {string} text */
function notice(kind, text) {
  return h("p", { class: `notice ${kind}` }, icon(kind), text);
}
