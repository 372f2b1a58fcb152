// URLs of MCP servers and webhooks, which often carry a token.

import { h } from "../../lib/dom.js";
import { iconButton } from "../../lib/icons.js";

const HIDDEN = "***";
/** Up to three short words in lower case, or a version. Anything else in a path could be a token. */
const PLAIN = /^(|v\d{1,2}|[a-z]{1,13}([-_.][a-z]{1,13}){0,2})$/;
const ANNOUNCES_SECRET = /^s$|(key|token|secret|auth|password)s?$/i;

/** The URL without its user info, query, fragment, and whatever in its path may be a secret. @param {string} url */
export function maskedUrl(url) {
  if (!URL.canParse(url)) return HIDDEN;
  const { origin, pathname, search } = new URL(url);
  const parts = pathname.split("/");
  const path = parts.map((part, index) => {
    const suspect = !PLAIN.test(part) || ANNOUNCES_SECRET.test(parts[index - 1] ?? "");
    return part && suspect ? HIDDEN : part;
  });
  return origin + path.join("/") + (search && `?${HIDDEN}`);
}

/** The masked URL, with a button that shows all of it. @param {string} url */
export function revealableUrl(url) {
  const masked = maskedUrl(url);
  const text = h("span", {}, masked);
  const toggle = iconButton("eye", "Show the whole URL", () => {
    const reveal = toggle.ariaPressed === "false";
    toggle.ariaPressed = String(reveal);
    text.textContent = reveal ? url : masked;
  });
  toggle.ariaPressed = "false";
  return h("p", { class: "url" }, text, masked.includes(HIDDEN) && toggle);
}
