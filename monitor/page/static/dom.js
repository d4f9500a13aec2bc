// Describes elements, and changes the document only where a new description differs, so that
// focus, scrolling and a drag outlive each refresh. Text only ever goes into text nodes.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text", "title"]);
const LIVE_PROPS = new Set(["value", "selectedIndex"]); // The reader changes these too.

/** `name` is a tag with its classes, such as "p.note". A child that is null or false is blank. */
export function h(name, props, ...children) {
  const [tag, ...classes] = name.split(".");
  const className = [...classes, props?.class].filter(Boolean).join(" ");
  return {
    tag,
    props: { ...props, class: className || null },
    children: children.flat(Infinity).map(described),
  };
}

function described(child) {
  return child?.tag ? child : { text: child == null || child === false ? "" : String(child) };
}

export function renderer(root) {
  let shown = [];
  return (...children) => {
    const focused = document.activeElement;
    const wanted = children.map(described);
    patchChildren(root, shown, wanted);
    shown = wanted;
    if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  };
}

const identity = (item, index) => `${item.tag} ${item.props?.key ?? index}`;

function patchChildren(parent, before, after) {
  const unused = new Map(before.map((item, index) => [identity(item, index), item]));
  const kept = new Set();
  after.forEach((item, index) => {
    const old = unused.get(identity(item, index));
    unused.delete(identity(item, index));
    kept.add(patch(old, item));
  });
  for (const item of before) if (!kept.has(item.node)) item.node.remove();
  let next = parent.firstChild;
  for (const { node } of after) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  if (SVG_TAGS.has(tag)) return document.createElementNS("http://www.w3.org/2000/svg", tag);
  return document.createElement(tag);
}

function patch(old, item) {
  const node = (item.node = old?.node ?? create(item));
  if (!item.tag) {
    if (node.data !== item.text) node.data = item.text;
    return node;
  }
  patchChildren(node, old?.children ?? [], item.children);
  for (const name of Object.keys({ ...old?.props, ...item.props })) {
    const value = item.props[name];
    if (LIVE_PROPS.has(name) || value !== old?.props[name]) assign(node, name, value);
  }
  return node;
}

function assign(node, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) node[name] = value;
  else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
  else if (LIVE_PROPS.has(name)) {
    if (String(node[name]) !== String(value)) node[name] = value;
  } else if (value == null) node.removeAttribute(name);
  else node.setAttribute(name, value);
}
