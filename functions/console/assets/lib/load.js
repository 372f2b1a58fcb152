// Parts of a page that are fetched: each shows that it is loading, then its content or the error with a retry.

/** @import { Query } from "../api/client.js" */
/** @import { Page } from "../api/types.js" */
/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { api } from "../api/client.js";
import { h } from "./dom.js";
import { explain, isAbort } from "./errors.js";
import { keepFocus } from "./focus.js";
import { icon } from "./icons.js";

const PAGE_SIZE = 30;

/** @param {string} label */
export function spinner(label) {
  return h("span", { class: "spinner", role: "img", "aria-label": label });
}

export function loading() {
  return h("div", { class: "empty" }, spinner("Loading"));
}

/** What stands where there is nothing to show. @param {IconName} name @param {string} text @param {...Child} actions */
export function emptyState(name, text, ...actions) {
  return h("div", { class: "empty" }, icon(name), h("p", {}, text), actions);
}

/** @param {unknown} error @param {() => unknown} retry */
export function failure(error, retry) {
  const again = h("button", { type: "button", class: "button", onclick: () => retry() }, "Try again");
  return h("div", { class: "empty" }, icon("alert"), h("p", { role: "alert" }, explain(error)), again);
}

/**
 * Shows what `load` gives, starting now. Only the latest load is ever shown.
 * @param {AbortSignal} signal @param {(signal: AbortSignal) => Promise<Child | Child[]>} load @param {string} [className]
 */
export function region(signal, load, className = "") {
  const element = h("div", { class: `region ${className}` });
  let latest = new AbortController();

  /** @param {Child | Child[]} content */
  function show(content) {
    keepFocus(element, () => element.replaceChildren(...[content].flat().flatMap((child) => child || [])));
  }

  /** Loads the same thing again, leaving it on screen meanwhile. */
  async function refresh() {
    latest.abort();
    latest = new AbortController();
    const own = AbortSignal.any([signal, latest.signal]);
    try {
      const content = await load(own);
      if (!own.aborted) show(content);
    } catch (error) {
      if (!own.aborted && !isAbort(error)) show(failure(error, reload));
    }
  }

  /** Loads something else, as after a change of filter: what was there goes at once. */
  function reload() {
    show(loading());
    return refresh();
  }

  return { element, show, reload, refresh, ready: reload() };
}

/**
 * The pages of one of the API's lists, for `pagedList`.
 * @param {string} path @param {() => Query} [query]
 * @returns {(cursor: string | null, signal: AbortSignal) => Promise<Page<any>>}
 */
export function pagesOf(path, query = () => ({})) {
  return (cursor, signal) => api("GET", path, { query: { limit: PAGE_SIZE, ...query(), cursor }, signal });
}

/**
 * @template T
 * @typedef {object} ListOptions
 * @property {(cursor: string | null, signal: AbortSignal) => Promise<Page<T>>} page
 * @property {(items: T[]) => Child} render Draws all the items so far. There is at least one.
 * @property {() => Child} empty
 * @property {(item: T) => unknown} [key] What tells items apart, if not their `id`.
 */

/**
 * A list that fetches one page, and another each time that the user asks.
 * @template T @param {AbortSignal} signal @param {ListOptions<T>} options
 */
export function pagedList(signal, { page, render, empty, key = (/** @type {any} */ item) => item.id }) {
  /** What is on screen, or null while that is the spinner or an error. @type {Shown | null} */
  let shown = null;
  /** @typedef {{items: T[], cursor: string | null, signal: AbortSignal, busy?: boolean, problem?: string}} Shown */
  /** A page that was on its way may still hold them. */
  const removed = new Set();

  const list = region(signal, async (own) => {
    shown = null;
    removed.clear();
    const first = await page(null, own);
    own.throwIfAborted();
    shown = { items: first.items, cursor: first.meta.next_cursor, signal: own };
    return draw(shown);
  });

  /** @param {Shown} state */
  function draw(state) {
    state.items = state.items.filter((item) => !removed.has(key(item)));
    const { items, cursor, busy, problem } = state;
    // A filter looks at only so many items a page, so an empty page is not always the end.
    const label = problem ? "Try again" : items.length ? "Show more" : "Look further back";
    const more = { type: "button", class: "button", "aria-busy": busy && "true", onclick: () => extend(state) };
    return [
      items.length ? render(items) : cursor ? emptyState("search", "Nothing among the most recent.") : empty(),
      problem && h("p", { class: "problem", role: "alert" }, problem),
      cursor && h("div", { class: "list-more" }, h("button", more, label)),
    ];
  }

  /** @param {Shown} state @param {Partial<Shown>} change */
  function update(state, change) {
    if (state === shown) list.show(draw(Object.assign(state, change)));
  }

  /** @param {Shown} state */
  async function extend(state) {
    if (state.busy) return;
    update(state, { busy: true, problem: "" });
    try {
      const next = await page(state.cursor, state.signal);
      const known = new Set(state.items.map(key));
      const items = [...state.items, ...next.items.filter((item) => !known.has(key(item)))];
      update(state, { items, cursor: next.meta.next_cursor, busy: false });
    } catch (error) {
      update(state, { busy: false, problem: explain(error) });
    }
  }

  /** Changes the items on screen. With none there yet, what is on its way may be out of date. @param {(items: T[]) => T[]} change */
  function edit(change) {
    if (shown) update(shown, { items: change(shown.items) });
    else list.refresh();
  }

  return {
    element: list.element,
    ready: list.ready,
    reload: list.reload,
    refresh: list.refresh,
    edit,
    /** Null until the first page is on screen. */
    items: () => shown?.items ?? null,
    /** @param {T} item Goes first. */
    add(item) {
      removed.delete(key(item));
      edit((items) => [item, ...items.filter((other) => key(other) !== key(item))]);
    },
    /** @param {T} item */
    replace: (item) => edit((items) => items.map((other) => (key(other) === key(item) ? item : other))),
    /** @param {T} item */
    remove(item) {
      removed.add(key(item));
      if (shown) update(shown, {});
    },
  };
}
