// One schedule: when it runs, what it sends, and its runs.

/** @import { Schedule } from "../../api/types.js" */
/** @import { Context, View } from "../view.js" */
import { api } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { deleteResource } from "../../api/other-tabs.js";
import { newKey } from "../../api/send.js";
import { address } from "../../lib/address.js";
import { copyButton } from "../../lib/copy.js";
import { confirmDelete } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { keepFocus } from "../../lib/focus.js";
import { guard, whileBusy } from "../../lib/guard.js";
import { icon, iconButton } from "../../lib/icons.js";
import { backLink, badge, page, section, textButton } from "../project/parts.js";
import { facts, longText, pathOf } from "./parts.js";
import { runList } from "./runs.js";
import { editSchedule } from "./schedule-dialogs.js";
import { DELETING_A_SCHEDULE, canSchedule, nameOf, setPaused, targets } from "./schedule-parts.js";
import { describeNext, describeTimes } from "./times.js";

/** @param {Context} context @param {string} id @returns {Promise<View>} */
export async function scheduleView({ signal, setHeader, sessions }, id) {
  const path = pathOf("schedules", id);
  /** @type {Schedule} */
  let schedule = await api("GET", path, { signal });
  const summary = h("div");
  let target = targets(signal);
  const runs = runList(() => schedule, signal);
  /** It lasts until a run is confirmed, so pressing again after a lost reply does not run it twice. @type {string | null} */
  let runKey = null;

  const pause = textButton("pause", "Pause", () =>
    whileBusy(pause, async () => {
      show(await setPaused(schedule, !schedule.paused));
      guard(pause);
    }),
  );
  const edit = textButton("rename", "Edit", () => editSchedule(schedule, show));
  const run = textButton("play", "Run now", () => whileBusy(run, runNow));
  const actions = [
    copyButton("Copy the schedule's id", id),
    ...(can("schedules:write") ? [iconButton("trash", "Delete schedule", remove)] : []),
  ];

  async function runNow() {
    runKey ??= newKey();
    runs.put(await api("POST", `${path}/runs`, { headers: { "Idempotency-Key": runKey } }));
    runKey = null;
    sessions.showNewest();
  }

  async function refresh() {
    runs.refresh();
    target = targets(signal);
    show(await api("GET", path, { signal }));
  }

  function remove() {
    const submit = () => deleteResource("schedules", id);
    confirmDelete("Delete schedule?", DELETING_A_SCHEDULE, submit, () => location.replace(address("schedules")));
  }

  /** @param {Schedule} latest */
  function show(latest) {
    schedule = latest;
    const { paused, next_run_at, timezone, user } = schedule;
    setHeader(nameOf(schedule), ...actions);
    pause.replaceChildren(icon(paused ? "play" : "pause"), paused ? "Resume" : "Pause");
    const drawn = facts({
      Repeats: describeTimes(schedule),
      "Next run": next_run_at ? describeNext({ next_run_at, timezone }) : badge("Paused", "warn"),
      "Sends to": target(schedule),
      User: user && h("a", { href: address("users", user) }, h("bdi", {}, user)),
      Message: longText("Message", schedule.content),
    });
    keepFocus(summary, () => summary.replaceChildren(drawn));
  }

  show(schedule);
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  return page(
    backLink(address("schedules"), "Schedules"),
    section("Schedule", canSchedule() ? [pause, edit] : [], summary),
    section("Runs", [iconButton("retry", "Refresh", refresh), canSchedule() && run], runs.element),
  );
}
