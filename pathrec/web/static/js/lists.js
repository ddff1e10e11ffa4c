// Ranked lists, and bars with labels.

import { h, oneStop } from "./dom.js";
import { decimal, titled } from "./format.js";

/** Draws values on one scale, on which negative ones lie left of zero. */
function tracks(values, paint) {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const share = (value) => `${(100 * value) / (high - low || 1)}%`;
  return (value) => {
    const style = { left: share(Math.min(value, 0) - low), width: share(Math.abs(value)), background: paint ?? "" };
    return h("span.track", h(value < 0 ? "i.negative" : "i", { style }));
  };
}

/** Rows have a `label`, a `value` and perhaps its `text` and a line to go `under` the bar. A `flat` one gets no bar. */
export function bars(rows, format = decimal) {
  const track = tracks(rows.map(({ value, flat }) => (flat ? 0 : value)));
  const line = ({ label, value, text, under, flat }) => [
    h("span.label", label),
    flat ? h("span") : track(value),
    h("span.number", text ?? format(value)),
    under && h("p.under.soft", under),
  ];
  return h(".bars", rows.map(line));
}

/** Rows have an `id`, a `name`, a `score`, and perhaps a `tag` and a line to go `under` it. With `pick`, each is a button. */
export function ranked(type, rows, { pick, chosen, format = decimal, paint } = {}) {
  const track = tracks(
    rows.map(({ score }) => score ?? 0),
    paint,
  );
  const entry = (row, at) => {
    const name = titled(type, row);
    const about = {
      "data-id": row.id,
      "data-key": row.id,
      title: row.name === row.id ? name : `${name} (id ${row.id})`,
    };
    const action = pick && { type: "button", onclick: () => pick(row.id), "aria-current": `${row.id === chosen}` };
    const cells = [h("span.number.soft", at + 1), h("span.name", name, row.tag && [" ", h("span.tag", row.tag)])];
    if (row.score !== null) cells.push(track(row.score), h("span.number.value", format(row.score)));
    if (row.under) cells.push(h("span.under.soft", row.under));
    return h("li", h(pick ? "button.entry" : ".entry", { ...about, ...action }, cells));
  };
  return oneStop(h("ol.ranked", rows.map(entry)));
}

/** Marks the row with this id in the lists under an element, and no other. */
export function markChosen(element, id) {
  for (const entry of element.querySelectorAll("button.entry")) entry.ariaCurrent = `${entry.dataset.id === id}`;
}
