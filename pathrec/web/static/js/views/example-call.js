// A curl command for a route, with this server's own runs, data sets and ids, so that it runs as it stands.

import { withValues } from "../address.js";
import { ask, askRun, hasToken } from "../api.js";
import { mainRelation } from "../format.js";

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

async function fromRuns() {
  const done = (await ask("runs")).filter(({ status }) => status === "done");
  const [{ run, dataset, split, metric }] = done;
  const first = async (kind) => (await askRun(run, "nodes", { kind, k: 1 }))[0].id;
  const [user, item] = await Promise.all(["user", "item"].map(first));
  const rival = done.find(
    (other) => other.run !== run && other.dataset === dataset && other.split === split && other.metric === metric,
  );
  return { run, runs: [run, rival?.run ?? run], user, item, users: [user], pairs: [{ user, item }], kind: "item" };
}

async function fromDatasets() {
  const [{ name: dataset }] = await ask("datasets");
  const { name: relation, target: type } = mainRelation(await ask("schema", { dataset }));
  const [paths, nodes] = await Promise.all([
    ask("paths", { dataset, source: type, target: type }),
    ask("nodes", { dataset, type, k: 2 }),
  ]);
  const { path } = paths.find(({ pathsim }) => pathsim);
  return { dataset, relation, type, source: type, target: type, path, node: nodes[0].id, other: nodes.at(-1).id };
}

// Optional one by one, but a call needs them.
const WANTED = ["users", "user", "source", "target"];

/**
 * `fields` are those of the JSON body, and `samples` keeps what was asked of the server.
 * A route that changes something gets names in capitals, to be filled in.
 */
export async function exampleCall({ path, method, tags, parameters = [] }, fields, samples) {
  const harmless = method === "get" || tags[0] === "Recommendations";
  const needs = (name) => parameters.some((parameter) => parameter.name === name && parameter.required);
  const source = harmless && (needs("dataset") ? fromDatasets : needs("run") && fromRuns);
  const known = source ? await (samples[source.name] ??= source().catch(() => ({}))) : {};
  const value = ({ name, schema }) =>
    (name === "run" && schema.type === "array" ? known.runs : known[name]) ??
    (schema.type === "array" && method !== "get" ? [] : name.toUpperCase());
  const given = (entries) =>
    Object.fromEntries(
      entries
        .filter(({ name, required }) => required || (WANTED.includes(name) && name in known))
        .map((entry) => [entry.name, value(entry)]),
    );

  const route = path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(known[name] ?? name.toUpperCase()));
  const address = new URL(`.${route}`, location.href);
  address.search = withValues(given(parameters.filter((parameter) => parameter.in === "query")));
  const body = given(fields.filter(({ name }) => !name.includes(".")));
  return [
    `curl ${method === "get" || fields.length ? "" : `-X ${method.toUpperCase()} `}${quoted(address.href)}`,
    hasToken() && '-H "Authorization: Bearer $PATHREC_TOKEN"',
    fields.length > 0 && `-H 'Content-Type: application/json' -d ${quoted(JSON.stringify(body))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
