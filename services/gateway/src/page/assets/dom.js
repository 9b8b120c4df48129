// Builds and updates elements. Strings only ever become text nodes; nothing here parses markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Props */

/** Control characters, and the marks that make text read in another order than it is stored. */
const INVISIBLE = /[^\P{Cc}\n\r\t]|[\u202a-\u202e\u2066-\u2069]/gu;
const HANDLERS = /** @type {const} */ (["onclick", "onchange", "oninput", "onsubmit", "onfocus"]);

/** @param {string} text */
function revealed(text) {
  return text.replace(INVISIBLE, (mark) => `⟨U+${mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}⟩`);
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .filter((child) => child !== false && child !== null && child !== undefined && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(revealed(String(child)))));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} [props] attributes, and handlers such as `onclick`
 * @param {...Child} children
 */
export function h(tag, props = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") Reflect.set(element, name, value);
    else if (value === true) setAttribute(element, name, "");
    else if (value !== false && value !== null && value !== undefined) setAttribute(element, name, String(value));
  }
  for (const child of nodes(children)) element.append(child);
  return element;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {string} value
 */
function setAttribute(element, name, value) {
  // The content policy refuses the attribute, and allows the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

/**
 * Makes `parent` hold `children`, changing only what differs, so that focus, selection and scrolling survive a live
 * update. Siblings that can come and go carry a `data-key`.
 * @param {Element} parent
 * @param {...Child} children
 */
export function draw(parent, ...children) {
  update(parent, nodes(children));
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function update(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const placed = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? adopt(old, node) : node;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let cursor = parent.firstChild;
  for (const node of placed) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
}

/** @param {Node} node */
function identity(node) {
  return node instanceof HTMLElement ? `${node.nodeName} ${node.dataset.key ?? node.id}` : node.nodeName;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function adopt(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  // `open` belongs to the reader.
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, fresh[name]);
  update(old, [...fresh.childNodes]);
  return old;
}

/** @param {string} id an element of index.html */
export function part(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
