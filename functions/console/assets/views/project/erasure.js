// Erasing a user: the confirmation, and how far it has come.

/** @import { Scope } from "../../api/types.js" */
import { api } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { announce } from "../../api/other-tabs.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { field } from "../../lib/forms.js";
import { icon } from "../../lib/icons.js";
import { emptyState, region } from "../../lib/load.js";
import { userPath } from "./names.js";
import { VERBATIM } from "./parts.js";

const POLL_MS = 1000;

/** What looks the same counts as the same: an id may have spaces or accents that cannot be told by eye. @param {string} id */
function asSeen(id) {
  return id.normalize("NFC").trim().replace(/\s+/g, " ");
}

/** @param {string} user */
export function confirmErasure(user) {
  const typed = h("input", { ...VERBATIM, required: true });
  openDialog({
    title: "Erase this user?",
    fields: [
      h("p", { class: "user-id" }, h("bdi", {}, user)),
      h(
        "p",
        {},
        "Their running turns are stopped, and their sessions, files, notes, schedules and usage are removed for good. This cannot be undone.",
      ),
      h(
        "small",
        {},
        "Their share of the project's totals stays. So do backups, and what was sent to model providers, MCP servers and webhooks.",
      ),
      field("Type their id to confirm", typed),
    ],
    action: "Erase",
    danger: true,
    async submit() {
      if (asSeen(typed.value) !== asSeen(user)) throw new Error("That is not their id. Nothing was erased.");
      await api("DELETE", userPath(user));
      announce("users", { key: user, deleted: true });
    },
  });
}

/** @param {string} user @param {AbortSignal} [signal] @returns {Promise<boolean>} */
export async function isBeingErased(user, signal) {
  return (await api("GET", userPath(user), { signal })).erasing;
}

/** A line for each kind of thing that the key can see, and whether any is left. @param {string} user @param {AbortSignal} signal */
function steps(user, signal) {
  /** @type {{label: string, scope: Scope, path: string, query?: {user: string}}[]} */
  const kinds = [
    { label: "Schedules", scope: "schedules:read", path: "schedules", query: { user } },
    { label: "Sessions", scope: "sessions:read", path: "sessions", query: { user } },
    { label: "Files", scope: "files:read", path: "files", query: { user } },
    { label: "Notes", scope: "notes:read", path: `${userPath(user)}/notes` },
  ];
  const lines = kinds
    .filter(({ scope }) => can(scope))
    .map(async ({ label, path, query }) => {
      const { items, meta } = await api("GET", path, { query: { ...query, limit: 1 }, signal });
      const left = items.length > 0 || meta.next_cursor;
      return h("li", {}, icon(left ? "clock" : "check"), `${label}: ${left ? "still to remove" : "none left"}`);
    });
  return Promise.all(lines);
}

/** @param {AbortSignal} signal @param {string} user @param {() => void} finished */
export function erasureProgress(signal, user, finished) {
  if (!can("users:read")) return emptyState("clock", "The erasure has begun. This key cannot see when it ends.");
  const progress = region(signal, async (own) => {
    if (!(await isBeingErased(user, own))) {
      finished();
      return null;
    }
    const lines = await steps(user, own);
    setTimeout(() => own.aborted || progress.refresh(), POLL_MS);
    return [
      h("p", {}, h("span", { class: "spinner" }), h("strong", {}, "Erasing this user…")),
      h("ul", {}, lines),
      h("small", {}, "It goes on if you leave this page."),
    ];
  });
  progress.element.classList.add("card", "erasure");
  return progress.element;
}
