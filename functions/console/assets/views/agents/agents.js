// The project's agents.

/** @import { Agent } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { badge } from "../project/parts.js";
import { resourcePage } from "../project/resource-page.js";
import { draftOf } from "./draft.js";
import { opening } from "./parts.js";

export const DELETING_AN_AGENT =
  "Its sessions go on with its last version, but no new one can use it. Schedules that start it will pause. This cannot be undone.";

/** @param {Context} context */
export function agentsView(context) {
  return resourcePage(context, {
    title: "Agents",
    about:
      "An agent is a model, an instruction and tools, saved under a name. Each change makes a version that you can compare or go back to.",
    add: { label: "New agent", scope: "agents:write", open: () => (location.hash = address("agents", "new")) },
    path: "agents",
    icon: "agent",
    empty: "No agents yet.",
    row: (/** @type {Agent} */ agent) => ({
      name: agent.name,
      href: address("agents", agent.id),
      badges: [draftOf(agent.id).get() && badge("Unsaved changes", "warn")],
      details: [agent.instruction && h("p", { class: "clip" }, opening(agent.instruction, 200))],
      meta: [agent.model_id, `Version ${agent.version}`, `Changed ${dateTime(agent.updated_at)}`],
      id: agent.id,
      remove: { scope: "agents:write", consequence: DELETING_AN_AGENT },
    }),
  });
}
