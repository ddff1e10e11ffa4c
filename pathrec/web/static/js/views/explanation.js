// One score taken apart: the reason in words, what it rests on, the chains behind it, and the model's own parts.

import { card, h, notices } from "../dom.js";
import { colour, decimal, short, signed, titled } from "../format.js";
import { bars } from "../lists.js";
import { subgraphPicture } from "../subgraph-picture.js";

const [MOST_EVIDENCE, MOST_PICTURES] = [4, 3];
const NAMED = ["item", "user", "chain"];

const LEAST_SHARE = 0.01;

const signedShare = (share) => `${signed(100 * share, Math.abs(share) < LEAST_SHARE ? 1 : 0)}%`;

/** What is the same for everyone, as the mean rating is, has no share: its bar would dwarf those that tell something. */
function shareBars(rows) {
  const largest = Math.max(...rows.map(({ amount }) => Math.abs(amount))) || 1;
  const places = Math.min(12, Math.max(3, 2 - Math.floor(Math.log10(largest))));
  const line = ({ label, under, share, amount }) => {
    const text = [h("span.soft", `${signed(amount, places)} `), h("span.share", share !== null && signedShare(share))];
    return { label, under, text, value: share ?? 0, flat: share === null };
  };
  return bars(rows.map(line));
}

/** A path or a part of the model in plain English, above its own name. */
export const inWords = (source, reading) => [reading, reading !== source && h("code.soft.source", source)];

function eventName(record, row) {
  const rated = record.words.rating === "rating" ? "rated" : record.words.rating;
  const name = row.id === null ? row.name : titled(record[`${row.kind}_type`], row);
  return row.rating === null ? name : `${name}, ${rated} ${short(row.rating)}`;
}

/** The chains of one rule share their ends, and often more. */
function chainPicture(record, { source, reading, share }, chains) {
  const nodes = new Map();
  const edges = new Map();
  for (const { chain } of chains) {
    chain.forEach(({ type, name, relation, direction }, stop) => {
      nodes.set(`${stop} ${name}`, { stop, type, id: name, label: /^\d+$/.test(name) ? `${type} ${name}` : name });
      const edge = stop > 0 && {
        step: stop - 1,
        source: chain[stop - 1].name,
        target: name,
        relation,
        direction,
        value: null,
      };
      if (edge) edges.set(JSON.stringify(edge), edge);
    });
  }
  const paint = (type) => colour(record.node_types.indexOf(type));
  const drawn = { nodes: [...nodes.values()], edges: [...edges.values()] };
  return h(
    "figure.stack.tight",
    h("figcaption.row.apart", h("span", { title: source }, reading), h("strong.number", signedShare(share))),
    subgraphPicture(drawn, paint, { headed: true, label: `The chains of ${source}` }),
  );
}

/** `found` is the server's explanation. It says why an item is not in the list, unless that list is not on show. */
export function explanation(record, found, user, { listShown = true } = {}) {
  const item = titled(record.item_type, { id: found.item, name: found.name });
  const missed = listShown && found.why_not;
  const behind = ({ source }) => found.evidence.filter((row) => row.source === source);
  const event = (row) => ({
    ...row,
    label: NAMED.includes(row.kind) ? eventName(record, row) : h("span.soft", row.name),
  });
  const part = (row) => {
    const named = behind(row)
      .filter(({ kind, share }) => NAMED.includes(kind) && Math.abs(share ?? 1) >= LEAST_SHARE)
      .slice(0, MOST_EVIDENCE);
    const pieces = named.map(
      (piece) => eventName(record, piece) + (piece.share === null ? "" : ` (${signedShare(piece.share)})`),
    );
    const under =
      [!behind(row).some(({ name }) => name === row.reason) && row.reason, ...pieces]
        .filter(Boolean)
        .join(" \u00b7 ") || null;
    return { label: inWords(row.source, row.reading), amount: row.contribution, share: row.share, under };
  };
  const pictures = found.parts
    .map((row) => [row, behind(row).filter(({ chain }) => chain?.length > 1)])
    .filter(([, chains]) => chains.length)
    .slice(0, MOST_PICTURES);
  const score = h(
    ".number",
    h(".score", decimal(found.score)),
    h(".soft", "score", found.rating !== null && `; predicted ${record.words.rating} ${found.rating.toFixed(2)}`),
  );
  return card(
    null,
    h(".row.apart", h("h2", `Why ${missed ? "not " : ""}${item} for ${user}`), score),
    missed && notices([missed]),
    h("p.reason", found.reason),
    h(".events", shareBars(found.events.map(event))),
    h("p.soft", "The amounts add up to the score. What has a minus counts against."),
    pictures.length > 0 && h("h3", "The strongest chains"),
    pictures.map(([row, chains]) => chainPicture(record, row, chains)),
    h("details.parts", h("summary", "The same score by the model's parts"), shareBars(found.parts.map(part))),
  );
}
