// What can be done to a session as a whole: rename, inspect, fork, delete.

/** @import { Model, Session } from "../api/types.js" */
import { api, listAll } from "../api/client.js";
import { h } from "../lib/dom.js";
import { dateTime, titleOf } from "../lib/format.js";
import { confirmDelete, openDialog } from "../lib/dialog.js";
import { field, parsePairs } from "../lib/forms.js";

/** @typedef {(session: Session) => void} Done */

/** @param {Session} session @param {Done} done */
export function renameSession(session, done) {
  const title = h("input", { value: session.title, required: true });
  openDialog({
    title: "Rename session",
    fields: [field("Title", title)],
    action: "Save",
    submit: async () => done(await api("PATCH", `sessions/${session.id}`, { body: { title: title.value.trim() } })),
  });
  title.select();
}

/** @param {Session} session @param {Done} done */
export function showDetails(session, done) {
  const facts = Object.entries({
    Id: session.id,
    Created: dateTime(session.created_at),
    Model: session.model_id,
    Thinking: session.thinking_enabled ? "On" : "Off",
    Approvals: session.require_approval.join(", "),
    "MCP servers": session.mcp_servers.join("\n"),
    Instruction: session.instruction,
  }).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  const before = Object.entries(session.metadata)
    .map(([name, value]) => `${name}=${value}`)
    .join("\n");
  const input = h("textarea", { rows: 4, autocapitalize: "none" }, before);

  async function submit() {
    if (input.value === before) return;
    const removed = Object.fromEntries(Object.keys(session.metadata).map((name) => [name, null]));
    const metadata = { ...removed, ...parsePairs(input.value.split("\n"), "=") };
    done(await api("PATCH", `sessions/${session.id}`, { body: { metadata } }));
  }

  const fields = [h("dl", { class: "facts" }, facts), field("Metadata", input, "One name=value a line.")];
  openDialog({ title: "Session details", fields, action: "Save", submit });
}

/** @param {Session} session @param {string | undefined} upToEventId @param {Done} done */
export async function forkSession(session, upToEventId, done) {
  /** @type {Model[]} */
  const models = await listAll("models");
  const title = h("input", { value: `${titleOf(session)} (fork)`, required: true });
  const model = h(
    "select",
    {},
    models.map(({ id }) => h("option", { value: id, selected: id === session.model_id }, id)),
  );
  const extent = upToEventId ? "the history up to the end of this turn" : "the whole history";
  openDialog({
    title: "Fork session",
    fields: [h("p", {}, `The new session starts with ${extent}.`), field("Title", title), field("Model", model)],
    action: "Fork",
    async submit() {
      const body = { title: title.value.trim(), model_id: model.value, up_to_event_id: upToEventId };
      done(await api("POST", `sessions/${session.id}/fork`, { body }));
    },
  });
}

/** @param {Session} session @param {() => void} done */
export function deleteSession(session, done) {
  confirmDelete(
    "Delete session?",
    `“${titleOf(session)}” and its history are deleted for good. Files it delivered are kept.`,
    async () => {
      await api("DELETE", `sessions/${session.id}`);
      done();
    },
  );
}
