// Tells every view of the project, in this tab and in others, what has changed, so that none waits for its next check.

import { remove } from "./client.js";
import { identity } from "./identity.js";

/**
 * @typedef {object} Change
 * @property {string | number} key What tells the thing from the others of its list.
 * @property {boolean} [deleted]
 */

/** One for each use, since a channel does not hear its own messages. */
function channel() {
  return new BroadcastChannel(`myelin.${identity().project.id}`);
}

/** @param {string} path Of the list that the thing is in. @param {Change} change */
export function announce(path, change) {
  const others = channel();
  others.postMessage({ path, change });
  others.close();
}

/** @param {AbortSignal} signal @param {string} path @param {(change: Change) => void} listener */
export function onAnnounced(signal, path, listener) {
  if (signal.aborted) return;
  const own = channel();
  own.addEventListener("message", ({ data }) => data.path === path && listener(data.change));
  signal.addEventListener("abort", () => own.close());
}

/** @param {string} path @param {string | number} key */
export async function deleteResource(path, key) {
  await remove(`${path}/${encodeURIComponent(key)}`);
  announce(path, { key, deleted: true });
}
