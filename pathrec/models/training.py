"""What a model is handed to learn from, the training loop, and the search for one setting."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from pathrec._progress import Advance
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import BlockMap, Threads, cores
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import check_format
from pathrec.evaluation.evaluator import Evaluator
from pathrec.evaluation.splits import Ahead, last_time
from pathrec.graph_schema.edges import Edges
from pathrec.graph_schema.graph import Graph
from pathrec.graph_schema.history import Histories

# Values are numeric numpy arrays, scipy CSR arrays, or anything that JSON can hold.
State = dict[str, Any]
_Value = TypeVar("_Value")


class Checkpoints:
    """Where long training leaves its progress. This one keeps nothing."""

    def latest(self) -> State | None:
        """The state to resume from, if an earlier attempt left one."""
        return None

    def latest_up_to(self, newest: int) -> State | None:
        """`latest`, for a model that numbers its states under "format" and reads up to this one."""
        state = self.latest()
        if state:
            check_format(state["format"], newest, "The checkpoint that --resume found")
        return state

    def offer(self, state: Callable[[], State]) -> None:
        """Call at each point that training could resume from; `state` is called when a save is due."""


@dataclass(frozen=True)
class Options:
    seed: int = 0
    threads: int = field(default_factory=cores)
    device: str = "auto"
    blocks: BlockMap = field(default_factory=Threads)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    # Takes a point of the learning curve: {"step": 3, "loss": 0.4, "validation": 0.1}, where "validation" is
    # `Validation.score`.
    record: Callable[[dict[str, float]], None] = lambda point: None
    # Asked after each point of the curve. Once true, `fit` ends as soon as it can, with the best model that it has.
    should_stop: Callable[[], bool] = lambda: False
    include_seen: bool = False  # whether repeats are targets too
    refit_follows: bool = False  # a model with a time budget keeps some of it for that
    chosen: State | None = None  # in a refit, what `Model.chosen` gave after the tested fit


@dataclass(frozen=True, eq=False)
class Validation:
    """Rows on which to choose settings and when to stop."""

    training: "Training"  # the data without these rows
    rows: Edges
    # Whether the outer training data holds these rows too. If so, a model that has made its choices should
    # learn from them as well; if not, `training` has the same graph as the outer data.
    included: bool
    # The ranking quality of a `Model.scores` function on these rows (NDCG); higher is better.
    score: Callable[[Callable[[Array], Array]], float]
    evaluator: Callable[[], Evaluator]  # the one behind `score`
    deadline: float = math.inf  # a reading of `time.monotonic`
    # What the rows are to `training`, like the test rows to the outer data: each user's next "event", their next
    # "basket", or everyone's next "period". None if they were drawn with no regard to time.
    ahead: Ahead | None = None
    period: float | None = None  # its length in seconds

    @property
    def late(self) -> bool:
        """Whether a search should end, with the best that it has measured."""
        return time.monotonic() > self.deadline


@dataclass(frozen=True, eq=False)
class Training:
    """The visible graph. Held-out edges are absent from every part of it."""

    counts: PathCounts
    options: Options = field(default_factory=Options)
    validation: Validation | None = None  # None when there are too few rows to spare any

    @property
    def graph(self) -> Graph:
        return self.counts.graph

    @property
    def user_type(self) -> str:
        return self.graph.schema.main.source

    @property
    def item_type(self) -> str:
        return self.graph.schema.main.target

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and items, with or without interactions."""
        return self.graph.size(self.user_type), self.graph.size(self.item_type)

    @property
    def active_items(self) -> int:
        """How many have an interaction."""
        return int(np.count_nonzero(self.interactions.sum(axis=0)))

    @cached_property
    def interactions(self) -> Sparse:
        """Users by items, float32: the highest confidence among the kinds of event that join each pair."""
        matrix = sp.csr_array(self.shape, dtype=np.float32)
        for relation, confidence in self.graph.schema.interactions.items():
            matrix = matrix.maximum(self.graph.adjacency(relation).astype(np.float32) * np.float32(confidence))
        matrix.sort_indices()
        return matrix

    @cached_property
    def histories(self) -> Histories:
        """Every user's visible events in order, with their times and repeats."""
        return Histories.of(self.graph)

    @cached_property
    def now(self) -> float | None:
        """The time of the last visible interaction. None if they have no times, or only positions."""
        schema = self.graph.schema
        names = [name for name in schema.interactions if not schema.relations[name].positions]
        last = max((last_time(self.graph.edges(name)) for name in names), default=-math.inf)
        return last if math.isfinite(last) else None

    @cached_property
    def ratings(self) -> Edges:
        """The edges of the evaluated relation that have a value."""
        edges = self.graph.edges(self.graph.schema.main.name)
        return edges.take(np.zeros(len(edges), bool) if edges.weight is None else ~np.isnan(edges.weight))


@dataclass(eq=False)
class EarlyStopping:
    """Keeps the model that scored best on the validation rows, and says when to give up on a better one."""

    validation: Validation
    patience: int | None  # checks in a row without a gain; None never gives up
    every: int = 1  # steps between checks
    least_gain: float = 1.0  # as a ratio to the best score
    best: State | None = None
    score: float = -math.inf
    misses: int = 0

    def check(self, snapshot: State) -> float:
        score = self.validation.score(lambda users: snapshot["users"][users] @ snapshot["items"].T)
        self.misses = 0 if score > self.score * self.least_gain else self.misses + 1
        if self.best is None or score > self.score:
            self.best, self.score = snapshot, score
        return score

    @property
    def over(self) -> bool:
        if self.patience is None or self.best is None:
            return False
        return self.misses >= self.patience or self.validation.late


class Trainer(ABC):
    """The training loop of every model that learns in steps, be they walks, epochs or sweeps."""

    options: Options
    done = 0  # steps
    stopping: EarlyStopping | None = None

    @abstractmethod
    def train(self, until: int, advance: Advance) -> float:
        """Make the steps from `done` to `until`, and give the loss."""

    @abstractmethod
    def checkpoint(self) -> State:
        """All that is needed to go on from here."""

    def snapshot(self) -> State:
        """For `stopping`: a copy of the model, with the `users` and `items` whose products are its scores."""
        raise NotImplementedError

    def run(self, points: Sequence[int], advance: Advance) -> None:
        """Train to each point of the learning curve in turn, unless early stopping or `should_stop` ends it."""
        options, stopping = self.options, self.stopping
        advance(self.done)
        for step in points:
            if step <= self.done:
                continue
            point = {"step": step, "loss": self.train(step, advance)}
            self.done, last = step, step == points[-1]
            if stopping and (last or step % stopping.every == 0):
                point["validation"] = stopping.check(self.snapshot())
            options.record(point)
            if last or (stopping and stopping.over) or options.should_stop():
                return
            options.checkpoints.offer(self.checkpoint)


def hill_climb(grid: Sequence[_Value], start: int, quality: Callable[[_Value], float | None]) -> _Value:
    """The value at which quality stops rising, from `grid[start]` on, trying as few as it can.

    `quality` gives None for a value that it does not measure, as when time is up. That one loses to any other.
    """
    measured, at = cache(lambda place: quality(grid[place])), start
    for direction in (1, -1):
        while 0 <= at + direction < len(grid):
            here, there = measured(at), measured(at + direction)
            if there is None or not (here is None or there > here):
                break
            at += direction
    return grid[at]
