// Node types and relations, drawn outwards from the interactions: users' side first, then the items'.

import { mainRelation, short, typeColour } from "./format.js";
import { graph, spaced } from "./graph.js";

const UPRIGHT_BELOW = 560;

function layers(schema) {
  const main = mainRelation(schema);
  const depth = new Map([
    [main.target, 1],
    [main.source, 0],
  ]);
  // A Map's iterator also visits the entries that are added on the way.
  for (const [type, at] of depth) {
    for (const { source, target } of schema.relations) {
      const other = source === type ? target : target === type ? source : type;
      if (!depth.has(other)) depth.set(other, at + (at > 0 ? 1 : -1));
    }
  }
  const apart = Math.max(...depth.values()) + 1;
  const grouped = Map.groupBy(schema.node_types.keys(), (at) => depth.get(schema.node_types[at].name) ?? apart);
  return [...grouped].sort(([one], [other]) => one - other).map(([, members]) => members);
}

function arrange(schema, cy, width, height) {
  const upright = width < UPRIGHT_BELOW;
  const all = layers(schema);
  const box = Math.min(112, (0.46 * width) / all.length);
  all.forEach((members, layer) => {
    const [length, margin] = upright ? [height, 30] : [width, box / 2 + 12];
    const along = margin + (layer / Math.max(all.length - 1, 1)) * (length - 2 * margin);
    members.forEach((member, at) => {
      const across = spaced(at, members.length, upright ? width : height);
      const node = cy.$id(`type${member}`).position(upright ? { x: across, y: along } : { x: along, y: across });
      node.style({ width: upright ? Math.min(88, (0.88 * width) / members.length) : box, height: upright ? 38 : 54 });
      // Upright, the names of three edges side by side would overlap. Those at a dead end can be guessed.
      if (members.length > 2 && node.degree() === 1) node.connectedEdges().addClass("crowded");
    });
  });
  cy.elements().toggleClass("upright", upright);
}

const style = (token) => [
  {
    selector: "node",
    style: {
      shape: "round-rectangle",
      "background-color": "data(colour)",
      label: "data(label)",
      color: "#fff",
      "font-family": token("sans"),
      "font-size": 14,
      "font-weight": 600,
      "line-height": 1.25,
      "text-valign": "center",
      "text-wrap": "wrap",
      "overlay-opacity": 0,
    },
  },
  {
    selector: "edge",
    style: {
      "curve-style": "bezier",
      "control-point-step-size": 64,
      "loop-direction": "0deg",
      "loop-sweep": "-50deg",
      width: 2,
      "line-color": token("edge"),
      "target-arrow-color": token("edge"),
      "target-arrow-shape": "data(arrow)",
      label: "data(label)",
      color: token("soft"),
      "font-family": token("sans"),
      "font-size": 12,
      "text-wrap": "wrap",
      "text-background-color": token("card"),
      "text-background-opacity": 1,
      "text-background-padding": 3,
      "text-background-shape": "round-rectangle",
      "overlay-opacity": 0,
    },
  },
  { selector: "edge:loop", style: { "text-margin-y": -20 } },
  { selector: "node.upright", style: { "font-size": 12 } },
  {
    selector: "edge.upright",
    style: { "font-size": 10, label: "data(name)", "loop-direction": "90deg", "loop-sweep": "-24deg" },
  },
  { selector: "edge.upright:loop", style: { "text-margin-x": 26, "text-margin-y": 0 } },
  { selector: "edge.upright.crowded", style: { label: "" } },
  { selector: "node.away", style: { "background-opacity": 0.18, color: token("soft") } },
  { selector: "node.here", style: { "outline-width": 2, "outline-offset": 3, "outline-color": token("ink") } },
  {
    selector: "edge.walked",
    style: { width: 3.5, "line-color": token("accent"), "target-arrow-color": token("accent") },
  },
];

const clipped = (name) => (name.length > 16 ? `${name.slice(0, 15)}\u2026` : name);

/** `ready(cy)` may listen for taps; each node and edge has its `name` as data. */
export function schemaPicture(schema, ready) {
  const id = (type) => `type${schema.node_types.findIndex(({ name }) => name === type)}`;
  const nodes = schema.node_types.map(({ name, count }) => ({
    id: id(name),
    name,
    label: `${clipped(name)}\n${short(count)}`,
    colour: typeColour(schema, name),
  }));
  const edges = schema.relations.map(({ name, source, target, count, symmetric }) => ({
    name,
    source: id(source),
    target: id(target),
    label: `${clipped(name)}\n${short(count)}`,
    arrow: symmetric ? "none" : "triangle",
  }));
  const described = schema.relations.map(({ name, source, target }) => `${source} ${name} ${target}`).join("; ");
  return graph("schema-picture", `The schema: ${described}`, {
    elements: [...nodes, ...edges].map((data) => ({ data })),
    style,
    arrange: (...frame) => arrange(schema, ...frame),
    ready,
  });
}
