// Tells the list of sessions, in this tab and in the others, that a session was made, changed or deleted.

const CHANNEL = "myelin.sessions";

/** Only the id, because another tab may hold another project's key. @typedef {{id: string, deleted?: boolean}} Change */

/** @param {Change} change */
export function announce(change) {
  const channel = new BroadcastChannel(CHANNEL);
  channel.postMessage(change);
  channel.close();
}

/** @param {(change: Change) => void} listener */
export function onAnnounced(listener) {
  new BroadcastChannel(CHANNEL).addEventListener("message", (event) => listener(event.data));
}
