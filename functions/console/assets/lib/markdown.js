// Markdown as DOM nodes. Raw HTML stays text, images become links, and only web and mail links are live.

/** @import { MarkedToken, Token, Tokens } from "../vendor/marked.js" */
/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { copyButton } from "./copy.js";
import { lex } from "./markdown-lexer.js";

/** Longer text is shown as it is: lexing it again for each fragment would stall the page. */
const MAX_CHARACTERS = 100_000;
const LIVE_LINK = /^(https?:\/\/|mailto:)/i;

/** A piece of Markdown that may grow. Blocks that did not change keep their nodes, and so the user's selection. */
export class Markdown {
  element = h("div", { class: "markdown" });
  /** The source of each child of the element. @type {string[]} */
  #sources = [];

  /** @param {string} text */
  show(text) {
    const blocks = blocksOf(text);
    const changed = this.#sources.findIndex((source, index) => source !== blocks[index]?.raw);
    const kept = changed < 0 ? this.#sources.length : changed;
    for (const stale of [...this.element.childNodes].slice(kept)) stale.remove();
    for (const block of blocks.slice(kept)) this.element.append(render(block) ?? "");
    this.#sources = blocks.map((block) => block.raw);
  }
}

/** @param {string} text @returns {Token[]} */
function blocksOf(text) {
  const verbatim = [{ type: "html", block: true, raw: text }];
  if (text.length > MAX_CHARACTERS) return verbatim;
  try {
    return lex(text);
  } catch {
    // Thousands of nested quotes overflow the lexer's stack.
    return verbatim;
  }
}

/** @param {Token[]} [tokens] @returns {Child[]} */
function renderAll(tokens = []) {
  return tokens.map(render);
}

/** @param {Token} anyToken @returns {Node | string | null} */
function render(anyToken) {
  const token = /** @type {MarkedToken} */ (anyToken);
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return h("p", { dir: "auto" }, renderAll(token.tokens));
    case "heading":
      // The page's own title is the only h1.
      return h(/** @type {"h2"} */ (`h${Math.min(token.depth + 1, 6)}`), {}, renderAll(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return h(token.type, {}, renderAll(token.tokens));
    case "hr":
    case "br":
      return h(token.type);
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.ordered && token.start }, renderAll(token.items));
    case "list_item":
      return h("li", { class: token.task && "task" }, renderAll(token.tokens));
    case "checkbox":
      return h("input", { type: "checkbox", disabled: true, checked: token.checked });
    case "code":
      return codeBlock(token);
    case "codespan":
      return h("code", {}, token.text);
    case "table":
      return tableOf(token);
    case "link":
      return link(token.href, renderAll(token.tokens));
    case "image":
      return link(token.href, [token.text || token.href]);
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? h("span", {}, renderAll(token.tokens)) : decodeEntities(token.text);
    case "html":
      // The one way to break a line in a table's cell.
      if (/^<br\s*\/?>$/i.test(token.raw)) return h("br");
      return token.block ? h("p", { class: "verbatim" }, token.raw.trimEnd()) : token.raw;
  }
}

/** The browser knows the names, and the pattern lets nothing but a name reach its parser. @param {string} text */
function decodeEntities(text) {
  return text.replace(
    /&[a-z][a-z\d]{1,31};/gi,
    (name) => new DOMParser().parseFromString(name, "text/html").body.textContent,
  );
}

/** @param {string} href @param {Child[]} label */
function link(href, label) {
  if (!LIVE_LINK.test(href)) return h("span", {}, label);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** @param {Tokens.Code} token */
function codeBlock(token) {
  const caption = h("figcaption", {}, token.lang && h("span", {}, token.lang), copyButton("Copy code", token.text));
  return h("figure", { class: "code" }, caption, h("pre", {}, h("code", {}, token.text)));
}

/** @param {Tokens.Table} token */
function tableOf(token) {
  /** @param {Tokens.TableCell[]} cells */
  const row = (cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h(cell.header ? "th" : "td", { class: cell.align }, renderAll(cell.tokens))),
    );
  return h(
    "div",
    { class: "table-scroll" },
    h("table", {}, h("thead", {}, row(token.header)), h("tbody", {}, token.rows.map(row))),
  );
}
