// The project's sessions in the sidebar, by latest activity, with a search and a filter for those that wait.

/** @import { Page, Session } from "../api/types.js" */
import { ApiError } from "../api/client.js";
import { can } from "../api/identity.js";
import { onAnnounced } from "../api/other-tabs.js";
import { findSessions } from "../api/session-search.js";
import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { lacking } from "../lib/errors.js";
import { dateTime, recent, titleOf } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { emptyState, pagedList } from "../lib/load.js";

const POLL_MS = 15_000;
const EVERYTHING = { text: "", waiting: false };
/** Only the states that call for attention are marked. @type {Record<string, string>} */
const MARKS = { WAITING: "Waiting for an answer", RUNNING: "Running", FAILED: "Failed" };

/** @param {Session} session */
function stateOf(session) {
  return session.pending_calls.length ? "WAITING" : session.status;
}

/** @param {Session} one @param {Session} other */
function latestFirst(one, other) {
  return Date.parse(other.updated_at) - Date.parse(one.updated_at);
}

/** All that the rows would show. @param {Session[]} sessions */
function look(sessions) {
  const rows = sessions.toSorted(latestFirst).map((it) => [it.id, it.title, stateOf(it), it.updated_at]);
  return JSON.stringify(rows);
}

/** @param {Session} session */
function row(session) {
  const href = address("sessions", session.id);
  const state = stateOf(session);
  const mark = MARKS[state];
  const link = h(
    "a",
    { href, "aria-current": href === location.hash && "page" },
    h("bdi", { class: "clip", title: titleOf(session) }, titleOf(session)),
    mark && h("span", { class: `dot ${state.toLowerCase()}`, role: "img", "aria-label": mark, title: mark }),
    h("time", { datetime: session.updated_at, title: dateTime(session.updated_at) }, recent(session.updated_at)),
  );
  return h("li", {}, link);
}

export class SessionList {
  element = h("nav", { class: "sessions", "aria-label": "Sessions" });
  #input = h("input", {
    type: "search",
    enterkeyhint: "search",
    "aria-label": "Search sessions",
    placeholder: "Title, user, id or name=value",
  });
  #waiting = h(
    "button",
    { type: "button", class: "filter", "aria-pressed": "false", title: "Only sessions that wait for an answer" },
    "Waiting",
  );
  /** The search in force, which is not what is being typed. */
  #search = EVERYTHING;
  /** What views have reported, which a reply that was already on its way cannot know. @type {Map<string, {session: Session, at: number}>} */
  #reported = new Map();
  /** @type {Set<string>} */
  #deleted = new Set();
  #polling = new AbortController();
  /** @type {ReturnType<typeof pagedList<Session>> | undefined} */
  #list;

  constructor() {
    if (!can("sessions:read")) {
      this.element.append(emptyState("lock", lacking("sessions:read")));
      return;
    }
    const { signal: forGood } = new AbortController();
    this.#list = pagedList(forGood, {
      page: (cursor, signal) => this.#page(this.#search, cursor, signal),
      render: (sessions) => h("ul", {}, sessions.toSorted(latestFirst).map(row)),
      empty: () => h("small", { role: "status" }, this.#whyEmpty()),
    });
    const form = h("form", { role: "search" }, icon("search"), this.#input);
    this.element.append(form, h("header", {}, h("h2", {}, "Sessions"), this.#waiting), this.#list.element);

    /** @param {boolean} waiting */
    const search = (waiting) => this.#find({ text: this.#input.value.trim(), waiting });
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      search(this.#search.waiting);
    });
    this.#input.addEventListener(
      "input",
      () => this.#search.text && !this.#input.value && search(this.#search.waiting),
    );
    this.#waiting.addEventListener("click", () => search(!this.#search.waiting));
    onAnnounced(forGood, "sessions", ({ key, deleted }) => (deleted ? this.remove(String(key)) : this.#poll()));
    document.addEventListener("visibilitychange", () => this.#poll());
    setInterval(() => this.#poll(), POLL_MS);
  }

  /** Shows a session that was just made, clearing any search that would hide it. */
  showNewest() {
    this.#input.value = "";
    if (this.#search.text || this.#search.waiting || !this.#list?.items()) this.#find(EVERYTHING);
    else this.#poll();
  }

  /** @param {Session} session */
  update(session) {
    this.#reported.set(session.id, { session, at: performance.now() });
    this.#edit((shown) => this.#merge(shown, [session], this.#search));
  }

  /** @param {string} id */
  remove(id) {
    this.#deleted.add(id);
    this.#edit((shown) => shown.filter((session) => session.id !== id));
  }

  #whyEmpty() {
    const { text, waiting } = this.#search;
    if (text) return `No ${waiting ? "waiting " : ""}session matches that.`;
    return waiting ? "No session is waiting for an answer." : "No sessions yet.";
  }

  /** @param {typeof EVERYTHING} search */
  #find(search) {
    this.#search = search;
    this.#waiting.ariaPressed = String(search.waiting);
    this.#polling.abort();
    this.#list?.reload();
  }

  /** Rows that are drawn again can lose a click, so that happens only if they differ. @param {(shown: Session[]) => Session[]} change */
  #edit(change) {
    const shown = this.#list?.items();
    if (!shown) return;
    const changed = change(shown);
    if (look(changed) !== look(shown)) this.#list?.edit(() => changed);
  }

  /** @param {Session[]} sessions @param {Session[]} news @param {typeof EVERYTHING} search */
  #merge(sessions, news, { text, waiting }) {
    const byId = new Map(sessions.map((session) => [session.id, session]));
    for (const session of news) {
      const known = byId.get(session.id);
      // Only the server can say whether one that is not listed matches a search.
      if (known ? latestFirst(session, known) <= 0 : !text) byId.set(session.id, session);
    }
    return [...byId.values()].filter((it) => !this.#deleted.has(it.id) && (!waiting || stateOf(it) === "WAITING"));
  }

  /**
   * @param {typeof EVERYTHING} search @param {string | null} cursor @param {AbortSignal} signal
   * @returns {Promise<Page<Session> & {reported: Session[]}>}
   */
  async #fetch(search, cursor, signal) {
    const asked = performance.now();
    const page = await findSessions(search, cursor, signal);
    return {
      ...page,
      reported: [...this.#reported.values()].flatMap(({ session, at }) => (at < asked ? [] : session)),
    };
  }

  /** @param {typeof EVERYTHING} search @param {string | null} cursor @param {AbortSignal} signal */
  async #page(search, cursor, signal) {
    const { items, meta, reported } = await this.#fetch(search, cursor, signal);
    return { items: this.#merge(items, reported, search), meta };
  }

  /** Other clients make, use and delete sessions too. One plain page shows it, whatever the search has cost. */
  async #poll() {
    if (document.hidden || !this.#list?.items()) return;
    this.#polling.abort();
    this.#polling = new AbortController();
    try {
      const { items, meta, reported } = await this.#fetch(EVERYTHING, null, this.#polling.signal);
      const listed = new Set([...items, ...reported].map(({ id }) => id));
      const last = items.at(-1);
      /** One that belongs on this page and is not there has been deleted. @param {Session} session */
      const remains = (session) =>
        listed.has(session.id) || (meta.next_cursor && (!last || latestFirst(last, session) <= 0));
      const filtered = this.#search.text || this.#search.waiting;
      const joins = this.#list
        .items()
        ?.some((shown) => items.some((it) => it.id === shown.id && !latestFirst(it, shown)));
      // With more than a page of news, merging would leave a gap.
      if (meta.next_cursor && !joins && !filtered) this.#list.refresh();
      else this.#edit((shown) => this.#merge(shown.filter(remains), [...items, ...reported], this.#search));
    } catch (error) {
      // What is shown is still what was last known, and the next poll tries again.
      if (!(error instanceof ApiError)) throw error;
    }
  }
}
