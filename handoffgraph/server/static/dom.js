// Building the page. Strings only ever become text nodes and attribute values.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

/** `h("p.muted", {role: "status"}, "text", child)` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(
    document.createElement(tag),
    { class: classes.join(" ") || null, ...attributes },
    children,
  );
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (label, onclick, style = "plain") =>
  h(`button.${style}`, { type: "button", onclick }, label);

export const empty = (title, hint) => h("div.empty", {}, h("h2", {}, title), h("p", {}, hint));

export const badge = (text, tone = "quiet") => h(`span.badge.${tone}`, {}, text);

/** Leaves equal text alone, so that a selection survives and nothing is announced twice. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Replaces a node's children only if they would differ. For parts that take no focus. */
export function setChildren(node, ...children) {
  const next = node.cloneNode();
  next.append(...children.filter(Boolean));
  if (!next.isEqualNode(node)) node.replaceChildren(...next.childNodes);
}

/** Makes `parent` list `items`, keeping each item's node, and calling its `update` if it has one. */
export function keyed(parent, items, keyOf, create) {
  const old = new Map([...parent.children].map((node) => [node.key, node]));
  const nodes = items.map((item) => {
    const key = keyOf(item);
    const node = old.get(key) ?? Object.assign(create(item), { key });
    old.delete(key);
    node.update?.(item);
    return node;
  });
  for (const node of old.values()) node.remove();
  nodes.forEach((node, index) => {
    // Moving a node would blur it, so the others move around the one that has the focus.
    if (node.contains(document.activeElement)) {
      while (parent.children[index] !== node) parent.append(parent.children[index]);
    } else if (parent.children[index] !== node) {
      parent.insertBefore(node, parent.children[index] ?? null);
    }
  });
}

/** Makes a select list `[value, label]` pairs. Each option is kept, and so is the choice. */
export function setOptions(select, choices) {
  function optionFor([value]) {
    const option = h("option", { value });
    option.update = ([, label]) => setText(option, label);
    return option;
  }
  keyed(select, choices, ([value]) => value, optionFor);
}

/** Up and down move the focus among the `selector`s in `list`. */
export function arrows(list, selector) {
  list.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    const stops = [...list.querySelectorAll(selector)].filter((node) => node.checkVisibility());
    stops[stops.indexOf(event.target) + step]?.focus();
    event.preventDefault();
  });
  return list;
}
