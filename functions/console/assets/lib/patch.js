// Brings nodes up to date with the fewest changes, so that the reader's selection, focus and scrolling survive.

/**
 * Makes `parent`'s children, from `first` on, like `wanted`.
 * @param {Node} parent @param {ChildNode | null} first @param {Node[]} wanted
 */
export function patch(parent, first, wanted) {
  let old = first;
  for (const node of wanted) {
    const next = old?.nextSibling ?? null;
    if (old) update(old, node);
    else parent.appendChild(node);
    old = next;
  }
  while (old) {
    const stale = old;
    old = old.nextSibling;
    stale.remove();
  }
}

/** @param {ChildNode} old @param {Node} node */
function update(old, node) {
  if (old.isEqualNode(node)) return;
  if (old instanceof Text && node instanceof Text && node.data.startsWith(old.data)) {
    old.appendData(node.data.slice(old.length));
  } else if (old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode())) {
    patch(old, old.firstChild, [...node.childNodes]);
  } else {
    old.replaceWith(node);
  }
}
