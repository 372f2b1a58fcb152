// Answering the calls that a session's turns wait for.
import { MyelinError } from "./transport.js";
/** Another client has answered, or the wait is over. */
const TOO_LATE = ["answer_conflict", "call_not_found"];
const keyOf = (call) => `${call.needs} ${call.call_id}`;
/** Runs your tools and decides on approvals for one session, each call at most once. */
export class ToolRunner {
    #myelin;
    #sessionId;
    #handlers;
    /** Kept until they are delivered, so that a failure to deliver runs nothing again. */
    #answers = new Map();
    #delivered = new Set();
    constructor(myelin, sessionId, handlers) {
        this.#myelin = myelin;
        this.#sessionId = sessionId;
        this.#handlers = handlers;
    }
    /** Yields the stream's events until it ends, or waits for someone else. By default it joins the latest turn. */
    async *run(stream = this.#myelin.streamEvents(this.#sessionId)) {
        const options = { signal: stream.signal };
        for (;;) {
            const cursor = stream.cursor;
            yield* stream;
            if (stream.ended)
                return;
            // Events also tell of calls that have been answered since. The session has only those that still wait.
            const waiting = (await this.#myelin.getSession(this.#sessionId, options)).pending_calls;
            const call = waiting.find((each) => this.#isOurs(each));
            if (call)
                await this.#answer(call, options);
            else if (waiting.length || stream.cursor === cursor)
                return;
        }
    }
    #isOurs(call) {
        const { tools = {}, approve } = this.#handlers;
        const hasHandler = call.needs === "approval" ? approve !== undefined : Object.hasOwn(tools, call.name);
        return hasHandler && !this.#delivered.has(keyOf(call));
    }
    async #answer(call, options) {
        const key = keyOf(call);
        const making = this.#answers.get(key) ?? (call.needs === "approval" ? this.#decide(call) : this.#runTool(call));
        this.#answers.set(key, making);
        const answer = await making.catch((error) => {
            this.#answers.delete(key); // `approve` threw, so nothing is decided and it may be asked again.
            throw error;
        });
        try {
            if ("approve" in answer)
                await this.#myelin.postApproval(this.#sessionId, answer, options);
            else
                await this.#postResult(answer, options);
        }
        catch (error) {
            if (!(error instanceof MyelinError && TOO_LATE.includes(error.type)))
                throw error;
        }
        this.#delivered.add(key);
        this.#answers.delete(key);
    }
    async #decide(call) {
        const verdict = await this.#handlers.approve(call);
        return { call_id: call.call_id, approve: verdict === true, reason: typeof verdict === "string" ? verdict : null };
    }
    async #runTool(call) {
        try {
            const output = await this.#handlers.tools[call.name](call);
            return { call_id: call.call_id, content: typeof output === "string" ? output : JSON.stringify(output ?? null) };
        }
        catch (error) {
            return { call_id: call.call_id, content: String(error), is_error: true };
        }
    }
    async #postResult(result, options) {
        try {
            await this.#myelin.postToolResult(this.#sessionId, result, options);
        }
        catch (error) {
            if (!(error instanceof MyelinError && (error.status === 413 || error.status === 422)))
                throw error;
            const content = `The tool ran, but its result was refused: ${error.message}`;
            await this.#myelin.postToolResult(this.#sessionId, { ...result, content, is_error: true }, options);
        }
    }
}
