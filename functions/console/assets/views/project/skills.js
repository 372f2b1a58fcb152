// The project's skills.

/** @import { Skill } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
/** @import { List } from "./resource-page.js" */
import { postFile } from "../../api/files.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { dateTime } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { created, resourcePage } from "./resource-page.js";

/** @param {List<Skill>} list */
function uploadSkill(list) {
  const input = h("input", { type: "file", accept: ".zip,.md", required: true });
  openDialog({
    title: "Upload skill",
    fields: [field("File", input, "A zip in the Agent Skills format, or a bare SKILL.md.")],
    action: "Upload",
    submit: () => created(list, postFile("skills", /** @type {FileList} */ (input.files)[0])),
    done: list.put,
  });
}

/** @param {Context} context */
export function skillsView(context) {
  return resourcePage(context, {
    title: "Skills",
    about:
      "A skill is a set of instructions and scripts that the agent reads when it needs them. Give skills to an agent, or choose them for a message beside the paper clip.",
    add: { label: "Upload skill", scope: "skills:write", open: uploadSkill },
    path: "skills",
    icon: "skill",
    empty: "No skills yet.",
    row: (/** @type {Skill} */ skill) => ({
      name: skill.name,
      details: [h("p", {}, skill.description)],
      meta: [`Added ${dateTime(skill.created_at)}`],
      id: skill.id,
      remove: { scope: "skills:write", consequence: "Later turns will go on without it. This cannot be undone." },
    }),
  });
}
