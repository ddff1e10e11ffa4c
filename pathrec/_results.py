"""A run's split and test results as lines and tables, for the terminal, a notebook and a report."""

from typing import Any

import pathrec

_COMMON_REPEATS = 0.1


def results(evaluation: "pathrec.Evaluation", users: str = "users") -> list[Any]:
    """The readable form of test results."""
    if not evaluation.metrics:
        return ["No rows were held out, so there are no test results."]
    counts = "Tested on {rows:,} rows of {users:,} {}; fallbacks: {fallbacks:,}.".format(users, **evaluation.tested)
    if "repeats" in evaluation.tested:
        counts += " Of the rows, {repeats:,} repeat an earlier pair.".format(**evaluation.tested)
    return [counts, "", evaluation.table()]


def sliced_results(evaluation: "pathrec.Evaluation", words: dict[str, str] | None = None) -> list[Any]:
    import pandas as pd

    words = words or {"users": "users"}
    if not evaluation.slices:
        return results(evaluation, words["users"])
    slices = pd.DataFrame([band | {"by": words.get(band["by"], band["by"])} for band in evaluation.slices])
    wide = slices.columns.str.match("precision|map|hit_rate")
    return [*results(evaluation, words["users"]), "", "By training interactions:", slices.loc[:, ~wide]]


def protocol(record: "pathrec.RunRecord") -> list[str]:
    """Publications differ in what they do with each user's validation items, so that is said."""
    split = record.split
    if not split.spec.startswith(("last", "leave")) or split.valid_use is None:
        return []
    use = {
        "learned": "were learned from too",
        "history": "were history at the test, and were not learned from",
        "left out": f"were not learned from. Nor were they history at the test, since {record.model} takes none",
    }[split.valid_use]
    return [f"Under {split.spec}, each user's validation rows {use}."]


def _windows(trending: dict[str, float]) -> str:
    def span(days: float) -> str:
        return "all time" if not days else "the last day" if days == 1 else f"the last {days:g} days"

    baseline, fallback = trending.get("baseline", 0), trending.get("fallback", 0)
    apart = "" if baseline == fallback else f" for the baseline, and of {span(fallback)} for unknown users"
    return f"Popular items are those of {span(baseline)}{apart}."


def split_taken(record: "pathrec.RunRecord") -> str:
    split = record.split
    return f"The split is {split.spec}, since {split.reason}." if split.reason else f"The split is {split.spec}."


def method(record: "pathrec.RunRecord") -> list[str]:
    """The split, and the paths taken."""
    refit = " After the test, the run learned from every row." if record.job.refit and record.metrics else ""
    lines = [split_taken(record) + refit, *protocol(record)]
    if record.trending:
        lines.append(_windows(record.trending))
    if paths := record.paths:
        lines.append("Paths: " + "   ".join(paths))
    return lines


def best_trials(record: "pathrec.RunRecord") -> list[Any]:
    import pandas as pd

    if not record.tuning:
        return []
    rows, metric = record.trials(), record.tuning.metric
    best = rows.dropna(subset=metric).sort_values(metric, ascending=metric == "rmse", kind="stable")
    states = rows["state"].replace("best", "complete").value_counts()
    counts = ", ".join(f"{count} {state}" for state, count in states.items())
    shown = pd.concat([best[:5], best[5:].query("trial == 0")]).drop(columns="state")
    return [f"Trials: {counts}. The best on the validation rows (trial 0 is untuned):", shown, ""]


def caveats(record: "pathrec.RunRecord") -> list[str]:
    notes = list(record.notes)
    if record.task == "ranking" and record.split.repeats >= _COMMON_REPEATS and not record.job.include_seen:
        notes.append(
            f"{record.split.repeats:.0%} of the events repeat an earlier pair, and this run neither recommends nor "
            "scores those. --include-seen would learn, rank and score them too."
        )
    return notes
