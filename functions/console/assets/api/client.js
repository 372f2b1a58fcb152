// Requests to the public API, and its errors.

/** @import { Page } from "./types.js" */
import { parseJson } from "../lib/json.js";
import { currentKey, dropRefusedKey } from "./identity.js";

// Relative, because a gateway's stage name may come before both /console and /v1.
export const BASE = new URL("../../v1/", import.meta.url);
const MAX_PAGE_SIZE = 100;
/** A read that takes longer has lost its connection. A page can hold 2 MiB, which takes a while on a slow line. */
const READ_PATIENCE_MS = 60_000;

/** A refusal by the API, or, with status 0, a failure to reach it. */
export class ApiError extends Error {
  /** @param {number} status @param {string} message @param {string} [type] @param {Record<string, any>} [details] */
  constructor(status, message, type, details = {}) {
    super(message);
    this.status = status;
    this.type = type;
    this.details = details;
  }

  /** Whether the project has all the streams open that it may. */
  get outOfStreams() {
    return this.type === "too_many_streams";
  }

  /** Whether the API was out of reach or failed, as opposed to refusing. */
  get outage() {
    return this.status === 0 || this.status >= 500;
  }

  /** Whether the same request may succeed later. */
  get temporary() {
    return this.outage || this.status === 429;
  }
}

/**
 * @typedef {Record<string, string | number | null | undefined>} Query
 * @typedef {object} Options
 * @property {Query} [query]
 * @property {object} [body] A form, or a value to send as JSON.
 * @property {Record<string, string>} [headers]
 * @property {AbortSignal} [signal]
 * @property {string} [key] A key to try in place of the stored one.
 */

/** For `catch`: a request or its reply broke off. @param {Error} error @returns {never} */
export function connectionLost(error) {
  if (error.name === "AbortError") throw error;
  throw new ApiError(0, "The server cannot be reached. Check the connection and try again.");
}

/** `fetch`, with every failure but an abort as an ApiError. @param {URL | string} url @param {RequestInit} init */
export async function checkedFetch(url, init) {
  const response = await fetch(url, init).catch(connectionLost);
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server could not handle that (error ${response.status}).`;
  throw new ApiError(response.status, message, body?.error?.type, body?.error?.details ?? {});
}

/** @param {string} method @param {string} path Below /v1/. @param {Options} [options] */
export async function request(method, path, { query = {}, body, headers, signal, key } = {}) {
  const url = new URL(path, BASE);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== undefined) url.searchParams.set(name, String(value));
  }
  const isJson = body !== undefined && !(body instanceof FormData);
  try {
    return await checkedFetch(url, {
      method,
      signal,
      // Also keeps one tab's open stream from holding the cache's lock on its URL.
      cache: "no-store",
      headers: {
        authorization: `Bearer ${key ?? currentKey()}`,
        ...(isJson && { "content-type": "application/json" }),
        ...headers,
      },
      body: isJson ? JSON.stringify(body) : body,
    });
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && !key) dropRefusedKey();
    throw error;
  }
}

/** @param {string} method @param {string} path @param {Options} [options] @returns {Promise<any>} The reply's JSON. */
export async function api(method, path, options) {
  const ends = [options?.signal, method === "GET" && AbortSignal.timeout(READ_PATIENCE_MS)].flatMap((it) => it || []);
  const response = await request(method, path, { ...options, signal: AbortSignal.any(ends) });
  return response.status === 204 ? null : response.text().then(parseJson).catch(connectionLost);
}

/** Every item of a list. @template T @param {string} path @param {Options} [options] @returns {Promise<T[]>} */
export async function listAll(path, options = {}) {
  const items = [];
  let cursor = null;
  do {
    /** @type {Page<T>} */
    const page = await api("GET", path, { ...options, query: { ...options.query, limit: MAX_PAGE_SIZE, cursor } });
    items.push(...page.items);
    cursor = page.meta.next_cursor;
  } while (cursor);
  return items;
}

/** Deletes something. That it has gone already is no failure. @param {string} path */
export async function remove(path) {
  await request("DELETE", path).catch((error) => {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
  });
}
