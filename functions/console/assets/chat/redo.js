// Retry and Edit: having a turn again, in place of it and of all that came after it.

/** @import { EventOf, Page } from "../api/types.js" */
/** @import { Deliver, Draft } from "./draft.js" */
import { api } from "../api/client.js";
import { newKey } from "../api/send.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { messageFrom } from "./message.js";

/**
 * @param {string} sessionId @param {Draft} draft
 * @param {{deliver: Deliver, isLatest: (turnId: string) => boolean, focus: () => void, signal: AbortSignal}} view
 */
export function redoActions(sessionId, draft, { deliver, isLatest, focus, signal }) {
  /** A retry that is under way, or whose reply was lost. Its key lets it count once. @type {Map<string, string>} */
  const keys = new Map();
  let busy = false;

  /** @param {string} turnId */
  async function sendAgain(turnId) {
    const key = keys.get(turnId) ?? newKey();
    keys.set(turnId, key);
    await deliver({ replaces: turnId, if_running: "interrupt" }, key);
    keys.delete(turnId);
  }

  /** One at a time, with any failure shown at the box. @param {(turnId: string) => Promise<void>} action */
  const guarded = (action) => async (/** @type {string} */ turnId) => {
    if (busy) return;
    busy = true;
    await action(turnId).catch((error) => signal.aborted || draft.report(error));
    busy = false;
  };

  return {
    retry: guarded(async (turnId) => {
      if (isLatest(turnId)) {
        await sendAgain(turnId);
        draft.write({});
        focus();
        return;
      }
      const consequence =
        "The agent starts again from this message, and forgets all that came after it. Its files stay as they are now.";
      openDialog({
        title: "Retry this turn?",
        fields: [h("p", {}, consequence)],
        action: "Retry",
        submit: () => sendAgain(turnId),
      });
    }),
    edit: guarded(async (turnId) => {
      // The turn's start may be on a page of history that is not loaded.
      /** @type {Page<EventOf<"user.message">>} */
      const start = await api("GET", `sessions/${sessionId}/events`, { query: { turn_id: turnId, limit: 1 }, signal });
      draft.beginEdit({ ...messageFrom(start.items[0]), replaces: turnId });
      focus();
    }),
  };
}
