// Kinds of event, and the frames that carry them.

/** @import { SessionEvent, TerminalEvent } from "./types.js" */
import { api, connectionLost } from "./client.js";
import { unlessSilent } from "./silence.js";

/** @typedef {Extract<SessionEvent, {delta: string}>} Fragment */

/** A fragment of any kind: of text, or of a call's arguments or output. @param {SessionEvent} event @returns {event is Fragment} */
export function isFragment(event) {
  return event.type.endsWith(".delta");
}

/** @param {SessionEvent} event @returns {event is TerminalEvent} */
export function isTerminal(event) {
  return ["turn.completed", "turn.cancelled", "turn.failed"].includes(event.type);
}

/**
 * The first event that a query of a session's history gives.
 * @param {string} sessionId @param {{turn_id?: string, order?: string}} query @param {AbortSignal} signal
 * @returns {Promise<SessionEvent | undefined>}
 */
export async function oneEvent(sessionId, query, signal) {
  return (await api("GET", `sessions/${sessionId}/events`, { query: { ...query, limit: 1 }, signal })).items[0];
}

/** @typedef {AsyncGenerator<{id?: string, data?: string, retry?: string}>} Frames */

/**
 * The fields of each frame of an event stream. `EventSource` is no use here: it cannot send a key.
 * @param {Response} response @param {AbortSignal} signal Closes the stream, even one that was never read.
 */
export function frames(response, signal) {
  const text = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream(), { signal });
  return parse(text.getReader(), signal);
}

/** @param {ReadableStreamDefaultReader<string>} reader @param {AbortSignal} signal @returns {Frames} */
async function* parse(reader, signal) {
  let rest = "";
  try {
    for (;;) {
      const chunk = await unlessSilent(reader.read().catch(connectionLost));
      signal.throwIfAborted();
      if (chunk.done) return;
      const blocks = (rest + chunk.value).split("\n\n");
      rest = blocks.pop() ?? "";
      for (const block of blocks) {
        yield Object.fromEntries(block.split("\n").map((line) => line.split(/: ?(.*)/s, 2)));
      }
    }
  } finally {
    // For a caller that stops early. A stream that broke refuses, having reported its error above.
    reader.cancel().catch(() => {});
  }
}
