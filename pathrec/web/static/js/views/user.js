// One user in one run: the recommendations and their reasons, the history, and the weights of paths or members.

import { current, link } from "../address.js";
import { askRun } from "../api.js";
import { card, h } from "../dom.js";
import { colour, short, whole } from "../format.js";
import { bars, ranked } from "../lists.js";
import { empty, slot } from "../slot.js";
import { advice } from "./advice.js";
import { inWords } from "./explanation.js";
import { asNodes, runFrame } from "./run-frame.js";

const MOST_SEEN = 500;

async function seenItems({ run, item_type, words }, { id: user, name }, k) {
  const { count, items } = await askRun(run, "history", { user, k });
  if (!count) return empty("No history", `${await name} had no interactions.`);
  const pick = (item) => (location.hash = link("item", { item }, current().params));
  const caption = items.length < count ? `the first ${whole(items.length)} of ${whole(count)}` : `all ${whole(count)}`;
  return h(
    ".stack.tight",
    h("h3.whose", `Of ${await name}: ${caption}`, items[0].rating !== null && `, by ${words.rating}`),
    h(".scroll.history", ranked(item_type, asNodes(items, "rating"), { pick, format: short, paint: colour(7) })),
  );
}

async function userWeights({ run, words }, { id: user, name }) {
  const { personal, weights, readings } = await askRun(run, "weights", { user }).catch(() => ({ weights: {} }));
  const rows = Object.entries(weights).map(([source, value]) => ({ label: inWords(source, readings[source]), value }));
  const title = personal ? `Weights for ${await name}` : `Weights, the same for every ${words.user}`;
  return rows.length > 0 && card(null, h("details.parts", h("summary", title), h(".scroll.history", bars(rows))));
}

export async function userView(run) {
  const frame = await runFrame(run, "user");
  const { record, max_k } = frame;
  const [search, advised, history, weights] = [await frame.subject("user"), advice(frame), slot(), slot()];

  function draw(version) {
    const user = search.chosen();
    advised.show(version, user);
    history.load([version, user.id], () => seenItems(record, user, Math.min(MOST_SEEN, max_k)));
    weights.load([version, user.id], () => userWeights(record, user));
  }

  const body = h(
    record.target ? ".advice.linked" : ".advice",
    advised.columns,
    h(".stack.aside", card("History", history), weights),
  );
  return frame.following([h("section.card.question", search, advised.fields), body], draw);
}
