"""A trained model that answers in the user's own ids, with no database."""

import copy
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from pathrec.algorithms.blocks import Threads, running
from pathrec.errors import InputError
from pathrec.jobs import catalogue, evaluating, explaining, recommending, tombstones
from pathrec.jobs.assessing import Evaluation, cutoffs
from pathrec.jobs.erasing import without_forgotten
from pathrec.jobs.explaining import Explanation
from pathrec.jobs.histories import History, read_history
from pathrec.jobs.opening import Trust, restore, warn_if_stale
from pathrec.jobs.recommending import Ids, Unknown
from pathrec.jobs.run_folder import Contents, read_run
from pathrec.jobs.run_places import locate
from pathrec.jobs.scorer import Scorer
from pathrec.jobs.seen import own_items
from pathrec.jobs.tables import TableSource, numbered, read_table
from pathrec.models.base import Model

__all__ = ["Evaluation", "Explanation", "Run", "describe_run", "list_runs", "open_run", "remove_runs"]


class Run:
    """Made by `Dataset.train` and `open_run`. It holds all that it needs, and may be shared between threads."""

    def __init__(self, folder: Path, contents: Contents, scorer: Scorer, mark: int) -> None:
        """`mark` is that of the tombstones, from before the contents were read."""
        self.folder = folder
        self._held = contents, scorer, mark

    def _current(self) -> tuple[Contents, Scorer]:
        """Without the nodes forgotten meanwhile. Take both from one call: forgetting numbers the rows anew."""
        run, scorer, mark = self._held
        if (latest := tombstones.mark()) != mark:
            forgotten = tombstones.since(mark, run.record["dataset"], run.record["data"].get("server"))
            if (rest := without_forgotten(run, forgotten)) is not run:
                run, scorer = rest, Scorer.restored(type(scorer.model), rest.model)
            self._held = run, scorer, latest
        return run, scorer

    @property
    def _contents(self) -> Contents:
        return self._current()[0]

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Model:
        """The fitted model, with the settings that it chose."""
        return self._current()[1].model

    @property
    def record(self) -> dict[str, Any]:
        """The job, settings, split, data version, library versions, results, curves, time and memory."""
        return copy.deepcopy(self._contents.record)

    @property
    def metrics(self) -> dict[str, float]:
        """On the test rows; empty if there were none."""
        return dict(self._contents.record["metrics"])

    @property
    def curves(self) -> pd.DataFrame:
        return pd.DataFrame(self._contents.record["curves"])

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial of a tuned run: its state, its score on the validation rows, and its settings."""
        return catalogue.trial_rows(self._contents.record)

    def history(self, user: object) -> pd.DataFrame:
        """The user's own items, held-out ones included, with their ratings and times; the highest first."""
        run = self._contents
        return own_items(run, recommending.find_users(run.users, [user])[0])

    def predict(
        self, pairs: TableSource | Iterable[tuple[object, object]], *, unknown: Unknown = "fallback"
    ) -> pd.DataFrame:
        """The score of each (user, item), in order. `pairs` may be a frame or a file with those columns."""
        if not isinstance(pairs, str | os.PathLike | pd.DataFrame):
            pairs = pd.DataFrame(list(pairs), columns=["user", "item"], dtype=object)
        table = read_table(pairs, ["user", "item"])[["user", "item"]]
        run, scorer = self._current()
        codes, asked = pd.factorize(table["user"])
        users = recommending.find_users(run.users, asked, strict=False)[codes]
        items, strange_user = numbered(run.items, table["item"])[0], ~scorer.knows(users)
        keep = recommending.answered(
            strange_user | (items >= len(run.items)),
            np.where(strange_user, table["user"], table["item"]),
            "pairs have an unknown id or a user who had no interactions in training",
            unknown,
        )
        answers = scorer.predict_many(users[keep], items[keep])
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
        (run, scorer), k = self._current(), cutoffs([k])[0]
        allowed = recommending.allowed_items(run, where, allow, deny)

        def for_known_users() -> Iterator[pd.DataFrame]:
            with running(scheduler) as blocks:
                yield from recommending.recommend(run, scorer, users, k, allowed, include_seen, unknown, blocks)

        if history is None:
            return for_known_users()
        if users is not None:
            raise InputError("Give either users or a history. A history names its users in a `user` column.")
        ids, values, named = read_history(run, scorer, history, strict=unknown is None)
        left_out = sp.csr_array(named.shape, dtype=bool) if include_seen else named
        return recommending.recommend_for(run, scorer, ids, values, left_out, k, allowed, unknown)

    def related(self, items: Ids, k: int = 10, *, by: str | None = None, where: str | None = None) -> pd.DataFrame:
        """The k items that the model puts closest to each of these. `by` picks one view, such as a modality."""
        run, scorer = self._current()
        allowed = recommending.allowed_items(run, where, None, None)
        return recommending.related(run, scorer, items, cutoffs([k])[0], allowed, by)

    def explain(self, user: object, item: object) -> Explanation:
        return explaining.explain(*self._current(), user, item)

    def weights(self, ids: Ids | None = None, *, table: str = "weights") -> pd.DataFrame:
        """Learned numbers, such as each user's path weights: for these users or items, or for all."""
        return explaining.learned_table(*self._current(), table, ids)

    def evaluate(self, *, k: int | Sequence[int] | None = None, test: TableSource | None = None) -> Evaluation:
        """The test results: as recorded, at other list lengths `k`, or on other `test` rows.

        A refitted run has learned from its own test rows, so on those the results are the first fit's.
        """
        return evaluating.evaluate_run(self.folder, *self._current(), k, test, Threads())

    def _repr_html_(self) -> str:
        from pathrec.api.notebook import run_html

        return run_html(self.name, self.record)

    def __repr__(self) -> str:
        record = self._contents.record
        split = record["split"]["spec"]
        return (
            f"Run {self.name!r}: {record['model']} on {record['dataset']}, split {split}\n{evaluating.recorded(record)}"
        )


def open_run(run: str | os.PathLike[str], *, trust: Trust = ()) -> Run:
    """Open a run by its name or its folder. `trust` names the outside classes that it may import."""
    folder, mark = locate(run), tombstones.mark()
    contents = read_run(folder)
    warn_if_stale(contents.record)
    return Run(folder, contents, restore(contents, trust), mark)


def list_runs() -> pd.DataFrame:
    """A row for each run, whose status is done, running, dead or unreadable."""
    return catalogue.list_runs()


def describe_run(run: str | os.PathLike[str]) -> dict[str, Any]:
    """A run's record and status, without opening its model."""
    return catalogue.describe(run)


def remove_runs(*names: str) -> None:
    catalogue.remove_runs(list(names))
