// Every run, and the metrics and learning curves of the chosen ones side by side.

import { go, link } from "../address.js";
import { ask, askRun } from "../api.js";
import { curves } from "../charts.js";
import { card, h, table } from "../dom.js";
import { colour, short } from "../format.js";
import { empty, slot } from "../slot.js";

const FIRST_CHOSEN = 4;
const ERRORS = ["rmse", "mae"];

function metricsTable(records) {
  const names = [...new Set(records.flatMap(({ metrics }) => Object.keys(metrics)))];
  if (!names.length) return empty("No test results", "These runs held out no test rows.");
  const alike = (one, other) => one.split.fingerprint === other.split.fingerprint;
  const oneSplit = records.every((record) => alike(record, records[0]));
  const baselines = Object.entries(oneSplit ? Object.assign({}, ...records.map((record) => record.baselines)) : {});

  function cell(record, name) {
    const value = record.metrics[name];
    if (value === undefined) return "";
    const rivals = records.filter((other) => alike(other, record)).flatMap((other) => other.metrics[name] ?? []);
    const best = rivals.length > 1 && value === (ERRORS.includes(name) ? Math.min : Math.max)(...rivals);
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
    !oneSplit && h("p.notice", "These runs were tested on different rows, so their figures cannot all be compared."),
    table(headings, rows),
    h("p.soft", "Bold is best among runs with the same test rows. \u00b1 is half the 95% interval."),
  ];
}

/** A new line begins wherever training starts over. Within a stage, all but the last are pale. */
function linesOf(points, measure, stages) {
  const lines = [];
  for (const { stage, step, [measure]: value } of points.filter((point) => point[measure] != null)) {
    const line = lines.at(-1);
    if (line?.stage === stage && line.points.at(-1)[0] < step) line.points.push([step, value]);
    else lines.push({ stage, paint: colour(stages.indexOf(stage)), points: [[step, value]] });
  }
  for (const [at, line] of lines.entries()) if (lines[at + 1]?.stage === line.stage) line.paint += "55";
  return lines;
}

function learning({ run, model, curves: recorded }) {
  const across = model === "auto" ? "by candidates tried for the ensemble" : "by step";
  const points = recorded.map((point, at) => ({ step: at + 1, ...point }));
  const stages = [...new Set(points.map(({ stage }) => stage))];
  const held = new Set(points.flatMap((point) => Object.keys(point).filter((key) => typeof point[key] === "number")));
  const charts = [...held]
    .filter((key) => key !== "step")
    .map((key) => {
      const lines = linesOf(points, key, stages);
      const again = new Set(lines.map(({ stage }) => stage)).size < lines.length;
      return curves(key, again ? `${across}; pale lines are earlier fits` : across, lines);
    });
  const legend =
    stages.length > 1 &&
    h(
      ".row",
      stages.map((stage, at) => h("span.pill", { style: { background: colour(at) } }, stage)),
    );
  return card(`Learning curves of ${run}`, legend, h(".columns", charts));
}

async function comparison(names) {
  if (!names.length) return card(null, empty("Nothing to compare", "Tick one or more finished runs."));
  const records = await Promise.all(names.map((name) => askRun(name, "")));
  const flat = records.filter((record) => !record.curves.length);
  return h(
    ".stack",
    card("Test results", metricsTable(records)),
    h(".wide-columns", records.filter((record) => !flat.includes(record)).map(learning)),
    flat.length > 0 && h("p.soft", `No learning curves were recorded for ${flat.map(({ run }) => run).join(", ")}.`),
  );
}

export async function runsView() {
  const runs = (await ask("runs")).sort((one, other) => (other.created ?? "").localeCompare(one.created ?? ""));
  if (!runs.length) return empty("No runs yet", "Train one with ", h("code", "pathrec train DATASET MODEL"), ".");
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
    h("span.soft", { title: split }, split?.startsWith("files:") ? "files" : split),
    seconds !== null && `${short(seconds)} s`,
    created && new Date(created).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }),
  ];
  const compared = slot();
  function update(params) {
    const usual = done.filter(({ dataset }) => dataset === done[0].dataset).slice(0, FIRST_CHOSEN);
    const names = params.has("run") ? params.getAll("run").filter(Boolean) : usual.map(({ run }) => run);
    for (const [run, box] of boxes) box.checked = names.includes(run);
    compared.load(names, () => comparison(names));
  }

  const heading = h(
    ".heading",
    h("h1", "Runs"),
    h("span.soft", "Tick runs to compare them. Open one for its recommendations."),
  );
  const headings = ["Compare", "Run", "#Result", "Model", "Data set", "Split", "#Time", "#Trained"];
  return Object.assign(h(".stack", heading, card(null, table(headings, runs.map(line))), compared), { update });
}
