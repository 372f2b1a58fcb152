// The frame around every view, and the choice of view by the address's fragment.

/** @import { Context, View } from "./view.js" */
import { ApiError } from "../api/client.js";
import { can, identity } from "../api/identity.js";
import { currentAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { isAbort, lacking } from "../lib/errors.js";
import { iconButton } from "../lib/icons.js";
import { emptyState, failure, loading } from "../lib/load.js";
import { PAGES as AGENT_PAGES } from "./agents/index.js";
import { newSessionView } from "./new-session.js";
import { PAGES as PROJECT_PAGES } from "./project/index.js";
import { SessionList } from "./session-list.js";
import { sessionView } from "./session.js";
import { sidebar } from "./sidebar.js";

const PAGES = [...AGENT_PAGES, ...PROJECT_PAGES];

/** @param {Context} context @returns {View | Promise<View>} */
function route(context) {
  const { page: path, id } = currentAddress();
  if (!path) return newSessionView(context);
  if (path === "sessions" && /^\w+$/.test(id)) return sessionView(context, id);
  const page = PAGES.find((page) => page.path === path);
  context.setHeader(page?.label ?? "Not found");
  if (page?.scope && !can(page.scope)) return { element: emptyState("lock", lacking(page.scope)) };
  const view = id ? page?.detail?.(context, id) : page?.view(context);
  return view ?? { element: emptyState("search", "There is nothing at this address.") };
}

/** On a narrow screen the sidebar slides over the page. @param {HTMLElement} side @param {HTMLElement} main */
function drawer(side, main) {
  const button = iconButton("menu", "Menu", () => setOpen(true));
  const scrim = h("div", { class: "scrim", onclick: () => setOpen(false) });
  button.classList.add("menu");

  /** @param {boolean} open */
  function setOpen(open) {
    if (open === main.inert) return;
    main.inert = open;
    side.classList.toggle("open", open);
    (open ? side.querySelector("a") : button)?.focus();
  }

  side.addEventListener(
    "click",
    (event) => event.target instanceof Element && event.target.closest("a") && setOpen(false),
  );
  side.addEventListener("keydown", (event) => event.key === "Escape" && !event.isComposing && setOpen(false));
  addEventListener("resize", () => button.offsetParent || setOpen(false));
  return { button, scrim };
}

export function showShell() {
  const sessions = new SessionList();
  const { element: side, markCurrent } = sidebar(PAGES, sessions.element);
  const main = h("main", { class: "main" });
  const { button: menu, scrim } = drawer(side, main);
  const title = h("h1", { class: "clip", tabindex: -1 });
  const actions = h("div", { class: "actions" });
  const body = h("div", { class: "view" });
  const skip = h("button", { type: "button", class: "button skip", onclick: () => title.focus() }, "Skip to content");
  main.append(h("header", { class: "topbar" }, menu, title, actions), body);
  document.body.replaceChildren(h("div", { class: "shell" }, skip, side, scrim, main));
  let visit = new AbortController();

  async function navigate() {
    visit.abort();
    visit = new AbortController();
    const { signal } = visit;
    /** @type {Context["setHeader"]} */
    const setHeader = (text, ...buttons) => {
      if (signal.aborted) return;
      title.textContent = text;
      document.title = [text, identity().project.name, "Myelin"].filter(Boolean).join(" · ");
      // Replacing buttons with themselves would take the focus from them.
      if (buttons.length !== actions.childNodes.length || buttons.some((it, at) => it !== actions.childNodes[at]))
        actions.replaceChildren(...buttons);
    };
    markCurrent();
    setHeader("");
    body.replaceChildren(loading());
    body.ariaBusy = "true";
    const focused = document.activeElement;
    try {
      const view = await route({ signal, query: currentAddress().query, reload: navigate, sessions, setHeader });
      signal.throwIfAborted();
      body.replaceChildren(view.element);
      // On a slow network the user may have gone on to the search box by now.
      if ([focused, document.body].includes(document.activeElement)) {
        title.focus();
        view.focus?.();
      }
    } catch (error) {
      if (signal.aborted || isAbort(error)) return;
      if (error instanceof ApiError && error.type === "session_not_found") sessions.remove(currentAddress().id);
      if (!title.textContent) setHeader("Not available");
      body.replaceChildren(failure(error, navigate));
      title.focus();
    }
    body.ariaBusy = null;
  }

  addEventListener("hashchange", navigate);
  navigate();
}
