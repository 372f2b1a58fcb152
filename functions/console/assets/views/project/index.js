// The pages about the project's resources.

/** @import { PageEntry } from "../view.js" */
import { mcpServersView } from "./mcp-servers.js";
import { skillsView } from "./skills.js";
import { usageView } from "./usage.js";

/** @type {PageEntry[]} */
export const PAGES = [
  { path: "skills", label: "Skills", icon: "skill", scope: "skills:read", view: skillsView },
  { path: "mcp-servers", label: "MCP servers", icon: "plug", scope: "mcp_servers:read", view: mcpServersView },
  { path: "usage", label: "Usage", icon: "chart", scope: "sessions:read", view: usageView },
];
