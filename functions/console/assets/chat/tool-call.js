// A tool call and its result, folded to one line. Below that go its output while it runs, the pictures that it showed
// the model, and the work of its sub-agent.

/** @import { EventOf } from "../api/types.js" */
/** @import { IconName } from "../lib/icons.js" */
import { fold, h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { LiveOutput, terminalText } from "./command-output.js";
import { shownPictures } from "./picture.js";

const GIST_CHARACTERS = 200;
/** The time of a quicker call is not worth a mention. */
const NOTABLE_MS = 1000;

/**
 * How a call can end. One that `never` ran, or not to its end, says so in words, so as not to pass for a failure.
 * @typedef {{label: string, icon: IconName, tone: "good" | "bad" | "never"}} Ending
 * @satisfies {Record<string, Ending>}
 */
const ENDINGS = {
  succeeded: { label: "Succeeded", icon: "check", tone: "good" },
  failed: { label: "Failed", icon: "alert", tone: "bad" },
  denied: { label: "Denied", icon: "ban", tone: "never" },
  stopped: { label: "Stopped", icon: "ban", tone: "never" },
  notRun: { label: "Not run", icon: "ban", tone: "never" },
  interrupted: { label: "Interrupted", icon: "ban", tone: "never" },
  unknown: { label: "No result", icon: "ban", tone: "never" },
};

/** @param {EventOf<"agent.tool_result">} result */
function endingOf({ is_error, denied, content }) {
  if (denied) return ENDINGS.denied;
  if (!is_error) return ENDINGS.succeeded;
  // The event tells these from a failure only by what the model was told.
  if (content.endsWith("[stopped by the user]")) return ENDINGS.stopped;
  if (content.startsWith("This call was not run")) return ENDINGS.notRun;
  return content.startsWith("This call was interrupted") ? ENDINGS.interrupted : ENDINGS.failed;
}

/** The call's first argument that says what it does. @param {any} input */
function gist(input) {
  const text = [input?.command, input?.path, input?.prompt, input?.url].find((value) => typeof value === "string");
  return (text ?? JSON.stringify(input)).slice(0, GIST_CHARACTERS);
}

/** @param {string} name @param {string} text */
function entry(name, text) {
  return [h("dt", {}, name), h("dd", {}, h("pre", {}, text))];
}

/** Every argument in full, strings without their escapes. @param {unknown} input */
export function toolInput(input) {
  const entries = Object.entries(input && typeof input === "object" ? input : { input });
  return h(
    "dl",
    { class: "tool-io" },
    entries.flatMap(([name, value]) => entry(name, typeof value === "string" ? value : JSON.stringify(value, null, 2))),
  );
}

/** Its parts may come in any order, because history is read backwards. */
export class ToolCall {
  element = h("div", { class: "call" });
  /** @type {EventOf<"agent.tool_call"> | undefined} */
  call;
  #sessionId;
  /** @type {EventOf<"agent.tool_result"> | undefined} */
  #result;
  #mark = h("span", { class: "mark spinner", role: "img", "aria-label": "Not finished" });
  /** @type {HTMLElement | undefined} */
  #line;
  /** Exists once the fold was opened. @type {HTMLElement | undefined} */
  #output;
  /** @type {LiveOutput | undefined} */
  #live;
  /** @type {HTMLElement | undefined} */
  #branch;

  /** @param {string} sessionId */
  constructor(sessionId) {
    this.#sessionId = sessionId;
  }

  /** @param {EventOf<"agent.tool_call">} call */
  show(call) {
    this.call = call;
    const isTask = call.name === "task";
    const summary = [
      h("strong", { class: "clip" }, isTask ? "Sub-agent" : call.name),
      h(isTask ? "span" : "code", { class: "clip gist" }, gist(call.input)),
      this.#mark,
    ];
    this.#setLine(
      fold("tool", summary, () => {
        this.#output = h("dl", { class: "tool-io" });
        this.#showResult();
        return h("div", { tabindex: 0 }, toolInput(call.input), this.#output);
      }),
    );
    if (isTask) this.branch().ariaLabel = `Sub-agent: ${gist(call.input)}`;
    return this.element;
  }

  /** Where its sub-agent's calls go. */
  branch() {
    if (!this.#line) this.#setLine(h("p", { class: "notice" }, icon("tree"), "A sub-agent that began earlier"));
    this.#branch ??= this.element.appendChild(h("div", { class: "delegated", role: "group" }));
    return this.#branch;
  }

  /** @param {string} output More of what a running command has printed. */
  print(output) {
    if (this.#result) return;
    if (!this.#live) this.element.append((this.#live = new LiveOutput()).element);
    this.#live.extend(output);
  }

  /** @param {EventOf<"agent.tool_result">} result */
  finish(result) {
    this.#result = result;
    this.#end(endingOf(result), result.duration_ms);
    this.element.append(shownPictures(this.#sessionId, result) ?? "");
    this.#showResult();
  }

  /** The user said no. Its result follows only when the turn goes on. */
  deny() {
    this.#end(ENDINGS.denied);
  }

  /** Its turn is over, so no result will come. */
  abandon() {
    if (!this.#result) this.#end(ENDINGS.unknown);
  }

  /** @param {HTMLElement} line */
  #setLine(line) {
    this.#line?.remove();
    this.element.prepend((this.#line = line));
  }

  /** @param {Ending} ending @param {number | null} [milliseconds] */
  #end({ label, icon: name, tone }, milliseconds) {
    const time = milliseconds && milliseconds >= NOTABLE_MS ? duration(milliseconds) : "";
    this.#mark.className = `mark ${tone}`;
    this.#mark.ariaLabel = this.#mark.title = time ? `${label} after ${time}` : label;
    this.#mark.replaceChildren(tone === "never" ? label : time, icon(name));
    if (this.#live?.element.contains(document.activeElement)) this.element.querySelector("summary")?.focus();
    this.#live?.element.remove();
    this.#live = undefined;
  }

  #showResult() {
    if (!this.#result || !this.#output) return;
    const heading = { good: "result", bad: "error", never: "what the model was told" }[endingOf(this.#result).tone];
    this.#output.replaceChildren(...entry(heading, terminalText(this.#result.content) || "(empty)"));
  }
}
