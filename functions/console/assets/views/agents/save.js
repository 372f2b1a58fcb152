// Saving edits to an agent without undoing what others have saved since the edits began.

/** @import { Agent } from "../../api/types.js" */
/** @import { Catalog } from "./catalog.js" */
/** @import { Setting } from "./settings.js" */
import { ApiError, api } from "../../api/client.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { choice } from "../../lib/forms.js";
import { settingDiff } from "./changes.js";
import { pathOf } from "./parts.js";
import { fieldsFor, same, valueOf } from "./settings.js";

/** @typedef {{setting: Setting, was: unknown, value: unknown}} Change `was` is what the user saw when they changed it. */

const MOST_TRIES = 3;

/** Someone else has changed a setting that the user also changed. Nothing was saved. */
export class Clash extends Error {
  /** @param {Agent} newest @param {Change[]} contested */
  constructor(newest, contested) {
    super("Someone else has changed it once more. Cancel, and save again to see their change.");
    this.newest = newest;
    this.contested = contested;
  }
}

/** Lays the changes over the newest version. @param {string} id @param {Change[]} changes @returns {Promise<Agent>} */
export async function saveChanges(id, changes) {
  for (let tries = 1; ; tries++) {
    /** @type {Agent} */
    const newest = await api("GET", pathOf("agents", id));
    const needed = changes.filter(({ setting, value }) => !same(valueOf(newest, setting), value));
    const contested = needed.filter(({ setting, was }) => !same(valueOf(newest, setting), was));
    if (contested.length) throw new Clash(newest, contested);
    if (!needed.length) return newest;
    try {
      return await api("PATCH", pathOf("agents", id), {
        body: { ...fieldsFor(newest, needed), version: newest.version },
      });
    } catch (error) {
      if (!(error instanceof ApiError && error.type === "version_conflict") || tries === MOST_TRIES) throw error;
    }
  }
}

/**
 * Asks whose value each contested setting is to have. Neither is chosen beforehand.
 * @param {Clash} clash @param {Change[]} changes @param {Catalog} catalog
 * @param {(settled: Change[]) => Promise<unknown>} save @param {() => unknown} done
 */
export function settleClash({ newest, contested }, changes, catalog, save, done) {
  const questions = contested.map(({ setting, value }) => {
    const [theirs, mine] = [0, 1].map(() => h("input", { type: "radio", name: setting.path, required: true }));
    const element = h(
      "fieldset",
      { class: "contested" },
      h("legend", {}, setting.label),
      settingDiff(setting, valueOf(newest, setting), value, catalog),
      h("div", { class: "ticks" }, choice("Keep theirs (−)", theirs), choice("Use mine (+)", mine)),
    );
    return { element, chosen: () => (mine.checked ? [{ setting, value, was: valueOf(newest, setting) }] : []) };
  });
  const uncontested = changes.filter((change) => !contested.includes(change));
  const intro = `Someone else saved version ${newest.version} while you were editing. You both changed what is below, so choose which to keep. All other changes, theirs and yours, are kept.`;
  openDialog({
    title: "This agent has changed",
    wide: true,
    fields: [h("p", {}, intro), ...questions.map(({ element }) => element)],
    action: "Save",
    submit: () => save([...uncontested, ...questions.flatMap(({ chosen }) => chosen())]),
    done,
  });
}
