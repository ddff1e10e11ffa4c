// The best users for one item, with their reasons, beside the explanation for one of them.

import { askRun } from "../api.js";
import { card, h } from "../dom.js";
import { titled } from "../format.js";
import { ranked } from "../lists.js";
import { named } from "../search-box.js";
import { empty } from "../slot.js";
import { explainedList } from "./advice.js";
import { explanation } from "./explanation.js";
import { runFrame } from "./run-frame.js";

export async function reverseView(run) {
  const frame = await runFrame(run, "reverse");
  const { record, k } = frame;
  const search = await frame.subject("item");
  const { list, why, pick, show } = explainedList("user", "Ranking\u2026");

  async function bestUsers({ id: item, name }) {
    const { recommendations } = await askRun(run, "reverse", { item, k, why: true });
    frame.remember("item", item);
    const rows = recommendations.map(({ user, name, score, reason }) => ({ id: user, name, score, under: reason }));
    const listed = rows.length
      ? ranked(record.user_type, rows, { pick })
      : empty("Nothing left", `The model ranks no other ${record.words.user}.`);
    return h(".stack.tight", h("h3.whose", `For ${await name}`), listed);
  }

  function draw(version) {
    const item = search.chosen();
    async function explain(user) {
      const [found, node] = await Promise.all([
        askRun(run, "explain", { user, item: item.id, k }),
        named(frame.finder("user"), user),
      ]);
      return explanation(record, found, titled(record.user_type, node), { listShown: false });
    }
    show([version, item.id], () => bestUsers(item), explain);
  }

  const body = h(".advice.in-reverse", card(`Best ${record.words.users}`, list), why);
  return frame.following([h("section.card.question", search), body], draw);
}
