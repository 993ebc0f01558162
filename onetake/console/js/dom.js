// Describes elements, and brings the page in line with the description. Elements are changed in
// place, so focus and playback survive. A string only ever becomes a text node, never markup.

const SVG = "http://www.w3.org/2000/svg";
const LIVE_PROPERTIES = new Set(["checked", "selected"]);
const drawn = new WeakMap();

/** `h("a.button", { href }, "Text")`. A changed `key` makes a new element. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = isAttributes(rest[0]) ? rest.shift() : {};
  const className = [...classes, given.class].filter(Boolean).join(" ") || null;
  return new Described(tag, { ...given, class: className }, rest.flat(Infinity));
}

class Described {
  constructor(tag, { key, ...attributes }, children) {
    Object.assign(this, { tag, key, attributes, children });
  }
}

const isAttributes = (value) => value?.constructor === Object;

export function render(parent, children) {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    const node = child instanceof Described ? element(parent, old, child) : text(old, child);
    if (!old) parent.append(node);
    else if (old !== node) old.replaceWith(node);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

// A child that is left out keeps its place as empty text, so that its siblings stay as they are.
function text(old, value) {
  const data = value === false ? "" : String(value ?? "");
  if (old?.nodeType !== Node.TEXT_NODE) return document.createTextNode(data);
  if (old.data !== data) old.data = data;
  return old;
}

function element(parent, old, next) {
  const before = old && drawn.get(old);
  const same = before?.tag === next.tag && before.key === next.key;
  const node = same ? old : create(parent, next.tag);
  const previous = same ? before.attributes : {};
  render(node, next.children);
  for (const name of Object.keys({ ...previous, ...next.attributes })) {
    const value = next.attributes[name];
    if (value !== previous[name] || LIVE_PROPERTIES.has(name)) assign(node, name, value);
  }
  drawn.set(node, next);
  return node;
}

function create(parent, tag) {
  const inSvg = tag === "svg" || parent.namespaceURI === SVG;
  return inSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function assign(node, name, value) {
  if (name.startsWith("on")) node[name] = value ?? null;
  else if (name === "value" && node.matches("input, textarea")) fill(node, value ?? "");
  else if (name === "style") node.style.cssText = value ?? "";
  else if (LIVE_PROPERTIES.has(name)) node[name] = Boolean(value);
  else if (value == null || (value === false && !name.startsWith("aria-"))) {
    node.removeAttribute(name);
  } else node.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : value);
}

// Setting the value that a field already has would move its caret.
function fill(field, value) {
  if (field.value !== String(value)) field.value = value;
}
