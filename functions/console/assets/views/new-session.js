// The start page: a first message, and the settings that are fixed once the session exists.

/** @import { McpServer, Model, Session } from "../api/types.js" */
/** @import { Context, View } from "./view.js" */
import { api, emptyIfForbidden, listAll } from "../api/client.js";
import { send } from "../api/send.js";
import { Composer } from "../chat/composer.js";
import { fold, h } from "../lib/dom.js";
import { checkboxes, choice, field, parsePairs } from "../lib/forms.js";
import { openNewSession } from "./session.js";

/** @param {Model[]} models @param {McpServer[]} servers */
function settingsForm(models, servers) {
  const model = h(
    "select",
    { "aria-label": "Model" },
    models.map(({ id, default: selected }) => h("option", { value: id, selected }, id)),
  );
  const thinking = h("input", { type: "checkbox", checked: true });
  const askFirst = h("input", { type: "checkbox" });
  const instruction = h("textarea", { rows: 3 });
  const approvals = h("input", { placeholder: "write_file, edit_file", autocapitalize: "none" });
  const metadata = h("textarea", { rows: 2, placeholder: "user=u_42", autocapitalize: "none" });
  const mcp = checkboxes(servers.map(({ id, name, url }) => ({ id, name, description: url })));
  const more = () =>
    h(
      "div",
      { class: "form" },
      field("Instruction", instruction, "A role, a tone or rules, added to the system prompt."),
      field("Other tools that need approval", approvals),
      field("Metadata", metadata, "One name=value a line. Sessions can be searched by it."),
      servers.length > 0 && h("fieldset", {}, h("legend", {}, "MCP servers"), mcp.elements),
    );
  return {
    elements: [
      h("div", { class: "settings" }, model, choice("Thinking", thinking), choice("Ask before commands", askFirst)),
      fold("more", ["More settings"], more),
    ],
    value: () => ({
      model_id: model.value,
      thinking_enabled: thinking.checked,
      instruction: instruction.value.trim() || null,
      require_approval: [...new Set([askFirst.checked && "bash", ...approvals.value.split(/[\s,，、]+/)])].filter(
        Boolean,
      ),
      mcp_servers: mcp.chosen().map(({ id }) => id),
      metadata: parsePairs(metadata.value.split("\n"), "="),
    }),
  };
}

/** @param {Context} context @returns {Promise<View>} */
export async function newSessionView({ signal, sessions, setHeader }) {
  setHeader("New session");
  const [models, servers] = await Promise.all([
    listAll("models", { signal }),
    listAll("mcp_servers", { signal }).catch(emptyIfForbidden),
  ]);
  const settings = settingsForm(models, servers);
  /** If the message is refused, the next try uses the session already made. @type {Map<string, Session>} */
  const made = new Map();

  const composer = new Composer("new", {
    async send(message, headers) {
      const body = settings.value();
      const session = made.get(JSON.stringify(body)) ?? (await api("POST", "sessions", { body }));
      made.set(JSON.stringify(body), session);
      const reply = await send(session.id, "messages", { body: message, headers });
      if (signal.aborted) reply?.body?.cancel();
      else openNewSession(session.id, reply);
      sessions.showNewest();
    },
  });
  const intro = [
    h("h2", {}, "What should the agent do?"),
    h("p", {}, "It can read your files, run commands in a sandbox and hand back the results."),
  ];
  return {
    element: h(
      "div",
      { class: "page" },
      h("div", { class: "column start" }, intro, composer.element, settings.elements),
    ),
    focus: () => composer.focus(),
  };
}
