// A stream of events that resumes from its cursor.

import type { Event } from "../types.js";
import { backoffMs, MyelinError, request, sleep, type Request, type Transport } from "./transport.js";

const TERMINAL = ["turn.completed", "turn.cancelled", "turn.failed"];
/** A longer `retry:` means that nothing comes until a client sends or answers. */
const STAY_AWAY_MS = 60_000;
/** A connection that lasted this long was sound, even if the turn was silent. */
const HEALTHY_MS = 5_000;

/** The fields of each frame that arrives whole, until the connection ends, breaks or stalls. */
async function* frames(response: Response, timeoutMs: number): AsyncGenerator<Record<string, string>> {
  const reader = response.body!.getReader();
  const close = () => reader.cancel().catch(() => {}); // It fails only if the connection is gone already.
  const decoder = new TextDecoder();
  let rest = "";
  let fields: Record<string, string> = {};
  try {
    for (;;) {
      const timer = setTimeout(close, timeoutMs);
      const chunk = await reader.read().catch(() => undefined);
      clearTimeout(timer);
      if (!chunk?.value) return;
      const lines = (rest + decoder.decode(chunk.value, { stream: true })).split(/\r?\n/);
      rest = lines.pop()!;
      for (const line of lines) {
        if (line) {
          const [, name, value] = /^([^:]*):? ?(.*)$/s.exec(line)!;
          fields[name] = value;
        } else {
          yield fields;
          fields = {};
        }
      }
    }
  } finally {
    await close();
  }
}

/**
 * Yields each event once, until the turn ends or waits. Iterate again to go on from there.
 * Nothing is sent before the first iteration.
 */
export class Stream implements AsyncIterable<Event> {
  /** Of the last event. Another stream can start `after` it. */
  cursor?: string;
  /** Whether the last event ended the turn, and no further turn is being followed. */
  ended = false;
  /** Set if the message was left pending. */
  pendingMessageId?: string;
  readonly signal?: AbortSignal;
  readonly #transport: Transport;
  readonly #request: Request;
  readonly #isOfOneTurn: boolean;
  readonly #draft = new Map<string, string>();
  #messages: string[] = [];

  constructor(transport: Transport, first: Request) {
    this.signal = first.signal;
    this.#transport = transport;
    this.#request = first;
    this.#isOfOneTurn = first.method === "POST" || Boolean(first.query?.turn_id);
  }

  /** What the agent has said in the turn so far, without what a retry made void. */
  get text(): string {
    return [...this.#messages, ...this.#draft.values()].join("\n\n");
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Event, void> {
    if (this.ended && this.#isOfOneTurn) return;
    for (let failures = 0; ;) {
      const response = await this.#connect();
      const openedAt = Date.now();
      const cursor = this.cursor;
      let retryMs: number | undefined;
      for await (const frame of frames(response, this.#transport.timeoutMs)) {
        this.signal?.throwIfAborted();
        if (frame.retry) retryMs = Number(frame.retry);
        if (!frame.data) continue;
        yield this.#take(frame.id, JSON.parse(frame.data) as Event);
        if (this.ended) return;
      }
      this.signal?.throwIfAborted();
      if (retryMs !== undefined && retryMs > STAY_AWAY_MS) return;
      const wasSound = this.cursor !== cursor || Date.now() - openedAt > HEALTHY_MS;
      failures = wasSound ? 0 : failures + 1;
      if (retryMs === undefined && failures > this.#transport.maxRetries) {
        throw new MyelinError({ message: "The stream keeps breaking." });
      }
      await sleep(backoffMs(failures), this.signal);
    }
  }

  async #connect(): Promise<Response> {
    let next = this.#request; // Until there is a cursor, repeating it is the way to resume.
    if (this.cursor) {
      const parts = { query: { after: this.cursor }, signal: this.signal };
      next = request("GET", "/v1/sessions/{session_id}/events/stream", "always", next.ids, parts);
    }
    const response = await this.#transport.open(next);
    this.pendingMessageId ??= response.headers.get("Myelin-Pending-Message") ?? undefined;
    return response;
  }

  #take(cursor: string, event: Event): Event {
    const isTerminal = TERMINAL.includes(event.type);
    this.cursor = cursor;
    this.ended = isTerminal && (this.#isOfOneTurn || !("next_turn_id" in event && event.next_turn_id));
    if (event.type === "agent.message.delta") {
      this.#draft.set(event.event_id, (this.#draft.get(event.event_id) ?? "") + event.delta);
    } else if (event.type === "agent.message") {
      this.#draft.delete(event.id);
      this.#messages.push(event.content);
    } else if (event.type === "user.message") {
      this.#messages = [];
    } else if (event.type === "turn.retrying" || isTerminal) {
      this.#draft.clear();
    }
    return event;
  }
}
