// Deleting, and telling every view that shows the thing, in this tab and in others.

import { remove } from "../../api/client.js";
import { identity } from "../../api/identity.js";

/** One for each use, since a channel does not hear its own messages. */
function channel() {
  return new BroadcastChannel(`myelin.deleted.${identity().project.id}`);
}

/** @param {string} path Of the list that it is in. @param {string | number} key */
export function announceDeleted(path, key) {
  const others = channel();
  others.postMessage({ path, key });
  others.close();
}

/** @param {string} path @param {string | number} key */
export async function deleteResource(path, key) {
  await remove(`${path}/${encodeURIComponent(key)}`);
  announceDeleted(path, key);
}

/** @param {AbortSignal} signal @param {string} path @param {(key: string | number) => void} listener */
export function onDeleted(signal, path, listener) {
  if (signal.aborted) return;
  const own = channel();
  own.addEventListener("message", ({ data }) => data.path === path && listener(data.key));
  signal.addEventListener("abort", () => own.close());
}
