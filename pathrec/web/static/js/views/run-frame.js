// What a run's two views share: the heading, the tabs and the search for a user or an item.

import { current, go, link, note } from "../address.js";
import { Refusal, askRun } from "../api.js";
import { h } from "../dom.js";
import { searchBox } from "../search-box.js";

/** `kind` is "user" or "item". The address gets the run's first one if it names none. */
export async function runFrame(run, kind) {
  if (!run) throw new Refusal(404, "This address names no run. Choose one under Runs.");
  const find = (q) => askRun(run, "nodes", { kind, q, k: 8 });
  const [record, [first]] = await Promise.all([askRun(run, ""), find("")]);
  const tab = (view, label) => h("a", { href: link(view, { run }), "aria-current": view === kind && "page" }, label);
  const itemTab = record.target ? `By ${record.words.item}` : `Related ${record.words.items}`;
  const heading = h(
    ".heading",
    h("h1", run),
    h("span.soft", `${record.model} on ${record.dataset}`),
    h("nav", { "aria-label": "This run" }, tab("user", "Recommendations"), tab("item", itemTab)),
  );
  const search = searchBox(record[`${kind}_type`], find, (id) => go({ item: null, [kind]: id }));

  /** Shows and returns the id that the address names. */
  function chosen() {
    if (!current().params.has(kind)) note({ [kind]: first.id });
    const id = current().params.get(kind);
    search.show(id);
    return id;
  }
  return { record, chosen, top: [heading, h("section.card.question", search)] };
}

export const asNodes = (rows, score = "score") =>
  rows.map((row) => ({ id: row.item, name: row.name, score: row[score] }));
