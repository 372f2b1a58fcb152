// What the user said, with its files and skills.

/** @import { EventOf } from "../api/types.js" */
/** @import { TurnActions } from "./turn-end.js" */
import { can } from "../api/identity.js";
import { copyButton } from "../lib/copy.js";
import { h } from "../lib/dom.js";
import { dateTime } from "../lib/format.js";
import { icon, iconButton } from "../lib/icons.js";
import { fileChip } from "./file-chip.js";

/** @param {EventOf<"user.message" | "user.steer">} event @param {TurnActions} actions */
export function userMessage(event, actions) {
  const skills = event.skills.map((skill) => h("span", { class: "chip" }, icon("skill"), skill.name));
  const extras = [...event.files.map(fileChip), ...skills];
  const isSteer = event.type === "user.steer";
  return h(
    "article",
    { class: "prompt", "aria-label": "You" },
    event.content && h("p", { dir: "auto", title: dateTime(event.created_at) }, event.content),
    extras.length > 0 && h("div", { class: "chips" }, extras),
    h(
      "div",
      { class: "message-actions" },
      // Only the message that began a turn can be replaced.
      !isSteer && can("sessions:write") && iconButton("rename", "Edit message", () => actions.edit(event.turn_id)),
      event.content && copyButton("Copy message", event.content),
    ),
  );
}
