// Keeps the keyboard's place when what it was on goes away.

const FOCUSABLE = "a[href], button, input, select, textarea, summary";

/** What tells a control from its neighbours, and is the same once it is drawn again. @param {Element} control */
function nameOf(control) {
  return control.getAttribute("href") ?? control.ariaLabel ?? control.textContent;
}

/**
 * Makes a change. If that removes the focus from within `container`, it goes to the same control drawn anew, or else
 * to the container.
 * @param {HTMLElement} container @param {() => void} change
 */
export function keepFocus(container, change) {
  const before = document.activeElement;
  const wasInside = before && container.contains(before);
  const alike = () =>
    [...container.querySelectorAll(FOCUSABLE)].filter((it) => before && nameOf(it) === nameOf(before));
  const place = wasInside ? alike().indexOf(before) : -1;
  change();
  if (!wasInside || document.activeElement === before) return;
  const successor = alike()[place];
  if (!successor) container.tabIndex = -1;
  (successor instanceof HTMLElement ? successor : container).focus({ preventScroll: true });
}

/** If nothing has the focus, gives it to the page's heading. */
export function rescueFocus() {
  if (document.activeElement === document.body) document.querySelector("h1")?.focus();
}
