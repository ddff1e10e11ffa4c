// Every run, and the chosen ones side by side: their differences, metrics and learning curves.

import { go, link, withValues } from "../address.js";
import { ask, askRun, download, refusal } from "../api.js";
import { learning } from "../curves.js";
import { button, card, h, heading, notices, oneStop, table } from "../dom.js";
import { short } from "../format.js";
import { empty, every, slot } from "../slot.js";
import { comparison, isError, testedAlike as alike } from "./comparison.js";

const [FIRST_CHOSEN, FOLLOW_SECONDS] = [4, 5];

export const newestFirst = (one, other) => (other.created ?? "").localeCompare(one.created ?? "");

function metricsTable(records) {
  const names = [...new Set(records.flatMap(({ metrics }) => Object.keys(metrics)))];
  if (!names.length) return empty("No test results", "These runs held out no test rows.");
  const oneSplit = records.every((record) => alike(record, records[0]));
  const baselines = Object.entries(oneSplit ? Object.assign({}, ...records.map((record) => record.baselines)) : {});

  function cell(record, name) {
    const value = record.metrics[name];
    if (value === undefined) return "";
    const rivals = records.filter((other) => alike(other, record)).flatMap((other) => other.metrics[name] ?? []);
    const best = rivals.length > 1 && value === (isError(name) ? Math.min : Math.max)(...rivals);
    const [low, high] = record.intervals[name] ?? [];
    const margin = low != null && high != null && h("span.soft", ` \u00b1 ${((high - low) / 2).toFixed(4)}`);
    return [h(best ? "strong" : "span", value.toFixed(4)), margin];
  }

  const headings = [
    "Metric",
    ...records.map(({ run }) => `#${run}`),
    ...baselines.map(([name]) => `#${name} (baseline)`),
  ];
  const rows = names.map((name) => [
    name,
    ...records.map((record) => cell(record, name)),
    ...baselines.map(([, metrics]) => h("span.soft", metrics[name]?.toFixed(4))),
  ]);
  return [
    table(headings, rows),
    h("p.soft", "Bold is best among runs with the same test rows. \u00b1 is half the 95% interval."),
  ];
}

/** A run that is gone leaves the others to be shown. */
async function recordsOf(names) {
  const found = await Promise.all(names.map((name) => askRun(name, "").catch(refusal(400, 404))));
  const { records = [], missing = [] } = Object.groupBy(found, (one) => (one instanceof Error ? "missing" : "records"));
  return { records, missing: missing.map(({ message }) => message) };
}

function results(records) {
  if (!records.length) return card(null, empty("Nothing to compare", "Tick one or more finished runs."));
  const flat = records.filter((record) => !record.charts.length);
  const [saving, address] = [
    slot("Writing the report\u2026"),
    `api/v1/report?${withValues({ run: records.map(({ run }) => run) })}`,
  ];
  const save = button(".small", "Download a report", () =>
    saving.load(Date.now(), () => download(address, "report.html")),
  );
  return h(
    ".stack",
    card(null, h(".row.apart", h("h2", "Test results"), save), saving, metricsTable(records)),
    h(".wide-columns", records.filter((record) => !flat.includes(record)).map(learning)),
    flat.length > 0 && h("p.soft", `No learning curves were recorded for ${flat.map(({ run }) => run).join(", ")}.`),
  );
}

export const noRuns = () =>
  empty(
    "No runs yet",
    "Train one with ",
    h("code", "pathrec train DATASET MODEL"),
    ", or under ",
    h("a", { href: link("jobs") }, "Train"),
    ".",
  );

export async function runsView() {
  const runs = await ask("runs");
  const element = runs.length ? runsPage(runs.toSorted(newestFirst)) : noRuns();
  const state = (runs) => JSON.stringify(runs.map(({ run, status, created, value }) => [run, status, created, value]));
  every(FOLLOW_SECONDS, element, async () => {
    const now = await ask("runs").catch(() => runs);
    if (element.isConnected && state(now) !== state(runs)) dispatchEvent(new Event("outdated"));
  });
  return element;
}

function runsPage(runs) {
  const done = runs.filter(({ status }) => status === "done");
  const ticked = () => [...boxes].filter(([, box]) => box.checked).map(([run]) => run);
  // An empty value tells "none" from an address that makes no choice.
  const onchange = () => go({ run: ticked().length ? ticked() : "" });
  const boxes = new Map(
    done.map(({ run }) => [run, h("input", { type: "checkbox", "aria-label": `Compare ${run}`, onchange })]),
  );

  const line = ({ run, status, dataset, model, split, metric, value, seconds, created, data }) => [
    status === "done" && boxes.get(run),
    status === "done" ? h("a", { href: link("user", { run }) }, h("strong", run)) : [run, " ", h("span.tag", status)],
    metric && [h("span.soft", `${metric} `), value.toFixed(4)],
    model,
    [h("span.clip", { title: dataset }, dataset), ["changed", "dropped"].includes(data) && [" ", h("span.tag", data)]],
    h("span.soft.clip", { title: split }, split?.startsWith("files:") ? "files" : split),
    seconds !== null && `${short(seconds)} s`,
    created && new Date(created).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }),
  ];
  const [paired, compared] = [slot("Comparing\u2026"), slot()];
  function update(params) {
    const usual = done.filter(({ dataset }) => dataset === done[0].dataset).slice(0, FIRST_CHOSEN);
    const names = params.has("run") ? [...new Set(params.getAll("run"))].filter(Boolean) : usual.map(({ run }) => run);
    const [against, metric] = [params.get("against"), params.get("metric")];
    for (const [run, box] of boxes) box.checked = names.includes(run);
    let asked;
    const chosen = () => (asked ??= recordsOf(names).finally(() => (asked = null)));
    compared.load(names, async () => results((await chosen()).records));
    paired.load([names, against, metric], async () => {
      const { records, missing } = await chosen();
      const made = [...notices(missing), records.length > 1 && (await comparison(records, against, metric))];
      return made.some(Boolean) && h(".stack", made);
    });
  }

  const top = heading("Runs", "Tick runs to compare them. Open one for its recommendations.");
  const headings = ["Compare", "Run", "#Result", "Model", "Data set", "Split", "#Time", "#Trained"];
  const listed = card(null, oneStop(table(headings, runs.map(line))));
  return Object.assign(h(".stack", top, listed, paired, compared), { update });
}
