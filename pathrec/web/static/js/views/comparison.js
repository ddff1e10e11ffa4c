// Whether one run's lead over another is real: their paired difference, or why they cannot be compared.

import { go } from "../address.js";
import { ask, refusal } from "../api.js";
import { card, h, notices, select } from "../dom.js";
import { signed } from "../format.js";

export const isError = (metric) => ["rmse", "mae"].includes(metric);
export const testedAlike = (one, other) => one.split.fingerprint === other.split.fingerprint && one.task === other.task;

const LEVEL = 0.05;
const change = (value) => signed(value, 4);

/** The intervals on one scale, with zero in the middle. */
function differences({ metric, runs: [first, ...others] }) {
  const reach = Math.max(
    ...others.flatMap((row) => [row.difference, row.difference_low, row.difference_high].map(Math.abs)),
  );
  const place = (value) => `${50 + (48 * value) / (reach || 1)}%`;
  const line = ({ run, difference, difference_low: low, difference_high: high, p }) => {
    const verdict = p === null || p >= LEVEL ? "level" : difference > 0 !== isError(metric) ? "better" : "worse";
    const words = verdict === "level" ? "cannot be told from" : `is ${verdict} than`;
    const test =
      p === null
        ? "too few users for a test"
        : `${change(low)} to ${change(high)}, ${p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`}`;
    const interval = p !== null && h("i", { style: { left: place(low), right: place(-high) } });
    return h(
      `li.${verdict}`,
      h("p", h("strong", run), ` ${words} `, h("strong", first.run)),
      h("span.interval", interval, h("b", { style: { left: place(difference) } })),
      h("p.figures", change(difference), h("span.soft", ` (${test})`)),
    );
  };
  return h("ul.differences", others.map(line));
}

/** Runs with the same test rows are tested against one of them: `against`, or else the first. */
export async function comparison(records, against, metric) {
  const ordered = records.toSorted((one, other) => (other.run === against) - (one.run === against));
  const groups = [...Map.groupBy(ordered, (record) => ordered.find((other) => testedAlike(record, other))).values()];
  const compare = (members, metric) =>
    ask("comparison", { run: members.map(({ run }) => run), metric }).catch(refusal(400));

  async function tested(members, at) {
    const metrics = Object.keys(members[0].intervals).filter((name) =>
      members.every(({ intervals }) => name in intervals),
    );
    const found = await compare(members, metrics.includes(metric) ? metric : null);
    if (found instanceof Error) return notices([found.message]);
    function choice(label, key, names, chosen) {
      const choose = (value) => go({ [key]: value });
      return h("label", label, select(names, chosen, choose, { "data-key": key + at }));
    }
    const names = records.filter((record) => members.includes(record)).map(({ run }) => run);
    const choices = [
      choice("Against", "against", names, members[0].run),
      choice("Metric", "metric", metrics, found.metric),
    ];
    return [h(".row", choices), differences(found), notices(found.warnings)];
  }

  const [shown, apart] = await Promise.all([
    Promise.all(groups.filter(({ length }) => length > 1).map(tested)),
    Promise.all(groups.slice(1).map(([record]) => compare([ordered[0], record]))),
  ]);
  const legend =
    "Each user's result is paired with the same user's in the other run, so a lead can be real where the runs' own " +
    "intervals overlap. Bars are 95% intervals around zero; p has Holm's correction.";
  return card(
    "Paired differences",
    shown,
    notices(apart.filter((found) => found instanceof Error).map(({ message }) => message)),
    shown.length > 0 && h("p.soft", legend),
  );
}
