// The project's skills.

/** @import { Skill } from "../../api/types.js" */
/** @import { Context } from "../view.js" */
import { postFile } from "../../api/files.js";
import { h } from "../../lib/dom.js";
import { field } from "../../lib/forms.js";
import { resourcePage } from "./resource-page.js";

/** @param {Context} context */
export function skillsView(context) {
  return resourcePage(context, {
    title: "Skills",
    path: "skills",
    icon: "skill",
    about:
      "A skill is a set of instructions and scripts that the agent reads when it needs them. Choose skills for each message, beside the paper clip.",
    empty: "No skills yet.",
    describe: (/** @type {Skill} */ skill) => [h("p", {}, skill.description)],
    addLabel: "Upload skill",
    addForm() {
      const input = h("input", { type: "file", accept: ".zip,.md", required: true });
      return {
        fields: [field("File", input, "A zip in the Agent Skills format, or a bare SKILL.md.")],
        action: "Upload",
        submit: () => postFile("skills", /** @type {FileList} */ (input.files)[0]),
      };
    },
  });
}
