// A card that asks for what a waiting call needs: an approval, or the result of a tool that the client runs.

/** @import { EventOf, PendingCall } from "../api/types.js" */
import { h } from "../lib/dom.js";
import { choice, field, form } from "../lib/forms.js";
import { icon } from "../lib/icons.js";
import { toolInput } from "./tool-call.js";

/**
 * @typedef {(route: string, body: object, label: string) => Promise<void>} Answer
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
      ? answer("approvals", { approve: true }, "Approved")
      : answer("approvals", { approve: false, reason: reason.value.trim() || undefined }, "Denied"),
  );
}

/** @param {Answer} answer */
function resultForm(answer) {
  const content = h("textarea", { rows: 3 });
  const failed = h("input", { type: "checkbox" });
  const buttons = [choice("The tool failed", failed), h("button", { class: "button primary" }, "Send result")];
  return form([field("Result", content)], buttons, () =>
    answer("tool_results", { content: content.value, is_error: failed.checked }, "Result sent"),
  );
}

/**
 * @param {string} sessionId @param {PendingCall} pending
 * @param {EventOf<"agent.tool_call">} call @param {QuestionActions} actions
 */
export function question(sessionId, { call_id, needs }, call, actions) {
  // Answers are not events, so the tab remembers its own across a reload.
  const item = `myelin.answer.${sessionId}.${call.id}.${needs}`;
  const title = needs === "approval" ? `Allow ${call.name}?` : `${call.name} is waiting for your result`;
  const card = h("section", { class: "question", "aria-label": title });

  function paint() {
    const given = sessionStorage.getItem(item);
    card.classList.toggle("answered", given !== null);
    if (given) card.replaceChildren(icon("check"), `${given}: ${call.name}`);
    else
      card.replaceChildren(
        h("h2", {}, icon("shield"), title),
        toolInput(call.input),
        (needs === "approval" ? approvalForm : resultForm)(answer),
      );
  }

  /** @type {Answer} */
  async function answer(route, body, label) {
    await actions.answer(route, { call_id, ...body });
    sessionStorage.setItem(item, label);
    paint();
    actions.answered();
  }

  paint();
  return card;
}
