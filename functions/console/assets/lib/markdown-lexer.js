// Markdown's tokens, read so that ordinary text keeps all its characters, with allowances for Chinese, which puts no
// spaces around its punctuation.

/** @import { Token, Tokens } from "../vendor/marked.js" */
import { Marked, Tokenizer } from "../vendor/marked.js";

const WIDE_PUNCTUATION = /[\u3001-\u303f\uff01-\uff0f\uff1a-\uff20“”]/;
const BOLD = /^\*\*([^\s*](?:[^*\n]*[^\s*])?)\*\*/;
const LONG_WORD = /^[\w*~.+/=-]{256}/;
const CELL_BORDER = /(?<!\\)\|/g;
/** How much of the text before a mark `LITERALS` look at. */
const CONTEXT_CHARACTERS = 100;

/**
 * Marks that CommonMark would swallow, though here they are part of what is said. A mark left on show does less harm
 * than a number that has changed.
 * @type {{mark: RegExp, after?: RegExp}[]}
 */
const LITERALS = [
  // 3~5 days, 3~~5 days
  { mark: /^~(?!~)/ },
  { mark: /^~+(?=\d)/, after: /\d$/ },
  // 2*3*4, 長*寬*高, (a+b)*c, src/*.py
  { mark: /^\*(?!\*)/, after: /[\p{L}\p{N})\]/.]$/u },
  // *.py and src/*, count(*), *args and 2*3
  { mark: /^\*(?=[./),]|[^*]+\*[a-z\d])/i },
  // 2**8, **/*.js, src/**/lib, 138****5678
  { mark: /^\*{2,}(?=[ -~])/, after: /[a-z\d)\]]$/i },
  { mark: /^\*\*(?=\/\*)|^\*{4,}/ },
  { mark: /^\*\*(?=[/.])/, after: /\/$/ },
  // __init__, _config_.yml, ^_^
  { mark: /^__\w{1,64}__|^_\w{1,64}_(?=\.\w)/ },
  { mark: /^_+/, after: /[\^\-/\\.>@=;]$/ },
  // C:\_build\*.txt, \\server\share, \d+\.\d+, \(x\), and a command that goes on in the next line
  { mark: /^\\[*_#$~]?/, after: /(\b[a-z]:|\\[\w.-]+)$/i },
  { mark: /^\\(\\|(?![*_`|~#<>$]|\. ))/ },
  // handlers[name](event)
  { mark: /^\[(?=[^[\]]*\]\((?!https?:|mailto:))/, after: /[\w\])]$/ },
];

/** A tokenizer is given only what is left of a text. This has all of it, by its tokens. @type {WeakMap<Token[], string>} */
const wholeTexts = new WeakMap();

/** @param {string} source @param {Token[]} earlier */
function literal(source, earlier) {
  const whole = wholeTexts.get(earlier) ?? source;
  wholeTexts.set(earlier, whole);
  const before = whole.slice(-source.length - CONTEXT_CHARACTERS, -source.length);
  for (const { mark, after } of LITERALS) {
    const raw = mark.exec(source)?.[0];
    if (raw && (after?.test(before) ?? true)) return { type: "text", raw, text: raw };
  }
}

/** A row with more cells than its table has columns would lose the last ones. @param {string} row @param {number} columns */
function fitRow(row, columns) {
  const cells = row.trim().replace(/^\||(?<!\\)\|$/g, "");
  if (cells.split(CELL_BORDER).length <= columns) return row;
  let borders = 0;
  const fitted = cells
    .replace(/`[^`]+`/g, (code) => code.replace(CELL_BORDER, "\\|"))
    .replace(CELL_BORDER, () => (++borders < columns ? "|" : "\\|"));
  return `|${fitted} |`;
}

const marked = new Marked({
  breaks: true,
  extensions: [{ name: "literal", level: "inline", tokenizer: literal }],
  tokenizer: {
    // CommonMark leaves the asterisks of `**結論：**內容` as they are.
    emStrong(source) {
      const [raw, text] = BOLD.exec(source) ?? [];
      if (!raw || !WIDE_PUNCTUATION.test(text[0] + text.at(-1))) return false;
      return { type: "strong", raw, text, tokens: this.lexer.inlineTokens(text) };
    },
    // A bare address would run on through `，` to the next space.
    url(source) {
      if (LONG_WORD.test(source)) return undefined;
      const link = Tokenizer.prototype.url.call(this, source);
      const end = link?.raw.search(WIDE_PUNCTUATION) ?? -1;
      return end < 0 ? link : Tokenizer.prototype.url.call(this, source.slice(0, end));
    },
    // At each mark in an endless word, all the rest of it would be searched for an email address's `@`.
    inlineText(source) {
      const [start] = LONG_WORD.exec(source) ?? [];
      return start ? Tokenizer.prototype.inlineText.call(this, start) : false;
    },
    // `>5 days` and `>= 3` compare.
    blockquote: (source) => (/^ *>[\d=]/.test(source) ? undefined : false),
    // One `=` or `-` on a line of its own underlines nothing.
    lheading(source) {
      const heading = Tokenizer.prototype.lheading.call(this, source);
      return heading && /[=-]{3}\s*$/.test(heading.raw) ? heading : undefined;
    },
    // `[Note]: important` defines no link, and a label's second definition would be dropped.
    def(source) {
      const definition = Tokenizer.prototype.def.call(this, source);
      const isNew = definition && !this.lexer.tokens.links[definition.tag];
      return isNew && /^https?:/i.test(definition.href) ? definition : undefined;
    },
    table(source) {
      const table = Tokenizer.prototype.table.call(this, source);
      if (!table) return undefined;
      const fitted = table.raw.replace(/.+/g, (row) => fitRow(row, table.header.length));
      if (fitted === table.raw) return table;
      return { ...(Tokenizer.prototype.table.call(this, fitted) ?? table), raw: table.raw };
    },
  },
});

/** @param {string} text @returns {Token[]} */
export function lex(text) {
  try {
    return marked.lexer(text);
  } catch {
    // Thousands of nested quotes overflow the lexer's stack.
    return [verbatim(text)];
  }
}

/** A block that is shown as it is written. @param {string} text @returns {Tokens.HTML} */
export function verbatim(text) {
  return { type: "html", block: true, pre: false, raw: text, text };
}
