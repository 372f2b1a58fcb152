// One session: its conversation, followed live, and the box to go on with it.

/** @import { Reply } from "../api/send.js" */
/** @import { Page, Session, SessionEvent } from "../api/types.js" */
/** @import { Deliver } from "../chat/draft.js" */
/** @import { Context, View } from "./view.js" */
import { ApiError, api } from "../api/client.js";
import { isFragment, isTerminal } from "../api/events.js";
import { can } from "../api/identity.js";
import { announce, onAnnounced } from "../api/other-tabs.js";
import { newKey, post, sendPlainly } from "../api/send.js";
import { SessionLog, historyPage } from "../api/session-log.js";
import { attempt } from "../api/silence.js";
import { Composer } from "../chat/composer.js";
import { draftOf } from "../chat/draft.js";
import { PendingMessages } from "../chat/pending.js";
import { redoActions } from "../chat/redo.js";
import { scroller } from "../chat/scroller.js";
import { Transcript } from "../chat/transcript.js";
import { TurnStatus } from "../chat/turn-status.js";
import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { isAbort } from "../lib/errors.js";
import { icon } from "../lib/icons.js";
import { failure } from "../lib/load.js";
import { sessionHeader } from "./session-header.js";

/** After these, the session is listed differently. */
const MILESTONES = ["user.message", "user.steer", "user.answer", "turn.waiting"];

/** @typedef {[Session, Page<SessionEvent>]} Loaded */

/** By session, what came of its first message, until its view takes it. @type {Map<string, {reply: Reply, loaded: Loaded | null}>} */
const handovers = new Map();

/** @param {string} id @param {AbortSignal} [signal] @returns {Promise<Loaded>} */
function load(id, signal) {
  return Promise.all([api("GET", `sessions/${id}`, { signal }), historyPage(id, signal)]);
}

/**
 * Loads a session whose first message was just sent. Its box can then take the place of the one in which the user is
 * typing, with no gap in which keys would be lost.
 * @param {string} id @param {Reply} reply @returns {Promise<() => void>} Goes there.
 */
export async function prepareSession(id, reply) {
  // The message did go. The view tries again, and tells of its own failure.
  const loaded = await attempt(undefined, (signal) => load(id, signal)).catch(() => null);
  return () => {
    handovers.set(id, { reply, loaded });
    location.hash = address("sessions", id);
  };
}

/** @param {Context} context @param {string} id @returns {Promise<View>} */
export async function sessionView(context, id) {
  const log = new SessionLog(id, context.signal);
  const { reply, loaded } = handovers.get(id) ?? {};
  handovers.delete(id);
  if (reply?.stream) log.adopt(Promise.resolve(reply));
  const [session, newest] = loaded ?? (await load(id, context.signal));
  return new SessionView(context, session, log, log.take(newest));
}

class SessionView {
  #id;
  #log;
  #draft;
  #header;
  #status = new TurnStatus();
  #transcript;
  #conversation;
  #pending;
  #composer;
  /** Tells this view's news from that of others, such as its forerunner with a send that outlasted it. */
  #name = newKey();
  /** The newest whole event. @type {SessionEvent | undefined} */
  #newest;
  /** Set once the user has answered: when no question is left, they want to see what comes of it. */
  #hasAnswered = false;

  /** @param {Context} context @param {Session} session @param {SessionLog} log @param {SessionEvent[]} history */
  constructor(context, session, log, history) {
    const { signal } = context;
    const id = (this.#id = session.id);
    const draft = (this.#draft = draftOf(id));
    const focus = () => this.focus();
    /** @type {Deliver} */
    const deliver = (message, key) => this.#deliver(message, key);
    const isRunning = () => this.#running;
    const latestTurn = () => this.#newest?.turn_id;

    this.#log = log;
    this.#header = sessionHeader(context, session);
    this.#transcript = new Transcript(id, {
      ...redoActions(session, draft, { deliver, isRunning, latestTurn, focus, signal }),
      fork: this.#header.fork,
      answer: (route, body) => this.#answer(route, body),
      answered: () => {
        this.#showAsking();
        focus();
      },
    });
    this.#conversation = scroller(log, this.#transcript, this.#status.element, signal);
    onAnnounced(signal, "sessions", ({ key, deleted }) => deleted && key === id && log.wake());
    onAnnounced(signal, `sessions/${id}/events`, ({ key }) => {
      if (key === this.#name) return;
      log.wake();
      if (this.#running) this.#pending.load();
    });
    this.#pending = new PendingMessages(id, draft, signal, { changed: () => this.#tellOtherTabs(), focus });
    this.#composer = can("sessions:write")
      ? new Composer(draft, { signal, deliver, stop: () => this.#stop(), user: session.user })
      : null;
    const readOnly = h("p", { class: "read-only" }, icon("eye"), "This key can read sessions, but not write to them.");
    const foot = h("div", { class: "column" }, this.#pending.element, this.#composer?.element ?? readOnly);
    this.element = h("div", { class: "chat" }, this.#conversation.element, foot);

    history.forEach((event) => this.#show(event));
    const markEdit = () => this.#transcript.markEdit(draft.message.replaces);
    draft.addEventListener("change", markEdit, { signal });
    markEdit();
    if (this.#running) this.#pending.load();
    this.#follow().catch((error) => {
      if (signal.aborted || isAbort(error)) return;
      if (error instanceof ApiError && error.type === "session_not_found") context.sessions.remove(id);
      this.#setRunning(false);
      this.#status.element.remove();
      foot.prepend(failure(error, context.reload));
    });
  }

  focus() {
    this.#composer?.focus();
  }

  get #running() {
    return this.#newest !== undefined && (!isTerminal(this.#newest) || Boolean(this.#newest.next_turn_id));
  }

  #tellOtherTabs() {
    announce(`sessions/${this.#id}/events`, { key: this.#name });
  }

  #follow() {
    return this.#log.follow(
      (event) => {
        this.#show(event);
        if (MILESTONES.includes(event.type) || isTerminal(event)) this.#header.refresh();
      },
      (connected) => this.#status.update({ connected }),
    );
  }

  /** @param {SessionEvent} event */
  #show(event) {
    this.#transcript.append(event);
    this.#status.update({ event });
    this.#showAsking();
    if (isFragment(event)) return;
    this.#newest = event;
    this.#pending.note(event);
    this.#setRunning(this.#running);
    if (this.#hasAnswered && !this.#transcript.isAsking) {
      this.#hasAnswered = false;
      this.#conversation.toEnd();
    }
  }

  #showAsking() {
    const asking = this.#transcript.isAsking;
    this.#status.update({ asking });
    if (this.#composer) this.#composer.asking = asking;
  }

  /** @param {boolean} running */
  #setRunning(running) {
    this.#pending.running = running;
    if (this.#composer) this.#composer.running = running;
  }

  /** @type {Deliver} */
  async #deliver(body, key) {
    const options = { body, headers: { "idempotency-key": key } };
    this.#conversation.toEnd();
    // The open turn's stream goes on to whatever follows it.
    const reply = await (this.#running
      ? sendPlainly(this.#id, "messages", options)
      : this.#log.send("messages", options));
    this.#tellOtherTabs();
    if (!reply.stream) this.#log.wake();
    if (reply.pendingId) this.#pending.load();
    return reply;
  }

  /** @param {string} route @param {object} body */
  async #answer(route, body) {
    this.#hasAnswered = true;
    await this.#log.send(route, { body });
    this.#tellOtherTabs();
  }

  async #stop() {
    this.#status.update({ stopping: true });
    this.#draft.claim(this.#pending.messages);
    try {
      await post(`sessions/${this.#id}/cancel`);
      this.#log.wake();
      this.#tellOtherTabs();
    } catch (error) {
      this.#status.update({ stopping: false });
      this.#draft.report(error);
    }
  }
}
