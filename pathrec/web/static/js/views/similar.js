// A node's most similar nodes, with a column for each path.

import { current, go, keep, kept, note } from "../address.js";
import { ask } from "../api.js";
import { button, card, fill, focusOn, h, notices, oneStop, reveal, select } from "../dom.js";
import { decimal, mainRelation, titled, typeColour } from "../format.js";
import { markChosen, ranked } from "../lists.js";
import { searchBox } from "../search-box.js";
import { empty, later, slot } from "../slot.js";
import { pathBuilder } from "./path-builder.js";
import { counted, MEASURES, measureFor, whereItApplies, whyPanel } from "./why.js";

const SUGGESTED = 5;
const NO_PAIR = { other: null, why: null };
const narrow = matchMedia("(max-width: 860px)");
const pathsNow = () => current().params.getAll("path");

export function similarView(schema) {
  const { dataset } = schema;
  const columns = new Map();
  let { version } = schema;
  const describe = (path) => ask("path", { dataset, path });

  /** That of the first path which is valid. */
  async function startType() {
    const found = await Promise.allSettled(pathsNow().map(describe));
    return found.find(({ value }) => value)?.value.stops[0].type;
  }

  async function add({ path, stops: [{ type }] }) {
    // One node cannot begin paths from two node types, so such a path starts a new comparison.
    if ((await startType()) === type) go({ path: [...new Set([...pathsNow(), path])], draft: null });
    else go({ path, draft: null, node: kept([dataset, type]), ...NO_PAIR });
    draw(current().params);
    builder.fold(narrow.matches);
    const hasNode = current().params.has("node");
    if (!hasNode) search.querySelector("input").focus();
    else if (narrow.matches || pathsNow().length === 1) focusOn(columns.get(path));
    await columns.get(path).body.loaded();
    reveal(hasNode ? columns.get(path) : question);
  }

  const drafted = (text, clicked) => builder.isConnected && (clicked ? go : note)({ draft: text || null });
  const builder = pathBuilder(schema, add, drafted);
  builder.fold(narrow.matches && pathsNow().length > 0 && !current().params.has("draft"));
  async function find(q) {
    const type = await startType();
    if (!type) throw new Error("Add a valid path first.");
    return ask("nodes", { dataset, type, q, k: 8 });
  }
  const search = searchBox("Node", find, (node) => go({ node, ...NO_PAIR }));
  const measure = select(Object.entries(MEASURES), "pathsim", (value) => go({ measure: value }));
  const where = h("input.code", { spellcheck: "false", onchange: () => go({ where: where.value.trim() || null }) });
  const k = h("input", { type: "number", min: 1, onchange: () => go({ k: k.value || null }) });
  const question = h(
    "section.card.question",
    search,
    h("label.where", "Only where", where),
    h("label", "Measure", measure),
    h("label.count", "Results", k),
  );
  const [results, why] = [h(".columns"), whyPanel(schema)];
  const welcome = card(
    null,
    empty("What is like this, and along which path?", "Build a path, or start from one of these."),
    later(() => suggestions(schema, add)),
  );

  function column(path) {
    const remove = () => {
      const [explained, self] = [current().params.get("why") === path, columns.get(path)];
      const beside = self.nextElementSibling ?? self.previousElementSibling;
      go({ path: pathsNow().filter((other) => other !== path), ...(explained && NO_PAIR) });
      draw(current().params);
      focusOn(beside?.querySelector("button") ?? welcome);
    };
    const body = slot("Counting\u2026 Only a path's first use is slow.");
    const title = h(
      ".row.apart",
      h("h2", h("code", path)),
      button(".small.bare", "\u2715", remove, { "aria-label": `Remove ${path}` }),
    );
    return Object.assign(h("section.card.result", title, body), { body });
  }

  async function listing(path, asked, naming) {
    const info = await describe(path);
    const [source, target, used] = [info.stops[0].type, info.stops.at(-1).type, measureFor(info, asked.measure)];
    const instead = used !== asked.measure && `. Scored by ${MEASURES[used]}, as the chosen measure does not apply.`;
    const reading = h("p.soft.reading", info.reading, instead);
    introduce(path, source, target);
    if (asked.node === null) return [reading, empty("Choose a node", `Search for a ${source} above.`)];
    const [rows, unfit] = await whereItApplies("similar", { dataset, path, ...asked, measure: used });
    keep([dataset, source], asked.node);
    const whose = h("h3.whose", `${source === target ? "Like" : "From"} ${titled(source, await naming)}`);
    const cause = unfit?.message.split("\n").at(-1).replace(/ (List|Choose) .*/, "");
    const top = [reading, unfit && notices([`\u201cOnly where\u201d is left out here. ${cause}`]), whose];
    if (!rows.length)
      return [top, empty("Nothing is reached", `No ${target} that fits lies along this path from here.`)];
    const { params } = current();
    return [
      top,
      ranked(target, rows, {
        pick: (other) => go({ other, why: path }),
        chosen: params.get("why") === path && params.get("other"),
        format: used === "count" ? counted : decimal,
        paint: typeColour(schema, target),
      }),
    ];
  }

  function introduce(path, source, target) {
    if (path === pathsNow()[0]) search.relabel(source);
    const { properties } = schema.node_types.find(({ name }) => name === target);
    if (columns.has(path)) columns.get(path).property = Object.keys(properties)[0];
    const property = [...columns.values()].find(({ property }) => property)?.property;
    where.placeholder = property ? `${property} >= \u2026` : "";
    where.parentElement.hidden = !property && !where.value;
  }

  function draw(params) {
    const paths = [...new Set(params.getAll("path"))];
    const asked = {
      node: params.get("node"),
      where: params.get("where"),
      measure: params.get("measure") ?? "pathsim",
      k: params.get("k") ?? 10,
    };
    [measure.value, where.value, k.value] = [asked.measure, asked.where, asked.k];
    [welcome.hidden, question.hidden, results.hidden] = [paths.length > 0, !paths.length, !paths.length];
    builder.show(params.get("draft") ?? "");
    const naming = search.show(paths.length ? asked.node : null);

    for (const path of columns.keys()) if (!paths.includes(path)) columns.delete(path);
    for (const path of paths) {
      if (!columns.has(path)) columns.set(path, column(path));
      columns.get(path).body.load([version, asked, path === paths[0]], () => listing(path, asked, naming));
      markChosen(columns.get(path), params.get("why") === path && params.get("other"));
    }
    // Only when they differ, since moving an element takes the focus from it.
    const wanted = paths.map((path) => columns.get(path));
    if (wanted.length !== results.children.length || wanted.some((one, at) => one !== results.children[at]))
      fill(results, wanted);
    why.update(version, paths.length ? asked : { node: null }, params.get("other"), params.get("why") ?? paths[0]);
  }

  /** After a load, no old list may stand beside a new explanation. */
  async function update(params) {
    draw(params);
    const now = params.has("node") && (await ask("schema", { dataset }).catch(() => null));
    if (!now || now.version === version || !results.isConnected) return;
    version = now.version;
    draw(current().params);
  }

  return Object.assign(h(".explorer", builder, h(".stack", welcome, question, results, why)), { update });
}

async function suggestions(schema, add) {
  const { dataset } = schema;
  const main = mainRelation(schema);
  const group = async (type) => {
    const found = (await ask("paths", { dataset, source: type, target: type })).filter(({ pathsim }) => pathsim);
    const simplest = found.toSorted((one, other) => one.steps - other.steps || one.cost - other.cost);
    const line = ({ path, reading }) =>
      h(
        "li.row",
        button(".small", h("code", path), async () => add(await ask("path", { dataset, path }))),
        h("span.soft", reading),
      );
    return h(
      ".stack.tight",
      h("h3", `${type} to ${type}`),
      oneStop(h("ul.stack.tight", simplest.slice(0, SUGGESTED).map(line))),
    );
  };
  return h(".columns", await Promise.all([...new Set([main.target, main.source])].map(group)));
}
