// What the examples share: a client and an event reader. Both run in Node and in a browser.

import { EventSourceParserStream } from "eventsource-parser/stream";

/** The events and fields that the examples read. Others come too, and are passed over. */
export type TurnEvent =
  | { type: "agent.message"; content: string }
  | { type: "agent.tool_call"; call_id: string; input: Record<string, string> }
  | { type: "agent.file"; file: { id: string; filename: string } }
  | { type: "turn.waiting"; calls: { call_id: string }[] }
  | { type: "turn.completed" | "turn.cancelled" | "turn.failed" };

const TERMINAL = ["turn.completed", "turn.cancelled", "turn.failed"];

export class Myelin {
  /** `token` is the project's key or a session token. */
  constructor(
    private readonly token = process.env.MYELIN_KEY,
    readonly api = process.env.MYELIN_API?.replace(/(\/v1)?\/?$/, "/v1"),
  ) {}

  async request(method: string, path: string, body?: BodyInit, headers = {}): Promise<Response> {
    const response = await fetch(`${this.api}${path}`, {
      method,
      body,
      headers: { Authorization: `Bearer ${this.token}`, ...headers },
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async create<T = { id: string }>(path: string, body: object): Promise<T> {
    const response = await (body instanceof FormData
      ? this.request("POST", path, body)
      : this.request("POST", path, JSON.stringify(body), { "Content-Type": "application/json" }));
    return (await response.json()) as T;
  }

  /**
   * Yields the latest turn's events, up to and including the one that ends it.
   * The stream closes while a turn waits, so answer `turn.waiting` before asking for more.
   */
  async *follow(session: string): AsyncGenerator<TurnEvent> {
    let resume = {};
    for (;;) {
      const path = `/sessions/${session}/events/stream`;
      const { body } = await this.request("GET", path, undefined, resume);
      const frames = body!
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())
        .getReader();
      for (let frame = await frames.read(); !frame.done; frame = await frames.read()) {
        resume = { "Last-Event-ID": frame.value.id };
        const event = JSON.parse(frame.value.data) as TurnEvent;
        yield event;
        if (TERMINAL.includes(event.type)) return;
      }
    }
  }
}
