// One session's events, each handed over once and in order: history from the list, the open turn from a stream.
// That stream is the reply to what this tab sent, if there is one, and otherwise the session's own.

/** @import { Options } from "./client.js" */
/** @import { Fragment, Frames } from "./events.js" */
/** @import { Reply } from "./send.js" */
/** @import { Page, SessionEvent } from "./types.js" */
import { parseJson } from "../lib/json.js";
import { ApiError, api, request } from "./client.js";
import { frames, isFragment, isTerminal } from "./events.js";
import { Fragments, stillOpen } from "./fragments.js";
import { send } from "./send.js";
import { attempt } from "./silence.js";

const PAGE_SIZE = 100;
/** A check for news mostly finds none, so it asks for little. */
const NEWS_PAGE_SIZE = 4;
/** How soon a message from another client is noticed. */
const POLL_MS = 5000;
/** How soon another client's answer is, in a tab that shows the question. */
const WAITING_POLL_MS = 1500;
const RECONNECT_MS = 1000;

/**
 * A page of a session's history, newest event first.
 * @param {string} sessionId @param {AbortSignal} [signal] @param {string | null} [cursor] @param {number} [limit]
 * @returns {Promise<Page<SessionEvent>>}
 */
export function historyPage(sessionId, signal, cursor, limit = PAGE_SIZE) {
  return api("GET", `sessions/${sessionId}/events`, { query: { order: "desc", limit, cursor }, signal });
}

export class SessionLog {
  #sessionId;
  #signal;
  /** The newest whole event handed over. @type {SessionEvent | undefined} */
  #newest;
  /** Where the open turn's stream resumes. @type {string | undefined} */
  #streamCursor;
  /** Set until a stream opened at the turn's start reaches `#newest`: fragments with no whole event yet. @type {Fragment[] | null} */
  #replayed = null;
  #fragments = new Fragments();
  /** @type {string | null} */
  #olderCursor = null;
  /** Aborted to cut a pause short. */
  #alarm = new AbortController();
  /** Aborted to give up what is being read, or is about to be. */
  #reading = new AbortController();
  /** What to read next, in place of the session's stream. @type {Promise<Frames | null> | null} */
  #reply = null;

  /** @param {string} sessionId @param {AbortSignal} signal */
  constructor(sessionId, signal) {
    this.#sessionId = sessionId;
    this.#signal = signal;
    document.addEventListener("visibilitychange", () => this.wake(), { signal });
    signal.addEventListener("abort", () => this.#interrupt());
  }

  get hasOlder() {
    return this.#olderCursor !== null;
  }

  /** The page before those given so far, oldest event first. */
  async older() {
    return this.take(await historyPage(this.#sessionId, this.#signal, this.#olderCursor));
  }

  /** Takes a page as the next one back, starting with the newest. Gives it oldest event first. @param {Page<SessionEvent>} page */
  take(page) {
    this.#olderCursor = page.meta.next_cursor;
    this.#newest ??= page.items[0];
    return page.items.reverse();
  }

  /** Sends a message or an answer, and goes on from its reply. @param {string} route @param {Options} options */
  send(route, options) {
    const reply = send(this.#sessionId, route, options);
    this.adopt(reply);
    const { signal } = this.#reading;
    // Of two answers under way at once only the later reply is read, but either may have resumed the turn.
    return reply.finally(() => signal.aborted && this.wake());
  }

  /**
   * Hands over nothing more until this reply has come or failed, and then reads it.
   * @param {Promise<Reply>} reply
   */
  adopt(reply) {
    this.#interrupt();
    const { signal } = this.#reading;
    this.#reply = reply.then(({ stream }) => (stream ? frames(stream, signal) : null)).catch(() => null);
  }

  /** Looks for news now. */
  wake() {
    this.#alarm.abort();
  }

  /**
   * Hands over all that follows the first page, until the signal is aborted or the API refuses for good.
   * @param {(event: SessionEvent) => void} onEvent
   * @param {(connected: boolean) => void} onConnection
   */
  async follow(onEvent, onConnection) {
    let pause = this.#openTurn ? 0 : POLL_MS;
    for (;;) {
      await this.#pause(pause);
      const { signal } = this.#reading;
      try {
        pause = await this.#look(onEvent, () => onConnection(true), signal);
        onConnection(true);
      } catch (error) {
        if (signal.aborted) continue;
        if (!(error instanceof ApiError && error.temporary)) throw error;
        onConnection(false);
        pause = error.status === 0 ? RECONNECT_MS : POLL_MS;
      }
    }
  }

  get #openTurn() {
    return this.#newest && !isTerminal(this.#newest) ? this.#newest.turn_id : null;
  }

  /** Closes whatever is open, and has `follow` start afresh. */
  #interrupt() {
    this.#reading.abort();
    if (!this.#signal.aborted) this.#reading = new AbortController();
    this.wake();
  }

  /**
   * Hands over what has happened, and then the open turn for as long as one stream lasts.
   * @param {(event: SessionEvent) => void} onEvent @param {() => void} onOpen @param {AbortSignal} signal
   * @returns {Promise<number>} How long to pause before looking again.
   */
  async #look(onEvent, onOpen, signal) {
    const expected = this.#reply;
    this.#reply = null;
    const reply = await expected;
    if (reply) {
      onOpen();
      return this.#read(reply, onEvent, (first) => this.#join(first, onEvent, signal));
    }
    if (!this.#openTurn) (await this.#news(signal)).forEach((event) => this.#accept(event, onEvent));
    if (!this.#openTurn) return POLL_MS;
    if (!this.#streamCursor) this.#startReplay();
    const query = this.#streamCursor ? { after: this.#streamCursor } : { turn_id: this.#openTurn };
    const path = `sessions/${this.#sessionId}/events/stream`;
    const response = await attempt(signal, (signal) => request("GET", path, { query, signal })).catch((error) => {
      if (!(error instanceof ApiError && error.outOfStreams)) throw error;
    });
    if (!response) return this.#poll(onEvent, signal);
    onOpen();
    return this.#read(frames(response, signal), onEvent);
  }

  /**
   * With no stream to be had, hands over the open turn's whole events from the list.
   * @param {(event: SessionEvent) => void} onEvent @param {AbortSignal} signal
   * @returns {Promise<number>} How long to pause before looking again.
   */
  async #poll(onEvent, signal) {
    for (const event of await this.#news(signal)) {
      this.#streamCursor = undefined;
      this.#accept(event, onEvent);
    }
    return RECONNECT_MS;
  }

  /** The whole events after `#newest`, oldest first. @param {AbortSignal} signal */
  async #news(signal) {
    const news = [];
    let cursor = null;
    do {
      const page = await historyPage(this.#sessionId, signal, cursor, cursor ? PAGE_SIZE : NEWS_PAGE_SIZE);
      for (const event of page.items) {
        if (event.id === this.#newest?.id) return news.reverse();
        news.push(event);
      }
      cursor = page.meta.next_cursor;
    } while (cursor);
    return news.reverse();
  }

  /**
   * Brings the log to where a reply starts.
   * @param {SessionEvent} first @param {(event: SessionEvent) => void} onEvent @param {AbortSignal} signal
   * @returns {Promise<boolean>} False if the log is past it, as when a message or an answer was sent again.
   */
  async #join(first, onEvent, signal) {
    if (first.type === "user.message" && first.turn_id === this.#openTurn && !this.#streamCursor) {
      this.#startReplay();
    } else {
      // Other clients may have had turns, or given answers, since the last look.
      const news = await this.#news(signal);
      const start = news.findIndex((event) => event.id === first.id);
      if (start < 0) return false;
      news.slice(0, start).forEach((event) => this.#accept(event, onEvent));
      this.#replayed = null;
    }
    return true;
  }

  /**
   * Reads a stream until it closes.
   * @param {Frames} stream @param {(event: SessionEvent) => void} onEvent
   * @param {(first: SessionEvent) => Promise<boolean>} [join] Says whether the stream is of use.
   * @returns {Promise<number>} How long to pause before looking again.
   */
  async #read(stream, onEvent, join) {
    let retry = RECONNECT_MS;
    for await (const frame of stream) {
      if (frame.retry) retry = Number(frame.retry);
      if (!frame.data) continue;
      const event = parseJson(frame.data);
      if (join && !(await join(event))) return 0;
      join = undefined;
      this.#streamCursor = frame.id;
      if (this.#replayed) this.#replay(event, this.#replayed, onEvent);
      else this.#accept(event, onEvent);
    }
    return Math.min(retry, this.#openTurn && !document.hidden ? WAITING_POLL_MS : POLL_MS);
  }

  #startReplay() {
    this.#replayed = [];
    this.#fragments.rewind();
  }

  /**
   * The list has already given a replay's whole events, so only what is still being written is of use.
   * @param {SessionEvent} event @param {Fragment[]} fragments @param {(event: SessionEvent) => void} onEvent
   */
  #replay(event, fragments, onEvent) {
    if (isFragment(event)) {
      fragments.push(event);
      return;
    }
    const open = stillOpen(fragments, event);
    this.#replayed = event.id === this.#newest?.id ? null : open;
    if (!this.#replayed) open.forEach((fragment) => this.#accept(fragment, onEvent));
  }

  /** @param {SessionEvent} event @param {(event: SessionEvent) => void} onEvent */
  #accept(event, onEvent) {
    if (isFragment(event)) {
      const delta = this.#fragments.unseenPartOf(event);
      if (delta) onEvent({ ...event, delta });
      return;
    }
    this.#newest = event;
    this.#fragments.close(event);
    if (isTerminal(event)) this.#streamCursor = undefined;
    onEvent(event);
  }

  /** A hidden tab with no open turn stops polling until it is shown again. @param {number} milliseconds */
  async #pause(milliseconds) {
    const { signal } = this.#alarm;
    if (!signal.aborted) {
      await new Promise((resolve) => {
        signal.addEventListener("abort", resolve);
        if (!document.hidden || this.#openTurn) setTimeout(resolve, milliseconds);
      });
    }
    this.#alarm = new AbortController();
    this.#signal.throwIfAborted();
  }
}
