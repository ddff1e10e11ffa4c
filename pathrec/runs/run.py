"""A trained model that answers in the user's own ids, with no database."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

import pathrec
from pathrec._html import pieces_html
from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import running
from pathrec.algorithms.order import Transition
from pathrec.errors import InputError, choices
from pathrec.evaluation.metrics import Evaluation, cutoffs
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.lookup import matches
from pathrec.graph_schema.nodes import Nodes
from pathrec.job import with_options
from pathrec.models.base import Model
from pathrec.models.registry import BUILT_IN, model_class, model_name
from pathrec.models.training import State
from pathrec.rules import PAGED_RULES, RULES, Rules
from pathrec.runs import evaluate, explain, recommend, related, tombstones
from pathrec.runs.audience import Audience
from pathrec.runs.erase import without_forgotten
from pathrec.runs.explain import Explanation
from pathrec.runs.files import read_run
from pathrec.runs.history import History, own_items
from pathrec.runs.lookup import Ids, Unknown, find_users
from pathrec.runs.record import RunRecord
from pathrec.runs.scorer import Scorer
from pathrec.runs.shaping import ItemGroups, Neighbours, Shaper
from pathrec.runs.storage import locate
from pathrec.runs.tables import TableSource
from pathrec.runs.wording import Wording

if TYPE_CHECKING:
    from pathrec import Dataset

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
    neighbours: dict[str, Neighbours] = field(default_factory=dict)  # of the items, by relation
    added: Array | None = None  # a mask of the items that came after the training, once it is refreshed
    # The test rows' ids that the data set lacks: their rows follow the last user's and the last item's.
    unknown_ids: dict[str, list[str]]
    histories: Histories  # every interaction that the data set held
    seen: Sparse  # their pairs
    state: State  # the scorer's
    # The test rows and their detailed results; and the training pairs, candidates and baselines, to test again.
    test: State
    tested: State | None = None  # of a refitted run, the fit that was tested. It is read only on request
    trained: "Run | None" = None  # of a refreshed run, the run as training left it. It is read only on request
    kind: type[Model] | None = None  # the model's class, once it is trusted
    mark: int = 0  # of the tombstones, from before the data was read
    source: "Dataset | None" = None  # the one that trained it, if that was in this process
    _later: list["Run"] = field(default_factory=list, init=False)

    @classmethod
    def read(cls, folder: Path, with_model: bool = True, with_tested: bool = False, trained: bool = False) -> "Run":
        """Its data alone: no code that it names is imported."""
        return cls(folder=folder, mark=tombstones.mark(), **read_run(folder, with_model, with_tested, trained))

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

    @cached_property
    def groups(self) -> ItemGroups:
        return ItemGroups(self.info.graph_schema, self.properties, self.neighbours, self.seen)

    @cached_property
    def wording(self) -> Wording:
        return Wording(self.info, self.neighbours)

    @cached_property
    def transitions(self) -> dict[str, Transition]:
        return related.transitions(self)

    @property
    def has_clock(self) -> bool:
        """Whether events have times, and not positions alone."""
        return self.histories.time is not None and not self.info.graph_schema.main.positions

    @cached_property
    def latest_time(self) -> float:
        """Of any event; 0 if none has a time."""
        times = np.zeros(0) if self.histories.time is None else self.histories.time
        return float(np.nan_to_num(np.fmax.reduce(times, initial=np.nan)))

    @cached_property
    def scale(self) -> list[float] | None:
        """The lowest and the highest rating, also where the model only ranks. None if the target has no ratings."""
        main, events = self.info.graph_schema.main, self.histories
        if self.scorer.scale or events.weight is None or not (main.weight and main.feedback == "rating"):
            return self.scorer.scale
        ratings = events.weight[(events.kind == 0) & ~np.isnan(events.weight)]
        return [float(ratings.min()), float(ratings.max())] if len(ratings) else None

    def scoring_with(self, scorer: Scorer) -> "Run":
        """Given the scorer whose state it holds, the run need not restore it."""
        vars(self)["scorer"] = scorer
        return self

    def refresh(self, dataset: "Dataset | None" = None) -> "Run":
        """Bring this run and its folder to the data set's present state, without training. Gives the new run.

        This object answers as that one from then on. `record["refreshed"]` says what changed, and whether training
        would pay. By default the data set is the one that trained it here, or else that of its name in the database.
        """
        if (dataset := dataset or self.source) is None:
            with pathrec.connect() as db:
                run = db.dataset(self.info.dataset).refresh(self)
        else:
            run = dataset.refresh(self)
        self._later[:] = [] if run is self else [run]
        return run

    def check_not_replaced(self, stored: RunRecord) -> None:
        if stored.training != self.info.training:
            raise InputError(f"The run {self.name!r} has been replaced. Open it again.")

    def as_trained(self) -> "Run":
        """This run before any refresh. That one has the test."""
        if self.trained or not self.info.refreshed:
            return self.trained or self
        stored = Run.read(self.folder, with_model=bool(self.state), trained=True)
        self.check_not_replaced(stored.info)
        # Whatever can name code is the opened run's, which was checked against `trust`.
        info = replace(self.info, data=stored.info.data, schema=stored.info.schema, refreshed=None)
        state = stored.state and stored.state | {"settings": self.state["settings"]}
        baselines = {name: one for name, one in stored.test["baselines"].items() if name in BUILT_IN}
        return replace(stored, info=info, state=state, test=stored.test | {"baselines": baselines}, kind=self.kind)

    def before_refit(self) -> "Run | None":
        """A refitted run with the fit that was tested, if it has kept that."""
        stored = Run.read(self.folder, with_model=False, with_tested=True, trained=True)
        self.check_not_replaced(stored.info)
        if stored.seen.shape != self.seen.shape:
            raise InputError(
                f"{self.folder} still holds a forgotten node. Move it among the runs, and forget the node again."
            )
        if (fit := stored.tested) is None:
            return None
        # Settings and baselines can name code, and only the opened run's were checked against `trust`.
        test = {"trained": fit["trained"], "baselines": {key: fit["baselines"][key] for key in self.test["baselines"]}}
        return replace(self, state=fit["model"] | {"settings": self.state["settings"]}, test=self.test | test)

    def all_ids(self, end: str) -> Array:
        """Of the "users" or the "items", by row: the data set's, and then those that only the test rows have."""
        return np.r_[getattr(self, end).ids, np.array(self.unknown_ids[end], object)]

    @property
    def one_type(self) -> bool:
        """Whether users and items are the same nodes, as among friends."""
        return self.users.type == self.items.type

    @cached_property
    def leaves_out_itself(self) -> bool:
        """Whether no node is in its own list. It may be, if a named target joins some nodes to themselves."""
        return self.one_type and not (self.info.job.target and self.seen.diagonal().any())

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model(self) -> Model:
        """The fitted model, with the settings that it chose."""
        return self.current().scorer.fitted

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
        if kind not in (kinds := ("user", "item")):
            raise InputError(f"A run cannot find a {kind!r:.200}. {choices(str(kind), kinds)}")
        run = self.current()
        return matches(run.users if kind == "user" else run.items, text, cutoffs([k])[0])

    def history(self, user: object) -> pd.DataFrame:
        """The user's own items, held-out ones included, with their ratings and times; the highest first."""
        run = self.current()
        return own_items(run, find_users(run.users, [user])[0])

    def predict(
        self,
        pairs: TableSource | Iterable[Sequence[object]],
        *,
        unknown: Unknown = "fallback",
        history: History | None = None,
    ) -> pd.DataFrame:
        """The score of each (user, item), in order. `pairs` may be a frame or a file with those columns.

        With a time as the third, a rating model with drift predicts the rating at that time, and not for now.
        """
        return recommend.predictions(self.current(), pairs, history, unknown)

    @with_options(PAGED_RULES, of=Rules)
    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        history: History | None = None,
        include_seen: bool | None = None,
        unknown: Unknown | None = None,
        reverse: bool = False,
        why: bool = False,
        scheduler: str | None = None,
        **rules: Any,
    ) -> pd.DataFrame:
        """The best k items for some users, by default all, under the `Rules` that shape a list.

        `history` holds events that the run has not seen, in order: of these users, such as a cart, or else of new ones.
        `include_seen` lists a user's own items too. By default it is as in training.
        `unknown` says what happens to users whom the model knows nothing of. By default an id that the data
        lacks is an error, and a user without training interactions gets a marked fallback.
        With `reverse`, `users` names items, and each list holds the best users for one, with the same scores.
        `why` adds each row's `reason`, in words.
        `scheduler` is the address of a Dask scheduler, whose workers then make the lists.
        """
        rules |= {"history": history, "include_seen": include_seen, "unknown": unknown, "reverse": reverse}
        first, *others = self.recommend_batches(users, k, why=why, scheduler=scheduler, **rules)
        return pd.concat([first, *others], ignore_index=True) if others else first

    @with_options(PAGED_RULES, of=Rules)
    def recommend_batches(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        history: History | None = None,
        include_seen: bool | None = None,
        unknown: Unknown | None = None,
        reverse: bool = False,
        why: bool = False,
        scheduler: str | None = None,
        **rules: Any,
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, a block of users at a time, in bounded memory."""
        run, k = self.current(), cutoffs([k])[0]
        repeats = run._repeats(include_seen)
        if reverse:
            if history is not None:
                raise InputError("A reverse list ranks the run's own users, so it takes no history. Leave that out.")
            return recommend.reverse_lists(run, users, k, Rules.of(rules), repeats, unknown, scheduler, why)
        shaper, audience = Shaper.of(run, Rules.of(rules)), Audience.of(run, users, history, strict=unknown is None)

        def batches() -> Iterator[pd.DataFrame]:
            # Counting the cores takes as long as a small model's list.
            with running(scheduler, 1 if len(audience) == 1 else None) as blocks:
                yield from recommend.lists(run, audience, k, shaper, repeats, unknown or "fallback", blocks, why)

        return batches()

    @with_options(PAGED_RULES, of=Rules)
    def related(
        self, items: Ids, k: int = 10, *, by: str | None = None, combine: bool = False, **rules: Any
    ) -> pd.DataFrame:
        """The k items that the model puts closest to each of these, or with `combine` to all of them.

        `by` picks one of `related_by()`, such as a modality, "next" or "together".
        """
        run = self.current()
        return related.related(run, items, cutoffs([k])[0], Shaper.of(run, Rules.of(rules)), by, combine)

    def related_by(self) -> list[str]:
        return related.views(self.current())

    @with_options(PAGED_RULES, of=Rules)
    def explain(
        self,
        user: object,
        item: object,
        k: int = 10,
        *,
        history: History | None = None,
        include_seen: bool | None = None,
        **rules: Any,
    ) -> Explanation:
        """Why an item has its score, and why it is not in the list that `recommend` gives with the same arguments.

        A session has no user.
        """
        run, k = self.current(), cutoffs([k])[0]
        return explain.explain(run, user, item, k, history, run._repeats(include_seen), Rules.of(rules))

    def _repeats(self, include_seen: bool | None) -> bool:
        return bool(self.info.job.include_seen if include_seen is None else include_seen)

    def weights(self, ids: Ids | None = None, *, table: str = "weights") -> pd.DataFrame:
        """Learned numbers, such as each user's path weights: for these users or items, or for all."""
        return explain.learned_table(self.current(), table, ids)

    def readings(self, user: object, sources: Sequence[str]) -> dict[str, str]:
        """Columns of `weights` in plain English, as this user's explanations word them."""
        return explain.readings(self.current(), user, sources)

    @with_options(RULES, of=Rules)
    def evaluate(
        self, *, k: int | Sequence[int] | None = None, test: TableSource | None = None, **rules: Any
    ) -> Evaluation:
        """The test results: as recorded, at other list lengths `k`, or on other `test` rows.

        With `Rules`, they are those of the shaped lists, beside the model's own.
        A refitted run has learned from its own test rows, so on those the results are the first fit's.
        """
        return evaluate.evaluate_run(self.current(), k, test, Rules.of(rules))

    def _heading(self) -> str:
        return f"{self.info.model} on {self.info.dataset}, split {self.info.split.spec}"

    def _repr_html_(self) -> str:
        results = self.info.evaluation.table() if self.metrics else "No rows were held out for a test."
        return pieces_html([f"Run {self.name}\n{self._heading()}", results, *self.info.notes])

    def __repr__(self) -> str:
        return "\n".join([f"Run {self.name!r}: {self._heading()}", repr(self.info.evaluation), *self.info.notes])


def open_run(run: str | os.PathLike[str], *, trust: Trust = (), stale_ok: bool = False) -> Run:
    """Open a run by its name or its folder. `trust` names the outside classes that it may import.

    A warning says if its data set is known to have changed, unless `stale_ok`.
    """
    stored = Run.read(locate(run))
    if not stale_ok:
        warn_if_stale(stored.info)
    opened = replace(stored, kind=_trusted_class(stored, trust))
    try:
        model = opened.scorer.fitted
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"The run {stored.info.run!r} is damaged, or the code of {stored.info.model} has changed since "
            f"({type(error).__name__}: {error}). Train it again."
        ) from error
    if defect := model.defect():
        log.warning("The run %r needs training again: %s.", stored.info.run, defect)
    return opened


def staleness(record: RunRecord) -> list[str]:
    """A warning, if the run's data set is known to have changed."""
    if not (happened := {"changed": "has changed", "dropped": "has been dropped"}.get(state := record.data_state)):
        return []
    since = f"since the run {record.run!r} was {'refreshed' if record.refreshed else 'trained'}"
    cure = f" To follow it: pathrec refresh {record.run}" * (state == "changed")
    return [f"The data set {record.dataset!r} {happened} {since}. The run answers from the data as it was.{cure}"]


def warn_if_stale(record: RunRecord) -> None:
    for warning in staleness(record):
        log.warning("%s", warning)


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
