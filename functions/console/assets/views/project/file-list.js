// A list of stored files, and the dialog that adds to it.

/** @import { File as ProjectFile } from "../../api/types.js" */
/** @import { Kind, List } from "./resource-page.js" */
import { downloadFile, uploadFile } from "../../api/files.js";
import { can } from "../../api/identity.js";
import { address } from "../../lib/address.js";
import { openDialog } from "../../lib/dialog.js";
import { h } from "../../lib/dom.js";
import { explain, isAbort } from "../../lib/errors.js";
import { dateTime, size } from "../../lib/format.js";
import { field } from "../../lib/forms.js";
import { checkedUser } from "./names.js";
import { VERBATIM } from "./parts.js";

/** @typedef {{user?: string | null, session_id?: string | null}} Filter At most one of the two. */

/** @param {Filter} filter */
function nothingFor({ user, session_id }) {
  if (session_id) return "This session has delivered no files.";
  return user ? "This user has no files." : "No files yet.";
}

/** @param {ProjectFile} file @param {List<ProjectFile>} list */
function download(file, list) {
  return downloadFile(file).catch((error) => {
    if (error.type === "file_not_found") list.remove(file);
    throw error;
  });
}

/** @param {Filter} filter @returns {Kind<ProjectFile>} */
export function filesOf(filter) {
  return {
    label: "Files",
    path: "files",
    query: filter,
    icon: "file",
    empty: nothingFor(filter),
    row: (file, list) => ({
      // Delivered files in different folders can share a name.
      name: file.path || file.filename,
      meta: [
        size(file.size_bytes),
        `${file.session_id ? "Delivered" : "Uploaded"} ${dateTime(file.created_at)}`,
        file.user && !filter.user && h("a", { href: address("users", file.user) }, "For ", h("bdi", {}, file.user)),
        file.session_id &&
          can("sessions:read") &&
          h("a", { href: address("sessions", file.session_id) }, "Open the session"),
      ],
      id: file.id,
      actions: [{ icon: "download", label: "Download", run: () => download(file, list) }],
      remove: {
        scope: "files:write",
        consequence: "It can no longer be downloaded or attached. This cannot be undone.",
      },
    }),
  };
}

/**
 * Uploads each of the chosen files. Those that fail stay chosen, so that trying again repeats no other.
 * @param {string} user Whose they are unless that is changed, or nothing.
 * @param {(file: ProjectFile) => void} arrived @param {(user: string) => void} done Told whose they were.
 */
export function uploadFiles(user, arrived, done) {
  const input = h("input", { type: "file", multiple: true, required: true });
  const owner = h("input", { ...VERBATIM, value: user });
  const progress = h("small", { role: "status" });

  async function submit() {
    const whose = owner.value && checkedUser(owner.value);
    const files = [...(input.files ?? [])];
    const left = new DataTransfer();
    const problems = [];
    for (const [index, file] of files.entries()) {
      progress.textContent = `Uploading ${file.name} (${index + 1} of ${files.length})…`;
      try {
        arrived(/** @type {ProjectFile} */ (await uploadFile(file, undefined, whose)));
      } catch (error) {
        if (isAbort(error)) throw error;
        left.items.add(file);
        problems.push(`The upload of ${file.name} failed. ${explain(error)}`);
      }
    }
    const uploaded = files.length - problems.length;
    progress.textContent = uploaded ? `${uploaded} of ${files.length} uploaded.` : "";
    input.files = left.files;
    if (problems.length) throw new Error(problems.join("\n"));
    return whose;
  }

  const fields = [
    field("Files", input),
    field("User id", owner, "Optional. A user's files are erased along with them."),
    progress,
  ];
  openDialog({ title: "Upload files", fields, action: "Upload", submit, done });
}
