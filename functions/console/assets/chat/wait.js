// The cards of one `turn.waiting`.

/** @import { Call, EventOf, PendingCall, Session } from "../api/types.js" */
/** @import { QuestionActions } from "./question.js" */
import { api } from "../api/client.js";
import { h } from "../lib/dom.js";
import { Question } from "./question.js";

export class Wait {
  element = h("div", { class: "questions" });
  #actions;
  /** By call. Null until it is known what the call is. @type {Map<string, Question | null>} */
  #questions = new Map();

  /**
   * @param {string} sessionId @param {PendingCall[]} calls
   * @param {(callId: string) => Call | undefined} find @param {QuestionActions} actions
   */
  constructor(sessionId, calls, find, actions) {
    this.#actions = actions;
    for (const pending of calls) {
      const call = find(pending.call_id);
      if (call) this.#ask(pending, call);
      else this.#questions.set(pending.call_id, null);
    }
    if ([...this.#questions.values()].includes(null)) this.#askTheRest(sessionId);
  }

  /** Whether an answer is still missing. */
  get isOpen() {
    return [...this.#questions.values()].some((question) => question?.isOpen ?? true);
  }

  /** @param {EventOf<"user.answer">} answer */
  note(answer) {
    const question = this.#questions.get(answer.call_id);
    if (question) question.close(answer);
    else this.#questions.delete(answer.call_id);
  }

  /** @param {PendingCall} pending @param {Call} call */
  #ask(pending, call) {
    const question = new Question(pending, call, this.#actions);
    this.#questions.set(pending.call_id, question);
    this.element.append(question.element);
  }

  /** For calls on a page of history that is not loaded. @param {string} sessionId */
  async #askTheRest(sessionId) {
    /** @type {Session} */
    const session = await api("GET", `sessions/${sessionId}`);
    for (const call of session.pending_calls) {
      if (this.#questions.get(call.call_id) === null) this.#ask(call, call);
    }
  }
}
