// The end users who used most in a month, and the way to any other.

/** @import { UserUsage } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { h } from "../../lib/dom.js";
import { emptyState, pagedList, pagesOf } from "../../lib/load.js";
import { page, section } from "./parts.js";
import { figuresTable } from "./usage-figures.js";
import { userForm } from "./user-form.js";

const MONTHS = 24;
const monthName = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** @param {string | null} chosen Such as `2027-01`. */
function monthOptions(chosen) {
  const now = new Date();
  return Array.from({ length: MONTHS }, (_, back) => {
    const first = new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - back));
    const value = first.toISOString().slice(0, "2027-01".length);
    return h("option", { value, selected: value === chosen }, monthName.format(first));
  });
}

/** @param {Context} context */
function ranking({ signal, query }) {
  const month = h("select", { "aria-label": "Month" }, monthOptions(query.get("month")));
  const list = pagedList(signal, {
    page: pagesOf("usage/users", () => ({ month: month.value })),
    key: (/** @type {UserUsage} */ row) => row.user,
    render: (rows) =>
      figuresTable("User", rows, ({ user }) => h("a", { href: address("users", user) }, h("bdi", {}, user))),
    empty: () => h("div", { class: "card" }, emptyState("user", "No user had a turn in this month.")),
  });
  month.addEventListener("change", () => {
    // Coming back from a user then finds the same month.
    history.replaceState(null, "", address("users", null, { month: month.value }));
    list.reload();
  });
  return section("Who used most", [month], list.element);
}

/** @param {Context} context */
export function usersView(context) {
  context.setHeader("Users");
  return page(
    h(
      "p",
      { class: "about" },
      "A user is one of your own customers, by the id that you gave their sessions. Open one to see their sessions, notes, files and cost, or to erase them.",
    ),
    userForm("Look up", (user) => address("users", user)),
    can("sessions:read") && ranking(context),
  );
}
