// Why two nodes are alike: the joining subgraph, the count of each atomic path, other paths, and the Cypher.

import { go, link } from "../address.js";
import { ask, refusal } from "../api.js";
import { button, card, copyable, h, reveal } from "../dom.js";
import { decimal, short, titled, typeColour, whole } from "../format.js";
import { bars } from "../lists.js";
import { empty, later, slot } from "../slot.js";
import { subgraphPicture } from "../subgraph-picture.js";

export const MEASURES = { pathsim: "PathSim", hetesim: "HeteSim", pcrw: "Random walk", count: "Count", dwpc: "DWPC" };
const NODES_PER_STOP = 7;
const [MOST_NODES, MOST_BARS] = [200, 12];

/** The measure asked for, or else the first that applies to the path. */
export const measureFor = (info, wanted) =>
  [wanted, ...Object.keys(MEASURES)].find((name) => info.measures.includes(name) || !Object.hasOwn(MEASURES, name));
/** Counts along a path that fades are not whole. */
export const counted = (value) => (Number.isInteger(value) ? whole : decimal)(value);

/** Resolves to a route's answer and, if the condition does not fit this path's end, to why it was left out. */
export async function whereItApplies(route, question) {
  const found = await ask(route, question).catch(question.where ? refusal(400) : undefined);
  return found instanceof Error ? [await ask(route, { ...question, where: null }), found] : [found];
}

function joining(schema, pair, steps) {
  const element = slot("Drawing\u2026");
  const draw = (most) =>
    element.load(most, async () => {
      const found = await ask("subgraph", { ...pair, max_nodes: most });
      if (!found.edges.length) return empty("Not joined", "No instance of this path leads from one to the other.");
      const partial = found.shown < found.count * (1 - 1e-12);
      const larger = () => draw(Math.min(2 * most, MOST_NODES));
      const more = partial && most < MOST_NODES && button(".small", "Show more", larger, { "data-key": "more" });
      const caption = h(
        "h3",
        partial ? `${counted(found.shown)} of ${counted(found.count)} path instances` : "Every path instance",
      );
      return h(
        ".stack.tight",
        h(".row.apart", caption, more),
        subgraphPicture(found, (type) => typeColour(schema, type)),
      );
    });
  draw(Math.min(2 + NODES_PER_STOP * Math.max(steps - 1, 1), 30));
  return element;
}

function atomicCounts({ atomic }) {
  const line = ({ path, count }) => ({ label: h("code", path), value: count });
  if (atomic.length <= MOST_BARS) return bars(atomic.map(line), counted);
  const found = atomic.filter(({ count }) => count > 0).sort((one, other) => other.count - one.count);
  const rest = found.slice(MOST_BARS);
  return [
    bars(found.slice(0, MOST_BARS).map(line), counted),
    rest.length > 0 && h("details", h("summary", `${whole(rest.length)} more`), bars(rest.map(line), counted)),
    found.length < atomic.length && h("p.soft", `${whole(atomic.length - found.length)} others have no instance.`),
  ];
}

async function otherPaths({ dataset, node, other }, source, target) {
  const { paths } = await ask("paths-between", { dataset, node, other, source, target, k: 5 });
  if (!paths.length) return h("p.soft", "No path of up to four steps joins them.");
  const line = ({ path, reading, lift }) => {
    const onclick = (event) => (event.preventDefault(), go({ why: path }));
    const href = link("similar", { dataset, path, node, other });
    return { label: h("a", { href, onclick, title: reading }, h("code", path)), value: lift };
  };
  return bars(paths.map(line), (lift) => `${short(lift)}\u00d7`);
}

async function cypher(question) {
  const [{ query }] = await whereItApplies("cypher", question);
  return copyable("Cypher for this list, for pathrec query or Neo4j Browser", query);
}

async function explanation(schema, asked, other, path) {
  const { dataset } = schema;
  const info = await ask("path", { dataset, path });
  const [source, target, measure] = [info.stops[0].type, info.stops.at(-1).type, measureFor(info, asked.measure)];
  const pair = { dataset, path, node: asked.node, other };
  const why = await ask("why", { ...pair, measure });
  const names = [
    titled(source, { id: why.node, name: why.node_name }),
    titled(target, { id: why.other, name: why.other_name }),
  ];
  const heading = h(
    ".row.apart",
    h(
      "div",
      h("h2", `Why ${names[0]} ${source === target ? "is like" : "leads to"} ${names[1]}`),
      h("p.soft", h("code", why.path), ` \u00b7 ${why.reading}`),
    ),
    h(".number", h(".score", (measure === "count" ? counted : decimal)(why.score)), h(".soft", MEASURES[measure])),
  );
  const onward =
    source === target &&
    button(".small", `Go on from ${names[1]}`, () => go({ node: why.other, other: null, why: null }));
  const side = h(
    ".stack",
    h(".stack.tight", h("h3", "Instances of each atomic path"), atomicCounts(why)),
    h(
      ".stack.tight",
      h("h3", "Paths that join them, by lift over chance"),
      later(() => otherPaths(pair, source, target)),
    ),
    onward && h(".row", onward),
  );
  const query = later(() => cypher({ dataset, path, ...asked, measure }));
  return card(null, heading, h(".why", h(".stack", joining(schema, pair, info.steps.length), query), side));
}

/** An element with `update(version, asked, other, path)`. */
export function whyPanel(schema) {
  const element = slot();
  element.update = (version, asked, other, path) =>
    element.load([version, asked, other, path], async () => {
      if (asked.node === null) return null;
      if (other === null) return card(null, empty("Why?", "Click a result to see what joins the two."));
      const made = await explanation(schema, asked, other, path);
      requestAnimationFrame(() => reveal(made));
      return made;
    });
  return element;
}
