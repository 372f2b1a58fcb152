// Lines about a turn that are neither said nor done by the agent: warnings, retries and summaries.

/** @import { EventOf, SessionEvent } from "../api/types.js" */
import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { providerTrouble, readable } from "./failure-words.js";

/** @param {SessionEvent} event Null comes back for one that needs no line. */
export function noticeOf(event) {
  switch (event.type) {
    case "context.compacted":
      return notice("info", "Earlier messages were summarised to fit the model's context.");
    case "turn.warning":
      return notice("alert", readable(event.message));
    case "turn.retrying":
      return notice("retry", retrying(event));
    default:
      return null;
  }
}

/** @param {EventOf<"turn.retrying">} event */
function retrying({ reason, provider_status, retry_in_ms, attempt }) {
  const cause = reason === "worker_lost" ? "The work was interrupted on the server" : providerTrouble(provider_status);
  return `${cause}. Trying again${retry_in_ms ? ` after ${duration(retry_in_ms)}` : ""} (attempt ${attempt}).`;
}

/** @param {"info" | "alert" | "retry"} kind @param {string} text */
function notice(kind, text) {
  return h("p", { class: `notice ${kind}` }, icon(kind), h("span", {}, text));
}
