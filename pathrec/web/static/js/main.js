// The frame: it opens the view that the address names, and tells it when the address changes.

import { current, keep, kept, link } from "./address.js";
import { ask, askRun } from "./api.js";
import { fill, h, select } from "./dom.js";
import { empty, slot } from "./slot.js";
import { cartView } from "./views/cart.js";
import { itemView } from "./views/item.js";
import { jobsView } from "./views/jobs.js";
import { referenceView } from "./views/reference.js";
import { reverseView } from "./views/reverse.js";
import { newestFirst, noRuns, runsView } from "./views/runs.js";
import { noDatasets, schemaView } from "./views/schema.js";
import { similarView } from "./views/similar.js";
import { tokenForm } from "./views/token.js";
import { userView } from "./views/user.js";

// `open` resolves to an element, which may have `update(params)`. It is opened anew when its subject changes.
const VIEWS = new Map([
  ["schema", { tab: "schema", title: "Schema", subject: "dataset", open: onDataset(schemaView) }],
  ["similar", { tab: "similar", title: "Similar", subject: "dataset", open: onDataset(similarView) }],
  ["runs", { tab: "runs", title: "Runs", open: runsView }],
  ["user", { tab: "user", title: "Recommendations", subject: "run", open: onRun(userView) }],
  ["cart", { tab: "user", title: "A cart", subject: "run", open: onRun(cartView) }],
  ["reverse", { tab: "user", title: "In reverse", subject: "run", open: onRun(reverseView) }],
  ["item", { tab: "user", title: "Related items", subject: "run", open: onRun(itemView) }],
  ["jobs", { tab: "jobs", title: "Train", open: jobsView }],
  ["api", { tab: "api", title: "API", open: referenceView }],
]);
const LOST = { title: "Not found", open: () => empty("There is no such view", "Choose one from the bar above.") };

const stage = slot("Loading\u2026 If Neo4j has to start, this takes a moment.");
const picker = document.querySelector("#picker");
let lastDataset = null;
let opened = null;
let openings = 0;

function onDataset(view) {
  return async (dataset) => {
    const names = (await ask("datasets")).map(({ name }) => name);
    if (!names.length) return noDatasets();
    if (dataset === null) {
      if (opened.view.subject === "dataset")
        location.replace(link(current().view, { dataset: names[0] }, current().params));
      return null;
    }
    const choose = (name) => (location.hash = link(current().view, { dataset: name }));
    offer("Data set", names, dataset, choose);
    return view(await ask("schema", { dataset }));
  };
}

function onRun(view) {
  return async (run) => {
    const done = (await ask("runs")).filter(({ status }) => status === "done");
    if (run === null) {
      if (!done.length) return noRuns();
      const newest = done.toSorted(newestFirst);
      const first = newest.find(({ dataset }) => dataset === lastDataset) ?? newest[0];
      if (opened.view.subject === "run") location.replace(link(current().view, { run: first.run }, current().params));
      return null;
    }
    // The user, the item and the cart stay, if they mean the same in the other run.
    async function choose(name) {
      const [one, other] = await Promise.all([run, name].map((name) => askRun(name, "").catch(() => null)));
      const same = !one || ["dataset", "user_type", "item_type"].every((key) => one[key] === other?.[key]);
      location.hash = link(current().view, { run: name }, same ? current().params : undefined);
    }
    const names = done.map(({ run }) => run);
    offer("Run", names, run, choose);
    return view(run);
  };
}

function offer(label, names, chosen, choose) {
  fill(picker, h("label", label, select(names, chosen, choose, { "data-key": label })));
}

/** Each tab leads back to where it was left. */
const tabTopic = (tab) => ["tab", tab, VIEWS.get(tab)?.subject === "dataset" && lastDataset];

function markTabs(view) {
  for (const tab of document.querySelectorAll("[data-tab]")) {
    const name = tab.dataset.tab;
    const fresh = link(name, VIEWS.get(name).subject === "dataset" ? { dataset: lastDataset } : {});
    tab.ariaCurrent = name === view.tab ? "page" : null;
    tab.href = name === view.tab ? location.hash || fresh : (kept(tabTopic(name)) ?? fresh);
  }
}

function route(event) {
  if (event?.oldURL && opened) keep(tabTopic(opened.view.tab), new URL(event.oldURL).hash || null);
  const { view: name, params } = current();
  const view = VIEWS.get(name) ?? LOST;
  const subject = view.subject ? params.get(view.subject) : null;
  if (view.subject === "dataset") lastDataset = subject;
  document.title = [view.title, subject, "pathrec"].filter(Boolean).join(" \u00b7 ");
  markTabs(view);
  if (opened?.view === view && opened.subject === subject) return opened.element?.update?.(params);
  if (opened?.view.subject !== view.subject) fill(picker);
  picker.hidden = !view.subject;
  const mine = (opened = { view, subject });
  stage.load(++openings, async () => {
    mine.element = await view.open(subject);
    if (mine === opened) mine.element?.update?.(current().params);
    return mine.element;
  });
}

addEventListener("hashchange", route);
addEventListener("outdated", () => route((opened = null)));
addEventListener("tokenneeded", () => fill(document.querySelector("main"), tokenForm()), { once: true });
fill(document.querySelector("main"), stage);
route();
