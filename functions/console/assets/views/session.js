// One session: its conversation, followed live, and the box to go on with it.

/** @import { Session, SessionEvent } from "../api/types.js" */
/** @import { Context, View } from "./view.js" */
import { api } from "../api/client.js";
import { isTerminal } from "../api/events.js";
import { SessionLog } from "../api/session-log.js";
import { Composer } from "../chat/composer.js";
import { scroller } from "../chat/scroller.js";
import { Transcript } from "../chat/transcript.js";
import { TurnStatus } from "../chat/turn-status.js";
import { h } from "../lib/dom.js";
import { titleOf } from "../lib/format.js";
import { iconButton } from "../lib/icons.js";
import { deleteSession, forkSession, renameSession, showDetails } from "./session-dialogs.js";

/** By session, the reply to a first message, until that session's view takes it. @type {Map<string, Response>} */
const firstReplies = new Map();

/** Goes to a session whose first message was just sent. @param {string} id @param {Response | null} reply */
export function openNewSession(id, reply) {
  if (reply) firstReplies.set(id, reply);
  location.hash = `#/sessions/${id}`;
}

/** Keeps the top bar and the sidebar in step with the session. @param {Context} context @param {Session} session */
function sessionHeader({ signal, sessions, setHeader }, session) {
  const actions = [
    h("span", { class: "badge clip" }, session.model_id),
    iconButton("info", "Details", () => showDetails(session, show)),
    iconButton("rename", "Rename", () => renameSession(session, show)),
    iconButton("fork", "Fork", () => fork(undefined)),
    iconButton("trash", "Delete", () =>
      deleteSession(session, () => {
        sessions.remove(session.id);
        location.hash = "#/";
      }),
    ),
  ];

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
      location.hash = `#/sessions/${copy.id}`;
      sessions.showNewest();
    });
  }

  show(session);
  return { fork, refresh: async () => show(await api("GET", `sessions/${session.id}`, { signal })) };
}

/** @param {Context} context @param {string} id @returns {Promise<View>} */
export async function sessionView(context, id) {
  const { signal } = context;
  const log = new SessionLog(id, signal);
  const firstReply = firstReplies.get(id);
  if (firstReply) log.adopt(Promise.resolve(firstReply));
  firstReplies.delete(id);
  const [session, history] = await Promise.all([api("GET", `sessions/${id}`, { signal }), log.older()]);
  const header = sessionHeader(context, session);
  const status = new TurnStatus();
  const transcript = new Transcript(id, {
    fork: header.fork,
    answer: (route, body) => log.send(route, { body }),
    answered() {
      status.update({ asking: transcript.isAsking });
      composer.focus();
    },
  });
  const conversation = scroller(log, transcript, status.element, signal);
  const composer = new Composer(id, {
    async send(message, headers) {
      await log.send("messages", { body: message, headers });
      conversation.toEnd();
    },
    async stop() {
      status.update({ stopping: true });
      await api("POST", `sessions/${id}/cancel`).catch((error) => {
        status.update({ stopping: false });
        throw error;
      });
      log.wake();
    },
  });

  /** @param {SessionEvent} event */
  function show(event) {
    transcript.append(event);
    status.update({ event, asking: transcript.isAsking });
    composer.running = !isTerminal(event) || Boolean(event.next_turn_id);
  }

  history.forEach(show);
  log.follow(
    (event) => {
      show(event);
      if (event.type === "user.message" || isTerminal(event)) header.refresh();
    },
    (connected) => status.update({ connected }),
  );
  return {
    element: h("div", { class: "chat" }, conversation.element, h("div", { class: "column" }, composer.element)),
    focus: () => composer.focus(),
  };
}
