// The console's addresses, which live in the fragment: `#/users/ada%40example.com?tab=notes`.

/**
 * @param {string} page Such as `agents`, or nothing for the start page. @param {string | null} [id]
 * @param {Record<string, string | number | null | undefined>} [query]
 */
export function address(page, id, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => ((value ?? "") === "" ? [] : [[name, String(value)]]));
  const search = new URLSearchParams(given).toString();
  return `#/${page}${id ? `/${encodeURIComponent(id)}` : ""}${search && `?${search}`}`;
}

/** The parts of the address that is open. */
export function currentAddress() {
  const [, page, id, search] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page, id: decoded(id), query: new URLSearchParams(search) };
}

/** An address that was cut short or typed may hold a bare `%`. @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
