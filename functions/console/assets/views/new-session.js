// The start page: a first message, and the settings of the session that it makes.

/** @import { Deliver, Draft } from "../chat/draft.js" */
/** @import { Context, View } from "./view.js" */
import { startSession } from "../api/first-message.js";
import { can } from "../api/identity.js";
import { Composer } from "../chat/composer.js";
import { draftOf } from "../chat/draft.js";
import { h } from "../lib/dom.js";
import { emptyState } from "../lib/load.js";
import { SessionSettings } from "./session-settings.js";
import { prepareSession } from "./session.js";

/** The user may leave while a message is sent, and come back to a new view of the same draft. @type {Draft | null} */
let onScreen = null;

/** @param {Context} context @returns {View} */
export function newSessionView({ signal, query, sessions, setHeader }) {
  setHeader("New session");
  if (!can("sessions:write")) return { element: emptyState("lock", "This key cannot start sessions.") };
  // Trying an agent leaves the plain page's draft alone.
  const draft = draftOf(`new?${query}`);
  const settings = new SessionSettings(draft, query, signal);
  onScreen = draft;
  signal.addEventListener("abort", () => (onScreen = null));

  /** @type {Deliver} */
  async function deliver(message) {
    const { id, reply } = await startSession(await settings.request(), message, {
      earlier: draft.state.opening,
      keep: (opening) => draft.update({ opening }),
    });
    sessions.showNewest();
    const open = await prepareSession(id, reply);
    draft.update({ settings: undefined, opening: undefined });
    if (onScreen === draft) {
      // What was typed meanwhile goes along.
      draft.moveTo(id);
      open();
    } else {
      reply.stream?.body?.cancel();
    }
    return reply;
  }

  const composer = new Composer(draft, { signal, deliver });
  const element = h(
    "div",
    { class: "page" },
    h(
      "div",
      { class: "column start" },
      h("h2", {}, "What should the agent do?"),
      h("p", {}, "It can read your files, run commands in a sandbox and hand back the results."),
      composer.element,
      settings.element,
    ),
  );
  for (const type of ["pointerdown", "keydown", "input"]) element.addEventListener(type, () => settings.load());
  for (const type of ["pointerenter", "focusin"]) settings.element.addEventListener(type, () => settings.load());
  return { element, focus: () => composer.focus() };
}
