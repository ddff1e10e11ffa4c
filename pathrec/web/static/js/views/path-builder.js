// Making a path by clicking along the schema, with buttons, or by typing. Each way keeps the others up to date.

import { ask } from "../api.js";
import { button, fill, focusOn, h, select } from "../dom.js";
import { typeColour } from "../format.js";
import * as outline from "../path-outline.js";
import { schemaPicture } from "../schema-picture.js";

const TYPING_MS = 250;
const ARROWS = { 1: "\u2193", 0: "\u2195", "-1": "\u2191" };

/** The choices of a step's ratings, and the one that the path now holds. */
function ratingChoices({ levels, weight }, path, at) {
  const tied = path.conditions ? [] : outline.tiedTo(path, at);
  const selector = tied.length || outline.waits(path, at) ? outline.SAME : (path.steps[at].selector ?? "");
  const others = tied.length ? tied : [outline.partner(path, at) ?? []].flat();
  const ends = others.length ? `${[at, ...others].sort()}` === `0,${path.steps.length - 1}` : at === 0;
  const whose = others.length ? `as step ${others.map((other) => other + 1).join(", ")}` : "as a later step";
  const choices = new Map([
    ["", `any ${weight}`],
    [outline.SAME, `same ${weight} ${ends ? "at both ends" : whose}`],
    ...levels.slice(1, -1).map((level) => [`>=${level}`, `${weight} \u2265 ${level}`]),
    ...levels.slice(2).map((level) => [`<${level}`, `${weight} < ${level}`]),
    ...levels.map((level) => [level, `${weight} ${level}`]),
  ]);
  return [[...choices, ...(choices.has(selector) ? [] : [[selector, `${weight} (${selector})`]])], selector];
}

const RECENT = [
  ["last 1", "last moment"],
  ["last 3", "last 3 moments"],
  ["last 10", "last 10 moments"],
  ["fade 0.7", "fading by moment"],
  ["last 7d", "last 7 days"],
  ["last 30d", "last 30 days"],
  ["fade 30d", "halving in 30 days"],
];
const ORDERS = [
  ["next", "next"],
  ["next 5", "within the next 5"],
  ["next 7d", "within 7 days after"],
  ["previous", "just before"],
  ["together", "together"],
];
const hasDuration = ([text]) => text.endsWith("d");

/** The windows that a relation can take. */
function recentChoices({ timed, positions, symmetric }) {
  return RECENT.filter((choice) => timed && !(hasDuration(choice) ? positions : symmetric));
}

/** The orders that a step can have to the one before, given the relations of both. */
function orderChoices(before, kind, step) {
  const own = before === kind && step.direction > 0;
  if (!(before?.timed && kind.timed)) return own && kind.baskets ? ORDERS.slice(-1) : [];
  return before.positions || kind.positions ? ORDERS.filter((choice) => own && !hasDuration(choice)) : ORDERS;
}

/**
 * `add(info)` is given a finished path. `drafted(text, clicked)` hears of every change.
 * The element has `show(text)`, and `fold(folded)` for screens where it would hide the results.
 */
export function pathBuilder(schema, add, drafted) {
  let [path, latest, timer, told] = [outline.NOTHING, 0, null, ""];
  const tell = (clicked) => drafted((told = input.value), clicked);
  const picture = schemaPicture(schema, listen);
  const [trail, next, remark] = [h("ol.trail"), h(".stack.tight"), h("p", { role: "status" })];
  const input = h("input.code", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", oninput: typing });
  const tools = [
    button(".small", "Mirror", () => edit(outline.mirrored(path)), { title: "Go back the same way" }),
    button(".small", "Undo", () => edit(outline.shortened(path))),
    button(".small", "Clear", () => edit(outline.NOTHING)),
  ];

  function listen(cy) {
    cy.on("tap", "node", ({ target }) => {
      const type = target.data("name");
      if (!path.stops.length) return edit(outline.startingAt(type));
      follow((way) => way.type === type, `No relation joins ${path.stops.at(-1).type} and ${type}.`);
    });
    cy.on("tap", "edge", ({ target }) => {
      if (!path.stops.length) path = outline.startingAt(target.source().data("name"));
      const relation = target.data("name");
      follow((way) => way.relation === relation, `${relation} does not touch ${path.stops.at(-1).type}.`);
    });
    cy.on("mouseover mouseout", "*", ({ type }) => (picture.style.cursor = type === "mouseover" ? "pointer" : ""));
    draw();
  }

  function follow(fits, otherwise) {
    const ways = outline.waysOn(schema, path).filter(fits);
    if (ways.length === 1) edit(outline.extended(path, ways[0]));
    else say(ways.length ? "There are several ways there. Choose one under \u201cNext step\u201d." : otherwise);
  }

  function say(text, wrong = false) {
    fill(remark, text).className = wrong ? "complaint" : "soft";
    input.ariaInvalid = `${wrong}`;
  }

  /** Resolves to the server's account of a path, or to nothing if it is wrong or has been changed since. */
  async function check(text) {
    const mine = ++latest;
    const answer = await ask("path", { dataset: schema.dataset, path: text }).catch((error) => error);
    if (mine !== latest) return undefined;
    const wrong = answer instanceof Error;
    const open = !wrong && answer.steps.some((_, at) => outline.waits(outline.described(answer), at));
    say(
      wrong ? answer.message : answer.reading + (open ? ". Go on, or Mirror, to the step that shares the value." : ""),
      wrong,
    );
    return wrong ? undefined : answer;
  }

  async function edit(changed) {
    clearTimeout(timer);
    latest++;
    path = changed;
    draw();
    if (path.steps.length) {
      input.value = outline.spelled(path).replaceAll(/`(\w+)`/g, "$1");
      input.value = (await check(input.value))?.path ?? input.value;
    } else {
      input.value = schema.node_types.find(({ name }) => name === path.stops[0]?.type)?.letter ?? "";
      say("");
    }
    if (path === changed) tell(true);
  }

  async function read() {
    clearTimeout(timer);
    const text = input.value.trim();
    const start = schema.node_types.find(({ name, letter }) => text === name || text === letter);
    let info;
    if (!text || start) {
      latest++;
      path = start ? outline.startingAt(start.name) : outline.NOTHING;
      say("");
    } else if ((info = await check(text))) path = outline.described(info);
    draw();
    return info;
  }

  function typing() {
    clearTimeout(timer);
    latest++;
    timer = setTimeout(() => (tell(false), read()), TYPING_MS);
  }

  async function onsubmit(event) {
    event.preventDefault();
    tell(false);
    const info = await read();
    if (info) (show(""), add(info));
    else if (input.ariaInvalid !== "true") say("A path needs at least one step.");
  }

  function stepLine(step, at) {
    const { relation, direction } = step;
    const kindOf = (one) => schema.relations.find(({ name }) => name === one?.relation);
    const kind = kindOf(step);
    const timing = (key, label, any, offered) => {
      const value = step[key] ?? "";
      const choose = (text) => edit(outline.withTiming(path, at, { [key]: text }));
      const about = { class: "small", "aria-label": `${label} of step ${at + 1}`, "data-key": `${key}${at}` };
      return (offered.length > 0 || value !== "") && select([["", any], ...offered], value, choose, about);
    };
    const choose = (value) => edit(outline.withSelector(path, at, value));
    const about = { class: "small", "aria-label": `Condition on step ${at + 1}`, "data-key": `rating${at}` };
    const condition = kind.levels.length > 0 && select(...ratingChoices(kind, path, at), choose, about);
    const recent = timing("recent", "Time", "any time", recentChoices(kind));
    const order = timing("order", "Order", "any order", orderChoices(kindOf(path.steps[at - 1]), kind, step));
    return h("li.step", `${ARROWS[direction]} ${relation}`, condition, recent, order);
  }

  function draw() {
    const focused = document.activeElement;
    const wasChoosing = next.contains(focused);
    const ways = outline.waysOn(schema, path);
    const stopLine = ({ type, where }) =>
      h("li.pill", { style: { background: typeColour(schema, type) } }, type, where && ` {${where}}`);
    fill(
      trail,
      path.stops.map((stop, at) => [stopLine(stop), path.steps[at] && stepLine(path.steps[at], at)]),
      path.conditions && h("li.soft", "where ", h("code", path.conditions)),
    );
    trail.hidden = !path.stops.length;
    const onward = (way) => {
      const label = [way.type, h("span.soft", ` ${ARROWS[way.direction]} ${way.relation}`)];
      return button(".small", label, () => edit(outline.extended(path, way)));
    };
    const start = ({ name }) => button(".small", name, () => edit(outline.startingAt(name)));
    const offers = path.stops.length ? ways.map(onward) : schema.node_types.map(start);
    fill(next, h("h3", path.stops.length ? "Next step" : "Start at"), h(".row", offers));
    tools.forEach((tool, at) => (tool.disabled = !(at ? path.stops : path.steps).length));
    if (wasChoosing || focused.disabled) focusOn(next.querySelector("button") ?? next);
    if (picture.isConnected) highlight(picture.cy, ways);
  }

  function highlight(cy, ways) {
    for (const node of cy.nodes()) {
      const here = node.data("name") === path.stops.at(-1)?.type;
      const reachable = !path.stops.length || ways.some(({ type }) => type === node.data("name"));
      node.toggleClass("here", here).toggleClass("away", !here && !reachable);
    }
    for (const edge of cy.edges()) {
      edge.toggleClass(
        "walked",
        path.steps.some(({ relation }) => relation === edge.data("name")),
      );
    }
  }

  function show(text) {
    if (text === told) return;
    input.value = told = text;
    read();
  }

  const form = h("form", { onsubmit }, h("label", "Path", input), h("button.primary", "Add"));
  const parts = [
    h("p.soft", "Click along the schema, or type it."),
    picture,
    form,
    remark,
    trail,
    next,
    h(".row", tools),
  ];
  const element = h("details.card.builder", { open: true }, h("summary", h("h2", "Build a path")), h(".stack", parts));
  return Object.assign(element, { show, fold: (folded) => (element.open = !folded) });
}
