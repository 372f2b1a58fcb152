// A piece of Markdown on the page, which may grow.

/** @import { Token } from "../vendor/marked.js" */
import { h } from "./dom.js";
import { lex, verbatim } from "./markdown-lexer.js";
import { codeBlock, renderAll } from "./markdown-nodes.js";
import { patch } from "./patch.js";
import { divide } from "./markdown-tail.js";

/** Longer text is shown as it is: lexing it in one go could stall the page. */
const MAX_CHARACTERS = 200_000;

export class Markdown {
  element = h("div", { class: "markdown" });
  /** The source of the blocks that may still change. */
  #tail = "";
  /** The node before those blocks. @type {ChildNode | null} */
  #lastSettled = null;
  /** Whether the first of them goes on from that node. */
  #continues = false;

  /** Adds text, at a cost that does not depend on how much there is already. @param {string} fragment */
  extend(fragment) {
    const { settled, open, tail, isCut } = divide(this.#tail + fragment.replaceAll("\r", ""));
    const [done, growing] = [nodesOf(settled), nodesOf(open)];
    if (this.#continues) (done[0] ?? growing[0])?.classList.add("continued");
    if (isCut) {
      done.at(-1)?.classList.add("cut");
      growing[0]?.classList.add("continued");
    }
    patch(this.element, this.#firstOpen, [...done, ...growing]);
    for (let count = 0; count < done.length; count++) this.#lastSettled = this.#firstOpen;
    if (done.length > 0) this.#continues = isCut;
    this.#tail = tail;
  }

  /** Shows the whole text in place of its fragments. @param {string} text */
  show(text) {
    const blocks = () => nodesOf(text.length > MAX_CHARACTERS ? [verbatim(text)] : lex(text));
    patch(this.element, this.element.firstChild, isJson(text) ? [codeBlock(text.trim(), "json")] : blocks());
  }

  get #firstOpen() {
    return this.#lastSettled ? this.#lastSettled.nextSibling : this.element.firstChild;
  }
}

/** @param {Token[]} blocks */
function nodesOf(blocks) {
  return renderAll(blocks).map((node) => (node instanceof Element ? node : h("p", {}, node)));
}

/** Read as Markdown, JSON would lose its indents and some of its backslashes. @param {string} text */
function isJson(text) {
  try {
    return /^\s*[{[]/.test(text) && Boolean(JSON.parse(text));
  } catch {
    return false;
  }
}
