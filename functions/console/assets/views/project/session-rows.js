// Sessions as a list on a page.

/** @import { Query } from "../../api/client.js" */
/** @import { Session } from "../../api/types.js" */
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { dateTime, titleOf } from "../../lib/format.js";
import { badge } from "./parts.js";
import { resourceList } from "./resource-page.js";

/** Only the states that call for attention are marked. @param {Session} session */
function statusBadge({ status, pending_calls }) {
  if (pending_calls.length) return badge("Waiting", "warn");
  if (status === "RUNNING") return badge("Running", "good");
  return status === "FAILED" && badge("Failed", "bad");
}

/**
 * By latest activity. Each leads to its conversation, unless `href` says otherwise.
 * @param {AbortSignal} signal @param {Query} query @param {string} empty @param {(session: Session) => string} [href]
 */
export function sessionList(signal, query, empty, href = (session) => address("sessions", session.id)) {
  return resourceList(signal, {
    label: "Sessions",
    path: "sessions",
    query: { order: "updated", ...query },
    icon: "chat",
    empty,
    row: (/** @type {Session} */ session) => ({
      name: titleOf(session),
      href: href(session),
      badges: [statusBadge(session)],
      meta: [
        dateTime(session.updated_at),
        session.model_id,
        !query.user && session.user && h("bdi", {}, `For ${session.user}`),
      ],
    }),
  });
}
