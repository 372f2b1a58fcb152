// Pictures in the conversation. They are fetched with the key, so an <img> cannot name their address.

/** @import { EventOf } from "../api/types.js" */
import { blobUrl } from "../api/files.js";
import { h } from "../lib/dom.js";
import { region } from "../lib/load.js";

/** @param {string} path Below /v1/. @param {string} alt */
export async function picture(path, alt) {
  const src = await blobUrl(path);
  const image = h("img", { src, alt });
  await image.decode().finally(() => URL.revokeObjectURL(src));
  return image;
}

/** A long session has many pictures. @param {Element} element @param {() => void} action */
export function onceSeen(element, action) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    action();
  });
  observer.observe(element);
}

/** Those that a call showed the model, if any. @param {string} sessionId @param {EventOf<"agent.tool_result">} result */
export function shownPictures(sessionId, { media = [] }) {
  const paths = media
    .filter(({ mime_type }) => mime_type.startsWith("image/"))
    .map(({ name }) => `sessions/${sessionId}/media/${encodeURIComponent(name)}`);
  if (paths.length === 0) return null;
  const element = h("div", { class: "shown" });
  const load = () => Promise.all(paths.map((path) => picture(path, "A picture that the model was shown")));
  onceSeen(element, () => element.append(region(new AbortController().signal, load).element));
  return element;
}
