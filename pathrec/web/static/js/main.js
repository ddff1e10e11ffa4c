// The frame: it opens the view that the address names, and tells it when the address changes.

import { current, link } from "./address.js";
import { ask } from "./api.js";
import { fill, h, select } from "./dom.js";
import { empty, slot } from "./slot.js";
import { itemView } from "./views/item.js";
import { referenceView } from "./views/reference.js";
import { runsView } from "./views/runs.js";
import { schemaView } from "./views/schema.js";
import { similarView } from "./views/similar.js";
import { tokenForm } from "./views/token.js";
import { userView } from "./views/user.js";

// `open` resolves to an element, which may have `update(params)`. It is opened anew when its subject changes.
const VIEWS = new Map([
  ["schema", { tab: "schema", title: "Schema", subject: "dataset", open: onDataset(schemaView) }],
  ["similar", { tab: "similar", title: "Similar", subject: "dataset", open: onDataset(similarView) }],
  ["runs", { tab: "runs", title: "Runs", open: runsView }],
  ["user", { tab: "runs", title: "Recommendations", subject: "run", open: userView }],
  ["item", { tab: "runs", title: "Related items", subject: "run", open: itemView }],
  ["api", { tab: "api", title: "API", open: referenceView }],
]);
const LOST = { title: "Not found", open: () => empty("There is no such view", "Choose one from the bar above.") };

const stage = slot("Loading\u2026 If Neo4j has to start, this takes a moment.");
const picker = document.querySelector("#picker");
let lastDataset = null;
let opened = null;

function onDataset(view) {
  return async (dataset) => {
    const names = (await ask("datasets")).map(({ name }) => name);
    if (!names.length) {
      const advice = [
        "Try one with ",
        h("code", "pathrec demo"),
        ", or load yours with ",
        h("code", "pathrec load"),
        ".",
      ];
      return empty("No data sets yet", advice);
    }
    if (dataset === null) {
      if (!picker.hidden) location.replace(link(current().view, { dataset: names[0] }, current().params));
      return null;
    }
    const choose = (name) => (location.hash = link(current().view, { dataset: name }));
    const options = [...new Set([...names, dataset])].map((name) => [name, name]);
    fill(picker, h("label", "Data set", select(options, dataset, choose)));
    return view(await ask("schema", { dataset }));
  };
}

function markTabs(view) {
  picker.hidden = view.subject !== "dataset";
  for (const tab of document.querySelectorAll("[data-tab]")) {
    const name = tab.dataset.tab;
    tab.ariaCurrent = name === view.tab ? "page" : null;
    tab.href = link(name, VIEWS.get(name).subject ? { dataset: lastDataset } : {});
  }
}

function route() {
  const { view: name, params } = current();
  const view = VIEWS.get(name) ?? LOST;
  const subject = view.subject ? params.get(view.subject) : null;
  if (view.subject === "dataset") lastDataset = subject;
  document.title = [view.title, subject, "pathrec"].filter(Boolean).join(" \u00b7 ");
  markTabs(view);
  if (opened?.view === view && opened.subject === subject) return opened.element?.update?.(params);
  const mine = (opened = { view, subject });
  stage.load([name, subject], async () => {
    mine.element = await view.open(subject);
    if (mine === opened) mine.element?.update?.(current().params);
    return mine.element;
  });
}

addEventListener("hashchange", route);
addEventListener("tokenneeded", () => fill(document.querySelector("main"), tokenForm()), { once: true });
fill(document.querySelector("main"), stage);
route();
