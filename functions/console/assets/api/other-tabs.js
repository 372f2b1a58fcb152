// Tells this browser's other tabs that a session has changed, so that they need not wait for their next check.

/**
 * @param {string} sessionId @param {AbortSignal} signal @param {() => void} onNews Called when another tab tells.
 * @returns {() => void} Tells the others.
 */
export function otherTabs(sessionId, signal, onNews) {
  const channel = new BroadcastChannel(`myelin.session.${sessionId}`);
  channel.addEventListener("message", onNews, { signal });
  // It stays open: a send that outlasts its view has this tab's next one to tell.
  return () => channel.postMessage(null);
}
