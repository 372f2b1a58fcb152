// The cards of one `turn.waiting`.

/** @import { Call, EventOf, Session } from "../api/types.js" */
/** @import { Pending, QuestionActions } from "./question.js" */
import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { guard } from "../lib/guard.js";
import { region } from "../lib/load.js";
import { Question } from "./question.js";

export class Wait {
  element = h("div", { class: "questions" });
  #actions;
  /** By call. Null until it is known what the call is. @type {Map<string, Question | null>} */
  #questions = new Map();
  #over = new AbortController();

  /**
   * @param {string} sessionId @param {Pending[]} calls
   * @param {(callId: string) => Call | undefined} find @param {QuestionActions} actions
   */
  constructor(sessionId, calls, find, actions) {
    this.#actions = actions;
    for (const pending of calls) {
      const call = find(pending.call_id);
      if (call) this.element.append(this.#ask(pending, call));
      else this.#questions.set(pending.call_id, null);
    }
    if ([...this.#questions.values()].includes(null)) {
      this.element.append(region(this.#over.signal, (signal) => this.#askTheRest(sessionId, signal)).element);
    }
  }

  /** Whether an answer is still missing. */
  get isOpen() {
    return [...this.#questions.values()].some((question) => question?.isOpen ?? true);
  }

  /** A call was answered, here or elsewhere. @param {Pick<EventOf<"user.answer">, "call_id" | "approve">} answer */
  note({ call_id, approve }) {
    const question = this.#questions.get(call_id);
    if (!question) this.#questions.delete(call_id);
    if (!question?.isOpen) return;
    const hadFocus = question.element.contains(document.activeElement);
    question.close(approve);
    // The other cards move, and one's Approve may now be under the pointer.
    guard(this.element);
    if (hadFocus) this.#passFocusOn();
  }

  remove() {
    this.#over.abort();
    this.#questions.clear();
    if (this.element.contains(document.activeElement)) this.#passFocusOn();
    this.element.remove();
  }

  /** To the next card and not to its button, so that a second Enter approves nothing. */
  #passFocusOn() {
    const next = [...this.#questions.values()].find((question) => question?.isOpen);
    if (next) next.element.focus();
    else this.#actions.answered();
  }

  /** @param {Pending} pending @param {Call} call */
  #ask(pending, call) {
    const question = new Question(pending, call, async (route, body) => {
      const answer = { call_id: pending.call_id, ...body };
      await this.#actions.answer(route, answer);
      this.note(answer);
      // Safari gives a clicked button no focus to pass on.
      if (document.activeElement === document.body && !this.#over.signal.aborted) this.#passFocusOn();
    });
    this.#questions.set(pending.call_id, question);
    return guard(question.element);
  }

  /** For calls on a page of history that is not loaded. @param {string} sessionId @param {AbortSignal} signal */
  async #askTheRest(sessionId, signal) {
    /** @type {Session} */
    const session = await api("GET", `sessions/${sessionId}`, { signal });
    const unknown = session.pending_calls.filter((call) => this.#questions.get(call.call_id) === null);
    return unknown.map((call) => this.#ask(call, call));
  }
}
