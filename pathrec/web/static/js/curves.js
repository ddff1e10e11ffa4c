// A run's learning curves, with named axes.

import { curves } from "./charts.js";
import { card, h } from "./dom.js";
import { colour, short, whole } from "./format.js";

const MEASURES = {
  loss: ["Training loss", "lower is better"],
  validation: ["NDCG@20 on the validation rows", "higher is better"],
};
const BY_EPOCH = ["als", "bpr", "kos", "lattice", "lightgcn", "mf", "ngcf", "warp"];
const STEPS = {
  ...Object.fromEntries(BY_EPOCH.map((model) => [model, "epochs"])),
  auto: "candidates tried for the blend",
  factors: "sweeps",
  hoprec: "walks",
  rules: "rounds of the search",
};

/** A new line begins wherever training starts over. Within a stage, all but the last are pale. */
function linesOf(points, measure, stages) {
  const lines = [];
  for (const { stage, step, about, [measure]: value } of points.filter((point) => point[measure] != null)) {
    const line = lines.at(-1);
    if (line?.stage === stage && line.points.at(-1)[0] < step) line.points.push([step, value, about]);
    else lines.push({ stage, paint: colour(stages.indexOf(stage)), points: [[step, value, about]] });
  }
  for (const [at, line] of lines.entries()) if (lines[at + 1]?.stage === line.stage) line.paint += "55";
  return lines;
}

/** Where a model tried the values of one setting, they stand in rising order along the axis. */
function alongSetting(points, setting) {
  const values = [...new Set(points.map((point) => point[setting]))].sort((one, other) => one - other);
  const placed = points.map((point) => ({ ...point, step: values.indexOf(point[setting]) }));
  const ticks = values.map((value, at) => [at, short(value)]);
  return { points: placed.sort((one, other) => one.stage.localeCompare(other.stage) || one.step - other.step), ticks };
}

/** A point holds what was measured, and may hold the `settings` that were tried. */
export function learning({ run, model, curves: recorded, settings }) {
  const stages = [...new Set(recorded.map(({ stage }) => stage))];
  const keys = [
    ...new Set(recorded.flatMap((point) => Object.keys(point).filter((key) => typeof point[key] === "number"))),
  ];
  const isSetting = (key) => key !== "step" && !(key in MEASURES) && (!settings || key in settings);
  const tried = keys.filter(isSetting);
  const varied = tried.filter((key) => new Set(recorded.map((point) => point[key])).size > 1);
  const described = recorded.map((point, at) => {
    const step = point.step ?? at + 1;
    const values = tried.filter((key) => point[key] != null).map((key) => `${key} ${short(point[key])}`);
    return { ...point, step, about: values.join(", ") || `step ${whole(step)}` };
  });
  const single = varied.length === 1 && recorded.every((point) => point[varied[0]] != null);
  const { points, ticks } = single ? alongSetting(described, varied[0]) : { points: described };
  const across = single ? varied[0] : tried.length ? `trials of ${tried.join(", ")}` : (STEPS[model] ?? "steps");

  const chart = (key) => {
    const [lines, [usual, better]] = [linesOf(points, key, stages), MEASURES[key] ?? [key]];
    const title = model === "auto" ? "Loss on the validation rows" : usual;
    const again = new Set(lines.map(({ stage }) => stage)).size < lines.length;
    const note = [better, again && "pale lines are earlier fits"].filter(Boolean).join("; ");
    return curves({ title, note, across, ticks }, lines);
  };
  const pill = (stage, at) => h("span.pill", { style: { background: colour(at) } }, stage);
  const charts = keys.filter((key) => key !== "step" && !isSetting(key)).map(chart);
  return card(`Learning curves of ${run}`, stages.length > 1 && h(".row", stages.map(pill)), h(".columns", charts));
}
