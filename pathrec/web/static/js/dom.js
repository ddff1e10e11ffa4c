// Building elements. Children are always added as text or as nodes, never parsed, so names stay text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. Lists are flattened, and false and null are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** h("p.soft", {title: "..."}, "text", ...): the attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  return filled(element, attributes, children);
}

export function svg(tag, attributes, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export const card = (title, ...children) => h("section.card", title && h("h2", title), children);

export const button = (selector, label, onclick, attributes = {}) =>
  h(`button${selector}`, { type: "button", onclick, ...attributes }, label);

/** `options` are pairs of a value and its label. */
export function select(options, chosen, onchange, attributes = {}) {
  const choices = options.map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { ...attributes, onchange: (event) => onchange(event.target.value) }, choices);
}

/** A heading that begins with # marks a column of numbers. */
export function table(headings, rows) {
  const kind = (at) => (headings[at].startsWith("#") ? ".number" : "");
  const head = headings.map((heading, at) => h(`th${kind(at)}`, { scope: "col" }, heading.replace(/^#/, "")));
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((cell, at) => h(`td${kind(at)}`, cell)),
    ),
  );
  return h(".scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}
