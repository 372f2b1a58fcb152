// The project's schedules.

/** @import { Schedule } from "../../api/types.js" */
/** @import { List } from "../project/resource-page.js" */
/** @import { Context, View } from "../view.js" */
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { guard } from "../../lib/guard.js";
import { badge } from "../project/parts.js";
import { resourcePage } from "../project/resource-page.js";
import { newSchedule } from "./schedule-dialogs.js";
import { DELETING_A_SCHEDULE, canSchedule, nameOf, setPaused, targets } from "./schedule-parts.js";
import { describeNext, describeTimes } from "./times.js";

/** @param {Schedule} schedule @param {List<Schedule>} list */
async function togglePause(schedule, list) {
  list.put(await setPaused(schedule, !schedule.paused));
  // The button comes back under the opposite name, so the list does not know it for the same one.
  const row = list.element.querySelector(`a[href="${address("schedules", schedule.id)}"]`)?.closest("li");
  const button = row?.querySelector("button");
  if (button && document.activeElement === list.element) guard(button).focus();
}

/** With `?agent=` or `?session=`, it begins a new one for that. @param {Context} context @returns {View} */
export function schedulesView(context) {
  const target = targets(context.signal);
  const view = resourcePage(context, {
    title: "Schedules",
    about: "A schedule sends a message at set times, to a new session of an agent or to a session that you choose.",
    add: can("sessions:write")
      ? { label: "New schedule", scope: "schedules:write", open: (list) => newSchedule(list, new URLSearchParams()) }
      : undefined,
    path: "schedules",
    icon: "calendar",
    empty: "No schedules yet.",
    row(/** @type {Schedule} */ schedule, list) {
      const { paused, next_run_at, timezone } = schedule;
      const run = () => togglePause(schedule, list);
      return {
        name: nameOf(schedule),
        href: address("schedules", schedule.id),
        badges: [paused && badge("Paused", "warn")],
        details: [h("p", {}, describeTimes(schedule))],
        meta: [target(schedule), next_run_at && `Next on ${describeNext({ next_run_at, timezone })}`],
        actions: canSchedule() ? [{ icon: paused ? "play" : "pause", label: paused ? "Resume" : "Pause", run }] : [],
        remove: { scope: "schedules:write", consequence: DELETING_A_SCHEDULE },
      };
    },
  });

  function begin() {
    if (!context.query.has("agent") && !context.query.has("session")) return;
    // Coming back to this page must not begin another.
    history.replaceState(null, "", address("schedules"));
    if (canSchedule()) newSchedule(view.list, context.query);
  }

  return { element: view.element, focus: begin };
}
