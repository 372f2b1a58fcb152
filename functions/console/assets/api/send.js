// Messages and answers: the requests that set a turn going.

/** @import { Options } from "./client.js" */
import { ApiError, api, request } from "./client.js";

/**
 * Posts to a route's `/stream` form, or to the plain route if no stream is to be had. Both may arrive, and count
 * once: a message by its `Idempotency-Key`, an answer by its content.
 * @param {string} sessionId @param {string} route @param {Options} options
 * @returns {Promise<Response | null>} The turn's event stream, or null if the plain route was used.
 */
export async function send(sessionId, route, options) {
  const path = `sessions/${sessionId}/${route}`;
  try {
    return await request("POST", `${path}/stream`, options);
  } catch (error) {
    if (!(error instanceof ApiError && (error.outage || error.outOfStreams))) throw error;
    await api("POST", path, options);
    return null;
  }
}
