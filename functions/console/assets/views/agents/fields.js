// A control for each of an agent's settings, and what the user has changed in them.

/** @import { Agent, Model } from "../../api/types.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Edits } from "./draft.js" */
/** @import { Change } from "./save.js" */
import { h } from "../../lib/dom.js";
import { GROUPS, SETTINGS, same, valueOf } from "./settings.js";

export class Fields {
  /** @param {Agent | null} agent @param {Edits} edits @param {Catalog} catalog @param {Model[]} models */
  constructor(agent, edits, catalog, models) {
    this.agent = agent;
    this.rows = SETTINGS.map((setting) => {
      const value = valueOf(agent, setting);
      const control = setting.control(setting, value, catalog, models);
      const pristine = control.read();
      const edit = edits[setting.path];
      if (edit) control.write(edit.held);
      const inUse = Boolean(edit) || !same(value, setting.unset);
      return { setting, control, pristine, inUse, was: edit ? edit.was : value };
    });
  }

  /** The basics, and then a fold for each other group, which is open if it is in use. @param {AbortSignal} signal */
  elements(signal) {
    return Object.entries(GROUPS).map(([heading, settings], index) => {
      const rows = this.rows.filter(({ setting }) => settings.includes(setting));
      const content = h("div", { class: "form" }, ...rows.map(({ control }) => control.element));
      if (index === 0) return content;
      const open = rows.some(({ inUse }) => inUse);
      const fold = h("details", { class: "fold card group", open }, h("summary", {}, heading), content);
      fold.addEventListener("toggle", () => rows.forEach(({ control }) => control.reveal?.(signal)), { once: true });
      return fold;
    });
  }

  #edited() {
    return this.rows.filter(({ control, pristine }) => !same(control.read(), pristine));
  }

  /** @returns {Edits} */
  edits() {
    return Object.fromEntries(
      this.#edited().map((row) => [row.setting.path, { was: row.was, held: row.control.read() }]),
    );
  }

  /** A new agent also takes what the form began with, such as the usual model. @returns {Change[]} */
  changes() {
    const changes = (this.agent ? this.#edited() : this.rows).map(({ setting, control, was }) => {
      try {
        return { setting, was, value: control.parse(control.read()) };
      } catch (error) {
        throw this.fault(setting.path, /** @type {Error} */ (error).message) ?? error;
      }
    });
    return changes.filter(({ was, value }) => !same(was, value));
  }

  /** Takes the user to a setting, and words what is wrong with it. @param {string} path @param {string} problem */
  fault(path, problem) {
    const row = this.rows.find(({ setting }) => `${path.replaceAll("[", ".")}.`.startsWith(`${setting.path}.`));
    if (!row) return null;
    const { element } = row.control;
    element.closest("details")?.setAttribute("open", "");
    /** @type {HTMLElement | null} */ (element.querySelector("input, select, textarea"))?.focus();
    return new Error(`${row.setting.label}: ${problem}`);
  }
}
