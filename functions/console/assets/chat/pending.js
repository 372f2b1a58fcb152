// The messages that wait for the open turn, whoever sent them.

/** @import { PendingMessage, SessionEvent } from "../api/types.js" */
/** @import { Draft } from "./draft.js" */
import { ApiError, api, listAll } from "../api/client.js";
import { can } from "../api/identity.js";
import { attempt } from "../api/silence.js";
import { h } from "../lib/dom.js";
import { guard } from "../lib/guard.js";
import { icon, iconButton } from "../lib/icons.js";

/** How soon another client's are noticed. No event tells of them. */
const POLL_MS = 5000;

/** @type {Record<string, string>} */
const WHEN = { steer: "At the next step", queue: "After this turn", interrupt: "Once this turn stops" };

export class PendingMessages {
  #list = h("ul", { "aria-label": "Pending messages" });
  #problem = h("p", { class: "problem", role: "alert" });
  #count = h("small");
  element = h("div", { class: "pending" }, this.#problem, this.#count, this.#list);
  #path;
  #draft;
  #signal;
  #view;
  /** @type {Map<string, {message: PendingMessage, row: HTMLElement}>} */
  #shown = new Map();
  /** Taken up or given back, whatever a reply that was slow to come may say. @type {Set<string>} */
  #gone = new Set();
  #latestLoad = 0;
  #poll = 0;

  /**
   * @param {string} sessionId @param {Draft} draft @param {AbortSignal} signal
   * @param {{changed: () => void, focus: () => void}} view Told when one was taken back, and when the focus needs a new place.
   */
  constructor(sessionId, draft, signal, view) {
    this.#path = `sessions/${sessionId}/pending_messages`;
    this.#draft = draft;
    this.#signal = signal;
    this.#view = view;
    signal.addEventListener("abort", () => clearInterval(this.#poll));
  }

  get messages() {
    return [...this.#shown.values()].map(({ message }) => message);
  }

  /** Only an open turn has any. @param {boolean} running */
  set running(running) {
    if (running === Boolean(this.#poll)) return;
    clearInterval(this.#poll);
    this.#poll = running ? setInterval(() => document.hidden || this.load(), POLL_MS) : 0;
    if (!running) this.#show([]);
  }

  async load() {
    const load = ++this.#latestLoad;
    try {
      /** @type {PendingMessage[]} */
      const messages = await attempt(this.#signal, (signal) => listAll(this.#path, { signal }));
      if (load === this.#latestLoad) this.#show(messages);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // Without a connection the status line says so already.
      if (error.status !== 0) this.#problem.textContent = "Pending messages could not be loaded. Trying again…";
    }
  }

  /** @param {SessionEvent} event */
  note(event) {
    if (event.type === "user.message" || event.type === "user.steer") {
      this.#drop(event.id);
      this.#draft.release(event.id);
    } else if ("withdrawn" in event && event.withdrawn) {
      event.withdrawn.forEach(({ id }) => this.#drop(id));
      this.#draft.restore(event.withdrawn);
    }
  }

  /** @param {string} id */
  #drop(id) {
    this.#gone.add(id);
    if (this.#shown.has(id)) this.#show(this.messages);
  }

  /** Rows that stay are left alone, and so keep the focus. @param {PendingMessage[]} all In the order that they will be taken up. */
  #show(all) {
    const messages = all.filter(({ id }) => !this.#gone.has(id));
    const before = this.#shown;
    this.#shown = new Map(
      messages.map((message) => [message.id, before.get(message.id) ?? { message, row: this.#row(message) }]),
    );
    for (const [id, { row }] of before) if (!this.#shown.has(id)) this.#removeRow(row);
    [...this.#shown.values()].forEach(({ row }, index) => {
      if (!row.parentNode) this.#list.insertBefore(row, this.#list.children[index] ?? null);
    });
    // The list scrolls, so not all of a long one is in sight.
    this.#count.textContent = messages.length > 2 ? `${messages.length} messages are waiting` : "";
    // The rows have moved under the pointer.
    if (before.size !== this.#shown.size) guard(this.#list);
    this.#problem.textContent = "";
  }

  /** @param {HTMLElement} row */
  #removeRow(row) {
    const hadFocus = row.contains(document.activeElement);
    row.remove();
    if (hadFocus) this.#view.focus();
  }

  /** @param {PendingMessage} message */
  #row(message) {
    const { content, files, skills, if_running } = message;
    const parts = [...files.map((file) => file.filename), ...skills.map((skill) => skill.name)];
    const note = parts.length > 0 ? `${parts.length} attached · ${WHEN[if_running]}` : WHEN[if_running];
    return h(
      "li",
      { class: "unsent" },
      icon(if_running === "queue" ? "queue" : "steer"),
      h("div", {}, h("bdi", { class: "clip", title: content }, content), h("small", { title: parts.join("\n") }, note)),
      can("sessions:write") && [
        iconButton("rename", "Take back and edit", () => this.#takeBack(message, true)),
        iconButton("close", "Remove", () => this.#takeBack(message, false)),
      ],
    );
  }

  /** @param {PendingMessage} message @param {boolean} edit */
  async #takeBack(message, edit) {
    const row = this.#shown.get(message.id)?.row;
    if (!row || row.ariaBusy) return;
    row.ariaBusy = "true";
    try {
      await api("DELETE", `${this.#path}/${message.id}`);
      if (edit) this.#draft.claim([message]);
      else this.#draft.release(message.id);
      this.#draft.restore([message]);
      this.#drop(message.id);
      this.#view.changed();
    } catch (error) {
      const isLate = error instanceof ApiError && error.type === "pending_message_not_found";
      if (isLate) this.#drop(message.id);
      this.#draft.report(isLate ? new Error("That message is no longer waiting, so it was not taken back.") : error);
    }
    row.ariaBusy = null;
  }
}
