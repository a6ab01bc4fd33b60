// Builds elements, and brings the page up to date in place. Text only ever becomes a text node.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit"];

const nodesOf = (children) => [children].flat(Infinity).filter((child) => child != null && child !== false)
  .map((child) => (child instanceof Node ? child : new Text(child)));

// As in el("a.quiet", { href }, "text"). The attribute `key` tells an element from its siblings between draws.
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length > 0) node.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(key)) node[key] = value;
    // The content security policy allows no style attribute.
    else if (key === "width") node.style.width = value;
    else if (value != null && value !== false) node.setAttribute(key === "key" ? "data-key" : key, value);
  }
  node.append(...nodesOf(children));
  return node;
}

// Replaces only the letters that differ, so that a selection elsewhere in the text stays.
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  const shortest = Math.min(old.length, text.length);
  let [start, end] = [0, 0];
  while (start < shortest && old[start] === text[start]) start++;
  while (end < shortest - start && old.at(-end - 1) === text.at(-end - 1)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

function patchNode(node, wanted) {
  if (node instanceof Text) return patchText(node, wanted.data);
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "style") node.style.width = wanted.style.width;
    else if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = wanted[name];
  const value = wanted.matches("input, select") && node !== document.activeElement ? wanted.value : undefined;
  patchChildren(node, [...wanted.childNodes]);
  if (value !== undefined) node.value = value;
}

function patchChildren(parent, wanted) {
  const kindOf = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;
  const spare = Map.groupBy(parent.childNodes, kindOf);
  const nodes = wanted.map((fresh) => {
    const old = spare.get(kindOf(fresh))?.shift();
    if (old) patchNode(old, fresh);
    return old ?? fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  // Moving a node drops its focus and its selection, so the others move round such a one.
  const isInUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);
  let next = parent.firstChild;
  for (const node of nodes) {
    const isAhead = next?.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (node === next || (node.parentNode === parent && isAhead && isInUse(node))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

const CONTROLS = "a, button, input, select";

// What a control is known by, after it has been drawn anew.
export const identityOf = (node) =>
  node.matches(CONTROLS) ? node.getAttribute("href") ?? node.ariaLabel ?? (node.id || node.textContent) : null;

export function focusOn(parent, identity) {
  [...parent.querySelectorAll(CONTROLS)].find((node) => identityOf(node) === identity)?.focus({ preventScroll: true });
}

// A control that went away with the focus, and the section that has the focus until the control is back.
let missing;

export function patch(parent, children) {
  const focused = document.activeElement;
  const [identity, section] = [identityOf(focused), focused.closest("section")];
  patchChildren(parent, nodesOf(children));
  if (!focused.isConnected && section?.isConnected) {
    section.focus({ preventScroll: true });
    missing = { identity, section };
  } else if (missing?.section !== focused) {
    missing = undefined;
  }
  if (missing) focusOn(missing.section, missing.identity);
}
