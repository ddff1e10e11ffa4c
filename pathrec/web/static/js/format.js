// Numbers, colours and names, the same in every view.

const COLOURS = ["#3563d9", "#c2570c", "#0d8569", "#8a4fd3", "#c03a76", "#0e7c9e", "#85700f", "#5b667a"];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const colour = (index) => COLOURS[index % COLOURS.length];
export const typeColour = (schema, type) => colour(schema.node_types.findIndex(({ name }) => name === type));
export const whole = (value) => Math.round(value).toLocaleString("en");
export const short = (value) => (Math.abs(value) < 1000 ? `${Number(value.toPrecision(3))}` : compact.format(value));
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(share * 100)}%`);
export const signed = (value, places) => (value < 0 ? "\u2212" : "+") + Math.abs(value).toFixed(places);

export function decimal(value) {
  if (Math.abs(value) >= 1000) return whole(value);
  return value && Math.abs(value) < 0.001 ? value.toExponential(1) : value.toFixed(3);
}

/** The relation that models learn from. */
export const mainRelation = ({ relations, interactions }) =>
  relations.find(({ name }) => name === Object.keys(interactions)[0]);

/** A node whose only name is a code is shown as "User 42". */
export const titled = (type, { id, name }) => (name === id && /\d/.test(id) ? `${type} ${id}` : name);
