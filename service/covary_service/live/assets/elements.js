// The only ways in which the page makes elements. Strings always become text nodes.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

export const html = (name, attributes, ...children) => fill(document.createElement(name), attributes, children);

export const svg = (name, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", name), attributes, children);

export const mark = () => html("i", { class: "mark" });

/** Replace only the children that differ, so that focus, selection and clicks survive a refresh. */
export function show(id, ...children) {
  const parent = document.getElementById(id);
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  const wanted = present(children);
  wanted.forEach((child, i) => {
    const old = parent.children[i];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > wanted.length) parent.lastChild.remove();
  // Focus follows the thing, and not its place in a list that has been sorted anew.
  if (focused) parent.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}
