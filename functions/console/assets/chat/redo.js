// Retry and Edit: having a turn again, in place of it and of all that came after it.

/** @import { EventOf, Session, SessionEvent } from "../api/types.js" */
/** @import { Deliver, Draft } from "./draft.js" */
/** @import { Attempt } from "./send-attempt.js" */
import { oneEvent } from "../api/events.js";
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

const SCHEMA_UNKNOWN =
  "That turn asked for a typed answer, and its schema cannot be read back. Ask for one again, or the answer will be free text.";

/** @param {Session} session @param {Draft} draft @param {View} view */
export function redoActions(session, draft, { deliver, isRunning, latestTurn, focus, signal }) {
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
      // What has been changed in an edit that is open stays.
      if (draft.message.replaces === turnId) return focus();
      // The turn may be on a page of history that is not loaded.
      const [first, last] = /** @type {[EventOf<"user.message">, SessionEvent]} */ (
        await Promise.all(["asc", "desc"].map((order) => oneEvent(session.id, { turn_id: turnId, order }, signal)))
      );
      const wasFreeText = last.type === "turn.completed" && last.stop_reason === "end_turn" && !("output" in last);
      const schema = wasFreeText ? undefined : draft.schemaOf(first.content);
      draft.beginEdit({ ...messageFrom(first), schema, replaces: turnId });
      if ("output" in last && !schema && !session.output_schema) draft.report(new Error(SCHEMA_UNKNOWN));
      focus();
    }),
  };
}
