// The nodes that join two others, in a column for each stop of the path, with ratings on the edges.

import { h, table } from "./dom.js";
import { short, titled, typeColour } from "./format.js";
import { graph, spaced } from "./graph.js";

const ROW = 32;
const [NARROWEST_COLUMN, WIDEST_BOX, LETTER] = [96, 220, 6.5];
const BOXES_SHARE = 0.75;

const style = (token) => [
  {
    selector: "node",
    style: {
      shape: "round-rectangle",
      height: 24,
      "background-color": "data(colour)",
      "background-opacity": 0.13,
      "border-width": 1,
      "border-color": "data(colour)",
      label: "data(label)",
      color: token("ink"),
      "font-family": token("sans"),
      "font-size": 11.5,
      "text-valign": "center",
      "text-wrap": "ellipsis",
    },
  },
  { selector: "node[?end]", style: { height: 34, "background-opacity": 1, color: "#fff", "font-weight": 600 } },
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
      "source-text-offset": 16,
      "target-text-offset": 16,
      color: token("ink"),
      "font-family": token("sans"),
      "font-size": 11,
      "font-weight": 600,
      "text-background-color": token("card"),
      "text-background-opacity": 1,
      "text-background-padding": 2,
    },
  },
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

export function subgraphPicture(schema, { nodes, edges }) {
  const key = (stop, id) => `${stop} ${id}`;
  const labels = new Map(nodes.map((node) => [key(node.stop, node.id), titled(node.type, node)]));
  const columns = orderedColumns(nodes, edges, key);
  const boxes = nodes.map(({ stop, id, type }) => ({
    id: key(stop, id),
    label: labels.get(key(stop, id)),
    colour: typeColour(schema, type),
    end: stop === 0 || stop === columns.length - 1,
  }));
  const lines = edges.map(({ step, source, target, value }) => {
    // A rating stands at the end where the edges are furthest apart.
    const side = columns[step].length > columns[step + 1].length ? "before" : "after";
    const text = value === null ? "" : short(value);
    return { source: key(step, source), target: key(step + 1, target), before: "", after: "", [side]: text, text };
  });

  function arrange(cy, width, height) {
    // A column is as wide as its names, as long as that leaves room for the edges.
    const longest = (column) => Math.max(...column.map(({ stop, id }) => labels.get(key(stop, id)).length));
    const wanted = columns.map((column) => Math.min(WIDEST_BOX, 20 + LETTER * longest(column)));
    const total = wanted.reduce((sum, box) => sum + box);
    const shrink = Math.min(1, (BOXES_SHARE * width) / total);
    const gap = (width - 4 - shrink * total) / (columns.length - 1);
    let left = 2;
    columns.forEach((column, stop) => {
      const box = shrink * wanted[stop];
      column.forEach(({ id }, at) => {
        const node = cy.$id(key(stop, id)).position({ x: left + box / 2, y: spaced(at, column.length, height) });
        node.style({ width: box, "text-max-width": box - 6 });
      });
      left += box + gap;
    });
  }

  const elements = [...boxes, ...lines].map((data) => ({ data }));
  const picture = graph("subgraph", "The joining subgraph. Its edges are listed below.", {
    elements,
    style,
    arrange,
    ready,
  });
  picture.style.height = `${ROW * Math.max(4, ...columns.map((column) => column.length))}px`;
  picture.style.minWidth = `${NARROWEST_COLUMN * columns.length}px`;
  const listed = lines.map((line, at) => [
    labels.get(line.source),
    edges[at].relation,
    labels.get(line.target),
    line.text,
  ]);
  return [
    h(".scroll", picture),
    h("details", h("summary", "The edges as a table"), table(["From", "Relation", "To", "#Value"], listed)),
  ];
}
