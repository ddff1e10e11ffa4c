"""Bringing a run to its data set's present state, without training.

Every refresh starts from the run as training left it, so the result depends on that and on the present data alone.
"""

import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pathrec._types import Array, Sparse
from pathrec.algorithms.blocks import Threads, cores
from pathrec.algorithms.path_counts import PathCounts
from pathrec.errors import InputError
from pathrec.evaluation import masking
from pathrec.evaluation.evaluator import interacted
from pathrec.graph_schema.edges import Edges, among, pair_keys
from pathrec.graph_schema.graph import Graph, MemoryGraph
from pathrec.graph_schema.history import Histories
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.change import ABSENT, Change, Rows, carried
from pathrec.models.peers import unlearned
from pathrec.models.training import Options, Training
from pathrec.runs import tombstones
from pathrec.runs.drift import Refreshed, drift
from pathrec.runs.erase import without_forgotten
from pathrec.runs.files import read_record, save_refreshed
from pathrec.runs.record import FORMAT, DataRecord, RunRecord, now
from pathrec.runs.shaping import item_neighbours
from pathrec.runs.storage import changing_runs

if TYPE_CHECKING:
    from pathrec.runs.run import Run


def refresh(run: "Run", read: Callable[[], PathCounts], save: bool) -> "Run":
    """`read` gives the data as it is now. The result is `run.current()` itself if that lacks nothing."""
    # Before the data is read, so that a node which is forgotten from here on cannot come back.
    mark, begun = tombstones.mark(), now()
    run = refreshed(run.current(), read(), mark)
    if save and run.info.refreshed:
        with changing_runs():
            run.check_not_replaced(stored := read_record(run.folder))
            # A refresh that began later has read later data.
            if not stored.refreshed or (stored.data != run.info.data and stored.refreshed.time <= begun):
                save_refreshed(run := run.current())
    return run.current()


def refreshed(run: "Run", counts: PathCounts, mark: int) -> "Run":
    """In memory; `run` stays as it is. `mark` is that of the tombstones, from before the data was read."""
    started, begun, stored, record = time.perf_counter(), now(), counts.graph, run.info
    _check_data_set(run, stored)
    # Held-out rows are data to take in, and format 1 kept no histories.
    whole = record.refreshed or (_learned_all(record) and record.format > 1)
    if whole and stored.version == record.data.version:
        return run
    stored.read_tables()
    graph, trained = _targeted(record, stored), run.as_trained()
    main, job = graph.schema.main, record.job
    users, items = graph.nodes(main.source), graph.nodes(main.target)

    admitted = masking.Filter.fit(graph, job.min_rating, job.core)
    data = _training(counts, visible := admitted.applied(graph), record)
    histories, seen = data.histories if data.graph is graph else Histories.of(graph), interacted(graph).sorted_indices()
    pairs = seen if visible is graph else interacted(visible)

    present = _Hashed(histories.events(), histories.kind)
    since_training = _Difference(trained, users, items, present)
    if record.format == 1:  # it has one event for each pair, and the others are not news
        pairs_now = replace(graph.edges(main.name), events=None)
        present = _Hashed(pairs_now, np.zeros(len(pairs_now), np.uint8))
    latest = since_training if trained is run and record.format > 1 else _Difference(run, users, items, present)
    scorer = trained.scorer.refreshed(data, change := _change(trained, since_training, pairs))
    (new, gone), drifted = latest.counts(), drift(run, latest.new_targets(), data.options.blocks)
    report = Refreshed(begun, time.perf_counter() - started, trained.info.data.version, new, gone, drifted)
    none = np.zeros(0, np.int32)
    result = replace(
        run,
        info=replace(
            record,
            id=uuid.uuid4().hex,
            format=FORMAT,
            data=DataRecord.of(stored),
            schema=graph.schema.to_json(),
            refreshed=report,
        ),
        users=users,
        items=items,
        properties=graph.properties(main.target),
        neighbours=item_neighbours(graph),
        added=unlearned(data, change.items),
        unknown_ids={"users": [], "items": []},
        histories=histories,
        seen=seen,
        state=scorer.state(),
        test={
            "rows": [none, none, None],
            "details": {},
            "candidates": admitted.items,
            "trained": pairs,
            "baselines": {},
        },
        tested=None,
        trained=replace(trained).scoring_with(trained.scorer),
        mark=mark,
    ).scoring_with(scorer)
    return _without_returning(result, latest) if isinstance(stored, MemoryGraph) else result


def _training(counts: PathCounts, visible: Graph, record: RunRecord) -> Training:
    """What a refit would be given, less the validation rows."""
    job, threads = record.job, record.job.threads or cores()
    if record.task == "ranking":
        visible = masking.likings(visible, list(visible.schema.interactions)[job.min_rating is not None :])
    options = Options(job.seed, threads, job.device, Threads(threads), include_seen=job.include_seen)
    return Training(counts if visible is counts.graph else counts.on(visible), options)


def _learned_all(record: RunRecord) -> bool:
    return bool(record.job.refit) or record.job.split == "none"


def _check_data_set(run: "Run", graph: Graph) -> None:
    """Forgetting finds a run by its data set, so a run never moves to another."""
    record = run.info
    if graph.name != record.dataset:
        raise InputError(f"The run {run.name!r} is of the data set {record.dataset!r}, not of {graph.name!r}.")
    if not tombstones.same_server(record.data.server, graph.server):
        raise InputError(
            f"The run {run.name!r} is of another database's {record.dataset!r}. Connect to that, or train it here."
        )


def _targeted(record: RunRecord, graph: Graph) -> Graph:
    was = record.graph_schema.main
    if was.name in graph.schema.relations:
        graph = graph.targeting(record.job.target)
        main = graph.schema.main
        rated = record.task == "ranking" or main.feedback == "rating"
        if (main.name, main.source, main.target) == (was.name, was.source, was.target) and rated:
            return graph
    raise InputError(
        f"The run {record.run!r} predicts {was.source} -{was.name}-> {was.target}, which {graph.name!r} no longer has "
        "as it was. Train it again."
    )


class _Hashed:
    """Events with a hash of each one's content."""

    def __init__(self, events: Edges, kinds: Array) -> None:
        self.events, self.kinds = events, kinds
        self.hashes = pd.util.hash_array(pair_keys(events.source, events.target)) + kinds
        for values in (events.weight, events.time):
            known = np.zeros(len(events)) if values is None else np.nan_to_num(values) + 0.0
            self.hashes = pd.util.hash_array(self.hashes + pd.util.hash_array(known))
        self.ordered = np.sort(self.hashes)

    def absent_from(self, other: "_Hashed") -> Array:
        """A mask of the events. Searching in order is several times as fast."""
        return pd.Index(self.hashes).isin(self.ordered[~among(self.ordered, other.ordered)])


class _Difference:
    """Between what a run holds and the present data. Nodes are matched by id, and events by their content."""

    def __init__(self, run: "Run", users: Nodes, items: Nodes, later: _Hashed) -> None:
        self._run = run
        self.ends = [
            Rows(_rows(held, present), np.zeros(len(present), bool), len(held))
            for held, present in [(run.users, users), (run.items, items)]
        ]
        then = run.histories.events()
        then = replace(then, source=self.ends[0].after[then.source], target=self.ends[1].after[then.target])
        is_new = later.absent_from(earlier := _Hashed(then, run.histories.kind))
        self.new, self._new_kinds = later.events.take(is_new), later.kinds[is_new]
        self.gone = then.take(earlier.absent_from(later))

    def counts(self) -> list[dict[str, int]]:
        """What is new, and what is gone."""
        new = [*(int(end.new.sum()) for end in self.ends), len(self.new)]
        gone = [*(int((end.after == ABSENT).sum()) for end in self.ends), len(self.gone)]
        return [dict(zip(["users", "items", "events"], counts, strict=True)) for counts in (new, gone)]

    def new_targets(self) -> Edges:
        """The new events of the run's users that a test would hold, in its rows. New items follow its last."""
        record, (users, items) = self._run.info, self.ends
        events = self.new.take((self._new_kinds == 0) & ~users.new[self.new.source])
        if record.job.min_rating is not None:
            events = events.take(np.asarray(events.weight) >= record.job.min_rating)
        else:
            events = events.take(events.liked if record.task == "ranking" else ~np.isnan(np.asarray(events.weight)))
        item_rows = np.where(items.new, items.size_before + items.new.cumsum() - 1, items.before)
        return replace(events, source=users.before[events.source], target=item_rows[events.target])


def _rows(held: Nodes, present: Nodes) -> Array:
    """Each present node's row among those held."""
    return pd.Index(held.ids, dtype=object).get_indexer(pd.Index(present.ids, dtype=object))


def _change(trained: "Run", difference: _Difference, pairs: Sparse) -> Change:
    """`pairs` are those that the job's filters admit now. The fit may have lacked some that its run held."""
    fitted = trained.test["trained"]
    touched = [difference.new, difference.gone, Edges(*(carried(fitted, *difference.ends) != pairs).tocoo().coords)]
    held_out = [] if _learned_all(trained.info) else trained.test["rows"][:2]
    active = [fitted.sum(axis=1) > 0, (fitted.sum(axis=0) if trained.scorer.scale else trained.scorer.item_part) > 0]
    ends = []
    for number, (rows, end) in enumerate(zip(difference.ends, ("source", "target"), strict=True)):
        changed = rows.new | np.isin(np.arange(len(rows)), np.concatenate([getattr(one, end) for one in touched]))
        if held_out:
            changed |= np.isin(rows.before, held_out[number])
        ends.append(replace(rows, changed=changed, idle=rows.carried(~active[number], False)))
    return Change(*ends)


def _without_returning(run: "Run", difference: _Difference) -> "Run":
    """A database leaves out the nodes that it has forgotten. Files do not."""
    newcomers = {
        nodes.type: nodes.ids[rows.new] for nodes, rows in zip((run.users, run.items), difference.ends, strict=True)
    }
    forgotten = tombstones.since(0, run.info.dataset, run.info.data.server)
    return without_forgotten(run, [one for one in forgotten if one.find(newcomers.get(one.type, ())) is not None])
