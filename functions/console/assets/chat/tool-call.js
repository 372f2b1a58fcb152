// A tool call and its result, folded to one line.

/** @import { EventOf } from "../api/types.js" */
import { fold, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";

const GIST_CHARACTERS = 200;

/** The call's first argument that says what it does. @param {any} input */
function gist(input) {
  const text = [input?.command, input?.path, input?.prompt].find((value) => typeof value === "string");
  return (text ?? JSON.stringify(input)).slice(0, GIST_CHARACTERS);
}

/** Every argument in full, strings without their escapes. @param {unknown} input */
export function toolInput(input) {
  const entries = Object.entries(input && typeof input === "object" ? input : { input });
  return h(
    "dl",
    { class: "tool-io" },
    entries.flatMap(([name, value]) => [
      h("dt", {}, name),
      h("dd", {}, h("pre", {}, typeof value === "string" ? value : JSON.stringify(value, null, 2))),
    ]),
  );
}

/** Either half may come first, because history is read backwards. */
export class ToolCall {
  /** @type {EventOf<"agent.tool_call"> | undefined} */
  call;
  /** @type {EventOf<"agent.tool_result"> | undefined} */
  result;
  /** Holds its sub-agent's calls, if it is a `task`. @type {HTMLElement | undefined} */
  delegated;
  #mark = h("span", { class: "mark spinner", role: "img", "aria-label": "Not finished" });
  /** Exists once the fold was opened. @type {HTMLElement | undefined} */
  #output;

  /** @param {EventOf<"agent.tool_call">} call */
  render(call) {
    this.call = call;
    const summary = [
      call.parent_call_id && h("span", { class: "badge" }, "sub-agent"),
      h("strong", { class: "clip" }, call.name),
      h("code", { class: "clip" }, gist(call.input)),
      this.#mark,
    ];
    const line = fold(call.parent_call_id ? "tool nested" : "tool", summary, () => {
      this.#output = h("dl", { class: "tool-io" });
      this.#showResult();
      return h("div", {}, toolInput(call.input), this.#output);
    });
    if (call.name !== "task") return line;
    this.delegated = h("div", { class: "delegated", role: "group", "aria-label": `Sub-agent: ${gist(call.input)}` });
    return h("div", {}, line, this.delegated);
  }

  /** @param {EventOf<"agent.tool_result">} result */
  finish(result) {
    this.result = result;
    this.#setMark(
      result.is_error ? "bad" : "good",
      result.is_error ? "Failed" : "Succeeded",
      result.is_error ? "alert" : "check",
    );
    this.#showResult();
  }

  /** Its turn is over, so no result will come. */
  abandon() {
    if (!this.result) this.#setMark("", "No result", "close");
  }

  /** @param {string} tone @param {string} label @param {import("../lib/icons.js").IconName} name */
  #setMark(tone, label, name) {
    this.#mark.className = `mark ${tone}`;
    this.#mark.ariaLabel = this.#mark.title = label;
    this.#mark.replaceChildren(icon(name));
  }

  #showResult() {
    if (!this.result) return;
    const { content, is_error } = this.result;
    this.#output?.replaceChildren(
      h("dt", {}, is_error ? "error" : "result"),
      h("dd", {}, h("pre", {}, content || "(empty)")),
    );
  }
}
