// A message while it is being written, and its ways to and from the API.

/** @import { MessageIn } from "../api/types.js" */

/**
 * @typedef {object} Part A file or a skill.
 * @property {string} name
 * @property {string} [id] Missing until a file is uploaded.
 * @property {string} [problem] Why it cannot be sent.
 *
 * @typedef {object} Message
 * @property {string} text
 * @property {Part[]} files
 * @property {Part[]} skills
 * @property {object} [schema] For a typed answer.
 * @property {string} [replaces] The turn that it is an edit of.
 *
 * @typedef {{content: string, files: {id: string, filename: string}[], skills: {id: string, name: string}[]}} Accepted
 */

/** @returns {Message} */
export function emptyMessage() {
  return { text: "", files: [], skills: [] };
}

/** A message that the server has, to be written again. @param {Accepted} accepted @returns {Message} */
export function messageFrom({ content, files, skills }) {
  return {
    text: content,
    files: files.map(({ id, filename }) => ({ id, name: filename })),
    skills: skills.map(({ id, name }) => ({ id, name })),
  };
}

/** One message with all of two. @param {Message} first @param {Message} second @returns {Message} */
export function joined(first, second) {
  /** @param {"files" | "skills"} kind */
  const both = (kind) => [
    ...first[kind],
    ...second[kind].filter(({ id }) => !id || first[kind].every((part) => part.id !== id)),
  ];
  return {
    text: [first.text, second.text].filter(Boolean).join("\n\n"),
    files: both("files"),
    skills: both("skills"),
    schema: second.schema ?? first.schema,
    replaces: second.replaces ?? first.replaces,
  };
}

/** Throws if a part cannot be sent: a message never goes without one. @param {Message} message @returns {MessageIn} */
export function bodyOf({ text, files, skills, schema, replaces }) {
  /** @param {Part} part */
  function idOf({ id, name, problem }) {
    if (id && !problem) return id;
    throw new Error(`The message was not sent, because “${name}” cannot go with it.`);
  }
  return {
    content: text,
    files: files.map(idOf),
    skills: skills.map(idOf),
    output_schema: /** @type {MessageIn["output_schema"]} */ (schema),
    replaces,
  };
}
