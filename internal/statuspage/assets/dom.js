// Builds and updates elements. A string child is always a text node, never markup.

/** @typedef {Node | string | false | undefined} Child A falsy child is omitted. */

/**
 * @param {Element} element
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function fillElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

export function createElement(tag, attributes, ...children) {
  return fillElement(document.createElement(tag), attributes, children);
}

export function createSvgElement(tag, attributes, ...children) {
  return fillElement(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

/** Makes the children of parent equal to nodes. It keeps existing nodes, and with them the focus and the selected text. */
function patchChildren(parent, nodes) {
  const oldNodes = [...parent.childNodes];
  for (const [index, node] of nodes.entries()) {
    const oldNode = oldNodes[index];
    if (!oldNode) {
      parent.append(node);
    } else if (oldNode.cloneNode().isEqualNode(node.cloneNode())) {
      patchChildren(oldNode, [...node.childNodes]);
    } else {
      oldNode.replaceWith(node);
    }
  }
  for (const oldNode of oldNodes.slice(nodes.length)) {
    oldNode.remove();
  }
}

/**
 * @param {string} id
 * @param {...Child} children
 */
export function setChildren(id, ...children) {
  const container = createElement('div', {}, ...children);
  patchChildren(document.getElementById(id), [...container.childNodes]);
}
