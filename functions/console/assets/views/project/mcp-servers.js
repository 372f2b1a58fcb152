// The project's MCP servers.

/** @import { McpServer } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { api } from "../../api/client.js";
import { h } from "../../lib/dom.js";
import { field, parsePairs } from "../../lib/forms.js";
import { resourcePage } from "./resource-page.js";

const PATH = "mcp_servers";

/** @param {Context} context */
export function mcpServersView(context) {
  return resourcePage(context, {
    title: "MCP servers",
    path: PATH,
    icon: "plug",
    about: "An MCP server gives the agent more tools. Choose servers when you start a session, under More settings.",
    empty: "No MCP servers yet.",
    describe: (/** @type {McpServer} */ server) => [
      h("p", {}, server.url),
      server.header_names.length > 0 && h("p", {}, `Headers: ${server.header_names.join(", ")}`),
    ],
    addLabel: "Add server",
    addForm() {
      const name = h("input", { required: true, autocapitalize: "none" });
      const url = h("input", { type: "url", required: true, placeholder: "https://example.com/mcp" });
      const headers = h("textarea", { rows: 3, placeholder: "Authorization: Bearer …", spellcheck: "false" });
      return {
        fields: [
          field("Name", name),
          field("URL", url, "The server's Streamable HTTP endpoint."),
          field("Headers", headers, "One a line. Their values are encrypted and never shown again."),
        ],
        action: "Add",
        submit: () =>
          api("POST", PATH, {
            body: { name: name.value.trim(), url: url.value, headers: parsePairs(headers.value.split("\n"), ":") },
          }),
      };
    },
  });
}
