// What can be done to a session as a whole: rename, inspect, fork, delete.

/** @import { Model, Session, SessionPatch } from "../api/types.js" */
import { api, listAll } from "../api/client.js";
import { can } from "../api/identity.js";
import { announce, deleteResource } from "../api/other-tabs.js";
import { address } from "../lib/address.js";
import { confirmDelete, openDialog } from "../lib/dialog.js";
import { fold, h } from "../lib/dom.js";
import { unconfirmed } from "../lib/errors.js";
import { titleOf } from "../lib/format.js";
import { field } from "../lib/forms.js";
import { region } from "../lib/load.js";
import { metadataEditor } from "./metadata-editor.js";
import { factList, sessionFacts } from "./session-facts.js";
import { snippets } from "./snippets.js";

const MAX_TITLE_CHARACTERS = 1000;
const FORK_SUFFIX = " (fork)";

/** @typedef {(session: Session) => void} Done */

/** @param {Session} session @param {SessionPatch} body @returns {Promise<Session>} */
async function patch({ id }, body) {
  const changed = await api("PATCH", `sessions/${id}`, { body });
  announce("sessions", { key: id });
  return changed;
}

/** @param {HTMLInputElement} input */
function titleIn(input) {
  const title = input.value.trim();
  if (!title) throw new Error("Give the session a title.");
  return title;
}

/** @param {Session} session @param {Done} done */
export function renameSession(session, done) {
  const title = h("input", { value: session.title, required: true, dir: "auto" });
  openDialog({
    title: "Rename session",
    fields: [field("Title", title)],
    action: "Save",
    submit: () => patch(session, { title: titleIn(title) }),
    done,
  });
  title.select();
}

/** A pair whose value is empty is a pair too. @param {Record<string, string>} metadata */
function shownValues(metadata) {
  return Object.fromEntries(Object.entries(metadata).map(([name, value]) => [name, value || "(empty)"]));
}

/** @param {Session} session @param {Done} done */
export function showDetails(session, done) {
  const editable = can("sessions:write");
  /** @type {ReturnType<typeof metadataEditor> | undefined} */
  let editor;

  /** Fetched afresh, since other clients may have changed it. @param {AbortSignal} signal */
  async function details(signal) {
    session = await api("GET", `sessions/${session.id}`, { signal });
    const facts = await sessionFacts(session, signal);
    editor = metadataEditor(session.metadata);
    const readOnly =
      Object.keys(session.metadata).length > 0 &&
      h("fieldset", {}, h("legend", {}, "Metadata"), factList(shownValues(session.metadata)));
    const schedule = h("a", { href: address("schedules", null, { session: session.id }) }, "Schedule a message");
    return [
      facts,
      editable ? editor.element : readOnly,
      fold("", ["Use it from code"], () => snippets({ session })),
      can("schedules:write") && can("schedules:read") && schedule,
    ];
  }

  openDialog({
    title: "Session details",
    wide: true,
    fields: (signal) => [region(signal, details, "details").element],
    action: editable ? "Save" : undefined,
    submit() {
      const metadata = editor?.changes() ?? {};
      return Object.keys(metadata).length ? patch(session, { metadata }) : session;
    },
    done,
  });
}

/** @param {Session} session @param {string | undefined} upToEventId @param {Done} done */
export function forkSession(session, upToEventId, done) {
  const stem = [...titleOf(session)].slice(0, MAX_TITLE_CHARACTERS - FORK_SUFFIX.length).join("");
  const title = h("input", { value: stem + FORK_SUFFIX, required: true, dir: "auto" });
  const model = h("select");
  const extent = upToEventId
    ? "The new session gets the conversation up to the end of this turn. It gets a copy of the files as they are now, not as they were then."
    : "The new session gets the whole conversation, and a copy of the files as they are now.";

  /** @param {AbortSignal} signal */
  async function modelField(signal) {
    /** @type {Model[]} */
    const models = await listAll("models", { signal });
    const own = models.find(({ id }) => id === session.model_id);
    const chosen = own ?? models.find((it) => it.default);
    model.replaceChildren(...models.map((it) => h("option", { value: it.id, selected: it === chosen }, it.id)));
    return field("Model", model, own ? undefined : `${session.model_id} is no longer available.`);
  }

  openDialog({
    title: "Fork session",
    fields: (signal) => [h("p", {}, extent), field("Title", title), region(signal, modelField, "field-sized").element],
    action: "Fork",
    async submit() {
      const model_id = model.value && model.value !== session.model_id ? model.value : undefined;
      const body = { title: titleIn(title), model_id, up_to_event_id: upToEventId };
      /** @type {Session} */
      const copy = await api("POST", `sessions/${session.id}/fork`, { body }).catch((error) => {
        // The list shows the fork if it was made after all.
        announce("sessions", { key: session.id });
        throw unconfirmed(error, "Look for the fork among the sessions before you try again.");
      });
      announce("sessions", { key: copy.id });
      return copy;
    },
    done,
  });
}

/** @param {Session} session @param {() => void} done */
export function deleteSession(session, done) {
  confirmDelete(
    "Delete session?",
    `“${titleOf(session)}” and its history are deleted for good. Files it delivered are kept.`,
    () => deleteResource("sessions", session.id),
    done,
  );
}
