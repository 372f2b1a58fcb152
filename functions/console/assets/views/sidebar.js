// The sidebar: whose project this is, its pages, and its sessions.

/** @import { PageEntry } from "./view.js" */
import { api } from "../api/client.js";
import { can, identity, signOut, updateIdentity } from "../api/identity.js";
import { address, currentAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { icon, iconButton, logo } from "../lib/icons.js";
import { toggleTheme } from "../lib/theme.js";

/** How many pages are always in sight. The rest fold away, to leave room for sessions. */
const UNFOLDED = 2;

function nameplate() {
  const element = h("div");

  function show() {
    const { name, scopes, project } = identity();
    const readOnly = !scopes.some((scope) => scope.endsWith(":write"));
    const key = [readOnly && "Read-only", name && `Key: ${name}`].filter(Boolean).join(" · ");
    element.replaceChildren(
      h("strong", { class: "clip", dir: "auto", title: project.name }, project.name),
      h("small", { class: "clip", title: key }, key),
    );
  }

  // A load uses what was learnt at signing in, to save a request. The project may have been renamed since.
  document.addEventListener("visibilitychange", async () => {
    const latest = document.hidden ? null : await api("GET", "key").catch(() => null);
    if (!latest) return;
    updateIdentity(latest);
    show();
  });
  show();
  return element;
}

/** @param {PageEntry[]} pages */
function links(pages) {
  return pages
    .filter(({ scope }) => !scope || can(scope))
    .map((page) => h("a", { href: address(page.path) }, icon(page.icon), page.label));
}

/** @param {PageEntry[]} pages @param {HTMLElement} sessions */
export function sidebar(pages, sessions) {
  const folded = links(pages.slice(UNFOLDED));
  const fold = h("details", { class: "fold" }, h("summary", {}, icon("settings"), "Project"), h("div", {}, folded));
  const element = h(
    "aside",
    { class: "sidebar" },
    h(
      "header",
      {},
      logo(28),
      nameplate(),
      iconButton("theme", "Switch between light and dark", toggleTheme),
      iconButton("signOut", "Sign out", signOut),
    ),
    can("sessions:write") && h("a", { class: "button", href: address("") }, icon("plus"), "New session"),
    h("nav", { class: "pages", "aria-label": "Pages" }, links(pages.slice(0, UNFOLDED)), folded.length > 0 && fold),
    sessions,
  );

  function markCurrent() {
    const { page, id } = currentAddress();
    const here = [address(page), address(page, id)];
    for (const link of element.querySelectorAll("a")) link.ariaCurrent = here.includes(link.hash) ? "page" : null;
    if (folded.some((link) => link.ariaCurrent)) fold.open = true;
  }

  return { element, markCurrent };
}
