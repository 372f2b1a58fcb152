// Markdown's tokens as DOM nodes. Raw HTML stays text, images become links, and only web and mail links are live.

/** @import { MarkedToken, Token, Tokens } from "../vendor/marked.js" */
/** @import { Child } from "./dom.js" */
import { copyButton } from "./copy.js";
import { h } from "./dom.js";

const LIVE_LINK = /^(https?:\/\/|mailto:)/i;
const ENTITY = /&(#\d{1,7}|#x[\da-f]{1,6}|[a-z][a-z\d]{1,31});/gi;
/** A cell with more text than this holds a sentence, and is given the room for one. */
const SHORT_CELL_CHARACTERS = 12;

/** @param {Token[]} [tokens] */
export function renderAll(tokens = []) {
  return tokens.flatMap((token) => render(token) ?? []);
}

/** @param {Token} anyToken @returns {Node | string | null} */
function render(anyToken) {
  const token = /** @type {MarkedToken} */ (anyToken);
  switch (token.type) {
    case "space":
      return null;
    case "def":
      return h("p", {}, link(token.href, [token.raw.trim()]));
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
      return listOf(token);
    case "list_item":
      return itemOf(token);
    case "checkbox":
      return h("input", { type: "checkbox", disabled: true, checked: token.checked, "aria-label": "Done" });
    case "code":
      return codeBlock(token.text, token.lang);
    case "codespan":
      return h("code", {}, token.text);
    case "table":
      return tableOf(token);
    case "link":
      return link(token.href, renderAll(token.tokens), token.text);
    case "image":
      return link(token.href, [token.text || token.href], token.text || token.href);
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? h("span", {}, renderAll(token.tokens)) : decodeEntities(token.text);
    case "html":
      return token.block ? h("p", { class: "verbatim" }, token.raw.trimEnd()) : token.raw;
  }
}

/** The browser knows the names, and the pattern lets nothing but a name reach its parser. @param {string} text */
function decodeEntities(text) {
  return text.replace(ENTITY, (name) => {
    const decoded = new DOMParser().parseFromString(`<body>${name}`, "text/html").body.textContent;
    // It also decodes the start of a name that it does not know, and makes `®ion;` of `&region;`.
    return /.;$/.test(decoded) ? name : decoded;
  });
}

/** @param {string} target @param {Child[]} label @param {string} [labelSource] */
function link(target, label, labelSource) {
  const href = decodeEntities(target);
  if (LIVE_LINK.test(href)) return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
  return h("span", {}, h("span", {}, label), href && target !== labelSource && ` (${href})`);
}

/** Items keep the numbers that they were given, unless all have the same. @param {Tokens.List} list */
function listOf(list) {
  if (!list.ordered) return h("ul", { class: /^ *\+/.test(list.raw) && "plus" }, renderAll(list.items));
  const numbers = list.items.map((item) => parseInt(item.raw));
  const isNumbered = numbers.some((number) => number !== 1);
  const items = list.items.map((item, index) => itemOf(item, isNumbered && numbers[index]));
  return h("ol", { start: list.start }, items);
}

/** @param {Tokens.ListItem} item @param {number | false} [value] */
function itemOf(item, value) {
  return h("li", { class: item.task && "task", value }, renderAll(item.tokens));
}

/** @param {string} text @param {string} [language] */
export function codeBlock(text, language) {
  // Read from the page, where the block may have grown since.
  /** @type {HTMLElement} */
  const copy = copyButton("Copy code", () => copy.closest("figure")?.querySelector("code")?.textContent ?? text);
  const caption = h("figcaption", {}, language && h("span", {}, language), copy);
  return h("figure", { class: "code" }, caption, h("pre", { tabindex: 0 }, h("code", {}, text)));
}

/** @param {Tokens.TableCell} cell */
function cellOf({ header, align, text, tokens }) {
  // The one way to break a line in a cell.
  const content = tokens.map((token) => (/^<br\s*\/?>$/i.test(token.raw) ? h("br") : render(token)));
  const classes = [align, text.length > SHORT_CELL_CHARACTERS && "sentence"].filter(Boolean).join(" ");
  return h(header ? "th" : "td", { class: classes || null }, content);
}

/** @param {Tokens.Table} table */
function tableOf({ header, rows }) {
  const row = (/** @type {Tokens.TableCell[]} */ cells) => h("tr", {}, cells.map(cellOf));
  return h(
    "div",
    { class: "table-scroll", tabindex: 0 },
    h("table", {}, h("thead", {}, row(header)), h("tbody", {}, rows.map(row))),
  );
}
