"""From a data set and a split to what a model is handed."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from pathrec._types import Array
from pathrec.algorithms.blocks import Threads
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation.default_split import default_split
from pathrec.evaluation.judge import Judge
from pathrec.evaluation.split_spec import parse_split
from pathrec.evaluation.splits import Split, split_graph
from pathrec.graph_schema.graph import Graph
from pathrec.jobs.split_files import read_parts
from pathrec.models.training import Options, Training, Validation

log = logging.getLogger(__name__)


def make_split(
    graph: Graph, split: str | None, seed: int = 0, min_rating: float | None = None, core: int | None = None
) -> Split:
    if not 0 <= seed < 2**32:
        raise InputError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    if split is None:
        made = default_split(graph, seed, min_rating, core)
        log.info("Splitting by %s.", made.spec)
        return made
    spec = parse_split(split)
    parts = read_parts(graph, spec.value) if spec.kind == "files" else None
    return split_graph(graph, spec, seed, min_rating, core, parts)


@dataclass(eq=False)
class _ValidationScore:
    split: Split
    options: Options

    @cached_property
    def judge(self) -> Judge:
        return self.split.validation_judge().sampled(self.options.seed)

    def __call__(self, scores: Callable[[Array], Array]) -> float:
        # Always on this machine: a model in training changes between calls, and may not be able to travel.
        return self.judge.ndcg(scores, Threads(self.options.threads))


def training_data(counts: PathCounts, split: Split, options: Options) -> Training:
    outer = counts if split.graph is counts.graph else counts.on(split.graph)
    if not len(split.validation):
        return Training(outer, options)
    inner = Training(counts.on(split.inner) if split.included else outer, options)
    score = _ValidationScore(split, options)
    validation = Validation(inner, split.validation, split.included, score, lambda: score.judge)
    return Training(outer, options, validation)


def prepare(
    counts: PathCounts,
    split: str | None = None,
    seed: int = 0,
    *,
    min_rating: float | None = None,
    core: int | None = None,
    options: Options | None = None,
) -> tuple[Training, Split]:
    """What to fit a model on, and the split, whose `test` holds the test rows."""
    made = make_split(counts.graph, split, seed, min_rating, core)
    return training_data(counts, made, options or Options(seed=seed)), made
