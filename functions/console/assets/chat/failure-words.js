// Why a turn failed or is tried again, in words for people.

/** @import { Failure, FailureKind } from "../api/types.js" */
import { plainly } from "../lib/errors.js";

const PROVIDERS_ANSWER = /^The model's provider answered \d+: /;
/** A gateway's error page, perhaps cut short. */
const WEB_PAGE = /<(!doctype html|html|head|body|title|h1)\b[^]*/i;

/**
 * What happened, and what to do. `quote` is set where the server's message adds something.
 * @type {Record<FailureKind, {title: string, advice: string, quote?: boolean}>}
 */
const FAILURES = {
  model_error: { title: "The model did not answer", advice: "This often passes. Retry in a moment.", quote: true },
  model_auth: {
    title: "Myelin could not sign in to the model's provider",
    advice: "Whoever runs this deployment has to fix that. Then retry.",
    quote: true,
  },
  model_quota: {
    title: "The account with the model's provider is at its limit",
    advice: "Retry later, or ask whoever runs this deployment to check its credit.",
    quote: true,
  },
  model_rejected: {
    title: "The model's provider refused this request",
    advice: "Edit the message, or retry it as it is.",
    quote: true,
  },
  context_overflow: {
    title: "This is too long for the model",
    advice: "Shorten the message, or attach the long part as a file.",
  },
  invalid_output: {
    title: "The answer did not have the required form",
    advice: "Retry, or edit the message to say more about what is wanted.",
    quote: true,
  },
  repeated_call: {
    title: "The agent kept repeating a step that failed",
    advice: "Edit the message to suggest another way.",
  },
  unknown_model: {
    title: "This session's model is no longer available",
    advice: "Fork the session to go on with another.",
  },
  sandbox_error: { title: "The agent's sandbox could not be started", advice: "Retry in a moment.", quote: true },
  worker_lost: {
    title: "The work was interrupted on the server too often",
    advice: "Send a message to go on from here, or retry from the start.",
  },
  turn_too_long: {
    title: "This took longer than a turn may",
    advice: "Send a message to go on from here, or ask for less at once.",
  },
  wait_expired: {
    title: "Nobody answered in time",
    advice: "Send a message to go on from here, or retry from the start.",
  },
};

/** @param {number | null} [status] What the provider answered, if it got that far. */
export function providerTrouble(status) {
  if (!status) return "The model's reply broke off, or did not come";
  if (status === 429) return "The model's provider is limiting requests";
  if (status === 503 || status === 529) return "The model's provider is overloaded";
  if (status === 408 || status === 504) return "The model's provider took too long";
  return `The model's provider had an error (${status})`;
}

/** A message from the server, with any web page that it quotes reduced to its title. @param {string} message */
export function readable(message) {
  return plainly(message.replace(WEB_PAGE, titleOfPage)).trim();
}

/** @param {string} page */
function titleOfPage(page) {
  const title = /<(?:title|h1)\b[^>]*>([^<]+)/i.exec(page)?.[1];
  // No `<` is left in it, so the parser has only entities to decode.
  return title ? new DOMParser().parseFromString(title, "text/html").body.textContent : "an error page";
}

/** @param {Failure} failure @returns {{title: string, detail: string, advice: string}} */
export function describeFailure({ type, message, provider_status }) {
  const { title, advice, quote } = FAILURES[type] ?? { title: "The turn failed", advice: "", quote: true };
  if (!quote) return { title, advice, detail: "" };
  const words = readable(message.replace(PROVIDERS_ANSWER, ""));
  if (!PROVIDERS_ANSWER.test(message)) return { title, advice, detail: words };
  // The words of a denial are Myelin's own, since the provider's can quote a key.
  if (type === "model_auth") return { title, advice, detail: words.charAt(0).toUpperCase() + words.slice(1) };
  const [cause, who] = type === "model_error" ? [`${providerTrouble(provider_status)}. `, "It"] : ["", "The provider"];
  const isProse = words && !/^[{[<]/.test(words);
  return { title, advice, detail: (cause + (isProse ? `${who} said: “${words}”` : "")).trim() };
}
