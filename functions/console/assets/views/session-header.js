// A session's name and buttons in the top bar.

/** @import { Session } from "../api/types.js" */
/** @import { Context } from "./view.js" */
import { ApiError, api } from "../api/client.js";
import { can } from "../api/identity.js";
import { onAnnounced } from "../api/other-tabs.js";
import { h } from "../lib/dom.js";
import { titleOf } from "../lib/format.js";
import { iconButton } from "../lib/icons.js";
import { deleteSession, forkSession, renameSession, showDetails } from "./session-dialogs.js";

/** Keeps the top bar and the sidebar in step with the session. @param {Context} context @param {Session} session */
export function sessionHeader({ signal, sessions, setHeader }, session) {
  /** @type {HTMLElement[]} */
  const actions = [
    h("span", { class: "badge clip" }, session.user ? `${session.user} · ${session.model_id}` : session.model_id),
    iconButton("info", "Details", () => showDetails(session, show)),
  ];
  const writes = [
    iconButton("rename", "Rename", () => renameSession(session, show)),
    iconButton("fork", "Fork", () => fork(undefined)),
    iconButton("trash", "Delete", () =>
      deleteSession(session, () => {
        sessions.remove(session.id);
        if (!signal.aborted) location.hash = "#/";
      }),
    ),
  ];
  if (can("sessions:write")) actions.push(...writes);

  /** @param {Session} latest */
  function show(latest) {
    if (latest.updated_at < session.updated_at) return;
    session = latest;
    setHeader(titleOf(session), ...actions);
    sessions.update(session);
  }

  /** @param {string | undefined} upToEventId */
  function fork(upToEventId) {
    forkSession(session, upToEventId, (copy) => {
      if (!signal.aborted) location.hash = `#/sessions/${copy.id}`;
      sessions.showNewest();
    });
  }

  async function refresh() {
    try {
      show(await api("GET", `sessions/${session.id}`, { signal }));
    } catch (error) {
      // The conversation reports the same failure.
      if (!(error instanceof ApiError)) throw error;
    }
  }

  onAnnounced(signal, "sessions", ({ key, deleted }) => key === session.id && !deleted && refresh());
  show(session);
  return { fork, refresh };
}
