"""Whether training again would pay: a run's accuracy on events that it has not yet taken in, against what it was."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pathrec.algorithms.blocks import BlockMap
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.holdout import TIMED_KINDS
from pathrec.evaluation.metrics import Z_95, measure_ratings
from pathrec.graph_schema.edges import Edges

if TYPE_CHECKING:
    from pathrec.runs.record import RunRecord
    from pathrec.runs.run import Run

# Recall depends less than NDCG does on how many events a user has, which differs between a test and a day.
_K = 20
_RECALL, _RMSE = f"recall@{_K}", "rmse"
_TOLERATED = {_RECALL: 0.8, _RMSE: 1.05}  # as ratios to the reference
_FEWEST, _FIRST, _RECENT = 30, 100, 500  # users
# Lists over a large catalogue would be most of a refresh's work. There a small refresh scores few, and they add up.
_LEAST_SAMPLED, _MOST_SAMPLED, _CHEAP_SCORES, _EVENTS_A_LIST = 32, 256, 3_000_000, 100


@dataclass(frozen=True)
class Accuracy:
    value: float
    error: float  # the standard error
    users: int

    @classmethod
    def within(cls, value: float, interval: list[float], users: int) -> "Accuracy":
        # The interval may be cut off at one end.
        return cls(value, max(interval[1] - value, value - interval[0]) / Z_95, users)

    def after(self, earlier: "Accuracy | None") -> "Accuracy":
        """Pooled with as much of the earlier as recent users leave room for, so that small refreshes add up."""
        if earlier is None:
            return self
        kept = min(earlier.users, _RECENT - self.users)
        share = kept / (kept + self.users)
        error = np.hypot((1 - share) * self.error, share * earlier.error)
        return Accuracy((1 - share) * self.value + share * earlier.value, float(error), kept + self.users)

    def __str__(self) -> str:
        return f"{self.value:.4f} ± {Z_95 * self.error:.4f}"


@dataclass(frozen=True)
class Drift:
    metric: str
    recent: Accuracy | None = None
    first: Accuracy | None = None  # on the first new events after training
    reference: Accuracy | None = None  # the better of that and the test
    train: bool = False  # whether training again would pay
    advice: str = "No new events of known users have been scored yet, so drift is not measured."


def drift(run: "Run", events: Edges, blocks: BlockMap) -> Drift:
    """The run's own, brought up to date with these events. An item that the run lacks has a row past its last."""
    record = run.info
    earlier = record.refreshed.drift if record.refreshed else Drift(_RMSE if record.task == "rating" else _RECALL)
    if (now := _accuracy(run, events, blocks)) is None:
        return earlier
    metric, recent, first = earlier.metric, now.after(earlier.recent), earlier.first
    sign = -1 if metric == _RMSE else 1
    references = {"in the test": _tested(record, metric), "just after training": first}
    usable = {when: one for when, one in references.items() if one and one.users >= _FEWEST}
    found = Drift(metric, recent, first if first and first.users >= _FIRST else recent)
    if recent.users < _FEWEST:
        advice = f"New events are too few to tell drift: it takes those of {_FEWEST} known users, not {recent.users}."
        return replace(found, advice=advice)
    measured = f"On the new events of {recent.users} known users, {metric} is {recent}"
    if not usable:
        return replace(found, advice=f"{measured}. With no like test, later refreshes compare with this.")
    when, reference = max(usable.items(), key=lambda entry: sign * entry[1].value)
    tolerated = _TOLERATED[metric]
    loss = sign * (tolerated * reference.value - recent.value)
    # No hit at all has no spread, but is no certainty: the rule of three.
    margin = Z_95 * np.hypot(max(recent.error, 3 / Z_95 / recent.users * (sign > 0)), tolerated * reference.error)
    verdict = "That is clearly worse: training again would pay." if loss > margin else "Training is not needed."
    if 0 < loss <= margin:
        verdict = "That is worse, but within chance so far."
    advice = f"{measured}, against {reference} {when}. {verdict}"
    return replace(found, reference=reference, train=bool(loss > margin), advice=advice)


def _split_kind(record: "RunRecord") -> str:
    return record.split.spec.partition(":")[0]


def _tested(record: "RunRecord", metric: str) -> Accuracy | None:
    """Unless its task was another: random rows are easier than later ones, and cold ones are harder."""
    kind = _split_kind(record)
    alike = kind in TIMED_KINDS if record.graph_schema.main.timed else not kind.startswith("cold")
    if not alike or metric not in record.intervals:
        return None
    return Accuracy.within(record.metrics[metric], record.intervals[metric], record.tested["users"])


def _accuracy(run: "Run", events: Edges, blocks: BlockMap) -> Accuracy | None:
    record, scorer, kind = run.info, run.scorer, _split_kind(run.info)
    # Until its first refresh, such a model lacks the latest events that these follow.
    if kind in TIMED_KINDS and not (record.job.refit or record.refreshed):
        return None
    events = events.take(scorer.knows(events.source))
    affordable = max(_CHEAP_SCORES // len(run.items), len(events) // _EVENTS_A_LIST, _LEAST_SAMPLED)
    sampled = min(affordable, _MOST_SAMPLED) if record.task == "ranking" else _MOST_SAMPLED
    # Only each user's next moment, or a list would look the worse the longer a refresh had waited.
    if record.task == "ranking" and events.time is not None:
        firsts = np.full(len(run.users), np.inf)
        np.fmin.at(firsts, events.source, events.time)
        events = events.take(~(events.time > firsts[events.source]))
    pairs, ranked = events.merged("latest"), np.ones(len(run.items), bool)
    evaluator = Evaluator(run.seen, pairs, ranked, run.one_type, record.job.include_seen)
    users = np.random.default_rng(record.job.seed).permutation(evaluator.users)[:sampled]
    if not len(users):
        return None
    rows = evaluator.relevant.take(np.isin(evaluator.relevant.source, users))
    if record.task == "ranking":
        metric, found = _RECALL, replace(evaluator, rows=rows).ranking(scorer.scores, [_K], blocks)
    else:
        answers = scorer.predict(rows.source, rows.target)
        metric, found = _RMSE, measure_ratings(rows, np.asarray(answers.rating), answers.fallback, evaluator.activity)
    value = found.metrics[metric]
    # One user has no spread to go by.
    return Accuracy.within(value, found.intervals[metric], len(users)) if len(users) > 1 else Accuracy(value, value, 1)


@dataclass(frozen=True)
class Refreshed:
    """What a run's record says of its latest refresh. The counts are of changes since the one before."""

    time: str
    seconds: float
    trained_version: str  # of the data
    new: dict[str, int]  # users, items and events
    gone: dict[str, int]
    drift: Drift
