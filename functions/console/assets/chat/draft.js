// All that has been written for a session and not yet sent: text, files, skills and settings.
// A draft outlives its view, so uploads and sends go on while the user is elsewhere, and it survives a reload.

/** @import { Opening } from "../api/first-message.js" */
/** @import { IfRunning, MessageIn, PendingMessage } from "../api/types.js" */
/** @import { Message, Part } from "./message.js" */
/** @import { Attempt } from "./send-attempt.js" */
import { ApiError } from "../api/client.js";
import { uploadFile } from "../api/files.js";
import { drafts } from "../api/identity.js";
import { explain } from "../lib/errors.js";
import { bodyOf, emptyMessage, joined, messageFrom } from "./message.js";
import { attemptAt, metOpenTurn } from "./send-attempt.js";

/**
 * @typedef {object} State
 * @property {Message} message What is in the box.
 * @property {Message} [aside] What was there before an edit took its place.
 * @property {Message} [outgoing] What is being sent.
 * @property {Attempt} [attempt]
 * @property {IfRunning} timing What a message does to an open turn.
 * @property {Record<string, {schema?: object}>} claims By id, the pending messages that come back here if they are withdrawn.
 * @property {object} [lastSchema]
 * @property {{text: string, schema: object}[]} [typed] The latest messages that went with a schema, which no event repeats.
 * @property {Settings} [settings]
 * @property {Opening} [opening]
 *
 * @typedef {Record<"agent" | "version" | "user" | "model" | "instruction" | "approvals" | "metadata", string>} Texts
 * @typedef {Texts & {thinking: boolean, askFirst: boolean, servers: {id: string, name: string}[]}} Settings
 * Of a session that is yet to be made, as its form holds them: an empty text stands for the default.
 *
 * @typedef {(body: MessageIn, key: string) => Promise<{pendingId?: string}>} Deliver
 */

const SCHEMAS_KEPT = 20;

/** @type {Map<string, Draft>} */
const open = new Map();

/** @param {string} name A session's id, or another name for one that is yet to be made. */
export function draftOf(name) {
  const draft = open.get(name) ?? new Draft(name);
  open.set(name, draft);
  return draft;
}

/** Fires `change` whenever there is something new to show. */
export class Draft extends EventTarget {
  /** Why the last send failed. */
  problem = "";
  /** @type {State} */
  state;
  #name;
  /** @type {WeakMap<Part, {file: File, user?: string | null, cancel: AbortController, done: Promise<void>}>} */
  #uploads = new WeakMap();
  /** A cancel can give a message back before the reply to it has told its id. @type {PendingMessage[]} */
  #lastWithdrawn = [];
  /** Set while `outgoing` waits for its uploads, and can still be held back. @type {(() => void) | undefined} */
  holdBack;

  /** @param {string} name */
  constructor(name) {
    super();
    this.#name = name;
    this.state = drafts.get(name) ?? { message: emptyMessage(), timing: "steer", claims: {} };
    this.#takeBackOutgoing();
    for (const part of [...this.message.files, ...(this.state.aside?.files ?? [])]) {
      if (!part.id) part.problem = "The upload did not finish. Attach the file again.";
    }
  }

  get message() {
    return this.state.message;
  }

  get canSend() {
    return !this.state.outgoing && (this.message.text.trim() !== "" || this.message.files.length > 0);
  }

  /** @param {Partial<State>} [change] */
  update(change) {
    Object.assign(this.state, change);
    drafts.set(this.#name, this.state);
    this.dispatchEvent(new Event("change"));
  }

  /** The session that it was for has been made. @param {string} sessionId */
  moveTo(sessionId) {
    open.delete(this.#name);
    drafts.remove(this.#name);
    this.#name = sessionId;
    open.set(sessionId, this);
    this.update();
  }

  /** @param {Partial<Message>} change */
  write(change) {
    this.problem = "";
    // The same words, typed afresh, are another message.
    if (change.text === "" && !this.state.outgoing) this.state.attempt = undefined;
    this.update({ message: { ...this.message, ...change } });
  }

  /** Shows why something that was asked for did not happen. @param {unknown} error */
  report(error) {
    this.problem = explain(error);
    this.update();
  }

  /** @param {File} file @param {string | null} [user] Whose it is. */
  attach(file, user) {
    const part = { name: file.name };
    this.#upload(part, file, user);
    this.write({ files: [...this.message.files, part] });
  }

  /** Whether its upload failed and the browser still has its bytes. @param {Part} part */
  canUploadAgain(part) {
    return !part.id && Boolean(part.problem) && this.#uploads.has(part);
  }

  /** @param {Part} part */
  uploadAgain(part) {
    const upload = this.#uploads.get(part);
    if (upload) this.#upload(part, upload.file, upload.user);
    this.write({});
  }

  /** @param {Part} part */
  remove(part) {
    this.#uploads.get(part)?.cancel.abort();
    const others = (/** @type {Part[]} */ parts) => parts.filter((other) => other !== part);
    this.write({ files: others(this.message.files), skills: others(this.message.skills) });
  }

  /** The schema that a message from this tab went with. @param {string} text */
  schemaOf(text) {
    return this.state.typed?.findLast((sent) => sent.text === text)?.schema;
  }

  /** Puts an earlier message in the box, and keeps what was there for afterwards. @param {Message} edit */
  beginEdit(edit) {
    this.problem = "";
    this.update({ aside: this.state.aside ?? this.message, message: edit });
  }

  /** Empties the box, or gives it back what an edit had displaced. */
  clear() {
    this.problem = "";
    this.update({ message: this.state.aside ?? emptyMessage(), aside: undefined });
  }

  /**
   * Sends the message as it is now, once its uploads are done. What is typed meanwhile is the next message.
   * If it fails, the message is back in the box.
   * @param {Deliver} deliver @param {boolean} running Whether a turn is known to be open.
   */
  async send(deliver, running) {
    if (this.state.outgoing) return;
    if (!this.message.text.trim()) {
      if (this.message.files.length > 0) this.report(new Error("Write a few words to go with the files."));
      return;
    }
    const outgoing = (this.state.outgoing = this.message);
    try {
      const uploaded = this.#uploaded(outgoing);
      this.clear();
      if (await uploaded) await this.#deliver(outgoing, deliver, running);
    } catch (error) {
      if (metOpenTurn(error)) this.state.attempt = undefined;
      this.problem = markDeleted(outgoing, error) ?? whyNotSent(error);
    }
    this.#takeBackOutgoing();
    this.update();
  }

  /** Has these come back here if they are withdrawn. @param {PendingMessage[]} messages */
  claim(messages) {
    for (const { id } of messages) this.state.claims[id] ??= {};
    this.update();
  }

  /** A pending message has been taken up. @param {string} id */
  release(id) {
    if (!this.state.claims[id]) return;
    delete this.state.claims[id];
    this.update();
  }

  /** Puts those that were claimed back in the box. @param {PendingMessage[]} withdrawn */
  restore(withdrawn) {
    this.#lastWithdrawn = withdrawn;
    for (const pending of withdrawn.toReversed()) {
      const claim = this.state.claims[pending.id];
      if (claim) this.#putBack({ ...messageFrom(pending), ...claim, replaces: pending.replaces ?? undefined });
      this.release(pending.id);
    }
  }

  /** @param {Part} part @param {File} file @param {string | null} [user] */
  #upload(part, file, user) {
    const cancel = new AbortController();
    part.problem = undefined;
    const done = uploadFile(file, cancel.signal, user)
      .then(
        ({ id, filename }) => Object.assign(part, { id, name: filename }),
        (error) => (part.problem = explain(error)),
      )
      .then(() => this.update());
    this.#uploads.set(part, { file, user, cancel, done });
  }

  /** @param {Message} message @returns {Promise<boolean>} False if it was held back first. */
  async #uploaded({ files }) {
    const running = files.filter(isUploading).map((part) => this.#uploads.get(part)?.done);
    if (running.length === 0) return true;
    const finished = await new Promise((resolve) => {
      this.holdBack = () => resolve(false);
      Promise.all(running).then(() => resolve(true));
    });
    this.holdBack = undefined;
    return finished;
  }

  /** @param {Message} message @param {Deliver} deliver @param {boolean} running */
  async #deliver(message, deliver, running) {
    const { state } = this;
    const body = bodyOf(message);
    const attempt = attemptAt(state.attempt, body, state.timing, running);
    const { text, schema } = message;
    if (schema) state.typed = [...(state.typed ?? []), { text, schema }].slice(-SCHEMAS_KEPT);
    this.update({ attempt });
    const { pendingId } = await deliver({ ...body, if_running: attempt.ifRunning }, attempt.key);
    if (pendingId) state.claims[pendingId] = { schema };
    state.outgoing = state.attempt = undefined;
    // Stopping a turn should be chosen each time.
    if (state.timing === "interrupt") state.timing = "steer";
    this.restore(this.#lastWithdrawn);
  }

  #takeBackOutgoing() {
    if (this.state.outgoing) this.#putBack(this.state.outgoing);
    this.state.outgoing = undefined;
  }

  /** Before what was written since. An edit and a new message are never joined. @param {Message} message */
  #putBack(message) {
    const { state } = this;
    if (message.replaces && !state.aside) Object.assign(state, { aside: state.message, message });
    else if (state.aside) state.aside = joined({ ...message, replaces: undefined }, state.aside);
    else state.message = joined(message, state.message);
  }
}

/** @param {Part} part */
export function isUploading(part) {
  return !part.id && !part.problem;
}

/** @param {unknown} error */
function whyNotSent(error) {
  const mayHaveArrived = error instanceof ApiError && error.outage;
  return explain(error) + (mayHaveArrived ? " If the message did arrive, sending it again will not repeat it." : "");
}

/** Marks the parts that the server no longer has. @param {Message} message @param {unknown} error @returns What to tell the user. */
function markDeleted({ files, skills }, error) {
  const missing = (error instanceof ApiError && error.details?.missing_ids) || [];
  const deleted = [...files, ...skills].filter(({ id }) => missing.includes(id));
  for (const part of deleted) part.problem = "It has been deleted.";
  if (deleted.length > 0) return `The message was not sent, because “${deleted[0].name}” has been deleted.`;
}
