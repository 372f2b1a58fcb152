import type { ErrorBody } from "../types.js";
export interface ClientOptions {
    /** In Node it defaults to MYELIN_API. */
    url?: string;
    /** A project's key or a session's token. In Node it defaults to MYELIN_KEY. */
    key?: string;
    maxRetries?: number;
    /** How long to wait for a reply, and for more of a stream. */
    timeoutMs?: number;
}
export interface Options {
    signal?: AbortSignal;
}
export interface KeyedOptions extends Options {
    /** By default each call makes its own. */
    idempotencyKey?: string;
}
export type Upload<Form> = Omit<Form, "file"> & {
    file: File;
};
/** An error of the API. `type` is `connection_error` if no reply came, and `http_error` if it was not Myelin's. */
export declare class MyelinError extends Error {
    readonly name = "MyelinError";
    readonly type: string;
    readonly status?: number;
    readonly details: Record<string, unknown>;
    readonly requestId?: string;
    /** In seconds. */
    readonly retryAfter?: number;
    constructor(error: Partial<ErrorBody> & {
        cause?: unknown;
    }, response?: Response);
}
interface Parts extends KeyedOptions {
    query?: Record<string, unknown>;
    json?: object;
    form?: Record<string, string | File | undefined>;
}
/** One call of a method, however often it is sent. */
export interface Request extends Parts {
    method: string;
    path: string;
    repeat: "always" | "with_key" | "never";
    ids: (string | number)[];
}
export declare function request(method: string, route: string, repeat: Request["repeat"], ids: Request["ids"], parts: Parts): Request;
export declare function backoffMs(failures: number): number;
export declare function sleep(ms: number, signal?: AbortSignal): Promise<void>;
export declare class Transport {
    #private;
    readonly maxRetries: number;
    readonly timeoutMs: number;
    constructor(options: ClientOptions);
    json<T>(request: Request): Promise<T>;
    blob(request: Request): Promise<Blob>;
    open(request: Request): Promise<Response>;
}
export declare class Client {
    protected readonly transport: Transport;
    constructor(options?: ClientOptions);
}
export {};
