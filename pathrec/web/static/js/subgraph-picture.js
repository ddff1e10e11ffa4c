// The nodes that join two others, in a column for each stop of the path, with ratings on the edges.

import { h, table } from "./dom.js";
import { short, titled } from "./format.js";
import { graph, spaced } from "./graph.js";

const [ROW, BOX, LINE, LETTER] = [32, 24, 14, 6.5];
// Where room is short, long names take two lines in a narrower box. Short ones stay whole.
const [NARROWEST_BOX, WIDEST_BOX, NARROWEST_GAP] = [112, 220, 26];
const ARROWS = { 1: "target", "-1": "source" };

/** At most two lines that fit a box. */
function wrapped(label, box) {
  const [letters, most] = [[...label], Math.floor((box - 8) / LETTER)];
  if (letters.length <= most) return [label];
  const space = letters.lastIndexOf(" ", most);
  const end = space > most / 2 ? space : most;
  const rest = letters.slice(end + (end === space));
  return [
    letters.slice(0, end).join(""),
    rest.length > most ? `${rest.slice(0, most - 1).join("")}\u2026` : rest.join(""),
  ];
}

const style = (token) => [
  {
    selector: "node",
    style: {
      shape: "round-rectangle",
      "background-color": "data(colour)",
      "background-opacity": 0.13,
      "border-width": 1,
      "border-color": "data(colour)",
      label: "data(shown)",
      color: token("ink"),
      "font-family": token("sans"),
      "font-size": 11.5,
      "text-valign": "center",
      "text-wrap": "wrap",
    },
  },
  { selector: "node[?end]", style: { "background-opacity": 1, color: "#fff", "font-weight": 600 } },
  {
    selector: "edge",
    style: {
      "curve-style": "straight",
      "source-endpoint": "50% 0",
      "target-endpoint": "-50% 0",
      width: 1.25,
      "line-color": token("edge"),
      "source-label": "data(before)",
      "target-label": "data(after)",
      "source-text-offset": 14,
      "target-text-offset": 14,
      color: token("ink"),
      "font-family": token("sans"),
      "font-size": 11,
      "font-weight": 600,
      "text-background-color": token("card"),
      "text-background-opacity": 1,
      "text-background-padding": 2,
    },
  },
  ...Object.values(ARROWS).map((end) => ({
    selector: `edge[arrow = "${end}"]`,
    style: { [`${end}-arrow-shape`]: "triangle", [`${end}-arrow-color`]: token("edge"), "arrow-scale": 0.8 },
  })),
  { selector: ".faded", style: { opacity: 0.15 } },
];

function ready(cy) {
  cy.on("mouseover", "node", ({ target }) => {
    cy.elements().not(target.successors().union(target.predecessors()).union(target)).addClass("faded");
    cy.container().title = target.data("label");
  });
  cy.on("mouseout", "node", () => {
    cy.elements().removeClass("faded");
    cy.container().title = "";
  });
}

/** Each column follows its neighbour towards the middle, so that few edges cross. */
function orderedColumns(nodes, edges, key) {
  const columns = Object.values(Object.groupBy(nodes, (node) => node.stop));
  const middle = Math.floor((columns.length - 1) / 2);
  const heights = new Map();
  const links = edges.map(({ step, source, target }) => [key(step, source), key(step + 1, target)]);
  const pull = ({ stop, id }) => {
    const placed = links.filter((ends) => ends.includes(key(stop, id))).flatMap((ends) => ends.filter(isPlaced));
    return placed.reduce((sum, end) => sum + heights.get(end) / placed.length, 0);
  };
  const isPlaced = (end) => heights.has(end);
  const distance = ([{ stop }]) => Math.abs(stop - middle);
  for (const column of columns.toSorted((one, other) => distance(one) - distance(other))) {
    column.sort((one, other) => pull(one) - pull(other));
    column.forEach((node, at) => heights.set(key(node.stop, node.id), spaced(at, column.length, 1)));
  }
  return columns;
}

/** `paint(type)` gives a colour. If `headed`, edges show their direction, and each step's relation stands above it. */
export function subgraphPicture({ nodes, edges }, paint, { headed = false, label = "The joining subgraph" } = {}) {
  const key = (stop, id) => `${stop} ${id}`;
  const labels = new Map(nodes.map((node) => [key(node.stop, node.id), node.label ?? titled(node.type, node)]));
  const columns = orderedColumns(nodes, edges, key);
  const boxes = nodes.map(({ stop, id, type }) => ({
    id: key(stop, id),
    label: labels.get(key(stop, id)),
    shown: "",
    colour: paint(type),
    end: stop === 0 || stop === columns.length - 1,
  }));
  const lines = edges.map(({ step, source, target, value, direction }) => {
    // A rating stands at the end where the edges are furthest apart.
    const side = columns[step].length > columns[step + 1].length ? "before" : "after";
    const text = value === null ? "" : short(value);
    const arrow = (headed && ARROWS[direction]) || "";
    return {
      source: key(step, source),
      target: key(step + 1, target),
      arrow,
      before: "",
      after: "",
      [side]: text,
      text,
    };
  });

  const longest = (column) => Math.max(...column.map(({ stop, id }) => labels.get(key(stop, id)).length));
  const wanted = columns.map((column) => Math.min(WIDEST_BOX, 20 + LETTER * longest(column)));
  const needed = (cap) =>
    wanted.reduce((sum, box) => sum + Math.min(box, cap), 4 + NARROWEST_GAP * (wanted.length - 1));

  const stepHead = (_, at) => h("span.clip", edges.find(({ step }) => step === at).relation);
  const heads = headed ? columns.slice(1).map(stepHead) : [];

  function arrange(cy, width) {
    let cap = WIDEST_BOX;
    while (cap > NARROWEST_BOX && needed(cap) + NARROWEST_GAP * (columns.length - 1) > width) cap -= 4;
    const gap = NARROWEST_GAP + (width - needed(cap)) / (columns.length - 1);
    const lines = columns.map((column, stop) =>
      column.map(({ id }) => wrapped(labels.get(key(stop, id)), Math.min(cap, wanted[stop]))),
    );
    const height = Math.max(
      2 * ROW,
      ...lines.map((column) => column.length * (ROW + LINE * column.some(({ length }) => length > 1))),
    );
    // A new height is a resize, which may not begin while the last one is being handled.
    if (height !== picture.clientHeight) requestAnimationFrame(() => (picture.style.height = `${height}px`));
    let left = 2;
    columns.forEach((column, stop) => {
      const box = Math.min(cap, wanted[stop]);
      column.forEach(({ id }, at) => {
        const node = cy.$id(key(stop, id)).position({ x: left + box / 2, y: spaced(at, column.length, height) });
        node
          .data("shown", lines[stop][at].join("\n"))
          .style({ width: box, height: BOX + LINE * (lines[stop][at].length - 1) });
      });
      Object.assign(heads[stop]?.style ?? {}, { left: `${left + box + gap / 2}px` });
      left += box + gap;
    });
  }

  const elements = [...boxes, ...lines].map((data) => ({ data }));
  const picture = graph("subgraph", `${label}. Its edges are listed below.`, {
    elements,
    style,
    arrange,
    ready,
  });
  picture.style.height = `${ROW * Math.max(2, ...columns.map((column) => column.length))}px`;
  picture.style.minWidth = `${needed(NARROWEST_BOX)}px`;
  const listed = lines.map(({ source, target, text }, at) => {
    const [from, to] = edges[at].direction < 0 ? [target, source] : [source, target];
    return [labels.get(from), edges[at].relation, labels.get(to), text];
  });
  return [
    h(".scroll", headed && h(".step-heads.soft", heads), picture),
    h("details", h("summary", "The edges as a table"), table(["From", "Relation", "To", "#Value"], listed)),
  ];
}
