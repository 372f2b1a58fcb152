// A schedule's runs, and what came of each.

/** @import { Run, Schedule, SessionEvent } from "../../api/types.js" */
/** @import { Child } from "../../lib/dom.js" */
import { ApiError } from "../../api/client.js";
import { oneEvent } from "../../api/events.js";
import { can } from "../../api/identity.js";
import { describeFailure } from "../../chat/failure-words.js";
import { outcome as ending } from "../../chat/turn-end.js";
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { explain, isAbort, plainly } from "../../lib/errors.js";
import { keepFocus } from "../../lib/focus.js";
import { badge } from "../project/parts.js";
import { resourceList } from "../project/resource-page.js";
import { inTurn, pathOf } from "./parts.js";
import { inZone } from "./times.js";

const RECHECK_MS = 2000;
/** The sweeper comes once a minute, so less than this is on time. */
const LATE_MS = 180_000;

/** @type {Record<string, string | undefined>} */
const REFUSALS = {
  agent_not_found: "Its agent had been deleted, so the schedule paused.",
  session_not_found: "Its session had been deleted, so the schedule paused.",
  unauthorized: "The key that it ran under had been deleted, so the schedule paused. Resume it to run under yours.",
  unknown_model: "Its model was no longer available.",
  too_many_pending_messages: "Too many messages were already waiting in its session.",
};

/** The newest event of the turn that began a session. @param {string} session @param {AbortSignal} signal */
async function latestOfFirstTurn(session, signal) {
  const first = await oneEvent(session, {}, signal);
  return first && oneEvent(session, { turn_id: first.turn_id, order: "desc" }, signal);
}

/** Null while the turn is at work. @param {SessionEvent | undefined} event @returns {Child[] | null} */
function outcomeOf(event) {
  if (event?.type === "turn.failed") {
    const { title, detail } = describeFailure(event.error);
    return [badge("Failed", "bad"), `${title}. ${detail}`];
  }
  if (event?.type === "turn.cancelled") return [badge("Stopped")];
  if (event?.type === "turn.waiting") return [badge("Waiting", "warn"), "It needs an approval or a tool's result."];
  if (event?.type !== "turn.completed") return null;
  return event.stop_reason === "end_turn" ? [badge("Done", "good")] : [badge("Ended early", "warn"), ending(event)];
}

/** Gives a function that shows how a session's first turn went, and follows it to its end. @param {AbortSignal} signal */
function outcomes(signal) {
  /** @type {Map<string, HTMLElement>} */
  const shown = new Map();
  const queue = inTurn();

  /** @param {string} session @param {HTMLElement} element */
  async function check(session, element) {
    const again = () => signal.aborted || queue(() => check(session, element));
    /** @param {Child[]} content */
    const show = (content) => keepFocus(element, () => element.replaceChildren(...content.flatMap((it) => it || [])));
    try {
      const outcome = outcomeOf(await latestOfFirstTurn(session, signal));
      show(outcome ?? [badge("Working")]);
      if (!outcome) setTimeout(again, RECHECK_MS);
    } catch (error) {
      if (isAbort(error)) return;
      const retry = h("button", { type: "button", class: "button", onclick: again }, "Try again");
      const gone = error instanceof ApiError && error.status === 404;
      show([badge("Sent"), ...(gone ? ["Its session has since been deleted."] : [explain(error), retry])]);
    }
  }

  return {
    /** @param {string} session */
    of(session) {
      const element = shown.get(session) ?? h("p", { class: "outcome" }, badge("Sent"));
      if (!shown.has(session)) queue(() => check(session, element));
      shown.set(session, element);
      return element;
    },
    forget: () => shown.clear(),
  };
}

/** @param {() => Schedule} schedule As it is now. @param {AbortSignal} signal */
export function runList(schedule, signal) {
  const outcome = outcomes(signal);

  /** @param {Run} run */
  function result({ error, session_id }) {
    if (error) {
      const reason = REFUSALS[error.type] ?? plainly(error.message);
      return h("p", { class: "outcome" }, badge("Skipped", "bad"), reason);
    }
    // In a session that was there before, nothing says which turn is the run's.
    const isOwn = session_id && !schedule().session_id && can("sessions:read");
    return isOwn ? outcome.of(session_id) : h("p", { class: "outcome" }, badge("Sent", "good"));
  }

  const list = resourceList(signal, {
    label: "Runs",
    path: `${pathOf("schedules", schedule().id)}/runs`,
    query: { limit: 10 },
    icon: "clock",
    empty: "It has not run in the last 30 days.",
    row(/** @type {Run} */ run) {
      const { created_at, scheduled_for: due, session_id } = run;
      const { timezone } = schedule();
      const late = due && Date.parse(created_at) - Date.parse(due) > LATE_MS;
      return {
        name: inZone(created_at, timezone),
        href: session_id && can("sessions:read") ? address("sessions", session_id) : undefined,
        details: [result(run)],
        meta: [!due && "Run on request", late && `Late: it was due on ${inZone(due, timezone)}`],
      };
    },
  });

  return {
    ...list,
    refresh() {
      outcome.forget();
      return list.refresh();
    },
  };
}
