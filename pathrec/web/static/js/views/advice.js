// A list of recommendations with their reasons, beside the explanation of one item, whether it is listed or not.

import { current, go } from "../address.js";
import { askRun, ofRun, post } from "../api.js";
import { card, h, notices, reveal } from "../dom.js";
import { markChosen, ranked } from "../lists.js";
import { searchBox } from "../search-box.js";
import { empty, slot } from "../slot.js";
import { explanation } from "./explanation.js";
import { asNodes } from "./run-frame.js";

/** How far a row has moved since the list before. */
function moved(before, id, at) {
  const was = before.indexOf(id);
  return was < 0 ? "new" : was !== at && `${was > at ? "\u2191" : "\u2193"} ${Math.abs(was - at)}`;
}

/** A `list`, and beside it `why`: the explanation of the node that the address names under `key`, or of the first. */
export function explainedList(key, waiting, marked = () => {}) {
  const [list, why] = [slot(waiting), slot()];
  let [latest, wanted] = [0, false];

  function pick(id) {
    wanted = id !== null;
    if (id === current().params.get(key)) reveal(why);
    go({ [key]: id });
  }

  async function show(asked, listing, explain) {
    const mine = ++latest;
    await list.load(asked, listing);
    if (mine !== latest) return;
    const listed = [...list.querySelectorAll(".entry")].map(({ dataset }) => dataset.id);
    const answered = list.querySelector(".whose") !== null;
    const id = answered ? (current().params.get(key) ?? listed[0] ?? null) : null;
    markChosen(list, id);
    marked(id, listed);
    await why.load([asked, id], () => id !== null && explain(id));
    if (wanted) reveal(why);
    wanted = false;
  }

  return { list, why, pick, show };
}

/** Gives the `fields` that go with the question, the two `columns`, and `show(version, user, history)`. */
export function advice({ record, k, finder, remember, isTold }) {
  const { run, words } = record;
  const marked = (item, listed) => whyNot.show(listed.includes(item) ? null : item);
  const { list, why, pick, ...panel } = explainedList("item", "Recommending\u2026", marked);
  let previous = {};
  const whyNot = searchBox(`Why not this ${words.item}?`, finder("item"), pick, { mayBeEmpty: true });
  const filter = () => go({ where: where.value.trim() || null });
  const where = h("input.code", {
    spellcheck: "false",
    placeholder: `${record.properties[0]} >= \u2026`,
    onchange: filter,
  });
  const fields = [whyNot, h("label.where", "Only where", where)];

  async function recommendations(user, whom, question) {
    if (user === null && !question.history)
      return empty("The cart is empty", `Add ${words.items} to see what follows.`);
    // This refuses a mistyped user, who would otherwise get the fallback.
    if (user !== null) (await askRun(run, "history", { user, k: 1 }), remember("user", user));
    const users = user === null ? null : [user];
    const answer = await post(ofRun(run, "recommend"), { ...question, users, why: true, unknown: "fallback" });
    const rows = asNodes(answer.recommendations);
    if (question.history && previous.user === user)
      rows.forEach((row, at) => (row.tag = moved(previous.ids, row.id, at)));
    previous = { user, ids: rows.map(({ id }) => id) };
    const none = question.where
      ? `No ${words.item} that is left fits the condition.`
      : `Every ${words.item} has been seen.`;
    const own = answer.warnings.filter((text) => !isTold(text));
    const personal = answer.recommendations.some(({ fallback }) => !fallback);
    return h(
      ".stack.tight",
      h("h3.whose", `For ${await whom}`),
      notices(own.length || personal || !rows.length ? own : ["A fallback: the model has nothing personal to go on."]),
      rows.length ? ranked(record.item_type, rows, { pick }) : empty("Nothing left", none),
    );
  }

  function show(version, { id: user, name }, history = null) {
    const question = { k, history, where: current().params.get("where") };
    if (document.activeElement !== where) where.value = question.where ?? "";
    where.parentElement.hidden = !record.properties.length && !question.where;
    const whom = name.then((name) => (history ? (name ? `${name} with this cart` : "this cart") : name));
    async function explain(item) {
      const found = await post(ofRun(run, "explain"), { ...question, user, item });
      if (record.item_type !== record.user_type) remember("item", found.item);
      return explanation(record, found, await whom);
    }
    panel.show([version, user, question], () => recommendations(user, whom, question), explain);
  }

  return { fields, columns: [card("Recommendations", list), why], show };
}
