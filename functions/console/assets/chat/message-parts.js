// What goes with a message's text: a chip for each part, and the dialogs that choose skills and a typed answer.

/** @import { Skill } from "../api/types.js" */
/** @import { Draft } from "./draft.js" */
/** @import { Part } from "./message.js" */
import { listAll } from "../api/client.js";
import { openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { checkboxes, field } from "../lib/forms.js";
import { icon, iconButton } from "../lib/icons.js";
import { parseJson } from "../lib/json.js";
import { region, spinner } from "../lib/load.js";
import { isUploading } from "./draft.js";

const EXAMPLE_SCHEMA = { type: "object", properties: { answer: { type: "string" } }, required: ["answer"] };

/** @param {Draft} draft */
export function chips(draft) {
  const { files, skills, schema } = draft.message;
  const typed = schema && [
    icon("code"),
    "Typed answer",
    iconButton("close", "Remove the typed answer", () => draft.write({ schema: undefined })),
  ];
  return [
    ...files.map((file) => partChip(draft, file, "file")),
    ...skills.map((skill) => partChip(draft, skill, "skill")),
    ...(typed ? [h("span", { class: "chip" }, typed)] : []),
  ];
}

/** @param {Draft} draft @param {Part} part @param {"file" | "skill"} kind */
function partChip(draft, part, kind) {
  const { name, problem } = part;
  return h(
    "span",
    { class: problem ? "chip failed" : "chip" },
    isUploading(part) ? spinner("Uploading") : icon(problem ? "alert" : kind),
    h("span", {}, h("bdi", { class: "clip", title: name }, name), problem && h("small", {}, problem)),
    draft.canUploadAgain(part) && iconButton("retry", `Upload ${name} again`, () => draft.uploadAgain(part)),
    iconButton("close", `Remove ${name}`, () => draft.remove(part)),
  );
}

/** @param {Draft} draft */
export function chooseSkills(draft) {
  /** @type {() => Part[]} */
  let chosen = () => draft.message.skills;

  /** @param {AbortSignal} signal */
  async function load(signal) {
    /** @type {Skill[]} */
    const skills = await listAll("skills", { signal });
    const boxes = checkboxes(
      skills,
      draft.message.skills.flatMap(({ id }) => id ?? []),
    );
    chosen = () => boxes.chosen().map(({ id, name }) => ({ id, name }));
    return skills.length
      ? boxes.elements
      : h("p", {}, "This project has no skills yet. Upload one on the Skills page.");
  }

  openDialog({
    title: "Skills for this message",
    fields(signal) {
      const { element, ready } = region(signal, load, "form");
      // The dialog opened with nothing before Cancel to take the focus.
      ready.then(() => document.activeElement?.textContent === "Cancel" && element.querySelector("input")?.focus());
      return [element];
    },
    action: "Done",
    submit: () => draft.write({ skills: chosen() }),
  });
}

/** @param {Draft} draft */
export function chooseSchema(draft) {
  const before = draft.message.schema ?? draft.state.lastSchema ?? EXAMPLE_SCHEMA;
  const input = h(
    "textarea",
    { class: "schema", rows: 12, spellcheck: "false", autocapitalize: "none" },
    JSON.stringify(before, null, 2),
  );
  openDialog({
    title: "Ask for a typed answer",
    fields: [field("JSON Schema", input, "The answer to this message will be one JSON value that matches it.")],
    action: "Done",
    submit() {
      const schema = parseSchema(input.value);
      draft.update({ lastSchema: schema });
      draft.write({ schema });
    },
  });
}

/** @param {string} text @returns {object} */
function parseSchema(text) {
  let schema;
  try {
    schema = parseJson(text);
  } catch (error) {
    throw new Error(`That is not JSON: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
  if (schema === null || typeof schema !== "object" || Array.isArray(schema)) {
    throw new Error('A schema is a JSON object, such as {"type": "number"}.');
  }
  return schema;
}
