// Which whole event each fragment belongs to, so that a turn read again from its start repeats nothing.

/** @import { Fragment } from "./events.js" */
/** @import { SessionEvent } from "./types.js" */
import { isTerminal } from "./events.js";

/** The same for a fragment as for the whole event that takes its place. @param {SessionEvent} event */
function subject(event) {
  switch (event.type) {
    case "agent.message.delta":
    case "agent.thinking.delta":
      return event.event_id;
    case "agent.tool_call.delta":
    case "agent.tool_call":
      return `arguments ${event.call_id}`;
    case "agent.tool_output.delta":
    case "agent.tool_result":
      return `output ${event.call_id}`;
    default:
      return event.id;
  }
}

/** Whether nothing more will be written on that subject. @param {SessionEvent} whole @param {string} name */
function closes(whole, name) {
  // A model's retry does not disturb the commands that other sub-agents are running.
  if (whole.type === "turn.retrying") return whole.reason === "worker_lost" || !name.startsWith("output ");
  return isTerminal(whole) || name === subject(whole);
}

/** The fragments that a whole event neither completes nor voids. @param {Fragment[]} fragments @param {SessionEvent} whole */
export function stillOpen(fragments, whole) {
  return fragments.filter((fragment) => !closes(whole, subject(fragment)));
}

/** Counts characters, because each stream cuts the same text differently. */
export class Fragments {
  /** By subject: how much has been handed over, and how far the present stream has come. @type {Map<string, {seen: number, at: number}>} */
  #open = new Map();

  /** A stream starts again from the turn's beginning. */
  rewind() {
    for (const place of this.#open.values()) place.at = 0;
  }

  /** @param {Fragment} fragment */
  unseenPartOf(fragment) {
    const { seen, at } = this.#open.get(subject(fragment)) ?? { seen: 0, at: 0 };
    const end = at + fragment.delta.length;
    this.#open.set(subject(fragment), { seen: Math.max(seen, end), at: end });
    return fragment.delta.slice(seen - at);
  }

  /** @param {SessionEvent} whole */
  close(whole) {
    for (const name of this.#open.keys()) if (closes(whole, name)) this.#open.delete(name);
  }
}
