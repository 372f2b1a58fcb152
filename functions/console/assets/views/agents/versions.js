// An agent's versions: reading one, listing them, and going back to one.

/** @import { Agent, Page } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { ApiError, api } from "../../api/client.js";
import { address } from "../../lib/address.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { region } from "../../lib/load.js";
import { toast } from "../../lib/toast.js";
import { badge } from "../project/parts.js";
import { resourceList } from "../project/resource-page.js";
import { loadCatalog } from "./catalog.js";
import { changesBetween } from "./changes.js";
import { pathOf } from "./parts.js";

export const VERSIONS_LISTED = 5;

/**
 * @param {string} id @param {string | number | null} version Null for the newest. @param {AbortSignal} signal
 * @returns {Promise<Agent>}
 */
function loadAgent(id, version, signal) {
  const below = version ? `/versions/${encodeURIComponent(version)}` : "";
  return api("GET", pathOf("agents", id) + below, { signal });
}

/**
 * An agent and its latest versions, from one request.
 * @param {string} id @param {number} limit @param {AbortSignal} signal
 */
export async function loadVersions(id, limit, signal) {
  /** @type {Page<Agent>} */
  const page = await api("GET", `${pathOf("agents", id)}/versions`, { query: { limit }, signal });
  return {
    page,
    newest: page.items[0],
    /** @param {string} version @param {AbortSignal} own */
    get: (version, own) => page.items.find((agent) => String(agent.version) === version) ?? loadAgent(id, version, own),
  };
}

/** @param {string} id @param {number} from @param {number} to */
export function comparison(id, from, to) {
  return address("agents", id, { view: "compare", from, to });
}

/** Shows what going back would change, and undoes no version that it has not shown. @param {Context} context @param {Agent} older */
export function rollBack({ reload }, older) {
  /** @type {Agent | null} */
  let seen = null;
  /** @type {ReturnType<typeof region>} */
  let preview;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    seen = null;
    const newest = await loadAgent(older.id, null, signal);
    const catalog = await loadCatalog(signal, [newest, older]);
    seen = newest;
    return [
      h(
        "p",
        {},
        `This makes version ${newest.version + 1}, with the settings of version ${older.version}. The name and all versions are kept.`,
      ),
      changesBetween(newest, { ...older, name: newest.name }, catalog),
    ];
  }

  openDialog({
    title: `Roll back to version ${older.version}`,
    wide: true,
    fields: (signal) => [(preview = region(signal, load, "stack")).element],
    action: "Roll back",
    async submit() {
      if (!seen) throw new Error("Wait until the changes are shown.");
      const body = { restore_version: older.version, version: seen.version };
      try {
        return await api("PATCH", pathOf("agents", older.id), { body });
      } catch (error) {
        if (error instanceof ApiError && error.type === "version_conflict") await preview.reload();
        throw error;
      }
    },
    done(/** @type {Agent} */ agent) {
      toast(`Version ${agent.version} has the settings of version ${older.version}.`, "info");
      if (location.hash === address("agents", agent.id)) reload();
      else location.hash = address("agents", agent.id);
    },
  });
}

/** @param {Context} context @param {Page<Agent>} first */
export function versionList(context, first) {
  const { id } = first.items[0];
  let current = 0;
  return resourceList(context.signal, {
    label: "Versions",
    path: `${pathOf("agents", id)}/versions`,
    query: { limit: VERSIONS_LISTED },
    first,
    icon: "history",
    empty: "No versions.",
    key: (/** @type {Agent} */ agent) => agent.version,
    row(agent) {
      const { version } = agent;
      // Rows are drawn newest first, and a refresh may bring one that is newer than the page.
      current = Math.max(current, version);
      const isNewest = version === current;
      const changes = version > 1 && h("a", { href: comparison(id, version - 1, version) }, "What changed");
      return {
        name: `Version ${version}`,
        href: address("agents", id, { version }),
        badges: [isNewest && badge("Current", "good")],
        meta: [dateTime(agent.updated_at), agent.model_id, changes],
        actions: isNewest
          ? []
          : [{ icon: "retry", label: "Roll back to", scope: "agents:write", run: () => rollBack(context, agent) }],
      };
    },
  });
}
