// The notes that agents keep on a user.

/** @import { Note } from "../../api/types.js" */
/** @import { List } from "./resource-page.js" */
import { api, ApiError } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { checkedNoteName, userPath } from "./names.js";
import { section, textButton, VERBATIM } from "./parts.js";
import { resourceList } from "./resource-page.js";

const SCOPE = "notes:write";

/** @param {Note} note */
function wholeText(note) {
  return h("div", { class: "note-text", tabindex: 0, dir: "auto" }, note.content);
}

/** @param {string} path @returns {Promise<Note | null>} */
function noteAt(path) {
  return api("GET", path).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
}

/**
 * An agent may write the same note at any time, so saving never replaces a text that was not on screen.
 * @param {string} path Of the user's notes. @param {List<Note>} list @param {Note} [note] Nothing, to add one.
 */
function writeNote(path, list, note) {
  const name = h("input", { ...VERBATIM, required: true });
  const text = h("textarea", { rows: 10, dir: "auto" }, note?.content);
  const theirs = h("div", { class: "field", hidden: true });
  let version = note?.version ?? 0;

  /** @param {Note | null} latest @returns {string} What to tell the user. */
  function adopt(latest) {
    if (latest) list.put(latest);
    if (!note) return "This user already has a note of that name. Choose another, or edit that one.";
    version = latest?.version ?? 0;
    theirs.hidden = !latest;
    if (!latest) {
      list.remove(note);
      return "This note was deleted in the meantime. Save again to bring it back.";
    }
    theirs.replaceChildren(h("span", {}, "What it says now"), wholeText(latest));
    return "This note was changed in the meantime. Take what you need from it, then save again to replace it.";
  }

  async function submit() {
    const own = `${path}/${encodeURIComponent(note?.name ?? checkedNoteName(name.value.trim()))}`;
    const content = text.value;
    try {
      return await api("PUT", own, { body: { content, version } });
    } catch (error) {
      if (!(error instanceof ApiError && error.type === "version_conflict")) throw error;
      const latest = await noteAt(own);
      // An earlier try went through, and only its reply was lost.
      if (latest?.content === content) return latest;
      throw new Error(adopt(latest), { cause: error });
    }
  }

  openDialog({
    title: note ? `Edit ${note.name}` : "Add note",
    wide: true,
    fields: [!note && field("Name", name), field("Text", text), theirs],
    action: "Save",
    submit,
    done: list.put,
  });
}

/** @param {Note} note */
function readNote(note) {
  openDialog({ title: note.name, wide: true, fields: [wholeText(note)] });
}

/** @param {AbortSignal} signal @param {string} user */
export function notesSection(signal, user) {
  const path = `${userPath(user)}/notes`;
  const notes = resourceList(signal, {
    label: "Notes",
    path,
    icon: "note",
    empty: "No notes on this user.",
    key: (/** @type {Note} */ note) => note.name,
    row: (note, list) => ({
      name: note.name,
      details: [h("p", { class: "note-start", dir: "auto" }, note.content)],
      meta: [`Written ${dateTime(note.updated_at)}`],
      actions: [
        { icon: "eye", label: "Read", run: () => readNote(note) },
        { icon: "rename", label: "Edit", scope: SCOPE, run: () => writeNote(path, list, note) },
      ],
      remove: { scope: SCOPE, consequence: "Agents will no longer recall it. This cannot be undone." },
    }),
  });
  return section(
    "Notes",
    [can(SCOPE) && textButton("plus", "Add note", () => writeNote(path, notes))],
    h("p", { class: "about" }, "Agents that have memory read and write these in all of this user's sessions."),
    notes.element,
  );
}
