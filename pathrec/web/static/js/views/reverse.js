// The best users for one item, with their reasons, beside the explanation for one of them.

import { current, go } from "../address.js";
import { askRun } from "../api.js";
import { card, h, reveal } from "../dom.js";
import { titled } from "../format.js";
import { markChosen, ranked } from "../lists.js";
import { named } from "../search-box.js";
import { empty, slot } from "../slot.js";
import { explanation } from "./explanation.js";
import { runFrame } from "./run-frame.js";

export async function reverseView(run) {
  const frame = await runFrame(run, "reverse");
  const { record, k } = frame;
  const [search, list, why] = [await frame.subject("item"), slot("Ranking\u2026"), slot()];
  let [latest, wanted] = [0, false];

  function pick(user) {
    wanted = true;
    if (user === current().params.get("user")) reveal(why);
    go({ user });
  }

  async function bestUsers({ id: item, name }) {
    const { recommendations } = await askRun(run, "reverse", { item, k, why: true });
    frame.remember("item", item);
    const rows = recommendations.map(({ user, name, score, reason }) => ({ id: user, name, score, under: reason }));
    const listed = rows.length
      ? ranked(record.user_type, rows, { pick })
      : empty("Nothing left", `The model ranks no other ${record.words.user}.`);
    return h(".stack.tight", h("h3.whose", `For ${await name}`), listed);
  }

  async function draw(version) {
    const [item, mine] = [search.chosen(), ++latest];
    await list.load([version, item.id], () => bestUsers(item));
    if (mine !== latest) return;
    const first = list.querySelector(".entry")?.dataset.id;
    const user = first && (current().params.get("user") ?? first);
    markChosen(list, user);
    await why.load([version, item.id, user], async () => {
      if (!user) return null;
      const [found, node] = await Promise.all([
        askRun(run, "explain", { user, item: item.id, k }),
        named(frame.finder("user"), user),
      ]);
      return explanation(record, found, titled(record.user_type, node), { listShown: false });
    });
    if (wanted) reveal(why);
    wanted = false;
  }

  const body = h(".advice.in-reverse", card(`Best ${record.words.users}`, list), why);
  return frame.following([h("section.card.question", search), body], draw);
}
