// A stored file in the conversation: click to download, with the picture itself if it is one.

/** @import { StoredFile } from "../api/types.js" */
import { downloadFile, fileUrl } from "../api/files.js";
import { can } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { icon } from "../lib/icons.js";

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const MAX_PREVIEW_BYTES = 20 * 1024 * 1024;

/** @param {StoredFile} file */
export function fileChip(file) {
  // Delivered files in different folders can share a name.
  const label = file.path || file.filename;
  const facts = [icon("file"), h("bdi", { class: "clip", title: label }, label), h("small", {}, size(file.size_bytes))];
  if (!can("files:read")) return h("div", { class: "attachment" }, h("span", { class: "chip" }, facts));

  const button = h(
    "button",
    { type: "button", class: "file", "aria-label": `Download ${label}`, onclick: download },
    facts,
    icon("download"),
  );
  const element = h("div", { class: "attachment" }, button);

  async function download() {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    await downloadFile(file).finally(() => (button.ariaBusy = null));
  }

  async function preview() {
    const src = await fileUrl(file);
    const image = h("img", { src, alt: label });
    await image.decode().finally(() => URL.revokeObjectURL(src));
    element.prepend(image);
  }

  if (PICTURE.test(file.mime_type) && file.size_bytes <= MAX_PREVIEW_BYTES) {
    // A picture that was deleted or is damaged keeps its chip alone.
    onceSeen(element, () => preview().catch(() => {}));
  }
  return element;
}

/** A long session has many pictures. @param {Element} element @param {() => void} action */
function onceSeen(element, action) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    action();
  });
  observer.observe(element);
}
