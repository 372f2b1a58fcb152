// A schedule's times in plain words, and the common ones as choices in place of a cron expression.

/**
 * @typedef {object} Pattern
 * @property {"minutes" | "hourly" | "daily" | "weekdays" | "weekly" | "monthly"} repeat
 * @property {number} [every] In minutes.
 * @property {number} [minute]
 * @property {number} [hour]
 * @property {number} [weekday] From 0, which is Sunday.
 * @property {number} [day] Of the month.
 */

export const WEEKDAYS = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/** In minutes. Any other step starts again on the hour, so its runs are not evenly spaced. */
export const STEPS = [1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30];

/** @type {Record<string, string | undefined>} */
const NICKNAMES = { "@HOURLY": "0 * * * *", "@DAILY": "0 0 * * *", "@WEEKLY": "0 0 * * 0", "@MONTHLY": "0 0 1 * *" };
const UNITS = /** @type {const} */ ([
  ["day", 86_400_000, 2],
  ["hour", 3_600_000, 2],
  ["minute", 60_000, 1],
]);
const relative = new Intl.RelativeTimeFormat("en");

/** Null for an expression that is none of the common kinds. @param {string} cron @returns {Pattern | null} */
export function patternOf(cron) {
  const written = cron.trim().toUpperCase().split(/\s+/).join(" ");
  const plain = (NICKNAMES[written] ?? written).replace(/[A-Z]{3}(?=\S*$)/g, (name) =>
    String(WEEKDAYS.findIndex((weekday) => weekday.toUpperCase().startsWith(name))),
  );
  const step = /^\*(?:\/(\d+))? \* \* \* \*$/.exec(plain);
  const every = Number(step?.[1] ?? 1);
  if (step) return STEPS.includes(every) ? { repeat: "minutes", every } : null;
  const [, minutes, hours, day, weekday] = /^(\d+) (\d+|\*) (\d+|\*) \* ([0-7]|1-5|\*)$/.exec(plain) ?? [];
  if (!minutes) return null;
  const [minute, hour] = [Number(minutes), Number(hours)];
  if (hours === "*") return day === "*" && weekday === "*" ? { repeat: "hourly", minute } : null;
  if (day !== "*") return weekday === "*" ? { repeat: "monthly", minute, hour, day: Number(day) } : null;
  if (weekday === "*") return { repeat: "daily", minute, hour };
  if (weekday === "1-5") return { repeat: "weekdays", minute, hour };
  return { repeat: "weekly", minute, hour, weekday: Number(weekday) % 7 };
}

/** @param {Pattern} pattern */
export function cronOf({ repeat, every, minute, hour, weekday, day }) {
  return {
    minutes: `${every === 1 ? "*" : `*/${every}`} * * * *`,
    hourly: `${minute} * * * *`,
    daily: `${minute} ${hour} * * *`,
    weekdays: `${minute} ${hour} * * 1-5`,
    weekly: `${minute} ${hour} * * ${weekday}`,
    monthly: `${minute} ${hour} ${day} * *`,
  }[repeat];
}

/** Such as 09:05. @param {{hour?: number, minute?: number}} pattern */
export function timeOfDay({ hour = 0, minute = 0 }) {
  return [hour, minute].map((part) => String(part).padStart(2, "0")).join(":");
}

/** @param {{cron: string, timezone: string}} schedule */
export function describeTimes({ cron, timezone }) {
  const pattern = patternOf(cron);
  if (!pattern) return `At the times of “${cron}” (${timezone})`;
  const { repeat, every, minute, weekday = 0, day } = pattern;
  const time = timeOfDay(pattern);
  const words = {
    minutes: every === 1 ? "Every minute" : `Every ${every} minutes`,
    hourly: minute ? `Every hour at ${minute} past` : "Every hour, on the hour",
    daily: `Every day at ${time}`,
    weekdays: `Monday to Friday at ${time}`,
    weekly: `Every ${WEEKDAYS[weekday]} at ${time}`,
    monthly: `Day ${day} of each month at ${time}`,
  }[repeat];
  return `${words} (${timezone})`;
}

/** @param {string} time @param {string} timeZone @returns {string} */
export function inZone(time, timeZone) {
  const date = new Date(time);
  try {
    const day = date.toLocaleDateString("en", { timeZone, dateStyle: "full" });
    return `${day} at ${date.toLocaleTimeString("en", { timeZone, timeStyle: "short", hourCycle: "h23" })} (${timeZone})`;
  } catch (error) {
    // The server may know a zone that this browser does not.
    if (timeZone === "UTC") throw error;
    return inZone(time, "UTC");
  }
}

/** @param {{next_run_at: string, timezone: string}} schedule */
export function describeNext({ next_run_at: next, timezone }) {
  const ahead = Date.parse(next) - Date.now();
  const unit = UNITS.find(([, length, least]) => ahead >= least * length);
  const soon = ahead > 0 ? "in under a minute" : "which is due now";
  return `${inZone(next, timezone)}, ${unit ? relative.format(Math.round(ahead / unit[1]), unit[0]) : soon}`;
}
