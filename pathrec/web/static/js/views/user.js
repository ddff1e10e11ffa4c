// One user in one run: the history, the recommendations, each one's explanation, and the weights of paths or members.

import { current, go, link } from "../address.js";
import { ask, askRun } from "../api.js";
import { card, h } from "../dom.js";
import { colour, decimal, short, signed, titled, whole } from "../format.js";
import { bars, markChosen, ranked } from "../lists.js";
import { empty, slot } from "../slot.js";
import { asNodes, runFrame } from "./run-frame.js";

const [LISTED, MOST_SEEN, MOST_EVIDENCE] = [15, 500, 4];

async function seenItems({ run, item_type, words }, user, k) {
  const { count, items } = await askRun(run, "history", { user, k });
  if (!count) return empty("No history", `This ${words.user} had no interactions.`);
  const pick = (item) => (location.hash = link("item", { run, item }));
  const caption = items.length < count ? `The first ${whole(items.length)} of ${whole(count)}` : `All ${whole(count)}`;
  return h(
    ".stack.tight",
    h("p.soft", caption, items[0].rating !== null && ", the highest rated first"),
    h(".scroll.history", ranked(item_type, asNodes(items, "rating"), { pick, format: short, paint: colour(7) })),
  );
}

async function explanation(record, user, item) {
  const found = await askRun(record.run, "explain", { user, item });
  const rated = record.words.rating === "rating" ? "rated" : record.words.rating;
  const piece = (row) =>
    titled(record[`${row.kind}_type`], row) + (row.rating === null ? "" : ` (${rated} ${short(row.rating)})`);
  const part = ({ source, contribution, reason }) => {
    const behind = found.evidence.filter((row) => row.source === source && row.id !== null).slice(0, MOST_EVIDENCE);
    const under = [reason, behind.map(piece).join(" \u00b7 ")].filter(Boolean).join(": ") || null;
    // The mean is the same for everyone, and its bar would dwarf those that tell something.
    return { label: source, value: contribution, under, flat: source === "mean" };
  };
  return card(
    null,
    h(
      ".row.apart",
      h("h2", `Why ${titled(record.item_type, { id: found.item, name: found.name })}`),
      h(
        ".number",
        h(".score", decimal(found.score)),
        h(".soft", found.rating === null ? "score" : `${record.words.rating} ${found.rating.toFixed(2)}`),
      ),
    ),
    bars(found.parts.map(part), signed),
    h(
      "p.soft",
      found.fallback ? "A fallback: the model had nothing personal to go on." : "The parts add up to the score.",
    ),
  );
}

async function userWeights({ run, words }, user) {
  const { personal, weights } = await askRun(run, "weights", { user });
  const rows = Object.entries(weights).map(([label, value]) => ({ label, value }));
  const title = personal ? `This ${words.user}'s weights` : `Weights, the same for every ${words.user}`;
  return rows.length > 0 && card(title, bars(rows));
}

export async function userView(run) {
  const [{ record, chosen, top }, { max_k }] = await Promise.all([runFrame(run, "user"), ask("health")]);
  const [history, list, why, weights] = [slot(), slot("Recommending\u2026"), slot(), slot()];

  async function explain() {
    const { params } = current();
    const [user, item] = [params.get("user"), params.get("item") ?? list.querySelector(".entry")?.dataset.id];
    markChosen(list, item);
    await why.load([user, item], () => item !== undefined && explanation(record, user, item));
    if (params.has("item")) why.scrollIntoView({ block: "nearest" });
  }

  async function recommendations(user) {
    // This refuses a mistyped user, who would otherwise get the fallback.
    await askRun(run, "history", { user, k: 1 });
    const answer = await askRun(run, "recommend", { user, k: Math.min(LISTED, max_k), unknown: "fallback" });
    const rows = asNodes(answer.recommendations);
    if (!rows.length) return empty("Nothing left", `This ${record.words.user} has seen every ${record.words.item}.`);
    const personal = answer.recommendations.some(({ fallback }) => !fallback);
    return h(
      ".stack.tight",
      h("p.soft", personal ? "Click one to see why." : "A fallback: the model has nothing personal to go on."),
      ranked(record.item_type, rows, { pick: (item) => go({ item }) }),
    );
  }

  async function update() {
    const user = chosen();
    history.load(user, () => seenItems(record, user, Math.min(MOST_SEEN, max_k)));
    weights.load(user, () => userWeights(record, user));
    await list.load(user, () => recommendations(user));
    explain();
  }

  const body = h(".columns.unequal", card("History", history), card("Recommendations", list), h(".stack", why, weights));
  return Object.assign(h(".stack", top, body), { update });
}
