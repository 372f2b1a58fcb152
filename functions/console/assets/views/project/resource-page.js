// A page that lists a project's resources of one kind, and adds and deletes them.

/** @import { Child } from "../../lib/dom.js" */
/** @import { IconName } from "../../lib/icons.js" */
/** @import { Context, View } from "../view.js" */
import { api, listAll } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { confirmDelete, openDialog } from "../../lib/dialog.js";
import { icon, iconButton } from "../../lib/icons.js";

/**
 * @template T
 * @typedef {object} Kind
 * @property {string} title
 * @property {string} path
 * @property {IconName} icon
 * @property {string} about
 * @property {string} empty
 * @property {(item: T) => Child[]} describe
 * @property {string} addLabel
 * @property {() => {fields: Child[], action: string, submit: () => Promise<T>}} addForm
 */

/**
 * @template {{id: string, name: string, created_at: string}} T
 * @param {Context} context @param {Kind<T>} kind @returns {Promise<View>}
 */
export async function resourcePage({ signal, setHeader }, kind) {
  setHeader(kind.title);
  /** @type {T[]} */
  let items = await listAll(kind.path, { signal });
  const list = h("div", { class: "card" });

  /** @param {T[]} latest */
  function show(latest) {
    items = latest;
    list.replaceChildren(
      items.length
        ? h("ul", { class: "resources" }, items.map(row))
        : h("div", { class: "empty" }, icon(kind.icon), h("p", {}, kind.empty)),
    );
  }

  /** @param {T} item */
  function row(item) {
    const remove = () =>
      confirmDelete(`Delete ${item.name}?`, "Later turns will go on without it. This cannot be undone.", async () => {
        await api("DELETE", `${kind.path}/${item.id}`);
        show(items.filter((other) => other !== item));
      });
    const text = h(
      "div",
      {},
      h("strong", {}, item.name),
      kind.describe(item),
      h("small", {}, h("code", {}, item.id), ` · ${dateTime(item.created_at)}`),
    );
    return h("li", {}, icon(kind.icon), text, iconButton("trash", `Delete ${item.name}`, remove));
  }

  function add() {
    const { fields, action, submit } = kind.addForm();
    openDialog({ title: kind.addLabel, fields, action, submit: async () => show([await submit(), ...items]) });
  }

  show(items);
  setHeader(
    kind.title,
    h("button", { type: "button", class: "button primary", onclick: add }, icon("plus"), kind.addLabel),
  );
  return {
    element: h(
      "div",
      { class: "page" },
      h("div", { class: "column stack" }, h("p", { class: "about" }, kind.about), list),
    ),
  };
}
