// A data set at a glance: its schema, its distributions and its meta paths.

import { go, kept, link } from "../address.js";
import { ask } from "../api.js";
import { histogram } from "../charts.js";
import { card, h, heading, oneStop, pill, select, table } from "../dom.js";
import { colour, mainRelation, percent, short, typeColour, whole } from "../format.js";
import { schemaPicture } from "../schema-picture.js";
import { empty, later, slot } from "../slot.js";

const summary = ({ mean, median, max }) =>
  `median ${short(median)} \u00b7 mean ${short(mean)} \u00b7 max ${short(max)}`;

async function distributions(schema, { name, weight, source, target, symmetric }) {
  const { degrees, values } = await ask("distributions", { dataset: schema.dataset, relation: name });
  const sides = source === target && !symmetric ? ["Out-degree", "In-degree"] : ["Degree", "Degree"];
  return h(
    ".columns",
    degrees.map((end, at) =>
      histogram(`${sides[at]} of each ${end.type}`, summary(end), end.bars, typeColour(schema, end.type)),
    ),
    values && histogram(`Spread of ${weight}`, summary(values), values.bars, colour(7)),
  );
}

function counts(schema) {
  const types = schema.node_types.map(({ name, letter, count, properties, features }) => [
    pill(typeColour(schema, name), name),
    h("code", letter),
    h("span.soft", [...Object.keys(properties), ...features].join(", ")),
    whole(count),
  ]);
  const relations = schema.relations.map(({ name, source, target, symmetric, count }) => [
    name,
    h("span.soft", `${source} ${symmetric ? "\u2194" : "\u2192"} ${target}`),
    whole(count),
  ]);
  return card(
    null,
    table(["Node type", "Letter", "Properties and features", "#Nodes"], types),
    table(["Relation", "Joins", "#Edges"], relations),
  );
}

async function pathTable(dataset, source, target) {
  const paths = await ask("paths", { dataset, source, target });
  if (!paths.length) return empty("No paths", `None of up to four steps leads from ${source} to ${target}.`);
  const listed = table(
    ["Path", "Reading", "#Atomic paths", "#Nodes reached", "#Cost in edges"],
    paths.map(({ path, reading, atomic, reached, cost }) => [
      h("a", { href: link("similar", { dataset, path, node: kept([dataset, source]) }) }, h("code", path)),
      reading,
      whole(atomic),
      percent(reached),
      short(cost),
    ]),
  );
  listed.classList.add("path-list");
  return oneStop(listed);
}

export const noDatasets = () =>
  empty("No data sets yet", [
    "Try one with ",
    h("code", "pathrec demo"),
    ", or load yours with ",
    h("code", "pathrec load"),
    ".",
  ]);

export function schemaView(schema) {
  const total = (things) => whole(things.reduce((sum, { count }) => sum + count, 0));
  const spread = (relation) =>
    card(
      relation.name,
      later(() => distributions(schema, relation)),
    );
  const main = mainRelation(schema);
  const others = schema.relations.filter((relation) => relation !== main);

  const types = schema.node_types.map(({ name }) => name);
  const [from, to] = ["from", "to"].map((end) => select(types, main.source, (type) => go({ [end]: type })));
  const paths = slot();
  function update(params) {
    const [source, target] = ["from", "to"].map((end) => params.get(end) ?? main.source);
    [from.value, to.value] = [source, target];
    paths.load([source, target], () => pathTable(schema.dataset, source, target));
  }

  const element = h(
    ".stack",
    heading(schema.dataset, `${total(schema.node_types)} nodes \u00b7 ${total(schema.relations)} edges`),
    h(".split", h("section.card.centred", schemaPicture(schema)), counts(schema)),
    spread(main),
    h(".wide-columns", others.map(spread)),
    card("Meta paths", h(".row", h("label", "From", from), h("label", "To", to)), paths),
  );
  return Object.assign(element, { update });
}
