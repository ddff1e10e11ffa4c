// Building elements. Children are always added as text or as nodes, never parsed, so names stay text.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

const CONTROLS = "a[href], button:enabled, input, select, summary";
const lastFocused = new WeakMap();

/**
 * Replaces an element's children. Lists are flattened, and false and null are left out.
 * If that takes the focus away, it goes to the control with the same `data-key`, or else to the element.
 */
export function fill(element, ...children) {
  const focused = document.activeElement;
  const [within, waiting] = [element.contains(focused), element === focused];
  if (within && !waiting) lastFocused.set(element, focused.dataset.key);
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  if (!within || (waiting && !lastFocused.has(element))) return element;
  const key = lastFocused.get(element);
  const same = [...element.querySelectorAll(CONTROLS)].find((control) => key && control.dataset.key === key);
  focusOn(focused.isConnected && !waiting ? focused : (same ?? element));
  return element;
}

/** Also for what is no control: Tab then goes on from there. */
export function focusOn(element) {
  if (!element.matches(`${CONTROLS}, [tabindex]`)) element.tabIndex = -1;
  element.focus({ preventScroll: true });
}

/** Scrolls only if the element's beginning is out of sight. */
export function reveal(element) {
  const { top, height } = element.getBoundingClientRect();
  if (top < 0 || top + Math.min(height, 200) > innerHeight)
    element.scrollIntoView({ block: height > innerHeight ? "start" : "nearest" });
}

/** Tab stops at one row of a list or table, and the arrow keys, Home and End change which. */
export function oneStop(list) {
  const controls = (row) => [...row.querySelectorAll(CONTROLS)];
  const rows = [...list.querySelectorAll("li, tr")].filter((row) => controls(row).length);
  const place = (control) => rows.findIndex((row) => row.contains(control));
  const enter = (at) => rows.forEach((row, other) => controls(row).forEach((one) => (one.tabIndex = -(other !== at))));
  enter(Math.max(0, place(list.querySelector("[aria-current=true]"))));
  list.addEventListener("focusin", ({ target }) => place(target) >= 0 && enter(place(target)));
  list.addEventListener("keydown", (event) => {
    const at = place(event.target);
    const row = rows[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key]];
    if (!row || at < 0 || event.target.matches("select, pre, .scroll")) return;
    event.preventDefault();
    (controls(row)[controls(rows[at]).indexOf(event.target)] ?? controls(row)[0]).focus();
  });
  return list;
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

export const heading = (title, note, ...more) => h(".heading", h("h1", title), h("span.soft", note), more);

export const pill = (paint, ...label) => h("span.pill", { style: { background: paint } }, label);

export const button = (selector, label, onclick, attributes = {}) =>
  h(`button${selector}`, { type: "button", onclick, ...attributes }, label);

/** Text to paste elsewhere, under a heading and a button that copies it. */
export function copyable(title, text) {
  const shown = h("pre.query", { tabindex: 0 }, text);
  const copy = button(".small", "Copy", async () => {
    // Browsers offer the clipboard only on HTTPS and loopback; elsewhere the selection is left for Ctrl-C.
    const copied = await navigator.clipboard?.writeText(text).then(
      () => true,
      () => false,
    );
    if (!copied) getSelection().selectAllChildren(shown);
    copy.textContent = copied ? "Copied" : "Press Ctrl-C";
  });
  return h(".stack.tight", h(".row.apart", h("h3", title), copy), shown);
}

export const notices = (texts) => texts.map((text) => h("p.notice", { role: "status" }, text));

/** `options` are texts, or pairs of a value and its label. A `chosen` value that they lack is offered too. */
export function select(options, chosen, onchange, attributes = {}) {
  const labels = new Map(options.map((option) => (Array.isArray(option) ? option : [option, option])));
  if (chosen !== null && !labels.has(chosen)) labels.set(chosen, chosen);
  const choices = [...labels].map(([value, label]) => h("option", { value, selected: value === chosen }, label));
  return h("select", { ...attributes, onchange: (event) => onchange(event.target.value) }, choices);
}

/** A heading that begins with # marks a column of numbers. */
export function table(headings, rows) {
  const kind = (at) => (headings[at].startsWith("#") ? ".number" : "");
  const head = headings.map((text, at) => h(`th${kind(at)}`, { scope: "col" }, text.replace(/^#/, "")));
  const body = rows.map((row) =>
    h(
      "tr",
      row.map((cell, at) => h(`td${kind(at)}`, cell)),
    ),
  );
  return h(".scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}
