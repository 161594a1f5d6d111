// DOM helpers. User-supplied text only ever becomes a text node, or an escaped chart label.
//
// The functions that update content preserve unchanged nodes, so that a text selection or a click
// in progress survives an update.

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS(SVG_NAMESPACE, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function setText(element, text) {
  const oldText = element.textContent;
  if (text === oldText) return;
  if (oldText && text.startsWith(oldText)) {
    element.lastChild.appendData(text.slice(oldText.length));
  } else {
    element.textContent = text;
  }
}

export const setTextById = (id, text) => setText(getElement(id), text);

/** Set the children of `parent`, without detaching those that keep their relative order. */
export function setChildren(parent, children) {
  const retainedChildren = new Set(children);
  for (const child of [...parent.children]) {
    if (!retainedChildren.has(child)) child.remove();
  }
  let nextChild = parent.firstElementChild;
  for (const child of children) {
    if (child === nextChild) nextChild = nextChild.nextElementSibling;
    else parent.insertBefore(child, nextChild);
  }
}

/** Replace the children of an element, unless the new ones have the same content. */
export function replaceChildrenIfChanged(id, children) {
  const oldChildren = getElement(id).children;
  const isUnchanged =
    oldChildren.length === children.length &&
    children.every((child, index) => child.isEqualNode(oldChildren[index]));
  if (!isUnchanged) getElement(id).replaceChildren(...children);
}

export function containsTextSelection(element) {
  const textSelection = getSelection();
  return !textSelection.isCollapsed && textSelection.containsNode(element, true);
}

/** Show an element if `isVisible` is truthy, and hide it otherwise. */
export function setVisible(id, isVisible) {
  getElement(id).hidden = !isVisible;
}

/** Show `text` in an element, or hide the element if `text` is falsy. */
export function setMessage(id, text) {
  setVisible(id, text);
  setTextById(id, text || "");
}
