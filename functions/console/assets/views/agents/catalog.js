// What an agent's settings can name: the project's skills, MCP servers and credentials.

/** @import { Agent } from "../../api/types.js" */
import { listAll } from "../../api/client.js";
import { can } from "../../api/identity.js";

/**
 * @typedef {keyof typeof NOUNS} Kind
 * @typedef {Record<Kind, {id: string, name: string}[] | null>} Catalog Null for a kind that was not read.
 */

const NOUNS = { skills: "skill", mcp_servers: "MCP server", credentials: "credential" };

/**
 * @param {AbortSignal} signal @param {Agent[]} agents Only the kinds that they use are read.
 * @returns {Promise<Catalog>}
 */
export async function loadCatalog(signal, agents) {
  /** @param {Kind} kind */
  function read(kind) {
    const used = agents.some((agent) => (kind === "credentials" ? agent.sandbox?.credentials : agent[kind])?.length);
    return used && can(`${kind}:read`) ? listAll(kind, { signal }) : null;
  }
  const [skills, mcp_servers, credentials] = await Promise.all([
    read("skills"),
    read("mcp_servers"),
    read("credentials"),
  ]);
  return { skills, mcp_servers, credentials };
}

/** The end of the id tells apart those that have no name to show. @param {Catalog} catalog @param {Kind} kind @param {string} id */
export function nameIn(catalog, kind, id) {
  const known = catalog[kind];
  const unnamed = `${known ? "Deleted" : "Hidden"} ${NOUNS[kind]} (…${id.slice(-4)})`;
  return known?.find((item) => item.id === id)?.name ?? unnamed;
}

/** Adds a kind to the catalog, if the key may see it. @param {Catalog} catalog @param {Kind} kind @param {AbortSignal} signal */
export async function readKind(catalog, kind, signal) {
  if (can(`${kind}:read`)) catalog[kind] = await listAll(kind, { signal });
}
