// The one dialog. It belongs to the address at which it was opened, and what it has sent is never left untold.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { explain, isAbort } from "./errors.js";
import { rescueFocus } from "./focus.js";
import { form } from "./forms.js";
import { guard } from "./guard.js";
import { toast } from "./toast.js";

/**
 * @template T
 * @typedef {object} Options
 * @property {string} title
 * @property {Child[] | ((signal: AbortSignal) => Child[])} fields The signal is aborted when the dialog closes.
 * @property {string} [action] The label of the button that submits. Without one the dialog can only be closed.
 * @property {boolean} [danger]
 * @property {boolean} [wide]
 * @property {boolean} [insist] For what is shown only once: nothing but the action closes it.
 * @property {() => T | Promise<T>} [submit] What it throws is shown, and the dialog stays.
 * @property {(result: T) => unknown} [done] Called after it has closed, unless the user has gone to another address.
 */

/**
 * Opens a modal form. Call it straight from the click: what must be fetched first goes in a `region` among its fields.
 * @template T @param {Options<T>} options
 */
export function openDialog({ title, fields, action, danger, wide, insist, submit, done }) {
  if ([...document.querySelectorAll("dialog")].some((other) => other.ariaLabel === title)) return;
  const openedAt = location.hash;
  const life = new AbortController();
  const cancel = h("button", { type: "button", class: "button", onclick: close }, action ? "Cancel" : "Close");
  const confirm = action && h("button", { class: `button ${danger ? "danger" : "primary"}` }, action);
  const warning = h("small", { role: "status" });
  const body = form(Array.isArray(fields) ? fields : fields(life.signal), [warning, !insist && cancel, confirm], send);
  let hasInput = false;
  const dialog = h("dialog", { "aria-label": title, class: wide && "wide" }, h("h2", {}, title), body);

  function close() {
    if (life.signal.aborted) return;
    life.abort();
    dialog.close();
    dialog.replaceWith(...dialog.querySelectorAll(".toast"));
    rescueFocus();
  }

  async function send() {
    if (!action) return;
    // A request cannot be called back, so nothing may seem to cancel it.
    if (confirm && document.activeElement === cancel) confirm.focus();
    cancel.disabled = true;
    try {
      const result = /** @type {T} */ (await submit?.());
      if (!dialog.open) toast(`“${title}” had already been sent, and went through.`, "info");
      close();
      if (location.hash === openedAt) Promise.resolve(result).then(done).then(rescueFocus);
    } catch (error) {
      if (dialog.open || isAbort(error)) throw error;
      toast(`“${title}” failed. ${explain(error)}`);
    } finally {
      cancel.disabled = false;
    }
  }

  body.addEventListener("input", () => {
    hasInput = Boolean(action);
    warning.textContent = "";
  });
  // Browsers let a second Escape through, which frees the user from a request that hangs.
  dialog.addEventListener("cancel", (event) => {
    if (event.target !== dialog) return;
    if (insist || cancel.disabled) return event.preventDefault();
    if (!hasInput || warning.textContent) return;
    // Escape also closes a list of suggestions, and one too many must not cost what was typed.
    event.preventDefault();
    warning.textContent = "Press Escape again to discard what you entered.";
  });
  dialog.addEventListener("close", () => (insist && dialog.isConnected ? dialog.showModal() : close()));
  addEventListener("hashchange", () => insist || location.hash === openedAt || close(), { signal: life.signal });
  if ((danger || insist) && confirm) guard(confirm);
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {string} title @param {string} consequence
 * @param {() => unknown} submit @param {() => unknown} [done] As for `openDialog`.
 */
export function confirmDelete(title, consequence, submit, done) {
  openDialog({ title, fields: [h("p", {}, consequence)], action: "Delete", danger: true, submit, done });
}
