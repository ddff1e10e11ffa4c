// All that a view shows is in its address, as in #/similar?dataset=movies&path=UMU&node=42.

export function current() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view: view || "schema", params: new URLSearchParams(query) };
}

/** A copy of `base` with these values. A list repeats its name, and null removes it. */
export function withValues(values, base) {
  const params = new URLSearchParams(base);
  for (const [name, value] of Object.entries(values)) {
    params.delete(name);
    for (const entry of [value ?? []].flat()) params.append(name, entry);
  }
  return params;
}

export function link(view, values = {}, base = undefined) {
  const query = withValues(values, base).toString();
  return `#/${view}${query && "?"}${query}`;
}

function changed(values) {
  const { view, params } = current();
  return link(view, values, params);
}

/** Changes some values of the present view, as a step that Back undoes. */
export function go(values) {
  location.hash = changed(values);
}

/** Notes values that the view already shows. */
export function note(values) {
  history.replaceState(null, "", changed(values));
}

// What was last chosen in a data set, such as a node of some type. A view whose address names none goes on from it.
const choices = new Map();
export const keep = (topic, value) => choices.set(JSON.stringify(topic), value);
export const kept = (topic) => choices.get(JSON.stringify(topic)) ?? null;
