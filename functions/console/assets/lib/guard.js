// Keeps a click that was meant for one control from reaching the one that takes its place.

const CONTROLS = "button, a, summary, label, input[type=checkbox], input[type=radio]";
/** About how long it takes to see that something has changed and hold back a click. */
const SETTLING_MS = 500;

/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();

/**
 * Has a button that just appeared, or changed its meaning, ignore the pointer for a moment. Given any other element,
 * it does so for the buttons within.
 * @template {Element} E @param {E} element
 */
export function guard(element) {
  for (const button of element.matches("button") ? [element] : element.querySelectorAll("button")) {
    clearTimeout(settling.get(button));
    button.ariaDisabled = "true";
    const settle = () => {
      settling.delete(button);
      button.ariaDisabled = null;
    };
    settling.set(button, setTimeout(settle, SETTLING_MS));
  }
  return element;
}

/** Marks a control as busy during its work, and does nothing if it is already. @param {Element} control @param {() => unknown} work */
export async function whileBusy(control, work) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await work();
  } finally {
    control.ariaBusy = null;
  }
}

/** Makes a double click, or a held Enter, press one control once, wherever it is on the page. */
export function guardPage() {
  /** What the first click of a series landed on. @type {Element | null} */
  let first = null;

  /** @param {MouseEvent} event */
  function screen(event) {
    // A click that the keyboard or a script made has no count.
    if (!event.detail || !(event.target instanceof Element)) return;
    const control = event.target.closest(CONTROLS);
    if (event.detail === 1 && event.type === "mousedown") first = control;
    const repeated = event.detail > 1 && (control !== first || control?.matches("button, a"));
    if (!repeated && !(control && settling.has(control))) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  for (const type of /** @type {const} */ (["mousedown", "click"])) addEventListener(type, screen, true);
  addEventListener(
    "keydown",
    (event) => {
      if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement))
        event.preventDefault();
    },
    true,
  );
}
