"""The `auto` model: an ensemble of members, and its answers."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from pathrec._progress import track
from pathrec._types import Array, Sparse
from pathrec.algorithms.shards import Sharder
from pathrec.errors import InputError, check_format, choices
from pathrec.graph_schema.nodes import Nodes
from pathrec.models.auto.candidates import AutoSettings, candidates
from pathrec.models.auto.ensemble import Bands, Ensemble, counts_of, standardised
from pathrec.models.auto.members import member_class, portable, restored, stored
from pathrec.models.auto.parts import as_one_part, scaled_part, scaled_terms, weighted_parts
from pathrec.models.base import (
    CAPABILITIES,
    FoldsIn,
    Model,
    Part,
    Prediction,
    RelatesItems,
    Sessions,
    Table,
    Term,
    Trace,
    Who,
    require,
    unreached,
)
from pathrec.models.change import Change
from pathrec.models.erasure import Erasure
from pathrec.models.sequence.ordered import Ordered
from pathrec.models.training import State, Training

FORMAT = 2


class Auto(Model):
    """Trains the models and meta paths that suit the data, and stacks those that help on validation rows."""

    name = "auto"
    settings: AutoSettings

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.task = self.settings.task or "ranking"

    def suited(self, rated: bool) -> Model:
        if self.settings.task is not None:
            return self
        return type(self)(**self.settings.model_dump(exclude_unset=True) | {"task": "rating" if rated else "ranking"})

    def fit(self, data: Training) -> None:
        # Imported here: a saved model answers without it.
        from pathrec.models.auto.search import Search, carried_over, trained

        if chosen := data.options.chosen:
            self._members, self._summary = {}, chosen["summary"]
            with track("Training the kept members on all rows", len(chosen["members"])) as advance:
                for name, kind, settings in chosen["members"]:
                    self._members[name] = trained(kind, settings, data)
                    advance(1)
            ensemble = Ensemble.restored(chosen["blend"])
        else:
            search = Search(data, self.task, candidates(data, self.task, self.settings), 60 * self.settings.minutes)
            self._members, ensemble = search.run()
            self._summary = search.rows()
        self._ensemble = carried_over(ensemble, data)
        self._user_counts, self._item_counts = counts_of(data)
        ratings = np.asarray(data.ratings.weight)
        self._scale = [float(ratings.min()), float(ratings.max())] if self.task == "rating" else None

    def refresh(self, data: Training, change: Change) -> None:
        for member in self._members.values():
            member.refresh(data, change)
        self._user_counts, self._item_counts = counts_of(data)

    def chosen(self) -> State:
        members = [[name, one.name, one.settings.model_dump(mode="json")] for name, one in self._members.items()]
        return {"members": members, "blend": self._ensemble._asdict(), "summary": self._summary}

    def defect(self) -> str | None:
        if self._ensemble.falls(self._user_counts, self._item_counts):
            return (
                "for some users or items, its ensemble counts a member's higher score, or popularity, against an item"
            )
        return None

    def memory(self, data: Training) -> tuple[int, str]:
        found = candidates(data, self.task, self.settings)
        needed = sum(one.untrained().memory(data)[0] for one in found if not one.note)
        return needed, "Name fewer members, or lower --minutes."

    def scores(self, users: Array) -> Array:
        scores = (member.scores(users) for member in self._members.values())
        return self._ensemble.total(scores, self._user_counts[users, None], self._item_counts)

    @property
    def _alone(self) -> Model | None:
        """The member whose answers are the ensemble's, unchanged."""
        return next(iter(self._members.values())) if self._ensemble.plain else None

    def reverse_scores(self, items: Array, users: int) -> Array:
        return self._alone.reverse_scores(items, users) if self._alone else super().reverse_scores(items, users)

    def lacks(self, capability: type) -> str | None:
        reasons = [member.lacks(capability) for member in self._members.values()]
        if all(reasons) and capability is RelatesItems:
            return CAPABILITIES[capability].format(self.name)
        # Popularity alone is an answer to a history, if it has a weight.
        if all(reasons) and not self._ensemble.weights[0].any():
            return reasons[-1]
        return None

    def scores_for(self, history: Sparse) -> Array:
        """Without the paths that begin with an edge which a new user lacks, such as a friendship."""
        scores = (
            self._nothing(history) if member.lacks(FoldsIn) else require(member, FoldsIn).scores_for(history)
            for member in self._members.values()
        )
        return self._for_new_users().total(scores, np.diff(history.indptr)[:, None], self._item_counts)

    def _nothing(self, history: Sparse) -> Array:
        return np.full(history.shape, self._ensemble.mean or 0, np.float32)

    def _for_new_users(self) -> Ensemble:
        """A member that cannot score them serves no band."""
        require(self, FoldsIn)
        unable, bands = [False, *(member.lacks(FoldsIn) for member in self._members.values())], self._ensemble.bands
        return self._ensemble._replace(bands=bands._replace(alone=[0 if unable[at] else at for at in bands.alone]))

    def predict_sessions(self, sessions: Sessions) -> Prediction:
        new = sessions.users < 0
        if new.any() and not new.all():
            score = np.empty(sessions.values.shape)
            for some in (new, ~new):
                score[some] = self.predict_sessions(sessions.take(some)).score
            return Prediction(score)
        ensemble, counts = self._for_new_users() if new.any() else self._ensemble, np.diff(sessions.values.indptr)
        scores = (self._of_sessions(member, sessions) for member in self._members.values())
        return Prediction(ensemble.total(scores, counts[:, None], self._item_counts))

    def _of_sessions(self, member: Model, sessions: Sessions) -> Array:
        return member.predict_sessions(sessions).score if _reads(member, sessions) else self._nothing(sessions.values)

    def predict(self, users: Array, items: Array) -> Prediction:
        members = self._members.values()
        if self._alone:
            return self._alone.predict(users, items)
        if self._scale is not None:
            return self._rated(users, items, (member.predict(users, items) for member in members))
        return Prediction(super().predict(users, items).score, self._unreached(users))

    def _unreached(self, users: Array, cold: Array | None = None) -> Array:
        return unreached(self._members.values(), users, self._user_counts[users])

    def predict_at(self, users: Array, items: Array, times: Array) -> Prediction:
        if self._scale is None:
            return self.predict(users, items)
        return self._rated(users, items, (member.predict_at(users, items, times) for member in self._members.values()))

    def _rated(self, users: Array, items: Array, predictions: Iterable[Prediction]) -> Prediction:
        scores = (prediction.score for prediction in predictions)
        score = self._ensemble.total(scores, self._user_counts[users], self._item_counts[items])
        return Prediction(score, None, np.clip(score, *self._scale or (None, None)))

    def explain(self, user: int, item: int) -> list[Part]:
        users = np.array([user])
        answers = [(member.scores(users), member.explain(user, item)) for member in self._members.values()]
        return self._parts(self._ensemble, answers, self._user_counts[users], item)

    def explain_session(self, session: Sessions, item: int) -> list[Part]:
        answers = [
            (
                self._of_sessions(member, session),
                member.explain_session(session, item) if _reads(member, session) else [],
            )
            for member in self._members.values()
        ]
        ensemble, count, _ = self._asked(session)
        return self._parts(ensemble, answers, count, item)

    def _parts(
        self, ensemble: Ensemble, answers: Sequence[tuple[Array, list[Part]]], count: Array, item: int
    ) -> list[Part]:
        """`answers` has each member's row of scores, and its own parts."""
        if ensemble.plain:
            return answers[0][1]
        counts = count, self._item_counts[[item]]
        if self._scale is not None:
            score = ensemble.total((row[:, item] for row, _ in answers), *counts).item()
            weights = (ensemble.term(at + 1, np.ones(1), *counts).item() for at in range(len(answers)))
            return weighted_parts(score, zip(weights, (own for _, own in answers), strict=True))
        parts = []
        for number, ((name, member), (row, own)) in enumerate(zip(self._members.items(), answers, strict=True), 1):
            values, spread = standardised(row)
            share, value = ensemble.term(number, values[:, item], *counts).item(), values[0, item].item()
            factor = value and spread.item() * share / value
            if isinstance(member, Ordered) or member.name == "rules":
                parts += [scaled_part(part, factor)._replace(source=f"{name}: {part.source}") for part in own]
            else:
                parts.append(as_one_part(name, share, factor, own))
        parts.sort(key=lambda part: -abs(part.contribution))
        return [*parts, Part("popularity", ensemble.base(*counts).item())]

    def _asked(self, who: Who) -> tuple[Ensemble, Array, list[Model | None]]:
        """The ensemble and the user's count; and the members, with None for one that cannot read the session."""
        if not isinstance(who, Sessions):
            return self._ensemble, self._user_counts[[who]], list(self._members.values())
        ensemble = self._for_new_users() if who.users[0] < 0 else self._ensemble
        return (
            ensemble,
            np.diff(who.values.indptr),
            [one if _reads(one, who) else None for one in self._members.values()],
        )

    def terms(self, who: Who, items: Array) -> list[Term]:
        if self._scale is None:
            return self.trace(who).terms(items)
        ensemble, count, members = self._asked(who)
        counts, ones = (count, self._item_counts[items]), np.ones(len(items))
        base, terms = ensemble.base(*counts), []
        for number, member in enumerate(members, 1):
            if member is not None:
                weights = ensemble.term(number, ones, *counts)
                terms += scaled_terms(member.terms(who, items), weights)
                base = base - weights * ensemble.mean
        return [Term("mean", base[None]), *terms]

    def trace(self, who: Who) -> Trace:
        if self._scale is not None:
            return super().trace(who)
        if self._alone:
            return self._alone.trace(who)
        ensemble, count, members = self._asked(who)
        silent = Trace(np.zeros(len(self._item_counts), np.float32), lambda items: [])
        traces = [silent if member is None else member.trace(who) for member in members]
        rows = [standardised(trace.scores[None]) for trace in traces]
        shares = [ensemble.term(at, row, count[:, None], self._item_counts) for at, (row, _) in enumerate(rows, 1)]
        base = ensemble.base(count[:, None], self._item_counts)

        def terms(items: Array) -> list[Term]:
            found = [
                Term("popularity", base[:, items] - base.mean()),
                Term("mean", np.full((1, len(items)), base.mean())),
            ]
            for trace, (row, spread), share in zip(traces, rows, shares, strict=True):
                # What the member's term gains for each unit of its own score.
                factors = spread[0] * share[0, items] / np.where(row[0, items], row[0, items], 1)
                if factors.any():  # standardising has taken a member's own mean away
                    found += scaled_terms((term for term in trace.terms(items) if term.source != "mean"), factors)
            return found

        return Trace(sum(shares, base)[0], terms)

    def related_by(self) -> list[str]:
        return [name for name, member in self._members.items() if not member.lacks(RelatesItems)]

    def related(self, items: Array, by: str | None = None) -> Array:
        """By the member named; or else the members' terms for a usual user, each of its own closeness."""
        require(self, RelatesItems)
        names = self.related_by()
        if by is not None and by not in names:
            raise InputError(f"This run has no member {by!r} that relates items. {choices(by, names)}")
        if by is not None or self._scale is not None or len(self._members) == 1:
            return require(self._members[by or names[0]], RelatesItems).related(items)
        ensemble, size = self._ensemble._replace(bands=Bands()), len(self._item_counts)
        usual, total = np.expm1([[ensemble.users.usual]]), np.zeros((len(items), size))
        reached = np.zeros(total.shape, bool)
        for number, (name, member) in enumerate(self._members.items(), 1):
            if name in names:
                known = (closeness := require(member, RelatesItems).related(items)) > -np.inf
            elif not member.lacks(FoldsIn):  # a path's counts from the item alone
                history = sp.eye_array(size, format="csr", dtype=np.float32)[items]
                known = (closeness := require(member, FoldsIn).scores_for(history)) > 0
            else:
                continue
            known[np.arange(len(items)), items] = False  # or an item's closeness to itself would set the spread
            total += ensemble.term(number, standardised(np.where(known, closeness, 0))[0], usual, self._item_counts)
            reached |= known
        return np.where(reached, total, -np.inf)

    def tables(self) -> dict[str, Table]:
        """Each user's weights: the members' terms for a usual item whose value is 1."""
        if self._alone:
            return self._alone.tables()
        usual, ones = np.expm1([self._ensemble.items.usual]), np.ones(len(self._user_counts), np.float32)
        weights = [self._ensemble.term(at + 1, ones, self._user_counts, usual) for at in range(len(self._members))]
        return {"weights": Table("user", list(self._members), np.column_stack(weights))}

    def summary(self) -> list[dict[str, Any]]:
        return self._summary

    def sharded(self, sharder: Sharder) -> dict[str, Any]:
        return {"_members": {name: portable(member) for name, member in self._members.items()}}

    def state(self) -> State:
        return {
            "format": FORMAT,
            "members": [[name, stored(member)] for name, member in self._members.items()],
            "blend": self._ensemble._asdict(),
            "counts": [self._user_counts, self._item_counts],
            "scale": self._scale,
            "summary": self._summary,
        }

    def restore(self, state: State) -> None:
        check_format(state["format"], FORMAT, "This model")
        self._members = {name: restored(member) for name, member in state["members"]}
        self._ensemble = Ensemble.restored(state["blend"])
        self._user_counts, self._item_counts = state["counts"]
        self._scale, self._summary = state["scale"], state["summary"]

    @classmethod
    def other_nodes(cls, state: State) -> dict[str, Nodes]:
        named = (member_class(member["kind"]).other_nodes(member["state"]) for _, member in state["members"])
        return {node_type: nodes for tables in named for node_type, nodes in tables.items()}

    @classmethod
    def forget(cls, state: State, node: Erasure) -> None:
        for _, member in state["members"]:
            kind = member_class(member["kind"])
            if node.type in (node.user, node.item, *kind.other_nodes(member["state"])):
                kind.forget(member["state"], node)
        node.erase(state["counts"][0], node.user)
        node.erase(state["counts"][1], node.item)


def _reads(member: Model, sessions: Sessions) -> bool:
    return bool((sessions.users >= 0).all()) or not member.lacks(FoldsIn)
