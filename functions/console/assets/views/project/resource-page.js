// A paged list of the project's things of one kind, and the page that is made of one.

/** @import { Query } from "../../api/client.js" */
/** @import { Page, Scope } from "../../api/types.js" */
/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
/** @import { Context } from "../view.js" */
import { can } from "../../api/identity.js";
import { deleteResource, onAnnounced } from "../../api/other-tabs.js";
import { copyButton } from "../../lib/copy.js";
import { confirmDelete } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { unconfirmed } from "../../lib/errors.js";
import { whileBusy } from "../../lib/guard.js";
import { icon, iconButton } from "../../lib/icons.js";
import { emptyState, pagedList, pagesOf } from "../../lib/load.js";
import { page, textButton } from "./parts.js";

/** @typedef {{icon: IconName, label: string, scope?: Scope, run: () => unknown}} Action */

/**
 * @typedef {object} Row
 * @property {string} name It also ends the label of each of the row's buttons.
 * @property {string} [href]
 * @property {Child[]} [badges]
 * @property {Child[]} [details]
 * @property {Child[]} [meta] Small facts, on one line.
 * @property {string} [id] Offered for copying, and not shown.
 * @property {Action[]} [actions]
 * @property {{scope: Scope, consequence: string}} [remove]
 */

/**
 * @template T
 * @typedef {object} List
 * @property {HTMLElement} element
 * @property {(item: T) => void} put Replaces the item's row, or adds one on top.
 * @property {(item: T) => void} remove
 * @property {() => Promise<void>} reload Empties it first.
 * @property {() => Promise<void>} refresh Leaves it on screen meanwhile.
 */

/**
 * @template T
 * @typedef {object} Kind
 * @property {string} label
 * @property {string} path
 * @property {Query} [query] Read at each load.
 * @property {Page<T>} [first] Its first page, if that was fetched already.
 * @property {IconName} icon
 * @property {string} empty
 * @property {(item: T) => string | number} [key] What follows `path` in an item's own, if not its `id`.
 * @property {(item: T, list: List<T>) => Row} row
 */

/**
 * Waits for a request that makes something. If it fails, the list shows whether the thing was made after all.
 * @template T @param {List<any>} list @param {Promise<T>} request @param {string} [advice]
 */
export function created(list, request, advice = "Look for it in the list before you try again.") {
  return request.catch((error) => {
    if (error.outage) list.refresh();
    throw unconfirmed(error, advice);
  });
}

/** @param {Action} action @param {string} name */
function actionButton(action, name) {
  /** @type {HTMLElement} */
  const button = iconButton(action.icon, `${action.label} ${name}`, () => whileBusy(button, action.run));
  return button;
}

/** @param {IconName} symbol @param {Row} row */
function rowElement(symbol, { name, href, badges, details, meta = [], id, actions = [] }) {
  const title = h("bdi", {}, name);
  const facts = meta.filter(Boolean).flatMap((fact, index) => [index > 0 && " · ", h("span", {}, fact)]);
  const buttons = actions.filter(({ scope }) => !scope || can(scope)).map((action) => actionButton(action, name));
  return h(
    "li",
    {},
    icon(symbol),
    h("div", { class: "row-name" }, href ? h("a", { href }, title) : h("strong", {}, title), badges),
    h("div", { class: "row-actions" }, id && copyButton(`Copy the id of ${name}`, id), buttons),
    h("div", { class: "row-details" }, details, facts.length > 0 && h("small", {}, facts)),
  );
}

/** @template T @param {AbortSignal} signal @param {Kind<T>} kind @returns {List<T>} */
export function resourceList(signal, kind) {
  const { path, key = (/** @type {any} */ item) => item.id } = kind;
  const nextPage = pagesOf(path, () => kind.query ?? {});
  let { first } = kind;
  let extended = false;
  const paged = pagedList(signal, {
    key,
    async page(cursor, own) {
      const fetched = first;
      first = undefined;
      extended = cursor !== null;
      return fetched ?? nextPage(cursor, own);
    },
    render: (items) => h("ul", { class: "card resources", "aria-label": kind.label }, items.map(draw)),
    empty: () => h("div", { class: "card" }, emptyState(kind.icon, kind.empty)),
  });
  /** @param {unknown} wanted */
  const find = (wanted) => paged.items()?.find((item) => key(item) === wanted);
  /** @type {List<T>} */
  const list = {
    element: paged.element,
    put: (item) => (find(key(item)) ? paged.replace(item) : paged.add(item)),
    remove: paged.remove,
    reload: paged.reload,
    refresh: paged.refresh,
  };

  /** @param {T} item @returns {HTMLElement} */
  function draw(item) {
    const { remove: removal, actions = [], ...row } = kind.row(item, list);
    if (!removal) return rowElement(kind.icon, { ...row, actions });
    const run = () =>
      confirmDelete(
        `Delete ${row.name}?`,
        removal.consequence,
        () => deleteResource(path, key(item)),
        () => list.remove(item),
      );
    const deletion = { icon: /** @type {const} */ ("trash"), label: "Delete", scope: removal.scope, run };
    return rowElement(kind.icon, { ...row, actions: [...actions, deletion] });
  }

  onAnnounced(signal, path, (change) => {
    if (!change.deleted) return;
    const item = find(change.key);
    if (item) list.remove(item);
    else if (!paged.items()) list.refresh();
  });
  // Other clients change things too. A list that was paged is left alone, so as not to lose the user's place.
  document.addEventListener("visibilitychange", () => document.hidden || extended || list.refresh(), { signal });
  return list;
}

/**
 * @template T
 * @typedef {object} PageOptions
 * @property {string} title
 * @property {string} about
 * @property {{label: string, scope: Scope, open: (list: List<T>) => unknown}} [add]
 * @property {Child} [filter] Goes above the list.
 */

/** @template T @param {Context} context @param {PageOptions<T> & Omit<Kind<T>, "label"> & {label?: string}} options */
export function resourcePage({ signal, setHeader }, { title, about, add, filter, ...kind }) {
  const list = resourceList(signal, { label: title, ...kind });
  setHeader(title, ...(add && can(add.scope) ? [textButton("plus", add.label, () => add.open(list), "primary")] : []));
  return { ...page(h("p", { class: "about" }, about), filter, list.element), list };
}
