// Messages and answers: the requests that set a turn going.

/** @import { Options } from "./client.js" */
/** @import { PendingMessage, SessionEvent } from "./types.js" */
import { ApiError, api, request } from "./client.js";
import { attempt } from "./silence.js";

/** An `Idempotency-Key`. `crypto.randomUUID` is missing over plain HTTP. */
export function newKey() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/** A write that is safe to repeat, and so is not waited on for ever. @param {string} path @param {Options} [options] */
export function post(path, options) {
  return attempt(undefined, (signal) => api("POST", path, { ...options, signal }));
}

/**
 * @typedef {object} Reply
 * @property {Response} [stream] The turn's events.
 * @property {string} [pendingId] Set if a message has to wait for a turn that is open.
 */

/**
 * Posts to the plain route, whose reply has no stream.
 * @param {string} sessionId @param {string} route @param {Options} options @returns {Promise<Reply>}
 */
export async function sendPlainly(sessionId, route, options) {
  /** @type {SessionEvent | PendingMessage} */
  const accepted = await post(`sessions/${sessionId}/${route}`, options);
  return "if_running" in accepted ? { pendingId: accepted.id } : {};
}

/**
 * Posts to a route's `/stream` form, or to the plain route if no stream is to be had. Both may arrive, and count
 * once: a message by its `Idempotency-Key`, an answer by its content.
 * @param {string} sessionId @param {string} route @param {Options} options @returns {Promise<Reply>}
 */
export async function send(sessionId, route, options) {
  const path = `sessions/${sessionId}/${route}/stream`;
  try {
    const stream = await attempt(undefined, (signal) => request("POST", path, { ...options, signal }));
    const pendingId = stream.headers.get("myelin-pending-message");
    if (!pendingId) return { stream };
    // It would say nothing of the turn ahead.
    stream.body?.cancel();
    return { pendingId };
  } catch (error) {
    if (!(error instanceof ApiError && (error.outage || error.outOfStreams))) throw error;
    return sendPlainly(sessionId, route, options);
  }
}
