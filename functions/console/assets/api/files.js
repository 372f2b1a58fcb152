// Uploads and downloads.

/** @import { StoredFile } from "./types.js" */
import { size } from "../lib/format.js";
import { h } from "../lib/dom.js";
import { ApiError, api, checkedFetch, connectionLost, request } from "./client.js";

const MAX_MULTIPART_BYTES = 4 * 1024 * 1024;
const MAX_BYTES = 100 * 1024 * 1024;
/** Browsers say nothing when they have finished reading a download's URL. */
const DOWNLOAD_GRACE_MS = 60_000;

/** @param {string} path @param {File} file @param {AbortSignal} [signal] @param {string | null} [user] */
export function postFile(path, file, signal, user) {
  const body = new FormData();
  if (user) body.append("user", user);
  body.append("file", file);
  return api("POST", path, { body, signal });
}

/**
 * @param {File} file @param {AbortSignal} [signal] @param {string | null} [user] The end user whose file it is.
 * @returns {Promise<StoredFile>}
 */
export async function uploadFile(file, signal, user) {
  if (file.size > MAX_BYTES) throw new ApiError(413, `A file can be at most ${size(MAX_BYTES)}.`);
  if (file.size <= MAX_MULTIPART_BYTES) return postFile("files", file, signal, user);
  const body = { filename: file.name, size_bytes: file.size, user: user || undefined };
  const upload = await api("POST", "files/uploads", { body, signal });
  await checkedFetch(upload.upload_url, { method: "PUT", body: file, signal });
  return api("POST", `files/${upload.id}/complete`, { signal });
}

/**
 * Stored bytes at a blob: URL, which the caller revokes. They are relabelled because such a URL
 * has the console's origin: opened in a tab, an HTML or SVG file must not become a page there.
 * @param {string} path Below /v1/.
 */
export async function blobUrl(path) {
  const response = await request("GET", path);
  const bytes = await response.blob().catch(connectionLost);
  return URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
}

/** Saves the file under its name. @param {{id: string, filename: string}} file */
export async function downloadFile(file) {
  const href = await blobUrl(`files/${file.id}/content`);
  h("a", { href, download: file.filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_GRACE_MS);
}
