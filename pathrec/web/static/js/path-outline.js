// A path under construction: `stops`, the `steps` between them, and the `conditions` after the bar.
// A step's brackets hold its `selector` of values, its `recent` window and its `order` to the step before.

export const NOTHING = { stops: [], steps: [], conditions: null };
// A variable that stands on two steps ties their ratings together.
export const SAME = "i";

const ARROWS = { 1: ["-", "->"], 0: ["-", "-"], "-1": ["<-", "-"] };
const quoted = (name) => `\`${name.replaceAll("`", "``")}\``;
const isVariable = (selector) => /^[\p{L}_]/u.test(selector ?? "");

const BRACKETS = /^(.*?)(?:(?:^|, )((?:last|fade) .*?))?(?:(?:^|, )((?:next|previous|together)\b.*))?$/;
const flipped = (order) => order?.replace(/next|previous/g, (word) => (word === "next" ? "previous" : "next"));

/** From the server's account of a path. */
export function described({ stops, steps, conditions }) {
  const apart = (step) => {
    const [, selector, recent, order] = (step.selector ?? "").match(BRACKETS);
    return { ...step, selector, recent, order };
  };
  return { stops, steps: steps.map(apart), conditions };
}

export const startingAt = (type) => ({ ...NOTHING, stops: [{ type }] });

/** The long form, which the server shortens. */
export function spelled({ stops, steps, conditions }) {
  const pieces = stops.map(({ type, where }, at) => {
    const stop = quoted(type) + (where ? `{${where}}` : "");
    if (!steps[at]) return stop;
    const { relation, direction } = steps[at];
    const selector = [steps[at].selector, steps[at].recent, steps[at].order].filter(Boolean).join(", ");
    return `${stop}${ARROWS[direction][0]}[${quoted(relation)}${selector ? `(${selector})` : ""}]${ARROWS[direction][1]}`;
  });
  return pieces.join("") + (conditions ? `|${conditions}` : "");
}

/** The steps that may come next, each with the `type` that it reaches. */
export function waysOn(schema, { stops }) {
  const here = stops.at(-1)?.type;
  return schema.relations.flatMap(({ name, source, target, symmetric }) => [
    ...(source === here ? [{ relation: name, direction: symmetric ? 0 : 1, type: target }] : []),
    ...(target === here && !symmetric ? [{ relation: name, direction: -1, type: source }] : []),
  ]);
}

export function extended(path, { type, ...step }) {
  return { ...path, stops: [...path.stops, { type }], steps: [...path.steps, step] };
}

export function shortened(path) {
  const conditions = isVariable(path.steps.at(-1)?.selector) ? null : path.conditions;
  return { stops: path.stops.slice(0, -1), steps: path.steps.slice(0, -1), conditions };
}

/** There and back again, which is the kind of path that PathSim needs. */
export function mirrored(path) {
  const back = path.steps
    .map((step, at) => ({ ...step, direction: -step.direction || 0, order: flipped(path.steps[at + 1]?.order) }))
    .toReversed();
  return { ...path, stops: [...path.stops, ...path.stops.toReversed().slice(1)], steps: [...path.steps, ...back] };
}

export function withTiming(path, at, timing) {
  return { ...path, steps: path.steps.with(at, { ...path.steps[at], ...timing }) };
}

export function withSelector(path, at, selector) {
  const conditions = isVariable(path.steps[at].selector) ? null : path.conditions;
  // Asking for the same rating takes two steps, so its opposite step gets it too.
  const opposite = (step, place) => place === path.steps.length - 1 - at && step.relation === path.steps[at].relation;
  const changes = (step, place) => place === at || (selector === SAME && opposite(step, place));
  return {
    ...path,
    conditions,
    steps: path.steps.map((step, place) => (changes(step, place) ? { ...step, selector } : step)),
  };
}
