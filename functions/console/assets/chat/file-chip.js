// A stored file in the conversation: click to download, with a preview if it is a picture.

/** @import { StoredFile } from "../api/types.js" */
import { fileUrl } from "../api/files.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { icon } from "../lib/icons.js";

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const MAX_PREVIEW_BYTES = 5 * 1024 * 1024;
/** Browsers say nothing when they have finished reading a download's URL. */
const DOWNLOAD_GRACE_MS = 60_000;

/** @param {StoredFile} file */
export function fileChip(file) {
  // Delivered files in different folders can share a name.
  const label = file.path || file.filename;
  const button = h(
    "button",
    { type: "button", class: "file", "aria-label": `Download ${label}`, onclick: download },
    icon("file"),
    h("bdi", { class: "clip", title: label }, label),
    h("small", {}, size(file.size_bytes)),
    icon("download"),
  );
  const element = h("div", { class: "attachment" }, button);

  async function download() {
    button.ariaBusy = "true";
    try {
      const href = await fileUrl(file);
      h("a", { href, download: file.filename }).click();
      setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
    } finally {
      button.ariaBusy = null;
    }
  }

  /** @param {string} src */
  async function preview(src) {
    const image = h("img", { src, alt: label });
    await image.decode().finally(() => URL.revokeObjectURL(src));
    element.prepend(image);
  }

  if (PICTURE.test(file.mime_type) && file.size_bytes <= MAX_PREVIEW_BYTES) {
    // A picture that was deleted or is damaged keeps its chip alone.
    fileUrl(file)
      .then(preview)
      .catch(() => {});
  }
  return element;
}
