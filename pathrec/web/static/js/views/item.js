// One item in one run: its neighbours in the model, and in each of the model's modalities. Under a named
// target, also the best users for it.

import { go, link } from "../address.js";
import { askRun } from "../api.js";
import { card, h } from "../dom.js";
import { colour } from "../format.js";
import { ranked } from "../lists.js";
import { empty, slot } from "../slot.js";
import { asNodes, runFrame } from "./run-frame.js";

const NOTHING = "The model relates it to nothing.";
const COUNTED = {
  next: { title: "Taken next", none: "Nobody took anything after this item." },
  together: { title: "Taken together", none: "Nobody took anything at the same moment as this item." },
};

export async function itemView(run) {
  const [{ record, chosen, top }, modalities] = await Promise.all([
    runFrame(run, "item"),
    run && askRun(run, "modalities"),
  ]);
  const views = [null, ...modalities].map((by) => ({ by, body: slot() }));
  const best = slot();

  async function neighbours(item, by, paint) {
    const rows = await askRun(run, "related", { item, by }).catch((error) => {
      if (error.status !== 400) throw error;
      return error;
    });
    if (rows instanceof Error) {
      const elsewhere = h("a", { href: link("similar", { dataset: record.dataset }) }, "compare along a meta path");
      return empty("No neighbours", rows.message, " Or ", elsewhere, ".");
    }
    if (!rows.length)
      return empty("No neighbours", by ? (COUNTED[by]?.none ?? `This item has no ${by} to go on.`) : NOTHING);
    return ranked(record.item_type, asNodes(rows), { pick: (id) => go({ item: id }), paint });
  }

  async function bestUsers(item) {
    const { recommendations } = await askRun(run, "reverse", { item });
    if (!recommendations.length) return empty("Nothing left", `The model ranks no other ${record.words.user}.`);
    const rows = recommendations.map(({ user, name, score }) => ({ id: user, name, score }));
    return ranked(record.user_type, rows, { pick: (user) => (location.hash = link("user", { run, user, item })) });
  }

  function update() {
    const item = chosen();
    if (record.target) best.load(item, () => bestUsers(item));
    views.forEach(({ by, body }, at) => body.load(item, () => neighbours(item, by, colour(at))));
  }

  const columns = views.map(({ by, body }) => card(by ? (COUNTED[by]?.title ?? `By ${by}`) : "In the model as a whole", body));
  if (record.target) columns.unshift(card(`Best ${record.words.users}`, best));
  return Object.assign(h(".stack", top, h(".columns", columns)), { update });
}
