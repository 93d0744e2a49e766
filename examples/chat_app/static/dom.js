export const $ = (id) => document.getElementById(id);

// Children are appended as nodes or as text, and never read as HTML.
export function el(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

// Replaces only the children that differ, so a redraw keeps the selection. The focus is found again by its id.
export function redraw(parent, children) {
  const [focused, old, nodes] = [document.activeElement, [...parent.children], children.flat().filter(Boolean)];
  nodes.forEach((node, at) => (old[at] ? old[at].isEqualNode(node) || old[at].replaceWith(node) : parent.append(node)));
  old.slice(nodes.length).forEach((node) => node.remove());
  if (!focused.isConnected) ($(focused.id) ?? $("scroller")).focus({ preventScroll: true });
}
