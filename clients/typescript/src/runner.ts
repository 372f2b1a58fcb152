// Answering the calls that a session's turns wait for.

import type { ApprovalIn, Event, ToolResultIn, WaitingCall } from "../types.js";
import type { Myelin } from "./client.js";
import type { Stream } from "./stream.js";
import { MyelinError, type Options } from "./transport.js";

/** Another client has answered, or the wait is over. */
const TOO_LATE = ["answer_conflict", "call_not_found"];

/** `input` is as the model wrote it: nothing has checked it against the tool's schema. */
export type Call = WaitingCall & { input: Record<string, unknown> };

/** Calls with no handler are left waiting. */
export interface Handlers {
  /** A tool returns a string, or a value that is sent as JSON. What it throws becomes an `is_error` result. */
  tools?: Record<string, (call: Call) => unknown>;
  /** Returns true to approve, and false or a reason to deny. */
  approve?: (call: Call) => boolean | string | Promise<boolean | string>;
}

const keyOf = (call: Call) => `${call.needs} ${call.call_id}`;

/** Runs your tools and decides on approvals for one session, each call at most once. */
export class ToolRunner {
  readonly #myelin: Myelin;
  readonly #sessionId: string;
  readonly #handlers: Handlers;
  /** Kept until they are delivered, so that a failure to deliver runs nothing again. */
  readonly #answers = new Map<string, Promise<ApprovalIn | ToolResultIn>>();
  readonly #delivered = new Set<string>();

  constructor(myelin: Myelin, sessionId: string, handlers: Handlers) {
    this.#myelin = myelin;
    this.#sessionId = sessionId;
    this.#handlers = handlers;
  }

  /** Yields the stream's events until it ends, or waits for someone else. By default it joins the latest turn. */
  async *run(stream: Stream = this.#myelin.streamEvents(this.#sessionId)): AsyncGenerator<Event, void> {
    const options = { signal: stream.signal };
    for (;;) {
      const cursor = stream.cursor;
      yield* stream;
      if (stream.ended) return;
      // Events also tell of calls that have been answered since. The session has only those that still wait.
      const waiting = (await this.#myelin.getSession(this.#sessionId, options)).pending_calls as Call[];
      const call = waiting.find((each) => this.#isOurs(each));
      if (call) await this.#answer(call, options);
      else if (waiting.length || stream.cursor === cursor) return;
    }
  }

  #isOurs(call: Call): boolean {
    const { tools = {}, approve } = this.#handlers;
    const hasHandler = call.needs === "approval" ? approve !== undefined : Object.hasOwn(tools, call.name);
    return hasHandler && !this.#delivered.has(keyOf(call));
  }

  async #answer(call: Call, options: Options): Promise<void> {
    const key = keyOf(call);
    const making = this.#answers.get(key) ?? (call.needs === "approval" ? this.#decide(call) : this.#runTool(call));
    this.#answers.set(key, making);
    const answer = await making.catch((error: unknown) => {
      this.#answers.delete(key); // `approve` threw, so nothing is decided and it may be asked again.
      throw error;
    });
    try {
      if ("approve" in answer) await this.#myelin.postApproval(this.#sessionId, answer, options);
      else await this.#postResult(answer, options);
    } catch (error) {
      if (!(error instanceof MyelinError && TOO_LATE.includes(error.type))) throw error;
    }
    this.#delivered.add(key);
    this.#answers.delete(key);
  }

  async #decide(call: Call): Promise<ApprovalIn> {
    const verdict = await this.#handlers.approve!(call);
    return { call_id: call.call_id, approve: verdict === true, reason: typeof verdict === "string" ? verdict : null };
  }

  async #runTool(call: Call): Promise<ToolResultIn> {
    try {
      const output = await this.#handlers.tools![call.name](call);
      return { call_id: call.call_id, content: typeof output === "string" ? output : JSON.stringify(output ?? null) };
    } catch (error) {
      return { call_id: call.call_id, content: String(error), is_error: true };
    }
  }

  async #postResult(result: ToolResultIn, options: Options): Promise<void> {
    try {
      await this.#myelin.postToolResult(this.#sessionId, result, options);
    } catch (error) {
      if (!(error instanceof MyelinError && (error.status === 413 || error.status === 422))) throw error;
      const content = `The tool ran, but its result was refused: ${error.message}`;
      await this.#myelin.postToolResult(this.#sessionId, { ...result, content, is_error: true }, options);
    }
  }
}
