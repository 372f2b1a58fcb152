// The pages about the project's resources.

/** @import { PageEntry } from "../view.js" */
import { credentialsView } from "./credentials.js";
import { filesView } from "./files.js";
import { mcpServersView } from "./mcp-servers.js";
import { skillsView } from "./skills.js";
import { usageView } from "./usage.js";
import { userView } from "./user.js";
import { usersView } from "./users.js";
import { webhooksView, webhookView } from "./webhooks.js";

/** @type {PageEntry[]} */
export const PAGES = [
  // It has parts for several scopes, and shows those that the key has.
  { path: "users", label: "Users", icon: "user", view: usersView, detail: userView },
  { path: "files", label: "Files", icon: "file", scope: "files:read", view: filesView },
  { path: "skills", label: "Skills", icon: "skill", scope: "skills:read", view: skillsView },
  { path: "mcp-servers", label: "MCP servers", icon: "plug", scope: "mcp_servers:read", view: mcpServersView },
  { path: "credentials", label: "Credentials", icon: "key", scope: "credentials:read", view: credentialsView },
  {
    path: "webhooks",
    label: "Webhooks",
    icon: "webhook",
    scope: "webhooks:read",
    view: webhooksView,
    detail: webhookView,
  },
  { path: "usage", label: "Usage", icon: "chart", scope: "sessions:read", view: usageView },
];
