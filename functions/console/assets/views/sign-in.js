// Asks for a project key and checks it.

import { ApiError, api } from "../api/client.js";
import { signIn } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { choice, field, form } from "../lib/forms.js";
import { logo } from "../lib/icons.js";

const UNKNOWN = "That key is not known here. Check that all of it was copied, and that it has not been deleted.";
const NOT_A_PROJECT_KEY = "That is not a project key. A project key starts with “myk_”.";
const REVOKED = "Your key no longer works. It may have been deleted. Sign in with another.";

/** @param {() => void} onSignedIn */
export function showSignIn(onSignedIn) {
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const revoked = h("p", { class: "problem", role: "alert" }, REVOKED);
  const fields = [
    location.search === "?refused" && revoked,
    field("API key", input),
    choice("Remember on this device", remember, "Otherwise the key is kept only in this tab."),
  ];

  async function submit() {
    const key = input.value.trim();
    revoked.remove();
    if (!key.startsWith("myk_")) throw new Error(NOT_A_PROJECT_KEY);
    // A header cannot carry other characters, and fetch would report that as a network failure.
    if (!/^[!-~]+$/.test(key)) throw new Error(UNKNOWN);
    const identity = await api("GET", "key", { key }).catch((error) => {
      throw error instanceof ApiError && error.status === 401 ? new Error(UNKNOWN) : error;
    });
    signIn(key, identity, remember.checked);
    history.replaceState(null, "", location.pathname + location.hash);
    onSignedIn();
  }

  document.body.replaceChildren(
    h(
      "main",
      { class: "sign-in" },
      logo(48),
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
