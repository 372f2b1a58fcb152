import type { Event } from "../types.js";
import { type Request, type Transport } from "./transport.js";
/**
 * Yields each event once, until the turn ends or waits. Iterate again to go on from there.
 * Nothing is sent before the first iteration.
 */
export declare class Stream implements AsyncIterable<Event> {
    #private;
    /** Of the last event. Another stream can start `after` it. */
    cursor?: string;
    /** Whether the last event ended the turn, and no further turn is being followed. */
    ended: boolean;
    /** Set if the message was left pending. */
    pendingMessageId?: string;
    readonly signal?: AbortSignal;
    constructor(transport: Transport, first: Request);
    /** What the agent has said in the turn so far, without what a retry made void. */
    get text(): string;
    [Symbol.asyncIterator](): AsyncGenerator<Event, void>;
}
