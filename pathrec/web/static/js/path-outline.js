// A path under construction: `stops`, the `steps` between them, and the `conditions` after the bar.
// A step's brackets hold its `selector` of values, its `recent` window and its `order` to the step before.

export const NOTHING = { stops: [], steps: [], conditions: null };
// Among a step's choices: the same rating as another step. A variable that stands on both ties them together.
export const SAME = "=";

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

/** The other steps that hold this step's variable. */
export const tiedTo = ({ steps }, at) =>
  [...steps.keys()].filter(
    (other) => other !== at && isVariable(steps[at].selector) && steps[other].selector === steps[at].selector,
  );

/** The step with which this one can share its rating: the opposite one, or else the last along its relation. */
export function partner({ steps }, at) {
  const others = [...steps.keys()].filter((other) => other !== at && steps[other].relation === steps[at].relation);
  return others.find((other) => other === steps.length - 1 - at) ?? others.at(-1);
}

/** Whether a step holds a variable that the next step along its relation will take too. */
export const waits = (path, at) =>
  isVariable(path.steps[at].selector) && !path.conditions && partner(path, at) === undefined;

export function extended(path, { type, ...step }) {
  const selector = path.steps.find(({ relation }, at) => relation === step.relation && waits(path, at))?.selector;
  return { ...path, stops: [...path.stops, { type }], steps: [...path.steps, { ...step, selector }] };
}

/** Without the conditions, and without the variables that then tie nothing. */
function loosened(path) {
  const free = { ...path, conditions: null };
  const idle = (step, at) => isVariable(step.selector) && !tiedTo(free, at).length && !waits(free, at);
  return { ...free, steps: free.steps.map((step, at) => (idle(step, at) ? { ...step, selector: "" } : step)) };
}

export function shortened(path) {
  const shorter = { ...path, stops: path.stops.slice(0, -1), steps: path.steps.slice(0, -1) };
  return isVariable(path.steps.at(-1)?.selector) ? loosened(shorter) : shorter;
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
  const places = selector === SAME ? [at, partner(path, at)] : [at];
  const unused = (letter) => path.steps.every((step, place) => places.includes(place) || step.selector !== letter);
  const written = selector === SAME ? [..."ijklmnopqrstuvw"].find(unused) : selector;
  const steps = path.steps.map((step, place) => (places.includes(place) ? { ...step, selector: written } : step));
  return path.steps.some((step, place) => places.includes(place) && isVariable(step.selector))
    ? loosened({ ...path, steps })
    : { ...path, steps };
}
