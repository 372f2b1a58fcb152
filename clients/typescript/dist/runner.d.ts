import type { Event, WaitingCall } from "../types.js";
import type { Myelin } from "./client.js";
import type { Stream } from "./stream.js";
/** `input` is as the model wrote it: nothing has checked it against the tool's schema. */
export type Call = WaitingCall & {
    input: Record<string, unknown>;
};
/** Calls with no handler are left waiting. */
export interface Handlers {
    /** A tool returns a string, or a value that is sent as JSON. What it throws becomes an `is_error` result. */
    tools?: Record<string, (call: Call) => unknown>;
    /** Returns true to approve, and false or a reason to deny. */
    approve?: (call: Call) => boolean | string | Promise<boolean | string>;
}
/** Runs your tools and decides on approvals for one session, each call at most once. */
export declare class ToolRunner {
    #private;
    constructor(myelin: Myelin, sessionId: string, handlers: Handlers);
    /** Yields the stream's events until it ends, or waits for someone else. By default it joins the latest turn. */
    run(stream?: Stream): AsyncGenerator<Event, void>;
}
