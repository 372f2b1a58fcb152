// A passing message about something that failed, or that happened out of sight.

import { h } from "./dom.js";
import { icon, iconButton } from "./icons.js";

const SHOWN_MS = 10_000;

/** @param {string} message @param {"alert" | "info"} [kind] */
export function toast(message, kind = "alert") {
  document.querySelector(".toast")?.remove();
  /** @type {() => void} */
  const dismiss = () => element.remove();
  const element = h(
    "div",
    { class: `toast ${kind}`, role: kind === "alert" ? "alert" : "status" },
    icon(kind),
    h("span", {}, message),
    iconButton("close", "Dismiss", dismiss),
  );
  // All that is outside a modal dialog is dimmed and inert.
  ([...document.querySelectorAll("dialog")].at(-1) ?? document.body).append(element);
  setTimeout(dismiss, SHOWN_MS);
}
