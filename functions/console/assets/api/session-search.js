// Finds sessions by whatever was typed: an id, a user, metadata, or words of a title.

/** @import { Query } from "./client.js" */
/** @import { Page, Session } from "./types.js" */
import { parsePairs } from "../lib/forms.js";
import { ApiError, api } from "./client.js";

const PAGE_SIZE = 30;
/** Also within a pasted address or log line. */
export const SESSION_ID = /ses_[0-9a-f]{32}/;
/** A space starts a new pair only before the next `name=`, so a value may hold spaces. */
const BETWEEN_PAIRS = /\s+(?=[^\s=＝]+[=＝])/;
const STARTS_WITH_PAIR = /^[^\s=＝]+\s*[=＝]/;

/** @param {Session[]} items @returns {Page<Session>} */
function lastPage(items) {
  return { items, meta: { next_cursor: null } };
}

/** Each thing that the text may mean, as a filter of the list. @param {string} text @returns {Query[]} */
function meanings(text) {
  const order = "updated";
  if (!text) return [{ order }];
  const pairs = STARTS_WITH_PAIR.test(text) ? parsePairs(text.replace(/\s*([=＝])\s*/, "$1").split(BETWEEN_PAIRS)) : {};
  const metadata = Object.entries(pairs).map(([name, value]) => [`metadata.${name}`, value]);
  return [
    { title: text, order },
    { user: metadata.length === 1 && pairs.user ? pairs.user : text, order },
    // Only in the default order does metadata have an index, which finds a session however old it is.
    metadata.length ? Object.fromEntries(metadata) : { external_id: text },
  ];
}

/** For `catch`: text that cannot be, say, a user's id matches no user. @param {unknown} error */
function noMatch(error) {
  if (error instanceof ApiError && [404, 422].includes(error.status)) return lastPage([]);
  throw error;
}

/**
 * One page of matches, in no order, for three requests at most.
 * @param {{text: string, waiting: boolean}} search @param {string | null} cursor @param {AbortSignal} signal
 * @returns {Promise<Page<Session>>}
 */
export async function findSessions({ text, waiting }, cursor, signal) {
  const id = SESSION_ID.exec(text)?.[0];
  if (id) return api("GET", `sessions/${id}`, { signal }).then((session) => lastPage([session]), noMatch);

  // The cursor is the queries that have more to give, each with its own place.
  /** @type {Query[]} */
  const queries = cursor ? JSON.parse(cursor) : meanings(text);
  /** @type {Page<Session>[]} */
  const pages = await Promise.all(
    queries.map((filter) => {
      const page = api("GET", "sessions", {
        query: { ...filter, waiting: waiting ? "true" : null, limit: PAGE_SIZE },
        signal,
      });
      return text ? page.catch(noMatch) : page;
    }),
  );
  const unfinished = pages.flatMap(({ meta }, index) =>
    meta.next_cursor ? { ...queries[index], cursor: meta.next_cursor } : [],
  );
  const byId = new Map(pages.flatMap((page) => page.items).map((session) => [session.id, session]));
  return { items: [...byId.values()], meta: { next_cursor: unfinished.length ? JSON.stringify(unfinished) : null } };
}
