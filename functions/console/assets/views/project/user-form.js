// A field in which a user is named by id.

import { h } from "../../lib/dom.js";
import { form } from "../../lib/forms.js";
import { checkedUser } from "./names.js";
import { VERBATIM } from "./parts.js";

/** @param {string} action @param {(user: string) => string} addressOf Where submitting leads. */
export function userForm(action, addressOf) {
  const input = h("input", { ...VERBATIM, required: true, "aria-label": "User id", placeholder: "User id" });
  const element = form([input], [h("button", { class: "button" }, action)], () => {
    location.hash = addressOf(checkedUser(input.value));
  });
  element.classList.add("inline");
  return element;
}
