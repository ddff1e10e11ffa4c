// What a run's views share: the heading, the tabs, the search for a user or an item, and following the run.

import { current, go, keep, kept, link, note } from "../address.js";
import { ask, askRun } from "../api.js";
import { h, heading, notices } from "../dom.js";
import { titled } from "../format.js";
import { searchBox } from "../search-box.js";
import { every, slot } from "../slot.js";

const FOLLOW_SECONDS = 3;
const LISTED = 10;
let replaced = null;

export async function runFrame(run, view) {
  const finder = (kind) => (q) => askRun(run, "nodes", { kind, q, k: Math.min(8, max_k) });
  const [record, first, { max_k }] = await Promise.all([askRun(run, ""), askRun(run, "freshness"), ask("health")]);
  const remarks = replaced === run ? [`${run} has just been trained again. This is the new run.`] : [];
  replaced = null;
  let told = first.warnings;
  const labels = {
    user: "Recommendations",
    cart: "Try a cart",
    reverse: "In reverse",
    item: "Related",
  };
  const tabs = Object.entries(labels).map(([name, label]) =>
    h("a", { "data-view": name, "data-key": name, "aria-current": name === view && "page" }, label),
  );
  const top = heading(run, `${record.model} on ${record.dataset}`, h("nav", { "aria-label": "This run" }, tabs));
  const topic = (kind) => [record.dataset, record[`${kind}_type`]];

  /** A search for the view's user or item. `chosen()` shows the one in the address, which gets one if it has none. */
  async function subject(kind, { optional = false, ...options } = {}) {
    const usual = optional ? null : (kept(topic(kind)) ?? (await finder(kind)(""))[0].id);
    const pick = (id) => go({ user: null, item: null, [kind]: id });
    const search = searchBox(record[`${kind}_type`], finder(kind), pick, { mayBeEmpty: optional, ...options });
    function chosen() {
      if (!current().params.has(kind)) note({ [kind]: usual });
      const id = current().params.get(kind);
      const name = search.show(id).then((node) => id !== null && titled(record[`${kind}_type`], node));
      return { id, name };
    }
    return Object.assign(search, { chosen });
  }

  /** The view's element. `draw(version)` is called when the address or the run's data changes. */
  function following(children, draw) {
    const warnings = slot();
    const element = h(".stack", top, warnings, children);
    let { version } = first;
    const warn = (texts) => warnings.load(texts, () => texts.length > 0 && h(".stack.tight", notices(texts)));

    async function check() {
      const now = await askRun(run, "freshness").catch((error) => ({
        training: first.training,
        version,
        warnings: [error.message],
      }));
      if (!element.isConnected) return;
      if (now.training !== first.training) return ((replaced = run), dispatchEvent(new Event("outdated")));
      warn([...remarks, ...(told = now.warnings)]);
      if (now.version !== version) draw((version = now.version));
    }

    function update() {
      draw(version);
      for (const tab of tabs) tab.href = link(tab.dataset.view, {}, current().params);
      check();
    }
    every(FOLLOW_SECONDS, element, check);
    return Object.assign(element, { update });
  }

  const isTold = (warning) => told.includes(warning);
  const remember = (kind, id) => keep(topic(kind), id);
  return { record, max_k, k: Math.min(LISTED, max_k), finder, subject, remember, isTold, following };
}

export const asNodes = (rows, score = "score") =>
  rows.map((row) => ({ id: row.item, name: row.name, score: row[score], under: row.reason }));
