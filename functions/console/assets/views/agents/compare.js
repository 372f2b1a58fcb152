// Any two versions of an agent, and what differs between them.

/** @import { Context, View } from "../view.js" */
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { region } from "../../lib/load.js";
import { backLink, page } from "../project/parts.js";
import { loadCatalog } from "./catalog.js";
import { changesBetween } from "./changes.js";
import { select } from "./parts.js";
import { comparison, loadVersions } from "./versions.js";

/** Older ones are fetched when they are chosen. */
const VERSIONS_AT_HAND = 20;

/** @param {Context} context @param {string} id @returns {Promise<View>} */
export async function compareView({ signal, query, setHeader }, id) {
  setHeader("Compare versions");
  const { newest, get } = await loadVersions(id, VERSIONS_AT_HAND, signal);
  /** @type {[number, string][]} */
  const options = Array.from({ length: newest.version }, (_, index) => {
    const version = newest.version - index;
    return [version, `Version ${version}${index ? "" : " (current)"}`];
  });
  const to = select(Number(query.get("to")), options);
  const from = select(Number(query.get("from") ?? Math.max(1, Number(to.value) - 1)), options);

  const changes = region(
    signal,
    async (own) => {
      const [before, after] = await Promise.all([from, to].map(({ value }) => get(value, own)));
      const dates = [before, after].map((agent) => `Version ${agent.version} was saved ${dateTime(agent.updated_at)}.`);
      return [
        h("small", {}, [...new Set(dates)].join(" ")),
        changesBetween(before, after, await loadCatalog(own, [before, after])),
      ];
    },
    "stack",
  );

  function choose() {
    // Going to the address would build the page anew, and take the focus from the menu.
    history.replaceState(null, "", comparison(id, Number(from.value), Number(to.value)));
    changes.reload();
  }

  return page(
    backLink(address("agents", id), newest.name),
    h("div", { class: "side-by-side", onchange: choose }, field("From", from), field("To", to)),
    changes.element,
  );
}
