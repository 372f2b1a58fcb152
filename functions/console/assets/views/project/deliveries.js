// What was sent to a webhook, and how each attempt went.

/** @import { Attempt, Delivery, WebhookEvent } from "../../api/types.js" */
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { fold, h } from "../../lib/dom.js";
import { plainly } from "../../lib/errors.js";
import { dateTime } from "../../lib/format.js";
import { badge } from "./parts.js";
import { resourceList } from "./resource-page.js";

/** @type {Record<WebhookEvent, string>} */
export const EVENTS = {
  "turn.completed": "Turn finished",
  "turn.waiting": "Turn waits for an answer",
  "turn.failed": "Turn failed",
  "turn.cancelled": "Turn stopped",
};

/** The server passes on its HTTP client's words. The first that fits is taken. @type {[RegExp, string][]} */
const CAUSES = [
  [/private address/, "The address is private, and this deployment does not allow it."],
  [/timed out/, "The receiver did not answer in time."],
  [/dns error/, "The host's name could not be found."],
  [/certificate/, "The receiver's certificate was not accepted."],
  [/connection refused/i, "The receiver refused the connection."],
  [/connection (closed|reset)/i, "The receiver hung up without answering."],
];

/** @param {Attempt} attempt */
function outcome({ status_code: status, error }) {
  if (!status) return CAUSES.find(([pattern]) => pattern.test(error ?? ""))?.[1] ?? plainly(error ?? "No answer.");
  if (status < 300) return `The receiver accepted it with status ${status}.`;
  if (status < 400) return `The receiver answered with a redirect (${status}), which is never followed.`;
  return `The receiver ${status < 500 ? "refused it" : "failed"} with status ${status}.`;
}

/** @param {Delivery} delivery */
function statusBadge({ status, attempts }) {
  if (status === "delivered") return badge("Delivered", "good");
  if (status === "failed") return badge("Not delivered", "bad");
  return attempts.length ? badge("Will try again", "warn") : badge("Sending");
}

/** @param {Attempt[]} attempts */
function history(attempts) {
  const line = (/** @type {Attempt} */ attempt) =>
    h("li", {}, outcome(attempt), " ", h("small", {}, dateTime(attempt.at)));
  return fold("attempts", [`${attempts.length} attempts`], () => h("ol", {}, attempts.map(line)));
}

/** @param {AbortSignal} signal @param {string} webhookId */
export function deliveryList(signal, webhookId) {
  return resourceList(signal, {
    label: "Deliveries",
    path: `webhooks/${webhookId}/deliveries`,
    icon: "send",
    empty: "Nothing was sent in the last week.",
    row(/** @type {Delivery} */ delivery) {
      const { attempts } = delivery;
      const last = attempts.at(-1);
      return {
        name: EVENTS[delivery.event_type],
        badges: [statusBadge(delivery)],
        details: [last && h("p", {}, outcome(last)), attempts.length > 1 && history(attempts)],
        meta: [
          dateTime(delivery.created_at),
          can("sessions:read") && h("a", { href: address("sessions", delivery.session_id) }, "Open the session"),
        ],
        id: delivery.id,
      };
    },
  });
}
