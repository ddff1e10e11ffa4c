// The API's reference, drawn from its OpenAPI document.

import { download, fetchJson } from "../api.js";
import { button, card, copyable, h, heading, oneStop, table } from "../dom.js";
import { slot } from "../slot.js";
import { exampleCall } from "./example-call.js";

/** Descriptions mark code with backticks. */
const prose = (text = "") => text.split("`").map((piece, at) => (at % 2 ? h("code", piece) : piece));

export async function referenceView() {
  const { paths, components, info } = await fetchJson("openapi.json");
  const samples = {};
  const resolved = (shape) => (shape.$ref ? components.schemas[shape.$ref.split("/").at(-1)] : shape);

  function kind(shape) {
    const { anyOf, items, type, enum: values, const: only } = resolved(shape);
    if (anyOf) return anyOf.map(kind).join(" or ");
    if (values ?? only) return (values ?? [only]).join(" | ");
    return items ? `list of ${kind(items)}` : (type ?? "any");
  }

  /** A row for each field, and for the fields inside it. */
  function fields(shape, prefix = "") {
    const { anyOf, items, properties = {}, required = [] } = resolved(shape);
    if (anyOf) return anyOf.flatMap((option) => fields(option, prefix));
    if (items) return fields(items, `${prefix}[]`);
    return Object.entries(properties).flatMap(([key, inner]) => {
      const name = prefix ? `${prefix}.${key}` : key;
      return [
        { name, schema: inner, required: required.includes(key), description: inner.description },
        ...fields(inner, name),
      ];
    });
  }

  function listed(title, entries, asked) {
    const need = ({ required, schema }) => (required ? "required" : `${schema.default ?? ""}`);
    const rows = entries.map((entry) => [
      h("code", entry.name),
      h("span.soft", kind(entry.schema)),
      asked && need(entry),
      prose(entry.description),
    ]);
    return rows.length > 0 && table([title, "Type", asked ? "Default" : "", ""], rows);
  }

  function operation(details) {
    const { path, method, description, parameters = [], requestBody, responses } = details;
    const json = (part) => fields(part?.content?.["application/json"]?.schema ?? {});
    const example = slot();
    const call = async () => copyable("An example call", await exampleCall(details, json(requestBody), samples));
    const folded = h(
      "details",
      { ontoggle: () => example.load(0, call) },
      h("summary", h("span.tag", method.toUpperCase()), " ", h("code", path), " ", h("span.soft", prose(description))),
      h(
        ".stack",
        example,
        listed("Parameter", parameters, true),
        listed("JSON body", json(requestBody), true),
        listed("Answer", json(responses[200])),
      ),
    );
    return h("li", folded);
  }

  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => ({ path, method, ...details })),
  );
  const groups = Object.entries(Object.groupBy(operations, ({ tags }) => tags[0]));
  const save = button(".small", "Download openapi.json", () => download("openapi.json", "openapi.json"));
  const group = ([tag, members]) => card(tag, oneStop(h("ul", members.map(operation))));
  return h(".stack.reference", heading("API", info.description, save), groups.map(group));
}
