// The conversation's viewport: it follows the end until the user leaves it, and loads history near the top.

/** @import { SessionLog } from "../api/session-log.js" */
/** @import { Transcript } from "./transcript.js" */
import { h } from "../lib/dom.js";
import { explain } from "../lib/errors.js";
import { iconButton } from "../lib/icons.js";

const NEAR_END_PX = 48;
const LOAD_AHEAD_PX = 600;

/** @param {SessionLog} log @param {Transcript} transcript @param {HTMLElement} status @param {AbortSignal} signal */
export function scroller(log, transcript, status, signal) {
  const earlier = h(
    "button",
    { type: "button", class: "button earlier", hidden: !log.hasOlder, onclick: loadOlder },
    "Earlier messages",
  );
  const problem = h("p", { class: "problem", role: "alert" });
  const content = h("div", { class: "column" }, problem, earlier, transcript.element, status);
  // Content that shrinks, as when a question is answered, would pull the view up, and that looks like the user's doing.
  // This box gives way only in `resized`.
  const floor = h("div", {}, content);
  const viewport = h("section", { class: "viewport", tabindex: 0, "aria-label": "Conversation" }, floor);
  const jump = iconButton("down", "Jump to the latest", toEnd);
  jump.classList.add("jump");
  jump.hidden = true;
  let following = true;
  let lastTop = 0;
  let lastBottom = 0;

  const isNearEnd = () => viewport.scrollHeight - viewport.scrollTop - viewport.clientHeight < NEAR_END_PX;

  function toEnd() {
    following = true;
    viewport.scrollTop = viewport.scrollHeight;
    notePosition();
  }

  function notePosition() {
    const top = viewport.scrollTop;
    const bottom = top + viewport.clientHeight;
    // Growing content moves the end away, and a resized viewport moves one edge. The user moves both, upwards.
    if (isNearEnd()) following = true;
    else if (top < lastTop && bottom < lastBottom) following = false;
    [lastTop, lastBottom] = [top, bottom];
    if (jump.hidden === following) return;
    if (document.activeElement === jump) viewport.focus();
    jump.hidden = following;
  }

  function resized() {
    floor.style.minHeight = `${content.offsetHeight}px`;
    if (following) toEnd();
    else notePosition();
  }

  async function loadOlder() {
    if (earlier.ariaBusy || !log.hasOlder) return;
    earlier.ariaBusy = "true";
    problem.textContent = "";
    const events = await log.older().catch((error) => void (problem.textContent = explain(error)));
    earlier.ariaBusy = null;
    if (!events) return;
    const fromEnd = viewport.scrollHeight - viewport.scrollTop;
    transcript.prepend(events);
    if (!log.hasOlder && document.activeElement === earlier) viewport.focus({ preventScroll: true });
    earlier.hidden = !log.hasOlder;
    viewport.scrollTop = viewport.scrollHeight - fromEnd;
    // Observing anew reports again, in case the top is still in reach.
    top.unobserve(earlier);
    top.observe(earlier);
  }

  const top = new IntersectionObserver((entries) => entries.at(-1)?.isIntersecting && loadOlder(), {
    root: viewport,
    rootMargin: `${LOAD_AHEAD_PX}px`,
  });
  const growth = new ResizeObserver(resized);
  top.observe(earlier);
  growth.observe(content);
  growth.observe(viewport);
  signal.addEventListener("abort", () => [top, growth].forEach((observer) => observer.disconnect()));
  viewport.addEventListener("scroll", notePosition, { passive: true });
  viewport.addEventListener("click", (event) => {
    // Following the end would push what was just unfolded off the top, unless it is the end itself.
    const summary = /** @type {Element} */ (event.target).closest("summary");
    if (summary && !transcript.isLast(summary)) following = false;
  });

  return { element: h("div", { class: "scroller" }, viewport, jump), toEnd };
}
