// The project's credentials: headers that are added to a sandbox's requests.

/** @import { Credential } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
/** @import { List } from "./resource-page.js" */
import { api } from "../../api/client.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { VERBATIM } from "./parts.js";
import { created, resourcePage } from "./resource-page.js";
import { secretInput } from "./secrets.js";

const PATH = "credentials";
const SCOPE = "credentials:write";
const SEALED = "The header's whole value. It is encrypted, and never shown again.";

/** @param {List<Credential>} list */
function addCredential(list) {
  const name = h("input", { ...VERBATIM, required: true });
  const host = h("input", { ...VERBATIM, required: true, placeholder: "api.example.com" });
  const header = h("input", { ...VERBATIM, required: true, value: "Authorization" });
  const value = secretInput();

  function submit() {
    const entries = Object.entries({ name, host, header, value }).map(([key, input]) => [key, input.value.trim()]);
    return created(list, api("POST", PATH, { body: Object.fromEntries(entries) }));
  }

  const fields = [
    field("Name", name),
    field("Host", host, "The secret is sent to it alone, and only over HTTPS. Add a port if it is not 443."),
    field("Header", header),
    field("Value", value, SEALED),
  ];
  openDialog({ title: "Add credential", fields, action: "Add", submit, done: list.put });
}

/** @param {Credential} credential @param {List<Credential>} list */
function rotate(credential, list) {
  const value = secretInput();
  openDialog({
    title: `Rotate ${credential.name}`,
    fields: [
      h("p", {}, "New turns use the new value. One that is running may go on with the old one for a while."),
      field("New value", value, SEALED),
      h("small", {}, "Its name, host and header are fixed. To change one, add a new credential."),
    ],
    action: "Rotate",
    submit: () => api("PATCH", `${PATH}/${credential.id}`, { body: { value: value.value.trim() } }),
    done: list.put,
  });
}

/** @param {Context} context */
export function credentialsView(context) {
  return resourcePage(context, {
    title: "Credentials",
    about:
      "A credential lets the agent's commands sign in to one host. The secret is added to their requests outside the sandbox, so it is not among their files or variables.",
    add: { label: "Add credential", scope: SCOPE, open: addCredential },
    path: PATH,
    icon: "key",
    empty: "No credentials yet.",
    row: (/** @type {Credential} */ credential, list) => ({
      name: credential.name,
      details: [h("p", {}, `Sent to ${credential.host} as ${credential.header}`)],
      meta: [
        `Added ${dateTime(credential.created_at)}`,
        credential.updated_at !== credential.created_at && `Changed ${dateTime(credential.updated_at)}`,
      ],
      id: credential.id,
      actions: [{ icon: "retry", label: "Rotate", scope: SCOPE, run: () => rotate(credential, list) }],
      remove: {
        scope: SCOPE,
        consequence: `Later turns will reach ${credential.host} without it. This cannot be undone.`,
      },
    }),
  });
}
