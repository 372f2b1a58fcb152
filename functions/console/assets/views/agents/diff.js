// What changed between two texts: by line, and by word within the lines that were rewritten.

import { h } from "../../lib/dom.js";

/** @typedef {{kind: "same" | "removed" | "added", tokens: string[]}} Stretch */

/** Past this, all that lies between a common start and a common end counts as replaced. */
const MOST_COMPARISONS = 4_000_000;
const CONTEXT_LINES = 2;
const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });

/** @param {string[]} before @param {string[]} after @returns {Stretch[]} */
function stretches(before, after) {
  /** @type {Stretch[]} */
  const found = [];
  /** @param {Stretch["kind"]} kind @param {string} token */
  function add(kind, token) {
    const last = found.at(-1);
    if (last?.kind === kind) last.tokens.push(token);
    else found.push({ kind, tokens: [token] });
  }

  const shortest = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === after[head]) add("same", before[head++]);
  while (head + tail < shortest && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  const [old, fresh] = [before, after].map((tokens) => tokens.slice(head, tokens.length - tail));

  let [i, j] = [0, 0];
  if (old.length * fresh.length <= MOST_COMPARISONS) {
    const common = commonLengths(old, fresh);
    while (i < old.length && j < fresh.length) {
      if (old[i] === fresh[j]) {
        add("same", old[i++]);
        j++;
      } else if (common[i + 1][j] >= common[i][j + 1]) add("removed", old[i++]);
      else add("added", fresh[j++]);
    }
  }
  for (const token of old.slice(i)) add("removed", token);
  for (const token of fresh.slice(j)) add("added", token);
  for (const token of before.slice(before.length - tail)) add("same", token);
  return found;
}

/** At [i][j], the length of the longest sequence that both have from there on. @param {string[]} a @param {string[]} b */
function commonLengths(a, b) {
  const lengths = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--) {
    for (let j = b.length - 1; j >= 0; j--) {
      lengths[i][j] = a[i] === b[j] ? lengths[i + 1][j + 1] + 1 : Math.max(lengths[i + 1][j], lengths[i][j + 1]);
    }
  }
  return lengths;
}

/** @param {Stretch["kind"]} kind @param {(Node | string)[]} content */
function block(kind, content) {
  if (kind === "same") return h("div", {}, content);
  const said = h("span", { class: "visually-hidden" }, kind === "added" ? "Added: " : "Removed: ");
  return h("div", { class: kind }, said, h(kind === "added" ? "ins" : "del", {}, content));
}

/** @param {Stretch} removed @param {Stretch} added */
function rewritten(removed, added) {
  /** @param {Stretch} lines */
  const words = ({ tokens }) => Array.from(segmenter.segment(tokens.join("\n")), ({ segment }) => segment);
  const parts = stretches(words(removed), words(added));
  return [removed, added].map((side) => {
    const own = parts.filter(({ kind }) => kind === "same" || kind === side.kind);
    return block(
      side.kind,
      own.map(({ kind, tokens }) => (kind === "same" ? tokens.join("") : h("mark", {}, tokens.join("")))),
    );
  });
}

/** @param {string[]} lines @param {boolean} isFirst @param {boolean} isLast */
function unchanged(lines, isFirst, isLast) {
  const [from, to] = [isFirst ? 0 : CONTEXT_LINES, lines.length - (isLast ? 0 : CONTEXT_LINES)];
  /** @param {string[]} some */
  const shown = (some) => some.length > 0 && block("same", [some.join("\n")]);
  if (to - from < 2) return [shown(lines)];
  const gap = h("div", { class: "gap" }, `${to - from} unchanged lines`);
  return [shown(lines.slice(0, from)), gap, shown(lines.slice(to))];
}

/** @param {string} before @param {string} after */
export function diff(before, after) {
  const [old, fresh] = [before, after].map((text) => (text ? text.split("\n") : []));
  const parts = stretches(old, fresh);
  const blocks = parts.flatMap((part, index) => {
    const [previous, next] = [parts[index - 1], parts[index + 1]];
    if (part.kind === "same") return unchanged(part.tokens, !previous, !next);
    if (part.kind === "removed" && next?.kind === "added") return rewritten(part, next);
    if (part.kind === "added" && previous?.kind === "removed") return [];
    return [block(part.kind, [part.tokens.join("\n")])];
  });
  return h("div", { class: "diff" }, blocks);
}
