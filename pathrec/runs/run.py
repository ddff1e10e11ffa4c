"""A trained model that answers in the user's own ids, with no database."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec._html import pieces_html
from pathrec._types import Sparse
from pathrec.algorithms.blocks import Threads, running
from pathrec.errors import InputError
from pathrec.evaluation.metrics import Evaluation, cutoffs
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.lookup import matches
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.base import Model
from pathrec.models.registry import model_class, model_name
from pathrec.models.training import State
from pathrec.runs import evaluate, explain, recommend, tombstones
from pathrec.runs.erase import without_forgotten
from pathrec.runs.explain import Explanation
from pathrec.runs.files import read_run
from pathrec.runs.history import History, own_items, read_history
from pathrec.runs.recommend import Ids, Unknown
from pathrec.runs.record import RunRecord
from pathrec.runs.scorer import Scorer
from pathrec.runs.storage import locate
from pathrec.runs.tables import TableSource, numbered, read_table

log = logging.getLogger(__name__)

Trust = str | type | Sequence[str | type]
_IMPORT_PATH = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.<>]*")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """Made by `Dataset.train` and `open_run`. It holds all that it needs, and may be shared between threads."""

    folder: Path
    info: RunRecord
    users: Nodes
    items: Nodes
    properties: pd.DataFrame  # of the items
    # The test rows' ids that the data set lacks: their rows follow the last user's and the last item's.
    unknown_ids: dict[str, list[str]]
    histories: Histories  # every interaction that the data set held
    seen: Sparse  # their pairs
    state: State  # the scorer's
    # The test rows and their detailed results; and the training pairs, candidates and baselines, to test again.
    test: State
    tested: State | None = None  # of a refitted run, the fit that was tested. It is read only on request
    kind: type[Model] | None = None  # the model's class, once it is trusted
    mark: int = 0  # of the tombstones, from before the data was read
    _later: list["Run"] = field(default_factory=list, init=False)

    @classmethod
    def read(cls, folder: Path, with_model: bool = True, with_tested: bool = False) -> "Run":
        """Its data alone: no code that it names is imported."""
        return cls(folder=folder, mark=tombstones.mark(), **read_run(folder, with_model, with_tested))

    def current(self) -> "Run":
        """Without the nodes forgotten since. That numbers the rows anew, so one answer takes it only once."""
        run = self._later[-1] if self._later else self
        if (latest := tombstones.mark()) != run.mark:
            rest = without_forgotten(run, tombstones.since(run.mark, run.info.dataset, run.info.data.server))
            later = replace(rest, mark=latest)
            self._later[:] = [run := later.scoring_with(run.scorer) if rest is run else later]
        return run

    @cached_property
    def scorer(self) -> Scorer:
        assert self.kind is not None
        return Scorer.restored(self.kind, self.state)

    def scoring_with(self, scorer: Scorer) -> "Run":
        """Given the scorer whose state it holds, the run need not restore it."""
        vars(self)["scorer"] = scorer
        return self

    def before_refit(self) -> "Run | None":
        """A refitted run with the fit that was tested, if it has kept that."""
        stored = Run.read(self.folder, with_model=False, with_tested=True)
        if (stored.info.created, stored.info.seconds) != (self.info.created, self.info.seconds):
            raise InputError(f"The run {self.name!r} has been replaced. Open it again.")
        if stored.seen.shape != self.seen.shape:
            raise InputError(
                f"{self.folder} still holds a forgotten node. Move it among the runs, and forget the node again."
            )
        if (fit := stored.tested) is None:
            return None
        # Settings and baselines can name code, and only the opened run's were checked against `trust`.
        test = {"trained": fit["trained"], "baselines": {key: fit["baselines"][key] for key in self.test["baselines"]}}
        return replace(self, state=fit["model"] | {"settings": self.state["settings"]}, test=self.test | test)

    @property
    def one_type(self) -> bool:
        """Whether users and items are the same nodes, as among friends."""
        return self.users.type == self.items.type

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Model:
        """The fitted model, with the settings that it chose."""
        return self.current().scorer.model

    @property
    def record(self) -> dict[str, Any]:
        """The job, settings, split, data version, library versions, results, curves, time and memory."""
        return self.current().info.to_json()

    @property
    def metrics(self) -> dict[str, float]:
        """On the test rows; empty if there were none."""
        return dict(self.info.metrics)

    @property
    def curves(self) -> pd.DataFrame:
        return pd.DataFrame(self.info.curves)

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of a tuned run: its state, its score on the validation rows, and its settings."""
        return self.info.trials()

    def find(self, kind: Literal["user", "item"], text: object = "", k: int = 10) -> pd.DataFrame:
        """As `Dataset.find`, among the run's users or items."""
        run = self.current()
        return matches({"user": run.users, "item": run.items}[kind], text, cutoffs([k])[0])

    def history(self, user: object) -> pd.DataFrame:
        """The user's own items, held-out ones included, with their ratings and times; the highest first."""
        run = self.current()
        return own_items(run, recommend.find_users(run.users, [user])[0])

    def predict(
        self, pairs: TableSource | Iterable[tuple[object, object]], *, unknown: Unknown = "fallback"
    ) -> pd.DataFrame:
        """The score of each (user, item), in order. `pairs` may be a frame or a file with those columns."""
        if not isinstance(pairs, str | os.PathLike | pd.DataFrame):
            pairs = pd.DataFrame(list(pairs), columns=["user", "item"], dtype=object)
        table, run = read_table(pairs, ["user", "item"])[["user", "item"]], self.current()
        codes, asked = pd.factorize(table["user"])
        users = recommend.find_users(run.users, asked, strict=False)[codes]
        items, unknown_user = numbered(run.items, table["item"])[0], ~run.scorer.knows(users)
        keep = recommend.answered(
            unknown_user | (items >= len(run.items)),
            np.where(unknown_user, table["user"], table["item"]),
            "pairs have an unknown id or a user who had no interactions in training",
            unknown,
        )
        answers = run.scorer.predict_many(users[keep], items[keep])
        columns = {name: values for name, values in answers._asdict().items() if values is not None}
        return table[keep].reset_index(drop=True).assign(**columns)

    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        where: str | None = None,
        include_seen: bool = False,
        allow: Ids | None = None,
        deny: Ids | None = None,
        unknown: Unknown | None = None,
        history: History | None = None,
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """The best k items for some users (by default all), or for new users given their `history`.

        `unknown` says what happens to users whom the model knows nothing of. By default an id that the data
        lacks is an error, and a user without training interactions gets a marked fallback.
        `scheduler` is the address of a Dask scheduler, whose workers then make the known users' lists.
        """
        options: dict[str, Any] = {"where": where, "include_seen": include_seen, "allow": allow, "deny": deny}
        batches = self.recommend_batches(users, k, **options, unknown=unknown, history=history, scheduler=scheduler)
        return pd.concat(batches, ignore_index=True)

    def recommend_batches(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        where: str | None = None,
        include_seen: bool = False,
        allow: Ids | None = None,
        deny: Ids | None = None,
        unknown: Unknown | None = None,
        history: History | None = None,
        scheduler: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, a block of users at a time, in bounded memory."""
        run, k = self.current(), cutoffs([k])[0]
        allowed = recommend.allowed_items(run, where, allow, deny)

        def for_known_users() -> Iterator[pd.DataFrame]:
            with running(scheduler) as blocks:
                yield from recommend.recommend(run, users, k, allowed, include_seen, unknown, blocks)

        if history is None:
            return for_known_users()
        if users is not None:
            raise InputError("Give either users or a history. A history names its users in a `user` column.")
        ids, values, named = read_history(run, history, strict=unknown is None)
        left_out = sp.csr_array(named.shape, dtype=bool) if include_seen else named
        return recommend.recommend_for(run, ids, values, left_out, k, allowed, unknown)

    def related(self, items: Ids, k: int = 10, *, by: str | None = None, where: str | None = None) -> pd.DataFrame:
        """The k items that the model puts closest to each of these. `by` picks one view, such as a modality."""
        run = self.current()
        return recommend.related(run, items, cutoffs([k])[0], recommend.allowed_items(run, where, None, None), by)

    def explain(self, user: object, item: object) -> Explanation:
        return explain.explain(self.current(), user, item)

    def weights(self, ids: Ids | None = None, *, table: str = "weights") -> pd.DataFrame:
        """Learned numbers, such as each user's path weights: for these users or items, or for all."""
        return explain.learned_table(self.current(), table, ids)

    def evaluate(self, *, k: int | Sequence[int] | None = None, test: TableSource | None = None) -> Evaluation:
        """The test results: as recorded, at other list lengths `k`, or on other `test` rows.

        A refitted run has learned from its own test rows, so on those the results are the first fit's.
        """
        return evaluate.evaluate_run(self.current(), k, test, Threads())

    def _heading(self) -> str:
        return f"{self.info.model} on {self.info.dataset}, split {self.info.split.spec}"

    def _repr_html_(self) -> str:
        results = self.info.evaluation.table() if self.metrics else "No rows were held out for a test."
        return pieces_html([f"Run {self.name}\n{self._heading()}", results])

    def __repr__(self) -> str:
        return f"Run {self.name!r}: {self._heading()}\n{self.info.evaluation}"


def open_run(run: str | os.PathLike[str], *, trust: Trust = ()) -> Run:
    """Open a run by its name or its folder. `trust` names the outside classes that it may import."""
    stored = Run.read(locate(run))
    warn_if_stale(stored.info)
    opened = replace(stored, kind=_trusted_class(stored, trust))
    try:
        model = opened.scorer.model
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"The run {stored.info.run!r} is damaged, or the code of {stored.info.model} has changed since "
            f"({type(error).__name__}: {error}). Train it again."
        ) from error
    if defect := model.defect():
        log.warning("The run %r needs training again: %s.", stored.info.run, defect)
    return opened


def warn_if_stale(record: RunRecord) -> None:
    if happened := {"changed": "has changed", "dropped": "has been dropped"}.get(record.data_state):
        log.warning(
            "The data set %r %s since the run %r was trained. The run answers from the data as it was.",
            record.dataset,
            happened,
            record.run,
        )


def _trusted_class(run: Run, trust: Trust) -> type[Model]:
    """A run folder may come from anyone, so no name in it is imported unless the caller gave it too."""
    given = [trust] if isinstance(trust, str | type) else trust
    trusted = {entry if isinstance(entry, str) else model_name(entry): entry for entry in given}
    outside = [model for model in (run.info.model, *run.test["baselines"]) if ":" in model]
    for needed in [*outside, *_import_paths([run.state["settings"], run.info.settings, run.info.job.settings])]:
        if needed not in trusted:
            raise InputError(
                f"The run {run.info.run!r} needs the outside code {needed}, which runs only if you name it. "
                f'Add --trust {needed}, or in Python trust="{needed}" or the class itself.'
            )
    kind = trusted.get(run.info.model, run.info.model)
    return model_class(kind) if isinstance(kind, str) else kind


def _import_paths(value: Any) -> list[str]:
    """Settings that name code, such as a backbone of the user's own."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return [path for entry in inner for path in _import_paths(entry)]
    return [value] if isinstance(value, str) and _IMPORT_PATH.fullmatch(value) else []
