// A card that asks for what a waiting call needs: an approval, or the result of a tool that the client runs.

/** @import { Call, EventOf } from "../api/types.js" */
import { can } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { choice, field, form } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { toolInput } from "./tool-call.js";

/**
 * @typedef {EventOf<"turn.waiting">["calls"][number]} Pending
 * @typedef {(route: string, body: {approve?: boolean} & Record<string, unknown>) => Promise<void>} Answer
 * @typedef {{answer: (route: string, body: object) => Promise<void>, answered: () => void}} QuestionActions
 */

/** @param {Answer} answer */
function approvalForm(answer) {
  const reason = h("input", { "aria-label": "Reason for denying", placeholder: "Reason for denying (optional)" });
  // Enter in the field presses the first button, so that must be the one that denies.
  const deny = h("button", { class: "button" }, "Deny");
  const approve = h("button", { class: "button primary" }, "Approve");
  return form([], [reason, deny, approve], (button) =>
    button === approve
      ? answer("approvals", { approve: true })
      : answer("approvals", { approve: false, reason: reason.value.trim() || undefined }),
  );
}

/** @param {Answer} answer */
function resultForm(answer) {
  const content = h("textarea", { rows: 3 });
  const failed = h("input", { type: "checkbox" });
  const buttons = [choice("The tool failed", failed), h("button", { class: "button primary" }, "Send result")];
  return form([field("Result", content)], buttons, () =>
    answer("tool_results", { content: content.value, is_error: failed.checked }),
  );
}

export class Question {
  isOpen = true;
  #name;

  /** @param {Pending} pending @param {Call} call @param {Answer} answer */
  constructor({ needs }, { name, input }, answer) {
    const title = needs === "approval" ? `Allow ${name}?` : `${name} is waiting for your result`;
    this.#name = name;
    this.element = h(
      "section",
      { class: "question", "aria-label": title, tabindex: -1 },
      h("h2", {}, icon("shield"), title),
      toolInput(input),
      can("sessions:write")
        ? (needs === "approval" ? approvalForm : resultForm)(answer)
        : h("p", { class: "about" }, "This key can only read, so someone else has to answer."),
    );
  }

  /** @param {boolean | null} [approve] Missing if the answer was a result. */
  close(approve) {
    const verdict = typeof approve !== "boolean" ? "Result sent" : approve ? "Approved" : "Denied";
    this.isOpen = false;
    this.element.classList.add("answered");
    this.element.ariaLabel = null;
    this.element.replaceChildren(icon(approve === false ? "ban" : "check"), `${verdict}: ${this.#name}`);
  }
}
