// What the list of schedules and a schedule's own page both show and do.

/** @import { Schedule } from "../../api/types.js" */
import { ApiError, api } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { inTurn, opening, pathOf } from "./parts.js";

export const DELETING_A_SCHEDULE = "It will not run again. The sessions that it made are kept.";

/** A schedule sends messages, so all but deleting it takes both. */
export function canSchedule() {
  return can("schedules:write") && can("sessions:write");
}

/** A schedule has no name but its message. @param {Schedule} schedule */
export function nameOf(schedule) {
  return opening(schedule.content, 60);
}

/** @param {Schedule} schedule @param {boolean} paused @returns {Promise<Schedule>} */
export function setPaused(schedule, paused) {
  return api("PATCH", pathOf("schedules", schedule.id), { body: { paused } });
}

/** Gives a function that says where a schedule's messages go. It asks for each name once. @param {AbortSignal} signal */
export function targets(signal) {
  /** @type {Map<string, Promise<string>>} */
  const names = new Map();
  const queue = inTurn();

  /** @param {Schedule} schedule */
  return ({ agent_id, session_id }) => {
    const [kind, noun] = session_id
      ? /** @type {const} */ (["sessions", "session"])
      : /** @type {const} */ (["agents", "agent"]);
    const id = session_id ?? agent_id ?? "";
    const lead = session_id ? "The session " : "A new session of ";
    if (!can(`${kind}:read`)) return h("span", {}, session_id ? "An existing session" : `${lead}an agent`);
    const name = h("bdi", {}, session_id ? "that it was given" : "its agent");
    const element = h("span", {}, lead, h("a", { href: address(kind, id) }, name));
    const asking =
      names.get(id) ??
      queue(() => api("GET", pathOf(kind, id), { signal })).then((found) => found.name ?? titleOf(found));
    names.set(id, asking);
    asking.then(
      (text) => (name.textContent = text),
      // After any other failure the link still leads there.
      (error) =>
        error instanceof ApiError && error.status === 404 && element.replaceChildren(`Its ${noun} was deleted`),
    );
    return element;
  };
}
