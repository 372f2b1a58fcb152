// Copying text, also where the browser offers no clipboard.

import { h } from "./dom.js";
import { icon, iconButton } from "./icons.js";
import { toast } from "./toast.js";

const CONFIRMED_MS = 1500;

/** The older way, for pages on plain HTTP. @param {string} text @param {HTMLElement} button */
function copyBySelection(text, button) {
  const source = h("textarea", { class: "visually-hidden", readonly: true }, text);
  // Beside the button, because nothing outside an open dialog can be selected.
  button.after(source);
  source.select();
  const copied = document.execCommand("copy");
  source.remove();
  button.focus({ preventScroll: true });
  return copied;
}

/** @param {string} label @param {string | (() => string)} text */
export function copyButton(label, text) {
  const button = iconButton("copy", label, async () => {
    const value = typeof text === "string" ? text : text();
    try {
      await navigator.clipboard.writeText(value);
    } catch {
      if (!copyBySelection(value, button)) return toast("The browser did not allow copying. Select the text instead.");
    }
    button.replaceChildren(icon("check"));
    setTimeout(() => button.replaceChildren(icon("copy")), CONFIRMED_MS);
  });
  return button;
}
