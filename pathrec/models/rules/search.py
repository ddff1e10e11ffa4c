"""The search for rules. In each round, paths that join the pairs which are still missed are tried, and the best join.

Work is bounded by counting edges, so that the result does not depend on the machine unless time runs out.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads
from pathrec.errors import InputError
from pathrec.evaluation.top_k import spread
from pathrec.models.rules import _kernels
from pathrec.models.rules.discovery import joining_paths
from pathrec.models.rules.network import Link, Path, Plan, Walks
from pathrec.models.rules.questions import Question, Questions
from pathrec.models.rules.score import Terms
from pathrec.models.rules.weights import Lists, fitted
from pathrec.models.training import Options, Validation

_GROWN_FROM = 1000  # pairs
_TRIED, _JOINING, _MOST_TERMS = 200, 50, 150  # new paths and new terms in a round; terms in all
_LONGER = 0.6  # a path's promise falls by this for each step
_RIVALS = 48  # for each question
# In edges for each question: of one path, of all that a round tries, and of all that are kept.
_PATH_COST, _TRIED_COST, _KEPT_COST = 2e5, 2e6, 1.4e6
_PASS_COST = 9e8  # in edges for one pass over the questions
_FEWEST_FITTED = 1000  # questions, whatever they cost: a small target has none to spare
_PILOT, _BLOCK = 12, 48  # questions: on which costs are measured, and for one thread at a time
_LEAST_GAIN = 2.0  # the score test's statistic
_LEAST_WORTH = 0.003  # of a term: what it adds to the score of a known pair, on average
_Result = TypeVar("_Result")


class _Walked(NamedTuple):
    question: Question
    plan: Plan
    walks: Walks
    rivals: Array
    shares: Array  # of the rivals, in a softmax of the present scores
    misses: Array  # each answer's chance of losing to them


class Search:
    """Once time is up, only the first round is finished, on fewer questions."""

    def __init__(
        self, links: list[Link], target: int, options: Options, penalty: float, validation: Validation | None = None
    ) -> None:
        self._options, self._penalty, self._validation, self._target = options, penalty, validation, target
        like = np.column_stack([validation.rows.source, validation.rows.target]) if validation else None
        self._random, self._link = np.random.default_rng(options.seed), links[target]
        self._questions = questions = Questions(links, target, self._random, like)
        if not questions.all:
            raise InputError(f"{self._link.name} joins every pair that it could, so there is nothing to predict.")
        self._misses, self._costs = np.ones(len(questions.pairs)), dict[Path, float]()
        self._terms, self._worth = Terms.new([], np.zeros(0), np.zeros(0)), np.zeros(0)
        self._by_degree = [np.zeros(2 * len(steps)) for steps in questions.steps]
        # The statistic is at most the number of questions.
        self._least_gain = min(_LEAST_GAIN, 0.3 * len(questions.all))

    def _stop(self) -> bool:
        return self._options.should_stop() or bool(self._validation and self._validation.late)

    def grow(self, longest: int, rounds: int, examples: bool = False) -> None:
        """If the target's pairs are mere `examples`, it is no relation of the graph: no path or degree is of it."""
        questions = self._questions
        skipped = self._target if examples else None
        pairs = questions.pairs[:_GROWN_FROM]
        paths, joined = joining_paths(questions.network, questions.types, pairs, longest, self._random, skipped)
        untried = np.array([path != (2 * self._target,) for path in paths], bool)
        name, lengths, again = self._link.name, np.array([len(path) for path in paths]), list[Path]()
        if not untried.any():
            if examples:
                return
            raise InputError(
                f"No path of up to {longest} steps joins the two ends of {name} other than by that edge itself, so no "
                f"rule can predict it. Load more relations of {' and '.join(dict.fromkeys(questions.types))}."
            )
        if examples:
            self._by_degree = [np.zeros(0), np.zeros(0)]
        else:
            self._fit(self._terms)
        with track("Searching for paths", rounds) as advance:
            for number in range(1, rounds + 1):
                promise = (joined @ self._misses[: len(pairs)]) * _LONGER**lengths
                order = np.argsort(-promise, kind="stable")
                fresh = order[untried[order]][:_TRIED]
                tried = self._within([*again, *(paths[at] for at in fresh)], _TRIED_COST)
                untried[fresh] = [paths[at] not in tried and self._costs[paths[at]] <= _PATH_COST for at in fresh]
                new, again = self._screened(tried, _JOINING, self._least_gain)
                if len(new) and (loss := self._fit(new)) is not None:
                    self._options.record({"step": number, "loss": loss})
                advance(1)
                if not (len(new) or untried.any()) or self._stop():
                    break

    def weigh(self, paths: list[Path]) -> None:
        self._fit(self._terms)
        self._fit(self._screened(paths, _kernels.MEASURES * len(paths), 0)[0], given=True)

    def result(self) -> tuple[Terms, Array, list[dict[int, list[float]]]]:
        """The terms; what each adds to a known pair's score; and for each end, the weights of each step's degree."""
        terms, worth, by_degree, questions = self._terms, self._worth, self._by_degree, self._questions
        if self._link.symmetric:  # the mean of both ways round
            turned = [questions.network.reversed(path) for path in terms.paths]
            terms += replace(terms, paths=turned, measures=np.array([0, 1, 3, 2])[terms.measures])
            terms, worth = replace(terms, weights=terms.weights / 2), np.r_[worth, worth] / 2
            by_degree = [(by_degree[0] + by_degree[1]) / 2] * 2
        ends = zip(questions.steps, by_degree, strict=True)
        return terms, worth, [dict(zip(steps, own.reshape(-1, 2).tolist(), strict=False)) for steps, own in ends]

    def _measured(self, paths: list[Path]) -> tuple[Array, float]:
        """What a question costs along each path, and along all together."""
        pilot, each, together = self._questions.all[:_PILOT], np.zeros(len(paths)), 0.0
        plans = [Plan.of(paths, backwards) for backwards in (False, True)]
        for question in pilot:
            plan = plans[question.backwards]
            alone, added = self._questions.without[question.fold].walk(plan, question.node)[1]
            each, together = each + alone[plan.places], together + added.sum()
        return each / len(pilot), together / len(pilot)

    def _within(self, paths: list[Path], cost: float) -> list[Path]:
        """As many as can be afforded, from the first on. A cheap one may still fit after a dear one that does not."""
        new, fitting = [path for path in paths if path not in self._costs], []
        self._costs |= zip(new, self._measured(new)[0].tolist(), strict=True)
        for path in paths:
            if self._costs[path] <= min(cost, _PATH_COST):
                cost -= self._costs[path]
                fitting.append(path)
        return fitting

    def _each(
        self, more: list[Path], fewest: int, work: Callable[[Iterator[_Walked]], _Result]
    ) -> list[_Result] | None:
        """`work` on blocks of as many questions as can be afforded. None if time ran out, and there are rules."""
        questions, terms, paths = self._questions, self._terms, [*self._terms.paths, *more]
        plans = [Plan.of(paths, backwards) for backwards in (False, True)]
        asked = questions.all[: max(fewest, int(_PASS_COST / (self._measured(paths)[1] + sum(questions.sizes))))]
        biases = [
            questions.biases(end, weights) if len(weights) else np.zeros((len(questions.without), size), np.float32)
            for end, (weights, size) in enumerate(zip(self._by_degree, questions.sizes, strict=True))
        ]

        def walked(question: Question) -> _Walked:
            plan, scores = plans[question.backwards], biases[not question.backwards][question.fold].copy()
            walks, _ = questions.without[question.fold].walk(plan, question.node)
            terms.add_scores(walks, plan.places[: len(terms)], scores)
            own, rivals = scores[questions.answers(question)], questions.rivals(question)
            scores[~rivals] = -np.inf
            shares = np.exp(scores - (top := scores.max()))
            gaps = (top + np.log(total := shares.sum()) - own).astype(float)
            return _Walked(question, plan, walks, rivals, shares / total, np.exp(gaps - np.logaddexp(0, gaps)))

        blocks, results = [asked[start : start + _BLOCK] for start in range(0, len(asked), _BLOCK)], []
        for result in spread(Threads(self._options.threads), lambda _, block: work(map(walked, block)), None, blocks):
            results.append(result)
            if self._stop():
                return None if len(terms) else results
        return results

    def _screened(self, more: list[Path], most: int, least_gain: float) -> tuple[Terms, list[Path]]:
        """The new terms that promise most by a score test, and the paths of those that come next."""
        paths = list(dict.fromkeys([*self._terms.paths, *more]))
        missed, asked = np.zeros((2, len(self._misses)))

        def work(block: Iterator[_Walked]) -> tuple[Array, list[tuple[Array, Array]]]:
            totals, found = np.zeros((2, 4, len(paths), _kernels.MEASURES)), []
            for question, _, walks, _, shares, misses in block:
                by_node = np.zeros(len(shares), np.float32)
                by_node[self._questions.answers(question)] = misses.clip(1e-12)
                _kernels.add_slopes(*walks, shares, by_node, totals[int(question.backwards)])
                found.append((question.pairs, misses))
            return totals, found

        if (results := self._each(more, _BLOCK, work)) is None:
            return self._terms.take(np.arange(0)), []
        for pairs, misses in (one for _, found in results for one in found):
            missed[pairs] += misses
            asked[pairs] += 1
        self._misses = np.where(asked > 0, missed / asked.clip(1), missed.sum() / asked.sum())
        totals = np.sum([totals for totals, _ in results], axis=0)
        forwards, backwards = (totals[way][:, Plan.of(paths, bool(way)).places] for way in (0, 1))
        slope, square, reached, logs = forwards + backwards
        gains = slope.clip(0) ** 2 / (square + 1e-30) * (reached > 0)
        gains[list(map(paths.index, self._terms.paths)), self._terms.measures] = 0
        # A path's measures are much alike, so its second best waits for the best of other paths.
        order = np.argsort(-gains * 0.5 ** np.argsort(np.argsort(-gains, axis=1), axis=1), axis=None, kind="stable")
        rows, measures = np.divmod(order[gains.ravel()[order] > least_gain], _kernels.MEASURES)
        again = list(dict.fromkeys(paths[row] for row in rows[most:]))[: _TRIED // 5]
        rows, measures = rows[:most], measures[:most]
        usual = np.exp(logs[rows, measures] / reached[rows, measures])
        return Terms.new([paths[row] for row in rows], measures, usual), again

    def _fit(self, new: Terms, given: bool = False) -> float | None:
        """Learn the weights anew with these terms, and drop the terms that add next to nothing. Gives the loss."""
        terms, seed = self._terms + new, int(self._random.integers(2**32))

        def work(block: Iterator[_Walked]) -> tuple[list[tuple[Question, Array, Array]], Sparse]:
            drawn, values = [], []
            for one in block:
                nodes, chances = self._drawn(one, new, seed)
                drawn.append((one.question, nodes, chances))
                values.append(terms.values(one.walks, one.plan.places, nodes, len(one.rivals)))
            return drawn, sp.csr_array(np.concatenate(values))

        if (results := self._each(new.paths, _FEWEST_FITTED, work)) is None:
            return None
        asked, nodes, chances = zip(*(one for drawn, _ in results for one in drawn), strict=True)
        sizes, values = list(map(len, nodes)), sp.vstack([values for _, values in results], format="csr")
        degrees = self._degrees(asked, sizes, np.concatenate(nodes))
        lists = Lists(np.cumsum([0, *sizes]), np.concatenate(chances), values, degrees)
        terms, by_degree, loss, worth = fitted(lists, terms, np.concatenate(self._by_degree), self._penalty)
        kept = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth > (0 if given else _LEAST_WORTH))]
        if not given:
            paths = set(self._within(list(dict.fromkeys(terms.paths[at] for at in kept)), _KEPT_COST))
            kept = np.array([at for at in kept if terms.paths[at] in paths], int)[:_MOST_TERMS]
        if len(kept) < len(terms):
            lists = lists._replace(values=lists.values[:, kept])
            terms, by_degree, loss, worth = fitted(lists, terms.take(kept), by_degree, self._penalty)
        self._terms, self._worth = terms, worth
        self._by_degree = np.split(by_degree, [len(self._by_degree[0])])
        return loss

    def _drawn(self, one: _Walked, new: Terms, seed: int) -> tuple[Array, Array]:
        """The answers, then rivals that score high, that new terms favour, or that are drawn evenly; and chances."""
        favoured = np.zeros(len(one.rivals), np.float32)
        _kernels.add_shares(*one.walks, one.plan.places[len(self._terms) :], new.measures, favoured)
        favoured *= one.rivals
        chances = 0.5 * one.shares + np.float32(0.35 / (favoured.sum() or 1)) * favoured
        chances += one.rivals * np.float32(0.15 / np.count_nonzero(one.rivals))
        sums = np.cumsum(chances := np.minimum(_RIVALS * chances, 1), dtype=float)
        first = np.random.default_rng([seed, one.question.pairs[0], one.question.backwards]).random()
        drawn = np.unique(np.searchsorted(sums, np.arange(first, sums[-1]), "right"))
        answers = self._questions.answers(one.question)
        return np.r_[answers, drawn], np.r_[np.zeros(len(answers)), chances[drawn]]

    def _degrees(self, asked: tuple[Question, ...], sizes: list[int], nodes: Array) -> Sparse:
        """Entries by the degree features of both ends. Those of the node that asks cancel in its softmax."""
        if not sum(map(len, self._by_degree)):
            return sp.csr_array((len(nodes), 0), dtype=np.float32)
        folds, backwards = np.repeat([(one.fold, one.backwards) for one in asked], sizes, axis=0).T
        entries = [np.flatnonzero(backwards != end) for end in (0, 1)]
        blocks = [self._questions.features(end, folds[at], nodes[at]) for end, at in enumerate(entries)]
        return sp.block_diag(blocks, format="csr")[np.argsort(np.concatenate(entries))]
