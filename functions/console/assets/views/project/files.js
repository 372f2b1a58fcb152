// The project's files: all of them, one user's, or those that one session delivered.

/** @import { File as ProjectFile } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
/** @import { Filter } from "./file-list.js" */
/** @import { List } from "./resource-page.js" */
import { api } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { SESSION_ID } from "../../api/session-search.js";
import { address } from "../../lib/address.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { filesOf, uploadFiles } from "./file-list.js";
import { textButton } from "./parts.js";
import { resourcePage } from "./resource-page.js";
import { sessionList } from "./session-rows.js";
import { userForm } from "./user-form.js";

const TYPING_PAUSE_MS = 250;

/** @param {string} session */
function filesOfSession(session) {
  return address("files", null, { session });
}

/** Closes by itself, since choosing leads to another address. */
function chooseSession() {
  const words = h("input", { type: "search", autocomplete: "off" });
  const results = h("div", { class: "session-picker" });
  let latest = new AbortController();
  let timer = 0;

  /** @param {AbortSignal} signal */
  function search(signal) {
    if (signal.aborted) return;
    const id = SESSION_ID.exec(words.value)?.[0];
    if (id) return location.assign(filesOfSession(id));
    latest.abort();
    latest = new AbortController();
    const query = { title: words.value.trim() || null };
    const own = AbortSignal.any([signal, latest.signal]);
    results.replaceChildren(sessionList(own, query, "No session found.", ({ id }) => filesOfSession(id)).element);
  }

  openDialog({
    title: "Choose a session",
    fields(signal) {
      words.addEventListener("input", () => {
        clearTimeout(timer);
        timer = setTimeout(() => search(signal), TYPING_PAUSE_MS);
      });
      search(signal);
      return [field("Words of its title, or its id", words), results];
    },
  });
}

function filterControls() {
  return h(
    "div",
    { class: "filters" },
    userForm("Filter by user", (user) => address("files", null, { user })),
    can("sessions:read") && textButton("chat", "Filter by session", chooseSession),
  );
}

/** @param {string} id @param {AbortSignal} signal */
function sessionLink(id, signal) {
  const name = h("bdi", {}, "one session");
  if (!SESSION_ID.test(id) || !can("sessions:read")) return name;
  // Files outlive their session, so they are listed whether or not it can be named.
  api("GET", `sessions/${encodeURIComponent(id)}`, { signal }).then(
    (session) => name.replaceChildren(h("a", { href: address("sessions", id) }, titleOf(session))),
    (error) => error.status === 404 && name.replaceChildren("a session that was deleted"),
  );
  return name;
}

/** @param {Filter} filter @param {AbortSignal} signal */
function filterInForce({ user, session_id }, signal) {
  const which = session_id
    ? ["Delivered by ", sessionLink(session_id, signal)]
    : ["Files of ", h("a", { href: address("users", user) }, h("bdi", {}, user))];
  const all = h("a", { class: "button", href: address("files") }, "Show all files");
  return h("div", { class: "filters" }, h("p", {}, which), all);
}

/** @param {Context} context */
export function filesView(context) {
  const session_id = context.query.get("session") || null;
  const user = (!session_id && context.query.get("user")) || null;
  const filter = { session_id, user };
  /** Whether an upload for that user belongs in this list. @param {string | null} owner */
  const listed = (owner) => !session_id && (!user || owner === user);
  /** @param {List<ProjectFile>} list */
  const upload = (list) =>
    uploadFiles(
      user ?? "",
      (file) => listed(file.user) && list.put(file),
      (owner) => listed(owner) || location.assign(address("files", null, { user: owner })),
    );
  return resourcePage(context, {
    title: "Files",
    about: "What was uploaded to the project, and what its sessions delivered.",
    add: { label: "Upload files", scope: "files:write", open: upload },
    filter: session_id || user ? filterInForce(filter, context.signal) : filterControls(),
    ...filesOf(filter),
  });
}
