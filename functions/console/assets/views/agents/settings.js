// An agent's settings: what each is called, how it reads, and how it is edited.

/** @import { Agent, Model } from "../../api/types.js" */
/** @import { Catalog, Kind } from "./catalog.js" */
/** @import { Caption, Control } from "./controls.js" */
import { count } from "../../lib/format.js";
import { nameIn, readKind } from "./catalog.js";
import * as controls from "./controls.js";

/**
 * @typedef {object} Setting
 * @property {string} path Its field, or `sandbox.` and a field of the sandbox.
 * @property {string} label
 * @property {string} [hint]
 * @property {unknown} unset Its value when nothing was chosen.
 * @property {boolean} [code] Whether it reads as code.
 * @property {(value: any, catalog: Catalog) => string} text
 * @property {(caption: Caption, value: any, catalog: Catalog, models: Model[]) => Control} control
 */

const TOOLS = [
  { id: "bash", name: "Run commands" },
  { id: "read_file", name: "Read files" },
  { id: "write_file", name: "Write files" },
  { id: "edit_file", name: "Edit files" },
  { id: "web_fetch", name: "Read web pages" },
  { id: "task", name: "Start sub-agents" },
];
/** @type {Record<string, string>} */
const EFFORTS = { "": "The model's own", low: "Low", medium: "Medium", high: "High" };

/** @param {string[]} tools */
const toolNames = (tools) => tools.map((tool) => TOOLS.find(({ id }) => id === tool)?.name ?? tool).join("\n");

/** @param {boolean} unset */
const flag = (unset) => ({ unset, text: (/** @type {boolean} */ on) => (on ? "On" : "Off"), control: controls.toggle });

/** @param {[] | null} unset @param {string} example @returns {Omit<Setting, "path" | "label">} */
function jsonValue(unset, example) {
  return {
    unset,
    code: true,
    text: (value) => (same(value, unset) ? "" : JSON.stringify(value, null, 2)),
    control: (caption, value) => controls.json(caption, value, unset, example),
  };
}

/** @param {Kind} kind @returns {Omit<Setting, "path" | "label">} */
function references(kind) {
  return {
    unset: [],
    text: (/** @type {string[]} */ ids, catalog) => ids.map((id) => nameIn(catalog, kind, id)).join("\n"),
    control: (caption, value, catalog) =>
      controls.someOfFetched(caption, value, async (ids, signal) => {
        await readKind(catalog, kind, signal);
        const known = catalog[kind];
        const description = known ? "Untick it to save the agent." : "With this key, untick it to save the agent.";
        const others = ids.filter((id) => !known?.some((item) => item.id === id));
        const options = [
          ...(known ?? []).map(({ id, name }) => ({ id, name })),
          ...others.map((id) => ({ id, name: nameIn(catalog, kind, id), description })),
        ];
        const none = known ? "This project has none yet." : "This key is not allowed to see them.";
        return { options, hint: options.length ? caption.hint : none };
      }),
  };
}

/** By the heading that the form gives them. @type {Record<string, Setting[]>} */
export const GROUPS = {
  Basics: [
    { path: "name", label: "Name", unset: "", text: String, control: controls.line },
    {
      path: "model_id",
      label: "Model",
      unset: null,
      text: String,
      control(caption, value, _, models) {
        /** @type {[string, string][]} */
        const options = models.map(({ id }) => [id, id]);
        if (value && !models.some(({ id }) => id === value)) options.push([value, `${value} (no longer offered)`]);
        return controls.oneOf(caption, value ?? (models.find((model) => model.default) ?? models[0])?.id, options);
      },
    },
    {
      path: "instruction",
      label: "Instruction",
      hint: "A role, a tone or rules, added to the system prompt.",
      unset: null,
      text: (value) => value ?? "",
      control: (caption, value) => controls.paragraphs(caption, value),
    },
  ],
  "Thinking and answers": [
    { path: "thinking_enabled", label: "Thinking", hint: "The model reasons before it answers.", ...flag(true) },
    {
      path: "reasoning_effort",
      label: "Effort",
      hint: "How hard the model thinks, where it has such a setting.",
      unset: null,
      text: (value) => EFFORTS[value ?? ""],
      control: (caption, value) => controls.oneOf(caption, value, Object.entries(EFFORTS)),
    },
    {
      path: "max_output_tokens",
      label: "Longest reply",
      hint: "In tokens. Leave it empty for the model's own limit.",
      unset: null,
      text: (value) => (value ? `${count(value)} tokens` : "The model's own limit"),
      control: controls.whole,
    },
    {
      path: "output_schema",
      label: "Answer format",
      hint: "A JSON Schema that each turn's final answer must match. Leave it empty for free text.",
      ...jsonValue(null, '{"type": "object", "properties": {"total": {"type": "number"}}}'),
    },
    {
      path: "memory",
      label: "Memory",
      hint: "It keeps notes on each user between sessions. Every session then needs a user.",
      ...flag(false),
    },
  ],
  Tools: [
    {
      path: "builtin_tools",
      label: "Built-in tools",
      unset: null,
      text: (value) => (value ? toolNames(value) || "None" : "All"),
      control(caption, /** @type {string[] | null} */ value) {
        const all = TOOLS.map(({ id }) => id);
        const unlisted = (value ?? []).filter((id) => !all.includes(id)).map((id) => ({ id, name: id }));
        const ticks = controls.someOf(caption, value ?? all, [...TOOLS, ...unlisted]);
        return { ...ticks, parse: (held) => (same(held, all) ? null : ticks.parse(held)) };
      },
    },
    { path: "skills", label: "Skills", hint: "Offered in every turn.", ...references("skills") },
    { path: "mcp_servers", label: "MCP servers", ...references("mcp_servers") },
    {
      path: "tools",
      label: "Your own tools",
      hint: "A JSON list of tools that your code runs. A turn waits for their results.",
      ...jsonValue([], '[{"name": "order_status", "description": "Looks up an order."}]'),
    },
    {
      path: "require_approval",
      label: "Ask for approval to",
      unset: [],
      text: toolNames,
      control(caption, value) {
        const hint = "One a line: a tool of your own, memory, mcp__SERVER or mcp__SERVER__TOOL.";
        return controls.someOfOrOthers(caption, { label: "Other tools that need approval", hint }, value, TOOLS);
      },
    },
  ],
  Sandbox: [
    {
      path: "sandbox.allow_hosts",
      label: "Allowed hosts",
      hint: "One a line, such as pypi.org or *.example.com. With none, it has no network.",
      unset: [],
      text: (hosts) => hosts.join("\n"),
      control: controls.names,
    },
    {
      path: "sandbox.credentials",
      label: "Credentials",
      hint: "Added to its requests outside the sandbox, so the agent never sees them.",
      ...references("credentials"),
    },
    {
      path: "sandbox.env",
      label: "Variables",
      hint: "For every command. The agent can read them, so give a secret as a credential.",
      unset: {},
      code: true,
      text: (env) => Array.from(Object.entries(env), ([name, value]) => `${name}=${value}`).join("\n"),
      control: controls.variables,
    },
    {
      path: "sandbox.setup",
      label: "Set-up command",
      hint: "Runs in each new sandbox, so it must be safe to repeat.",
      unset: null,
      code: true,
      text: (value) => value ?? "",
      control: (caption, value) => controls.paragraphs(caption, value, { code: true }),
    },
    {
      path: "sandbox.keep_processes",
      label: "Keep background processes",
      hint: "They outlive their turn, until the sandbox goes idle.",
      ...flag(false),
    },
  ],
};

export const SETTINGS = Object.values(GROUPS).flat();

/** @param {unknown} one @param {unknown} other */
export function same(one, other) {
  return JSON.stringify(one) === JSON.stringify(other);
}

/** @param {Agent | null} agent @param {Setting} setting @returns {any} */
export function valueOf(agent, { path, unset }) {
  return path.split(".").reduce((/** @type {any} */ holder, name) => holder?.[name], agent) ?? unset;
}

/**
 * The fields of a request that makes these changes. The API replaces the sandbox whole, so the rest of it is sent too.
 * @param {Agent | null} agent @param {{setting: Setting, value: unknown}[]} changes
 */
export function fieldsFor(agent, changes) {
  /** @type {Record<string, any>} */
  const fields = {};
  for (const { setting, value } of changes) {
    const [name, part] = setting.path.split(".");
    fields[name] = part ? { ...agent?.sandbox, ...fields.sandbox, [part]: value } : value;
  }
  return fields;
}
