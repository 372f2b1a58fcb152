// The unsaved edits to an agent, which outlast leaving its form and reloading.

import { drafts } from "../../api/identity.js";

/**
 * @typedef {Record<string, {was: unknown, held: unknown}>} Edits
 * By a setting's path: its value when the user began to change it, and what its control holds now.
 */

/** @param {string | null} id Null for an agent that is yet to be made. */
export function draftOf(id) {
  const name = `agent.${id ?? "new"}`;
  return {
    /** @returns {Edits | null} */
    get: () => drafts.get(name),
    /** @param {Edits} edits @returns {boolean} False if the browser has no room for them. */
    set(edits) {
      if (Object.keys(edits).length) return drafts.set(name, edits);
      drafts.remove(name);
      return true;
    },
  };
}
