// Who is signed in. A page keeps one key for as long as it lives, and signing out in any tab ends them all.
//
// Every stored key carries the mark that the device had when it was given, and signing out removes that mark. So a tab
// that was asleep, closed or on another site at the time finds its key void as soon as it runs again.

/** @import { OwnKey, Scope } from "./types.js" */
import { parseJson } from "../lib/json.js";

/**
 * @typedef {{key: string, identity: OwnKey, mark: string}} SignIn
 */

const SIGN_IN = "myelin.key";
const MARK = "myelin.mark";
const DRAFT = "myelin.draft.";

/** @type {SignIn | null} */
let current = null;

/** @param {Storage} storage @param {string} item */
function read(storage, item) {
  try {
    return parseJson(storage.getItem(item) ?? "null");
  } catch {
    return null;
  }
}

/** @param {SignIn | null} signIn */
function holds(signIn) {
  return Boolean(signIn?.mark) && signIn?.mark === localStorage.getItem(MARK);
}

/** Makes it this tab's, without the drafts of whoever had the tab before. @param {SignIn | null} signIn */
function adopt(signIn) {
  current = signIn;
  sessionStorage.clear();
  if (signIn) sessionStorage.setItem(SIGN_IN, JSON.stringify(signIn));
}

/** Empties the page at once, since the next one may be slow to come. @param {string} address */
function leave(address) {
  adopt(null);
  document.body.replaceChildren();
  document.title = "Myelin";
  // Back may bring this emptied page out of the browser's cache.
  addEventListener("pageshow", () => location.reload());
  location.replace(location.pathname + address);
}

function leaveIfSignedOut() {
  if (current && !holds(current)) leave("");
}

/** Takes up this tab's key, or else the one that the device remembers. @returns {boolean} Whether there is one. */
export function resume() {
  const [own, remembered] = [read(sessionStorage, SIGN_IN), read(localStorage, SIGN_IN)];
  if (holds(own)) current = own;
  else adopt(holds(remembered) ? remembered : null);
  for (const type of ["storage", "pageshow", "visibilitychange"]) addEventListener(type, leaveIfSignedOut);
  return current !== null;
}

/** @param {string} key @param {OwnKey} identity @param {boolean} remember Whether new tabs get the key too. */
export function signIn(key, identity, remember) {
  const mark = localStorage.getItem(MARK) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  localStorage.setItem(MARK, mark);
  adopt({ key, identity, mark });
  if (remember) localStorage.setItem(SIGN_IN, JSON.stringify(current));
  else localStorage.removeItem(SIGN_IN);
}

/** Signs every tab out. */
export function signOut() {
  localStorage.removeItem(MARK);
  localStorage.removeItem(SIGN_IN);
  leave("");
}

function isRemembered() {
  return read(localStorage, SIGN_IN)?.key === current?.key;
}

/** Gives up a key that the API no longer takes. Tabs with other keys go on. */
export function dropRefusedKey() {
  if (!current) return;
  if (isRemembered()) localStorage.removeItem(SIGN_IN);
  leave(`?refused${location.hash}`);
}

/** Work that outlives its user ends as if it had been aborted. */
function signedIn() {
  leaveIfSignedOut();
  if (!current) throw new DOMException("Signed out.", "AbortError");
  return current;
}

export function currentKey() {
  return signedIn().key;
}

export function identity() {
  return signedIn().identity;
}

/** @param {OwnKey} latest */
export function updateIdentity(latest) {
  signedIn().identity = latest;
  for (const storage of isRemembered() ? [sessionStorage, localStorage] : [sessionStorage]) {
    storage.setItem(SIGN_IN, JSON.stringify(current));
  }
}

/** @param {Scope} scope */
export function can(scope) {
  return identity().scopes.includes(scope);
}

/** Unsent work, as JSON. It survives a reload of its tab, and goes when its user does. */
export const drafts = {
  /** @param {string} name @returns {any} Null if there is none. */
  get: (name) => current && read(sessionStorage, DRAFT + name),

  /** @param {string} name @param {unknown} value @returns {boolean} False if the browser has no room for it. */
  set(name, value) {
    // An older draft must not come back in place of one that was too large to keep.
    drafts.remove(name);
    try {
      if (current) sessionStorage.setItem(DRAFT + name, JSON.stringify(value));
      return true;
    } catch {
      return false;
    }
  },

  /** @param {string} name */
  remove: (name) => sessionStorage.removeItem(DRAFT + name),
};
