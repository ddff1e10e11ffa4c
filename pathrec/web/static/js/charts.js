// Histograms and learning curves, as SVG. Places across are percentages, so text keeps its size at any width.

import { h, svg } from "./dom.js";
import { short, whole } from "./format.js";

const [TOP, BOTTOM] = [8, 124];
const [MOST_LABELS, MOST_CHARACTERS, FEWEST_SLOTS] = [7, 36, 5];

const scale = (low, high, from, to) => (value) =>
  from + (high > low ? (value - low) / (high - low) : 0.5) * (to - from);
const below = (x, label) => svg("text", { x, y: BOTTOM + 16, "text-anchor": "middle" }, label);

function chart(title, note, ticks, y, marks, format, across) {
  const grid = [...new Set(ticks)].map((value) => [
    svg("line", { class: "grid", x1: 0, x2: "100%", y1: y(value), y2: y(value) }),
    svg("text", { x: -6, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const axis = across && svg("text", { x: "50%", y: BOTTOM + 32, "text-anchor": "middle", class: "axis" }, across);
  const frame = { class: "chart", height: BOTTOM + (across ? 38 : 22), role: "img", "aria-label": `${title}. ${note}` };
  return h(
    "figure.stack.tight",
    h("figcaption", h("h3", title), h("p.soft", note)),
    svg("svg", frame, grid, marks, axis),
  );
}

/** Bars have a `label` and a `count`. Where there are many, a range is marked by its lower end. */
export function histogram(title, note, bars, paint) {
  const most = Math.max(1, ...bars.map(({ count }) => count));
  const [y, step] = [scale(0, most, BOTTOM, TOP), 100 / Math.max(bars.length, FEWEST_SLOTS)];
  const roomy = bars.length * Math.max(...bars.map(({ label }) => label.length)) <= MOST_CHARACTERS;
  const marks = bars.map(({ label, count }, at) => {
    const height = count && Math.max(1, BOTTOM - y(count));
    const box = {
      x: `${(at + 0.08) * step}%`,
      width: `${0.84 * step}%`,
      y: BOTTOM - height,
      height,
      rx: 2,
      fill: paint,
    };
    const lowEnd = (_, low) => (low % 1024 || !Number(low) ? `${low}+` : `${low / 1024}K+`);
    const tick = roomy ? label : label.replace(/^(\d+)-\d+$/, lowEnd);
    const labelled = at % Math.ceil(bars.length / MOST_LABELS) === 0;
    return [
      svg("rect", box, svg("title", {}, `${label}: ${whole(count)}`)),
      labelled && below(`${(at + 0.5) * step}%`, tick),
    ];
  });
  return chart(title, note, [0, Math.round(most / 2), most], y, marks, short);
}

/** Lines have a `paint` and `points`, each a step, a value and its description. `ticks` pairs steps with their labels. */
export function curves({ title, note, across, ticks }, lines) {
  const span = (at) => {
    const values = lines.flatMap(({ points }) => points.map((point) => point[at]));
    return [Math.min(...values), Math.max(...values)];
  };
  const [[first, last], [low, high]] = [span(0), span(1)];
  const [x, y] = [(step) => `${scale(first, last, 3, 97)(step)}%`, scale(low, high, BOTTOM, TOP)];
  const marks = lines.map(({ points, paint }) =>
    points.map(([step, value, about], at) => {
      const [before, earlier] = points[at - 1] ?? [step, value];
      const dot = { cx: x(step), cy: y(value), r: 3, fill: paint, opacity: points.length > 30 ? 0 : 1 };
      return [
        svg("line", { class: "curve", stroke: paint, x1: x(before), y1: y(earlier), x2: x(step), y2: y(value) }),
        svg("circle", dot, svg("title", {}, `${about}: ${value.toPrecision(4)}`)),
      ];
    }),
  );
  const labelled = ticks.length ? ticks : [...new Set([first, last])].map((step) => [step, short(step)]);
  const steps = labelled.map(([step, label]) => below(x(step), label));
  const precise = (value) =>
    Math.abs(value) < 1000 ? `${Number(value.toPrecision(Math.abs(value) < 0.1 ? 3 : 4))}` : short(value);
  return chart(title, note, [low, (low + high) / 2, high], y, [marks, steps], precise, across);
}
