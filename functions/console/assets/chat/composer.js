// The box in which a message is written. It shows a draft, and holds nothing of its own.

/** @import { IfRunning } from "../api/types.js" */
/** @import { Deliver, Draft } from "./draft.js" */
import { can } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { icon, iconButton } from "../lib/icons.js";
import { spinner } from "../lib/load.js";
import { toast } from "../lib/toast.js";
import { chips, chooseSchema, chooseSkills } from "./message-parts.js";

/** What Safari reports for the Enter that picks a candidate, having already ended the composition. */
const IME_KEY_CODE = 229;

const SKIPS_THE_CALL =
  "This is not an approval: sending it skips the call that waits. To allow the call, answer above.";

/** @type {Record<string, {label: string, placeholder: string}>} */
const TIMINGS = {
  steer: { label: "Steer", placeholder: "Steer the agent while it works" },
  queue: { label: "Queue", placeholder: "Queue a message for when this turn ends" },
  interrupt: { label: "Interrupt", placeholder: "Stop this turn and start another" },
};

/**
 * @typedef {object} Options
 * @property {AbortSignal} signal
 * @property {Deliver} deliver
 * @property {() => unknown} [stop]
 * @property {string | null} [user] Whose the attached files are.
 */

export class Composer {
  #draft;
  #options;
  #running = false;
  #asking = false;
  #skips = h("p", { class: "editing", role: "status" }, icon("shield"), h("span", {}, SKIPS_THE_CALL));
  /** What the chips and the outgoing message were last drawn from. Typing must not rebuild them. */
  #drawn = "";
  #input = h("textarea", { rows: 1, "aria-label": "Message", dir: "auto" });
  #outgoing = h("div", { class: "outgoing" });
  #chips = h("div", { class: "chips", "aria-live": "polite" });
  #problem = h("p", { class: "problem", role: "alert" });
  #editing = h(
    "p",
    { class: "editing" },
    icon("rename"),
    h(
      "span",
      {},
      "Editing the outlined message. The agent will forget its turn and all after it; its files stay as they are.",
    ),
    iconButton("close", "Cancel the edit", () => this.#draft.clear()),
  );
  #timing = h(
    "select",
    { "aria-label": "When to send" },
    Object.entries(TIMINGS).map(([value, { label }]) => h("option", { value }, label)),
  );
  // Each has a place of its own, so that the second click of a pair cannot land on the other.
  #stopButton = iconButton("stop", "Stop", () => this.#options.stop?.());
  #sendButton = iconButton("send", "Send", () => this.#send());

  /** @param {Draft} draft @param {Options} options */
  constructor(draft, options) {
    this.#draft = draft;
    this.#options = options;
    this.#sendButton.classList.add("primary");
    this.#stopButton.classList.add("stop");
    const bar = h(
      "div",
      { class: "composer-bar" },
      can("files:write") && can("files:read") && this.#filePicker(),
      can("skills:read") && iconButton("skill", "Choose skills", () => chooseSkills(draft)),
      iconButton("code", "Ask for a typed answer", () => chooseSchema(draft)),
      h("small", {}, "Shift + Enter for a new line"),
      this.#timing,
      this.#stopButton,
      this.#sendButton,
    );
    const box = h(
      "div",
      { class: "composer" },
      this.#editing,
      this.#skips,
      this.#problem,
      this.#chips,
      this.#input,
      bar,
    );
    this.element = h("div", { class: "compose" }, this.#outgoing, box);

    this.#input.addEventListener("input", () => draft.write({ text: this.#input.value }));
    this.#input.addEventListener("keydown", (event) => this.#onKey(event));
    this.#timing.addEventListener("change", () =>
      draft.update({ timing: /** @type {IfRunning} */ (this.#timing.value) }),
    );
    draft.addEventListener("change", () => this.#paint(), { signal: options.signal });
    addEventListener("resize", () => this.#fit(), { signal: options.signal });
    this.#paint();
    requestAnimationFrame(() => this.#fit());
  }

  /** While a turn is open the box also offers Stop, and a choice of what a message does to it. @param {boolean} running */
  set running(running) {
    if (running === this.#running) return;
    this.#running = running;
    this.#paint();
  }

  /** Whether a call waits for the user's answer. @param {boolean} asking */
  set asking(asking) {
    if (asking === this.#asking) return;
    this.#asking = asking;
    this.#paint();
  }

  /** On a phone, focus would cover half the screen with a keyboard. */
  focus() {
    if (!isTouch()) this.#input.focus();
  }

  /** The paper clip. Dropping and pasting files go with it. */
  #filePicker() {
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    const attach = (/** @type {FileList | null | undefined} */ files) => {
      for (const file of [...(files ?? [])]) this.#draft.attach(file, this.#options.user);
    };
    picker.addEventListener("change", () => {
      attach(picker.files);
      picker.value = "";
    });
    addEventListener(
      "drop",
      (event) =>
        event.target instanceof Element && !event.target.closest("dialog") && attach(event.dataTransfer?.files),
      {
        signal: this.#options.signal,
      },
    );
    this.#input.addEventListener("paste", (event) => {
      // Office programs copy a picture of the selection along with its text.
      if (!event.clipboardData?.getData("text/plain")) attach(event.clipboardData?.files);
    });
    return [iconButton("attach", "Attach files", () => picker.click()), picker];
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === IME_KEY_CODE || isTouch())
      return;
    event.preventDefault();
    this.#send();
  }

  async #send() {
    this.focus();
    await this.#draft.send(this.#options.deliver, this.#running);
    if (this.#options.signal.aborted && this.#draft.problem)
      toast("A message was not sent. It is back where you wrote it.");
  }

  #paint() {
    const focused = this.element.contains(document.activeElement) && document.activeElement;
    const { message, outgoing, timing } = this.#draft.state;
    const choosing = this.#running && !message.replaces;
    // Setting the same value would end an input method's composition.
    if (this.#input.value !== message.text) this.#input.value = message.text;
    if (this.#problem.textContent !== this.#draft.problem) this.#problem.textContent = this.#draft.problem;
    const skips = choosing && this.#asking && timing !== "queue";
    const usual = choosing ? TIMINGS[timing].placeholder : "Message the agent";
    this.#input.placeholder = skips ? "Answer above, or write to skip the call" : usual;
    this.#skips.hidden = !skips || !message.text;
    this.#editing.hidden = !message.replaces;
    this.#timing.value = timing;
    this.#timing.hidden = !choosing;
    this.#stopButton.hidden = !this.#running;
    this.#sendButton.disabled = !this.#draft.canSend;

    const drawn = JSON.stringify([{ ...message, text: null }, outgoing, Boolean(this.#draft.holdBack)]);
    if (drawn !== this.#drawn) {
      this.#drawn = drawn;
      this.#chips.replaceChildren(...chips(this.#draft));
      this.#outgoing.replaceChildren(outgoing ? this.#outgoingRow(outgoing.text) : "");
    }
    if (focused && !focused.checkVisibility()) this.focus();
    this.#fit();
  }

  /** @param {string} text */
  #outgoingRow(text) {
    const { holdBack } = this.#draft;
    return h(
      "div",
      { class: "unsent", role: "status" },
      spinner("Sending"),
      h("div", {}, h("bdi", { class: "clip" }, text), h("small", {}, holdBack ? "Waiting for its files" : "Sending…")),
      holdBack && iconButton("close", "Do not send yet", holdBack),
    );
  }

  #fit() {
    this.#input.style.height = "auto";
    this.#input.style.height = `${this.#input.scrollHeight}px`;
  }
}

function isTouch() {
  return matchMedia("(pointer: coarse)").matches;
}
