// Creating a schedule, and changing one.

/** @import { Agent, Page, Schedule, Session } from "../../api/types.js" */
/** @import { List } from "../project/resource-page.js" */
import { api, listAll } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { titleOf } from "../../lib/format.js";
import { choice, field } from "../../lib/forms.js";
import { region } from "../../lib/load.js";
import { created } from "../project/resource-page.js";
import { longText, opening, pathOf } from "./parts.js";
import { timesField } from "./times-field.js";
import { describeTimes } from "./times.js";

const SESSIONS_OFFERED = 30;

/** @param {string} content */
function messageBox(content) {
  const box = h("textarea", { class: "prose", rows: 3, required: true, autofocus: true });
  box.value = content;
  return box;
}

/** The latest sessions, and the one that was asked for. @param {string | null} id @param {AbortSignal} signal */
async function sessionsToOffer(id, signal) {
  if (!can("sessions:read")) return [];
  /** @type {[Page<Session>, Session | null]} */
  const [{ items }, asked] = await Promise.all([
    api("GET", "sessions", { query: { order: "updated", limit: SESSIONS_OFFERED }, signal }),
    id ? api("GET", pathOf("sessions", id), { signal }) : null,
  ]);
  return asked && !items.some((session) => session.id === id) ? [asked, ...items] : items;
}

/** Where the message goes. @param {URLSearchParams} wanted May name an `agent` or a `session`. */
function targetField(wanted) {
  const menu = h("select", { required: true });
  const user = h("input", { autocapitalize: "none" });
  const userField = field(
    "User",
    user,
    "Optional, unless the agent has memory. Your own id for whoever the sessions belong to.",
  );
  const isSession = () => menu.value.startsWith("ses_");
  const show = () => (userField.hidden = isSession());
  menu.addEventListener("change", show);

  /** @param {string} label @param {string[][]} options */
  function group(label, options) {
    const drawn = options.map(([value, name]) => h("option", { value }, opening(name, 80)));
    return drawn.length ? [h("optgroup", { label }, drawn)] : [];
  }

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {[Agent[], Session[]]} */
    const [agents, sessions] = await Promise.all([
      can("agents:read") ? listAll("agents", { signal }) : [],
      sessionsToOffer(wanted.get("session"), signal),
    ]);
    menu.replaceChildren(
      h("option", { value: "" }, agents.length + sessions.length ? "Choose…" : "Create an agent or a session first"),
      ...group(
        "A new session of an agent",
        agents.map((agent) => [agent.id, agent.name]),
      ),
      ...group(
        "An existing session",
        sessions.map((session) => [session.id, titleOf(session)]),
      ),
    );
    menu.value = wanted.get("session") ?? wanted.get("agent") ?? "";
    show();
    return [field("Send to", menu), userField];
  }

  function value() {
    if (!menu.value) throw new Error("Choose where the message goes.");
    return isSession() ? { session_id: menu.value } : { agent_id: menu.value, user: user.value.trim() || null };
  }

  return { load, value };
}

/** @param {List<Schedule>} list @param {URLSearchParams} wanted */
export function newSchedule(list, wanted) {
  const content = messageBox("");
  const target = targetField(wanted);
  const times = timesField({ cron: "0 9 * * *", timezone: Intl.DateTimeFormat().resolvedOptions().timeZone });
  openDialog({
    title: "New schedule",
    wide: true,
    fields: (signal) => [field("Message", content), region(signal, target.load, "form").element, ...times.elements],
    action: "Create",
    submit() {
      const body = { content: content.value, ...target.value(), ...times.value() };
      return created(list, api("POST", "schedules", { body }));
    },
    done: (/** @type {Schedule} */ schedule) => (location.hash = address("schedules", schedule.id)),
  });
}

/**
 * Sends only what the user changed. Schedules have no versions, so it looks for another's change just before.
 * @param {Schedule} schedule @param {(schedule: Schedule) => void} update
 */
export function editSchedule(schedule, update) {
  const path = pathOf("schedules", schedule.id);
  const content = messageBox(schedule.content);
  const times = timesField(schedule);
  const read = () => ({ content: content.value, ...times.value() });
  const before = read();
  const clash = h("div", { class: "callout stack", hidden: true });
  let seen = schedule;

  /** The form is not sent until the user has ticked this. @param {Schedule} newest @param {string[]} contested */
  function showClash(newest, contested) {
    const replace = h("input", { type: "checkbox", required: true });
    const theirs = [
      contested.includes("content") && longText("Their message", newest.content),
      contested.some((name) => name !== "content") && h("p", {}, describeTimes(newest)),
    ];
    clash.replaceChildren(
      h("strong", {}, "Their version"),
      h("div", {}, theirs),
      choice("Replace their change", replace),
    );
    clash.hidden = false;
    replace.focus();
    seen = newest;
  }

  async function submit() {
    const now = read();
    const changed = /** @type {(keyof typeof now)[]} */ (Object.keys(now)).filter((name) => now[name] !== before[name]);
    if (!changed.length) return;
    /** @type {Schedule} */
    const newest = await api("GET", path);
    update(newest);
    const contested = changed.filter((name) => newest[name] !== seen[name] && newest[name] !== now[name]);
    if (contested.length) {
      showClash(newest, contested);
      throw new Error("Someone else changed this schedule while you were editing. Nothing was saved.");
    }
    update(await api("PATCH", path, { body: Object.fromEntries(changed.map((name) => [name, now[name]])) }));
  }

  const note = h("small", {}, "After a change it runs with your key's permissions.");
  const fields = [field("Message", content), ...times.elements, note, clash];
  openDialog({ title: "Edit schedule", wide: true, fields, action: "Save", submit });
}
