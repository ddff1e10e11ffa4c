// A box that suggests nodes while one types: a combobox, driven by the arrow keys, Enter and Escape.

import { fill, h } from "./dom.js";

const TYPING_MS = 120;
let boxes = 0;

const words = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

/** Part of a number is another number: 0 does not mean 10, nor u1 u12. */
function mayMean(text, { id, name }) {
  const numbered = words(text).filter((word) => (name === id ? /\d/ : /^\d+$/).test(word));
  return id === text.trim() || numbered.every((word) => words(name).includes(word));
}

/** Resolves to the node that an address names. One that is not found has the text for its name. */
export async function named(find, id) {
  const rows = await find(id).catch(() => []);
  return rows.find((row) => row.id === id) ?? { id, name: id };
}

/**
 * `find(text)` resolves to rows of `id`, `name` and `near`. The element has `show(id)` and `relabel(text)`.
 * Without the focus, the box holds the name of the node on show. With `mayBeEmpty`, emptying it picks null.
 */
export function searchBox(label, find, pick, { placeholder = "A name or an id", mayBeEmpty = false } = {}) {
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
    placeholder,
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => (fill(remark), suggestSoon(input.value)),
    onfocus: () => input.select(),
    onkeydown,
    onblur: () => tabbing || leave(),
    onclick: () => list.hidden && suggestSoon(""),
  });
  const remark = h("p.complaint", { role: "status" });
  const NONE = { id: null, name: "" };
  let [rows, active, latest, timer, tabbing, chosen] = [[], -1, 0, null, false, NONE];
  const edited = () => input.value !== chosen.name;

  function close() {
    clearTimeout(timer);
    [rows, timer, list.hidden, input.ariaExpanded] = [[], null, true, "false"];
    input.removeAttribute("aria-activedescendant");
    latest++;
  }

  function choose(row) {
    close();
    fill(remark);
    [chosen, input.value] = [row, row.name];
    pick(row.id);
  }

  function leave() {
    close();
    if (!edited()) return;
    if (input.value.trim()) fill(remark, `Nothing was chosen for \u201c${input.value}\u201d.`);
    else if (mayBeEmpty) return choose(NONE);
    input.value = chosen.name;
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
    let problem = "Nothing has that name or id.";
    const found = await find(text).catch((error) => ((problem = error.message), []));
    if (mine !== latest) return false;
    [rows, timer, list.hidden, input.ariaExpanded] = [found, null, false, "true"];
    const option = (row, at) =>
      h(
        "li",
        { id: `${id}-${at}`, role: "option", onclick: () => choose(row) },
        row.name,
        row.name !== row.id && h("span.soft", ` id\u00a0${row.id}`),
      );
    const meant = rows.length > 0 && mayMean(text, rows[0]);
    const heading = !rows.length ? problem : (rows[0].near || !meant) && "Did you mean";
    fill(list, heading && h("li.soft", { role: "presentation" }, heading), rows.map(option));
    active = -1;
    if (meant) activate(0);
    else input.removeAttribute("aria-activedescendant");
    return true;
  }

  /** Takes the marked suggestion. Before the suggestions have been seen, a near miss is offered and not taken. */
  async function accept() {
    const seen = !list.hidden && timer === null;
    if (!seen) {
      clearTimeout(timer);
      if (!(await suggest(input.value)) || rows[0]?.near) return;
    }
    if (rows[active]) choose(rows[active]);
  }

  async function onkeydown(event) {
    if (event.isComposing) return;
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const typed = edited() && input.value.trim();
    if (move || event.key === "Enter") event.preventDefault();
    if (move) rows.length ? activate(active < 0 && move < 0 ? -1 : active + move) : suggest(typed ? input.value : "");
    else if (event.key === "Escape") (close(), (input.value = chosen.name));
    else if (event.key === "Enter" && !typed && (list.hidden || timer !== null)) leave();
    else if (event.key === "Enter") accept();
    else if (event.key === "Tab" && typed) {
      tabbing = true;
      await accept();
      tabbing = false;
      if (document.activeElement !== input) leave();
    }
  }

  return Object.assign(h(".search.field", caption, h(".anchor", input, list), remark), {
    relabel: (text) => fill(caption, text),
    /** Resolves to the node, with its name. */
    async show(nodeId) {
      if (nodeId !== chosen.id) {
        const mine = (chosen = nodeId === null ? NONE : { id: nodeId, name: nodeId });
        input.value = mine.name;
        fill(remark);
        if (nodeId !== null)
          mine.naming = named(find, nodeId).then(({ name }) => {
            if (mine === chosen && !edited()) input.value = name;
            mine.name = name;
          });
      }
      const mine = chosen;
      await mine.naming;
      return mine;
    },
  });
}
