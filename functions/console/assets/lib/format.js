// Numbers, sizes and times as people read them.

const exact = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const clock = new Intl.DateTimeFormat("en", { timeStyle: "short" });
const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const full = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

export const count = exact.format;
export const shortCount = short.format;

/** Dollars, with enough digits to tell small amounts apart. @param {number} usd */
export function cost(usd) {
  if (usd > 0 && usd < 0.0001) return "< $0.0001";
  const maximumFractionDigits = usd < 1 ? 4 : 2;
  return usd.toLocaleString("en", { style: "currency", currency: "USD", maximumFractionDigits });
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)} ms`;
  if (milliseconds < 60_000) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

/** @param {string} time */
export function dateTime(time) {
  return full.format(new Date(time));
}

/** The hour for today, the day for anything older. @param {string} time */
export function recent(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? clock : day).format(date);
}

/** @param {{title: string | null}} session */
export function titleOf(session) {
  return session.title || "Untitled session";
}
