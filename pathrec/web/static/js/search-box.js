// A box that suggests nodes while one types: a combobox, driven by the arrow keys, Enter and Escape.

import { fill, h } from "./dom.js";

const TYPING_MS = 120;
let boxes = 0;

/** `find(text)` resolves to rows of `id`, `name` and `near`. The element has `show(id)` and `relabel(text)`. */
export function searchBox(label, find, pick) {
  const id = `search${++boxes}`;
  const list = h("ul", {
    id: `${id}-list`,
    role: "listbox",
    hidden: true,
    onmousedown: (event) => event.preventDefault(),
  });
  const caption = h("label", { for: id }, label);
  const input = h("input", {
    id,
    role: "combobox",
    "aria-controls": list.id,
    "aria-autocomplete": "list",
    "aria-expanded": "false",
    placeholder: "A name or an id",
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => suggestSoon(input.value),
    onfocus,
    onkeydown,
    onblur: close,
    onclick: () => list.hidden && suggestSoon(""),
  });
  let [rows, active, latest, timer, chosen] = [[], 0, 0, null, null];

  function onfocus() {
    input.select();
  }

  function close() {
    clearTimeout(timer);
    [rows, timer, list.hidden, input.ariaExpanded] = [[], null, true, "false"];
    input.removeAttribute("aria-activedescendant");
    latest++;
  }

  function choose(row) {
    close();
    [chosen, input.value] = [row.id, row.name];
    pick(row.id);
  }

  function activate(at) {
    active = (at + rows.length) % rows.length;
    list.querySelectorAll("[role=option]").forEach((option, place) => (option.ariaSelected = `${place === active}`));
    input.setAttribute("aria-activedescendant", `${id}-${active}`);
  }

  function suggestSoon(text) {
    clearTimeout(timer);
    latest++;
    timer = setTimeout(() => suggest(text), TYPING_MS);
  }

  /** Resolves to whether its suggestions are the ones on show. */
  async function suggest(text) {
    const mine = ++latest;
    let remark = "Nothing has that name or id.";
    const found = await find(text).catch((error) => ((remark = error.message), []));
    if (mine !== latest) return false;
    [rows, timer, list.hidden, input.ariaExpanded] = [found, null, false, "true"];
    const option = (row, at) =>
      h(
        "li.clip",
        { id: `${id}-${at}`, role: "option", onclick: () => choose(row) },
        row.name,
        row.name !== row.id && h("span.soft", ` ${row.id}`),
      );
    const heading = !rows.length ? remark : rows[0].near && "Did you mean";
    fill(list, heading && h("li.soft", { role: "presentation" }, heading), rows.map(option));
    if (rows.length) activate(0);
    return true;
  }

  async function onkeydown(event) {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") close();
    if (event.isComposing || !(move || event.key === "Enter")) return;
    event.preventDefault();
    if (move) return rows.length ? activate(active + move) : suggest("");
    if (rows.length && timer === null) return choose(rows[active]);
    // Enter came before the suggestions did. A near miss is offered, not taken.
    clearTimeout(timer);
    if ((await suggest(input.value)) && rows.length && !rows[0].near) choose(rows[0]);
  }

  return Object.assign(h(".search.field", caption, input, list), {
    relabel: (text) => fill(caption, text),
    async show(nodeId) {
      if (nodeId === chosen) return;
      [chosen, input.value] = [nodeId, nodeId ?? ""];
      const [row] = nodeId === null ? [] : await find(nodeId).catch(() => []);
      if (row?.id === nodeId && input.value === nodeId) input.value = row.name;
    },
  });
}
