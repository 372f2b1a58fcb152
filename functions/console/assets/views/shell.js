// The frame around every view, and the choice of view by the address's fragment.

/** @import { Context, View } from "./view.js" */
import { can, signOut } from "../api/identity.js";
import { address, currentAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { isAbort, lacking } from "../lib/errors.js";
import { icon, iconButton } from "../lib/icons.js";
import { emptyState, failure, loading } from "../lib/load.js";
import { toggleTheme } from "../lib/theme.js";
import { PAGES as AGENT_PAGES } from "./agents/index.js";
import { newSessionView } from "./new-session.js";
import { PAGES as PROJECT_PAGES } from "./project/index.js";
import { SessionList } from "./session-list.js";
import { sessionView } from "./session.js";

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

/** @param {SessionList} sessions */
function sidebar(sessions) {
  const brand = h(
    "header",
    {},
    h("img", { src: "logo.svg", alt: "", width: 26, height: 26 }),
    h("strong", {}, "Myelin"),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    iconButton("signOut", "Sign out", signOut),
  );
  const pages = PAGES.filter(({ scope }) => !scope || can(scope)).map((page) =>
    h("a", { href: address(page.path) }, icon(page.icon), page.label),
  );
  return h(
    "aside",
    { class: "sidebar" },
    brand,
    h("a", { class: "button", href: "#/" }, icon("plus"), "New session"),
    h("nav", { class: "pages", "aria-label": "Project" }, pages),
    sessions.element,
  );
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
  const side = sidebar(sessions);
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
      document.title = text ? `${text} · Myelin` : "Myelin";
      // Replacing buttons with themselves would take the focus from them.
      if (buttons[0] !== actions.firstChild) actions.replaceChildren(...buttons);
    };
    for (const link of side.querySelectorAll("a")) link.ariaCurrent = link.hash === location.hash ? "page" : null;
    setHeader("");
    body.replaceChildren(loading());
    body.ariaBusy = "true";
    try {
      const view = await route({ signal, query: currentAddress().query, reload: navigate, sessions, setHeader });
      signal.throwIfAborted();
      body.replaceChildren(view.element);
      title.focus();
      view.focus?.();
    } catch (error) {
      if (!signal.aborted && !isAbort(error)) body.replaceChildren(failure(error, navigate));
    }
    if (!signal.aborted) body.ariaBusy = null;
  }

  addEventListener("hashchange", navigate);
  navigate();
}
