// One item in one run: its neighbours in the model, and in each of the model's modalities.

import { go, link } from "../address.js";
import { askRun, refusal } from "../api.js";
import { card, h } from "../dom.js";
import { colour, decimal, short } from "../format.js";
import { ranked } from "../lists.js";
import { empty, slot } from "../slot.js";
import { asNodes, runFrame } from "./run-frame.js";

const NOTHING = "The model relates it to nothing.";
const COUNTED = {
  next: { title: "Taken next", none: "Nobody took anything after this item." },
  together: { title: "Taken together", none: "Nobody took anything at the same moment as this item." },
};

export async function itemView(run) {
  const frame = await runFrame(run, "item");
  const { record, k } = frame;
  const [search, modalities] = await Promise.all([frame.subject("item"), askRun(run, "modalities")]);
  const views = [null, ...modalities].map((by) => ({ by, body: slot() }));

  async function neighbours({ id: item, name }, by, paint) {
    const rows = await askRun(run, "related", { item, by, k }).catch(refusal(400));
    frame.remember("item", item);
    if (rows instanceof Error) {
      const elsewhere = h("a", { href: link("similar", { dataset: record.dataset }) }, "compare along a meta path");
      return empty("No neighbours", rows.message, " Or ", elsewhere, ".");
    }
    if (!rows.length)
      return empty("No neighbours", by ? (COUNTED[by]?.none ?? `This item has no ${by} to go on.`) : NOTHING);
    const listed = ranked(record.item_type, asNodes(rows), {
      pick: (id) => go({ item: id }),
      paint,
      format: by in COUNTED ? short : decimal,
    });
    return h(".stack.tight", h("h3.whose", `From ${await name}`), listed);
  }

  function draw(version) {
    const item = search.chosen();
    views.forEach(({ by, body }, at) => body.load([version, item.id], () => neighbours(item, by, colour(at))));
  }

  const title = (by) => (by ? (COUNTED[by]?.title ?? `By ${by}`) : "In the model as a whole");
  const columns = views.map(({ by, body }) => card(title(by), body));
  return frame.following([h("section.card.question", search), h(".columns", columns)], draw);
}
