// What a session is and what it has used, as Session details lists it.

/** @import { Page, Scope, Session, SessionEvent } from "../api/types.js" */
/** @import { Child } from "../lib/dom.js" */
import { api } from "../api/client.js";
import { isTerminal } from "../api/events.js";
import { can } from "../api/identity.js";
import { address } from "../lib/address.js";
import { copyButton } from "../lib/copy.js";
import { h } from "../lib/dom.js";
import { cost, count, dateTime } from "../lib/format.js";
import { region } from "../lib/load.js";

const EVENTS_A_PAGE = 100;
/** Usage is summed from the history, so a long one is read only so far until the user asks for more. */
const PAGES_AT_ONCE = 10;

/** @param {Session} session @param {AbortSignal} signal */
function usage(session, signal) {
  const sum = { turns: 0, input: 0, output: 0, usd: /** @type {number | null} */ (null) };
  /** @type {string | null} */
  let cursor = null;

  const { element, reload } = region(signal, async (own) => {
    let pages = 0;
    do {
      const query = { order: "desc", limit: EVENTS_A_PAGE, cursor };
      /** @type {Page<SessionEvent>} */
      const page = await api("GET", `sessions/${session.id}/events`, { query, signal: own });
      for (const { usage: used } of page.items.filter(isTerminal)) {
        sum.turns += 1;
        sum.input += used?.input_tokens ?? 0;
        sum.output += used?.output_tokens ?? 0;
        if (typeof used?.cost_usd === "number") sum.usd = (sum.usd ?? 0) + used.cost_usd;
      }
      cursor = page.meta.next_cursor;
    } while (cursor && ++pages < PAGES_AT_ONCE);

    const parts = [
      `${cursor ? "The latest " : ""}${count(sum.turns)} finished ${sum.turns === 1 ? "turn" : "turns"}`,
      sum.turns > 0 && `${count(sum.input)} tokens in, ${count(sum.output)} out`,
      sum.usd !== null && cost(sum.usd),
    ];
    const further = h("button", { type: "button", class: "button", onclick: () => reload() }, "Count earlier turns");
    return [parts.filter(Boolean).join(" · "), cursor && further];
  });
  return element;
}

/**
 * The names of things that the session refers to by id.
 * @param {string} path @param {string[]} ids @param {Scope} scope @param {AbortSignal} signal
 * @returns {Promise<string[]>}
 */
function names(path, ids, scope, signal) {
  /** @param {string} id */
  async function nameOf(id) {
    if (!can(scope)) return "One that this key may not see";
    const thing = await api("GET", `${path}/${id}`, { signal }).catch((error) => {
      if (error.status !== 404) throw error;
    });
    return thing ? thing.name : "One that has been deleted";
  }
  return Promise.all(ids.map(nameOf));
}

/** A link, if the key may follow it. @param {string} text @param {string} href @param {Scope} scope */
function linked(text, href, scope) {
  return can(scope) ? h("a", { href }, text) : text;
}

/** @param {Session} session @param {AbortSignal} signal */
export async function sessionFacts(session, signal) {
  const { agent_id, agent_version, user, forked_from } = session;
  const [[agent], servers, skills] = await Promise.all([
    names("agents", agent_id ? [agent_id] : [], "agents:read", signal),
    names("mcp_servers", session.mcp_servers, "mcp_servers:read", signal),
    names("skills", session.skills, "skills:read", signal),
  ]);
  /** @type {Record<string, Child | Child[]>} */
  const facts = {
    Agent: agent && [
      linked(agent, address("agents", agent_id), "agents:read"),
      agent_version === null ? ", always the newest version" : `, version ${agent_version}`,
    ],
    User: user && linked(user, address("users", user), "users:read"),
    Model: `${session.model_id}, thinking ${session.thinking_enabled ? "on" : "off"}`,
    Usage: usage(session, signal),
    Created: dateTime(session.created_at),
    "Forked from": forked_from && h("a", { href: address("sessions", forked_from) }, "The original session"),
    "Asks before": session.require_approval.join(", "),
    "MCP servers": servers.join(", "),
    Skills: skills.join(", "),
    Instruction: session.instruction && h("div", { class: "long", tabindex: 0 }, session.instruction),
    "External id": session.external_id,
    Id: [h("code", {}, session.id), copyButton("Copy id", session.id)],
  };
  return factList(facts);
}

/** @param {Record<string, Child | Child[]>} facts Those without a value are left out. */
export function factList(facts) {
  const rows = Object.entries(facts).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : []));
  return h("dl", { class: "facts" }, rows);
}
