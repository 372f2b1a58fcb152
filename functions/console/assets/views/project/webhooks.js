// The project's webhooks, and the page of one.

/** @import { Webhook } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
/** @import { List } from "./resource-page.js" */
import { api } from "../../api/client.js";
import { can } from "../../api/identity.js";
import { deleteResource } from "../../api/other-tabs.js";
import { address } from "../../lib/address.js";
import { copyButton } from "../../lib/copy.js";
import { confirmDelete, openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { checkboxes, choice, field } from "../../lib/forms.js";
import { iconButton } from "../../lib/icons.js";
import { emptyState } from "../../lib/load.js";
import { factList } from "../session-facts.js";
import { deliveryList, EVENTS } from "./deliveries.js";
import { backLink, page, section, textButton, VERBATIM } from "./parts.js";
import { created, resourcePage } from "./resource-page.js";
import { maskedUrl, revealableUrl } from "./urls.js";

const PATH = "webhooks";
const SCOPE = "webhooks:write";
const CONSEQUENCE = "Nothing more is sent to it, and its signing secret is gone for good.";
const IF_LOST = "If it is in the list, delete it and add it again: its signing secret cannot be shown.";

/** @param {Webhook} webhook */
function eventNames({ events }) {
  const all = Object.entries(EVENTS);
  const chosen = all.filter(([event]) => events.some((own) => own === event));
  return chosen.length === all.length ? "All events" : chosen.map(([, name]) => name).join(", ");
}

/** @param {string} secret */
function showSecret(secret) {
  const text = h("code", {}, secret);
  openDialog({
    title: "Save the signing secret",
    insist: true,
    fields(signal) {
      // Signing out empties the page first, and must not be held up.
      addEventListener("beforeunload", (event) => text.isConnected && event.preventDefault(), { signal });
      return [
        h("p", {}, "Your receiver needs it to check that a delivery comes from Myelin. It is shown only this once."),
        h("div", { class: "shown-once" }, text, copyButton("Copy the secret", secret)),
        choice("I have saved the secret", h("input", { type: "checkbox", required: true })),
      ];
    },
    action: "Done",
  });
}

/** @param {List<Webhook>} list */
function addWebhook(list) {
  const url = h("input", { ...VERBATIM, type: "url", required: true, placeholder: "https://example.com/hooks/myelin" });
  const events = checkboxes(
    Object.entries(EVENTS).map(([id, name]) => ({ id, name })),
    Object.keys(EVENTS),
  );

  async function submit() {
    const body = { url: url.value, events: events.chosen().map(({ id }) => id) };
    if (!body.events.length) throw new Error("Choose at least one event.");
    const { secret, ...webhook } = await created(list, api("POST", PATH, { body }), IF_LOST);
    list.put(webhook);
    // Here and not in `done`, so that it is shown even to someone who has left the page meanwhile.
    showSecret(secret);
  }

  const fields = [field("URL", url), h("fieldset", {}, h("legend", {}, "Events"), events.elements)];
  openDialog({ title: "Add webhook", fields, action: "Add", submit });
}

/** @param {Context} context */
export function webhooksView(context) {
  return resourcePage(context, {
    title: "Webhooks",
    about: "A webhook tells your server when a turn ends or waits. Open one to see what was sent to it.",
    add: { label: "Add webhook", scope: SCOPE, open: addWebhook },
    path: PATH,
    icon: "webhook",
    empty: "No webhooks yet.",
    row: (/** @type {Webhook} */ webhook) => ({
      name: maskedUrl(webhook.url),
      href: address(PATH, webhook.id),
      details: [h("p", {}, eventNames(webhook))],
      meta: [`Added ${dateTime(webhook.created_at)}`],
      id: webhook.id,
      remove: { scope: SCOPE, consequence: CONSEQUENCE },
    }),
  });
}

/** @param {Context} context @param {string} id */
export async function webhookView({ signal, setHeader }, id) {
  if (!/^\w+$/.test(id)) return page(emptyState("search", "There is nothing at this address."));
  /** @type {Webhook} */
  const webhook = await api("GET", `${PATH}/${id}`, { signal });
  const deliveries = deliveryList(signal, id);
  const remove = () =>
    confirmDelete(
      `Delete ${maskedUrl(webhook.url)}?`,
      CONSEQUENCE,
      () => deleteResource(PATH, id),
      () => location.replace(address(PATH)),
    );
  const facts = factList({
    URL: revealableUrl(webhook.url),
    Events: eventNames(webhook),
    Added: dateTime(webhook.created_at),
  });

  setHeader("Webhook", copyButton("Copy the id", id), ...(can(SCOPE) ? [iconButton("trash", "Delete", remove)] : []));
  return page(
    backLink(address(PATH), "All webhooks"),
    facts,
    section(
      "Deliveries",
      [textButton("retry", "Refresh", deliveries.refresh)],
      h("p", { class: "about" }, "The last week's, newest first. One that fails is tried again for about a day."),
      deliveries.element,
    ),
  );
}
