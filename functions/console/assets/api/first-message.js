// Making a session and sending its first message: two requests, either of which can fail or lose its reply.
// However often that is tried, the message ends up in one session, and no empty one is left behind.

/** @import { Reply } from "./send.js" */
/** @import { MessageIn, Session, SessionIn } from "./types.js" */
import { ApiError, api } from "./client.js";
import { newKey, post, send } from "./send.js";
import { attempt } from "./silence.js";

/**
 * @typedef {{key: string, settings: SessionIn, message: MessageIn}} Opening A try whose outcome is not known.
 * @typedef {{earlier?: Opening, keep: (opening: Opening | undefined) => void}} Memory
 */

/**
 * @param {SessionIn} settings @param {MessageIn} message @param {Memory} memory Lasts from one try to the next, and
 * after the one that succeeds until the caller clears it.
 * @returns {Promise<{id: string, reply: Reply}>}
 */
export async function startSession(settings, message, { earlier, keep }) {
  const isRepeat = JSON.stringify([earlier?.settings, earlier?.message]) === JSON.stringify([settings, message]);
  if (earlier && !isRepeat) await create(earlier).then(keepIfUsed, unlessRefused);
  const opening = earlier && isRepeat ? earlier : { key: newKey(), settings, message };
  keep(opening);
  const id = await create(opening).catch((error) => {
    // An earlier try's session may have been deleted since.
    if (isRepeat && error.type === "session_not_found") return null;
    throw error;
  });
  if (!id) return startSession(settings, message, { keep });
  try {
    await giveFilesTo(settings.user, message.files ?? []);
    const reply = await send(id, "messages", { body: message, headers: { "idempotency-key": opening.key } });
    return { id, reply };
  } catch (error) {
    if (!(error instanceof ApiError) || error.outage) throw error;
    const hasMessage = await keepIfUsed(id);
    keep(undefined);
    if (hasMessage) return { id, reply: {} };
    throw error;
  }
}

/** A repeat gives the session that was made the first time. @param {Opening} opening @returns {Promise<string>} */
async function create({ key, settings }) {
  return (await post("sessions", { body: settings, headers: { "idempotency-key": key } })).id;
}

/** Not done on upload, since the user can change until the message is sent. @param {string | null | undefined} user @param {string[]} ids */
async function giveFilesTo(user, ids) {
  if (user) await Promise.all(ids.map((id) => api("PATCH", `files/${id}`, { body: { user } })));
}

/** Deletes a session that has no message. @param {string} id @returns {Promise<boolean>} Whether it has one. */
async function keepIfUsed(id) {
  try {
    /** @type {Session} */
    const session = await attempt(undefined, (signal) => api("GET", `sessions/${id}`, { signal }));
    if (session.status !== "IDLE") return true;
    await api("DELETE", `sessions/${id}`);
  } catch (error) {
    unlessRefused(error);
  }
  return false;
}

/** For `catch` in tidying up, where a refusal means that there is nothing to tidy. @param {unknown} error */
function unlessRefused(error) {
  if (!(error instanceof ApiError) || error.temporary) throw error;
}
