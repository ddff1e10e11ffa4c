// The learning curves of a run or a job, from the charts that the server lays out.

import { curves } from "./charts.js";
import { card, h, pill } from "./dom.js";
import { colour, whole } from "./format.js";

export function learning({ run, charts }) {
  const stages = [...new Set(charts.flatMap(({ lines }) => lines.map(([stage]) => stage)))];

  function chart({ measure, better, across, lines, ticks, tried }) {
    const about = new Map(tried);
    // Where training started over within a stage, all lines but the last are pale.
    const pale = lines.map(([stage], at) => lines[at + 1]?.[0] === stage);
    const drawn = lines.map(([stage, points], at) => ({
      paint: colour(stages.indexOf(stage)) + (pale[at] ? "55" : ""),
      points: points.map(([step, value]) => [step, value, about.get(step) ?? `step ${whole(step)}`]),
    }));
    const note = [better, pale.includes(true) && "pale lines are earlier fits"].filter(Boolean).join("; ");
    return curves({ title: measure, note, across, ticks }, drawn);
  }

  const legend = stages.map((stage, at) => pill(colour(at), stage));
  return card(`Learning curves of ${run}`, stages.length > 1 && h(".row", legend), h(".columns", charts.map(chart)));
}
