// Events that the run has not seen, for a user or a new visitor: the list and its reasons follow each change.

import { current, go, keep, kept, note } from "../address.js";
import { button, card, focusOn, h, oneStop, select } from "../dom.js";
import { short, titled } from "../format.js";
import { named, searchBox } from "../search-box.js";
import { slot } from "../slot.js";
import { advice } from "./advice.js";
import { runFrame } from "./run-frame.js";

/** The address lists the events' items, ratings and relations side by side. */
function eventsNow() {
  const [items, ratings, relations] = ["event", "rating", "relation"].map((key) => current().params.getAll(key));
  return items.map((item, at) => ({ item, rating: ratings[at] || null, relation: relations[at] || null }));
}

function asValues(events) {
  const column = (key) =>
    events.some((event) => event[key] !== null) ? events.map((event) => event[key] ?? "") : null;
  return { event: column("item"), rating: column("rating"), relation: column("relation") };
}

const change = (events) => go({ ...asValues(events), item: null });

export async function cartView(run) {
  const frame = await runFrame(run, "cart");
  const { dataset, item_type, words, ratings, interactions } = frame.record;
  const topic = [dataset, item_type, "cart"];
  const [find, names] = [frame.finder("item"), new Map()];
  const nameOf = (id) => names.get(id) ?? names.set(id, named(find, id)).get(id);
  const search = await frame.subject("user", { optional: true, placeholder: "None: a new visitor" });
  const [advised, cart] = [advice(frame), slot()];
  const adder = searchBox("Add to the cart", find, (item) => {
    change([...eventsNow(), { item, rating: ratings.at(-1) ?? null, relation: null }]);
    adder.show(null);
  });

  function line(events, at, name) {
    const event = events[at];
    // A control's key follows its event, so that the focus moves with it.
    const tool = (sign, label, changed, to, enabled = true) => {
      function act({ target }) {
        target.dataset.key = `${sign} ${to}`;
        if (!changed().length) focusOn(adder.querySelector("input"));
        change(changed());
      }
      const about = { "aria-label": label, title: label, "data-key": `${sign} ${at}`, "aria-disabled": `${!enabled}` };
      return button(".small.bare", sign, (click) => enabled && act(click), about);
    };
    const swapped = (to) => () => events.with(at, events[to]).with(to, event);
    const choice = (key, label, options) => {
      const choose = (value) => change(events.with(at, { ...event, [key]: value || null }));
      return select(options, `${event[key] ?? ""}`, choose, {
        class: "small",
        "aria-label": `${label} of ${name}`,
        "data-key": `${key} ${at}`,
      });
    };
    const levels = [
      ["", `no ${words.rating}`],
      ...ratings.toReversed().map((level) => [`${level}`, `${words.rating} ${short(level)}`]),
    ];
    const kinds = interactions.map((relation, at) => [at ? relation : "", relation]);
    return h(
      "li",
      h("span.name", h("span.soft", `${at + 1} `), name),
      h(
        ".row",
        tool("\u2191", `Move ${name} earlier`, swapped(at - 1), at - 1, at > 0),
        tool("\u2193", `Move ${name} later`, swapped(at + 1), at + 1, at < events.length - 1),
        tool("\u2715", `Remove ${name}`, () => events.toSpliced(at, 1), Math.min(at, events.length - 2)),
        (event.rating !== null || (ratings.length > 0 && !event.relation)) && choice("rating", "Rating", levels),
        kinds.length > 1 && choice("relation", "Relation", kinds),
      ),
    );
  }

  async function listing(events) {
    if (!events.length) return h("p.soft", "Nothing is stored: the cart lives in this page's address.");
    const found = await Promise.all(events.map(({ item }) => nameOf(item)));
    const lines = found.map((node, at) => line(events, at, titled(item_type, node)));
    return h(".stack.tight", h("h3", "The earliest first"), oneStop(h("ol.cart", lines)));
  }

  let opened = false;
  function draw(version) {
    if (!opened && !eventsNow().length) note(asValues(kept(topic) ?? []));
    const events = eventsNow();
    opened = true;
    keep(topic, events);
    cart.load(events, () => listing(events));
    advised.show(version, search.chosen(), events.length ? events : null);
  }

  const body = h(".advice.with-cart", card("Cart", adder, cart), advised.columns);
  return frame.following([h("section.card.question", search, advised.fields), body], draw);
}
