// The part of a schedule's form that says when it runs.

/** @import { Pattern } from "./times.js" */
import { h } from "../../lib/dom.js";
import { field } from "../../lib/forms.js";
import { select } from "./parts.js";
import { STEPS, WEEKDAYS, cronOf, patternOf, timeOfDay } from "./times.js";

/** Each way to repeat, and the inputs that it needs. */
const REPEATS = {
  minutes: { label: "Every few minutes", needs: ["every"] },
  hourly: { label: "Every hour", needs: ["minute"] },
  daily: { label: "Every day", needs: ["time"] },
  weekdays: { label: "Monday to Friday", needs: ["time"] },
  weekly: { label: "Every week", needs: ["weekday", "time"] },
  monthly: { label: "Every month", needs: ["day", "time"] },
  custom: { label: "By a cron expression", needs: ["cron"] },
};

/** @param {{cron: string, timezone: string}} initial */
export function timesField(initial) {
  const pattern = patternOf(initial.cron);
  const repeat = select(
    pattern?.repeat ?? "custom",
    Object.entries(REPEATS).map(([kind, { label }]) => [kind, label]),
  );
  const inputs = {
    every: select(
      pattern?.every ?? 15,
      STEPS.map((step) => [step, String(step)]),
    ),
    minute: h("input", { type: "number", min: 0, max: 59, required: true, value: pattern?.minute ?? 0 }),
    weekday: select(pattern?.weekday ?? 1, [...WEEKDAYS.entries()]),
    day: h("input", { type: "number", min: 1, max: 31, required: true, value: pattern?.day ?? 1 }),
    time: h("input", { type: "time", required: true, value: timeOfDay({ hour: 9, ...pattern }) }),
    cron: h("input", {
      class: "mono",
      required: true,
      value: initial.cron,
      spellcheck: "false",
      autocapitalize: "none",
    }),
  };
  const fields = {
    every: field("Minutes between runs", inputs.every),
    minute: field("Minutes past the hour", inputs.minute),
    weekday: field("Day of the week", inputs.weekday),
    day: field("Day of the month", inputs.day, "Months without it are skipped."),
    time: field("Time of day", inputs.time),
    cron: field("Cron expression", inputs.cron, "Minute, hour, day of the month, month, day of the week."),
  };
  const zone = h("input", { list: "time-zones", required: true, value: initial.timezone, spellcheck: "false" });
  const zones = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])].map((value) => h("option", { value }));

  /** @param {string} kind */
  function expression(kind) {
    // NFKC lets the full-width digits and stars of a Chinese input method pass.
    if (kind === "custom") return inputs.cron.value.normalize("NFKC").trim();
    const [hour, minute] = inputs.time.value.split(":").map(Number);
    return cronOf({
      repeat: /** @type {Pattern["repeat"]} */ (kind),
      every: Number(inputs.every.value),
      weekday: Number(inputs.weekday.value),
      day: Number(inputs.day.value),
      minute: kind === "hourly" ? Number(inputs.minute.value) : minute,
      hour,
    });
  }

  let shown = repeat.value;
  function show() {
    // The expression starts as what had been chosen, unless the user has one of their own there.
    if (repeat.value === "custom" && shown !== "custom" && patternOf(inputs.cron.value) && inputs.time.value) {
      inputs.cron.value = expression(shown);
    }
    shown = repeat.value;
    const { needs } = REPEATS[/** @type {keyof typeof REPEATS} */ (shown)];
    for (const name of /** @type {(keyof typeof inputs)[]} */ (Object.keys(inputs))) {
      fields[name].hidden = inputs[name].disabled = !needs.includes(name);
    }
  }

  repeat.addEventListener("change", show);
  show();
  const untouched = expression(shown);
  return {
    elements: [
      h("div", { class: "side-by-side" }, field("Repeat", repeat), Object.values(fields)),
      field("Time zone", zone),
      h("datalist", { id: "time-zones" }, zones),
    ],
    /** Times that were not changed stay as they were written, such as `@daily`. */
    value: () => ({
      cron: expression(shown) === untouched ? initial.cron : expression(shown),
      timezone: zone.value.trim(),
    }),
  };
}
