// A request that may have arrived though its reply did not. Repeated exactly, it counts once.

/** @import { IfRunning, MessageIn } from "../api/types.js" */
import { ApiError } from "../api/client.js";
import { newKey } from "../api/send.js";

/** @typedef {{of: string, key: string, ifRunning: IfRunning}} Attempt */

/**
 * The earlier one if it asked for the same, even though a turn may have begun or ended since.
 * @param {Attempt | undefined} earlier @param {MessageIn} body
 * @param {IfRunning} timing What the user wants done to an open turn. @param {boolean} running Whether they can see one.
 * @returns {Attempt}
 */
export function attemptAt(earlier, body, timing, running) {
  const of = JSON.stringify([body, timing]);
  if (earlier?.of === of) return earlier;
  // A turn that this tab has not noticed is not one that the user meant to steer, stop or replace.
  const [seen, unseen] = /** @type {IfRunning[]} */ (body.replaces ? ["interrupt", "reject"] : [timing, "queue"]);
  return { of, key: newKey(), ifRunning: running ? seen : unseen };
}

/** Whether it met such a turn. It has not arrived then, and repeating it would not help. @param {unknown} error */
export function metOpenTurn(error) {
  return error instanceof ApiError && error.type === "session_running";
}
