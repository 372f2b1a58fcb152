// Giving up on a connection that stays open and says nothing, as one does after a change of network.

import { connectionLost } from "./client.js";

/** The server writes to every stream each 10 s, so this is two writes missed. */
const SILENCE_MS = 25_000;

/**
 * Fails as a lost connection unless `promise` settles in time.
 * @template T @param {Promise<T>} promise @returns {Promise<T>}
 */
export function unlessSilent(promise) {
  let timer = 0;
  const silence = new Promise((_, reject) => (timer = setTimeout(reject, SILENCE_MS, new Error("Silence"))));
  return Promise.race([promise, silence.catch(connectionLost)]).finally(() => clearTimeout(timer));
}

/**
 * Makes a request, and closes it if no reply comes in time. A reply that did come still ends with `signal`.
 * @template T
 * @param {AbortSignal | undefined} signal @param {(signal: AbortSignal) => Promise<T>} start
 */
export async function attempt(signal, start) {
  const giveUp = new AbortController();
  try {
    return await unlessSilent(start(signal ? AbortSignal.any([signal, giveUp.signal]) : giveUp.signal));
  } catch (error) {
    giveUp.abort();
    throw error;
  }
}
