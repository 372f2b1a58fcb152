// The settings that are fixed once a session exists. They are part of the first message's draft.

/** @import { Agent, McpServer, Model, SessionIn } from "../api/types.js" */
/** @import { Draft, Settings } from "../chat/draft.js" */
import { api, listAll } from "../api/client.js";
import { can } from "../api/identity.js";
import { fold, h } from "../lib/dom.js";
import { explain, isAbort } from "../lib/errors.js";
import { checkboxes, choice, field, parseNames, parsePairs } from "../lib/forms.js";
import { region } from "../lib/load.js";
import { maskedUrl } from "./project/urls.js";

/** @param {URLSearchParams} query The address's. @returns {Settings} */
function initialSettings(query) {
  return {
    agent: query.get("agent") ?? "",
    version: query.get("version") ?? "",
    user: query.get("user") ?? "",
    model: "",
    thinking: true,
    askFirst: false,
    instruction: "",
    approvals: "",
    metadata: "",
    servers: [],
  };
}

/**
 * Gives a menu its options. A chosen value that is not among them stays, so that nothing else is used unnoticed.
 * @param {HTMLSelectElement} select @param {string[][]} options Each a value and its label.
 * @param {string} value @param {string} otherwise Its label in that case.
 */
function fill(select, options, value, otherwise) {
  const all = options.some(([known]) => known === value) ? options : [...options, [value, otherwise]];
  select.replaceChildren(...all.map(([value, label]) => h("option", { value }, label)));
  select.value = value;
}

export class SessionSettings {
  #draft;
  #initial;
  #signal;
  /** @type {Model[] | undefined} */
  #models;
  /** @type {Agent[] | undefined} */
  #agents;
  #requested = false;
  #agent = h("select");
  #version = h("select");
  #model = h("select");
  #asksAnyway = h("small", {}, "This agent asks before commands in any case.");
  #problem = h("div", { class: "problem", role: "alert" });
  /** Shown only with an agent, and only without. @type {Record<"agent" | "own", HTMLElement[]>} */
  #only = { agent: [], own: [] };

  /** @param {Draft} draft @param {URLSearchParams} query @param {AbortSignal} signal */
  constructor(draft, query, signal) {
    this.#draft = draft;
    this.#initial = initialSettings(query);
    this.#signal = signal;
    const { agent, instruction, approvals, metadata, servers } = this.#value;
    const more = fold("more", ["More settings"], () => this.#moreFields());
    more.open = Boolean(instruction || approvals || metadata || servers.length);
    this.element = h(
      "div",
      { class: "settings" },
      h(
        "div",
        { class: "menus" },
        (agent || can("agents:read")) && field("Agent", this.#agent),
        this.#onlyWith("agent", field("Version", this.#version)),
        this.#onlyWith("own", field("Model", this.#model)),
        field("For user", this.#text("user", h("input", { placeholder: "Nobody", autocapitalize: "none" }))),
      ),
      this.#problem,
      h(
        "div",
        { class: "switches" },
        this.#onlyWith("own", choice("Thinking", this.#tick("thinking"))),
        choice("Ask before commands", this.#tick("askFirst")),
        this.#asksAnyway,
      ),
      more,
    );
    this.#agent.addEventListener("change", () => {
      this.#set({ agent: this.#agent.value, version: "" });
      this.#paint();
    });
    this.#version.addEventListener("change", () => {
      this.#set({ version: this.#version.value });
      this.#paint();
    });
    this.#model.addEventListener("change", () => this.#set({ model: this.#model.value }));
    this.#paint();
    if (agent) this.load();
  }

  /** Fetches the menus' options, once. A page that is only looked at needs none. */
  load() {
    if (this.#requested) return;
    this.#requested = true;
    this.#fetchOptions().catch((error) => {
      if (isAbort(error)) return;
      const again = () => {
        this.#requested = false;
        (this.#value.agent ? this.#agent : this.#model).focus();
        this.load();
      };
      this.#problem.replaceChildren(
        h("span", {}, `The models and agents could not be loaded. ${explain(error)}`),
        h("button", { type: "button", class: "button", onclick: again }, "Try again"),
      );
    });
  }

  /** The request that makes a session with these settings. @returns {Promise<SessionIn>} */
  async request() {
    const { agent, version, user, model, thinking, askFirst, instruction, approvals, metadata, servers } = this.#value;
    const labels = { user: user.trim() || undefined, metadata: parsePairs(metadata.split("\n")) };
    const withBash = (/** @type {string[]} */ rules) => [...new Set([...(askFirst ? ["bash"] : []), ...rules])];
    if (!agent) {
      return {
        ...labels,
        model_id: model || defaultModel(this.#models ?? (await listAll("models"))),
        thinking_enabled: thinking,
        instruction: instruction.trim() || null,
        require_approval: withBash(parseNames(approvals)),
        mcp_servers: servers.map(({ id }) => id),
      };
    }
    if (!/^\d*$/.test(version)) throw new Error("Choose one of the agent's versions.");
    const path = `agents/${encodeURIComponent(agent)}${version && `/versions/${version}`}`;
    return {
      ...labels,
      agent_id: agent,
      agent_version: version ? Number(version) : undefined,
      // A session's rules take the place of its agent's, so those have to be repeated.
      require_approval: askFirst ? withBash((await api("GET", path)).require_approval) : undefined,
    };
  }

  get #value() {
    return this.#draft.state.settings ?? this.#initial;
  }

  /** @param {Partial<Settings>} change */
  #set(change) {
    this.#draft.update({ settings: { ...this.#value, ...change } });
  }

  /** @template {HTMLInputElement | HTMLTextAreaElement} E @param {"user" | "instruction" | "approvals" | "metadata"} name @param {E} input */
  #text(name, input) {
    input.value = this.#value[name];
    input.addEventListener("input", () => this.#set({ [name]: input.value }));
    return input;
  }

  /** @param {"thinking" | "askFirst"} name */
  #tick(name) {
    const box = h("input", { type: "checkbox", checked: this.#value[name] });
    box.addEventListener("change", () => this.#set({ [name]: box.checked }));
    return box;
  }

  /** @param {"agent" | "own"} kind @param {HTMLElement} element */
  #onlyWith(kind, element) {
    this.#only[kind].push(element);
    element.hidden = (kind === "agent") !== Boolean(this.#value.agent);
    return element;
  }

  #moreFields() {
    const instruction = this.#text("instruction", h("textarea", { rows: 3 }));
    const approvals = this.#text(
      "approvals",
      h("input", { placeholder: "write_file, edit_file", autocapitalize: "none" }),
    );
    const metadata = this.#text(
      "metadata",
      h("textarea", { rows: 2, placeholder: "ticket=T-1024", autocapitalize: "none" }),
    );
    const own = h(
      "div",
      { class: "form" },
      field("Instruction", instruction, "A role, a tone or rules, added to the system prompt."),
      field("Other tools that need approval", approvals),
      can("mcp_servers:read") && region(this.#signal, (signal) => this.#serverChoices(signal)).element,
    );
    return h(
      "div",
      { class: "form" },
      this.#onlyWith("own", own),
      field("Metadata", metadata, "One name=value a line. Sessions can be searched by it."),
    );
  }

  /** @param {AbortSignal} signal */
  async #serverChoices(signal) {
    /** @type {McpServer[]} */
    const servers = await listAll("mcp_servers", { signal });
    const chosen = this.#value.servers;
    const deleted = chosen.filter(({ id }) => servers.every((server) => server.id !== id));
    const boxes = checkboxes(
      [
        ...servers.map(({ id, name, url }) => ({ id, name, description: maskedUrl(url) })),
        ...deleted.map((server) => ({ ...server, description: "It has been deleted. Untick it to go on." })),
      ],
      chosen.map(({ id }) => id),
    );
    const onchange = () => this.#set({ servers: boxes.chosen().map(({ id, name }) => ({ id, name })) });
    return boxes.elements.length > 0 && h("fieldset", { onchange }, h("legend", {}, "MCP servers"), boxes.elements);
  }

  async #fetchOptions() {
    const options = { signal: this.#signal };
    this.#problem.replaceChildren();
    [this.#models, this.#agents] = await Promise.all([
      listAll("models", options),
      can("agents:read") ? listAll("agents", options) : [],
    ]);
    this.#paint();
  }

  #paint() {
    const { agent, version, model } = this.#value;
    const [models, agents] = [this.#models, this.#agents];
    const chosen = agents?.find(({ id }) => id === agent);
    const newest = chosen?.version ?? 0;
    this.#asksAnyway.hidden = !chosen?.require_approval.includes("bash") || Number(version || newest) !== newest;
    const versions = Array.from({ length: newest }, (_, index) => String(newest - index));
    fill(
      this.#agent,
      [["", "None"], ...(agents ?? []).map(({ id, name }) => [id, name])],
      agent,
      agents ? "Not available" : "Loading…",
    );
    fill(
      this.#version,
      [["", "Always the newest"], ...versions.map((number) => [number, `Version ${number}`])],
      version,
      `Version ${version}`,
    );
    fill(
      this.#model,
      (models ?? []).map(({ id }) => [id, id]),
      model || (models?.length ? defaultModel(models) : ""),
      model || "Default",
    );
    for (const element of this.#only.agent) element.hidden = !agent;
    for (const element of this.#only.own) element.hidden = Boolean(agent);
  }
}

/** @param {Model[]} models */
function defaultModel(models) {
  if (models.length === 0) throw new Error("This project is not allowed any model.");
  return (models.find((model) => model.default) ?? models[0]).id;
}
