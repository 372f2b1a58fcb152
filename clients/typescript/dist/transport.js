// Requests, their errors, and repeating those that are safe to repeat.
const LONGEST_RETRY_AFTER = 60;
/** An error of the API. `type` is `connection_error` if no reply came, and `http_error` if it was not Myelin's. */
export class MyelinError extends Error {
    name = "MyelinError";
    type;
    status;
    details;
    requestId;
    /** In seconds. */
    retryAfter;
    constructor(error, response) {
        super(error.message, { cause: error.cause });
        this.type = error.type ?? (response ? "http_error" : "connection_error");
        this.status = response?.status;
        this.details = error.details ?? {};
        this.requestId = error.request_id ?? response?.headers.get("x-request-id") ?? undefined;
        const retryAfter = response?.headers.get("Retry-After") ?? "";
        this.retryAfter = /^\d+$/.test(retryAfter) ? Number(retryAfter) : undefined;
    }
}
export function request(method, route, repeat, ids, parts) {
    if (ids.some((id) => id === "" || id === "." || id === "..")) {
        throw new TypeError(`${JSON.stringify(ids)} would lead to another route than ${route}`);
    }
    let next = 0;
    const path = route.replace(/{\w+}/g, () => encodeURIComponent(ids[next++]));
    const made = { ...parts, method, path, repeat, ids };
    // Pages that are not served over HTTPS have no randomUUID.
    if (repeat === "with_key")
        made.idempotencyKey ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    return made;
}
function search({ metadata, ...query } = {}) {
    const pairs = Object.entries(metadata ?? {}).map(([key, value]) => [`metadata.${key}`, value]);
    const given = [...Object.entries(query), ...pairs].filter(([, value]) => value !== undefined && value !== null);
    return given.length ? `?${new URLSearchParams(given)}` : "";
}
function body({ json, form }) {
    if (!form)
        return json && JSON.stringify(json);
    const data = new FormData();
    for (const [name, value] of Object.entries(form))
        if (value !== undefined)
            data.set(name, value);
    return data;
}
function mayRepeat(request, error) {
    if ((error.retryAfter ?? 0) > LONGEST_RETRY_AFTER)
        return false;
    // A 429 had no effect. Myelin names a time for the limits that soon pass; a gateway may not.
    if (error.status === 429)
        return error.retryAfter !== undefined || error.type === "http_error";
    return request.repeat !== "never" && (error.status === undefined || error.status >= 500);
}
async function errorOf(response) {
    const text = await response.text();
    let error;
    try {
        error = JSON.parse(text).error;
    }
    catch {
        // A gateway's page, which is quoted below.
    }
    return new MyelinError(error?.type ? error : { message: `${response.status} ${text.slice(0, 200)}` }, response);
}
export function backoffMs(failures) {
    return 250 * 2 ** Math.min(failures, 5) * (1 + Math.random() / 4);
}
export function sleep(ms, signal) {
    return new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const abort = () => {
            clearTimeout(timer);
            reject(signal?.reason);
        };
        const timer = setTimeout(() => {
            signal?.removeEventListener("abort", abort);
            resolve();
        }, ms);
        signal?.addEventListener("abort", abort, { once: true });
    });
}
export class Transport {
    maxRetries;
    timeoutMs;
    #url;
    #key;
    constructor(options) {
        const env = globalThis.process?.env;
        const { url = env?.MYELIN_API, key = env?.MYELIN_KEY, maxRetries = 5, timeoutMs = 60_000 } = options;
        if (!url || !key)
            throw new TypeError("Pass url and key, or set MYELIN_API and MYELIN_KEY.");
        this.#url = url.replace(/(\/v1)?\/*$/, "");
        this.#key = key;
        this.maxRetries = maxRetries;
        this.timeoutMs = timeoutMs;
    }
    json(request) {
        return this.#send(request, async (response) => (response.status === 204 ? undefined : response.json()));
    }
    blob(request) {
        return this.#send(request, (response, stopTimer) => {
            stopTimer(); // A large file takes as long as it takes.
            return response.blob();
        });
    }
    open(request) {
        return this.#send(request, async (response) => response);
    }
    async #send(request, read) {
        const headers = new Headers({ Authorization: `Bearer ${this.#key}` });
        if (request.json)
            headers.set("Content-Type", "application/json");
        if (request.idempotencyKey)
            headers.set("Idempotency-Key", request.idempotencyKey);
        const url = this.#url + request.path + search(request.query);
        const init = { method: request.method, headers, body: body(request), signal: request.signal };
        for (let failures = 1;; failures++) {
            try {
                return await this.#sendOnce(url, init, read);
            }
            catch (cause) {
                request.signal?.throwIfAborted();
                const error = cause instanceof MyelinError ? cause : new MyelinError({ message: String(cause), cause });
                if (failures > this.maxRetries || !mayRepeat(request, error))
                    throw error;
                await sleep(Math.max((error.retryAfter ?? 0) * 1000, backoffMs(failures)), request.signal);
            }
        }
    }
    async #sendOnce(url, init, read) {
        const timeout = new AbortController();
        const timer = setTimeout(() => timeout.abort(new Error("No reply came in time.")), this.timeoutMs);
        const signal = init.signal ? AbortSignal.any([init.signal, timeout.signal]) : timeout.signal;
        try {
            const response = await fetch(url, { ...init, signal });
            if (!response.ok)
                throw await errorOf(response);
            return await read(response, () => clearTimeout(timer));
        }
        finally {
            clearTimeout(timer);
        }
    }
}
export class Client {
    transport;
    constructor(options = {}) {
        this.transport = new Transport(options);
    }
}
