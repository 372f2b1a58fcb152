// Divides Markdown that is still being written into what is settled and a short tail, so that a fragment costs the
// same at the end of a long reply as at its start.

/** @import { Token } from "../vendor/marked.js" */
import { lex } from "./markdown-lexer.js";

/** A longer block is cut, and shown in pieces until the whole text is there. */
const MAX_TAIL = 2000;
/** Up to here, a line may yet turn out to belong to the block before it, as `2` does when `.` follows. */
const UNDECIDED = /^.{0,12}$/;

/**
 * `settled` will not change. `open` are the blocks of `tail`. `isCut` says that the first of those goes on from the
 * last of `settled`.
 * @param {string} source With no carriage returns, which the lexer would not count.
 * @returns {{settled: Token[], open: Token[], tail: string, isCut: boolean}}
 */
export function divide(source) {
  const blocks = lex(source);
  /** @param {number} end */
  const lastBefore = (end) => blocks.findLastIndex((block, index) => index < end && block.type !== "space");
  const startOf = (/** @type {number} */ index) => blocks.slice(0, index).reduce((sum, { raw }) => sum + raw.length, 0);
  const last = Math.max(0, lastBefore(blocks.length));
  const start = startOf(last);
  if (source.length - start > MAX_TAIL) {
    const at = start + cutPoint(blocks[last]);
    const tail = opening(blocks[last]) + source.slice(at);
    return { settled: lex(source.slice(0, at)), open: lex(tail), tail, isCut: true };
  }
  const first = UNDECIDED.test(source.slice(start)) ? Math.max(0, lastBefore(last)) : last;
  const tail = source.slice(startOf(first));
  return { settled: blocks.slice(0, first), open: blocks.slice(first), tail, isCut: false };
}

/** Near a block's end: before its last item, line or word. @param {Token} block */
function cutPoint(block) {
  const raw = block.raw.trimEnd();
  const lastItem = block.type === "list" ? raw.lastIndexOf(block.items.at(-1).raw.trimEnd()) : 0;
  const points = [lastItem, raw.lastIndexOf("\n") + 1, raw.lastIndexOf(" ") + 1];
  return points.find((point) => point > 0 && point > raw.length - MAX_TAIL / 2) ?? block.raw.length;
}

/** What the rest of a block needs before it to be of the same kind: a fence, or a table's head. @param {Token} block */
function opening(block) {
  const pattern = { code: /^ {0,3}(```|~~~).*\n/, table: /^.*\n.*\n/ }[block.type];
  return pattern?.exec(block.raw.slice(0, MAX_TAIL / 2))?.[0] ?? "";
}
