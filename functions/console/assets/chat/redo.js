// Retry and Edit: having a turn again, in place of it and of all that came after it.

/** @import { EventOf, Page } from "../api/types.js" */
/** @import { Deliver, Draft } from "./draft.js" */
/** @import { Attempt } from "./send-attempt.js" */
import { api } from "../api/client.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { messageFrom } from "./message.js";
import { attemptAt, metOpenTurn } from "./send-attempt.js";

/**
 * @typedef {object} View
 * @property {Deliver} deliver
 * @property {() => boolean} isRunning
 * @property {() => string | undefined} latestTurn
 * @property {() => void} focus
 * @property {AbortSignal} signal
 */

/** @param {string} sessionId @param {Draft} draft @param {View} view */
export function redoActions(sessionId, draft, { deliver, isRunning, latestTurn, focus, signal }) {
  /** @type {Attempt | undefined} */
  let attempt;
  let busy = false;

  /** @param {string} replaces */
  async function sendAgain(replaces) {
    attempt = attemptAt(attempt, { replaces }, "interrupt", isRunning());
    try {
      await deliver({ replaces, if_running: attempt.ifRunning }, attempt.key);
    } catch (error) {
      if (metOpenTurn(error)) attempt = undefined;
      throw error;
    }
    attempt = undefined;
    draft.write({});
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
      if (turnId === latestTurn() && !isRunning()) {
        await sendAgain(turnId);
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
        done: focus,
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
