// The box in which a message is written, with its attachments and skills. An unsent message survives a reload.

/** @import { MessageIn, Skill, StoredFile } from "../api/types.js" */
/** @import { IconName } from "../lib/icons.js" */
import { listAll } from "../api/client.js";
import { uploadFile } from "../api/files.js";
import { drafts } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { openDialog } from "../lib/dialog.js";
import { checkboxes } from "../lib/forms.js";
import { icon, iconButton } from "../lib/icons.js";

/** What Safari reports for the Enter that picks a candidate, having already ended the composition. */
const IME_KEY_CODE = 229;

/**
 * @typedef {{id: string, name: string}} Named
 * @typedef {{text: string, files: Named[], skills: Named[], idempotencyKey: string}} Draft
 * @typedef {{send: (message: MessageIn, headers: Record<string, string>) => Promise<void>, stop?: () => unknown}} Actions
 */

export class Composer {
  #item;
  #actions;
  /** @type {Draft} */
  #draft;
  /** @type {Set<{name: string, cancel: AbortController, done: Promise<StoredFile>}>} */
  #uploads = new Set();
  #running = false;
  #input = h("textarea", { rows: 1, "aria-label": "Message", placeholder: "Message the agent", dir: "auto" });
  #chips = h("div", { class: "chips" });
  #problem = h("p", { class: "problem", role: "alert" });
  #sendButton = iconButton("send", "Send", () => this.#send());
  #stopButton = iconButton("stop", "Stop", () => this.#actions.stop?.());

  /** @param {string} name Tells this box's saved draft from the others. @param {Actions} actions */
  constructor(name, actions) {
    this.#item = name;
    this.#actions = actions;
    this.#draft = drafts.get(this.#item) ?? {
      text: "",
      files: [],
      skills: [],
      idempotencyKey: "",
    };
    this.#input.value = this.#draft.text;
    this.#sendButton.classList.add("primary");
    this.#stopButton.classList.add("stop");

    const picker = h("input", { type: "file", multiple: true, hidden: true });
    const bar = h(
      "div",
      { class: "composer-bar" },
      iconButton("attach", "Attach files", () => picker.click()),
      iconButton("skill", "Choose skills", () => this.#chooseSkills()),
      h("small", {}, "Shift + Enter for a new line"),
      this.#sendButton,
      this.#stopButton,
    );
    this.element = h("div", { class: "composer" }, this.#problem, this.#chips, this.#input, bar, picker);

    picker.addEventListener("change", () => {
      this.#attach(picker.files);
      picker.value = "";
    });
    this.element.addEventListener("drop", (event) => this.#attach(event.dataTransfer?.files));
    this.#input.addEventListener("paste", (event) => {
      // Office programs copy a picture of the selection along with its text.
      if (!event.clipboardData?.getData("text/plain")) this.#attach(event.clipboardData?.files);
    });
    this.#input.addEventListener("input", () => this.#edit({ text: this.#input.value }));
    this.#input.addEventListener("keydown", (event) => this.#onKey(event));
    this.#paint();
    requestAnimationFrame(() => this.#fit());
  }

  /** While a turn is open the box offers Stop in place of Send. @param {boolean} running */
  set running(running) {
    if (running === this.#running) return;
    this.#running = running;
    if (document.activeElement === this.#stopButton) this.focus();
    this.#paint();
  }

  /** On a phone, focus would cover half the screen with a keyboard. */
  focus() {
    if (!isTouch()) this.#input.focus();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === IME_KEY_CODE || isTouch())
      return;
    event.preventDefault();
    this.#send();
  }

  /** Sending an unchanged draft again, after a lost reply, reuses its key and so cannot start a second turn. @param {Partial<Draft>} change */
  #edit(change) {
    const idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
    this.#draft = { ...this.#draft, ...change, idempotencyKey };
    drafts.set(this.#item, this.#draft);
    this.#problem.textContent = "";
    this.#paint();
    this.#fit();
  }

  async #send() {
    if (this.#running || this.element.ariaBusy || !this.#draft.text.trim()) return;
    this.element.ariaBusy = "true";
    try {
      await Promise.all([...this.#uploads].map((upload) => upload.done));
      const { text, files, skills, idempotencyKey } = this.#draft;
      const message = { content: text, files: files.map(({ id }) => id), skills: skills.map(({ id }) => id) };
      await this.#actions.send(message, { "idempotency-key": idempotencyKey });
      // What was typed while the request was under way is the start of the next message.
      this.#input.value = this.#input.value.replace(text, "");
      this.#edit({ text: this.#input.value, files: [], skills: [] });
      this.focus();
    } catch (error) {
      this.#report(error);
    } finally {
      this.element.ariaBusy = null;
    }
  }

  /** @param {FileList | null | undefined} files */
  #attach(files) {
    [...(files ?? [])].forEach(async (file) => {
      const cancel = new AbortController();
      const upload = { name: file.name, cancel, done: uploadFile(file, cancel.signal) };
      this.#uploads.add(upload);
      this.#paint();
      try {
        const { id, filename } = await upload.done;
        this.#edit({ files: [...this.#draft.files, { id, name: filename }] });
      } catch (error) {
        this.#report(error);
      }
      this.#uploads.delete(upload);
      this.#paint();
    });
  }

  async #chooseSkills() {
    /** @type {Skill[]} */
    const skills = await listAll("skills");
    const boxes = checkboxes(
      skills,
      this.#draft.skills.map(({ id }) => id),
    );
    openDialog({
      title: "Skills for this message",
      fields: skills.length
        ? boxes.elements
        : [h("p", {}, "This project has no skills yet. Upload one on the Skills page.")],
      action: "Done",
      submit: () => this.#edit({ skills: boxes.chosen() }),
    });
  }

  /** @param {any} error */
  #report(error) {
    if (error.name !== "AbortError") this.#problem.textContent = error.message;
  }

  #paint() {
    const { text, files, skills } = this.#draft;
    this.#chips.replaceChildren(
      ...files.map((file) =>
        chip("file", file.name, () => this.#edit({ files: files.filter((other) => other !== file) })),
      ),
      ...[...this.#uploads].map((upload) => chip(null, upload.name, () => upload.cancel.abort())),
      ...skills.map((skill) =>
        chip("skill", skill.name, () => this.#edit({ skills: skills.filter((other) => other !== skill) })),
      ),
    );
    this.#sendButton.disabled = !text.trim();
    this.#sendButton.hidden = this.#running;
    this.#stopButton.hidden = !this.#running;
  }

  #fit() {
    this.#input.style.height = "auto";
    this.#input.style.height = `${this.#input.scrollHeight}px`;
  }
}

function isTouch() {
  return matchMedia("(pointer: coarse)").matches;
}

/** @param {IconName | null} kind Null while uploading. @param {string} name @param {() => void} remove */
function chip(kind, name, remove) {
  const mark = kind ? icon(kind) : h("span", { class: "spinner", role: "img", "aria-label": "Uploading" });
  return h(
    "span",
    { class: "chip" },
    mark,
    h("bdi", { class: "clip" }, name),
    iconButton("close", `Remove ${name}`, remove),
  );
}
