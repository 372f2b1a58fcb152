// Asks for a project key and checks it.

import { ApiError, api } from "../api/client.js";
import { signIn } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { choice, field, form } from "../lib/forms.js";

const REFUSED = "That key was refused. Use a project key, not the admin key.";

/** @param {() => void} onSignedIn */
export function showSignIn(onSignedIn) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const fields = [
    location.search === "?refused" && h("p", { class: "problem" }, "Your key no longer works. Sign in again."),
    field("API key", input),
    choice("Remember on this device", remember),
  ];

  async function submit() {
    const key = input.value.trim();
    // A header cannot carry other characters, and fetch would report that as a network failure.
    if (!/^[!-~]+$/.test(key)) throw new Error(REFUSED);
    const identity = await api("GET", "key", { key }).catch((error) => {
      throw error instanceof ApiError && error.status === 401 ? new Error(REFUSED) : error;
    });
    signIn(key, identity, remember.checked);
    history.replaceState(null, "", location.pathname + location.hash);
    onSignedIn();
  }

  document.body.replaceChildren(
    h(
      "main",
      { class: "sign-in" },
      h("img", { src: "logo.svg", alt: "", width: 48, height: 48 }),
      h("h1", {}, "Sign in to Myelin"),
      form(fields, [h("button", { class: "button primary" }, "Sign in")], submit),
      h(
        "small",
        {},
        "A local server keeps its first key in ",
        h("code", {}, "server.json"),
        " in its data folder. ",
        h("code", {}, "myelin keys create"),
        " makes more.",
      ),
    ),
  );
  input.focus();
}
