// All that the project holds on one end user.

/** @import { Scope } from "../../api/types.js" */
/** @import { Context, View } from "../view.js" */
import { can } from "../../api/identity.js";
import { onAnnounced } from "../../api/other-tabs.js";
import { address } from "../../lib/address.js";
import { copyButton } from "../../lib/copy.js";
import { h } from "../../lib/dom.js";
import { explain } from "../../lib/errors.js";
import { keepFocus, rescueFocus } from "../../lib/focus.js";
import { icon } from "../../lib/icons.js";
import { emptyState } from "../../lib/load.js";
import { confirmErasure, erasureProgress, isBeingErased } from "./erasure.js";
import { filesOf } from "./file-list.js";
import { checkedUser } from "./names.js";
import { notesSection } from "./notes.js";
import { backLink, page, section, textButton } from "./parts.js";
import { resourceList } from "./resource-page.js";
import { sessionList } from "./session-rows.js";
import { usageReport } from "./usage.js";

/** @param {AbortSignal} signal @param {string} user */
function sessionsSection(signal, user) {
  const start = h("a", { class: "button", href: address("", null, { user }) }, icon("plus"), "Start a session");
  const list = sessionList(signal, { user }, "This user has no sessions.");
  return section("Sessions", [can("sessions:write") && start], list.element);
}

/** @param {AbortSignal} signal @param {string} user */
function filesSection(signal, user) {
  return section("Files", [], resourceList(signal, filesOf({ user })).element);
}

/** @param {AbortSignal} signal @param {string} user */
function usageSection(signal, user) {
  const { period, element } = usageReport(signal, user);
  return section("Usage", [period], element);
}

/** @type {{name: string, label: string, scope: Scope, build: (signal: AbortSignal, user: string) => HTMLElement}[]} */
const TABS = [
  { name: "sessions", label: "Sessions", scope: "sessions:read", build: sessionsSection },
  { name: "notes", label: "Notes", scope: "notes:read", build: notesSection },
  { name: "files", label: "Files", scope: "files:read", build: filesSection },
  { name: "usage", label: "Usage", scope: "sessions:read", build: usageSection },
];

/** @param {Context} context @param {string} user */
function holdings({ signal, query }, user) {
  const tabs = TABS.filter(({ scope }) => can(scope));
  const open = tabs.find(({ name }) => name === query.get("tab")) ?? tabs[0];
  if (!open) return [emptyState("lock", "This key is not allowed to see what a user has.")];
  const links = tabs.map((tab) =>
    h("a", { href: address("users", user, { tab: tab.name }), "aria-current": tab === open && "page" }, tab.label),
  );
  return [h("nav", { class: "user-tabs", "aria-label": "About this user" }, links), open.build(signal, user)];
}

/** @param {Context} context @param {string} user @returns {Promise<View>} */
export async function userView(context, user) {
  const { signal, query, sessions, setHeader } = context;
  const back = backLink(address("users"), "All users");
  try {
    checkedUser(user);
  } catch (error) {
    return page(back, emptyState("alert", explain(error)));
  }
  const copy = copyButton("Copy the id", user);
  const content = h("div", { class: "stack region" });
  const erased = h("p", { class: "erased", role: "status" });

  function showErasure() {
    setHeader(user, copy);
    erased.textContent = "";
    content.replaceChildren(erasureProgress(signal, user, showErased));
    rescueFocus();
  }

  function showErased() {
    erased.textContent = "This user has been erased. The id can be used again.";
    keepFocus(content, () => content.replaceChildren());
    sessions.showNewest();
  }

  if (can("users:read") && (await isBeingErased(user, signal))) showErasure();
  else {
    const erase = textButton("trash", "Erase user", () => confirmErasure(user));
    setHeader(user, copy, ...(can("users:write") ? [erase] : []));
    content.append(...holdings(context, user));
  }
  onAnnounced(signal, "users", ({ key }) => key === user && showErasure());

  const padded = user !== user.trim() && h("small", {}, "This id begins or ends with a space, which is part of it.");
  return {
    ...page(back, padded, erased, content),
    // Someone who goes from tab to tab by keyboard keeps their place.
    focus: () =>
      query.has("tab") && /** @type {HTMLElement | null} */ (content.querySelector("[aria-current]"))?.focus(),
  };
}
