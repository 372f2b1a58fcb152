// A stored file in the conversation: click to download, with the picture itself if it is one.

/** @import { StoredFile } from "../api/types.js" */
import { downloadFile } from "../api/files.js";
import { can } from "../api/identity.js";
import { h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { whileBusy } from "../lib/guard.js";
import { icon, iconButton } from "../lib/icons.js";
import { onceSeen, picture } from "./picture.js";

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const MAX_PREVIEW_BYTES = 20 * 1024 * 1024;

/** @param {StoredFile} file */
export function fileChip(file) {
  // Delivered files in different folders can share a name.
  const label = file.path || file.filename;
  const facts = [icon("file"), h("bdi", { class: "clip" }, label), h("small", {}, size(file.size_bytes))];
  if (!can("files:read")) return h("div", { class: "attachment" }, h("div", { class: "chip" }, facts));

  /** @type {HTMLElement} */
  const button = iconButton("download", `Download ${label}`, () => whileBusy(button, () => downloadFile(file)));
  const element = h("div", { class: "attachment" }, h("div", { class: "file" }, facts, button));

  const preview = async () => element.prepend(await picture(`files/${file.id}/content`, label));
  if (PICTURE.test(file.mime_type) && file.size_bytes <= MAX_PREVIEW_BYTES) {
    // A picture that was deleted or is damaged keeps its chip alone.
    onceSeen(element, () => preview().catch(() => {}));
  }
  return element;
}
