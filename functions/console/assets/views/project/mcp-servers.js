// The project's MCP servers.

/** @import { McpServer } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
/** @import { List } from "./resource-page.js" */
import { api } from "../../api/client.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { VERBATIM } from "./parts.js";
import { created, resourcePage } from "./resource-page.js";
import { headersEditor } from "./secrets.js";
import { maskedUrl, revealableUrl } from "./urls.js";

const PATH = "mcp_servers";
const SCOPE = "mcp_servers:write";

/** @param {List<McpServer>} list */
function addServer(list) {
  const name = h("input", { ...VERBATIM, required: true });
  const url = h("input", { ...VERBATIM, type: "url", required: true, placeholder: "https://example.com/mcp" });
  const headers = headersEditor([], "Their values are encrypted and never shown again, so put any token here.");
  openDialog({
    title: "Add server",
    fields: [
      field("Name", name, "The agent sees it in the names of the server's tools. It cannot be changed later."),
      field("URL", url, "The server's Streamable HTTP endpoint."),
      headers.element,
    ],
    action: "Add",
    submit: () =>
      created(list, api("POST", PATH, { body: { name: name.value.trim(), url: url.value, headers: headers.value() } })),
    done: list.put,
  });
}

/** @param {McpServer} server @param {List<McpServer>} list */
function editServer(server, list) {
  const url = h("input", { ...VERBATIM, type: "url", placeholder: maskedUrl(server.url) });
  const headers = headersEditor(
    server.header_names,
    "These replace all of its headers. Stored values cannot be read back, so give each one again.",
  );
  openDialog({
    title: `Edit ${server.name}`,
    fields: [field("New URL", url, "Leave it empty to keep the one that it has."), headers.element],
    action: "Save",
    submit: () => api("PATCH", `${PATH}/${server.id}`, { body: { url: url.value || null, headers: headers.value() } }),
    done: list.put,
  });
}

/** @param {Context} context */
export function mcpServersView(context) {
  return resourcePage(context, {
    title: "MCP servers",
    about: "An MCP server gives the agent more tools. Choose servers for an agent, or when you start a session.",
    add: { label: "Add server", scope: SCOPE, open: addServer },
    path: PATH,
    icon: "plug",
    empty: "No MCP servers yet.",
    row: (/** @type {McpServer} */ server, list) => ({
      name: server.name,
      details: [revealableUrl(server.url)],
      meta: [
        server.header_names.length > 0 && `Headers: ${server.header_names.join(", ")}`,
        `Added ${dateTime(server.created_at)}`,
      ],
      id: server.id,
      actions: [{ icon: "rename", label: "Edit", scope: SCOPE, run: () => editServer(server, list) }],
      remove: { scope: SCOPE, consequence: "Later turns will go on without its tools. This cannot be undone." },
    }),
  });
}
