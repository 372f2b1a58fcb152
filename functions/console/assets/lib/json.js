// JSON whose numbers keep their digits. JavaScript's own would round a long id, and drop the zero of 1.50.

/** Too many digits for every such integer to be a JavaScript number. */
const LONG_INTEGER = /^-?\d{16,}$/;

/** A number as it was written. */
export class Numeral {
  /** @param {string} text */
  constructor(text) {
    this.toString = () => text;
    this.toJSON = () => /** @type {any} */ (JSON).rawJSON(text);
  }
}

/** Parses with each number that `keeps` picks as a Numeral, where the browser tells its source. @param {string} text @param {(source: string) => boolean} keeps */
export function parseKeeping(text, keeps) {
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const revive = (_, value, context) =>
    typeof value === "number" && context && keeps(context.source) ? new Numeral(context.source) : value;
  return JSON.parse(text, revive);
}

/** `JSON.parse`, but an integer that it would round is shown and sent on as it came. @param {string} text */
export function parseJson(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  return parseKeeping(text, (source) => LONG_INTEGER.test(source) && !Number.isSafeInteger(Number(source)));
}
